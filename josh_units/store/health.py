"""Reading `ingestion_health`, the view that holds every health rule."""

from sqlite3 import Connection
from typing import Literal, NamedTuple, get_args

from josh_units.source import Mode
from josh_units.store.kinds import Hold, QueuedCause, RunMode, RunStatus, SkipReason, TriggeredBy

UnhealthyState = Literal["misconfigured", "failed", "late", "blocked", "paused-too-long"]
# Worst first, which is not the order in which the view decides them.
State = Literal[UnhealthyState, "retrying", "running", "paused", "new", "ok"]

Overdue = Literal["overrun", "records", "start", "trigger", "tick"]

STATES: tuple[State, ...] = get_args(State)
UNHEALTHY: tuple[State, ...] = get_args(UnhealthyState)
MAX_COUNTED_FAILURES = 1000  # the view stops counting here


class Health(NamedTuple):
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
    queued_cause: QueuedCause | None = None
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
    has_damaged_settings: bool = False  # not a column, since SQL cannot see the files

    @property
    def is_tolerated(self) -> bool:
        """Failing, but not yet as often as `alert_after_failures` allows, and not silent."""
        is_rare = self.failures < self.alert_after_failures
        return self.state == "failed" and is_rare and not self.overdue

    @property
    def needs_attention(self) -> bool:
        return self.state in UNHEALTHY and not self.is_tolerated


def health_rows(db: Connection) -> list[Health]:
    """The health of every source, worst first."""
    rows = db.execute(f"SELECT {', '.join(Health._fields[:-1])} FROM ingestion_health")
    return sorted(
        (Health(*row) for row in rows), key=lambda row: (STATES.index(row.state), row.source)
    )
