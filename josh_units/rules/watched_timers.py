"""What a reading of a watched timer adds to its source's records. Pure."""

from collections.abc import Collection, Sequence
from itertools import takewhile
from typing import NamedTuple

from josh_units.model.health import SourceRow
from josh_units.model.run import Outcome, Run
from josh_units.model.source import Source
from josh_units.model.start import UNMET_CONDITION, Skip
from josh_units.model.timers import Timer, UnitRun
from josh_units.rules.unit_runs import END_UNKNOWN, with_properties
from josh_units.text.times import stored_time

NOT_STARTED = "systemd's next time passed, and its service did not start"
NOT_LOGGED = "the journal does not say whether its service ran"

# By how much the journal and a unit's properties may differ on the time of one event.
_SAME_MOMENT = 0.5


class Reading(NamedTuple):
    """What systemd and the journal say of one timer."""

    timer: Timer
    at: float  # all that happened before this is in `runs`, unless it `has_more`
    fault: str | None = None  # why the timer will not fire
    runs: Sequence[UnitRun] = ()  # oldest first, with those that were open at the last reading
    cursor: str | None = None
    boot: str | None = None
    is_complete: bool = True  # the journal reached back to the last reading
    has_more: bool = False


class Copied(NamedTuple):
    """What the records hold of a watched timer."""

    row: SourceRow
    open_runs: Sequence[Run] = ()
    invocations: Collection[str] = ()  # of its last runs
    last_start: float = 0
    last_skip: Skip | None = None


def news_of(copied: Copied, reading: Reading) -> list[UnitRun]:
    """List the starts that are not on record, and the runs that are open there, oldest first."""
    found, timer = list(reading.runs), reading.timer
    if not reading.has_more:
        found = [_unless_gone(run, reading) for run in with_properties(found, timer)]
    still_open = {run.invocation_id for run in copied.open_runs}
    # What follows the cursor and all known runs is new, even if the clock has been set back.
    follows_cursor = bool(copied.row.journal_cursor) and reading.is_complete
    unknown = takewhile(lambda run: run.invocation_id not in copied.invocations, reversed(found))
    following = {run.invocation_id for run in unknown if follows_cursor and run.invocation_id}
    skipped_until = copied.last_skip.last + 1 if copied.last_skip else 0

    def is_new(run: UnitRun) -> bool:
        if run.invocation_id in copied.invocations:
            return False
        if run.status == "skipped":
            return (run.finished_at or 0) >= skipped_until
        if run.status == "unknown" and is_before_install(copied.row, run):
            return False
        return run.invocation_id in following or run.started_at > copied.last_start + _SAME_MOMENT

    return [run for run in found if run.invocation_id in still_open or is_new(run)]


def is_before_install(row: SourceRow, run: UnitRun) -> bool:
    """Whether the run ended before the timer became a source, or before a restore."""
    return run.finished_at is not None and run.finished_at < stored_time(row.watched_since)


def outcome_of(run: UnitRun) -> Outcome:
    """Return how a run ended, in the terms of our own runs."""
    code = 128 - run.exit_code if run.exit_code and run.exit_code < 0 else run.exit_code
    status = "interrupted" if run.status in ("unknown", "skipped") else run.status
    return Outcome(status, code, run.error, found_dead=status == "interrupted" and not run.is_timed)


def skip_of(run: UnitRun) -> Skip:
    """Return the skip for a start whose condition was not met."""
    at = int(run.finished_at or run.started_at)
    return Skip(at, at, 1, "condition", ": ".join(filter(None, [UNMET_CONDITION, run.error])))


def next_due(row: SourceRow, reading: Reading, news: Sequence[UnitRun]) -> float | None:
    """Return the time for which a run is owed. One that has passed with no start stands."""
    timer, due = reading.timer, stored_time(row.next_due_at)
    if reading.fault:
        return None
    if not due or any(_end(run, reading) >= due - timer.random_delay - 1 for run in news):
        return timer.next_at
    if due > reading.at:
        return timer.next_at or due
    if (armed_at := timer.armed_at or 0) <= due:
        return due
    # It was armed anew after that time, as at a boot. A persistent timer then makes up for it.
    fired_at = timer.last_trigger_at or 0
    if fired_at >= armed_at:
        return fired_at
    is_making_up = timer.next_at and timer.next_at <= armed_at + leeway(timer) + 1
    return timer.next_at if is_making_up or _has_fired_unlogged(timer, due) else due


def missed_tick(
    source: Source, copied: Copied, reading: Reading, news: Sequence[UnitRun]
) -> Skip | None:
    """Return the skip for systemd's next time, once that has passed with no start around it."""
    timer, due = reading.timer, stored_time(copied.row.next_due_at)
    limit = due + leeway(timer) + source.grace
    is_recorded = copied.last_skip is not None and copied.last_skip.last >= int(due)
    if not due or is_recorded or reading.fault or due > reading.at:
        return None
    if limit >= reading.at and reading.is_complete:
        return None
    earliest = due - timer.random_delay - 1
    if any(run.started_at <= limit and _end(run, reading) >= earliest for run in news):
        return None
    is_sure = reading.is_complete and not _has_fired_unlogged(timer, due)
    return Skip(int(due), int(due), 1, "missed", NOT_STARTED if is_sure else NOT_LOGGED)


def leeway(timer: Timer) -> float:
    """Return the seconds by which systemd may fire later than it says."""
    return timer.accuracy + timer.random_delay


def _has_fired_unlogged(timer: Timer, due: float) -> bool:
    """Whether it fired for that time in an earlier boot, whose runs only the journal could tell."""
    return due <= (timer.last_trigger_at or 0) < (timer.armed_at or 0)


def _end(run: UnitRun, reading: Reading) -> float:
    return reading.at if run.finished_at is None else run.finished_at


def _unless_gone(run: UnitRun, reading: Reading) -> UnitRun:
    """End a run that nothing has ended, though systemd knows of none, as if its unit is removed."""
    timer = reading.timer
    is_idle = timer.last_run is None and timer.service_active_state in ("inactive", "failed")
    if run.status != "running" or not is_idle or run.started_at >= reading.at:
        return run
    ended = run._replace(finished_at=run.started_at, is_timed=False)
    return ended._replace(status="unknown", error=END_UNKNOWN)
