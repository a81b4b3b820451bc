"""The rows of `ingestion_queue`. A source has at most one for each cause."""

import sys
from typing import Any

from josh_units.host.manager import Service
from josh_units.model.run import Cause
from josh_units.model.start import Hold, QueueEntry
from josh_units.store.session import Place, Session
from josh_units.store.state import ENTRY_TIMES, SELECT_ENTRIES, parse_entries
from josh_units.text.times import stored_time, to_utc_text

_NOT_YET_NUMBERED = sys.maxsize  # the id of an entry that this transaction has added


def add(db: Session, entry: QueueEntry) -> QueueEntry:
    """Queue a start, unless one for this cause is waiting already. Returns the one that waits."""
    values: dict[str, Any] = entry._asdict() | {"origin_at": entry.origin_at or entry.queued_at}
    texts = {name: to_utc_text(values[name]) for name in ENTRY_TIMES if values[name]}
    times: dict[str, Any] = {name: stored_time(text) for name, text in texts.items()}
    entry = entry._replace(id=_NOT_YET_NUMBERED, **times)
    if waiting := find(db, entry.source, entry.cause):
        origin_at = min(times["origin_at"], waiting.origin_at or times["origin_at"])
        entry = waiting._replace(origin_at=origin_at)
    del values["id"]
    db.sql.write(
        f"""INSERT INTO ingestion_queue AS waiting ({", ".join(values)})
            VALUES ({", ".join(f":{column}" for column in values)})
            ON CONFLICT (source, cause) DO UPDATE SET origin_at = excluded.origin_at
            WHERE excluded.origin_at < waiting.origin_at""",
        values | texts,
    )
    db.state(entry.source).queue[entry.cause] = entry
    db.touched.add(entry.source)
    return entry


def all_entries(db: Session) -> list[QueueEntry]:
    """Read them all: those in line for a pool in their order, and then the rest, oldest first."""
    order = "iif(held_by = 'pool', held_at, NULL) NULLS LAST, id"
    return parse_entries(db.sql.query(f"{SELECT_ENTRIES} ORDER BY {order}"))


def entries_of(db: Session, name: str) -> list[QueueEntry]:
    """List the source's entries, oldest first."""
    return list(db.state(name).queue.values())


def find(db: Session, name: str, cause: str) -> QueueEntry | None:
    """Return the source's entry for that cause, if it has one."""
    return db.state(name).queue.get(cause)


def wake_dispatcher_unless_empty(db: Session) -> None:
    """Have the dispatcher look at whatever waits, since this operation may have let it go."""
    if db.sql.value("SELECT 1 FROM ingestion_queue LIMIT 1"):
        db.to_wake.add(Service.DISPATCHER)


def count_ahead(db: Session, pool: str, entry: QueueEntry | None) -> int:
    """Count those in line for the pool before this entry, or all if it is not in that line."""
    if db.lines is None:
        db.lines = {}
        query = """SELECT held_detail, source, cause, held_at, id FROM ingestion_queue
                   WHERE held_by = 'pool'"""
        for name, source, cause, held_at, number in db.sql.query(query):
            db.lines.setdefault(name, {})[source, cause] = Place(stored_time(held_at), number)
    line = db.lines.get(pool, {})
    own = line.get((entry.source, entry.cause)) if entry else None
    return sum(place < own for place in line.values()) if own else len(line)


def set_hold(
    db: Session, entry: QueueEntry, hold: Hold | None, detail: str | None, now: float
) -> bool:
    """Store what holds the entry, and return whether that is new.

    `held_at` is when a gate last took hold of it or let it go. The lock does not count as one, so
    that a start which another program locks out turns late.
    """
    if (entry.held_by, entry.held_detail) == (hold, detail):
        return False
    is_same_wait = {entry.held_by, hold} <= {None, "lock"} or hold == entry.held_by != "pool"
    held_at = entry.held_at if is_same_wait else now
    update(db, entry, held_by=hold, held_detail=detail, held_at=held_at)
    db.touched.add(entry.source)
    return True


def set_detail(db: Session, entry: QueueEntry, detail: str | None) -> None:
    """Name anew whom the entry waits for. That changes no verdict."""
    if detail != entry.held_detail:
        update(db, entry, held_detail=detail)


def remove(db: Session, name: str, cause: Cause) -> bool:
    """Take the source's entry for this cause out, and return whether there was one."""
    db.touched.add(name)
    if entry := db.state(name).queue.pop(cause, None):
        db.sql.write("DELETE FROM ingestion_queue WHERE source = ? AND cause = ?", [name, cause])
        _leave_line(db, entry)
    return entry is not None


def update(db: Session, entry: QueueEntry, **changes: Any) -> None:
    """Set these columns of the entry's row, if it still waits."""
    if (before := find(db, entry.source, entry.cause)) is None:
        return
    texts = {key: to_utc_text(at) for key, at in changes.items() if key in ENTRY_TIMES and at}
    assignments = ", ".join(f"{column} = :{column}" for column in changes)
    db.sql.write(
        f"UPDATE ingestion_queue SET {assignments} WHERE source = :source AND cause = :cause",
        changes | texts | {"source": entry.source, "cause": entry.cause},
    )
    changes |= {key: stored_time(text) for key, text in texts.items()}
    after = before._replace(**changes)
    db.state(entry.source).queue[entry.cause] = after
    _leave_line(db, before)
    if db.lines is not None and after.held_by == "pool":
        line = db.lines.setdefault(str(after.held_detail), {})
        line[after.source, after.cause] = Place(after.held_at or 0, after.id)


def _leave_line(db: Session, entry: QueueEntry) -> None:
    if db.lines and entry.held_by == "pool":
        db.lines.get(str(entry.held_detail), {}).pop((entry.source, entry.cause), None)
