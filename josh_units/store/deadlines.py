"""Telling the health view of blackouts, which SQL cannot work out for itself."""

from sqlite3 import Connection
from typing import NamedTuple

from josh_units.text.times import to_utc_text


class Allowance(NamedTuple):
    """A source has `seconds` from `since`. Its blackout counts only from when it was installed."""

    source: str
    since: str
    seconds: int
    blackout_since: str
    due_at: str | None  # with the blackout left out, once that has been worked out


def allowances_with_blackout(db: Connection) -> list[Allowance]:
    query = """SELECT source, since, seconds, blackout_since, due_at FROM ingestion_allowances
               JOIN ingestion_sources ON name = source
               LEFT JOIN ingestion_extensions USING (source, since, seconds)
               WHERE blackout_since IS NOT NULL AND julianday(since) AND seconds >= 0"""
    return [Allowance(*row) for row in db.execute(query)]


def set_extensions(db: Connection, name: str, allowances: list[Allowance]) -> None:
    db.execute("DELETE FROM ingestion_extensions WHERE source = ?", [name])
    db.executemany(
        "INSERT OR REPLACE INTO ingestion_extensions VALUES (?, ?, ?, ?)",
        [(name, one.since, one.seconds, one.due_at) for one in allowances],
    )


def set_blackout_until(db: Connection, name: str, until: float) -> None:
    query = "UPDATE ingestion_sources SET blackout_until = ? WHERE name = ?"
    db.execute(query, [to_utc_text(until), name])
