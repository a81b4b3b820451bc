"""Opening and closing a run, with all that follows from it. Both belong inside a transaction."""

import json
from sqlite3 import Connection
from typing import NamedTuple

from josh_units.source import Source
from josh_units.starts.request import NO_TIMEOUT, Request
from josh_units.starts.windows import move_range_on, note_opened_window
from josh_units.store import chains, modes, queue, runs, ticks
from josh_units.store import sources as source_rows
from josh_units.store.queue import Entry
from josh_units.store.runs import Outcome, Run
from josh_units.text.times import stored_time, to_utc_text


class Runner(NamedTuple):
    """The process that a fire has started."""

    process: str | None  # None if the unit failed before there was one
    instance: str | None  # None for the timer's own service
    invocation_id: str | None = None


def open_run(db: Connection, source: Source, request: Request, runner: Runner, now: float) -> Run:
    """Add the run's row, which uses up the request's place in the queue."""
    entry = request.entry
    if entry:
        queue.remove(db, source.name, entry.cause)
    if entry and entry.retry_of:
        runs.mark_retried(db, source.name, entry.retry_of)
    if request.mode == "incremental":
        queue.remove(db, source.name, "retry")  # a new run ends the series before it
        _set_next_due(db, source, now)
    if request.cause == "after":
        source_rows.set_time(db, source.name, "chained_at", now)
    run = Run(
        id=0,
        source=source.name,
        mode=request.mode,
        triggered_by=request.triggered_by,
        started_at=to_utc_text(now),
        cause="retry" if request.attempt > 1 else request.cause,
        attempt=request.attempt,
        actor=request.actor,
        scheduled_for=to_utc_text(request.tick) if request.tick else None,
        origin_at=to_utc_text(request.origin_at or now),
        args=json.dumps(request.args) if request.args else None,
        window_start=to_utc_text(request.window[0]) if request.window else None,
        window_end=to_utc_text(request.window[1]) if request.window else None,
        timeout_seconds=request.time_limit(source) or NO_TIMEOUT,
        invocation_id=runner.invocation_id,
        instance=runner.instance,
        process=runner.process,
    )
    run = runs.insert(db, run)
    if request.window:
        note_opened_window(db, run)
    return run


def close_run(
    db: Connection,
    source: Source,
    run: Run,
    outcome: Outcome,
    now: float,
    ended_at: float | None = None,
) -> Entry | None:
    """Record how the run ended, which is `now` unless the database has kept us waiting.

    A success queues the sources that come after this one. A failure may queue a retry, which is
    then given.
    """
    runs.finish(db, run.id, outcome, ended_at or now)
    retry = _retry_of(source, run, outcome, now)
    if run.window_start:
        return move_range_on(db, source, run, outcome, retry, now)
    if run.mode != "incremental":
        return None
    _set_next_due(db, source, now)
    if outcome.records_loaded:
        source_rows.set_time(db, source.name, "records_at", ended_at or now)
    if outcome.status == "success":
        _queue_downstream(db, run, now)
    is_paused = modes.current(db, source.name).mode == "paused"
    return queue.add(db, retry) if retry and not is_paused else None


def _retry_of(source: Source, run: Run, outcome: Outcome, now: float) -> Entry | None:
    """The next attempt of the run's series, if it has one."""
    if outcome.status == "success" or outcome.was_stopped or run.cause in (None, "manual"):
        return None
    if not 1 <= run.attempt <= len(source.retry):
        return None
    if source.retry_exit_codes and outcome.exit_code not in source.retry_exit_codes:
        return None
    due = now + source.retry[run.attempt - 1]
    return Entry(
        source.name,
        "retry",
        queued_at=now,
        actor=run.actor,
        triggered_by=run.triggered_by,
        attempt=run.attempt + 1,
        retry_of=run.id,
        scheduled_for=stored_time(run.scheduled_for) or None,
        not_before=source.blackout.end_after(due) if source.blackout else due,
        origin_at=stored_time(run.origin_at),
    )


def _queue_downstream(db: Connection, run: Run, now: float) -> None:
    for name in chains.downstream_of(db, run.source):
        entry = queue.add(db, Entry(name, "after", now, origin_at=stored_time(run.origin_at)))
        # What has been owed for long must wait for the work of today, too.
        if entry.held_by in ("blocked", "pause", "blackout"):
            queue.set_queued_at(db, entry, now)


def _set_next_due(db: Connection, source: Source, now: float) -> None:
    if source.timer_schedule:
        ticks.set_next_due(db, source.name, source.next_tick(now))
