"""How far a source's range of windows is. What the windows are is in a file of root's."""

import json
from contextlib import suppress

from josh_units.host import settings
from josh_units.host.manager import Service
from josh_units.host.settings import Range
from josh_units.model.health import RangeProgress
from josh_units.model.rows import parse_rows
from josh_units.model.run import Cause, Run
from josh_units.model.start import QueueEntry
from josh_units.schedule.windows import Window
from josh_units.sql.connection import Query
from josh_units.store import queue
from josh_units.store.session import Session
from josh_units.text.times import stored_time, to_utc_text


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


def progress_of_run(db: Session, run: Run) -> RangeProgress | None:
    """Return the range that waits for the end of this run, which may be a source's upstream."""
    if not run.range_of:
        progress = find_progress(db, run.source)
        return progress if progress and progress.run_id == run.id else None
    state = db.state(run.range_of)
    # The range may have been cancelled, and another begun.
    has_own_work = Cause.WINDOW in state.queue or any(one.window_start for one in state.running)
    return state.range if state.range and not (state.range.ended_at or has_own_work) else None


def give_up(db: Session, entry: QueueEntry, now: float) -> None:
    """End with holes the range that a start was for, if any, since that start will not run."""
    name = entry.source if entry.cause == Cause.WINDOW else entry.range_of
    if name and (progress := find_progress(db, name)):
        save_progress(db, progress._replace(ended_at=to_utc_text(now)))
        db.to_wake.add(Service.HEALTH_PASS)


def count_again(db: Session, name: str) -> None:
    """Count anew the holes of a range that has ended, and forget it if there are none left."""
    progress = find_progress(db, name)
    if progress and progress.ended_at and (asked := find_asked(db, name)):
        if holes := set(asked.todo) - succeeded_windows(db, asked):
            save_progress(db, progress._replace(succeeded=max(progress.total - len(holes), 0)))
        else:
            remove(db, name)


def remove(db: Session, name: str) -> bool:
    """Forget the source's range, and return whether it had one."""
    queue.remove(db, name, Cause.WINDOW)
    for (follower,) in db.sql.query(
        "SELECT source FROM ingestion_queue WHERE range_of = ?", [name]
    ):
        queue.remove(db, follower, Cause.DOWNSTREAM)
    db.sql.write("DELETE FROM ingestion_ranges WHERE source = ?", [name])
    state = db.state(name)
    had_range = state.range is not None
    state.range = state.shared_range = state.range_host = None
    return had_range


def succeeded_windows(db: Session, asked: Range) -> set[Window]:
    """Read the windows that had a good run with the range's arguments, begun after their end.

    Each of its sources downstream must have had one too, later than that.
    """
    query = """SELECT window_start, window_end, max(id) FROM ingestion_runs
               WHERE source = ? AND id > ? AND status = 'success' AND started_at >= window_end
                   AND coalesce(args, '') = ? GROUP BY 1, 2"""
    args = json.dumps(asked.args) if asked.args else ""
    queries = [Query(query, [name, asked.after_run, ""]) for name in asked.downstream]
    own, *followers = (
        {(int(stored_time(start)), int(stored_time(end))): run_id for start, end, run_id in rows}
        for rows in db.sql.query_all(Query(query, [asked.source, asked.after_run, args]), *queries)
    )
    return {one for one in own if all(last.get(one, 0) > own[one] for last in followers)}
