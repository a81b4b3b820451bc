"""Where systemd's search for a line's next time goes wrong near a clock change.

It enters a month, a day and an hour at their start and lets mktime() settle what that means.
Each function here names the dates or hours on which that misleads it.
"""

from datetime import date
from functools import cache

from josh_units.schedule.ticks import date_of, round_up
from josh_units.schedule.zones import Change, changes_between, local_time
from josh_units.text.times import DAY, HOUR, YEAR

# Within 28 years every date falls on every weekday, so a rule that holds so long holds for good.
CALENDAR_CYCLE = 28 * YEAR


@cache
def changes_ahead(zone: str, start: int) -> list[Change]:
    return changes_between(zone, start, start + CALENDAR_CYCLE)


@cache
def is_ordinary_gap(zone: str, change: Change) -> bool:
    """Whether the clock skips one whole hour, from standard time into summer time.

    Dublin's gap is not ordinary, because its winter counts as its DST.
    """
    is_whole_hour = change.after - change.before == HOUR and change.local_span[0] % HOUR == 0
    return is_whole_hour and _dst_flags(zone, change) == (False, True)


def unsafe_until(zone: str, change: Change) -> int:
    """Return the local time up to which systemd can lose fires after a change.

    The rest of an hour or day whose start was skipped can be lost as well.
    """
    first, end = change.local_span
    skips_midnight = change.is_gap and round_up(first, DAY) < end
    if skips_midnight and not is_ordinary_gap(zone, change):
        return round_up(end, DAY)
    return round_up(end, HOUR)


@cache
def hours_near_changes(zone: str, start: int) -> frozenset[int]:
    """Return the hours of the day in which a schedule can meet a trap."""
    return frozenset(
        local % DAY // HOUR
        for change in changes_ahead(zone, start)
        for local in _hour_starts(change.local_span[0] - HOUR, unsafe_until(zone, change))
    )


@cache
def lone_hours(zone: str, start: int) -> frozenset[int]:
    """Hours that, when skipped, make systemd give up the rest of their line for that day."""
    return frozenset(
        local % DAY // HOUR
        for change in changes_ahead(zone, start)
        if change.is_gap and not is_ordinary_gap(zone, change)
        for local in _hour_starts(*change.local_span)
    )


def looping_hours(change: Change) -> range:
    """Wall-clock hours in which the search never ends: of a gap into a later hour's middle."""
    first, end = change.local_span
    if change.is_gap and end % HOUR:
        return _hour_starts(first, end - end % HOUR)
    return range(0)


@cache
def looping_dates(zone: str, start: int) -> dict[int, set[date]]:
    """For an hour of the day, the dates on which no zoned line may name it."""
    dates: dict[int, set[date]] = {}
    for change in changes_ahead(zone, start):
        for local in looping_hours(change):
            dates.setdefault(local % DAY // HOUR, set()).add(date_of(local))
    return dates


@cache
def repeated_hours(zone: str, start: int) -> frozenset[tuple[int, int]]:
    """Months and hours in which a `~` day can land on the second pass of a repeated time."""
    return frozenset(
        (date_of(local).month, local % DAY // HOUR)
        for change in changes_ahead(zone, start)
        if not change.is_gap
        for local in _hour_starts(*change.local_span)
    )


@cache
def hides_first_pass(zone: str, change: Change) -> bool:
    """Whether systemd can land on the second pass of a repeated time, and overlook the first.

    It does where no DST flag tells the two apart, and where a month starts in that time.
    """
    first, end = change.local_span
    midnight = round_up(first, DAY)
    starts_month = midnight < end and date_of(midnight).day == 1
    return starts_month or len(set(_dst_flags(zone, change))) == 1


def _dst_flags(zone: str, change: Change) -> tuple[bool, ...]:
    return tuple(bool(local_time(zone, moment).dst()) for moment in (change.at - 1, change.at))


def _hour_starts(first: int, end: int) -> range:
    return range(first - first % HOUR, end, HOUR)
