"""The queue of starts that wait. A row says that a source is due, and never what it runs."""

from sqlite3 import Connection
from typing import Any, NamedTuple

from josh_units.store.kinds import Hold, QueuedCause, TriggeredBy
from josh_units.text.times import stored_time, to_utc_text


class Entry(NamedTuple):
    source: str
    cause: QueuedCause
    queued_at: float
    id: int = 0
    actor: str | None = None
    triggered_by: TriggeredBy | None = None  # a retry's is that of its first attempt
    attempt: int = 1
    retry_of: int | None = None  # the run that failed
    held_by: Hold | None = None  # what it was last found to be waiting for
    held_detail: str | None = None
    held_at: float | None = None
    scheduled_for: float | None = None
    not_before: float | None = None
    origin_at: float | None = None  # when the work began that has led to it

    @property
    def tick(self) -> int | None:
        return int(self.scheduled_for) if self.scheduled_for else None


_TIMES = ("queued_at", "held_at", "scheduled_for", "not_before", "origin_at")
_IN_LINE = "held_by = 'pool' AND held_detail = ?"


def add(db: Connection, entry: Entry) -> Entry:
    """Queue a start, unless one for this cause is waiting already. Gives the one that waits."""
    values: dict[str, Any] = entry._asdict() | {
        "id": None,
        "origin_at": entry.origin_at or entry.queued_at,
    }
    values |= {name: to_utc_text(values[name]) for name in _TIMES if values[name]}
    columns, marks = ", ".join(values), ", ".join("?" * len(values))
    db.execute(
        f"""INSERT INTO ingestion_queue ({columns}) VALUES ({marks})
            ON CONFLICT (source, cause) DO UPDATE SET origin_at = min(origin_at, excluded.origin_at)
        """,
        list(values.values()),
    )
    return find(db, entry.source, entry.cause) or entry


def entries(db: Connection) -> list[Entry]:
    """All of them, oldest first."""
    return _select(db, "1 ORDER BY id")


def ids_in_order(db: Connection) -> list[tuple[int, str | None]]:
    """Every entry's id: those in line for a pool in their order, and then the rest, oldest first.

    Beside it is its group. Entries of one group are in line for the same pool, and have the same
    cause and blackout. One that a pause or a new pool could take out of the line has none.
    """
    query = """SELECT q.id,
                   iif(held_by = 'pool' AND held_detail = pool AND schedule_mode != 'paused',
                       printf('%s %s %s', pool, cause, blackout), NULL)
               FROM ingestion_queue AS q LEFT JOIN ingestion_sources ON name = q.source
               ORDER BY held_by IS NOT 'pool', iif(held_by = 'pool', held_at, 0), q.id"""
    return db.execute(query).fetchall()


def by_id(db: Connection, entry_id: int) -> Entry | None:
    return next(iter(_select(db, "id = ?", entry_id)), None)


def entries_of(db: Connection, name: str) -> list[Entry]:
    return _select(db, "source = ? ORDER BY id", name)


def find(db: Connection, name: str, cause: QueuedCause) -> Entry | None:
    return next(iter(_select(db, "source = ? AND cause = ?", name, cause)), None)


def is_empty(db: Connection) -> bool:
    return not db.execute("SELECT 1 FROM ingestion_queue LIMIT 1").fetchall()


def count_ahead(db: Connection, pool: str, entry: Entry | None) -> int:
    """How many are in line for the pool before this entry, or in all if it is not in line."""
    query, values = f"SELECT count(*) FROM ingestion_queue WHERE {_IN_LINE}", list[object]([pool])
    if entry and (entry.held_by, entry.held_detail) == ("pool", pool):
        query += " AND (held_at, id) < (SELECT held_at, id FROM ingestion_queue WHERE id = ?)"
        values.append(entry.id)
    return int(db.execute(query, values).fetchone()[0])


def set_hold(
    db: Connection, entry: Entry, hold: Hold | None, detail: str | None, now: float
) -> None:
    """Note what holds the entry. `held_at` is when a gate last took hold of it or let it go."""
    db.execute(
        """UPDATE ingestion_queue SET held_by = ?1, held_detail = ?2, held_at = iif(
               coalesce(held_by, 'lock') = 'lock' AND coalesce(?1, 'lock') = 'lock', held_at, ?3)
           WHERE id = ?4 AND (held_by IS NOT ?1 OR held_detail IS NOT ?2)""",
        [hold, detail, to_utc_text(now), entry.id],
    )


def set_queued_at(db: Connection, entry: Entry, now: float) -> None:
    query = "UPDATE ingestion_queue SET queued_at = ? WHERE id = ?"
    db.execute(query, [to_utc_text(now), entry.id])


def put_off(db: Connection, name: str, until: float) -> None:
    """Let the source's retry and window wait at least until then."""
    db.execute(
        """UPDATE ingestion_queue SET not_before = max(coalesce(not_before, ''), ?)
           WHERE source = ? AND cause IN ('retry', 'window')""",
        [to_utc_text(until), name],
    )


def remove(db: Connection, name: str, cause: QueuedCause) -> bool:
    """Take the source's entry for this cause out, and give whether there was one."""
    query = "DELETE FROM ingestion_queue WHERE source = ? AND cause = ?"
    return db.execute(query, [name, cause]).rowcount > 0


def _select(db: Connection, condition: str, *values: object) -> list[Entry]:
    query = f"SELECT {', '.join(Entry._fields)} FROM ingestion_queue WHERE {condition}"
    found = []
    for row in db.execute(query, values):
        columns = dict(zip(Entry._fields, row, strict=True))
        columns |= {
            name: stored_time(columns[name]) for name in _TIMES if columns[name] is not None
        }
        found.append(Entry(**columns))
    return found
