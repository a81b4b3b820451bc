"""The lines for `every`: a fixed grid in UTC, counted from the start of 1970."""

from collections import defaultdict
from math import gcd

from josh_units.schedule.lines import Line
from josh_units.schedule.notation import dates_text, times_of_day
from josh_units.schedule.ticks import Days, date_of
from josh_units.text.times import DAY, WEEK, duration_text


def wake_interval(interval: int) -> int:
    """The coarsest grid that holds every tick and that a calendar can repeat."""
    return gcd(interval, WEEK)


def grid_lines(interval: int) -> list[Line]:
    wake = wake_interval(interval)
    times_by_weekday: dict[int, list[int]] = defaultdict(list)
    for local in range(0, WEEK, wake):
        times_by_weekday[date_of(local).weekday()].append(local % DAY)
    weekdays_by_time: dict[str, list[int]] = defaultdict(list)
    for weekday, local_times in sorted(times_by_weekday.items()):
        for time in times_of_day(local_times):
            weekdays_by_time[time].append(weekday)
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
