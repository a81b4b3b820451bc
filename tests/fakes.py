"""Stand-ins for the clock and for systemd, so that a wait of hours is tested in no time."""

import subprocess
from contextlib import contextmanager, suppress

from josh_units.health.clocks import HostClock
from josh_units.health.reasons import reason
from josh_units.health.snapshot import read_health
from josh_units.launch.dispatch import dispatch
from josh_units.starts.admission import Fire
from josh_units.starts.attempts import Runner, close_run
from josh_units.starts.held_lock import record_held_lock
from josh_units.starts.path import Start
from josh_units.store import settings
from josh_units.store.connection import open_database, transaction
from josh_units.store.runs import Outcome
from josh_units.system import clock, doorbell, systemctl
from josh_units.system.layout import DATABASE, instance_of_unit, source_of_unit, timer_unit
from josh_units.system.processes import this_process

NOON = 1_800_014_400  # Friday 2027-01-15, 12:00 UTC


class FakeClock:
    """It moves only when something sleeps. What `at` has planned happens on the way."""

    def __init__(self, monkeypatch):
        self.now = NOON - 30
        self._planned = []
        monkeypatch.setattr(clock, "now", lambda: self.now)
        monkeypatch.setattr(clock, "monotonic", lambda: self.now)
        monkeypatch.setattr(clock, "sleep", self.sleep)

    def at(self, moment, action):
        self._planned = sorted([*self._planned, (moment, action)], key=lambda pair: pair[0])

    def sleep(self, seconds):
        until = self.now + seconds
        while self._planned and self._planned[0][0] <= until:
            moment, action = self._planned.pop(0)
            self.now = max(self.now, moment)
            action()
        self.now = max(self.now, until)


@contextmanager
def deciding_runner(name, instance=None):
    """A process with the command line of a runner that has its lock, and has recorded nothing."""
    words = ["josh_units.runner", "start", name, *filter(None, [instance])]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["sh", "-c", "echo; read line", *words], **pipes) as process:
        process.stdout.readline()
        yield


class _StillWaiting(Exception):
    pass


class FakeSystemd:
    """A unit that it starts goes through the real admission and gates, and has no job."""

    def __init__(self, monkeypatch, site, clock):
        self.site, self.clock = site, clock
        self.started = []  # when, and which unit
        self.wake_at = None
        self.locked = set()  # sources whose lock another program holds
        self.open_runs = {}
        self.is_rung = self._stops_early = self._has_opened = False
        monkeypatch.setattr(systemctl, "attempt", self._attempt)
        monkeypatch.setattr(systemctl, "arm_timer", lambda _, at, __: setattr(self, "wake_at", at))
        monkeypatch.setattr(systemctl, "armed_units", self._armed_units)
        monkeypatch.setattr(doorbell, "answer", self._answer)

    def fire(self, name, instance=None, request=None):
        installed = settings.read_source(self.site.layout, name)
        runner = Runner(this_process().identity, instance)
        start = Start(self.site.layout, installed, runner, request)
        waited = installed.source.startup_delay
        fire = Fire(self.clock.now, self.clock.now, waited=waited if instance == "boot" else 0)
        with open_database(self.site.layout, DATABASE) as db, transaction(db):
            start.admit(db, fire)
            start.decide(db, fire)
        if start.run:
            self.open_runs[name], self._has_opened = start.run, True
        return start

    def fire_at_held_lock(self, name, instance=None):
        installed = settings.read_source(self.site.layout, name)
        with open_database(self.site.layout, DATABASE) as db, transaction(db):
            record_held_lock(db, installed, instance, self.clock.now)

    def end(self, name, status="success", **columns):
        source = settings.read_source(self.site.layout, name).source
        with open_database(self.site.layout, DATABASE) as db, transaction(db):
            outcome = Outcome(status, **columns)
            close_run(db, source, self.open_runs.pop(name), outcome, self.clock.now)

    def dispatch(self):
        """Serve the queue until the dispatcher exits, or has nothing to do but wait for a run."""
        self._stops_early = True
        with suppress(_StillWaiting):
            dispatch(self.site.layout, print)
        self._stops_early = False

    def health(self):
        snapshot = read_health(self.site.layout)
        return {row.source: row for row in snapshot.rows}

    def states(self):
        return {name: row.state for name, row in self.health().items()}

    def reason(self, name):
        return reason(self.health()[name], HostClock(self.clock.now))

    def _attempt(self, verb, *arguments):
        if verb == "start":
            unit = arguments[-1]
            self.started.append((self.clock.now, unit))
            if (name := source_of_unit(unit)) not in self.locked | self.open_runs.keys():
                self.fire(name, instance_of_unit(unit))
            else:
                self.fire_at_held_lock(name, instance_of_unit(unit))
        elif verb == "stop":
            self.wake_at = None
        return subprocess.CompletedProcess([], 0, "", "")

    def _armed_units(self):
        names = settings.source_names(self.site.layout)
        return {unit for unit in map(timer_unit, names) if (self.site.units / unit).exists()}

    def _answer(self, _path, wait=0):
        if self._stops_early and self._has_opened:
            self._has_opened = False
            return False
        if wait > 2 and self._stops_early:
            raise _StillWaiting
        self.clock.sleep(wait)
        was_rung, self.is_rung = self.is_rung, False
        return was_rung
