"""One seed's host, from its install to a calm end, with the promises checked after every step."""

import heapq
from datetime import datetime
from functools import partial
from itertools import count
from random import Random

from josh_units.health.snapshot import read_health
from josh_units.install.install import install
from josh_units.model.paths import DATABASE
from josh_units.model.run import Outcome, Progress
from josh_units.sql import sqlite
from tests.fakes import NOON
from tests.simulation import incidents, promises, scenario, wiring
from tests.simulation.database import SharedConnection
from tests.simulation.ledger import Job, Ledger
from tests.simulation.machine import Machine
from tests.simulation.scenario import MINUTE
from tests.simulation.systemd import DISPATCHER, Systemd
from tests.steps import clean_up, record_pass

INCIDENTS_PER_SEED = 50
_MEAN_GAP = 4 * MINUTE
# At the end nothing fails or takes long, so that nothing which still waits has an excuse.
_CALM = 60 * MINUTE
_CAUSE_OF_DETAIL = {
    "a trigger": "trigger",
    "a retry": "retry",
    "a chained run": "after",
    "a run by hand": "manual",
    "the run at boot": "boot",
}


class World:
    def __init__(self, seed, folder, say):
        self.random, self._say = Random(seed), say
        self.machine = Machine(NOON + self.random.uniform(0, 3600))
        self.ledger = Ledger(self.machine, scenario.draw_sources(self.random))
        root, self._config = str(folder / "root"), folder / "config.toml"
        self.systemd = Systemd(self.machine, root, self.ledger, self.random, self._run_job)
        self.scope = self.systemd.scope
        self.systemd.health_pass = self._health_pass
        self.db = None
        self._planned, self._order = [], count()
        self._unchecked_jobs = []
        self._stale, self._changes = set(), 0
        self._is_calm = self._is_over = False

    def run(self, patches):
        wiring.connect(patches, lambda: self.machine)
        self.install()
        self.db = SharedConnection(self.scope.at(DATABASE), self.machine)
        patches.setattr(sqlite, "connect", lambda *_, **__: self.db)
        self.ledger.stored_status = self.db.status_of
        self.systemd.arm()
        self.plan(_MEAN_GAP, partial(self._incident, INCIDENTS_PER_SEED))
        try:
            while not self._is_over:
                self._step()
        finally:
            self.systemd.lose_power()
            self.db.close_for_good()
        return self.ledger.counts

    def install(self):
        text = scenario.config_text([account.spec for account in self.ledger.accounts.values()])
        self._tell(f"installs\n{text}")
        self._config.write_text(text)
        with wiring.installing():
            install(self.scope, self._config, lambda _: None, dry_run=False)

    def plan(self, seconds, action):
        heapq.heappush(self._planned, (self.machine.monotonic + seconds, next(self._order), action))

    def _step(self):
        machine = self.machine
        at, action = self.systemd.next_event()
        if self._planned[0][0] < at:
            at, _, action = heapq.heappop(self._planned)
        machine.monotonic = max(machine.monotonic, at)
        self.ledger.catch_up()
        action()
        self.ledger.is_troubled |= self.db.is_locked or not self.systemd.is_up
        self.ledger.catch_up()
        self.ledger.is_troubled = self.db.is_locked or not self.systemd.is_up
        self.ledger.counts["steps"] += 1
        self._check()

    def _incident(self, left):
        kind = scenario.draw_incident(self.random)
        account = self.random.choice(list(self.ledger.accounts.values()))
        if not self.systemd.is_up:
            until_boot = max(self._planned)[0] - self.machine.monotonic
            self.plan(until_boot, partial(self._again, left))
        elif self.db.is_locked and (kind not in incidents.WHILE_LOCKED or not left):
            self._again(left)
        elif left:
            self._tell(f"{kind} ({account.spec.name})")
            self.ledger.counts[kind] += 1
            getattr(incidents, kind)(self, account)
            self._again(left - 1)
        else:
            incidents.resume(self, account)
            self._is_calm, self.ledger.is_unplugged = True, False
            self.plan(_CALM, partial(setattr, self, "_is_over", True))

    def _again(self, left):
        """Plan the next incident. Some come hard on the heels of the last."""
        gap = self.random.expovariate(1 / self.random.choice((20, _MEAN_GAP, _MEAN_GAP)))
        self.plan(gap, partial(self._incident, left))

    def _run_job(self, attempt):
        run, deadline = attempt.run, attempt.deadline
        machine, account = self.machine, self.ledger.accounts[run.source]
        tick = run.scheduled_for and int(datetime.fromisoformat(run.scheduled_for).timestamp())
        job = Job(run.id, run.cause, tick, run.attempt, machine.monotonic)
        self._read_record(but_for=run.id)
        self._tell(f"{run.source} begins {job}")
        promises.check_start(self.ledger, account, job)
        self.ledger.begin(account, job)
        account.job = job
        self._unchecked_jobs.append((account, job))
        seconds, status = scenario.draw_job(self.random, account.spec)
        if self._is_calm:
            seconds, status = 1, "success"
        end = min(machine.monotonic + seconds, deadline)
        while machine.monotonic < end:
            until_next_tick = attempt.skip_passing_ticks()
            machine.sleep(min(end - machine.monotonic, until_next_tick))
        job.status = "timeout" if end == deadline else status
        self._tell(f"{run.source} ends {job}")
        return Outcome(job.status), Progress()

    def _check(self):
        self._read_record()
        for account, job in [pair for pair in self._unchecked_jobs if pair[0].job is not pair[1]]:
            self._unchecked_jobs.remove((account, job))
            if job.status != "interrupted":
                promises.check_outcome(account, job, self.db.status_of(job.run_id))
        promises.check_nothing_is_left(self.ledger)
        promises.check_idle(self.ledger, self.machine.processes.get(DISPATCHER))
        if self.systemd.is_up and not self.db.is_locked:
            # Health is dear to read. Each health pass is checked, and so is each new reason.
            accounts = self.ledger.accounts.values()
            stale = {why for one in accounts if (why := promises.staleness(self.ledger, one))}
            if stale.difference(self._stale):
                self._check_health()
            self._stale = stale

    def _health_pass(self):
        record_pass(self.scope)
        self._check_health()
        clean_up(self.scope)

    def _check_health(self):
        self.ledger.counts["readings of health"] += 1
        promises.check_health(self.ledger, read_health(self.scope).rows)

    def _read_record(self, but_for=None):
        """Hold what the product has written since the last look against the ledger."""
        if self.db.total_changes == self._changes:
            return
        ledger = self.ledger
        for name, first, last, ticks, reason, detail in self.db.new_skips():
            self._tell(f"{name} skips {first}..{last} as {reason} ({detail})")
            account, cause = ledger.accounts[name], "tick" if ticks else _CAUSE_OF_DETAIL[detail]
            if ticks:
                for tick in promises.check_skip(ledger, account, first, last, ticks, reason):
                    ledger.settle(account, tick)
            else:
                promises.check_skipped_start(ledger, account, cause, reason)
            ledger.counts[f"skips as {reason}"] += ticks
            ledger.skip(account, cause, reason)
        for run_id, name, *row in self.db.new_runs():
            if run_id != but_for:
                account = ledger.accounts[name]
                job = promises.check_run_without_job(ledger, account, run_id, *row)
                self._tell(f"{name} never began {job}")
                ledger.begin(account, job)
                ledger.end(account, job)
        self._changes = self.db.total_changes

    def _tell(self, what):
        if self._say:
            self._say(f"{self.machine.now():.2f} {what}")
