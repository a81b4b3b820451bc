"""What a blackout covers, judged minute by minute by cronsim and zoneinfo."""

from datetime import datetime, timedelta
from random import Random
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim

from josh_units.config.resolve import read_blackout
from josh_units.schedule.parse import every, parse
from josh_units.schedule.ticks import Schedule

pytestmark = pytest.mark.slow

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


ZONES = ["America/New_York", "Australia/Lord_Howe", "America/Havana", "Asia/Kathmandu", "UTC"]
PATTERNS = ["*/2 * * * *", "1-59/2 0-21 * * *", "*/5 * * * *", "* 0-2 * * *", "* * * * 0,6"]
PATTERNS += ["30 2 * * *", "0 0 * * *", "* 3-23 * * *", "*/15 1-3 * * *"]
RANGES = ["2027-03-10..2027-03-15", "2027-11-06T22:00..2027-11-07T01:30:30", "2027-04-04"]


def test_the_next_tick_is_the_first_that_is_not_covered():
    random = Random(1)
    for _ in range(600):
        zone, own_zone = random.choice(ZONES), random.choice(ZONES)
        text = random.choice(PATTERNS)
        schedule = random.choice(
            [parse(text, one, "cron").schedule for one in (zone, zone, own_zone)]
            + [every(60 * random.choice([1, 2, 7, 10, 90]))]
        )
        texts = (text, *random.sample(PATTERNS + RANGES, random.randrange(4)))
        blackout, _ = read_blackout(texts, zone, "cron")
        day = random.choice(["2027-03-13", "2027-04-03", "2027-10-02", "2027-11-06"])
        start = datetime.fromisoformat(f"{day}T00:00Z").timestamp() + random.randrange(2 * 86400)
        end = start + DAYS * 86400
        free = (tick for tick in schedule.between(start, end) if not blackout.covers(tick))
        found = blackout.next_tick(schedule, start)
        assert (found if found and found <= end else None) == next(free, None), (schedule, texts)


@pytest.mark.parametrize(
    ("schedule", "texts", "expected"),
    [
        ("*/2 * * * *", ["*/2 * * * *"], None),
        ("* * * * *", ["*/2 * * * *", "1-59/2 * * * *"], None),
        (120, ["*/2 * * * *"], None),
        ("* * * * *", ["2027-01-01..9998-01-01"], None),
        ("*/2 * * * *", ["*/2 * * 1-11 *"], "2027-12-01T00:00-05:00"),
        ("* * * * *", ["2027-01-01..2031-12-31", "* * * 1-3 *"], "2032-04-01T00:00-04:00"),
    ],
)
def test_the_next_tick_is_sought_a_day_at_a_time(schedule, texts, expected, monkeypatch):
    zone, steps, next_after = "America/New_York", [], Schedule.next_after
    monkeypatch.setattr(Schedule, "next_after", lambda *it: steps.append(it) or next_after(*it))
    schedule = every(schedule) if schedule == 120 else parse(schedule, zone, "cron").schedule
    blackout, _ = read_blackout(tuple(texts), zone, "cron")
    found = blackout.next_tick(schedule, datetime.fromisoformat("2027-01-05T00:00Z").timestamp())
    assert found == (expected and datetime.fromisoformat(expected).timestamp())
    assert len(steps) < 450
