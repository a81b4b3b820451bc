"""One wake-up, with the source's lock in hand: from admission to the closed row."""

import os
from sqlite3 import Connection

from josh_units.runner import dependencies, job
from josh_units.runner.journal import ERROR, NOTICE, WARNING, Journal
from josh_units.runner.outcome import judge, summary
from josh_units.runner.signals import Signals
from josh_units.runner.supervise import Supervisor
from josh_units.starts.admission import Fire, is_behind
from josh_units.starts.request import is_tick, read_request
from josh_units.starts.skips import account, announce
from josh_units.store import runs, ticks, triggers
from josh_units.store.connection import transaction
from josh_units.store.runs import Outcome
from josh_units.store.settings import Installed, find_source
from josh_units.store.ticks import Skip
from josh_units.system import clock, doorbell
from josh_units.system.layout import BOOT_INSTANCE, HEALTH_BELL, TRIGGER_INSTANCE, Layout
from josh_units.system.processes import this_process
from josh_units.text.times import duration_text, to_utc_text

_DEPENDENCY_POLL = 0.5


class Wake:
    def __init__(
        self,
        layout: Layout,
        installed: Installed,
        instance: str | None,
        db: Connection,
        journal: Journal,
        signals: Signals,
    ) -> None:
        self.layout, self.installed, self.instance = layout, installed, instance
        self.db, self.journal, self.signals = db, journal, signals
        self.source = installed.source
        self.name = installed.source.name
        self.process = this_process()
        self.request = read_request(instance)
        usual = self.source.timeout if self.request.mode == "incremental" else None
        self.timeout = usual if self.request.timeout is None else self.request.timeout or None
        self.tick: int | None = None
        self.run: job.Run | None = None
        self.awaited = ""
        self.follows_trouble = False

    def handle(self) -> bool:
        """False if a run did not succeed, or one that was asked for was stopped."""
        self._enter()
        deadline = clock.monotonic() + (self.timeout or float("inf"))
        if self.awaited:
            self._await_dependencies(deadline)
        if self.run:
            return self._execute(self.run, deadline)
        if self.signals.asked_to_end and not is_tick(self.instance):
            self.journal.say("Stopped before the run began", WARNING)
            return False
        return True

    def _enter(self) -> None:
        """Either open a run, or begin to wait for dependencies, or decide that nothing is due."""
        now, delay = clock.now(), self.source.startup_delay
        waited = delay if self.instance == BOOT_INSTANCE else 0
        wake = Fire(now - self.process.age, now, waited=waited)
        if not self._try_to_enter(wake, may_defer=self.instance is None and delay > 0):
            self.journal.say(f"The timer is behind; waiting {duration_text(delay)} first")
            self.journal.status("Waiting for startup_delay", at_once=True)
            if self.signals.sleep(delay):
                later = clock.now()
                self._try_to_enter(Fire(later, later, waited=later - wake.at), may_defer=False)

    def _try_to_enter(self, wake: Fire, may_defer: bool) -> bool:
        skips: list[Skip] = []
        is_deferred = False
        with transaction(self.db):
            self._close_what_the_dead_left()
            is_due = not self.signals.asked_to_end
            if is_tick(self.instance):
                skips, self.tick = account(self.db, self.installed, wake)
                is_deferred = bool(
                    self.tick and may_defer and is_behind(self.installed, self.tick, wake)
                )
                is_due = is_due and self.tick is not None and not is_deferred
            elif self.instance == TRIGGER_INSTANCE:
                is_due = is_due and bool(triggers.pending(self.db, self.name))
            if is_due:
                skips += self._claim()
        announce(self.journal, skips)
        return not is_deferred

    def _close_what_the_dead_left(self) -> None:
        # We hold the lock, so whatever else claims to be under way is not.
        for run in runs.running(self.db, self.name):
            runs.interrupt(self.db, run["id"], runs.RUNNER_VANISHED, clock.now())
        ticks.abandon_wait(self.db, self.name)

    def _claim(self) -> list[Skip]:
        if self.tick:
            ticks.claim(self.db, self.name, self.tick)
        if self.request.mode == "incremental":
            self.awaited = self._busy_dependencies()
        if not self.awaited:
            return self._open_run()
        ticks.begin_wait(self.db, self.name, self.awaited, self.tick, self.process.identity)
        return []

    def _busy_dependencies(self) -> str:
        """Only a tick waits for other ticks: whoever starts a run by hand means now."""
        found = (find_source(self.layout, name) for name in self.source.depends_on if self.tick)
        now = clock.now()
        wake = Fire(now - self.process.age, now)
        return dependencies.busy(self.db, self.source, [other for other in found if other], wake)

    def _await_dependencies(self, deadline: float) -> None:
        self.journal.say(f"Waiting for {self.awaited}")
        self.journal.status(f"Waiting for {self.awaited}", at_once=True)
        busy = self.awaited
        while busy and clock.monotonic() < deadline and self.signals.sleep(_DEPENDENCY_POLL):
            busy = self._busy_dependencies()
        with transaction(self.db):
            ticks.end_wait(self.db, self.name)
            skips = self._after_waiting(busy)
        announce(self.journal, skips)

    def _after_waiting(self, busy: str) -> list[Skip]:
        if self.tick and busy:
            return self._skip(self.tick, "blocked", f"gave up waiting for {busy}")
        if self.tick and ticks.standing(self.db, self.name).mode != "scheduled":
            return self._skip(self.tick, "paused", None)
        if not self.signals.asked_to_end or self.tick:
            return self._open_run()  # no skip could stand for a wait past its timeout
        if self.instance == TRIGGER_INSTANCE and self.signals.stop_at:
            triggers.clear(self.db, self.name)  # but it outlasts a shutdown
        return []

    def _skip(self, tick: int, reason: str, detail: str | None) -> list[Skip]:
        skip = Skip(tick, tick, 1, reason, detail)
        previous = self.source.schedule.latest(tick - 1) if self.source.schedule else 0
        ticks.add_skip(self.db, self.name, skip, follows=previous)
        if self.instance is None:
            ticks.set_busy_until(self.db, self.name, clock.now())
        return [skip]

    def _open_run(self) -> list[Skip]:
        """Gives a skip in its place if a dependency blocks the tick."""
        db, now, request = self.db, clock.now(), self.request
        if request.mode == "incremental" and (unmet := dependencies.unmet(db, self.source, now)):
            if self.tick:
                return self._skip(self.tick, "blocked", unmet)
            self.journal.say(f"Running as asked, though there is {unmet}", WARNING)
        if self.instance == TRIGGER_INSTANCE:
            if not (pending := triggers.pending(db, self.name)):
                return []
            request = request._replace(actor=pending[0]["trigger_actor"])
            triggers.clear(db, self.name)
        good = runs.last_good_incremental(db, self.name)
        self.follows_trouble = any(r["status"] != "success" for r in runs.recent(db, self.name, 1))
        start = runs.Start(
            self.name,
            request.mode,
            request.triggered_by,
            request.actor,
            scheduled_for=to_utc_text(self.tick) if self.tick else None,
            started_at=to_utc_text(now),
            invocation_id=os.environ.get("INVOCATION_ID") if self.journal.is_journald else None,
            instance=self.instance,
            process=self.process.identity,
        )
        self.run = job.Run(
            runs.begin(db, start),
            request,
            start.scheduled_for,
            last_success_at=good["started_at"] if good else None,
            state="{}" if self.source.command else runs.carried_state(db, self.name),
            mark=self.process.identity,
        )
        return []

    def _execute(self, run: job.Run, deadline: float) -> bool:
        began, state = clock.monotonic(), None
        cause = f"for {run.scheduled_for}" if run.scheduled_for else f"by {run.request.actor}"
        about = f"{run.request.mode}, {run.request.triggered_by}, {cause}"
        self.journal.say(f"Run {run.id} started ({about})")
        self.journal.status(f"Run {run.id}: running ({about})")
        try:
            if began >= deadline:
                raise job.CannotStart(f"its timeout passed while it waited for {self.awaited}")
            started = job.start(self.layout, self.source, run)
        except job.CannotStart as error:
            outcome = Outcome("failed", error=str(error))
        else:
            ending = Supervisor(started, run, self.journal, self.signals).watch(deadline)
            outcome = judge(ending, not self.source.command, self.timeout)
            state = ending.report.get("state")
        succeeded = outcome.status == "success"
        level = NOTICE if succeeded else ERROR
        self.journal.say(summary(run.id, outcome, clock.monotonic() - began), level)
        self._close_run(run, outcome, state)
        if self.follows_trouble or not succeeded:
            doorbell.ring(self.layout.at(HEALTH_BELL))
        return succeeded

    def _close_run(self, run: job.Run, outcome: Outcome, state: str | None) -> None:
        db, schedule = self.db, self.source.timer_schedule
        is_incremental = run.request.mode == "incremental"
        with transaction(db):
            now = clock.now()
            if outcome.status == "success" and self.journal.is_journald:
                runs.forget_output_of_last_success(db, self.name)
            runs.finish(db, run.id, outcome, now)
            if is_incremental and outcome.status == "success" and state:
                runs.carry_state(db, self.name, state)
            if is_incremental and schedule:
                ticks.set_next_due(db, self.name, schedule.next_after(now))
            if self.instance is None:
                ticks.set_busy_until(db, self.name, now)
