"""The end of a run, with all that follows from it. A dead runner's run ends here too."""

import os
from typing import NamedTuple

from josh_units.errors import RunClosed
from josh_units.host.manager import Service
from josh_units.model.health import RangeProgress
from josh_units.model.rows import parse_rows
from josh_units.model.run import VANISHED, Cause, Outcome, Progress, Run
from josh_units.model.source import Installed, Source
from josh_units.model.start import QueueEntry
from josh_units.rules.retries import after_window, goes_on, retry_of, retry_time
from josh_units.store import (
    chains,
    checkpoints,
    downstream,
    notices,
    queue,
    ranges,
    runs,
    sources,
    ticks,
)
from josh_units.store.session import Session
from josh_units.store.state import IS_REGULAR, SELECT_RUNS
from josh_units.store.writing import writing
from josh_units.text.times import stored_time, to_utc_text


class FinishResult(NamedTuple):
    """What follows from the end of a run."""

    retry_at: float | None = None
    has_range_ended: bool = False  # with holes


class UnitEnding(NamedTuple):
    """What systemd says of a unit that has failed. It may be of a later start, or empty."""

    invocation_id: str
    result: str
    exit_status: str

    @property
    def is_crash(self) -> bool:
        """Whether the runner has ended of an exception, which it has logged."""
        return self.exit_status == str(os.EX_SOFTWARE)

    def __str__(self) -> str:
        return f"{self.result}: {self.exit_status}" if self.exit_status else self.result


def finish(
    db: Session,
    run: Run,
    outcome: Outcome,
    achieved: Progress,
    ended_at: float,
    *,
    is_output_in_journal: bool = False,
) -> FinishResult:
    """Record how the run ended, and what its class has achieved.

    In a cluster it raises `RunClosed` if another host has closed the run.
    """
    with writing(db) as now:
        if not db.coordinator.may_write(run, runs.running(db, run.source)):
            stored = runs.find(db, run.source, run.id)
            if not (stored and stored.process == run.process and not stored.found_dead):
                raise RunClosed(run.id)
            db.to_wake.update(Service)  # an earlier call has closed it, and its reply was lost
            return FinishResult()
        checkpoints.write(db, run.source, run.id, achieved)
        if outcome.status == "success" and is_output_in_journal:
            runs.forget_output_of_last_success(db, run.source)
        if run.instance is None:
            sources.set_time(db, run.source, "busy_until", now)
        result = close_run(db, run, outcome, now, ended_at)
        _wake_after_run(db, run, result)
    return result


def _wake_after_run(db: Session, run: Run, result: FinishResult) -> None:
    """A failure or a warning is news for the health pass, and so is the first run after one.

    A failed regular run is made up for by the next regular one, whatever has run in between.
    """
    last_regular = f"""SELECT status FROM ingestion_runs WHERE source = ? AND id < ?
                       AND {IS_REGULAR} ORDER BY id DESC LIMIT 1"""
    query = f"""SELECT status != 'success' OR warning IS NOT NULL OR ({last_regular}) != 'success',
                    EXISTS (SELECT 1 FROM ingestion_queue)
                FROM ingestion_runs WHERE source = ? AND id <= ? ORDER BY id DESC LIMIT 2"""
    rows = db.sql.query(query, [run.source, run.id if run.is_regular else 0, run.source, run.id])
    if result.has_range_ended or any(is_news for is_news, _ in rows):
        db.to_wake.add(Service.HEALTH_PASS)
    if not rows or rows[0][1]:
        db.to_wake.add(Service.DISPATCHER)


def close_dead_runs(db: Session) -> None:
    """Close the runs whose runner has ended. It writes only if there are any."""
    if _dead_runs(db):
        with writing(db) as now:
            close_all_dead(db, now)


def record_unit_ending(db: Session, name: str, ending: UnitEnding) -> Run | None:
    """Close the unit's run with the cause that only systemd saw. Returns the run, if it had one."""
    with writing(db) as now:
        close_all_dead(db, now)
        # The lock is free by now, so the newest run may already be another unit's.
        recent = runs.recent(db, name, 5)
        run = next((one for one in recent if one.invocation_id == ending.invocation_id), None)
        if run is None:
            return None
        if ending.result == "oom-kill" and run.status != "success":
            runs.set_error(db, run, "killed for want of memory (oom-kill)")
        elif run.found_dead:
            how = "crashed" if ending.is_crash else "ended"
            runs.set_error(db, run, f"the runner {how} before it could close the run ({ending})")
        return runs.find(db, name, run.id)


def standing_failure(db: Session, name: str) -> Run | None:
    """Read the failed run that no success has made up for, as the source's state counts them."""
    row = sources.find(db, name)
    regular = [] if row and row.schedule_mode == "manual" else [f"AND {IS_REGULAR}"]
    for which in ("", "AND window_start IS NULL", *regular):
        query = f"""{SELECT_RUNS} WHERE source = ? AND status != 'running' {which}
                    ORDER BY id DESC LIMIT 1"""
        for run in parse_rows(Run, db.sql.query(query, [name])):
            if run.status != "success":
                return run
    return None


def close_all_dead(db: Session, now: float) -> bool:
    """Close the runs whose runner has ended, in a transaction. Returns whether there were any."""
    dead = _dead_runs(db)
    db.load(names := [run.source for run in dead])
    db.coordinator.prefetch(names)
    for run in dead:
        close_dead_run(db, run, now)
    return bool(dead)


def close_dead_run(db: Session, run: Run, now: float) -> None:
    """Close a run whose runner has ended, or has lost its lease."""
    outcome, ended_at = VANISHED, now
    if run.lease_until and not db.coordinator.is_here(run):
        now = db.coordinator.agreed_time(now)
        # The lease has run out by the database's clock, which `now` may be behind.
        ended_at = max(now, stored_time(run.lease_until))
        outcome = VANISHED._replace(error=f"{run.host} did not renew its lease (down or cut off)")
    close_run(db, run, outcome, now, ended_at)


def close_run(
    db: Session, run: Run, outcome: Outcome, now: float, ended_at: float | None = None
) -> FinishResult:
    """Close the run's row, within a transaction. What follows goes by the settings of now.

    A success queues the sources that come after this one, and a failure may queue a retry.
    """
    if run.range_of:  # whose source may have been renamed since the run began
        stored = next((one for one in runs.running(db, run.source) if one.id == run.id), run)
        run = run._replace(range_of=stored.range_of)
    runs.close(db, run, outcome, ended_at or now)
    if (row := sources.find(db, run.source)) is None:
        return FinishResult()  # it was removed in mid-run
    installed = db.coordinator.find_settings(run.source)
    source = installed.source if installed else Source(run.source)
    retry = retry_of(source, run, outcome, now)
    is_retried = retry is not None and row.schedule_mode != "paused"
    if run.files_given is not None:
        from josh_units.store import files  # here, since most sources watch none

        files.close(db, run, outcome, is_retried)
    notices.note_end(db, source, run, outcome, ended_at or now, is_retried=is_retried)
    schedule = source.timer_schedule
    if run.window_start and schedule and schedule.latest(now) >= stored_time(run.started_at):
        # A tick goes before the next window, though its random delay is not yet over.
        ticks.queue_latest(db, Installed(source._replace(catch_up=True), ""), now)
    if run.mode != "incremental" or run.is_past:
        return _go_on_with_the_past(db, source, run, outcome, retry, now)
    if run.is_regular and schedule:
        sources.set_next_due(db, source, now)
    if outcome.records_loaded:
        sources.set_time(db, source.name, "records_at", ended_at or now)
    if outcome.status == "success":
        is_needed = outcome.records_loaded != 0 or bool(run.downstream)
        chained = QueueEntry.following(run, Cause.AFTER, now)._replace(is_needed=is_needed)
        # A skip would make the followers up to date, though the other parts may have new data.
        chains.queue_followers(db, [chained], only_after_empty=not (is_needed or run.is_regular))
    if retry and row.schedule_mode != "paused":
        return FinishResult(retry_time(source, queue.add(db, retry)))
    return FinishResult()


def _dead_runs(db: Session) -> list[Run]:
    return [run for run in runs.all_running(db) if db.coordinator.has_ended(run)]


def _go_on_with_the_past(
    db: Session, source: Source, run: Run, outcome: Outcome, retry: QueueEntry | None, now: float
) -> FinishResult:
    """After a backfill or a run for an earlier date, queue its retry, follower or next window."""
    progress = ranges.progress_of_run(db, run)
    is_of_a_range = run.range_of or run.cause in (Cause.WINDOW, Cause.RETRY)
    if is_of_a_range and progress is None:
        return FinishResult()  # its range has been cancelled
    if retry:
        return FinishResult(retry_time(source, queue.add(db, retry)))
    if outcome.status == "success" and run.downstream:
        if downstream.queue_next(db, run._replace(range_of=progress and progress.source), now):
            return FinishResult()
        outcome = Outcome("failed")
    if progress:
        return _move_range_on(db, after_window(progress, run, outcome), outcome, now)
    if run.rerun_of and run.window_start and outcome.status == "success":
        ranges.count_again(db, run.source)
    return FinishResult()


def _move_range_on(
    db: Session, progress: RangeProgress, outcome: Outcome, now: float
) -> FinishResult:
    """Queue the range's next window, or else end it."""
    if outcome.was_stopped or progress.succeeded >= progress.total:
        ranges.remove(db, progress.source)
        return FinishResult()
    if goes_on(progress):
        queue.add(db, QueueEntry(progress.source, Cause.WINDOW, now))
        ranges.save_progress(db, progress)
        return FinishResult()
    ranges.save_progress(db, progress._replace(ended_at=to_utc_text(now)))
    return FinishResult(has_range_ended=True)
