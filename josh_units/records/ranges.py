"""How far a source's range of windows is. What the windows are is in a file of root's.

A cluster has them in the row too, for its other hosts. Arguments reach the job, so they stay in
the file, and a range that has some stays on the host where it was asked for.
"""

import json
from contextlib import suppress

from josh_units.host import settings
from josh_units.host.settings import Range
from josh_units.model.standing import RangeProgress
from josh_units.records import queue
from josh_units.records.engine import Records
from josh_units.records.rows import parse_row, parse_rows
from josh_units.schedule.windows import Window
from josh_units.text.times import stored_time

_COLUMNS = ", ".join(RangeProgress._fields)


def find_progress(db: Records, name: str) -> RangeProgress | None:
    row = db.execute(f"SELECT {_COLUMNS} FROM ingestion_ranges WHERE source = ?", [name]).fetchone()
    return parse_row(RangeProgress, row)


def all_progress(db: Records) -> list[RangeProgress]:
    return parse_rows(RangeProgress, db.execute(f"SELECT {_COLUMNS} FROM ingestion_ranges"))


def all_asked(db: Records) -> list[Range]:
    found = (find_asked(db, progress.source) for progress in all_progress(db))
    return [asked for asked in found if asked]


def share(db: Records, asked: Range) -> None:
    text, host = settings.range_to_json(asked._replace(args=())), db.host if asked.args else None
    query = "UPDATE ingestion_ranges SET asked = ?, host = ? WHERE source = ?"
    db.execute(query, [text, host, asked.source])


def host_of(db: Records, name: str) -> str | None:
    """The only host that can run its windows, if there is such a one."""
    host: str | None = db.value("SELECT host FROM ingestion_ranges WHERE source = ?", name)
    return host


def read_asked(db: Records, name: str) -> Range | None:
    """What was asked for, if that is known here. Raises if it is damaged."""
    query = "SELECT asked, host FROM ingestion_ranges WHERE source = ?"
    row = db.execute(query, [name]).fetchone() if db.host else None
    if row is None or row[1] == db.host:
        return settings.read_range(db.scope, name)
    try:
        return None if row[1] else settings.range_of(name, json.loads(row[0]))._replace(args=())
    except (TypeError, ValueError):
        raise settings.Damaged(f"the range of {name}") from None


def find_asked(db: Records, name: str) -> Range | None:
    """A damaged one counts as none, so that giving the range again mends it."""
    with suppress(settings.Damaged):
        return read_asked(db, name)
    return None


def save_progress(db: Records, progress: RangeProgress) -> None:
    db.upsert("ingestion_ranges", "source", progress._asdict())
    db.touched.add(progress.source)


def remove(db: Records, name: str) -> bool:
    """Forget the source's range, and give whether it had one."""
    queue.remove(db, name, "window")
    return db.execute("DELETE FROM ingestion_ranges WHERE source = ?", [name]).rowcount > 0


def succeeded_windows(db: Records, asked: Range) -> set[Window]:
    """The windows that have had a good run with the range's arguments, begun after their end."""
    query = """SELECT window_start, window_end FROM ingestion_runs WHERE source = ? AND id > ?
               AND status = 'success' AND started_at >= window_end AND coalesce(args, '') = ?"""
    args = json.dumps(asked.args) if asked.args else ""
    rows = db.execute(query, [asked.source, asked.after_run, args])
    return {(int(stored_time(start)), int(stored_time(end))) for start, end in rows}
