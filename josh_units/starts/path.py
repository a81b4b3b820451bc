"""The one path that every start takes: from a fire to a request, through the gates, to a run.

Each method belongs inside a transaction, so that what the gates saw still holds when the row opens.
"""

from sqlite3 import Connection

from josh_units.starts import gates
from josh_units.starts import request as requests
from josh_units.starts.admission import Fire, is_behind
from josh_units.starts.attempts import Runner, close_run, open_run
from josh_units.starts.facts import read_facts
from josh_units.starts.gates import SkipTick, Wait
from josh_units.starts.queued_ticks import skip_queued_tick
from josh_units.starts.request import Request
from josh_units.starts.skips import record_skips, skip_claimed_tick
from josh_units.starts.windows import request_of_window
from josh_units.store import modes, queue, ticks, waits
from josh_units.store.kinds import QueuedCause
from josh_units.store.runs import Outcome, Run
from josh_units.store.settings import Installed
from josh_units.store.ticks import Skip
from josh_units.system.layout import Layout


class Start:
    """What one fire comes to. Afterwards it has a `run`, a `wait` or neither."""

    def __init__(
        self, layout: Layout, installed: Installed, runner: Runner, request: Request | None = None
    ) -> None:
        self.layout, self.installed, self.runner = layout, installed, runner
        self.request = request  # given for a start by hand, and otherwise found by `admit`
        self.run: Run | None = None
        self.wait: Wait | None = None
        self.skips: list[Skip] = []
        self.warning: str | None = None

    def admit(self, db: Connection, fire: Fire) -> None:
        """Find the tick or the entry of the queue that the fire stands for, if there is one."""
        source, self.wait = self.installed.source, None
        if cause := requests.queued_cause(self.runner.instance):
            modes.end_timed_pauses(db, source.name)
            self.request = self._queued_request(db, cause)
        elif requests.is_fire_of_tick(self.runner.instance):
            skips, tick = record_skips(db, self.installed, fire)
            self.skips += skips
            if tick and self._follows_a_suspend(tick, fire):
                self.wait = Wait("startup_delay")
            elif tick:
                self.skips += skip_queued_tick(db, source)
                ticks.claim(db, source.name, tick)
                self.request = requests.of_tick(tick)

    def decide(self, db: Connection, fire: Fire) -> None:
        """Ask the gates, and record their answer."""
        if (request := self.request) is None:
            return
        source, was_waiting, self.wait = self.installed.source, self.wait is not None, None
        waits.end(db, source.name)
        if was_waiting and request.entry and request.cause != "tick":
            # A pause or `stop` may have ended it meanwhile.
            request = self._queued_request(db, request.entry.cause)
            if request is None:
                return
        request = self.request = request._replace(origin_at=request.origin_at or fire.at)
        facts = read_facts(db, self.layout, source, request, fire)
        match gates.ask_gates(request, source, facts, fire.now):
            case SkipTick() as answer:
                self._skip(db, answer, fire.now)
            case Wait() as answer:
                self._hold(db, request, answer, fire.now)
            case None:
                self.run = open_run(db, source, request, self.runner, fire.now)
                if facts.stale_dependencies and request.mode == "incremental":
                    self.warning = gates.missing_success(source, facts)

    def is_still_waiting(self, db: Connection, fire: Fire) -> bool:
        """Whether `decide` would answer as it did before. This alone needs no transaction."""
        if self.request is None:
            return False
        source = self.installed.source
        facts = read_facts(db, self.layout, source, self.request, fire)
        return gates.ask_gates(self.request, source, facts, fire.now) == self.wait

    def give_up(self, db: Connection, now: float, *, keep_entry: bool) -> None:
        """End a wait for dependencies with no run. A tick becomes a skip."""
        awaited = self.wait.detail if self.wait else None
        waits.end(db, self.installed.source.name)
        self.wait = None
        if self.request and self.request.cause == "tick":
            self._skip(db, SkipTick("blocked", f"gave up waiting for {awaited}"), now)
        elif self.request and self.request.entry and not keep_entry:
            queue.remove(db, self.installed.source.name, self.request.entry.cause)

    def fail(self, db: Connection, error: str, now: float) -> None:
        """Use the request up as a run that failed before its job began."""
        source, self.wait = self.installed.source, None
        if self.request is None:
            return
        answer = gates.blackout(self.request, source, gates.Facts(), now)
        if isinstance(answer, SkipTick):
            self._skip(db, answer, now)
        else:
            run = open_run(db, source, self.request, self.runner, now)
            close_run(db, source, run, Outcome("failed", error=error), now)
            self.run = run._replace(status="failed", error=error)

    def _queued_request(self, db: Connection, cause: QueuedCause) -> Request | None:
        entry = queue.find(db, self.installed.source.name, cause)
        if entry and cause == "window":
            return request_of_window(db, self.layout, entry)
        return requests.of_entry(entry) if entry else None

    def _follows_a_suspend(self, tick: int, fire: Fire) -> bool:
        may_wait = self.runner.process and self.installed.source.startup_delay and not fire.waited
        return bool(may_wait) and is_behind(self.installed, tick, fire)

    def _skip(self, db: Connection, answer: SkipTick, now: float) -> None:
        source = self.installed.source
        if self.request and self.request.entry:
            queue.remove(db, self.installed.source.name, self.request.entry.cause)
        if self.request and self.request.tick:
            tick, was_queued = self.request.tick, self.request.entry is not None
            self.skips.append(skip_claimed_tick(db, source, tick, *answer, was_queued=was_queued))
        if self.runner.instance is None:
            ticks.set_busy_until(db, source.name, now)

    def _hold(self, db: Connection, request: Request, wait: Wait, now: float) -> None:
        """Let the request wait: in the runner for dependencies, and otherwise in the queue."""
        name, entry = self.installed.source.name, request.entry
        self.wait = wait
        if request.cause == "tick" and wait.hold == "dependency":
            queue.remove(db, name, "tick")  # should the runner die, its wait accounts for the tick
        elif request.cause == "tick":
            tick = queue.Entry(
                name, "tick", now, scheduled_for=request.tick, origin_at=request.origin_at
            )
            entry = queue.add(db, tick)
        if entry:
            queue.set_hold(db, entry, wait.hold, wait.detail, now)
        if wait.hold == "dependency":
            own_tick = request.tick if request.cause == "tick" else None
            waiter = waits.Waiter(name, wait.detail or "", own_tick, self.runner.process or "")
            waits.begin(db, waiter, request.origin_at or now)
