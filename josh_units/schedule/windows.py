"""Cutting a range of time into windows, which together cover each instant once. Pure."""

import re
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from itertools import count, islice, pairwise, takewhile
from typing import Literal, NamedTuple

from josh_units.errors import BadInput
from josh_units.schedule.ticks import month_length
from josh_units.schedule.zones import local_time, zone_named
from josh_units.text.times import DAY, HOUR
from josh_units.text.wording import quoted

MAX_WINDOWS = 50_000

Window = tuple[int, int]  # Unix times: from the first, and up to but not including the second
Unit = Literal["h", "d", "w", "mo"]

_UNITS: dict[str, Unit] = {
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), "h"),
    **dict.fromkeys(("d", "day", "days"), "d"),
    **dict.fromkeys(("w", "week", "weeks"), "w"),
    **dict.fromkeys(("mo", "mon", "month", "months"), "mo"),
}
_SECONDS: dict[Unit, float] = {"h": HOUR, "d": DAY, "w": 7 * DAY, "mo": 30.44 * DAY}
_DAYS_FROM_TODAY = {"yesterday": -1, "today": 0, "tomorrow": 1}
_YEARS = range(1000, 9000)


class Step(NamedTuple):
    """The length of a window. Hours are elapsed time; the other units follow the local calendar."""

    size: int
    unit: Unit

    def __str__(self) -> str:
        return f"{self.size}{self.unit}"


def read_step(text: str) -> Step:
    """Read a step such as `6h` or `1mo`. Raises `BadInput`."""
    found = re.fullmatch(r"([0-9]{1,3})? ?([a-z]+)", text.strip().lower())
    if not found or found[2] not in _UNITS or int(found[1] or 1) == 0:
        hint = 'Give 1 to 999 hours, days, weeks or months, like "6h", "1d", "2w" or "1mo".'
        raise BadInput(f"{quoted(text)} is not a step", hint)
    return Step(int(found[1] or 1), _UNITS[found[2]])


def read_bound(text: str, zone: str) -> datetime:
    """Read a date or a time on the zone's clock, unless it gives its own offset."""
    try:
        time = datetime.fromisoformat(text.strip())
    except ValueError:
        time = None
    if time is None or time.year not in _YEARS:
        hint = "Write it like 2024-03-01 or 2024-03-01T06:00."
        raise BadInput(f"{quoted(text)} is not a date or a time", hint)
    time = time.replace(microsecond=0)
    return (
        time.astimezone(zone_named(zone)) if time.tzinfo else time.replace(tzinfo=zone_named(zone))
    )


def with_day_spelt_out(text: str, zone: str, now: float) -> str:
    """Return the date that a word such as `yesterday` stands for, or else the text as it is."""
    if (days := _DAYS_FROM_TODAY.get(text.strip().lower())) is None:
        return text
    return (local_time(zone, now).date() + timedelta(days)).isoformat()


def last_whole_step(start: datetime, step: Step, now: float) -> str:
    """Return the end of the last window that has ended, as a bound. Raises if none has."""
    bounds = takewhile(lambda bound: bound <= now, _later_bounds(start, step))
    if not (last := max(islice(bounds, MAX_WINDOWS + 2), default=None)):
        hint = "Start earlier, or give a shorter --step."
        raise BadInput(f"the first window of {step} has not ended yet", hint)
    end = datetime.fromtimestamp(last, start.tzinfo)
    return (
        end.isoformat()
        if end.fold
        else end.replace(tzinfo=None).isoformat().removesuffix("T00:00:00")
    )


def read_moment(text: str, zone: str) -> datetime:
    """Read a time as `read_bound` does, but refuse one that the clock skips or repeats."""
    time = read_bound(text, zone)
    is_wall_time = datetime.fromisoformat(text.strip()).tzinfo is None
    first, second = time.replace(fold=0), time.replace(fold=1)
    if is_wall_time and first.timestamp() > second.timestamp():
        raise BadInput(f"the clock of {zone} skips {quoted(text)}", "Pick another time.")
    if is_wall_time and first.timestamp() < second.timestamp():
        hint = f"Write {first.isoformat()} for the first, or {second.isoformat()} for the second."
        raise BadInput(f"the clock of {zone} shows {quoted(text)} twice", hint)
    return time


def cut_into_windows(start: datetime, end: datetime, step: Step) -> list[Window]:
    """Return the windows from `start` up to `end`. The last may be shorter than a step."""
    first, last = int(start.timestamp()), int(end.timestamp())
    if last < first:
        raise BadInput("the range ends before it starts", "Swap --from and --to.")
    if last == first:
        raise BadInput("the range is empty", "--to is not included, so give the day after.")
    if (last - first) / (step.size * _SECONDS[step.unit]) > MAX_WINDOWS:
        hint = "Check the years, or use a longer --step."
        raise BadInput(f"the range has more than {MAX_WINDOWS:,} windows", hint)
    bounds = [first]
    for bound in _later_bounds(start, step):
        if bound >= last:
            break
        if bound > bounds[-1]:  # a day that a zone has left out has no window
            bounds.append(bound)
    return list(pairwise([*bounds, last]))


def _later_bounds(start: datetime, step: Step) -> Iterator[int]:
    for size in count(step.size, step.size):
        if step.unit == "h":
            yield int(start.timestamp()) + size * HOUR
        elif step.unit == "mo":
            yield int(datetime.combine(_months_later(start, size), start.timetz()).timestamp())
        else:
            yield int((start + timedelta(days=size * (7 if step.unit == "w" else 1))).timestamp())


def _months_later(day: date, months: int) -> date:
    """Return the same day of that month, or its last if it is shorter."""
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return date(year, month + 1, min(day.day, month_length(year, month + 1)))
