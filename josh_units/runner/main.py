"""The runner's command line, which only the generated units and `launch` use.

start NAME [INSTANCE]      under flock; exits 0 or 1, so that 75 is only ever flock's
stopped NAME [INSTANCE]    after any other exit than 0
"""

import os

from josh_units.errors import JoshUnitsError, LockHeld
from josh_units.runner.journal import ERROR, Journal
from josh_units.runner.signals import Signals
from josh_units.runner.wake import Wake
from josh_units.store import settings
from josh_units.store.connection import open_database
from josh_units.system import doorbell
from josh_units.system.layout import HEALTH_BELL, REVISION_VARIABLE, ROOT_VARIABLE, Layout


def main(arguments: list[str]) -> int:
    signals, journal = Signals(), Journal()
    verb, name, *rest = arguments
    instance = rest[0] if rest else None
    layout = Layout(os.environ.get(ROOT_VARIABLE, ""))
    try:
        installed = settings.find_source(layout, name, os.environ.get(REVISION_VARIABLE, ""))
        if verb == "stopped":
            _after_stop(layout, name, installed, instance, journal)
            return 0
        if installed is None:
            raise JoshUnitsError(f"{name} has no installed settings", "Run `josh-units install`.")
        with open_database(layout, installed.database) as db:
            return 0 if Wake(layout, installed, instance, db, journal, signals).handle() else 1
    except JoshUnitsError as error:
        journal.say(f"Cannot keep the record: {error}", ERROR)
        doorbell.ring(layout.at(HEALTH_BELL))
        return 1


def _after_stop(
    layout: Layout,
    name: str,
    installed: settings.Installed | None,
    instance: str | None,
    journal: Journal,
) -> None:
    from josh_units.runner import aftermath

    # A source that was removed in mid-run has no settings left.
    with open_database(layout, (installed or settings.read_host(layout)).database) as db:
        if os.environ.get("EXIT_STATUS") != str(LockHeld.exit_code):
            aftermath.close_dead_run(db, layout, name, instance, journal)
        elif installed:
            aftermath.record_held_lock(db, installed, instance, journal)
