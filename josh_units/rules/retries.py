"""What follows from a failure: a further attempt, or a range's next window."""

from josh_units.model.health import RangeProgress
from josh_units.model.run import Cause, Outcome, Run
from josh_units.model.source import Source
from josh_units.model.start import QueueEntry
from josh_units.text.times import stored_time

_MAX_FAILED_WINDOWS_IN_A_ROW = 3


def retry_of(source: Source, run: Run, outcome: Outcome, now: float) -> QueueEntry | None:
    """Return the next attempt of the run's series, if it has one."""
    is_by_hand = run.cause in (None, Cause.MANUAL, Cause.DOWNSTREAM) and not run.range_of
    if outcome.status == "success" or outcome.was_stopped or is_by_hand:
        return None
    if source.retry_exit_codes and outcome.exit_code not in source.retry_exit_codes:
        return None
    cause = Cause.DOWNSTREAM if run.range_of else Cause.WINDOW if run.window_start else Cause.RETRY
    entry = QueueEntry.following(run, cause, now)._replace(
        actor=run.actor,
        triggered_by=run.triggered_by,
        attempt=run.attempt + 1,
        retry_of=run.id,
        scheduled_for=stored_time(run.scheduled_for) or None,
        held_by="retry",
        held_at=now,
    )
    return entry if retry_time(source, entry) else None


def retry_time(source: Source, entry: QueueEntry) -> float | None:
    """Return when a further attempt is due by the settings in force, or None for never."""
    if not 2 <= entry.attempt <= len(source.retry) + 1:
        return None
    due = entry.queued_at + source.retry[entry.attempt - 2]
    due = source.blackout.end_after(due) if source.blackout else due
    # A tick begins a new series, and a range's windows wait for it.
    tick = source.next_tick(entry.queued_at) if entry.cause == Cause.RETRY else None
    return None if tick and tick <= due else due


def after_window(progress: RangeProgress, run: Run, outcome: Outcome) -> RangeProgress:
    """Move a range on from a window whose last attempt has ended."""
    position, failures = progress.position + 1, progress.failures_in_a_row + 1
    if outcome.status == "success" and stored_time(run.started_at) >= stored_time(run.window_end):
        succeeded = progress.succeeded + 1
        return progress._replace(position=position, succeeded=succeeded, failures_in_a_row=0)
    if outcome.status == "interrupted":  # as by a reboot, which is no fault of the window's
        return progress._replace(failures_in_a_row=failures)
    return progress._replace(position=position, failures_in_a_row=failures)


def goes_on(progress: RangeProgress) -> bool:
    """Whether a range has windows left, and has not failed too many in a row."""
    has_more = progress.position < progress.planned
    return has_more and progress.failures_in_a_row < _MAX_FAILED_WINDOWS_IN_A_ROW
