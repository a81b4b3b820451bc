"""Which changes of a source's health are news. Pure."""

from collections.abc import Sequence

from josh_units.alerts.events import EventState
from josh_units.store.health import UNHEALTHY, Health
from josh_units.store.runs import Run

# Those that were told in one pass are reminded of in one, too.
_REMINDER_SLACK = 120


def settled_state(before: EventState, row: Health) -> EventState:
    """The state to remember. A run under way, or a failure that is tolerated, decides nothing."""
    is_undecided = row.state in ("running", "retrying") and before in ("late", "blocked")
    return before if is_undecided or row.is_tolerated else row.state


def is_news(before: EventState, after: EventState) -> bool:
    return (before in UNHEALTHY) != (after in UNHEALTHY)


def is_reminder_due(told_at: float, remind_every: int | None, now: float) -> bool:
    if remind_every is None:
        return False
    return now - told_at >= remind_every - min(_REMINDER_SLACK, remind_every / 10)


def unseen_failure(ended: Sequence[Run], failures_before: int, tolerated: int) -> Run | None:
    """The last of these runs that made `tolerated` or more failures in a row, if one did."""
    found, in_a_row = None, failures_before
    for run in ended:
        in_a_row = 0 if run.status == "success" else in_a_row + 1
        if in_a_row >= tolerated:
            found = run
    return found
