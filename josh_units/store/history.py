"""Runs and skips side by side, newest first."""

import heapq
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple

from josh_units.model.run import RUN_STATUSES, VANISHED
from josh_units.model.start import SKIP_REASONS
from josh_units.store.runs import all_running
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


def _runs_as_they_are(db: Session) -> dict[str, str]:
    """Return the SQL for a run's `status` and `error`, as they are once dead runs are closed."""
    dead = ", ".join(f"{run.id:d}" for run in all_running(db) if db.coordinator.has_ended(run))
    when = f"CASE WHEN status = 'running' AND id IN ({dead})"
    return {
        column: f"{when} THEN '{value}' ELSE {column} END" if dead else column
        for column, value in (("status", VANISHED.status), ("error", VANISHED.error))
    }


def rows(
    db: Session, name: str | None, since: float | None, statuses: Sequence[str], limit: int | None
) -> Iterator[HistoryRow]:
    """Yield the runs and skips. Within a transaction they are read as they are asked for."""
    sql_of = _runs_as_they_are(db)

    def read(
        table: str, at: str, columns: Sequence[str], kind: str, of: list[str]
    ) -> Iterator[HistoryRow]:
        conditions: dict[str, Sequence[str]] = {"TRUE": []}
        if name:
            conditions["source = ?"] = [name]
        if since is not None:
            conditions[f"{at} >= ?"] = [to_utc_text(since)]
        if of:
            conditions[f"{sql_of.get(kind, kind)} IN ({', '.join('?' * len(of))})"] = of
        # A source's index is by id, and gives its newest rows without a sort of them all.
        order = "id DESC" if name and limit else "at DESC, id DESC"
        selected = ", ".join(f"{sql_of.get(column, column)} AS {column}" for column in columns)
        query = f"""SELECT {at} AS at, {selected} FROM {table}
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


class RunDetails(NamedTuple):
    """What is published of a run only on request."""

    id: int
    error: str | None
    args: str | None  # as JSON
    rerun_of: int | None
    earlier_date: str | None  # the date that it ran for, unless that was the latest


class Event(NamedTuple):
    """A run, or a stretch of skipped ticks."""

    at: float
    is_skip: bool
    outcome: str  # a run's status, or a skip's reason
    ticks: int
    seconds: float | None
    is_backfill: bool
    is_unusual: bool = False
    attempt: int | None = None  # if its series has more than one
    details: RunDetails | None = None


class RecentEvents(NamedTuple):
    """The last runs and skips of one source."""

    events: list[Event]  # oldest first
    last_error: str | None  # of the last run that has ended, if details were asked for


def recent_events(
    db: Session, names: Collection[str], most: int, *, details: bool
) -> dict[str, RecentEvents]:
    """Read up to `most` runs and as many skips of each source, with or without `RunDetails`."""
    if not names:
        return {}
    everything, sql_of = dict.fromkeys(names, 0), _runs_as_they_are(db)
    run_columns = f"""id, source, started_at, finished_at, {sql_of["status"]}, mode,
                      unusual IS NOT NULL AND accepted = 0,
                      CASE WHEN attempt > 1 OR retried = 1 THEN CAST(attempt AS BIGINT) END"""
    if details:
        run_columns += f""", CAST({sql_of["error"]} AS TEXT), CAST(args AS TEXT),
            CAST(rerun_of AS BIGINT), CASE WHEN is_past = 1 THEN CAST(local_date AS TEXT) END"""
    skip_columns = f"id, source, {_END_OF_SKIP}, reason, CAST(count AS BIGINT)"
    runs, skips = db.sql.query_all(
        db.sql.newest_rows("ingestion_runs", run_columns, everything, "TRUE", most),
        db.sql.newest_rows("ingestion_skips", skip_columns, everything, "TRUE", most),
    )
    events: dict[str, list[Event]] = {name: [] for name in names}
    errors = {}
    for row in sorted(runs, key=itemgetter(0)):
        run_id, name, start, end, status, mode, is_unusual, attempt, *private = row
        seconds = max(taken, 0) if (taken := seconds_between(start, end)) is not None else None
        more = RunDetails(run_id, *private) if details else None
        facts = mode == "backfill", bool(is_unusual), attempt
        events[name].append(Event(stored_time(start), False, status, 1, seconds, *facts, more))
        if more and status != "running":
            errors[name] = more.error
    for _, name, end, reason, ticks in sorted(skips, key=itemgetter(0)):
        events[name].append(Event(stored_time(end), True, reason, ticks, None, False))
    return {
        name: RecentEvents(_in_order(found), errors.get(name)) for name, found in events.items()
    }


def _in_order(events: list[Event]) -> list[Event]:
    """Operators can write any time into a row, so one that cannot be spelled is left out."""
    return sorted((one for one in events if 0 < one.at <= LATEST_TIME), key=lambda one: one.at)
