"""What every transaction that writes begins and ends with.

It begins by making the rows' copies of settings anew if they are stale, as in a database that was
put back by hand. It ends by storing the verdicts on the sources that it has touched.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

from josh_units.host import clock
from josh_units.model.run import Cause
from josh_units.model.source import Source
from josh_units.store import queue, sources, ticks, verdicts
from josh_units.store.session import Session


@contextmanager
def writing(db: Session, *, follows_settings: bool = True) -> Iterator[float]:
    """Hold the write lock for a block, and give the time at which it was had."""
    with db.transaction():
        db.coordinator.begin_write()
        now = clock.now()
        if follows_settings and db.coordinator.have_settings_changed(db.path):
            sync_with_settings(db, now)
            store_verdicts(db, now)
        sources.end_timed_pauses(db, now)
        yield now
        store_verdicts(db, now)


def store_verdicts(db: Session, now: float) -> None:
    """Store the verdicts on the sources touched so far, and on all that their changes reach."""
    touched, db.touched = db.touched, set()
    if changed := verdicts.store(db, _settings_of(db, touched), now):
        # Those that were touched have just been judged by what changed upstream.
        others = [name for name in sources.downstream(db, changed) if name not in touched]
        verdicts.store(db, _settings_of(db, others), now)


def sync_with_settings(db: Session, now: float) -> None:
    """Make the rows those of the sources that are in force."""
    wanted = _settings_of(db, names := db.coordinator.source_names())
    sync_sources(db, wanted, set(names) - wanted.keys(), now)
    db.coordinator.note_settings_copied()


def sync_sources(
    db: Session, wanted: Mapping[str, Source], damaged: Collection[str], now: float
) -> None:
    """Make the rows those of these sources. One whose settings are damaged stays as it is."""
    entries = queue.all_entries(db)
    db.load([entry.source for entry in entries])
    for entry in entries:
        source = wanted.get(entry.source)
        if source is None and entry.source not in damaged:
            ticks.call_off(db, Source(entry.source), entry, now, "it was removed")
        elif source and source.timer:
            ticks.call_off(db, source, entry, now, "it became a watched timer")
        elif source and entry.cause == Cause.TICK and source.timer_schedule is None:
            ticks.call_off(db, source, entry, now, "its schedule was taken away")
        elif source and entry.cause == Cause.AFTER and not source.after:
            queue.remove(db, source.name, Cause.AFTER)
        elif source and entry.cause == Cause.BOOT and not source.starts_at_boot:
            queue.remove(db, source.name, Cause.BOOT)
        elif source and entry.cause == Cause.FILES and not source.starts_for_files:
            queue.remove(db, source.name, Cause.FILES)
    sources.sync(db, wanted, damaged, now)
    db.touched.update(wanted)


def _settings_of(db: Session, names: Collection[str]) -> dict[str, Source]:
    return {name: one.source for name, one in db.coordinator.settings_of(names).items() if one}
