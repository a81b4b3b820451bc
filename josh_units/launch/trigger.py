"""Asking for a run without root. The request waits in the database, so a reboot cannot lose it."""

from josh_units.errors import JoshUnitsError
from josh_units.store import modes, settings, triggers
from josh_units.store.connection import open_database, transaction
from josh_units.system import clock, doorbell
from josh_units.system import layout as paths
from josh_units.system.layout import Layout


class Paused(JoshUnitsError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} is paused, and so refuses triggers",
            f"Use `josh-units resume {name}`, or `josh-units run {name}` for one run.",
        )


def request_run(layout: Layout, name: str, actor: str) -> bool:
    """Whether the dispatcher has been told. If not, the trigger keeps until it next starts."""
    with open_database(layout, settings.read_source(layout, name).database) as db, transaction(db):
        modes.end_timed_pauses(db, name)
        if modes.mode_of(db, name) == "paused":
            raise Paused(name)
        triggers.request(db, name, actor, clock.now())
    return doorbell.ring(layout.at(paths.TRIGGER_BELL))
