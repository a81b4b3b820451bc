"""`Blackout`: the times in which nothing starts by itself.

It goes by the wall clock, so it covers both passes of a repeated hour.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from josh_units.schedule.ticks import Schedule, date_of
from josh_units.schedule.zones import changes_between, offset_at
from josh_units.text.times import DAY, HOUR, MINUTE, WEEK

Span = tuple[int, int]  # from the first, and up to but not including the second

# How far ahead an end is looked for. A blackout that goes on is looked at again then.
HORIZON = 400 * DAY
_MIN_TICKS_TRIED = 30


class Blackout(NamedTuple):
    zone: str
    texts: tuple[str, ...]
    patterns: tuple[Schedule, ...] = ()  # every minute that one of them matches
    ranges: tuple[Span, ...] = ()  # in seconds since 1970 on the zone's clock

    def covers(self, moment: float) -> bool:
        local = int(moment) + offset_at(self.zone, moment)
        return any(start <= local < end for start, end in self._spans_of_day(local - local % DAY))

    def end_after(self, moment: float) -> float:
        """The first time from `moment` on that it does not cover."""
        free_at = moment
        for start, end in self._spans(int(moment), int(moment) + HORIZON):
            if start > free_at:
                break
            free_at = end
        return free_at

    def start_after(self, moment: float) -> int | None:
        """The next time that it covers, if there is one within a week."""
        return next((start for start, _ in self._spans(int(moment), int(moment) + WEEK)), None)

    def after_free_seconds(self, since: float, seconds: float) -> float:
        """The time by which that many seconds outside the blackout have passed."""
        due = since + seconds
        for start, end in self._spans(int(since), int(due) + HORIZON):
            if start >= due:
                break
            due += end - max(start, since)
        return due

    def next_tick(self, schedule: Schedule, after: float) -> int | None:
        """The next tick that it does not cover, or None if none was found."""
        moment, tried = after, 0
        while moment < after + HORIZON or tried < _MIN_TICKS_TRIED:
            tick = schedule.next_after(moment)
            if not self.covers(tick):
                return tick
            moment, tried = self.end_after(tick) - 1, tried + 1
        return None

    def _spans(self, start: int, end: int) -> Iterator[Span]:
        """What it covers between two Unix times, in order. Spans may touch, but not overlap."""
        while start < end:
            changes = changes_between(self.zone, start, start + DAY)
            offset = offset_at(self.zone, start)
            midnight = start + offset - (start + offset) % DAY
            stop = min(end, midnight + DAY - offset, *(change.at for change in changes))
            for first, last in self._spans_of_day(midnight):
                first, last = max(first - offset, start), min(last - offset, stop)
                if first < last:
                    yield first, last
                    start = last
            start = stop

    def _spans_of_day(self, midnight: int) -> list[Span]:
        """The wall-clock spans that touch this day, by their starts."""
        day = date_of(midnight)
        spans = [span for span in self.ranges if span[0] < midnight + DAY and span[1] > midnight]
        for pattern in self.patterns:
            if any(days.matches(day) for days in pattern.days):
                times = _times_of_day(pattern.hours, pattern.minutes)
                spans += [(midnight + start, midnight + end) for start, end in times]
        return sorted(spans)


@cache
def _times_of_day(hours: tuple[int, ...], minutes: tuple[int, ...]) -> list[Span]:
    """The runs of matching minutes, in seconds after midnight."""
    spans: list[Span] = []
    for start in (hour * HOUR + minute * MINUTE for hour in hours for minute in minutes):
        first = spans.pop()[0] if spans and spans[-1][1] == start else start
        spans.append((first, start + MINUTE))
    return spans
