"""The last few runs and skips of a source, cheaply enough to ask for every source in turn."""

from sqlite3 import Connection
from typing import NamedTuple

# Jobs can write these tables, so times and numbers are forced into shape.
_QUERY = """
SELECT * FROM (
    SELECT round((julianday(started_at) - 2440587.5) * 86400, 3) AS at, 0, status, 1,
        max(0, round((julianday(finished_at) - julianday(started_at)) * 86400, 3)),
        mode = 'backfill'
    FROM ingestion_runs WHERE source = :name ORDER BY id DESC LIMIT :most
) WHERE at BETWEEN 0 AND 1e11
UNION ALL
SELECT * FROM (
    SELECT round((julianday(coalesce(last_scheduled_for, scheduled_for)) - 2440587.5) * 86400, 3)
        AS at, 1, reason, CAST(count AS INTEGER), NULL, 0
    FROM ingestion_skips WHERE source = :name ORDER BY id DESC LIMIT :most
) WHERE at BETWEEN 0 AND 1e11
ORDER BY at
"""


class Event(NamedTuple):
    """A run, or a stretch of skipped ticks."""

    at: float
    is_skip: bool
    outcome: str  # a run's status, or a skip's reason
    ticks: int
    seconds: float | None
    is_backfill: bool


def recent_events(db: Connection, name: str, most: int) -> list[Event]:
    """Up to `most` of each kind, oldest first."""
    return list(map(Event._make, db.execute(_QUERY, {"name": name, "most": most})))


def last_error(db: Connection, name: str, run_id: int | None = None) -> str | None:
    """That of the given run, or else of the last run that ended."""
    query = f"""SELECT CAST(error AS TEXT) FROM ingestion_runs
                WHERE source = :name AND {"id = :id" if run_id else "status != 'running'"}
                ORDER BY id DESC LIMIT 1"""
    rows = db.execute(query, {"name": name, "id": run_id}).fetchall()
    return next((row[0] for row in rows), None)
