"""A `Schedule` as a timer: its `OnCalendar=` lines, what they rest on, and its shortest gap.

The lines use lists and ranges only, since systemd's `/` steps lose midnights.

In its search for a line's next time, systemd enters a month, a day and an hour at their start and
lets mktime() settle what that means. Near a clock change that misleads it, and it would lose ticks.
`correction_lines` makes up for that.
"""

from calendar import isleap
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from itertools import pairwise
from math import gcd
from zlib import crc32

from josh_units.schedule import days as day_rules
from josh_units.schedule.ticks import (
    DAY_NAMES,
    MONTHS,
    WEEKDAYS,
    Calendar,
    Days,
    Line,
    Schedule,
    date_of,
    round_up,
)
from josh_units.schedule.zones import Change, changes_between, local_time, offset_at
from josh_units.text.times import DAY, HOUR, MINUTE, WEEK, YEAR, duration_text

YEARS_AHEAD = 10


def calendar_for(schedule: Schedule, now: float) -> Calendar:
    """Return the timer's `OnCalendar=` lines for a schedule, from now on."""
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
        [tuple(change) for change in changes_ahead(zone, made_at)],
    )
    return f"{crc32(repr(rules).encode()):08x}"


@cache
def _calendar(schedule: Schedule, start: int) -> Calendar:
    rules = zone_rules(schedule.zone, start)
    if schedule.interval:
        return Calendar(tuple(grid_lines(schedule.interval)), start, rules)
    if schedule.parts:
        return _calendar_of_union(schedule, start)
    if hourly := _hourly_in_utc(schedule, start):
        return Calendar((hourly,), start, rules)
    years = _years(start)
    further, is_dated = correction_lines(schedule, start, years[-1])
    parts = _parts(schedule, start)
    lines = []
    for days, hours, comment in parts:
        dates = dates_text(days, [year for year in years if isleap(year) == days.leap])
        lines.append(Line(f"{dates} {time_text(hours, schedule.minutes)} {schedule.zone}", comment))
    ends = _wrongly_excluded_dates(schedule, start)
    if is_dated or any(days.leap is not None for days, _, _ in parts):
        ends.append(date(years[-1] + 1, 1, 1))
    return Calendar((*lines, *further), start, rules, _midnight(min(ends)) if ends else None)


def _calendar_of_union(schedule: Schedule, start: int) -> Calendar:
    """Return the lines of all its parts. systemd fires once at a moment that several lines name."""
    calendars, last_year = [_calendar(part, start) for part in schedule.parts], _years(start)[-1]
    further, is_dated = correction_lines(schedule, start, last_year)
    lines: dict[str, Line] = {}
    for line in (*(line for calendar in calendars for line in calendar.lines), *further):
        lines.setdefault(line.text, line)
    ends = [calendar.good_until for calendar in calendars if calendar.good_until]
    ends += [_midnight(date(last_year + 1, 1, 1))] if is_dated else []
    return calendars[0]._replace(lines=tuple(lines.values()), good_until=min(ends, default=None))


def _years(start: int) -> range:
    """Return the years for which dated lines are written."""
    return range(date_of(start).year, date_of(start + DAY).year + YEARS_AHEAD + 1)


def _midnight(day: date) -> int:
    return int(datetime.combine(day, time(), UTC).timestamp())


def _parts(schedule: Schedule, start: int) -> list[tuple[Days, list[int], str]]:
    """Split the dates and hours so that no line meets one of systemd's faults at a change."""
    repeated = repeated_hours(schedule.zone, start)
    months = {month for month, hour in repeated if hour in schedule.hours}
    members = day_rules.by_number_in(months, schedule.days)
    lone = sorted(isolated_hours(schedule.zone, start).intersection(schedule.hours))
    others = [hour for hour in schedule.hours if hour not in lone]
    parts = [(days, others, "") for days in members if others]
    for hour in lone:
        excluded = looping_dates(schedule.zone, start).get(hour, set())
        comment = f"Hour {hour} stands apart: systemd stumbles on the day when the clock skips it."
        for index, days in enumerate(day_rules.without(members, excluded)):
            parts.append((days, [hour], comment if index == 0 and (parts or excluded) else ""))
    return parts


def _wrongly_excluded_dates(schedule: Schedule, start: int) -> list[date]:
    """Return the dates that the lines leave out although the clock does not change then.

    Leaving out a date leaves it out in every year in which it has that weekday.
    """
    looping = looping_dates(schedule.zone, start)
    found = []
    for hour in looping.keys() & schedule.hours:
        excluded = day_rules.on_weekdays_of(looping[hour])
        midnights = schedule._replace(days=excluded, hours=(0,), minutes=(0,))
        dates = map(
            date_of,
            midnights.local_minutes(start + 2 * DAY, start + CALENDAR_CYCLE - DAY),
        )
        found += [day for day in dates if day not in looping[hour]]
    return found


def _hourly_in_utc(schedule: Schedule, start: int) -> Line | None:
    """Return one line in UTC, which needs no correction, if every hour has the same ticks."""
    is_hourly = len(schedule.hours) == 24 and schedule.days == (Days(),)
    if schedule.zone == "UTC" or not (is_hourly and schedule.follows_wall_clock):
        return None
    offsets = {change.after for change in changes_ahead(schedule.zone, start)}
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


def wake_interval(interval: int) -> int:
    """Return the coarsest grid that holds every tick and that a calendar can repeat."""
    return gcd(interval, WEEK)


def grid_lines(interval: int) -> list[Line]:
    """Return the lines for `every`, which are a fixed grid in UTC, counted from 1970."""
    wake = wake_interval(interval)
    times_by_weekday: dict[int, list[int]] = defaultdict(list)
    for local in range(0, WEEK, wake):
        times_by_weekday[date_of(local).weekday()].append(local % DAY)
    weekdays_by_time: dict[str, list[int]] = defaultdict(list)
    for weekday, local_times in sorted(times_by_weekday.items()):
        for times in times_of_day(local_times):
            weekdays_by_time[times].append(weekday)
    comment = (
        f"No calendar repeats every {duration_text(interval)}, so the timer wakes every "
        f"{duration_text(wake)} and the runner picks out the ticks."
    )
    return [
        Line(
            f"{dates_text(Days(weekdays=tuple(weekdays)))} {time} UTC",
            comment if wake != interval and index == 0 else "",
        )
        for index, (time, weekdays) in enumerate(weekdays_by_time.items())
    ]


def shortest_gap(schedule: Schedule, now: float, *, up_to: int) -> int:
    """Return the shortest time between two fires, or `up_to` if none is shorter."""
    if schedule.interval:
        return min(wake_interval(schedule.interval), up_to)
    start = int(now // DAY) * DAY
    shortest = min(_shortest_gap(member, start, up_to) for member in schedule.members)
    return _shortest_gap_of_union(schedule, start, shortest) if schedule.parts else shortest


@cache
def _shortest_gap_of_union(schedule: Schedule, start: int, shortest: int) -> int:
    """Look at each kind of day once, a kind being the parts that match on it."""
    if shortest <= MINUTE:
        return shortest
    end = start + 10 * YEAR
    times_by_kind: dict[tuple[bool, ...], list[int]] = {}
    last_before = start - shortest
    for midnight in range(start, end, DAY):
        day = date_of(midnight)
        kind = tuple(any(days.matches(day) for days in part.days) for part in schedule.parts)
        if kind not in times_by_kind:
            times = [local - midnight for local in schedule.local_minutes(midnight, midnight + DAY)]
            times_by_kind[kind] = times
            shortest = min([shortest, *(later - earlier for earlier, later in pairwise(times))])
        if times := times_by_kind[kind]:
            shortest = min(shortest, midnight + times[0] - last_before)
            last_before = midnight + times[-1]
    return _shortest_gap_near(_changes(schedule.zone, start, end), schedule, shortest)


@cache
def _shortest_gap(schedule: Schedule, start: int, up_to: int) -> int:
    times = [
        hour * HOUR + minute * MINUTE for hour in schedule.hours for minute in schedule.minutes
    ]
    within_day = [later - earlier for earlier, later in pairwise(times)]
    shortest = min([up_to, *within_day])
    if shortest <= MINUTE:
        return shortest
    end = start + 10 * YEAR
    spread = times[-1] - times[0]
    closest = min([DAY - spread, *within_day])
    if DAY - spread < shortest:
        midnights = schedule._replace(hours=(0,), minutes=(0,)).local_minutes(start, end)
        shortest = min([shortest, *(b - a - spread for a, b in pairwise(midnights))])
    changes = _changes(schedule.zone, start, end)
    # A change brings two fires closer by its own size at the most.
    largest = max((abs(change.after - change.before) for change in changes), default=0)
    if closest - largest >= shortest:
        return shortest
    return _shortest_gap_near(changes, schedule, shortest)


def _shortest_gap_near(changes: list[Change], schedule: Schedule, shortest: int) -> int:
    for change in changes:
        near = schedule.between(change.at - shortest, change.at + shortest)
        shortest = min([shortest, *(later - earlier for earlier, later in pairwise(near))])
    return shortest


@cache
def _changes(zone: str, start: int, end: int) -> list[Change]:
    return changes_between(zone, start, end)


def consecutive_ranges(values: Iterable[int]) -> list[tuple[int, int]]:
    """Return the first and last of each stretch of three or more; any other value twice."""
    runs: list[list[int]] = []
    for value in sorted(values):
        if runs and value == runs[-1][-1] + 1:
            runs[-1].append(value)
        else:
            runs.append([value])
    ranges = []
    for run in runs:
        if len(run) > 2:
            ranges.append((run[0], run[-1]))
        else:
            ranges += [(value, value) for value in run]
    return ranges


def dates_text(days: Days, years: Sequence[int] = ()) -> str:
    """Format dates as systemd reads them, such as `Mon..Fri *-*-01`."""
    months = "*" if days.months == MONTHS else _numbers(days.months)
    separator = "~" if days.days and days.days[0] < 0 else "-"
    dates = f"{_numbers(years) or '*'}-{months}{separator}{_numbers(map(abs, days.days)) or '*'}"
    if days.weekdays == WEEKDAYS:
        return dates
    names = (
        "..".join(DAY_NAMES[weekday][:3] for weekday in sorted(set(run)))
        for run in consecutive_ranges(days.weekdays)
    )
    return f"{','.join(names)} {dates}"


def time_text(hours: Sequence[int], minutes: Sequence[int]) -> str:
    """Format a time as systemd reads it, such as `08..17:00,30:00`."""
    hour = "*" if len(hours) == 24 else _numbers(hours)
    minute = "*" if len(minutes) == 60 else _numbers(minutes)
    return f"{hour}:{minute}:00"


def times_of_day(local_times: Iterable[int]) -> tuple[str, ...]:
    """Spell a set of times within one day, with one text for the hours that share minutes."""
    minutes_by_hour: dict[int, list[int]] = defaultdict(list)
    odd_seconds = []
    for local in sorted(local_times):
        hour, minute, second = local % DAY // HOUR, local % HOUR // MINUTE, local % MINUTE
        if second:
            odd_seconds.append(f"{hour:02}:{minute:02}:{second:02}")
        else:
            minutes_by_hour[hour].append(minute)
    hours_by_minutes: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for hour, minutes in minutes_by_hour.items():
        hours_by_minutes[tuple(minutes)].append(hour)
    whole = (time_text(hours, minutes) for minutes, hours in hours_by_minutes.items())
    return (*whole, *odd_seconds)


def _numbers(values: Iterable[int]) -> str:
    return ",".join(
        f"{first:02}" if first == last else f"{first:02}..{last:02}"
        for first, last in consecutive_ranges(values)
    )


# Within 28 years every date falls on every weekday, so a rule that holds so long holds for good.
CALENDAR_CYCLE = 28 * YEAR

_GAP = "The clock jumps forward here, and systemd alone would lose a fire that cron makes."
_REPEAT = "The clock goes back here: cron runs through the repeated time, and systemd would not."
_LATER = "After a fire just before the clock jumps, systemd would overlook the next one."

_TimesByDate = dict[date, tuple[str, ...]]


@cache
def changes_ahead(zone: str, start: int) -> list[Change]:
    """Return the zone's clock changes in the 28 years from `start`."""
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
def isolated_hours(zone: str, start: int) -> frozenset[int]:
    """Return the hours that, when skipped, make systemd give up their line for that day."""
    return frozenset(
        local % DAY // HOUR
        for change in changes_ahead(zone, start)
        if change.is_gap and not is_ordinary_gap(zone, change)
        for local in _hour_starts(*change.local_span)
    )


def looping_hours(change: Change) -> range:
    """Return the hours in which the search never ends: of a gap into a later hour's middle."""
    first, end = change.local_span
    if change.is_gap and end % HOUR:
        return _hour_starts(first, end - end % HOUR)
    return range(0)


@cache
def looping_dates(zone: str, start: int) -> dict[int, set[date]]:
    """Return for each hour of the day the dates on which no zoned line may name it."""
    dates: dict[int, set[date]] = {}
    for change in changes_ahead(zone, start):
        for local in looping_hours(change):
            dates.setdefault(local % DAY // HOUR, set()).add(date_of(local))
    return dates


@cache
def repeated_hours(zone: str, start: int) -> frozenset[tuple[int, int]]:
    """Return the months and hours in which a `~` day can land on a repeated time."""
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


def correction_lines(schedule: Schedule, start: int, last_year: int) -> tuple[list[Line], bool]:
    """Return the correcting lines, and whether they are complete only through `last_year`.

    A union needs only those for a tick that one part's fire makes systemd overlook in another.
    """
    lines: list[Line] = []
    is_dated = False
    near_changes = hours_near_changes(schedule.zone, start)
    if all(near_changes.isdisjoint(member.hours) for member in schedule.members):
        return lines, is_dated
    at_changes = [] if schedule.parts else [(_lost_at_gap, _GAP), (_lost_at_repeat, _REPEAT)]
    for lost_at, comment in (*at_changes, (_lost_later, _LATER)):
        lost = [
            (tick, change)
            for change in changes_ahead(schedule.zone, start)
            for tick in lost_at(schedule, change)
        ]
        if not lost:
            continue
        # Only UTC can name a second pass, or a time in an hour whose start was skipped.
        is_zoned = lost_at is _lost_at_gap and all(
            change.local_span[1] % HOUR == 0 for _, change in lost
        )
        local_times = [tick + change.after if is_zoned else tick for tick, change in lost]
        texts = _yearly_lines(_by_date(local_times), schedule.zone if is_zoned else "UTC", start)
        if texts is None:
            dated = _by_date([tick for tick, _ in lost])
            is_dated = is_dated or max(dated).year > last_year
            texts = [
                f"{day} {time} UTC"
                for day, times in dated.items()
                if day.year <= last_year
                for time in times
            ]
        lines += [Line(text, comment if index == 0 else "") for index, text in enumerate(texts)]
    return lines, is_dated


def _lost_at_gap(schedule: Schedule, change: Change) -> list[int]:
    if not change.is_gap:
        return []
    first, end = change.local_span
    after_gap = set(schedule.local_minutes(end, unsafe_until(schedule.zone, change)))
    skips_a_tick = bool(list(schedule.local_minutes(first, end)))
    ticks_at_end = bool(list(schedule.local_minutes(end, end + 1)))
    if skips_a_tick and not ticks_at_end and not schedule.follows_wall_clock:
        after_gap.add(end)  # cron fires once for all that the gap skipped
    before_gap = schedule.local_minutes(min(looping_hours(change), default=first), first)
    return [local - change.before for local in before_gap] + [
        local - change.after for local in sorted(after_gap)
    ]


def _lost_at_repeat(schedule: Schedule, change: Change) -> list[int]:
    if change.is_gap:
        return []
    offsets = [change.before] if hides_first_pass(schedule.zone, change) else []
    if schedule.follows_wall_clock:
        offsets.append(change.after)
    return [
        local - offset for offset in offsets for local in schedule.local_minutes(*change.local_span)
    ]


def _lost_later(schedule: Schedule, change: Change) -> list[int]:
    """Return the tick after an odd gap, if a fire just before the gap makes systemd miss it."""
    if not change.is_gap or is_ordinary_gap(schedule.zone, change):
        return []
    if not list(schedule.local_minutes(change.local_span[0] - HOUR, change.local_span[0])):
        return []
    tick = schedule.next_after(change.at - 1)
    return [tick] if changes_between(schedule.zone, change.at, tick) else []


def _by_date(local_times: list[int]) -> _TimesByDate:
    grouped: dict[date, list[int]] = defaultdict(list)
    for local in local_times:
        grouped[date_of(local)].append(local % DAY)
    return {day: times_of_day(times) for day, times in grouped.items()}


def _yearly_lines(needed: _TimesByDate, zone: str, start: int) -> list[str] | None:
    """Lines by weekday and day of the month, if those fire on the needed dates and no others."""
    rules: dict[tuple[int, int, tuple[str, ...]], set[int]] = defaultdict(set)
    for day, times in needed.items():
        rules[day.month, day.weekday(), times].add(day.day)
    texts = []
    for (month, weekday, times), numbers in sorted(rules.items()):
        days = Days((month,), tuple(sorted(numbers)), (weekday,))
        if any(needed.get(day) != times for day in _dates_in_cycle(days, start)):
            return None
        texts += [f"{dates_text(days)} {time} {zone}" for time in times]
    return texts


@cache
def _dates_in_cycle(days: Days, start: int) -> list[date]:
    # The margin keeps a change that lies just outside the cycle from counting against a rule.
    first, last = date_of(start + 2 * DAY), date_of(start + CALENDAR_CYCLE - DAY)
    candidates = (
        date(year, days.months[0], 1) + timedelta(number - 1)
        for year in range(first.year, last.year + 1)
        for number in days.days
    )
    return [day for day in candidates if first <= day < last and days.matches(day)]
