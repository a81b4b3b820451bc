"""The queue of starts that wait. A row says that a source is due, and never what it runs."""

from sqlite3 import Connection
from typing import NamedTuple

from josh_units.store.kinds import Hold, QueuedCause
from josh_units.text.times import stored_time, to_utc_text


class Entry(NamedTuple):
    id: int
    source: str
    cause: QueuedCause
    queued_at: float
    actor: str | None = None
    tick: int | None = None
    held_by: Hold | None = None  # what it was last found to be waiting for
    held_detail: str | None = None


def add(
    db: Connection,
    name: str,
    cause: QueuedCause,
    now: float,
    actor: str | None = None,
    tick: int | None = None,
) -> None:
    """Queue a start, unless one for this cause is waiting already."""
    db.execute(
        """INSERT OR IGNORE INTO ingestion_queue (source, cause, queued_at, actor, scheduled_for)
           VALUES (?, ?, ?, ?, ?)""",
        [name, cause, to_utc_text(now), actor, tick and to_utc_text(tick)],
    )


def entries(db: Connection) -> list[Entry]:
    """All of them, oldest first."""
    return _select(db, "1")


def find(db: Connection, name: str, cause: QueuedCause) -> Entry | None:
    return next(iter(_select(db, "source = ? AND cause = ?", name, cause)), None)


def is_empty(db: Connection) -> bool:
    return not db.execute("SELECT 1 FROM ingestion_queue LIMIT 1").fetchall()


def set_hold(db: Connection, entry_id: int, hold: Hold | None, detail: str | None = None) -> None:
    db.execute(
        """UPDATE ingestion_queue SET held_by = ?1, held_detail = ?2
           WHERE id = ?3 AND (held_by IS NOT ?1 OR held_detail IS NOT ?2)""",
        [hold, detail, entry_id],
    )


def remove(db: Connection, entry_id: int) -> None:
    db.execute("DELETE FROM ingestion_queue WHERE id = ?", [entry_id])


def _select(db: Connection, condition: str, *values: object) -> list[Entry]:
    query = f"""SELECT id, source, cause, queued_at, actor, scheduled_for, held_by, held_detail
                FROM ingestion_queue WHERE {condition} ORDER BY id"""
    return [
        Entry(id, name, cause, stored_time(at), actor, int(stored_time(tick)) or None, *rest)
        for id, name, cause, at, actor, tick, *rest in db.execute(query, values)
    ]
