"""How far a source's range of windows is. What the windows are is in a file of root's."""

import json
from contextlib import suppress

from josh_units.host import settings
from josh_units.host.settings import Range
from josh_units.model.health import RangeProgress
from josh_units.model.rows import parse_rows
from josh_units.model.run import Cause
from josh_units.schedule.windows import Window
from josh_units.store import queue
from josh_units.store.session import Session
from josh_units.text.times import stored_time


def find_progress(db: Session, name: str) -> RangeProgress | None:
    """Return how far the source's range is, if it has one."""
    return db.state(name).range


def all_progress(db: Session) -> list[RangeProgress]:
    """Read how far each range is."""
    query = f"SELECT {', '.join(RangeProgress._fields)} FROM ingestion_ranges"
    return parse_rows(RangeProgress, db.sql.query(query))


def all_asked(db: Session) -> list[Range]:
    """Read what each range asked for, as far as that is known here."""
    db.load(names := [progress.source for progress in all_progress(db)])
    return [asked for name in names if (asked := find_asked(db, name))]


def read_asked(db: Session, name: str) -> Range | None:
    """Read what the source's range asked for, if that is known here. Raises if it is damaged."""
    if (state := db.state(name)).range is None:
        return settings.read_range(db.scope, name)  # of the last one, which is over
    return db.coordinator.read_range(name, state.shared_range, state.range_host)


def find_asked(db: Session, name: str) -> Range | None:
    """Read the same. A damaged one counts as none, so that giving the range again mends it."""
    with suppress(settings.Damaged):
        return read_asked(db, name)
    return None


def save_progress(db: Session, progress: RangeProgress) -> None:
    """Store how far a range is."""
    db.sql.upsert("ingestion_ranges", "source", progress._asdict())
    db.cached_state(progress.source).range = progress
    db.touched.add(progress.source)


def remove(db: Session, name: str) -> bool:
    """Forget the source's range, and return whether it had one."""
    queue.remove(db, name, Cause.WINDOW)
    db.sql.write("DELETE FROM ingestion_ranges WHERE source = ?", [name])
    state = db.state(name)
    had_range = state.range is not None
    state.range = state.shared_range = state.range_host = None
    return had_range


def succeeded_windows(db: Session, asked: Range) -> set[Window]:
    """Read the windows that had a good run with the range's arguments, begun after their end."""
    query = """SELECT window_start, window_end FROM ingestion_runs WHERE source = ? AND id > ?
               AND status = 'success' AND started_at >= window_end AND coalesce(args, '') = ?"""
    args = json.dumps(asked.args) if asked.args else ""
    rows = db.sql.query(query, [asked.source, asked.after_run, args])
    return {(int(stored_time(start)), int(stored_time(end))) for start, end in rows}
