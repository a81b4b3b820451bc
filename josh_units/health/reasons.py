"""A source's health in a few words. Pure."""

from josh_units.store.health import Health
from josh_units.text.times import rough_duration, rough_wait, stored_time
from josh_units.text.wording import printable

_ENDINGS = {"failed": "failed", "timeout": "timed out", "interrupted": "interrupted"}


def reason(row: Health, now: float) -> str:
    """Safe to publish: it has no text of a job's or a person's."""
    if row.schedule_mode == "paused":
        text = f"Paused {ago(row.mode_changed_at, now)}"
        if row.paused_until:
            text += f", {rough_wait(stored_time(row.paused_until) - now)} to go"
        return text + (", longer than max_pause" if row.state == "paused-too-long" else "")
    return f"{row.schedule_mode.capitalize()}, {_condition(row, now)}"


def full_reason(row: Health, now: float) -> str:
    """With who paused it and why."""
    text = reason(row, now)
    text += f", by {row.paused_by}" if row.paused_by else ""
    return printable(f"{text}: {row.pause_reason}" if row.pause_reason else text)


def ago(stored: str | None, now: float) -> str:
    return f"{rough_duration(now - stored_time(stored))} ago" if stored else "never"


def _condition(row: Health, now: float) -> str:
    last_run = f"last run {ago(row.last_run_at, now)}" if row.last_run_at else "never run"
    match row.state:
        case "misconfigured" if row.mode_changed_at is None:
            return "but its row is missing from the database"
        case "misconfigured":
            return "but its timer is armed" if row.timer_armed else "but no timer is armed"
        case "failed":
            ending = _ENDINGS.get(row.last_outcome or "", "failed")
            ending += f" ({row.failures} in a row)" if row.failures > 1 else ""
            ending += ", now overdue" if row.overdue else ""
            if row.last_status == "success":
                return f"last incremental run {ending}"
            is_again = row.last_status == "running"
            return f"{ending}, now running again" if is_again else f"{last_run}, {ending}"
        case "running":
            return _running(row, now)
        case "blocked":
            return f"{last_run}, blocked by a dependency"
        case "late" if row.trigger_at:
            return f"triggered {ago(row.trigger_at, now)}, but no run has begun"
        case "late" if row.schedule_mode == "on-demand":
            return f"{last_run}, trigger expected {ago(row.deadline_at, now)}"
        case "late":
            return f"{last_run}, was due {ago(row.next_due_at, now)}"
        case "new":
            return last_run
    return f"{last_run}, OK"


def _running(row: Health, now: float) -> str:
    if row.last_status != "running":
        return "waiting for a dependency"
    since = rough_duration(now - stored_time(row.last_run_at))
    if row.last_mode != "backfill":
        return f"running for {since}"
    is_held_up = row.schedule_mode == "scheduled" and 0 < stored_time(row.next_due_at) <= now
    return (
        f"held up by its backfill, running for {since}"
        if is_held_up
        else f"backfill running for {since}"
    )
