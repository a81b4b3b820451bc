"""Pausing and resuming sources, all or none."""

from josh_units.health.snapshot import Snapshot, read_health
from josh_units.source import Source
from josh_units.store import modes, triggers
from josh_units.store.connection import open_database, transaction
from josh_units.store.health import Health
from josh_units.system import doorbell
from josh_units.system import layout as paths
from josh_units.system.layout import Layout


def pause(
    layout: Layout, names: list[str] | None, actor: str, reason: str | None, until: float | None
) -> list[Source]:
    """None stands for all. That leaves an earlier pause as it is, with its reason and its end."""
    snapshot = read_health(layout, *names or ())
    chosen = [row.source for row in snapshot.rows if names or row.schedule_mode != "paused"]
    with open_database(layout, snapshot.host.database) as db, transaction(db):
        for name in chosen:
            modes.pause(db, name, actor, reason, until)
    return [snapshot.sources[name].source for name in sorted(chosen)]


def resume(layout: Layout, names: list[str] | None) -> list[str]:
    """A named source whose mode was changed by hand goes back to its declared one."""
    snapshot = read_health(layout, *names or ())
    declared = {name: entry.source.unpaused_mode for name, entry in snapshot.sources.items()}
    chosen = sorted(
        row.source
        for row in snapshot.rows
        if row.schedule_mode == "paused" or (names and _is_off_its_mode(row, snapshot))
    )
    with open_database(layout, snapshot.host.database) as db:
        with transaction(db):
            for name in chosen:
                modes.resume(db, name, declared[name])
        if triggers.pending(db):
            doorbell.ring(layout.at(paths.TRIGGER_BELL))
    read_health(layout, *names or ())  # which sets each one's next deadline
    return chosen


def _is_off_its_mode(row: Health, snapshot: Snapshot) -> bool:
    declared = snapshot.sources[row.source].source
    is_free = declared.mode == "paused" and row.state != "misconfigured"
    return not is_free and row.schedule_mode != declared.unpaused_mode
