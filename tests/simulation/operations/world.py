"""One seed's host and operator, with the whole health pass and a channel that keeps its alerts."""

import heapq
from dataclasses import replace
from itertools import count
from random import Random

from josh_units.alerts import channels
from josh_units.commands import stop
from josh_units.health.snapshot import read_health
from josh_units.install.install import install
from josh_units.model.paths import DATABASE
from josh_units.model.run import Outcome, Progress
from josh_units.services.health_pass import HealthPass
from josh_units.sql import sqlite
from tests.fakes import NOON
from tests.simulation import scenario, wiring
from tests.simulation.database import SharedConnection
from tests.simulation.locks import Locks
from tests.simulation.machine import Machine
from tests.simulation.operations import incidents
from tests.simulation.operations.judge import Judge
from tests.simulation.scenario import HOUR, MINUTE
from tests.simulation.systemd import Systemd

_TROUBLE, _CALM, _MEAN_GAP = 4 * HOUR, 70 * MINUTE, 3 * MINUTE


class Operations:
    def __init__(self, seed, folder, say):
        self.random, self.folder, self._say = Random(seed), folder, say
        self.machine = Machine(NOON + self.random.uniform(0, HOUR))
        specs = _draw_sources(self.random)
        self.judge, self._locks = Judge(specs, self.machine.now), Locks(specs)
        root = str(folder / "root")
        self.systemd = Systemd(self.machine, root, self._locks, self.random, self._run_job)
        self.scope, self.systemd.health_pass = self.systemd.scope, self._health_pass
        self.db = self.backed_up = None
        self._planned, self._order, self._attempts = [], count(), {}

    def run(self, patches):
        wiring.connect(patches, lambda: self.machine)
        patches.setattr(channels, "deliver", self._deliver)
        patches.setattr(stop, "_end_run", self._stop_unit)
        self.install()
        self.db = SharedConnection(self.scope.at(DATABASE), self.machine)
        patches.setattr(sqlite, "connect", lambda *_, **__: self.db)
        self.systemd.arm()
        self._plan_incident()
        try:
            while self.machine.monotonic < _TROUBLE + HOUR + _CALM:
                self._step()
            self.judge.check_end(self.machine.now() - 20 * MINUTE)
        finally:
            self.systemd.lose_power()
            self.db.close_for_good()
        return self.judge.counts

    def install(self, edited=None):
        accounts, config = self.judge.accounts, self.folder / "config.toml"
        if edited:
            self._tell(f"installs {edited}")
            account = accounts[edited.name]
            account.spec = self._locks.accounts[edited.name].spec = edited
            account.edited_at = account.excused_at = self.machine.now()
            self.systemd.set_timer(edited.name, account.is_installed and edited.period)
        specs = [account.spec for account in accounts.values() if account.is_installed]
        config.write_text(f'[alerts]\ncommand = "true"\n{scenario.config_text(specs)}')
        with wiring.installing():
            install(self.scope, config, lambda _: None, dry_run=False)

    def plan(self, seconds, action):
        heapq.heappush(self._planned, (self.machine.monotonic + seconds, next(self._order), action))

    def verdicts(self):
        rows = read_health(self.scope).rows
        return {row.source: (row.state, row.failures, row.last_success_at) for row in rows}

    def is_any_run_open(self):
        return bool(self.db.read("SELECT 1 FROM ingestion_runs WHERE status = 'running'"))

    def _step(self):
        at, action = self.systemd.next_event()
        if self._planned and self._planned[0][0] < at:
            at, _, action = heapq.heappop(self._planned)
        self.machine.monotonic = max(self.machine.monotonic, at)
        self.judge.catch_up()
        if not self.systemd.is_up:
            self.judge.troubled_at = self.machine.now()
        action()
        for name, first, last, ticks, *_ in self.db.new_skips():
            if ticks:
                self.judge.settle(name, first, last)
        for _, name, cause, tick, attempt in self.db.new_runs():
            if attempt == 1:  # a new series, even if its runner is killed before its job begins
                self.judge.accounts[name].is_stopped = False
            if cause == "tick":
                self.judge.settle(name, tick, tick)

    def _plan_incident(self):
        gap = self.random.expovariate(1 / self.random.choice((20, _MEAN_GAP, _MEAN_GAP)))
        self.plan(gap, self._incident)

    def _incident(self):
        if self.systemd.is_up and self.machine.monotonic > _TROUBLE:
            return incidents.resume(self, None)
        if self.systemd.is_up:
            [incident] = self.random.choices(*zip(*incidents.INCIDENTS.items(), strict=True))
            installed = [one for one in self.judge.accounts.values() if one.is_installed]
            account = self.random.choice(installed)
            self._tell(f"{incident.__name__} ({account.spec.name})")
            self.judge.counts[incident.__name__] += 1
            incident(self, account)
        return self._plan_incident()

    def _run_job(self, attempt):
        run, machine, status = attempt.run, self.machine, "interrupted"
        self._tell(f"{run.source} begins run {run.id} by {run.cause} {run.window_start or ''}")
        self.judge.begin(run)
        self._attempts[run.source] = attempt, machine.current
        seconds, drawn = scenario.draw_job(self.random, self.judge.accounts[run.source].spec)
        if machine.monotonic > _TROUBLE:
            seconds, drawn = 1, "success"
        end = min(machine.monotonic + seconds, attempt.deadline)
        try:
            while machine.monotonic < end and not attempt.signals.stop_at:
                machine.sleep(min(end - machine.monotonic, attempt.skip_passing_ticks()))
            if not attempt.signals.stop_at:
                status = "timeout" if end == attempt.deadline else drawn
        finally:
            del self._attempts[run.source]
            self.judge.end(run, status)
            self._tell(f"{run.source} ends run {run.id} as {status}")
        return Outcome(status, was_stopped=bool(attempt.signals.stop_at)), Progress()

    def _stop_unit(self, _scope, name):
        """As `systemctl stop` does, it returns when the runner has gone."""
        if name not in self._attempts:
            return False
        attempt, process = self._attempts[name]
        attempt.signals.stop_at = process.wake_at = self.machine.monotonic
        while self.machine.is_alive(process.pid):
            self.machine.sleep(0.01)
        return True

    def _health_pass(self):
        seen = []
        HealthPass(self.scope, lambda _: None).run(lambda _, snapshot: seen.append(snapshot))
        for snapshot in seen:
            self.judge.check_pass({row.source: row.state for row in snapshot.rows}, self._queue())

    def _queue(self):
        """A start that a gate has just let go is on its way, however long it was held."""
        since = "iif(coalesce(held_by, 'lock') = 'lock', coalesce(held_at, queued_at), queued_at)"
        return self.db.read(f"SELECT source, cause, unixepoch({since}) FROM ingestion_queue")

    def _deliver(self, _alerts, _channel, events):
        for event in events:
            self._tell(f"{event.source} alerts: {event.kind} {event.state}, {event.reason}")
            self.judge.check_alert(event, self._queue())

    def _tell(self, what):
        if self._say:
            self._say(f"{self.machine.now():.2f} {what}")


def _draw_sources(random):
    specs = []
    for spec in scenario.draw_sources(random).values():
        needed = [one.name for one in specs if random.random() < 0.3]
        specs.append(
            replace(
                spec,
                depends_on=tuple(needed),
                needs_success_within=random.choice((None, 20 * MINUTE)),
                at_boot=False,
                has_condition=False,
            )
        )
    return specs
