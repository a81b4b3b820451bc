"""The closed sets of words that the database holds."""

from typing import Literal, get_args

RunMode = Literal["incremental", "backfill"]
TriggeredBy = Literal["scheduler", "manual", "external"]
RunStatus = Literal["running", "success", "failed", "timeout", "interrupted"]
SkipReason = Literal["lock_held", "missed", "paused", "blocked", "blackout"]

# Why a source starts. A start by hand means now, so it is never queued.
QueuedCause = Literal["tick", "trigger", "retry", "after", "window"]
Cause = Literal[QueuedCause, "manual"]

# What a start that must wait is waiting for.
Hold = Literal[
    "startup_delay",
    "pause",
    "retry",
    "blackout",
    "blocked",
    "upstream",
    "dependency",
    "pool",
    "lock",
]

RUN_MODES: tuple[RunMode, ...] = get_args(RunMode)
TRIGGERED_BY: tuple[TriggeredBy, ...] = get_args(TriggeredBy)
RUN_STATUSES: tuple[RunStatus, ...] = get_args(RunStatus)
SKIP_REASONS: tuple[SkipReason, ...] = get_args(SkipReason)
QUEUED_CAUSES: tuple[QueuedCause, ...] = get_args(QueuedCause)
