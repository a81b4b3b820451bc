"""Whether a wake-up is a real tick, and what became of the ticks before it. Pure."""

from typing import NamedTuple

from josh_units.schedule.ticks import Schedule
from josh_units.store.settings import Installed
from josh_units.store.ticks import Skip, TickHistory
from josh_units.text.times import HOUR

# systemd starts a fire that it has queued behind a run within a second of that run's end.
_QUEUED_WITHIN = 2
_TIMER_ACCURACY = 1
# A timer that is this far behind was not running: the host slept, or the timer was stopped.
_BEHIND = 15
# As for cron, a clock that went back further than this was wrong before, and is now believed.
_CLOCK_CORRECTION = 3 * HOUR


class Fire(NamedTuple):
    at: float  # when the process began
    now: float
    lock_held: bool = False
    waited: float = 0  # a `startup_delay` already served, which does not count against the grace


class Admission(NamedTuple):
    skips: list[Skip]
    tick: int | None = None  # the one to run


def admit(installed: Installed, standing: TickHistory, wake: Fire) -> Admission:
    schedule = installed.source.timer_schedule
    if schedule is None:
        return Admission([])
    tick = schedule.latest(wake.now)
    settled = max(standing.last_tick, installed.since)
    if settled > wake.now + _CLOCK_CORRECTION:
        settled = tick - 1
    if tick <= settled:
        return Admission([])
    skips = unrun_ticks(schedule, standing, settled, tick - 1)
    if reason := _reason_to_skip(installed, standing, wake, tick):
        return Admission([*skips, Skip(tick, tick, 1, reason)])
    return Admission(skips, tick)


def is_behind(installed: Installed, tick: int, wake: Fire) -> bool:
    return wake.at > tick + installed.source.randomized_delay + _BEHIND


def unrun_ticks(
    schedule: Schedule, standing: TickHistory, after: float, until: float
) -> list[Skip]:
    """Ticks for which nothing woke us, a stretch for each reason."""
    skips: list[Skip] = []
    first, last, count, reason = 0, 0, 0, ""
    for tick in schedule.between(after, until):
        if _was_paused(standing, tick):
            why = "paused"
        else:
            why = "lock_held" if tick < standing.busy_until else "missed"
        if why != reason:
            skips.append(Skip(first, last, count, reason))
            first, count, reason = tick, 0, why
        last, count = tick, count + 1
    return [*skips, Skip(first, last, count, reason)][1:]


def _reason_to_skip(
    installed: Installed, standing: TickHistory, wake: Fire, tick: int
) -> str | None:
    source = installed.source
    latest_fire = tick + source.randomized_delay
    if wake.lock_held:
        return "lock_held"
    if standing.mode != "scheduled" or _was_paused(standing, tick):
        return "paused"
    if tick < standing.busy_until <= wake.now and (
        wake.at - standing.busy_until <= _QUEUED_WITHIN
        or latest_fire + _TIMER_ACCURACY < standing.busy_until
    ):
        return "lock_held"
    is_past_grace = wake.at - wake.waited > latest_fire + _TIMER_ACCURACY + source.grace
    return "missed" if is_past_grace and not source.catch_up else None


def _was_paused(standing: TickHistory, tick: int) -> bool:
    if tick >= standing.mode_since:
        return standing.mode != "scheduled"
    return (
        standing.previous_mode not in (None, "scheduled") and tick >= standing.previous_mode_since
    )
