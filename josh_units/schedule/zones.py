"""A zone's offsets from UTC, and the moments at which they change."""

from bisect import bisect_left
from datetime import UTC, datetime, tzinfo
from functools import cache
from typing import NamedTuple

from josh_units.text.times import DAY

_BLOCK = 16 * DAY


class Change(NamedTuple):
    """At the moment `at` the offset goes from `before` to `after` seconds east of UTC."""

    at: int
    before: int
    after: int

    @property
    def is_gap(self) -> bool:
        return self.after > self.before

    @property
    def local_span(self) -> tuple[int, int]:
        """The stretch of wall-clock time that is skipped or repeated."""
        return self.at + min(self.before, self.after), self.at + max(self.before, self.after)


@cache
def zone_named(name: str) -> tzinfo:
    """Return the `tzinfo` of a zone."""
    if name == "UTC":
        return UTC
    from zoneinfo import ZoneInfo  # it loads sysconfig, which a fire in UTC can do without

    return ZoneInfo(name)


def local_time(zone: str, moment: float) -> datetime:
    """Return a Unix time as a datetime in the zone."""
    return datetime.fromtimestamp(moment, zone_named(zone))


def offset_at(zone: str, moment: float) -> int:
    """Return the zone's offset at a moment, in seconds east of UTC."""
    offset = local_time(zone, moment).utcoffset()
    return int(offset.total_seconds()) if offset else 0


def changes_between(zone: str, start: int, end: int) -> list[Change]:
    """Return the changes after `start`, up to and including `end`."""
    if zone == "UTC":
        return []
    blocks = range(start // _BLOCK, end // _BLOCK + 1)
    return [
        change
        for block in blocks
        for change in _changes_in_block(zone, block)
        if start < change.at <= end
    ]


@cache
def _changes_in_block(zone: str, block: int) -> list[Change]:
    # zoneinfo lists no transitions, so look once a day: no zone changes twice within one.
    days = range(block * _BLOCK, (block + 1) * _BLOCK + 1, DAY)
    clock = zone_named(zone)
    offsets = [datetime.fromtimestamp(day, clock).utcoffset() for day in days]
    return [
        _change_within(zone, day)
        for day, before, after in zip(days, offsets, offsets[1:], strict=False)
        if before != after
    ]


def _change_within(zone: str, day: int) -> Change:
    """Find the second at which the offset changes, in the 24 hours after `day`."""
    before, seconds = offset_at(zone, day), range(day, day + DAY + 1)
    at = day + bisect_left(seconds, True, key=lambda second: offset_at(zone, second) != before)
    return Change(at, before, offset_at(zone, at))
