"""What the records say of a source, and `Health`, the verdict on that."""

from typing import Literal, NamedTuple, get_args

from josh_units.model.run import Cause, Run, RunMode, RunStatus, TriggeredBy
from josh_units.model.source import Mode
from josh_units.model.start import Hold, QueueEntry, Skip, SkipReason
from josh_units.text.times import stored_time

UnhealthyState = Literal["misconfigured", "failed", "late", "blocked", "paused-too-long"]
# Worst first, which is not the order in which they are decided.
State = Literal[UnhealthyState, "retrying", "running", "paused", "new", "ok"]
Overdue = Literal["overrun", "records", "start", "trigger", "tick", "condition", "ready_by"]

STATES: tuple[State, ...] = get_args(State)
UNHEALTHY: tuple[State, ...] = get_args(UnhealthyState)

MAX_COUNTED_FAILURES = 1000
DEADLINES_ON_RECORD = 90  # how many of the last are counted as met or missed


class SourceRow(NamedTuple):
    """A source's row of `ingestion_sources`. Times are UTC text, as they are stored."""

    schedule_mode: Mode = "scheduled"
    mode_changed_at: str | None = None
    previous_mode: Mode | None = None
    previous_mode_since: str | None = None
    paused_by: str | None = None
    pause_reason: str | None = None
    paused_until: str | None = None
    timer_armed: int = 0
    timer_changed_at: str | None = None
    next_due_at: str | None = None
    last_tick_at: str | None = None  # every tick up to here is a run, a skip or in the queue
    busy_until: str | None = None  # when the timer's own service last ended
    records_at: str | None = None  # when it last loaded a record, or began to expect some
    chained_at: str | None = None  # when it was last asked to start, where no run shows that
    blackout_since: str | None = None
    held_back_since: str | None = None  # by its only_if, with no incremental run since
    muted_by: str | None = None
    muted_until: str | None = None
    unchanged_at: str | None = None  # when a chained run was last skipped for want of new data
    ready_by_since: str | None = None  # when its present deadlines were installed
    files_pending: int | None = None  # as the last scan of its `watch` has found
    files_settling: int | None = None
    files_problem: str | None = None
    # The rest are of a watched timer.
    timer: str | None = None
    watched_since: str | None = None  # what ended before this starts no chain and raises no alert
    journal_cursor: str | None = None
    journal_read_at: str | None = None  # all that its service did before this is on record
    timer_fault: str | None = None  # why it will not fire
    timer_next_at: str | None = None  # where `next_due_at` may be one that has been missed
    timer_leeway: int = 0  # its accuracy and its random delay

    def at(self, now: float) -> "SourceRow":
        """Return the row as it is at that time, with any pause that is over ended."""
        if self.schedule_mode == "paused" and 0 < stored_time(self.paused_until) <= now:
            return self.resumed(str(self.paused_until))
        return self

    def resumed(self, at: str) -> "SourceRow":
        """Return what the schema's trigger makes of the row when its pause ends."""
        return self._replace(
            schedule_mode=self.previous_mode or "manual",
            mode_changed_at=at,
            previous_mode="paused",
            previous_mode_since=self.mode_changed_at,
            paused_by=None,
            pause_reason=None,
            paused_until=None,
            next_due_at=self.next_due_at if (self.next_due_at or "") > at else None,
        )


class RangeProgress(NamedTuple):
    """How far a backfill by date has come through its windows."""

    source: str
    asked_at: str
    total: int
    planned: int  # the length of the range's `todo`
    succeeded: int
    position: int = 0  # in `todo`, of the window that is queued or running
    failures_in_a_row: int = 0
    run_id: int | None = None  # of its latest run
    ended_at: str | None = None  # with holes; a whole range has no row


class Blockers(NamedTuple):
    """The sources in `after` that cannot deliver."""

    names: tuple[str, ...] = ()
    since: float | None = None
    are_tolerated: bool = False  # all of it stems from failures that are not yet alerted on


class Readiness(NamedTuple):
    """How a source stands with the deadlines of its `ready_by`."""

    next_at: float | None = None
    late_at: float | None = None  # the first that it has not made up for, or the next if still open
    missed_at: float | None = None  # the latest that it missed, made up for or not
    at_fault: str | None = None  # the source that caused that miss
    at_risk: str | None = None  # why the next one is out of reach
    met: int | None = None
    judged: int | None = None
    review_at: float | None = None  # when time alone changes any of this
    awaits_journal: bool = False  # that time has come, and a watched timer has not been read since


class HealthInputs(NamedTuple):
    """The facts that a source's health rests on. Windows count only in `running` and `range`."""

    row: SourceRow
    last: Run | None = None
    running: Run | None = None
    last_success_at: str | None = None  # of an incremental run
    ended: Run | None = None  # the last that ended a series
    incremental: Run | None = None  # the same, of the regular runs
    to_retry: Run | None = None
    triggered_at: str | None = None
    idle_since: str | None = None  # when its last run of any kind ended
    failures: int = 0
    failed_attempts: int = 0  # in all those failures
    failing_since: str | None = None  # the first of those attempts
    last_skip: Skip | None = None
    queue: tuple[QueueEntry, ...] = ()
    place_in_line: int | None = None
    range: RangeProgress | None = None
    blockers: Blockers = Blockers()
    paused_upstream: tuple[str, ...] = ()
    planned_at: str | None = None  # the first of its planned runs
    stale_inputs: tuple[str, ...] = ()  # with no success within `needs_success_within`
    holds_up: tuple[str, ...] = ()  # the sources that its failure blocks, or will block
    readiness: Readiness = Readiness()


class Health(NamedTuple):
    """A source's row of `ingestion_health`, and what only this host knows beside it."""

    source: str
    schedule_mode: Mode
    state: State
    last_run_at: str | None = None
    last_status: RunStatus | None = None
    last_success_at: str | None = None
    last_run_id: int | None = None
    last_mode: RunMode | None = None
    last_triggered_by: TriggeredBy | None = None
    last_actor: str | None = None
    last_outcome: RunStatus | None = None
    last_duration_seconds: float | None = None
    failures: int = 0
    alert_after_failures: int = 1
    next_due_at: str | None = None
    deadline_at: str | None = None
    overdue: int = 0
    trigger_at: str | None = None
    last_skip_reason: SkipReason | None = None
    last_skip_at: str | None = None
    mode_changed_at: str | None = None
    paused_by: str | None = None
    pause_reason: str | None = None
    paused_until: str | None = None
    waiting_for: str | None = None
    timer_armed: int = 0
    unhealthy_since: str | None = None
    overdue_for: Overdue | None = None
    last_outcome_run_id: int | None = None
    warning: str | None = None
    last_records_loaded: int | None = None
    attempt: int | None = None
    max_attempts: int = 1
    retry_at: str | None = None
    queued_cause: Cause | None = None
    queued_for: Hold | None = None
    queued_detail: str | None = None
    place_in_line: int | None = None
    blocked_by: str | None = None
    paused_upstream: str | None = None
    blackout_until: str | None = None
    last_error: str | None = None
    last_cpu_seconds: float | None = None
    last_peak_memory_bytes: int | None = None
    range_windows: int | None = None
    range_succeeded: int | None = None
    range_ended_at: str | None = None
    planned_at: str | None = None
    held_back_since: str | None = None
    muted_by: str | None = None
    muted_until: str | None = None
    last_host: str | None = None
    unusual: str | None = None
    last_bytes_written: int | None = None
    holds_up: str | None = None
    ready_by_at: str | None = None
    at_risk: str | None = None
    missed_at: str | None = None
    at_fault: str | None = None
    deadlines_met: int | None = None
    deadlines_judged: int | None = None
    # The rest are not columns.
    is_block_tolerated: bool = False
    has_damaged_settings: bool = False
    obstacle: str | None = None  # why this host of a cluster does not run it
    lacks_lingering: bool = False
    failed_attempts: int = 0  # since its last success, where `failures` counts whole series
    has_plans: bool = False  # `planned_at` is None while they are held with no end in sight
    files_pending: int | None = None  # None for a source that has no `watch`
    files_settling: int | None = None
    files_problem: str | None = None  # which `warning` begins with
    timer: str | None = None  # that it watches; the next three are as in `SourceRow`
    watched_since: str | None = None
    journal_read_at: str | None = None
    timer_next_at: str | None = None

    @property
    def job_warning(self) -> str | None:
        """Its warning, less what is unusual and what is at risk."""
        ours = "; ".join(filter(None, [self.unusual, self.at_risk]))
        return (self.warning or "").removesuffix(ours).removesuffix("; ") or None

    @property
    def is_tolerated(self) -> bool:
        """Whether it is failing, but less often than `alert_after_failures`, and is not overdue.

        What is blocked by nothing but such failures shares in that.
        """
        is_rare = self.state == "failed" and self.failures < self.alert_after_failures
        return (is_rare or self.is_block_tolerated) and not self.overdue

    @property
    def needs_attention(self) -> bool:
        """Whether it is unhealthy in a way that raises an alert."""
        return self.state in UNHEALTHY and not self.is_tolerated


HEALTH_COLUMNS = Health._fields[: Health._fields.index("is_block_tolerated")]
