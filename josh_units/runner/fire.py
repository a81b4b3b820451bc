"""One fire, from the lock to the end of its run.

The units call it as `start NAME [INSTANCE]`, and the unit of an `only_if` as `ask NAME`.
"""

import fcntl
import math
import os
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from josh_units.errors import DatabaseMoved, DatabaseUnreachable, JoshUnitsError, LockHeld
from josh_units.host import clock, settings
from josh_units.host.journald import Entries
from josh_units.host.manager import Service
from josh_units.host.processes import this_process
from josh_units.host.programs import LOCK_DESCRIPTOR
from josh_units.host.scope import SYSTEM, Scope, scope_under, users_scope
from josh_units.host.unrecorded import note_unrecorded
from josh_units.model import paths
from josh_units.model.run import Cause
from josh_units.model.source import Installed, Source
from josh_units.model.start import (
    Fire,
    Queued,
    Reply,
    Request,
    Skipped,
    Ticket,
    is_instance_of_command,
)
from josh_units.runner.attempt import Attempt, RunJob, run_job
from josh_units.runner.journal import ERROR, NOTICE, WARNING, Journal
from josh_units.runner.signals import Signals
from josh_units.store import Decision, InDoubt, NeedsReply, Store

if TYPE_CHECKING:
    from josh_units.host.listing import Listing

_LOCK_POLL = 0.02  # short enough to get in between two windows of a range
# A lock that no run on record holds may be with a fire that is only deciding, or just leaving.
_LOCK_TIMEOUT = 2
_DATABASE_TIMEOUT = 20
_PAUSE = 2
_WAITING_FOR = {
    "dependency": "{}",
    "stale": "a recent success of {}",
    "pool": "pool {}",
    "lock": "the lock",
}


class Lock:
    """The source's lock file, which the unit's shell has opened and tried."""

    def take(self) -> bool:
        """Try to take it, and return whether this process has it now."""
        return self._flock(fcntl.LOCK_EX | fcntl.LOCK_NB)

    def release(self) -> None:
        """Let go of it, if this process has it."""
        self._flock(fcntl.LOCK_UN)

    def _flock(self, operation: int) -> bool:
        with suppress(BlockingIOError):
            fcntl.flock(LOCK_DESCRIPTOR, operation)
            return True
        return False


def main(arguments: list[str]) -> int:
    """Do what the unit's command line asks, and return the exit code."""
    signals, journal = Signals(), Journal()
    try:
        return _do(arguments, journal, signals)
    except Exception as error:
        from josh_units.runner import crash  # here, since most fires have none

        journal.log(crash.report(error, journal), ERROR)
        return os.EX_SOFTWARE
    finally:
        journal.finish(signals)


def _do(arguments: list[str], journal: Journal, signals: Signals) -> int:
    verb, name, *rest = arguments
    if verb == "ask":
        from josh_units.runner import condition

        return condition.run_in_own_unit(SYSTEM, _installed(SYSTEM, name), signals)
    if verb != "start":
        return os.EX_USAGE
    root = os.environ.get(paths.ROOT_VARIABLE, "")
    is_users = os.environ.get(paths.SCOPE_VARIABLE) == "user" and not root
    scope = users_scope() if is_users else scope_under(root)
    lock, instance = Lock(), rest[0] if rest else None
    # A user's manager passes no `LogExtraFields=` on. A run in the foreground has no unit.
    if is_users and instance and paths.REQUEST_VARIABLE not in os.environ:
        unit = paths.instance_unit(name, instance)
        journal.send_as(Entries(scope, name, paths.log_name(name), unit))
    try:
        fire = _this_fire(scope, name, instance, journal)
        return Runner(scope, name, lock, journal, signals).handle(fire)
    finally:
        lock.release()


def _this_fire(scope: Scope, name: str, instance: str | None, journal: Journal) -> Fire:
    cause, process, request = Cause.of_instance(instance), this_process(), None
    if instance and cause == Cause.MANUAL:
        request = Request.from_json(_text_of_request(scope, name, instance), instance)
    invocation_id = os.environ.get("INVOCATION_ID") if journal.is_journald else None
    return Fire(
        cause, clock.now() - process.age, instance, request, process.identity, invocation_id
    )


def _text_of_request(scope: Scope, name: str, instance: str) -> str:
    """It is a variable in the foreground, and a file for a unit. A bare start has neither."""
    if text := os.environ.get(paths.REQUEST_VARIABLE):
        return text
    path = scope.at(paths.request_file(name, instance))
    with suppress(FileNotFoundError), open(path, encoding="ascii") as file:
        return file.read()
    return "{}"


def _installed(scope: Scope, name: str) -> Installed:
    revision = os.environ.get(paths.REVISION_VARIABLE, "")
    if (installed := settings.find_source(scope, name, revision)) is None:
        raise JoshUnitsError(f"{name} has no installed settings", "Run `josh-units install`.")
    if installed.source.is_redacted:
        raise JoshUnitsError(f"only root can read all the settings of {name}", "Use sudo.")
    return installed


def _head_start(source: Source) -> float:
    """With next to no random delay, the fastest host would win every tick of a shared source."""
    return os.urandom(1)[0] / 255 if source.randomized_delay < 2 else 0


def _ask_condition(scope: Scope, installed: Installed, signals: Signals) -> Reply:
    from josh_units.runner import condition  # here, since most sources have none

    return condition.ask(scope, installed, signals)


class Runner:
    """Takes one fire through admission to the end of its run."""

    def __init__(
        self,
        scope: Scope,
        name: str,
        lock: Lock,
        journal: Journal,
        signals: Signals,
        run_job: RunJob = run_job,
        ask: Callable[[Scope, Installed, Signals], Reply] = _ask_condition,
    ) -> None:
        self._scope, self._name, self._lock = scope, name, lock
        self._journal, self._signals, self._run_job, self._ask = journal, signals, run_job, ask
        self._has_waited = False

    def handle(self, fire: Fire) -> int:
        """Handle the fire, and return the exit code: 1 for a failure, and 75 for a held lock."""
        try:
            installed = _installed(self._scope, self._name)
            with Store(self._scope, installed.database) as store:
                return self._handle(fire, installed, store)
        except DatabaseMoved as error:
            self._journal.log(f"Not started: {error}", WARNING)
            return os.EX_CONFIG  # `OnFailure=` queues its tick, in the database's new place
        except JoshUnitsError as error:
            self._journal.log(f"Cannot keep the record: {error}", ERROR)
            if fire.is_from_timer:
                note_unrecorded(self._scope, self._name, fire.at, error.message)
            self._scope.manager.wake(Service.HEALTH_PASS)
            return 1

    def _handle(self, fire: Fire, installed: Installed, store: Store) -> int:
        if (decision := self._admit(fire, installed, store)) is None:
            self._journal.log("Stopped before the run began", WARNING)
            return 0 if fire.is_from_timer else 1
        self._journal.log_skipped(decision.skips)
        match decision:
            case Ticket():
                attempt = Attempt(
                    self._scope, installed, decision, store, self._journal, self._signals
                )
                exit_code = 0 if attempt.execute(self._run_job) else 1
            case Queued():
                exit_code = self._tell_of_wait(decision)
            case Skipped():
                exit_code = self._tell_of_no_run(fire, decision)
        self._lock.release()
        if not isinstance(decision, Ticket) and self._stays_failed(fire, store):
            return 1
        return exit_code

    def _stays_failed(self, fire: Fire, store: Store) -> bool:
        """A start that runs nothing must not take its unit off `systemctl --failed`."""
        failure = None
        with suppress(JoshUnitsError):  # the start is on record, and must not be told as lost
            failure = store.standing_failure(self._name) if fire.invocation_id else None
        if failure is None or failure.instance != fire.instance:
            return False
        self._journal.log(f"The unit stays failed, as it has been since run {failure.id}")
        return True

    def _admit(self, fire: Fire, installed: Installed, store: Store) -> Decision | None:
        """Return None if the runner is stopped before it has asked."""
        waits_for_lock = fire.request is not None and fire.request.wait
        reply = in_doubt = None
        if fire.is_from_timer and installed.source.shared:
            self._signals.sleep(_head_start(installed.source))
        while True:
            if waits_for_lock and not self._lock.take():
                self._journal.log("Waiting for the lock")
                self._journal.status("Waiting for the lock", at_once=True)
                self._wait_for_lock(math.inf, lambda: False)
            self._wait_for_lock(_LOCK_TIMEOUT, lambda: self._name in store.running_sources())
            if self._signals.asked_to_end:
                return None
            try:
                if in_doubt and (ticket := store.confirm(in_doubt)):
                    return ticket
                listing = self._scan(fire, installed.source, store)
                if self._signals.asked_to_end:
                    return None
                decision = store.admit(installed, fire, self._lock.take, reply, listing)
            except NeedsReply:
                reply = self._ask(self._scope, installed, self._signals)
                continue
            except InDoubt as doubt:
                store.close()
                in_doubt = doubt.ticket
                self._wait_for_database(fire, installed, doubt.error)
                continue
            except DatabaseUnreachable as error:
                self._wait_for_database(fire, installed, error)
                continue
            # With the lock in hand, it is refused for a run whose lock file has been replaced.
            is_refused = isinstance(decision, Skipped) and decision.holder
            if isinstance(decision, Queued) and fire.request and not fire.request.fits_the_queue:
                self._say_once(f"Waiting for {decision.detail}")
            elif not (is_refused and waits_for_lock):
                return decision
            self._lock.release()
            self._signals.sleep(1)
            reply = None

    def _scan(self, fire: Fire, source: Source, store: Store) -> "Listing | None":
        is_backfill = fire.cause == Cause.WINDOW or (
            fire.request and fire.request.mode == "backfill"
        )
        if not source.watch or is_backfill:
            return None
        from josh_units.runner import watched  # here, since most sources watch no files

        return watched.scan(store, source, self._signals)

    def _wait_for_database(self, fire: Fire, installed: Installed, error: JoshUnitsError) -> None:
        """A start waits for a cluster's database through its grace. The queue's are tried anew."""
        self._say_once(f"Waiting, since {error.message}", WARNING)
        if fire.is_from_timer:
            note_unrecorded(self._scope, self._name, fire.at, error.message)
        timeout = installed.source.grace if fire.is_from_timer else _DATABASE_TIMEOUT
        if clock.now() + _PAUSE > fire.at + timeout:
            raise error
        self._signals.sleep(_PAUSE)

    def _say_once(self, why: str, level: int = NOTICE) -> None:
        if not self._has_waited:
            self._journal.log(why, level)
        self._has_waited = True

    def _wait_for_lock(self, seconds: float, is_in_vain: Callable[[], bool]) -> None:
        limit = clock.monotonic() + seconds
        while not self._lock.take():
            if is_in_vain() or clock.monotonic() >= limit or not self._signals.sleep(_LOCK_POLL):
                return

    def _tell_of_wait(self, queued: Queued) -> int:
        what = _WAITING_FOR.get(queued.hold, f"the end of its hold, {queued.hold}").format(
            queued.detail
        )
        self._journal.log(f"Queued. Waiting for {what}")
        return LockHeld.exit_code if queued.hold == "lock" else 0

    def _tell_of_no_run(self, fire: Fire, skipped: Skipped) -> int:
        if skipped.obstacle:
            self._journal.log(f"Not started here: {skipped.obstacle}", WARNING)
            return LockHeld.exit_code if fire.cause == Cause.MANUAL else 0
        if skipped.is_held_back:
            return LockHeld.exit_code if fire.cause == Cause.MANUAL else 0
        if fire.cause == Cause.MANUAL and not skipped.holder:
            self._journal.log(
                "Refused: only `josh-units run` or `backfill` starts this unit", ERROR
            )
            return 1
        # Whoever ran `josh-units run` is told by that command.
        if skipped.holder and not is_instance_of_command(fire.instance):
            self._journal.log(f"LockHeld: {skipped.holder}", WARNING)
        return LockHeld.exit_code if skipped.holder else 0
