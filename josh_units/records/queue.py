"""The rows of `ingestion_queue`. A source has at most one for each cause."""

from typing import Any

from josh_units.model.run import RunCause
from josh_units.model.start import Entry, Hold
from josh_units.records.engine import Records
from josh_units.records.rows import parse_rows
from josh_units.text.times import clamp_time, stored_time, to_utc_text

_TIMES = ("queued_at", "held_at", "scheduled_for", "woke_at", "origin_at")
_COLUMNS = ", ".join(Entry._fields)


def add(db: Records, entry: Entry) -> Entry:
    """Queue a start, unless one for this cause is waiting already. Gives the one that waits."""
    values: dict[str, Any] = entry._asdict()
    del values["id"]
    values["origin_at"] = entry.origin_at or entry.queued_at
    values |= {name: to_utc_text(values[name]) for name in _TIMES if values[name]}
    db.execute(
        f"""INSERT INTO ingestion_queue AS waiting ({", ".join(values)})
            VALUES ({", ".join(f":{column}" for column in values)})
            ON CONFLICT (source, cause) DO UPDATE SET origin_at = excluded.origin_at
            WHERE excluded.origin_at < waiting.origin_at""",
        values,
    )
    db.touched.add(entry.source)
    return find(db, entry.source, entry.cause) or entry


def entries(db: Records) -> list[Entry]:
    """All of them: those in line for a pool in their order, and then the rest, oldest first."""
    in_line_since = "iif(held_by = 'pool', held_at, NULL)"
    return _select(db, f"TRUE ORDER BY {in_line_since} NULLS LAST, id")


def entries_of(db: Records, name: str) -> list[Entry]:
    return _select(db, "source = ? ORDER BY id", name)


def find(db: Records, name: str, cause: str) -> Entry | None:
    return next(iter(_select(db, "source = ? AND cause = ?", name, cause)), None)


def is_empty(db: Records) -> bool:
    return not db.value("SELECT 1 FROM ingestion_queue LIMIT 1")


def count_ahead(db: Records, pool: str, entry: Entry | None) -> int:
    """How many are in line for the pool before this entry, or in all if it is not in line."""
    query = "SELECT count(*) FROM ingestion_queue WHERE held_by = 'pool' AND held_detail = ?"
    if entry is None or (entry.held_by, entry.held_detail) != ("pool", pool):
        return int(db.value(query, pool))
    earlier = "(held_at, id) < (SELECT held_at, id FROM ingestion_queue WHERE id = ?)"
    return int(db.value(f"{query} AND {earlier}", pool, entry.id))


def set_hold(db: Records, entry: Entry, hold: Hold | None, detail: str | None, now: float) -> bool:
    """Note what holds the entry, and give whether that is new.

    `held_at` is when a gate last took hold of it or let it go. The lock does not count as one, so
    that a start which another program locks out turns late.
    """
    if (entry.held_by, entry.held_detail) == (hold, detail):
        return False
    is_same_wait = {entry.held_by, hold} <= {None, "lock"} or hold == entry.held_by != "pool"
    held_at = entry.held_at if is_same_wait else now
    db.execute(
        "UPDATE ingestion_queue SET held_by = ?, held_detail = ?, held_at = ? WHERE id = ?",
        [hold, detail, held_at and to_utc_text(held_at), entry.id],
    )
    db.touched.add(entry.source)
    return True


def set_detail(db: Records, entry: Entry, detail: str | None) -> None:
    """Name anew whom it waits for. That changes no verdict."""
    if detail != entry.held_detail:
        db.execute("UPDATE ingestion_queue SET held_detail = ? WHERE id = ?", [detail, entry.id])


def set_queued_at(db: Records, entry: Entry, now: float) -> None:
    query = "UPDATE ingestion_queue SET queued_at = ? WHERE id = ?"
    db.execute(query, [to_utc_text(now), entry.id])


def remove(db: Records, name: str, cause: RunCause) -> bool:
    """Take the source's entry for this cause out, and give whether there was one."""
    db.touched.add(name)
    query = "DELETE FROM ingestion_queue WHERE source = ? AND cause = ?"
    return db.execute(query, [name, cause]).rowcount > 0


def _select(db: Records, condition: str, *values: object) -> list[Entry]:
    found = []
    for row in db.execute(f"SELECT {_COLUMNS} FROM ingestion_queue WHERE {condition}", values):
        columns = dict(zip(Entry._fields, row, strict=True))
        times = (key for key in _TIMES if columns[key] is not None)
        columns |= {key: clamp_time(stored_time(columns[key])) for key in times}
        found.append(list(columns.values()))
    return parse_rows(Entry, found)
