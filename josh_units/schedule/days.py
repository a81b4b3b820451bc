"""Cron's day rules as sets of `Days`: systemd knows only AND, so OR is one more member."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from datetime import date
from functools import lru_cache

from josh_units.schedule.ticks import MONTHS, WEEKDAYS, Days, month_length

_WORKDAYS = (0, 1, 2, 3, 4)
_MONDAY, _FRIDAY = (0,), (4,)

LAST_WORKDAY = (Days(days=(-1,), weekdays=_WORKDAYS), Days(days=(-3, -2), weekdays=_FRIDAY))

# For a month of the given length: the days of it that match, each with its weekdays.
_MonthRule = Callable[[int], Iterable[tuple[int, tuple[int, ...]]]]


def nth_weekday(weekday: int, nth: int) -> Days:
    """Return the dates of the nth such weekday of a month, as in `5#2`."""
    return Days(days=tuple(range(7 * nth - 6, min(7 * nth, 31) + 1)), weekdays=(weekday,))


def last_weekday(weekday: int) -> Days:
    """Return the dates of the last such weekday of a month, as in `5L`."""
    return Days(days=tuple(range(-7, 0)), weekdays=(weekday,))


def workday_nearest(wanted: int) -> list[Days]:
    """Return the dates of `15W`. It stays in its month; a short month gives its last day."""

    def in_month_of(length: int) -> list[tuple[int, tuple[int, ...]]]:
        day = min(wanted, length)
        for_saturday = (day - 1, _FRIDAY) if day > 1 else (3, _MONDAY)
        for_sunday = (day + 1, _MONDAY) if day < length else (day - 2, _FRIDAY)
        return [(day, _WORKDAYS), for_saturday, for_sunday]

    return _month_by_month(in_month_of)


def intersection(first: Iterable[Days], second: Iterable[Days]) -> list[Days]:
    """Return the dates that are in both sets."""
    others = list(second)
    return [shared for one in first for other in others for shared in _overlap(one, other)]


def by_number_in(months: set[int], members: tuple[Days, ...]) -> tuple[Days, ...]:
    """Return the same dates, with days that count from the end given as numbers in these months."""
    if not any(days.counts_from_end and months.intersection(days.months) for days in members):
        return members
    numbered = Days(tuple(sorted(months)), tuple(range(1, 32)))
    return simplified(intersection(members, [Days(_values_except(MONTHS, months)), numbered]))


def on_weekdays_of(dates: Iterable[date]) -> tuple[Days, ...]:
    """Return these dates, in every year in which they fall on the same weekday."""
    return simplified(Days((day.month,), (day.day,), (day.weekday(),)) for day in sorted(dates))


def without(members: tuple[Days, ...], dates: Iterable[date]) -> tuple[Days, ...]:
    """Remove these dates, in every year in which they fall on the same weekday."""
    for gone in on_weekdays_of(dates):
        rest = [
            Days(_values_except(MONTHS, gone.months)),
            Days(gone.months, weekdays=_values_except(WEEKDAYS, gone.weekdays)),
            gone._replace(days=_values_except(range(1, 32), gone.days)),
        ]
        members = simplified(intersection(members, rest))
    return members


def simplified(members: Iterable[Days]) -> tuple[Days, ...]:
    """Return the same dates in few members, and none at all if no date ever matches."""
    return _simplified(tuple(members))


@lru_cache(maxsize=1024)  # most sources of a host have the same few day rules
def _simplified(members: tuple[Days, ...]) -> tuple[Days, ...]:
    possible = [days for days in members if _can_happen(days)]
    merged = _merge(_merge(_merge(possible, "days"), "weekdays"), "months")
    merged = [days._replace(days=()) if len(days.days) == 31 else days for days in merged]
    merged = list(dict.fromkeys(merged))
    return tuple(
        days
        for days in merged
        if not any(_covers(other, days) for other in merged if other != days)
    )


def _overlap(one: Days, other: Days) -> list[Days]:
    if {one.leap, other.leap} == {True, False}:
        return []
    shared = Days(
        _shared_values(one.months, other.months),
        _shared_values(one.days, other.days) if one.days and other.days else one.days or other.days,
        _shared_values(one.weekdays, other.weekdays),
        other.leap if one.leap is None else one.leap,
    )
    if not (one.days and other.days):
        return [shared]
    if one.counts_from_end == other.counts_from_end:
        return [shared] if shared.days else []

    def in_month_of(length: int) -> list[tuple[int, tuple[int, ...]]]:
        numbers = [
            {day % (length + 1) for day in days.days if day <= length} for days in (one, other)
        ]
        return [(day, shared.weekdays) for day in numbers[0] & numbers[1]]

    return intersection([shared._replace(days=())], _month_by_month(in_month_of))


def _month_by_month(rule: _MonthRule) -> list[Days]:
    """Apply a rule to every month, in leap years and in the others."""
    members = []
    for month in MONTHS:
        in_common, in_leap = (set(rule(_length_of(month, leap))) for leap in (False, True))
        for day, weekdays in sorted(in_common | in_leap):
            is_in_leap = (day, weekdays) in in_leap
            # Only leap years have a 29 February, so that needs no saying.
            is_in_any_year = is_in_leap and (
                (day, weekdays) in in_common or (month, day) == (2, 29)
            )
            leap = None if is_in_any_year else is_in_leap
            members.append(Days((month,), (day,), weekdays, leap))
    return list(simplified(members))


def _merge(members: list[Days], field: str) -> list[Days]:
    """Join the members that differ in this field alone."""
    groups: dict[tuple[object, ...], list[Days]] = defaultdict(list)
    for days in members:
        rest = [value for name, value in days._asdict().items() if name != field]
        groups[*rest, days.counts_from_end, bool(days.days)].append(days)
    merged = []
    for group in groups.values():
        values = tuple(sorted({value for days in group for value in getattr(days, field)}))
        merged.append(Days(**{**group[0]._asdict(), field: values}))
    return merged


def _covers(wide: Days, narrow: Days) -> bool:
    return (
        set(narrow.months) <= set(wide.months)
        and set(narrow.weekdays) <= set(wide.weekdays)
        and (not wide.days or (bool(narrow.days) and set(narrow.days) <= set(wide.days)))
        and wide.leap in (None, narrow.leap)
    )


def _can_happen(days: Days) -> bool:
    longest = max((_length_of(month, days.leap is not False) for month in days.months), default=0)
    return bool(days.weekdays) and min(map(abs, days.days), default=1) <= longest


def _length_of(month: int, leap: bool) -> int:
    return month_length(2024 if leap else 2023, month)


def _shared_values(one: tuple[int, ...], other: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(value for value in one if value in other)


def _values_except(values: Iterable[int], taken: Container[int]) -> tuple[int, ...]:
    return tuple(value for value in values if value not in taken)
