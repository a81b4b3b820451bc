"""Asking for a run without root. The request waits in the database, so a reboot cannot lose it."""

from josh_units.errors import JoshUnitsError
from josh_units.store import modes, queue, settings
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
    """Queue a trigger. Gives whether the dispatcher was told; if not, it keeps until it is."""
    with open_database(layout, settings.read_source(layout, name).database) as db, transaction(db):
        modes.end_timed_pauses(db, name)
        if modes.current(db, name).mode == "paused":
            raise Paused(name)
        queue.add(db, queue.Entry(name, "trigger", clock.now(), actor=actor))
    return doorbell.ring(layout.at(paths.TRIGGER_BELL))
