"""Whether a fire stands for a tick that may run, and what became of the ticks before it. Pure."""

from itertools import groupby
from typing import NamedTuple

from josh_units.source import Source
from josh_units.store.kinds import SkipReason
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
    """systemd starting a source's unit."""

    at: float  # when the process began
    now: float
    lock_held: bool = False
    waited: float = 0  # a `startup_delay` already served, which does not count against the grace


class Admission(NamedTuple):
    skips: list[Skip]
    tick: int | None = None  # the one to run


def admit(installed: Installed, history: TickHistory, fire: Fire) -> Admission:
    """Account for every tick up to now: the latest may run, and the others are skips."""
    schedule = installed.source.timer_schedule
    if schedule is None:
        return Admission([])
    tick = schedule.latest(fire.now)
    settled = max(history.last_tick, installed.since)
    if settled > fire.now + _CLOCK_CORRECTION:
        settled = tick - 1
    if tick <= settled:
        return Admission([])
    skips = unrun_ticks(installed.source, history, settled, tick - 1)
    if reason := _reason_to_skip(installed.source, history, fire, tick):
        return Admission([*skips, Skip(tick, tick, 1, reason)])
    return Admission(skips, tick)


def is_behind(installed: Installed, tick: int, fire: Fire) -> bool:
    """Whether the fire came so late that the host must just have woken up."""
    return fire.at > tick + installed.source.randomized_delay + _BEHIND


def latest_fire(source: Source, tick: float) -> float:
    """The time by which a running timer has fired for this tick."""
    return tick + source.randomized_delay + _TIMER_ACCURACY


def unrun_ticks(source: Source, history: TickHistory, after: float, until: float) -> list[Skip]:
    """The skips for ticks that had no fire of their own, one stretch for each reason."""

    def reason_of(tick: int) -> SkipReason:
        if _was_paused(history, tick):
            return "paused"
        if source.blackout and source.blackout.covers(tick):
            return "blackout"
        return "lock_held" if history.busy_since <= tick < history.busy_until else "missed"

    skips = []
    ticks = source.schedule.between(after, until) if source.schedule else ()
    for reason, group in groupby(ticks, reason_of):
        stretch = list(group)
        skips.append(Skip(stretch[0], stretch[-1], len(stretch), reason))
    return skips


def _reason_to_skip(
    source: Source, history: TickHistory, fire: Fire, tick: int
) -> SkipReason | None:
    if source.blackout and source.blackout.covers(tick) and not _was_paused(history, tick):
        return "blackout"
    if fire.lock_held:
        return "lock_held"
    if history.mode != "scheduled" or _was_paused(history, tick):
        return "paused"
    if tick < history.busy_until <= fire.now:
        was_queued_by_systemd = fire.at - history.busy_until <= _QUEUED_WITHIN
        if was_queued_by_systemd or latest_fire(source, tick) < history.busy_until:
            return "lock_held"
    is_past_grace = fire.at - fire.waited > latest_fire(source, tick) + source.grace
    return "missed" if is_past_grace and not source.catch_up else None


def _was_paused(history: TickHistory, tick: int) -> bool:
    if tick >= history.mode_since:
        return history.mode != "scheduled"
    return history.previous_mode not in (None, "scheduled") and tick >= history.previous_mode_since
