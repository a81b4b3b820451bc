"""A source's health, and what its start waits for, in a few words. Pure."""

import re

from josh_units.health.freshness import deadline_facts, held_up, miss_in_words
from josh_units.health.snapshot import Clock
from josh_units.model.health import MAX_COUNTED_FAILURES, Health
from josh_units.model.run import Cause
from josh_units.model.source import Source
from josh_units.text.times import MINUTE, rough_duration, rough_wait, stored_time
from josh_units.text.wording import capped, counted, ordinal, printable, some_of

_ENDINGS = {"failed": "failed", "timeout": "timed out", "interrupted": "interrupted"}
_OLD_READING = 15 * MINUTE  # of a watched timer's runs, which each health pass reads


def reason(row: Health, clock: Clock) -> str:
    """Describe the state in words that are safe to publish: none are a job's or a person's."""
    parts = [_state_in_words(row, clock), files_in_words(row), range_in_words(row)]
    return "; ".join(filter(None, [*parts, *_what_is_ahead(row, clock)]))


def _state_in_words(row: Health, clock: Clock) -> str:
    if row.obstacle:
        return f"It does not run here: {row.obstacle}"
    if row.has_damaged_settings:
        return "Its installed settings are damaged"
    if row.schedule_mode == "paused":
        text = f"Paused {ago(row.mode_changed_at, clock)}"
        if row.paused_until:
            text += f", {rough_wait(stored_time(row.paused_until) - clock.now)} to go"
        return text + (", longer than max_pause" if row.state == "paused-too-long" else "")
    parts = [_condition(row, clock)]
    if row.state not in ("retrying", "running") and row.overdue_for != "overrun":
        parts += filter(None, [wait_in_words(row, clock)])
    return f"{row.schedule_mode.capitalize()}, {'; '.join([*parts, *notes(row, clock)])}"


def full_reason(row: Health, clock: Clock) -> str:
    """Return the reason, with who paused the source and why, or with the last run's warning."""
    text = _state_in_words(row, clock)
    text += f", by {row.paused_by}" if row.paused_by else ""
    if row.pause_reason:
        text += f": {row.pause_reason}"
    if row.warning and row.warning != row.last_error:  # as it is with unusual = "fail"
        text += f": {row.warning}" if row.state == "ok" else f"; warning: {row.warning}"
    parts = [text, files_in_words(row), range_in_words(row), *_what_is_ahead(row, clock)]
    muter = f", by {row.muted_by}" if row.muted_by else ""
    return printable("; ".join(filter(None, parts)) + muter)


def _what_is_ahead(row: Health, clock: Clock) -> list[str]:
    times = (("a run is planned for", row.planned_at), ("muted until", row.muted_until))
    found = [f"{words} {clock(stored_time(at))}" for words, at in times if at]
    if row.has_plans and not row.planned_at:
        is_paused = row.schedule_mode == "paused" and not row.paused_until
        hold = "the pause" if is_paused else "its blackout"
        return [f"a planned run waits for the end of {hold}", *found]
    return found


def further_lines(row: Health, source: Source, clock: Clock) -> list[str]:
    """List what `status` prints below the reason: the cause, what is held up, and the deadlines."""
    lines = [
        _cause(row, clock),
        row.holds_up and f"Holds up {some_of(held_up(row))}",
        capitalized("; ".join(deadline_facts(row, source.ready_by, clock))),
    ]
    return [line for line in lines if line]


def capitalized(text: str) -> str:
    """Give the text a capital first letter, and leave the names in it as they are."""
    return text[:1].upper() + text[1:]


def _cause(row: Health, clock: Clock) -> str | None:
    """Say since when the source has been unhealthy, and which error keeps it so."""
    error = printable(" ".join(str(row.last_error).split())) if row.last_error else None
    if not row.unhealthy_since:
        return error
    since = f"Since {clock(stored_time(row.unhealthy_since))}"
    return f"{since}: {error}" if error else since


def ago(stored: str | None, clock: Clock) -> str:
    """Say roughly how long ago a stored time was, or "never" if there is none."""
    return f"{rough_duration(clock.now - stored_time(stored))} ago" if stored else "never"


def _condition(row: Health, clock: Clock) -> str:
    last_run = f"last run {ago(row.last_run_at, clock)}" if row.last_run_at else "never run"
    match row.state:
        case "misconfigured" if row.lacks_lingering:
            return "but it can run only while its user is logged in"
        case "misconfigured" if row.mode_changed_at is None:
            return "but its row is missing from the database"
        case "misconfigured" if row.timer and not row.timer_armed:
            return f"but {row.timer} will not fire"
        case "misconfigured":
            return "but its timer is armed" if row.timer_armed else "but no timer is armed"
        case "failed":
            ending = _ENDINGS.get(row.last_outcome or "", "failed")
            count = capped(row.failures, MAX_COUNTED_FAILURES)
            in_a_row = f"{count} in a row" if row.failures > 1 else None
            counts = [in_a_row, failed_attempts_in_words(row)]
            ending += f" ({', '.join(filter(None, counts))})" if any(counts) else ""
            if row.overdue_for == "ready_by":
                ending += f", {miss_in_words(row, clock)}"
            elif row.overdue:
                ending += ", now overdue"
            if row.last_status == "success":
                return f"last incremental run {ending}"
            if row.last_status != "running":
                return f"{last_run}, {ending}"
            if row.last_mode == "backfill":
                return f"{ending}; a backfill is running"
            return f"{ending}, now running {attempt_in_words(row) or 'again'}"
        case "retrying" if row.last_status == "running":
            return _running(row, clock)
        case "retrying":
            ending = _ENDINGS.get(row.last_status or "", "a backfill")
            return f"{last_run}, {ending}; {_running(row, clock)}"
        case "running":
            return _running(row, clock)
        case "blocked":
            return f"{last_run}, {blocker_in_words(row)}"
        case "late":
            return _late(row, last_run, clock)
        case "new":
            return "no run on record" if row.timer else last_run
    return f"{last_run}, OK with a warning" if row.warning else f"{last_run}, OK"


def _late(row: Health, last_run: str, clock: Clock) -> str:
    match row.overdue_for:
        case "ready_by" if row.last_status == "running":
            return f"{miss_in_words(row, clock)}; {_running(row, clock)}"
        case "ready_by":
            blocked = f", {blocker_in_words(row)}" if row.blocked_by else ""
            return f"{miss_in_words(row, clock)}; {last_run}{blocked}"
        case "overrun":
            return f"{_running(row, clock)}, longer than max_overrun allows"
        case "condition":
            return f"{last_run}, held back for longer than max_held_back allows"
        case "records":
            return f"{last_run}, a record was expected {ago(row.unhealthy_since, clock)}"
        case "start" if row.queued_for == "fault":
            return last_run
        case "start" if row.trigger_at:
            return f"triggered {ago(row.trigger_at, clock)}, but no run has begun"
        case "start":
            return "queued, but no run has begun"
        case "trigger" if row.files_pending is not None:
            return f"{last_run}, a file was expected {ago(row.unhealthy_since, clock)}"
        case "trigger":
            return f"{last_run}, trigger expected {ago(row.unhealthy_since, clock)}"
    return f"{last_run}, was due {ago(row.next_due_at, clock)}"


def _running(row: Health, clock: Clock) -> str:
    if row.waiting_for:
        return f"waiting for {_names(row.waiting_for)}"
    if row.last_status != "running":
        return wait_in_words(row, clock) or "queued"
    since = rough_duration(clock.now - stored_time(row.last_run_at))
    if row.last_mode != "backfill":
        attempt = attempt_in_words(row)
        return f"{attempt} running for {since}" if attempt else f"running for {since}"
    is_held_up = row.schedule_mode == "scheduled" and 0 < stored_time(row.next_due_at) <= clock.now
    return (
        f"held up by its backfill, running for {since}"
        if is_held_up
        else f"backfill running for {since}"
    )


def wait_in_words(row: Health, clock: Clock) -> str | None:
    """Say what a queued start waits for, such as "3rd in line for pool heavy", if anything."""
    names, attempt = _names(row.queued_detail), _attempt(row)
    if row.queued_for == "fault":
        return f"a start cannot go, since {_names(row.queued_detail)}"
    if row.queued_cause in (Cause.WINDOW, Cause.DOWNSTREAM) and row.queued_for not in (
        "pool",
        "blackout",
    ):
        return None
    if row.queued_for == "pool":
        place = f"{ordinal(row.place_in_line or 1)} in line for pool {names}"
        return f"{attempt} is {place}" if row.queued_cause == Cause.RETRY else place
    if row.queued_for == "stale":
        start: dict[Cause | None, str] = {Cause.TICK: "its tick", Cause.RETRY: attempt}
        return f"{start.get(row.queued_cause, 'a run')} waits for newer inputs"
    if row.retry_at and stored_time(row.retry_at) > clock.now:
        return f"{attempt} at {clock(stored_time(row.retry_at))}"
    if row.retry_at:
        return f"{attempt} is due"
    if row.queued_for == "startup_delay":
        return "a missed tick waits for startup_delay"
    if row.queued_for in ("upstream", "dependency"):
        return f"waiting for {names} to finish"
    if row.queued_for == "blackout":
        return "a run waits for the end of its blackout"
    return None


def notes(row: Health, clock: Clock) -> list[str]:
    """List what else keeps the source from running, whatever its state."""
    found = []
    if has_no_new_data(row):
        found.append(f"skipped {ago(row.last_skip_at, clock)}, with no new data upstream")
    if row.held_back_since:
        what = "a condition has skipped it" if row.timer else "its only_if has said no"
        found.append(f"{what} since {clock(stored_time(row.held_back_since))}")
    if row.timer and not row.journal_read_at:
        found.append("the journal has not been read for it")
    elif row.timer and clock.now - stored_time(row.journal_read_at) > _OLD_READING:
        found.append(f"the journal was last read {ago(row.journal_read_at, clock)}")
    if row.blackout_until:
        found.append(f"in a blackout until {clock(stored_time(row.blackout_until))}")
    if row.paused_upstream:
        found.append(f"comes after {_names(row.paused_upstream)}, which is paused")
    return found


def has_no_new_data(row: Health) -> bool:
    """Whether the last thing that happened to it was a skip for want of new data upstream."""
    is_latest = stored_time(row.last_skip_at) > stored_time(row.last_run_at)
    return row.last_skip_reason == "no_new_data" and is_latest


def files_in_words(row: Health) -> str | None:
    """Say how many of the source's watched files are not done yet, if any."""
    counts = ((row.files_pending, "pending"), (row.files_settling, "settling"))
    return (
        ", ".join(f"{counted(count, 'file')} {state}" for count, state in counts if count) or None
    )


def range_in_words(row: Health) -> str | None:
    """Say how far the source's backfill is, if it has one."""
    if not row.range_windows:
        return None
    done = f"{row.range_succeeded or 0:,} of {counted(row.range_windows, 'window')}"
    if row.range_ended_at:
        return f"its backfill ended with only {done}"
    is_to_retry = (row.queued_cause, row.queued_for) == (Cause.WINDOW, "retry")
    return f"backfilled {done}" + (", and one waits for a retry" if is_to_retry else "")


def blockers_among(inputs: tuple[str, ...], row: Health) -> list[str]:
    """Return those of its inputs that block it. No other name in the column is believed."""
    return [name for name in inputs if name in str(row.blocked_by).split(", ")]


def blocker_in_words(row: Health) -> str:
    """Say what blocks the source."""
    return f"blocked by {_names(row.blocked_by)}" if row.blocked_by else "blocked by a dependency"


def attempt_in_words(row: Health) -> str | None:
    """Say which attempt is running, unless it is the first."""
    return _attempt(row) if row.attempt and not row.retry_at else None


def failed_attempts_in_words(row: Health) -> str | None:
    """Say how many attempts have failed, unless each failure was a single one."""
    count = capped(row.failed_attempts, MAX_COUNTED_FAILURES)
    return f"{count} attempts" if row.failed_attempts > row.failures else None


def _attempt(row: Health) -> str:
    return f"attempt {row.attempt} of {row.max_attempts}"


def _names(stored: str | None) -> str:
    """Return a column that names sources or a pool, or "another" if it holds anything else."""
    return str(stored) if re.fullmatch(r"[\w.,\- ]{1,600}", str(stored), re.ASCII) else "another"
