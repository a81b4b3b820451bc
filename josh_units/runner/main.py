"""The runner's command line, which only the generated units and `launch` use.

start NAME [INSTANCE]      with the source's lock in hand
held NAME [INSTANCE]       when flock has found the lock held
stopped NAME [INSTANCE]    the `ExecStopPost=` of the units that 0.1 wrote
"""

import fcntl
import os
from contextlib import closing, suppress

from josh_units.errors import JoshUnitsError, LockHeld
from josh_units.runner.fire import FireHandler, request_by_hand
from josh_units.runner.journal import ERROR, WARNING, Journal
from josh_units.runner.signals import Signals
from josh_units.starts.dead_runs import UnitEnding, record_unit_ending
from josh_units.starts.held_lock import lock_holder, record_held_lock
from josh_units.starts.request import is_fire_of_tick
from josh_units.store import queue, settings
from josh_units.store.connection import Database, open_database, transaction
from josh_units.store.settings import Installed
from josh_units.system import clock, doorbell
from josh_units.system.layout import (
    HEALTH_BELL,
    REVISION_VARIABLE,
    ROOT_VARIABLE,
    TRIGGER_BELL,
    Layout,
    is_instance_of_command,
)
from josh_units.system.programs import LOCK_DESCRIPTOR

_LOCK_POLL = 0.02  # short enough to get in between two windows of a range


def main(arguments: list[str]) -> int:
    """Give the exit code: 1 for a failure that the runner has told of, and 75 for a held lock."""
    signals, journal = Signals(), Journal()
    verb, name, *rest = arguments
    instance = rest[0] if rest else None
    layout = Layout(os.environ.get(ROOT_VARIABLE, ""))
    try:
        if verb == "stopped":
            _after_stop(layout, name, instance, journal)
            return 0
        installed = _settings_of(layout, name)
        request = request_by_hand(instance)
        while verb == "start" or (request and request.wait):
            if verb == "held" and not _wait_for_lock(journal, signals):
                return 1
            with suppress(LockHeld), closing(Database(layout, installed.database)) as database:
                handler = FireHandler(layout, installed, instance, database, journal, signals)
                return 0 if handler.handle() else 1
            # An open run holds a lock file that has been replaced since.
            if not (request and request.wait and signals.sleep(1)):
                break
        _record_held_lock(layout, installed, instance, journal)
        return LockHeld.exit_code
    except JoshUnitsError as error:
        journal.say(f"Cannot keep the record: {error}", ERROR)
        doorbell.ring(layout.at(HEALTH_BELL))
        return 1
    finally:
        journal.finish(signals)


def _wait_for_lock(journal: Journal, signals: Signals) -> bool:
    """Take the lock that the shell has opened for us. Gives False if we are stopped first."""
    journal.say("Waiting for the lock")
    journal.status("Waiting for the lock", at_once=True)
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(LOCK_DESCRIPTOR, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        if not signals.sleep(_LOCK_POLL):
            journal.say("Stopped before the run began", WARNING)
            return False


def _settings_of(layout: Layout, name: str) -> Installed:
    if installed := settings.find_source(layout, name, os.environ.get(REVISION_VARIABLE, "")):
        return installed
    raise JoshUnitsError(f"{name} has no installed settings", "Run `josh-units install`.")


def _record_held_lock(
    layout: Layout, installed: Installed, instance: str | None, journal: Journal
) -> None:
    with open_database(layout, installed.database) as db, transaction(db):
        skips = record_held_lock(db, installed, instance, clock.now())
        holder = lock_holder(db, installed.source.name)
        is_tick_queued = queue.find(db, installed.source.name, "tick") is not None
    journal.say_skipped(skips)
    if is_tick_queued and is_fire_of_tick(instance):
        journal.say("The tick is queued, and runs once the lock is free")
        doorbell.ring(layout.at(TRIGGER_BELL))
    # Whoever ran `josh-units run` is told by that command.
    if not is_instance_of_command(instance):
        journal.say(f"LockHeld: {holder}", WARNING)


def _after_stop(layout: Layout, name: str, instance: str | None, journal: Journal) -> None:
    variables = ("INVOCATION_ID", "SERVICE_RESULT", "EXIT_STATUS")
    ending = UnitEnding(*(os.environ.get(variable, "") for variable in variables))
    if ending.exit_status == str(LockHeld.exit_code):
        _record_held_lock(layout, _settings_of(layout, name), instance, journal)
        return
    # A source that was removed in mid-run has no settings left.
    with open_database(layout, settings.read_host(layout).database) as db:
        record_unit_ending(db, layout, name, ending)
    doorbell.ring(layout.at(HEALTH_BELL))
