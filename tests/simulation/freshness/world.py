"""One seed's host and operator, with jobs that count records and channels that keep alerts."""

import heapq
from functools import partial
from itertools import count
from random import Random

from josh_units.alerts import channels
from josh_units.health.snapshot import read_health
from josh_units.install.install import install
from josh_units.model.paths import DATABASE
from josh_units.model.run import Outcome, Progress
from josh_units.runner.comparison import Comparison
from josh_units.services.health_pass import HealthPass
from josh_units.sql import sqlite
from tests.fakes import NOON
from tests.simulation import deadlines, scenario, wiring
from tests.simulation.database import SharedConnection
from tests.simulation.freshness import incidents, sources
from tests.simulation.freshness.alerts import Alerts
from tests.simulation.freshness.judge import Judge
from tests.simulation.history import Job
from tests.simulation.locks import Locks
from tests.simulation.machine import Machine
from tests.simulation.scenario import HOUR, MINUTE
from tests.simulation.systemd import Systemd

_INCIDENTS_PER_SEED, _MEAN_GAP, _CALM = 30, 10 * MINUTE, 45 * MINUTE
_TIME_TO_TELL = 59  # of a deadline, and just before the next may come
# Nothing is sent to these: `channels.deliver` is replaced.
_CHANNELS = """[alerts]
command = "true"
webhook_url = "https://example.invalid/hook"
mail_to = ["all@example.org"]
sendmail = "/bin/true"
"""


class Freshness:
    def __init__(self, seed, folder, say):
        self.random, self._folder, self._say = Random(seed), folder, say
        self.machine = Machine(NOON + self.random.uniform(0, HOUR))
        specs = sources.draw_sources(self.random)
        self.judge, self._locks = Judge(specs, self.machine.now), Locks(specs)
        for account in self.judge.accounts.values():
            account.habit = sources.draw_habit(self.random)
        self._alerts = Alerts(self.judge)
        root = str(folder / "root")
        self.systemd = Systemd(self.machine, root, self._locks, self.random, self._run_job)
        self.scope, self.systemd.health_pass = self.systemd.scope, self._health_pass
        self.db = None
        self._planned, self._order = [], count()
        self._outcomes = []  # of the jobs that have ended in this step
        self._is_calm = self._is_over = False

    def run(self, patches):
        wiring.connect(patches, lambda: self.machine)
        patches.setattr(channels, "deliver", self._deliver)
        self.systemd.arm()
        self.install()
        self.db = SharedConnection(self.scope.at(DATABASE), self.machine)
        patches.setattr(sqlite, "connect", lambda *_, **__: self.db)
        self._plan_incident(_INCIDENTS_PER_SEED)
        self._plan_look()
        try:
            while not self._is_over:
                self._step()
            self.judge.check_end()
        finally:
            self.systemd.lose_power()
            self.db.close_for_good()
        return self.judge.counts

    def install(self, edited=None):
        accounts, config, now = self.judge.accounts, self._folder / "config.toml", self.judge.now()
        if edited and edited != (account := accounts[edited.name]).spec:
            self.judge.note_edit()
            account.spec = self._locks.accounts[edited.name].spec = edited
            account.edited_at = now
        text = scenario.config_text([account.spec for account in accounts.values()])
        self._tell(f"installs\n{edited.toml() if edited else text}")
        config.write_text(_CHANNELS + text)
        with wiring.installing():
            install(self.scope, config, lambda _: None, dry_run=False)

    def plan(self, seconds, action):
        heapq.heappush(self._planned, (self.machine.monotonic + seconds, next(self._order), action))

    def _step(self):
        at, action = self.systemd.next_event()
        if self._planned[0][0] < at:
            at, _, action = heapq.heappop(self._planned)
        self.machine.monotonic = max(self.machine.monotonic, at)
        self.judge.catch_up()
        if not self.systemd.is_up:
            self.judge.troubled_at = self.machine.now()
        processes = list(self.machine.processes.values())
        action()
        if any(process.is_killed for process in processes):
            self.judge.troubled_at = self.machine.now()
        self._enter_outcomes()
        self._read_record()
        self.judge.catch_up()
        if self.systemd.is_up:
            self.judge.check_nothing_is_left()

    def _plan_incident(self, left):
        gap = self.random.expovariate(1 / self.random.choice((20, _MEAN_GAP, _MEAN_GAP)))
        self.plan(gap, partial(self._incident, left))

    def _incident(self, left):
        if not self.systemd.is_up:
            until_boot = max(self._planned)[0] - self.machine.monotonic
            self.plan(until_boot, partial(self._plan_incident, left))
        elif left:
            [incident] = self.random.choices(*zip(*incidents.INCIDENTS.items(), strict=True))
            account = self.random.choice(list(self.judge.accounts.values()))
            self._tell(f"{incident.__name__} ({account.name})")
            self.judge.counts[incident.__name__] += 1
            incident(self, account)
            self._plan_incident(left - 1)
        else:
            incidents.resume(self, None)
            self._is_calm = True
            self.plan(_CALM, partial(setattr, self, "_is_over", True))

    def _plan_look(self):
        self.plan(MINUTE - (self.machine.now() - _TIME_TO_TELL + 1) % MINUTE + 1, self._look)

    def _look(self):
        """Read health as a person would, within a minute of each deadline."""
        self._plan_look()
        minute = int(self.machine.now()) // MINUTE * MINUTE
        if self.judge.troubled_at >= minute - MINUTE:
            return
        accounts = self.judge.accounts.values()
        if due := [one for one in accounts if one.spec.has_deadline(minute) and one.deadlines]:
            self._check_health(read_health(self.scope).rows)
        for account in (one for one in due if one.deadlines[-1].at == minute):
            self._check_deadline(account)

    def _check_deadline(self, account):
        record = deadlines.read_record(self.db.read, account, self.machine.now())
        deadlines.check_record(self.judge, account, record)
        self._alerts.check_miss_is_told(account)
        is_missed = self.judge.is_missed(account, account.deadlines[-1])
        self._tell(f"{account.name} has {'missed' if is_missed else 'had'} {account.deadlines[-1]}")
        if is_missed:
            self._alerts.check_warned(account, account.deadlines[-1])
        if account.deadlines[-1].is_judged:
            self.judge.counts["deadlines missed" if is_missed else "deadlines met"] += 1

    def _check_health(self, rows):
        for row in rows:
            self.judge.check_health(row)
            deadlines.check_health(self.judge, self.judge.accounts[row.source], row)
            self._alerts.check_health(row)

    def _health_pass(self):
        seen = []

        def check(_store, snapshot):
            seen[:] = snapshot.rows
            self._guarded(self._check_health, snapshot.rows)

        health_pass = HealthPass(self.scope, lambda _: None)
        health_pass.run(check)
        assert health_pass.failures == []
        self._guarded(self._alerts.check_pass, seen)

    def _deliver(self, _alerts, channel, events):
        for event in events:
            self._tell(
                f"{event.source} tells {channel}: {event.kind} {event.state}, {event.reason}"
            )
            self._guarded(self._alerts.check_event, channel, event)

    def _guarded(self, check, *arguments):
        """The health pass would catch what a judge raises, so that is raised as the next step."""

        def raise_it(error):
            raise error

        try:
            check(*arguments)
        except Exception as error:
            self.plan(0, partial(raise_it, error))

    def _run_job(self, attempt):
        run, machine, account = attempt.run, self.machine, self.judge.accounts[attempt.run.source]
        self._read_record(at_work=run.id)
        job, outcome = account.job, Outcome("interrupted")
        seconds, records, job.is_odd = sources.draw_job(self.random, account.habit)
        is_failing = self.random.random() < account.spec.failure_rate
        is_failing = not self._is_calm and (is_failing or job.began < account.fails_until)
        if is_failing:  # perhaps after it has loaded some
            records = records and self.random.choice((0, 0, 5, None))
        end = machine.monotonic + seconds
        comparison = Comparison(attempt.source, run, "UTC", attempt.store, attempt.journal)
        try:
            while machine.monotonic < end:
                pause = min(attempt.skip_passing_ticks(), comparison.watch())
                machine.sleep(min(end - machine.monotonic, pause))
            outcome = Outcome("failed" if is_failing else "success", records_loaded=records)
            return attempt.compare(comparison, outcome, records), Progress()
        finally:
            self._outcomes.append((account, job, outcome, machine.current))

    def _enter_outcomes(self):
        """A kill may keep an outcome from the record, and `unusual = "fail"` may change it."""
        for account, job, outcome, process in self._outcomes:
            stored = self.db.status_of(job.run_id)
            if process.is_killed and stored == "running":
                outcome = Outcome("interrupted")
            elif stored != outcome.status:
                self._alerts.check_failed_as_unusual(account, job, stored)
                outcome = outcome._replace(status=stored)
            self.judge.end(account, job, outcome.status, outcome.records_loaded)
            self._tell(f"{account.name} ends {job}")
        self._outcomes.clear()

    def _read_record(self, at_work=None):
        """Enter the new skips and runs. A run with no job at work has lost its runner."""
        for name, first, last, ticks, reason, _ in self.db.new_skips():
            self._tell(f"{name} skips {first}..{last} ({ticks} ticks) as {reason}")
            if ticks:
                self.judge.skip_ticks(self.judge.accounts[name], first, last, ticks, reason)
            else:
                self.judge.skip_start(self.judge.accounts[name], reason)
        for run_id, name, cause, tick, attempt in self.db.new_runs():
            query = "SELECT mode, triggered_by FROM ingestion_runs WHERE id = ?"
            [(mode, triggered_by)] = self.db.read(query, run_id)
            account, is_asked_for = self.judge.accounts[name], triggered_by != "scheduler"
            job = Job(run_id, cause, self.machine.now(), attempt, is_asked_for)
            job.is_backfill = mode == "backfill"
            self._tell(f"{name} begins run {run_id} by {cause}")
            self.judge.begin(account, job, tick, has_job=run_id == at_work)
            if run_id != at_work:
                self.judge.end(account, job, "interrupted", None)

    def _tell(self, what):
        if self._say:
            self._say(f"{self.machine.now():.2f} {what}")
