"""Runs and skips side by side, newest first."""

import heapq
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple

from josh_units.model.run import RUN_STATUSES
from josh_units.model.start import SKIP_REASONS
from josh_units.store.session import Session
from josh_units.text.times import LATEST_TIME, seconds_between, stored_time, to_utc_text

HISTORY_STATUSES = (*RUN_STATUSES, "skipped", *SKIP_REASONS)

HistoryRow = dict[str, Any]

_RUN_COLUMNS = (
    *("id", "source", "status", "mode", "triggered_by", "actor", "scheduled_for", "started_at"),
    *("finished_at", "exit_code", "error", "items_discovered", "items_failed", "records_loaded"),
    *("invocation_id", "cause", "attempt", "args", "window_start", "window_end", "cpu_seconds"),
    *("local_date", "rerun_of"),
    *("peak_memory_bytes", "warning", "host", "bytes_written", "unusual", "accepted"),
)
_SKIP_COLUMNS = ("source", "reason", "scheduled_for", "last_scheduled_for", "count", "detail")
_END_OF_SKIP = "coalesce(last_scheduled_for, scheduled_for)"


def rows(
    db: Session, name: str | None, since: float | None, statuses: Sequence[str], limit: int | None
) -> Iterator[HistoryRow]:
    """Yield the runs and skips. Within a transaction they are read as they are asked for."""

    def read(
        table: str, at: str, columns: Sequence[str], kind: str, of: list[str]
    ) -> Iterator[HistoryRow]:
        conditions: dict[str, Sequence[str]] = {"TRUE": []}
        if name:
            conditions["source = ?"] = [name]
        if since is not None:
            conditions[f"{at} >= ?"] = [to_utc_text(since)]
        if of:
            conditions[f"{kind} IN ({', '.join('?' * len(of))})"] = of
        # A source's index is by id, and gives its newest rows without a sort of them all.
        order = "id DESC" if name and limit else "at DESC, id DESC"
        query = f"""SELECT {at} AS at, {", ".join(columns)} FROM {table}
                    WHERE {" AND ".join(conditions)} ORDER BY {order}"""
        query += f" LIMIT {limit:d}" if limit else ""
        if name and limit:
            query = f"SELECT * FROM ({query}) AS newest ORDER BY at DESC"
        values = [value for values in conditions.values() for value in values]
        return (
            dict(zip(("at", *columns), row, strict=True)) for row in db.sql.stream(query, values)
        )

    reasons = [*statuses, *(SKIP_REASONS if "skipped" in statuses else ())]
    runs = (
        {
            "kind": "run",
            **row,
            "duration_seconds": seconds_between(row["started_at"], row["finished_at"]),
        }
        for row in read("ingestion_runs", "started_at", _RUN_COLUMNS, "status", list(statuses))
    )
    skips = (
        {"kind": "skip", "status": "skipped", **row}
        for row in read("ingestion_skips", _END_OF_SKIP, _SKIP_COLUMNS, "reason", reasons)
    )
    merged = heapq.merge(runs, skips, key=lambda entry: str(entry["at"]), reverse=True)
    return islice(merged, limit)


class Event(NamedTuple):
    """A run, or a stretch of skipped ticks."""

    at: float
    is_skip: bool
    outcome: str  # a run's status, or a skip's reason
    ticks: int
    seconds: float | None
    is_backfill: bool
    is_unusual: bool = False


class RecentEvents(NamedTuple):
    """The last runs and skips of one source."""

    events: list[Event]  # oldest first
    last_error: str | None  # of the last run that has ended


def recent_events(db: Session, names: Collection[str], most: int) -> dict[str, RecentEvents]:
    """Read up to `most` runs and as many skips of each source."""
    if not names:
        return {}
    everything = dict.fromkeys(names, 0)
    run_columns = """id, source, started_at, finished_at, status, mode, CAST(error AS TEXT),
                     unusual IS NOT NULL AND accepted = 0"""
    skip_columns = f"id, source, {_END_OF_SKIP}, reason, CAST(count AS BIGINT)"
    runs, skips = db.sql.query_all(
        db.sql.newest_rows("ingestion_runs", run_columns, everything, "TRUE", most),
        db.sql.newest_rows("ingestion_skips", skip_columns, everything, "TRUE", most),
    )
    events: dict[str, list[Event]] = {name: [] for name in names}
    errors = {}
    for _, name, start, end, status, mode, error, is_unusual in sorted(runs, key=itemgetter(0)):
        seconds = max(taken, 0) if (taken := seconds_between(start, end)) is not None else None
        events[name].append(
            Event(
                stored_time(start), False, status, 1, seconds, mode == "backfill", bool(is_unusual)
            )
        )
        if status != "running":
            errors[name] = error
    for _, name, end, reason, ticks in sorted(skips, key=itemgetter(0)):
        events[name].append(Event(stored_time(end), True, reason, ticks, None, False))
    return {
        name: RecentEvents(_in_order(found), errors.get(name)) for name, found in events.items()
    }


def _in_order(events: list[Event]) -> list[Event]:
    """Operators can write any time into a row, so one that cannot be spelled is left out."""
    return sorted((one for one in events if 0 < one.at <= LATEST_TIME), key=lambda one: one.at)
