"""`Schedule`: the one value from which both ticks and `OnCalendar=` lines come."""

from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

from josh_units.schedule.zones import changes_between, local_time, offset_at
from josh_units.text.times import DAY, HOUR, MINUTE, WEEK

MONTHS = tuple(range(1, 13))
WEEKDAYS = tuple(range(7))  # Monday is 0, as in `date.weekday()`

_EPOCH = date(1970, 1, 1).toordinal()
_MONTH_LENGTHS = (31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)


def is_leap(year: int) -> bool:
    return year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)


def month_length(month: int, leap: bool) -> int:
    return 29 if month == 2 and leap else _MONTH_LENGTHS[month - 1]


def date_of(wall: int) -> date:
    """A wall-clock time is seconds since 1970 on the clock of its zone."""
    return date.fromordinal(_EPOCH + wall // DAY)


class Days(NamedTuple):
    """The dates that match in every field, which is what one systemd line can say."""

    months: tuple[int, ...] = MONTHS
    days: tuple[int, ...] = ()  # empty for every day; -1 is the last of the month
    weekdays: tuple[int, ...] = WEEKDAYS
    leap: bool | None = None  # only in leap years, or only in the others

    def holds(self, day: date) -> bool:
        if day.month not in self.months or day.weekday() not in self.weekdays:
            return False
        leap = is_leap(day.year)
        from_end = day.day - month_length(day.month, leap) - 1
        in_days = not self.days or day.day in self.days or from_end in self.days
        return in_days and self.leap in (None, leap)


class Schedule(NamedTuple):
    """When a source ticks: at these times of these days, or every `interval` seconds."""

    text: str
    zone: str
    minutes: tuple[int, ...] = ()
    hours: tuple[int, ...] = ()
    days: tuple[Days, ...] = ()
    follows_wall_clock: bool = False
    interval: int = 0

    def ticks_after(self, moment: float) -> Iterator[int]:
        """Every later tick, without end."""
        start = int(moment // 1) + 1
        if self.interval:
            yield from range(start + -start % self.interval, 1 << 62, self.interval)
        while True:
            changes = changes_between(self.zone, start, start + WEEK)
            end = changes[0].at if changes else start + WEEK
            yield from self._ticks_at_one_offset(start, end)
            start = end

    def next_after(self, moment: float) -> int:
        return next(self.ticks_after(moment))

    def between(self, start: float, end: float) -> Iterator[int]:
        """The ticks after `start`, up to and including `end`."""
        for tick in self.ticks_after(start):
            if tick > end:
                return
            yield tick

    def latest(self, moment: float) -> int:
        """The last tick at or before `moment`."""
        reach = MINUTE
        while (tick := max(self.between(moment - reach, moment), default=None)) is None:
            reach *= 4
        return tick

    def walls(self, start: int, end: int) -> Iterator[int]:
        """The wall-clock times that match, from `start` and before `end`."""
        for midnight in range(start - start % DAY, end, DAY):
            day = date_of(midnight)
            if not any(days.holds(day) for days in self.days):
                continue
            for hour in self.hours:
                top = midnight + hour * HOUR
                if start - HOUR < top < end:
                    times = (top + minute * MINUTE for minute in self.minutes)
                    yield from (wall for wall in times if start <= wall < end)

    def iso(self, moment: float) -> str:
        """ISO 8601 on this schedule's clock, with the offset."""
        return local_time(self.zone, moment).isoformat()

    def _ticks_at_one_offset(self, start: int, end: int) -> Iterator[int]:
        offset = offset_at(self.zone, start)
        first_wall = start + offset
        if not self.follows_wall_clock:
            for change in changes_between(self.zone, start - DAY, start):
                if not change.is_gap:
                    first_wall = max(first_wall, change.walls[1])  # only the first pass
                elif change.at == start and list(self.walls(*change.walls)):
                    yield start  # once for all that the gap swallowed
                    first_wall += 1
        for wall in self.walls(first_wall, end + offset):
            yield wall - offset
