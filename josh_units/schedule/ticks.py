"""The values that are installed with a source: its `Schedule`, and its timer's `Calendar`."""

from collections.abc import Iterable, Iterator
from datetime import date
from heapq import merge
from itertools import count, groupby
from math import floor
from typing import NamedTuple

from josh_units.schedule.zones import changes_between, local_time, offset_at
from josh_units.text.times import DAY, HOUR, MINUTE, WEEK

MONTHS = tuple(range(1, 13))
WEEKDAYS = tuple(range(7))  # Monday is 0, as in `date.weekday()`
DAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")

_EPOCH = date(1970, 1, 1).toordinal()


def round_up(seconds: int, step: int) -> int:
    """Return the first multiple of `step` at or after `seconds`."""
    return seconds + -seconds % step


def date_of(local: int) -> date:
    """Return the date of a local time, which is seconds since 1970 on its zone's clock."""
    return date.fromordinal(_EPOCH + local // DAY)


def month_length(year: int, month: int) -> int:
    """Return the number of days in a month."""
    from calendar import monthrange  # few schedules need it, and every fire would pay

    return monthrange(year, month)[1]


class Days(NamedTuple):
    """The dates that match in every field, which is what one systemd line can say."""

    months: tuple[int, ...] = MONTHS
    days: tuple[int, ...] = ()  # empty for every day; all are negative or none, and -1 is the last
    weekdays: tuple[int, ...] = WEEKDAYS
    leap: bool | None = None  # only in leap years, or only in the others

    def matches(self, day: date) -> bool:
        """Whether the date is one of these."""
        if day.month not in self.months or day.weekday() not in self.weekdays:
            return False
        if self.leap is not None and self.leap != (month_length(day.year, 2) == 29):
            return False
        if self.counts_from_end:
            return day.day - month_length(day.year, day.month) - 1 in self.days
        return not self.days or day.day in self.days

    @property
    def counts_from_end(self) -> bool:
        return bool(self.days) and self.days[0] < 0


class Schedule(NamedTuple):
    """When a source ticks: at these times of these days, or every `interval` seconds.

    One that has `parts`, which are all in its zone, ticks whenever any of them does.
    """

    text: str
    zone: str
    minutes: tuple[int, ...] = ()
    hours: tuple[int, ...] = ()
    days: tuple[Days, ...] = ()
    follows_wall_clock: bool = False
    interval: int = 0
    parts: tuple["Schedule", ...] = ()

    @property
    def members(self) -> tuple["Schedule", ...]:
        """Its parts, or itself if it has none."""
        return self.parts or (self,)

    def has_same_ticks(self, other: "Schedule") -> bool:
        """Whether the two differ in nothing but their spelling and the order of their parts."""
        ours, theirs = (
            {part._replace(text="") for part in schedule.members} for schedule in (self, other)
        )
        return ours == theirs

    def ticks_after(self, moment: float) -> Iterator[int]:
        """Yield every later tick, without end."""
        start = floor(moment) + 1
        if self.parts:
            yield from _each_once(part.ticks_after(moment) for part in self.parts)
        if self.interval:
            yield from count(round_up(start, self.interval), self.interval)
        while True:
            changes = changes_between(self.zone, start, start + WEEK)
            end = changes[0].at if changes else start + WEEK
            yield from self._ticks_at_one_offset(start, end)
            start = end

    def next_after(self, moment: float) -> int:
        """Return the first tick after the moment."""
        return next(self.ticks_after(moment))

    def between(self, start: float, end: float) -> Iterator[int]:
        """Yield the ticks after `start`, up to and including `end`."""
        for tick in self.ticks_after(start):
            if tick > end:
                return
            yield tick

    def latest(self, moment: float) -> int:
        """Return the last tick at or before `moment`."""
        reach = MINUTE
        while (tick := max(self.between(moment - reach, moment), default=None)) is None:
            reach *= 4
        return tick

    def local_minutes(self, start: int, end: int) -> Iterator[int]:
        """Yield the local times that match, from `start` and before `end`."""
        if self.parts:
            yield from _each_once(part.local_minutes(start, end) for part in self.parts)
            return
        for midnight in range(start - start % DAY, end, DAY):
            day = date_of(midnight)
            if not any(days.matches(day) for days in self.days):
                continue
            for hour in self.hours:
                hour_start = midnight + hour * HOUR
                if start - HOUR < hour_start < end:
                    times = (hour_start + minute * MINUTE for minute in self.minutes)
                    yield from (local for local in times if start <= local < end)

    def iso(self, moment: float) -> str:
        """Format a moment as ISO 8601 on this schedule's clock, with the offset."""
        return local_time(self.zone, moment).isoformat()

    def _ticks_at_one_offset(self, start: int, end: int) -> Iterator[int]:
        """Yield the ticks from `start` and before `end`, between which no clock change lies."""
        offset = offset_at(self.zone, start)
        first_local = start + offset
        if not self.follows_wall_clock:
            for change in changes_between(self.zone, start - DAY, start):
                if not change.is_gap:
                    first_local = max(first_local, change.local_span[1])  # only the first pass
                elif change.at == start and list(self.local_minutes(*change.local_span)):
                    yield start  # once for all that the gap swallowed
                    first_local += 1
        for local in self.local_minutes(first_local, end + offset):
            yield local - offset


def _each_once(streams: Iterable[Iterator[int]]) -> Iterator[int]:
    """Merge rising streams of times."""
    return (time for time, _ in groupby(merge(*streams)))


class Line(NamedTuple):
    """The value of one `OnCalendar=`, and why it is there if that is not plain."""

    text: str
    comment: str = ""


class Calendar(NamedTuple):
    """A timer's lines and what they rest on."""

    lines: tuple[Line, ...]
    made_at: int
    zone_rules: str  # a digest of the zone's offsets from `made_at` on
    good_until: int | None = None  # None when the lines hold for good
