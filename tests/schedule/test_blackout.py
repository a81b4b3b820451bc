"""What a blackout covers, judged minute by minute by cronsim and zoneinfo."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim

from josh_units.config.blackouts import read_blackout

DAYS = 3


def matching_wall_times(text, first):
    times = set()
    for time in CronSim(text, first - timedelta(days=1)):
        if time > first + timedelta(days=DAYS + 1):
            return times
        times.add(time)


@pytest.mark.parametrize(
    "text", ["* 1-2 * * *", "* 22-23,0-5 * * *", "*/20 * * * sun", "15-45 2 * * *", "* * * * sat"]
)
@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("America/New_York", "2027-03-13"),
        ("America/New_York", "2027-11-06"),
        ("Australia/Lord_Howe", "2027-04-03"),
        ("America/Havana", "2027-03-13"),
    ],
)
def test_it_covers_each_minute_whose_wall_clock_matches(text, zone, day):
    blackout, _ = read_blackout((text,), zone, "cron")
    first = datetime.fromisoformat(day)
    wall_times = matching_wall_times(text, first)
    start = int(first.replace(tzinfo=ZoneInfo(zone)).timestamp())
    minutes = range(start, start + DAYS * 86400, 60)
    covered = {
        minute: datetime.fromtimestamp(minute, ZoneInfo(zone)).replace(tzinfo=None) in wall_times
        for minute in minutes
    }
    assert any(covered.values())
    assert {minute: blackout.covers(minute + 59) for minute in minutes} == covered
    free = [minute for minute in minutes if not covered[minute]]
    for minute in range(start, free[-1], 37 * 60):
        assert blackout.end_after(minute) == next(one for one in free if one >= minute)
    for count in range(1, len(free), 211):
        assert blackout.after_free_seconds(start, count * 60) == free[count - 1] + 60


@pytest.mark.parametrize(
    ("text", "first", "hours"),
    [
        ("2027-12-25", "2027-12-25T00:00-05:00", 24),
        ("2027-03-13..2027-03-14", "2027-03-13T00:00-05:00", 47),
        ("2027-11-06T22:00..2027-11-07T06:00", "2027-11-06T22:00-04:00", 9),
        ("2027-03-01 22:00 .. 2027-03-02", "2027-03-01T22:00-05:00", 26),
    ],
)
def test_a_date_or_a_range_is_local_and_includes_its_last_day(text, first, hours):
    blackout, _ = read_blackout((text,), "America/New_York", "cron")
    start = datetime.fromisoformat(first).timestamp()
    assert (blackout.covers(start - 1), blackout.start_after(start - 3600)) == (False, start)
    assert blackout.end_after(start) == start + hours * 3600
