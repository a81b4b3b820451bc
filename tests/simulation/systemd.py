"""A small model of systemd and flock, which starts the real runner, dispatcher and passes.

It keeps the habits that the live tests show. A tick that passes during a run fires when the run
ends. A timer counts from its last fire, so it may fire at once after an edit or a restart, and
again after the clock is set back. A reboot replays nothing, and forgets the transient timer.
"""

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from josh_units.host.manager import Manager, Service
from josh_units.host.scope import FolderScope
from josh_units.model import paths
from josh_units.model.run import Cause
from josh_units.model.start import Fire, Reply, Request
from josh_units.runner.fire import Runner
from josh_units.services.boot_pass import boot_pass
from josh_units.services.dispatcher import Dispatcher
from josh_units.services.failed_unit import record_failure
from josh_units.store import UnitEnding
from tests.fakes import KeptJournal, NoSignals
from tests.steps import record_pass

DISPATCHER, HEALTH = "dispatcher", "health"
_HEALTH_PERIOD, _HEALTH_PHASE = 300, 45


@dataclass
class Timer:
    counts_from: float
    share_of_delay: float  # `FixedRandomDelay=yes`


class Lock:
    def __init__(self, ledger, name, process):
        self.take = partial(ledger.take_lock, name, process)
        self.release = partial(ledger.release_lock, name, process)


class Systemd(Manager):
    def __init__(self, machine, root, ledger, random, run_job):
        super().__init__(root)
        self.scope, self._run_job = FolderScope(root).with_manager(self), run_job
        self.hardware, self.ledger, self.random = machine, ledger, random
        self.timers = {}
        self.queue_timer_at = self.health_at = math.inf
        self.booted_at = -math.inf
        self.is_up = False
        self.woken = set()
        self.dooms_next_runner = False
        self.health_pass = partial(record_pass, self.scope)

    def arm(self):
        self.is_up = True
        for name, account in self.ledger.accounts.items():
            self.set_timer(name, account.spec.period)
        self._arm_health_timer()

    def boot(self):
        self.arm()
        self.booted_at = self.hardware.monotonic
        self.ledger.note_boot()
        self.hardware.spawn("boot", partial(boot_pass, self.scope))

    def lose_power(self):
        self.is_up = False
        self.timers.clear()
        self.woken.clear()
        Path(self.scope.at(paths.BOOT_MARK)).unlink(missing_ok=True)
        self.queue_timer_at = self.health_at = math.inf
        for process in list(self.hardware.processes.values()):
            self.hardware.kill(process)

    def note_clock_step(self):
        for timer in self.timers.values():
            timer.counts_from = min(timer.counts_from, self.hardware.now())
        self._arm_health_timer()

    def restart_timer(self, name):
        """At its worst, a restarted timer forgets its last fire and makes it again."""
        if timer := self.timers.get(name):
            timer.counts_from -= self.ledger.accounts[name].spec.period

    def set_timer(self, name, is_wanted):
        if not is_wanted:
            self.timers.pop(name, None)
        elif name not in self.timers:
            self.timers[name] = Timer(self.hardware.now(), self.random.random())

    def next_event(self):
        """The monotonic time at which a timer or a process next acts, and what it does."""
        elapse, action = self._next_elapse()
        at = elapse - self.hardware.offset + 0.001  # so that rounding leaves no timer early
        for process in self.hardware.processes.values():
            if process.wake_at < at:
                at, action = process.wake_at, partial(self.hardware.resume, process)
        return at, action

    def _next_elapse(self):
        """The wall time of the next timer, and what it does."""
        at, action = self.health_at, self._fire_health_timer
        if self.queue_timer_at < at:
            at, action = self.queue_timer_at, self._fire_queue_timer
        for name, timer in self.timers.items():
            spec = self.ledger.accounts[name].spec
            due = spec.tick_after(timer.counts_from) + timer.share_of_delay * spec.delay
            if due < at and _unit(name, None) not in self.hardware.processes:
                at, action = due, partial(self._fire_timer, name)
        return at, action

    def start(self, name, instance):
        def run_under_flock():
            cause, lock = Cause.of_instance(instance), Lock(self.ledger, name, process)
            request = Request(actor="systemctl") if cause is Cause.MANUAL else None
            began = self.hardware.now() - (self.hardware.monotonic - process.began)
            fire = Fire(cause, began, instance, request, str(process.pid), str(process.pid))
            helpers = (KeptJournal(), NoSignals(), self._run_job, self._ask)
            Runner(self.scope, name, lock, *helpers).handle(fire)

        on_exit, delay = partial(self._note_exit, name), self.random.uniform(0.02, 0.9)
        process = self.hardware.spawn(_unit(name, instance), run_under_flock, on_exit, delay)
        if process and self.dooms_next_runner:
            process.statements_left, self.dooms_next_runner = self.random.randrange(80), False

    def set_alarm(self, at, name):
        is_too_near = at is not None and at <= self.hardware.now() + 2
        self.queue_timer_at = math.inf if at is None or is_too_near else math.ceil(at)
        return not is_too_near

    def armed_timers(self, names):
        return {name: name in self.timers or not self.is_up for name in names}

    def uptime(self):
        return self.hardware.monotonic - self.booted_at

    def boot_id(self):
        return str(self.booted_at) if self.booted_at > 0 else None

    def is_alive(self, process):
        return self.hardware.is_alive(int(process))

    def has_ended(self, process):
        return not self.is_alive(process)

    def is_locked(self, path):
        name = Path(path).stem.removeprefix("ingest-")
        return self.ledger.accounts[name].lock_holder is not None

    def wake(self, path):
        if not self.is_up or (self.hardware.current and self.hardware.current.is_killed):
            return False
        service = _service_of(path)
        self.woken.add(service)
        if listener := self.hardware.processes.get(service):
            listener.wake_at = min(listener.wake_at, self.hardware.monotonic + 0.05)
        self._start_service(service)
        return True

    def drain(self, path, wait=0):
        service = _service_of(path)
        if wait and service not in self.woken:
            self.hardware.sleep(wait)
        was_woken = service in self.woken
        self.woken.discard(service)
        return was_woken

    def _ask(self, *_):
        return Reply(is_yes=not self.ledger.is_unplugged)

    def _start_service(self, service):
        def serve():
            self.woken.discard(service)
            if service == DISPATCHER:
                Dispatcher(self.scope, lambda _: None).serve()
            else:
                self.health_pass()

        def start_again_if_rung(_process):
            if service in self.woken:
                self._start_service(service)

        self.hardware.spawn(service, serve, start_again_if_rung)

    def _note_exit(self, name, process):
        self.ledger.note_exit(name, process)
        if process.is_killed and self.is_up:
            self.hardware.spawn(f"failed-{process.pid}", partial(self._on_failure, process))

    def _on_failure(self, process):
        ending = UnitEnding(str(process.pid), "signal", "KILL")
        record_failure(self.scope, process.unit, ending, lambda _: None)

    def _fire_timer(self, name):
        self.timers[name].counts_from = self.hardware.now()
        self.start(name, None)

    def _fire_queue_timer(self):
        self.queue_timer_at = math.inf
        self._start_service(DISPATCHER)

    def _fire_health_timer(self):
        self._arm_health_timer()
        self._start_service(HEALTH)

    def _arm_health_timer(self):
        passes = (self.hardware.now() - _HEALTH_PHASE) // _HEALTH_PERIOD
        self.health_at = (passes + 1) * _HEALTH_PERIOD + _HEALTH_PHASE


def _unit(name, instance):
    return f"josh-{name}@{instance}.service" if instance else f"josh-{name}.service"


def _service_of(fifo):
    return DISPATCHER if fifo is Service.DISPATCHER else HEALTH
