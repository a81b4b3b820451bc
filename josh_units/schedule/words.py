"""A schedule, and what it does at a clock change, in plain words."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from josh_units.schedule.calendar import consecutive_ranges
from josh_units.schedule.parse import MONTH_NAMES
from josh_units.schedule.ticks import DAY_NAMES, MONTHS, WEEKDAYS, Days, Schedule, date_of
from josh_units.schedule.zones import Change, changes_between
from josh_units.text.times import DAY, HOUR, MINUTE, YEAR
from josh_units.text.wording import listed, ordinal

_MOST_TIMES_LISTED = 6
_WEEKS = {
    **{
        tuple(range(7 * index + 1, min(7 * index + 8, 32))): word
        for index, word in enumerate(("first", "second", "third", "fourth", "fifth"))
    },
    tuple(range(-7, 0)): "last",
}


def in_words(schedule: Schedule) -> str:
    """Describe a schedule, such as "At 06:00 every day, UTC"."""
    if schedule.interval:
        return f"{schedule.text.capitalize()}, on a fixed grid in UTC"
    first, *others = (f"{_times(member)} {days_in_words(member)}" for member in schedule.members)
    also = "".join(f"; and {words[0].lower()}{words[1:]}" for words in others)
    return f"{first}{also}, {schedule.zone}"


def days_in_words(schedule: Schedule) -> str:
    """Describe the days on which a schedule ticks."""
    return ", and ".join(_days(days) for days in schedule.days)


def clock_changes_in_words(schedule: Schedule, now: float) -> list[str]:
    """Return one sentence for each change of the coming year."""
    return [
        f"{date_of(change.at + change.before)}, {_clock(change.at + change.before)} becomes "
        f"{_clock(change.at + change.after)}: {_effect(schedule, change)}"
        for change in changes_between(schedule.zone, int(now), int(now) + YEAR)
    ]


def _effect(schedule: Schedule, change: Change) -> str:
    local_times = list(schedule.local_minutes(*change.local_span))
    if not local_times:
        return "no fire is affected"
    times = _clock(local_times[0]) + (
        f" to {_clock(local_times[-1])}" if len(local_times) > 1 else ""
    )
    if change.is_gap and schedule.follows_wall_clock:
        return f"no fire for {times}, which the clock skips"
    if change.is_gap:
        return f"one fire at {_clock(change.local_span[1])}, in place of {times}"
    if schedule.follows_wall_clock:
        return f"fires on both passes of {times}"
    return f"fires on the first pass of {times} only"


def _times(schedule: Schedule) -> str:
    """Describe the times of day: by their step if they have one, or else field by field."""
    minutes, hours = schedule.minutes, schedule.hours
    times = [hour * HOUR + minute * MINUTE for hour in hours for minute in minutes]
    first, step = times[0], _step(times)
    if step and step * len(times) == DAY and (len(times) > 2 or first == 0):
        if 0 < first < HOUR and step % HOUR == 0:
            return f"{_every(step)} at minute {minutes[0]},"
        return f"{_every(step)} from {_clock(first)}," if first else f"{_every(step)},"
    if len(times) <= _MOST_TIMES_LISTED:
        return "At " + listed([_clock(time) for time in times])
    if step:
        return f"{_every(step)} from {_clock(first)} to {_clock(times[-1])},"
    step = _step(minutes)
    is_even = len(minutes) > 2 and step * len(minutes) == 60 and minutes[0] == 0
    often = _every(step * MINUTE) if is_even else f"At minute {_ranges(minutes, str)}"
    return f"{often} of {_hours(hours)},"


def _hours(hours: Sequence[int]) -> str:
    step = _step(hours)
    if len(hours) <= 2 or step * len(hours) != 24:
        return f"hour {_ranges(hours, str)}"
    every = "every hour" if step == 1 else f"every {ordinal(step)} hour"
    return f"{every} from hour {hours[0]}" if hours[0] else every


def _step(values: Sequence[int]) -> int:
    """Return the gap between the values if it is always the same, and otherwise 0."""
    gaps = {later - earlier for earlier, later in pairwise(values)}
    return gaps.pop() if len(gaps) == 1 else 0


def _every(seconds: int) -> str:
    size, unit = (MINUTE, "minute") if seconds % HOUR else (HOUR, "hour")
    return f"Every {unit}" if seconds == size else f"Every {seconds // size} {unit}s"


def _days(days: Days) -> str:
    weekdays = _ranges(days.weekdays, lambda day: DAY_NAMES[day], "or" if days.days else "and")
    months = _ranges(days.months, lambda month: MONTH_NAMES[month - 1])
    if days.leap is not None:
        months += " in leap years" if days.leap else " outside leap years"
    if not days.days:
        which = "every day" if days.weekdays == WEEKDAYS else f"on {weekdays}"
        return which if days.months == MONTHS else f"{which} in {months}"
    of = "of the month" if days.months == MONTHS else f"of {months}"
    if days.days in _WEEKS and len(days.weekdays) == 1:
        return f"on the {_WEEKS[days.days]} {weekdays} {of}"
    if days.days == (-1,):
        which = "the last day"
    else:
        which = f"day {_ranges([abs(day) for day in days.days], str)}"
        which += " from the end" if days.days[0] < 0 else ""
    return f"on {which} {of}" + ("" if days.weekdays == WEEKDAYS else f" if it is a {weekdays}")


def _ranges(values: Sequence[int], name: Callable[[int], str], last: str = "and") -> str:
    parts = [
        name(a) if a == b else f"{name(a)} to {name(b)}" for a, b in consecutive_ranges(values)
    ]
    return listed(parts, last)


def _clock(local: int) -> str:
    return f"{local % DAY // HOUR:02}:{local % HOUR // MINUTE:02}"
