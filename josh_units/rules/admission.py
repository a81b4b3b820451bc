"""Whether a fire stands for a tick that may run, and what became of the ticks before it."""

from itertools import groupby
from typing import NamedTuple

from josh_units.model.health import SourceRow
from josh_units.model.source import Installed, Mode, Source
from josh_units.model.start import Skip, SkipReason
from josh_units.text.times import HOUR, stored_time

# systemd starts a fire that it has queued behind a run within a second of that run's end.
_QUEUED_WITHIN = 2
_TIMER_ACCURACY = 1
# A timer that is this far behind was not running: the host slept, or the timer was stopped.
_BEHIND = 15
# As for cron, a clock that went back further than this was wrong before, and is now believed.
_CLOCK_CORRECTION = 3 * HOUR


class TickHistory(NamedTuple):
    """What the records know that bears on a source's next tick."""

    mode: Mode = "scheduled"
    mode_since: float = 0
    previous_mode: Mode | None = None
    previous_mode_since: float = 0
    last_tick: float = 0  # every tick up to here is a run, a skip or in the queue
    busy_until: float = 0  # when the timer's own service last ended a run
    busy_since: float = 0

    @classmethod
    def of(cls, row: SourceRow) -> "TickHistory":
        """Read the history from a source's row."""
        times = (row.previous_mode_since, row.last_tick_at, row.busy_until)
        since = stored_time(row.mode_changed_at)
        return cls(row.schedule_mode, since, row.previous_mode, *map(stored_time, times))

    def settled_until(self, installed: Installed) -> float:
        """Return the time up to which no tick is owed: it is claimed, or older than the install."""
        return max(self.last_tick, installed.since)


class Admission(NamedTuple):
    """What has become of the ticks up to a fire."""

    skips: list[Skip]
    tick: int | None = None  # the one to run


def admit_tick(
    installed: Installed,
    history: TickHistory,
    fired_at: float,
    now: float,
    *,
    lock_held: bool = False,
) -> Admission:
    """Account for every tick up to now: the latest may run, and the others are skips."""
    source = installed.source
    if (schedule := source.timer_schedule) is None:
        return Admission([])
    tick = schedule.latest(now)
    settled = history.settled_until(installed)
    if settled > now + _CLOCK_CORRECTION:
        settled = tick - 1
    if tick <= settled:
        return Admission([])
    skips = unrun_ticks(source, history, settled, tick - 1)
    if reason := _reason_to_skip(source, history, tick, fired_at, now, lock_held):
        return Admission([*skips, Skip(tick, tick, 1, reason)])
    return Admission(skips, tick)


def is_behind(source: Source, tick: int, fired_at: float) -> bool:
    """Whether the fire came so late that the host must just have woken up."""
    return fired_at > tick + source.randomized_delay + _BEHIND


def why_overtaken(source: Source, tick: float, fired_at: float) -> str | None:
    """Say why a tick was missed, if this fire came in time for it."""
    if tick <= fired_at <= latest_fire(source, tick):
        return "its fire came, but was kept waiting until a later tick had come"
    return None


def latest_fire(source: Source, tick: float) -> float:
    """Return the time by which a running timer has fired for this tick."""
    return tick + source.randomized_delay + _TIMER_ACCURACY


def unrun_ticks(source: Source, history: TickHistory, after: float, until: float) -> list[Skip]:
    """List the skips of ticks that had no fire of their own, one stretch for each reason."""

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
    source: Source, history: TickHistory, tick: int, fired_at: float, now: float, lock_held: bool
) -> SkipReason | None:
    if source.blackout and source.blackout.covers(tick) and not _was_paused(history, tick):
        return "blackout"
    if lock_held:
        return "lock_held"
    if history.mode != "scheduled" or _was_paused(history, tick):
        return "paused"
    if tick < history.busy_until <= now:
        was_queued_by_systemd = fired_at - history.busy_until <= _QUEUED_WITHIN
        if was_queued_by_systemd or latest_fire(source, tick) < history.busy_until:
            return "lock_held"
    is_past_grace = fired_at > latest_fire(source, tick) + source.grace
    return "missed" if is_past_grace and not source.catch_up else None


def _was_paused(history: TickHistory, tick: int) -> bool:
    if tick >= history.mode_since:
        return history.mode != "scheduled"
    return history.previous_mode not in (None, "scheduled") and tick >= history.previous_mode_since
