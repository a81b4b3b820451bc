"""Stand-ins for the clock and for systemd, so that a wait of hours is tested in no time."""

import re

from greenlet import getcurrent, greenlet

from josh_units.health.reasons import reason
from josh_units.health.snapshot import HostClock, read_health
from josh_units.host import clock
from josh_units.host.manager import Manager, Service
from josh_units.host.processes import this_process
from josh_units.model.run import Cause, Outcome, Progress
from josh_units.model.start import Fire, Reply, Request
from josh_units.runner.fire import Runner
from josh_units.services.dispatcher import Dispatcher

NOON = 1_800_014_400  # Friday 2027-01-15, 12:00 UTC


def with_commands(text):
    """Give each source of a configuration a command, which the fake systemd never runs."""
    return re.sub(r"\[source\.[^]]+]", '\\g<0>\ncommand = "true"', text)


class FakeClock:
    """It moves only when something sleeps. What `at` has planned happens on the way."""

    def __init__(self, monkeypatch):
        self.now = NOON - 30
        self._planned = []
        self.offset = 0  # of the host's clock alone
        monkeypatch.setattr(clock, "now", lambda: self.now + self.offset)
        monkeypatch.setattr(clock, "since_boot", lambda: self.now)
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


class KeptJournal:
    is_journald = True

    def __init__(self):
        self.lines, self.watchdog_at = [], None

    def set_watchdog(self, seconds):
        self.watchdog_at = clock.monotonic() + seconds if seconds else None

    def log(self, line, _level=None):
        self.lines.append(line)

    def _ignore(self, *_arguments, **_options):
        pass

    log_skipped = status = finish = _ignore


class NoSignals:
    asked_to_end, stop_at = False, None

    def sleep(self, seconds):
        clock.sleep(seconds)
        return True


class FakeLock:
    def __init__(self, is_free):
        self.take = is_free

    def release(self):
        pass


class FakeSystemd(Manager):
    """It starts the real runner, whose job lasts until the test ends it."""

    def __init__(self, site, clock):
        super().__init__(site.scope.root)
        self.scope = site.scope = site.scope.with_manager(self)
        self.site, self.clock, self.journal = site, clock, KeptJournal()
        self.started = []  # by the dispatcher: when, and which source and instance
        self.wake_at = None
        self.locked = set()  # sources whose lock another program holds
        self.unstartable = set()
        self.attempts = {}  # those whose job is running, by source
        self.woken = []
        self.reply, self.asked = Reply(is_yes=True), []  # of every only_if, and whose it was
        self.boot = None
        self._runners = {}
        self._has_opened = False

    @property
    def open_runs(self):
        return {name: attempt.run for name, attempt in self.attempts.items()}

    def fire(self, name, instance=None, request=None):
        """Start the source's unit. Gives the run that has begun, if one has."""

        def run_job(attempt):
            self.attempts[name], self._runners[name] = attempt, getcurrent()
            return getcurrent().parent.switch(attempt.run), Progress()

        def live():
            lock = FakeLock(lambda: name not in self.locked | self.open_runs.keys())
            Runner(self.scope, name, lock, self.journal, NoSignals(), run_job, ask).handle(fire)

        def ask(*_):
            self.asked.append(name)
            return self.reply

        cause = Cause.of_instance(instance)
        request = request or (Request(actor="systemctl") if cause is Cause.MANUAL else None)
        fire = Fire(cause, self.clock.now, instance, request, this_process().identity)
        return greenlet(live).switch()

    def fire_at_held_lock(self, name, instance=None):
        before, self.locked = self.locked, self.locked | {name}
        self.fire(name, instance)
        self.locked = before

    def end(self, name, status="success", **columns):
        del self.attempts[name]
        runner = self._runners.pop(name)
        runner.parent = getcurrent()
        runner.switch(Outcome(status, **columns))

    def dispatch(self):
        Dispatcher(self.scope, self.journal.log).serve()

    def health(self):
        return {row.source: row for row in read_health(self.scope).rows}

    def states(self):
        return {name: row.state for name, row in self.health().items()}

    def reason(self, name):
        return reason(self.health()[name], HostClock(self.clock.now))

    def start(self, name, instance):
        if name in self.unstartable:
            return "Unit is masked."
        self.started.append((self.clock.now, f"{name}@{instance}"))
        self._has_opened |= bool(self.fire(name, instance))
        return None

    def boot_id(self):
        return self.boot

    def machine(self):
        usual = super().machine()
        return usual._replace(boot=self.boot or usual.boot)

    def set_alarm(self, at, name):
        self.wake_at = at
        return True

    def await_start(self, seconds):
        earlier = len(self.woken)
        self.clock.sleep(0 if self._has_opened else seconds)
        self._has_opened = False
        return Service.DISPATCHER in self.woken[earlier:]

    def wake(self, service):
        self.woken.append(service)
        return True

    def is_locked(self, path):
        return any(path.endswith(f"/ingest-{name}.lock") for name in self.locked)
