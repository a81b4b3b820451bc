"""Pruning old history. Whatever a verdict rests on stays, however old."""

from josh_units.host import settings
from josh_units.model.health import DEADLINES_ON_RECORD, MAX_COUNTED_FAILURES
from josh_units.sql.connection import Query, marks
from josh_units.store.session import Session
from josh_units.store.state import FULL_SUCCESS, IS_REGULAR
from josh_units.text.times import to_utc_text

# Small transactions, so that a runner never waits long for the write lock.
_BATCH = 5000

_IS_OLD = "started_at < :before AND coalesce(finished_at, '') < :before AND status != 'running'"
_HAS_ENDED = "status != 'running' AND window_start IS NULL"
_ENDS_A_SERIES = f"""{_HAS_ENDED} AND retried = 0 AND id !=
    coalesce((SELECT retry_of FROM ingestion_queue WHERE source = :name AND cause = 'retry'), 0)"""
_GOOD = "status = 'success' AND window_start IS NULL"
_WITH_DEADLINES = "SELECT name FROM ingestion_sources WHERE ready_by IS NOT NULL"

# A run of the first kind stays until its source has a later one of the second.
_KEPT_UNTIL = (
    ("TRUE", "status != 'running'"),
    ("window_start IS NULL", _ENDS_A_SERIES),
    (IS_REGULAR, f"{IS_REGULAR} AND {_ENDS_A_SERIES}"),
    (_GOOD, _GOOD),
    (FULL_SUCCESS, FULL_SUCCESS),
    (f"triggered_by = 'external' AND {IS_REGULAR}",) * 2,
    ("mode = 'incremental' AND records_loaded > 0",) * 2,
    ("coalesce(records_loaded, 1) != 0",) * 2,  # which a follower may not have seen
)


def prune(db: Session, before: float) -> int:
    """Delete the runs and skips that ended before that time, and return their number.

    A host of a cluster leaves the sources that are only other hosts' to their own retention.
    """
    if db.coordinator.has_wrong_clock():
        return 0
    values = {"before": to_utc_text(before)}
    spared = db.coordinator.other_hosts_of().keys() - set(settings.source_names(db.scope))
    # As an expression, the name does not tempt SQLite to go through all runs by their source.
    query = """SELECT source || '', max(id) FROM ingestion_runs
               WHERE started_at < :before GROUP BY 1"""
    old = {name: last for name, last in db.sql.query(query, values) if name not in spared}
    needless = _needless_runs()
    queries = [Query(needless, values | {"name": name, "last": last}) for name, last in old.items()]
    runs = [run for rows in (db.sql.query_all(*queries) if old else ()) for (run,) in rows]
    # A source's last skip says whether it is blocked.
    query = """SELECT id, source FROM ingestion_skips AS old WHERE last_scheduled_for < :before
               AND id < (SELECT max(id) FROM ingestion_skips WHERE source = old.source)"""
    skips = [skip for skip, name in db.sql.query(query, values) if name not in spared]
    # The deadlines that a source's record counts stay.
    query = f"""DELETE FROM ingestion_deadlines AS old WHERE due_at < ? AND due_at < (
                    SELECT due_at FROM ingestion_deadlines WHERE source = old.source
                    ORDER BY due_at DESC LIMIT 1 OFFSET {DEADLINES_ON_RECORD})"""
    if judged := {name for (name,) in db.sql.query(_WITH_DEADLINES)} - spared:
        db.sql.write(f"{query} AND source IN ({marks(judged)})", [values["before"], *judged])
    return _delete(db, "ingestion_runs", runs) + _delete(db, "ingestion_skips", skips)


def _delete(db: Session, table: str, ids: list[int]) -> int:
    ids.sort()  # as the table is, so that each of its pages is written once
    for at in range(0, len(ids), _BATCH):
        db.sql.write(
            f"DELETE FROM {table} WHERE id IN ({','.join(map(str, ids[at : at + _BATCH]))})"
        )
    return len(ids)


def _needless_runs() -> str:
    """A query for the ids of the old runs of one source on which nothing rests."""
    old = f"source = :name AND id <= :last AND {_IS_OLD}"
    is_superseded = " AND ".join(
        f"""(({kept}) IS NOT TRUE OR EXISTS (
            SELECT 1 FROM ingestion_runs WHERE source = :name AND id > old.id AND {later}))"""
        for kept, later in _KEPT_UNTIL
    )
    # Failures in a row count from either kind of success. The first attempt says since when.
    return f"""
        SELECT id FROM ingestion_runs AS old WHERE {old} AND {is_superseded}
        AND id NOT IN (
            {_failures_since(FULL_SUCCESS, _ENDS_A_SERIES)} DESC LIMIT {MAX_COUNTED_FAILURES})
        AND id NOT IN ({_failures_since(FULL_SUCCESS)} DESC LIMIT {MAX_COUNTED_FAILURES})
        AND id NOT IN ({_failures_since(FULL_SUCCESS)} LIMIT 1)
        AND id NOT IN ({_failures_since(_GOOD)} LIMIT 1)
        AND id NOT IN (
            SELECT max(id) FROM ingestion_runs
            WHERE {old} AND status = 'success' AND started_at >= window_end
            GROUP BY window_start, window_end, args)"""


def _failures_since(success: str, kind: str = _HAS_ENDED) -> str:
    return f"""
        SELECT id FROM ingestion_runs
        WHERE source = :name AND status != 'success' AND {kind} AND id > coalesce((
            SELECT id FROM ingestion_runs WHERE source = :name AND {success}
            ORDER BY id DESC LIMIT 1), 0)
        ORDER BY id"""
