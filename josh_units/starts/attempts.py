"""Opening and closing a run, with all that follows from it. Both belong inside a transaction."""

import json
from sqlite3 import Connection
from typing import NamedTuple

from josh_units.source import Source
from josh_units.starts.request import NO_TIMEOUT, Request
from josh_units.store import queue, runs, ticks
from josh_units.store import sources as source_rows
from josh_units.store.runs import Outcome, Run
from josh_units.text.times import to_utc_text


class Runner(NamedTuple):
    """The process that a fire has started."""

    process: str | None  # None if the unit failed before there was one
    instance: str | None  # None for the timer's own service
    invocation_id: str | None = None


def open_run(db: Connection, source: Source, request: Request, runner: Runner, now: float) -> Run:
    """Add the run's row, which uses up the request's place in the queue."""
    if request.entry:
        queue.remove(db, request.entry.id)
    if request.mode == "incremental":
        _set_next_due(db, source, now)
    run = Run(
        id=0,
        source=source.name,
        mode=request.mode,
        triggered_by=request.triggered_by,
        started_at=to_utc_text(now),
        cause=request.cause,
        actor=request.actor,
        scheduled_for=to_utc_text(request.tick) if request.tick else None,
        args=json.dumps(request.args) if request.args else None,
        timeout_seconds=request.time_limit(source) or NO_TIMEOUT,
        invocation_id=runner.invocation_id,
        instance=runner.instance,
        process=runner.process,
    )
    return runs.insert(db, run)


def close_run(
    db: Connection,
    source: Source,
    run: Run,
    outcome: Outcome,
    now: float,
    ended_at: float | None = None,
) -> None:
    """Record how the run ended, which is `now` unless the database has kept us waiting."""
    runs.finish(db, run.id, outcome, ended_at or now)
    if run.mode == "incremental":
        _set_next_due(db, source, now)
        if outcome.records_loaded:
            source_rows.set_records_at(db, source.name, ended_at or now)


def _set_next_due(db: Connection, source: Source, now: float) -> None:
    if source.timer_schedule:
        ticks.set_next_due(db, source.name, source.timer_schedule.next_after(now))
