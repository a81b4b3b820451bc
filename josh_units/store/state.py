"""`SourceState`: what the gates need of a source, read for any number of them in one round trip."""

from collections.abc import Collection
from itertools import islice
from typing import Any, NamedTuple

from josh_units.model.health import RangeProgress, SourceRow
from josh_units.model.rows import parse_row, parse_rows
from josh_units.model.run import Run
from josh_units.model.start import QueueEntry, Skip
from josh_units.sql.connection import Connection, Query, Rows, marks, with_asked
from josh_units.text.times import clamp_time, stored_time, to_utc_text

SELECT_RUNS = f"SELECT {', '.join(Run._fields)} FROM ingestion_runs"
SELECT_ENTRIES = f"SELECT {', '.join(QueueEntry._fields)} FROM ingestion_queue"
ENTRY_TIMES = (
    "queued_at",
    "held_at",
    "scheduled_for",
    "woke_at",
    "origin_at",
    "window_start",
    "window_end",
)
IS_REGULAR = "mode = 'incremental' AND args IS NULL AND is_past = 0"  # as `Run.is_regular`
FULL_SUCCESS = f"status = 'success' AND {IS_REGULAR}"
SKIP_COLUMNS = ("scheduled_for", "last_scheduled_for", "count", "reason", "detail")

_PARTS = {
    "source": ("name", *SourceRow._fields),
    "skip": SKIP_COLUMNS,
    "success": ("started_at", "finished_at", "id"),
    "backfill": (*RangeProgress._fields, "asked", "host"),
}
_COLUMNS = ", ".join(f"{part}.{column}" for part, columns in _PARTS.items() for column in columns)
# Each subquery is one step into an index, so the cost does not grow with the history.
_SELECT = f"""
    SELECT asked.name, {_COLUMNS} FROM asked
    LEFT JOIN ingestion_sources AS source ON source.name = asked.name
    LEFT JOIN ingestion_ranges AS backfill ON backfill.source = asked.name
    LEFT JOIN ingestion_skips AS skip ON skip.source = asked.name
        AND skip.id = (SELECT max(id) FROM ingestion_skips WHERE source = asked.name)
    LEFT JOIN ingestion_runs AS success ON success.source = asked.name AND success.id = (
        SELECT id FROM ingestion_runs WHERE source = asked.name
            AND {FULL_SUCCESS} ORDER BY id DESC LIMIT 1)"""


class Success(NamedTuple):
    """The last run that has brought a source up to date."""

    started_at: str
    finished_at: str
    id: int


class SourceState:
    """One source's rows. Whoever writes one of them changes this too, or has it read again."""

    def __init__(self) -> None:
        self.row: SourceRow | None = None
        self.queue: dict[str, QueueEntry] = {}  # by cause, oldest first
        self.running: list[Run] = []  # oldest first
        self.last_skip: Skip | None = None
        self.last_success: Success | None = None
        self.range: RangeProgress | None = None
        self.shared_range: str | None = None  # what it asked for, as a cluster has it
        self.range_host: str | None = None  # the only one that can run its windows

    @property
    def fresh_at(self) -> float:
        """When it last ended a success, or found that there was no new data for it."""
        succeeded_at = self.last_success.finished_at if self.last_success else None
        return max(
            stored_time(succeeded_at), stored_time(self.row.unchanged_at if self.row else None)
        )


def read_states(sql: Connection, names: Collection[str]) -> dict[str, SourceState]:
    """Read the state of each of these names, whether or not it is a source's."""
    among = f"source IN ({marks(names)})"
    rows, entries, running = sql.query_all(
        with_asked(dict.fromkeys(names, 0), _SELECT),
        Query(f"{SELECT_ENTRIES} WHERE {among} ORDER BY id", [*names]),
        Query(f"{SELECT_RUNS} WHERE status = 'running' AND {among} ORDER BY id", [*names]),
    )
    states = {name: SourceState() for name in names}
    states |= {name: _parse_state(values) for name, *values in rows}
    for entry in parse_entries(entries):
        states[entry.source].queue[entry.cause] = entry
    for run in parse_rows(Run, running):
        states[run.source].running.append(run)
    return states


def parse_entries(rows: Rows) -> list[QueueEntry]:
    """Turn rows of `SELECT_ENTRIES` into entries, whose times are numbers."""
    return parse_rows(QueueEntry, ([*map(_entry_value, QueueEntry._fields, row)] for row in rows))


def parse_skip(row: Any) -> Skip | None:
    """Turn the `SKIP_COLUMNS` of a row into a skip, if there is a sound one."""
    first, last, *rest = row
    return parse_row(Skip, [int(stored_time(first)), int(stored_time(last or first)), *rest])


def _entry_value(column: str, value: object) -> object:
    is_time = column in ENTRY_TIMES and value is not None
    return clamp_time(stored_time(value)) if is_time else value


def _parse_state(values: list[Any]) -> SourceState:
    rest = iter(values)
    source, skip, success, backfill = (list(islice(rest, len(part))) for part in _PARTS.values())
    state = SourceState()
    if source[0] is not None:
        state.row = parse_row(SourceRow, source[1:])
    if skip[0] is not None:
        state.last_skip = parse_skip(skip)
    if success[0] is not None:
        # Its start reaches the job, so it must never be other than a time.
        started_at = to_utc_text(clamp_time(stored_time(success[0])))
        state.last_success = Success(started_at, str(success[1] or started_at), success[2])
    if backfill[0] is not None:
        state.range = parse_row(RangeProgress, backfill[:-2])
        state.shared_range, state.range_host = backfill[-2:]
    return state
