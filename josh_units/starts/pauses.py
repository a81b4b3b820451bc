"""Pausing and resuming sources, all or none. In place of names, None stands for every source."""

from josh_units.source import Mode, Source
from josh_units.store import modes, queue, settings, ticks
from josh_units.store import sources as source_rows
from josh_units.store.connection import open_database, transaction
from josh_units.system import clock, doorbell
from josh_units.system import layout as paths
from josh_units.system.layout import Layout


def pause(
    layout: Layout, names: list[str] | None, actor: str, reason: str | None, until: float | None
) -> dict[Source, float | None]:
    """Give the end of each pause that it set. Pausing all leaves an earlier pause as it is."""
    sources = _chosen(layout, names)
    with open_database(layout, settings.read_host(layout).database) as db, transaction(db):
        modes.end_timed_pauses(db)
        paused = [s for s in sources if names or modes.current(db, s.name).mode != "paused"]
        for source in paused:
            modes.pause(db, source.name, actor, reason, until)
        ends = {source: modes.current(db, source.name).paused_until for source in paused}
    # Even with an empty queue, since a retry that it has ended leaves a timer to stop.
    doorbell.ring(layout.at(paths.TRIGGER_BELL))
    return ends


def resume(layout: Layout, names: list[str] | None) -> list[str]:
    """Give the names that it resumed. A named source also returns to its declared mode."""
    sources, resumed = _chosen(layout, names), []
    with open_database(layout, settings.read_host(layout).database) as db, transaction(db):
        modes.end_timed_pauses(db)
        rows = source_rows.rows(db)
        for source in (source for source in sources if source.name in rows):
            mode = rows[source.name].schedule_mode
            if mode == "paused" or (names and _is_off_its_mode(source, mode)):
                modes.resume(db, source.name, source.unpaused_mode)
                if source.timer_schedule:
                    ticks.set_next_due(db, source.name, source.next_tick(clock.now()))
                resumed.append(source.name)
    _tell_dispatcher(layout)
    return resumed


def _tell_dispatcher(layout: Layout) -> None:
    with open_database(layout, settings.read_host(layout).database) as db:
        if not queue.is_empty(db):
            doorbell.ring(layout.at(paths.TRIGGER_BELL))


def _chosen(layout: Layout, names: list[str] | None) -> list[Source]:
    chosen = settings.read_named_sources(layout, names or ())
    return [one.source if (one := chosen[name]) else Source(name) for name in sorted(chosen)]


def _is_off_its_mode(source: Source, mode: Mode) -> bool:
    """A source that is declared paused may be in any mode that agrees with its timer."""
    if source.mode == "paused":
        return (mode == "scheduled") != (source.timer_schedule is not None)
    return mode != source.mode
