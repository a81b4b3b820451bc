"""A `Schedule` as `OnCalendar=` lines, with a record of what those lines rest on."""

from calendar import isleap
from datetime import UTC, date, datetime, time
from functools import cache
from zlib import crc32

from josh_units.schedule import days as day_rules
from josh_units.schedule import traps
from josh_units.schedule.corrections import corrections
from josh_units.schedule.grid import grid_lines
from josh_units.schedule.lines import Calendar, Line
from josh_units.schedule.notation import dates_text, time_text
from josh_units.schedule.ticks import Days, Schedule, date_of
from josh_units.schedule.zones import offset_at
from josh_units.text.times import DAY, HOUR, MINUTE, YEAR

YEARS_AHEAD = 10


def calendar_for(schedule: Schedule, now: float) -> Calendar:
    # From yesterday, so that the change that the clock is in the middle of is covered.
    return _calendar(schedule, int(now // DAY - 1) * DAY)


def is_current(schedule: Schedule, calendar: Calendar, now: float) -> bool:
    """Whether `install` keeps these lines. Dated ones are renewed once a year has been used up."""
    if _calendar(schedule, calendar.made_at) != calendar:
        return False
    return calendar.good_until is None or now - calendar.made_at < YEAR


@cache
def zone_rules(zone: str, made_at: int) -> str:
    """Return a digest of the zone's offsets from `made_at` on, to notice new tzdata by."""
    rules = (
        offset_at(zone, made_at),
        [tuple(change) for change in traps.changes_ahead(zone, made_at)],
    )
    return f"{crc32(repr(rules).encode()):08x}"


@cache
def _calendar(schedule: Schedule, start: int) -> Calendar:
    rules = zone_rules(schedule.zone, start)
    if schedule.interval:
        return Calendar(tuple(grid_lines(schedule.interval)), start, rules)
    if hourly := _hourly_in_utc(schedule, start):
        return Calendar((hourly,), start, rules)
    years = range(date_of(start).year, date_of(start + DAY).year + YEARS_AHEAD + 1)
    further, is_dated = corrections(schedule, start, years[-1])
    parts = _parts(schedule, start)
    lines = []
    for days, hours, comment in parts:
        dates = dates_text(days, [year for year in years if isleap(year) == days.leap])
        lines.append(Line(f"{dates} {time_text(hours, schedule.minutes)} {schedule.zone}", comment))
    ends = _wrongly_excluded_dates(schedule, start)
    if is_dated or any(days.leap is not None for days, _, _ in parts):
        ends.append(date(years[-1] + 1, 1, 1))
    good_until = int(datetime.combine(min(ends), time(), UTC).timestamp()) if ends else None
    return Calendar((*lines, *further), start, rules, good_until)


def _parts(schedule: Schedule, start: int) -> list[tuple[Days, list[int], str]]:
    """The schedule's dates and hours, cut up so that no line meets one of systemd's traps."""
    repeated = traps.repeated_hours(schedule.zone, start)
    months = {month for month, hour in repeated if hour in schedule.hours}
    members = day_rules.by_number_in(months, schedule.days)
    lone = sorted(traps.lone_hours(schedule.zone, start).intersection(schedule.hours))
    others = [hour for hour in schedule.hours if hour not in lone]
    parts = [(days, others, "") for days in members if others]
    for hour in lone:
        excluded = traps.looping_dates(schedule.zone, start).get(hour, set())
        comment = f"Hour {hour} stands apart: systemd stumbles on the day when the clock skips it."
        for index, days in enumerate(day_rules.without(members, excluded)):
            parts.append((days, [hour], comment if index == 0 and (parts or excluded) else ""))
    return parts


def _wrongly_excluded_dates(schedule: Schedule, start: int) -> list[date]:
    """Return the dates that the lines leave out although the clock does not change then.

    Leaving out a date leaves it out in every year in which it has that weekday.
    """
    looping = traps.looping_dates(schedule.zone, start)
    found = []
    for hour in looping.keys() & schedule.hours:
        excluded = day_rules.on_weekdays_of(looping[hour])
        midnights = schedule._replace(days=excluded, hours=(0,), minutes=(0,))
        dates = map(
            date_of, midnights.local_minutes(start + 2 * DAY, start + traps.CALENDAR_CYCLE - DAY)
        )
        found += [day for day in dates if day not in looping[hour]]
    return found


def _hourly_in_utc(schedule: Schedule, start: int) -> Line | None:
    """Return one line in UTC, which needs no correction, if every hour has the same ticks."""
    is_hourly = len(schedule.hours) == 24 and schedule.days == (Days(),)
    if schedule.zone == "UTC" or not (is_hourly and schedule.follows_wall_clock):
        return None
    offsets = {change.after for change in traps.changes_ahead(schedule.zone, start)}
    offsets.add(offset_at(schedule.zone, start))
    in_utc = {
        frozenset((minute * MINUTE - offset) % HOUR for minute in schedule.minutes)
        for offset in offsets
    }
    if len(in_utc) > 1 or any(offset % MINUTE for offset in offsets):
        return None
    minutes = [seconds // MINUTE for seconds in in_utc.pop()]
    return Line(
        f"*-*-* {time_text(schedule.hours, minutes)} UTC",
        f"The same moments as in {schedule.zone}; in UTC no clock change can lose one.",
    )
