"""Pruning old history."""

from sqlite3 import Connection

from josh_units.text.times import to_utc_text

# Small transactions, so that a runner never waits long for the write lock.
_BATCH = 5000

# What the health rules and JOSH_LAST_SUCCESS_AT rest on stays, however old.
_KEPT = (
    "1",
    "status != 'running'",
    "status != 'running' AND mode = 'incremental'",
    "status = 'success'",
    "status = 'success' AND mode = 'incremental'",
    "triggered_by = 'external'",
)


def prune(db: Connection, before: float) -> int:
    """Delete the runs and skips from before that time, and give their number."""
    is_superseded = " AND ".join(
        f"""NOT (({kept}) AND NOT EXISTS (
            SELECT 1 FROM ingestion_runs WHERE source = old.source AND id > old.id AND {kept}))"""
        for kept in _KEPT
    )
    statements = (
        f"""DELETE FROM ingestion_runs WHERE id IN (SELECT id FROM ingestion_runs AS old
            WHERE started_at < ? AND status != 'running' AND {is_superseded} LIMIT {_BATCH})""",
        f"""DELETE FROM ingestion_skips WHERE id IN (SELECT id FROM ingestion_skips
            WHERE last_scheduled_for < ? LIMIT {_BATCH})""",
    )
    total = 0
    for statement in statements:
        while deleted := db.execute(statement, [to_utc_text(before)]).rowcount:
            total += deleted
    return total
