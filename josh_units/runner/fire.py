"""One fire, with the source's lock in hand: its admission, and any wait for dependencies."""

import math
import os
from contextlib import suppress

from josh_units.errors import JoshUnitsError, LockHeld
from josh_units.runner.attempt import Attempt
from josh_units.runner.journal import ERROR, WARNING, Journal
from josh_units.runner.signals import Signals
from josh_units.starts import request as requests
from josh_units.starts.admission import Fire, latest_fire
from josh_units.starts.attempts import Runner
from josh_units.starts.dead_runs import close_dead_runs_of
from josh_units.starts.held_lock import has_live_runner
from josh_units.starts.path import Start
from josh_units.starts.request import Request
from josh_units.starts.skips import record_unrun_ticks
from josh_units.store import queue, ranges, runs, settings, waits
from josh_units.store.connection import Database
from josh_units.store.runs import Run
from josh_units.store.settings import Installed
from josh_units.system import clock, doorbell
from josh_units.system import layout as paths
from josh_units.system.layout import Layout
from josh_units.system.processes import this_process
from josh_units.text.times import duration_text

_DEPENDENCY_POLL = 0.5
_BRIEFLY = 0.2  # how long a write in mid-run waits for the database, while nobody watches the job


class FireHandler:
    def __init__(
        self,
        layout: Layout,
        installed: Installed,
        instance: str | None,
        database: Database,
        journal: Journal,
        signals: Signals,
    ) -> None:
        self.layout, self.installed, self.source = layout, installed, installed.source
        self.database, self.journal, self.signals = database, journal, signals
        process = this_process()
        self.fired_at = clock.now() - process.age
        invocation_id = os.environ.get("INVOCATION_ID") if journal.is_journald else None
        self.runner = Runner(process.identity, instance, invocation_id)
        self.start = Start(layout, installed, self.runner, request_by_hand(instance))
        self.next_tick = math.inf

    def handle(self) -> bool:
        """Give False if a run did not succeed, or one that was asked for did not begin."""
        went_well = self._handle()
        with self.database.use() as db:
            is_anything_queued = not queue.is_empty(db)
            progress = ranges.find_progress(db, self.source.name)
        if progress and progress.ended_at and self.start.run and self.start.run.window_start:
            doorbell.ring(self.layout.at(paths.HEALTH_BELL))
        if is_anything_queued and self.start.request:
            doorbell.ring(self.layout.at(paths.TRIGGER_BELL))
        return went_well

    def _handle(self) -> bool:
        start = self.start
        if self._is_restarted_command():
            self.journal.say("Refused: only `josh-units run` or `backfill` starts this unit", ERROR)
            return False
        self._admit()
        if start.request is None:
            return True
        limit = start.request.time_limit(self.source)
        deadline = clock.monotonic() + (limit or math.inf)
        if self.runner.instance is None and start.request.tick and self.source.schedule:
            self.next_tick = self.source.schedule.next_after(start.request.tick)
        while start.wait and start.wait.hold == "dependency":
            self._await_dependencies(start.request, deadline)
        if start.run and start.run.status == "running":
            return self._execute(start.run, start.request, deadline)
        if start.wait:
            detail = f" {start.wait.detail}" if start.wait.detail else ""
            self.journal.say(f"Queued, and held by: {start.wait.hold}{detail}")
            return True
        if start.run:
            self.journal.say(f"Run {start.run.id} failed: {start.run.error}", ERROR)
            doorbell.ring(self.layout.at(paths.HEALTH_BELL))
            return False
        if self.signals.asked_to_end and start.request.cause != "tick":
            self.journal.say("Stopped before the run began", WARNING)
            return False
        return True

    def _is_restarted_command(self) -> bool:
        """Whether systemd was told to restart the instance of a `run` or a `backfill`."""
        if not paths.is_instance_of_command(self.runner.instance):
            return False
        with self.database.use() as db:
            used = [run.instance for run in runs.recent(db, self.source.name, 5)]
        return self.start.request is None or self.runner.instance in used

    def _admit(self) -> None:
        delay = self.source.startup_delay
        self._begin(waited=delay if self.runner.instance == paths.BOOT_INSTANCE else 0)
        if self.start.wait and self.start.wait.hold == "startup_delay":
            self.journal.say(f"The timer is behind; waiting {duration_text(delay)} first")
            self.journal.status("Waiting for startup_delay", at_once=True)
            if self.signals.sleep(delay):
                waited, self.fired_at = clock.now() - self.fired_at, clock.now()
                self._begin(waited)

    def _begin(self, waited: float) -> None:
        with self.database.transaction() as db:
            if has_live_runner(db, self.source.name):
                raise LockHeld("a run of the source holds a lock file that has been replaced")
            close_dead_runs_of(db, self.source, holds_lock=True)
            if not self.signals.asked_to_end:
                fire = Fire(self.fired_at, clock.now(), waited=waited)
                self.start.admit(db, fire)
                self.start.decide(db, fire)
        self._announce_skips()

    def _await_dependencies(self, request: Request, deadline: float) -> None:
        """Wait until the gates would answer otherwise, and then ask them again."""
        start, signals = self.start, self.signals
        awaited = start.wait.detail if start.wait else ""
        self.journal.say(f"Waiting for {awaited}")
        self.journal.status(f"Waiting for {awaited}", at_once=True)
        while clock.monotonic() < deadline and signals.sleep(_DEPENDENCY_POLL):
            self._skip_passing_ticks()
            with self.database.use() as db:
                if not start.is_still_waiting(db, Fire(self.fired_at, clock.now())):
                    break
        with self.database.transaction() as db:
            is_out_of_time = clock.monotonic() >= deadline
            if signals.asked_to_end or (is_out_of_time and request.cause == "tick"):
                # A queued start outlasts a shutdown, but not `stop`.
                start.give_up(db, clock.now(), keep_entry=signals.stop_at is None)
            elif is_out_of_time:
                waits.end(db, self.source.name)
                start.fail(db, f"its timeout passed while it waited for {awaited}", clock.now())
            else:
                start.decide(db, Fire(self.fired_at, clock.now()))
        self._announce_skips()

    def _execute(self, run: Run, request: Request, deadline: float) -> bool:
        if self.start.warning:
            self.journal.say(f"Running as asked, though there is {self.start.warning}", WARNING)
        attempt = Attempt(
            self.layout, self.source, run, request, self.database, self.journal, self.signals
        )
        return attempt.execute(deadline, self._skip_passing_ticks)

    def _skip_passing_ticks(self) -> float:
        """Record the ticks that this runner is in the way of. Gives the seconds until the next.

        systemd keeps their fire until the timer's service ends, and by then a kill or a power cut
        may have hidden why they did not run.
        """
        now, schedule = clock.now(), self.source.schedule
        if schedule and now >= latest_fire(self.source, self.next_tick):
            passed = now - latest_fire(self.source, 0)
            with suppress(JoshUnitsError):  # the fire that systemd has kept records them instead
                with self.database.transaction(_BRIEFLY) as db:
                    # An install may have changed the schedule since this run began.
                    installed = settings.find_source(self.layout, self.source.name)
                    skips = record_unrun_ticks(db, installed or self.installed, passed)
                self.journal.say_skipped(skips)
            self.next_tick = schedule.next_after(passed)
        return latest_fire(self.source, self.next_tick) - now

    def _announce_skips(self) -> None:
        self.journal.say_skipped(self.start.skips)
        self.start.skips = []


def request_by_hand(instance: str | None) -> Request | None:
    """Read root's request: a credential in a unit, and a variable in the foreground."""
    if instance is None or not requests.is_by_hand(instance):
        return None
    if text := os.environ.get(paths.REQUEST_VARIABLE):
        return requests.by_hand(instance, text)
    if folder := os.environ.get("CREDENTIALS_DIRECTORY"):
        with open(f"{folder}/{paths.REQUEST_CREDENTIAL}", encoding="ascii") as file:
            return requests.by_hand(instance, file.read())
    return requests.by_hand(instance, "{}")
