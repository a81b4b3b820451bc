"""Runs and skips side by side, newest first."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import islice
from sqlite3 import Connection
from typing import Any

import sqlite_utils

from josh_units.store.kinds import RUN_STATUSES, SKIP_REASONS
from josh_units.text.times import to_utc_text

STATUSES = (*RUN_STATUSES, "skipped", *SKIP_REASONS)

Entry = dict[str, Any]

_RUNS = """'run' AS kind, started_at AS at, id, source, status, mode, triggered_by, actor,
    scheduled_for, started_at, finished_at, exit_code, error, items_discovered, items_failed,
    records_loaded, invocation_id, cause, attempt,
    args, window_start, window_end, cpu_seconds, peak_memory_bytes, warning,
    round((julianday(finished_at) - julianday(started_at)) * 86400, 3) AS duration_seconds"""
_SKIPS = """'skip' AS kind, coalesce(last_scheduled_for, scheduled_for) AS at, source,
    'skipped' AS status, reason, scheduled_for, last_scheduled_for, count, detail"""


def entries(
    db: Connection,
    name: str | None = None,
    *,
    since: float | None = None,
    statuses: Sequence[str] = (),
    limit: int | None = None,
) -> Iterator[Entry]:
    """The entries, read as they are asked for. The connection must stay open until the last."""
    tables = sqlite_utils.Database(db)
    reasons = [*statuses, *(SKIP_REASONS if "skipped" in statuses else ())]
    streams: list[Iterator[Entry]] = []
    for table, columns, kind, wanted in (
        ("ingestion_runs", _RUNS, "status", statuses),
        ("ingestion_skips", _SKIPS, "reason", reasons),
    ):
        conditions: dict[str, Sequence[str]] = {}
        if name:
            conditions["source = ?"] = [name]
        if since is not None:
            conditions["at >= ?"] = [to_utc_text(since)]
        if wanted:
            conditions[f"{kind} IN ({', '.join('?' * len(wanted))})"] = wanted
        where = " AND ".join(conditions) or "1"
        # A source's index is by id, and gives its newest rows without a sort of them all.
        order = "id DESC" if name and limit else "at DESC, id DESC"
        query = f"SELECT {columns} FROM {table} WHERE {where} ORDER BY {order} LIMIT ?"
        if name and limit:
            query = f"SELECT * FROM ({query}) ORDER BY at DESC"
        values = [value for values in conditions.values() for value in values]
        streams.append(tables.query(query, [*values, limit or -1]))
    return islice(heapq.merge(*streams, key=lambda entry: str(entry["at"]), reverse=True), limit)
