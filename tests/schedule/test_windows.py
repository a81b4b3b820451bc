"""Cutting a range of time into windows."""

from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from josh_units.errors import BadInput
from josh_units.schedule.windows import cut_into_windows, read_bound, read_step


def windows(start, end, step="1d", zone="America/New_York"):
    return cut_into_windows(read_bound(start, zone), read_bound(end, zone), read_step(step))


@pytest.mark.parametrize(
    "zone", ["America/New_York", "America/Havana", "Australia/Lord_Howe", "Pacific/Apia"]
)
def test_1000_days_over_clock_changes_cover_each_instant_once_and_are_local_days(zone):
    def day_of(moment):
        return datetime.fromtimestamp(moment, ZoneInfo(zone)).date()

    found = windows("2010-06-01", "2013-02-25", zone=zone)
    assert len(found) == (999 if zone == "Pacific/Apia" else 1000)  # it left out 2011-12-30
    assert all(one[1] == following[0] for one, following in pairwise(found))
    assert all(day_of(start - 1) < day_of(start) == day_of(end - 1) for start, end in found)
    assert len({end - start for start, end in found}) == 3


@pytest.mark.parametrize(
    ("start", "end", "step", "hours"),
    [
        ("2027-03-14", "2027-03-15", "6h", [6, 6, 6, 5]),
        ("2027-11-01", "2027-11-16", "1 week", [169, 168, 24]),
        ("2027-01-31", "2027-04-30", "1mo", [28 * 24, 31 * 24 - 1, 30 * 24]),
        ("2027-01-01T00:00Z", "2027-01-01", "1d", [5]),
    ],
)
def test_steps(start, end, step, hours):
    assert [(last - first) / 3600 for first, last in windows(start, end, step)] == hours


@pytest.mark.parametrize(
    ("start", "end", "step", "words"),
    [
        ("2027-02-01", "2027-01-01", "1d", "Swap"),
        ("2027-01-01", "2027-01-01", "1d", "is empty"),
        ("1027-01-01", "2027-01-01", "1h", "more than 50,000 windows"),
        ("0001-01-01", "2027-01-01", "1d", "not a date"),
        ("01/02/2027", "2027-03-01", "1d", "Write it like 2024-03-01"),
        ("2027-01-01", "2027-03-01", "1m", "1mo"),
        ("2027-01-01", "2027-03-01", "0d", "not a step"),
    ],
)
def test_refusals(start, end, step, words):
    with pytest.raises(BadInput, match=words):
        windows(start, end, step)
