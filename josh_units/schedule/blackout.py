"""`Blackout`: the times in which nothing starts by itself.

It goes by the wall clock, so it covers both passes of a repeated hour. A set of the minutes of
one day is a number, whose bit 0 stands for the minute after midnight.
"""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from josh_units.schedule.ticks import Schedule, date_of
from josh_units.schedule.zones import changes_between, offset_at
from josh_units.text.times import DAY, MINUTE, WEEK, YEAR

Span = tuple[int, int]  # from the first, and up to but not including the second

# How far ahead an end is looked for. A blackout that goes on is looked at again then.
HORIZON = 400 * DAY
_MIN_TICKS_TRIED = 30
_FARTHEST = 150 * YEAR  # for a next tick; thirty leap days lie within it
_MINUTES_A_DAY = DAY // MINUTE


class Blackout(NamedTuple):
    """The times in which nothing starts by itself, as cron patterns and ranges of dates."""

    zone: str
    texts: tuple[str, ...]
    patterns: tuple[Schedule, ...] = ()  # every minute that one of them matches
    ranges: tuple[Span, ...] = ()  # in seconds since 1970 on the zone's clock

    def covers(self, moment: float) -> bool:
        """Whether the moment lies within it."""
        local = int(moment) + offset_at(self.zone, moment)
        is_matched = self._minutes_of_day(local) >> (local % DAY // MINUTE) & 1
        return bool(is_matched) or any(start <= local < end for start, end in self.ranges)

    def end_after(self, moment: float) -> float:
        """Return the first time from `moment` on that it does not cover."""
        free_at = moment
        for start, end in self._spans(int(moment), int(moment) + HORIZON):
            if start > free_at:
                break
            free_at = end
        return free_at

    def start_after(self, moment: float) -> int | None:
        """Return the next time that it covers, if there is one within a week."""
        spans = self._spans(int(moment), int(moment) + WEEK)
        return next((start for start, end in spans if start < end), None)

    def after_free_seconds(self, since: float, seconds: float) -> float:
        """Return the time by which that many seconds outside the blackout have passed."""
        due = since + seconds
        for start, end in self._spans(int(since), int(due) + HORIZON):
            if start >= due:
                break
            due += end - max(start, since)
        return due

    def next_tick(self, schedule: Schedule, after: float) -> int | None:
        """Return the next tick that it does not cover, or None if none was found."""
        tick = schedule.next_after(after)
        return _next_free_tick(self, schedule, tick) if self.covers(tick) else tick

    def _spans(self, start: int, end: int) -> Iterator[Span]:
        """Yield what it covers between two Unix times, in order. Spans may touch, but not overlap.

        An empty one ends each day, so that a caller can stop though nothing more is covered.
        """
        while start < end:
            offset, midnight, stop = _rest_of_day(self.zone, start)
            stop = min(stop, end)
            for first, last in self._spans_of_day(midnight):
                first, last = max(first - offset, start), min(last - offset, stop)
                if first < last:
                    yield first, last
                    start = last
            yield stop, stop
            start = stop

    def _spans_of_day(self, midnight: int) -> list[Span]:
        """Return the wall-clock spans that touch this day, by their starts."""
        spans = [span for span in self.ranges if span[0] < midnight + DAY and span[1] > midnight]
        runs = _runs(self._minutes_of_day(midnight))
        return sorted(spans + [(midnight + start, midnight + end) for start, end in runs])

    def _minutes_of_day(self, local: int) -> int:
        """Return the minutes that the patterns cover on the day of that local time."""
        day, minutes = date_of(local), 0
        for pattern in self.patterns:
            if any(days.matches(day) for days in pattern.days):
                minutes |= _minutes_at(pattern.hours, pattern.minutes)
        return minutes

    def next_chance(self, schedule: Schedule, tick: int) -> int:
        """Return a time after this covered tick, before which it covers every other tick too."""
        offset, midnight, stop = _rest_of_day(self.zone, tick)
        local = tick + offset
        if ends := [end for start, end in self.ranges if start <= local < end]:
            # No clock change is as long as two days, so a long range is passed in one step.
            end = max(ends) - offset
            return max(min(end, stop), end - 2 * DAY)
        covered = self._minutes_of_day(local) >> ((local - midnight) // MINUTE)
        if free := _minutes_of_ticks(schedule, tick) & ~covered:
            lowest_bit = (free & -free).bit_length() - 1
            stop = min(stop, tick + lowest_bit * MINUTE)
        changes = changes_between(schedule.zone, tick, stop)  # the schedule may name its own zone
        return changes[0].at if changes else stop


@lru_cache(maxsize=256)  # many sources may share both, from [defaults]
def _next_free_tick(blackout: Blackout, schedule: Schedule, tick: int) -> int | None:
    """Go a day at a time, and not a tick at a time, since a day may have 1,440."""
    limit, last, tried = tick + HORIZON, tick + _FARTHEST, 0
    while tick < limit or tried < _MIN_TICKS_TRIED:
        if (chance := blackout.next_chance(schedule, tick)) > last:
            break
        if chance - tick > DAY:
            limit = chance + HORIZON  # a range has hidden what the patterns do
        tick, tried = schedule.next_after(chance - 1), tried + 1
        if not blackout.covers(tick):
            return tick
    return None


def _rest_of_day(zone: str, moment: int) -> tuple[int, int, int]:
    """Return the offset, the last local midnight, and the Unix time of the next or of a clock
    change.
    """
    offset = offset_at(zone, moment)
    midnight = moment + offset - (moment + offset) % DAY
    changes = changes_between(zone, moment, moment + DAY)
    return offset, midnight, min([midnight + DAY - offset, *(change.at for change in changes)])


def _minutes_of_ticks(schedule: Schedule, tick: int) -> int:
    """Return the minutes in which a tick may fall, counted from this one, up to a clock change."""
    if schedule.interval:
        return _every(schedule.interval // MINUTE)
    minutes = 0
    for member in schedule.members:
        minutes |= _minutes_at(member.hours, member.minutes)
    of_two_days = minutes | minutes << _MINUTES_A_DAY
    return of_two_days >> ((tick + offset_at(schedule.zone, tick)) % DAY // MINUTE)


@cache
def _minutes_at(hours: tuple[int, ...], minutes: tuple[int, ...]) -> int:
    return sum(1 << (hour * 60 + minute) for hour in hours for minute in minutes)


@cache
def _every(step: int) -> int:
    return sum(1 << minute for minute in range(0, _MINUTES_A_DAY, step))


@cache
def _runs(minutes: int) -> list[Span]:
    """Return the runs of those minutes, in seconds after midnight."""
    runs = re.finditer("1+", f"{minutes:b}"[::-1])
    return [(run.start() * MINUTE, run.end() * MINUTE) for run in runs]
