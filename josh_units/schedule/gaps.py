"""How close together two fires of a timer can come, which bounds its random delay."""

from functools import cache
from itertools import pairwise

from josh_units.schedule.grid import wake_interval
from josh_units.schedule.ticks import Schedule
from josh_units.schedule.zones import Change, changes_between
from josh_units.text.times import DAY, HOUR, MINUTE, YEAR


def shortest_gap(schedule: Schedule, now: float, *, up_to: int) -> int:
    """The shortest time between two fires, or `up_to` if none is shorter."""
    if schedule.interval:
        return min(wake_interval(schedule.interval), up_to)
    return _shortest_gap(schedule, int(now // DAY) * DAY, up_to)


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
    for change in changes:
        near = schedule.between(change.at - shortest, change.at + shortest)
        shortest = min([shortest, *(later - earlier for earlier, later in pairwise(near))])
    return shortest


@cache
def _changes(zone: str, start: int, end: int) -> list[Change]:
    return changes_between(zone, start, end)
