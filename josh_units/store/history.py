"""Runs and skips side by side, newest first."""

from collections.abc import Sequence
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
    args, window_start, window_end, warning,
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
) -> list[Entry]:
    tables = sqlite_utils.Database(db)
    reasons = [*statuses, *(SKIP_REASONS if "skipped" in statuses else ())]
    found: list[Entry] = []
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
        found += tables[table].rows_where(
            " AND ".join(conditions) or None,
            [value for values in conditions.values() for value in values],
            select=columns,
            order_by="id DESC" if name else "at DESC",
            limit=limit,
        )
    return sorted(found, key=lambda entry: str(entry["at"]), reverse=True)[:limit]
