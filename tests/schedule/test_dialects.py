"""Each dialect against the library that it is named after."""

import random
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from itertools import islice

import pytest
from apscheduler.triggers.cron import CronTrigger
from croniter import croniter

from josh_units.errors import BadInput
from josh_units.schedule.parse import parse

START = datetime(2027, 1, 1, 0, 0, 30, tzinfo=UTC)
COUNT = 30


def ours(expression, dialect):
    ticks = parse(expression, "UTC", dialect).schedule.ticks_after(START.timestamp())
    return list(islice(ticks, COUNT))


def generated(days, weekdays):
    seeded = random.Random(0)
    months = ["*", "*", "*/3", "2-7", "jan,oct"]
    return [f"15 6 {day} {seeded.choice(months)} {weekday}" for day in days for weekday in weekdays]


@pytest.mark.parametrize(
    "expression",
    generated(
        ["*", "*/2", "1-7", "13", "last", "5/10"],
        ["*", "0", "6", "0-4", "*/2", "1/2", "mon-fri", "sat,sun", "1,3-5/2"],
    ),
)
def test_apscheduler(expression):
    trigger, fires, now = CronTrigger.from_crontab(expression, UTC), [], START
    while len(fires) < COUNT:
        now = trigger.get_next_fire_time(None, now + timedelta(seconds=1))
        fires.append(now.timestamp())
    assert ours(expression, "apscheduler") == fires


@pytest.mark.skipif(
    int(version("croniter").split(".")[0]) < 8, reason="the dialect is that of croniter 8"
)
@pytest.mark.parametrize(
    "expression",
    generated(
        ["*", "?", "*/2", "1-7", "13", "L", "1-31"], ["*", "0", "7", "1-5", "*/2", "1/2", "fri-mon"]
    )
    + generated(["*", "*/2"], ["L5", "tue#2"])
    + [f"15 6 {day}W * *" for day in (1, 2, 15, 28, 29, 30, 31)],
)
def test_croniter(expression):
    fires = croniter(expression, START)
    assert ours(expression, "croniter") == [fires.get_next(float) for _ in range(COUNT)]


def test_the_same_text_means_three_things():
    readings = {tuple(ours("0 0 */2 * 1", name)) for name in ("cron", "croniter", "apscheduler")}
    assert len(readings) == 3


@pytest.mark.parametrize("expression", ["0 0 * * 7", "0 0 * * mon-fri/2"])
def test_what_apscheduler_refuses_or_misreads_is_refused(expression):
    with pytest.raises(BadInput, match="day-of-week field"):
        parse(expression, "UTC", "apscheduler")
