"""How close together two fires of a timer can come, which bounds its random delay."""

from functools import cache
from itertools import pairwise

from josh_units.schedule.grid import wake_interval
from josh_units.schedule.ticks import Schedule
from josh_units.schedule.zones import changes_between
from josh_units.times import DAY, HOUR, MINUTE, YEAR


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
    shortest = min([up_to, *(later - earlier for earlier, later in pairwise(times))])
    if shortest <= MINUTE:
        return shortest
    end = start + 10 * YEAR
    spread = times[-1] - times[0]
    if DAY - spread < shortest:
        midnights = schedule._replace(hours=(0,), minutes=(0,)).walls(start, end)
        shortest = min([shortest, *(b - a - spread for a, b in pairwise(midnights))])
    for change in _changes(schedule.zone, start, end):
        near = schedule.between(change - shortest, change + shortest)
        shortest = min([shortest, *(later - earlier for earlier, later in pairwise(near))])
    return shortest


@cache
def _changes(zone: str, start: int, end: int) -> list[int]:
    return [change.at for change in changes_between(zone, start, end)]
