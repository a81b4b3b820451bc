"""The times of a schedule in words."""

import re
from itertools import pairwise

import pytest

from josh_units.schedule.parse import parse
from josh_units.schedule.words import in_words
from josh_units.text.times import DAY, HOUR, MINUTE

STEP = re.compile(
    r"Every (?:(\d+) )?(minute|hour)s?(?: at minute (\d+))?(?: from ([\d:]+))?(?: to ([\d:]+))?,.*"
)


def schedule(times):
    return parse(f"{times} * * *", "UTC").schedule


@pytest.mark.parametrize(
    ("times", "words"),
    [
        ("* *", "Every minute,"),
        ("0 *", "Every hour,"),
        ("0,30 *", "Every 30 minutes,"),
        ("0 */2", "Every 2 hours,"),
        ("0 0,6,12,18", "Every 6 hours,"),
        ("0 */12", "Every 12 hours,"),
        ("15 */3", "Every 3 hours at minute 15,"),
        ("15 1-23/2", "Every 2 hours from 01:15,"),
        ("5-59/15 *", "Every 15 minutes from 00:05,"),
        ("0 6-22/2", "Every 2 hours from 06:00 to 22:00,"),
        ("*/15 */2", "Every 15 minutes of every 2nd hour,"),
        ("0,10 1-23/3", "At minute 0 and 10 of every 3rd hour from hour 1,"),
        ("0 0", "At 00:00"),
        ("0 2,14", "At 02:00 and 14:00"),
        # These steps begin anew each day or hour, so one gap is shorter.
        ("0 */5", "At 00:00, 05:00, 10:00, 15:00 and 20:00"),
        ("*/25 *", "At minute 0, 25 and 50 of every hour,"),
    ],
)
def test_times_in_words(times, words):
    assert in_words(schedule(times)) == f"{words} every day, UTC"


def seconds(clock):
    return int(clock[:2]) * HOUR + int(clock[3:]) * MINUTE


def test_every_step_in_words_gives_just_the_ticks():
    minutes = ["0", "17", *(f"{first}-59/{step}" for first in (0, 5) for step in range(1, 41))]
    hours = ["9", "9-17", *(f"{first}-23/{step}" for first in (0, 1) for step in range(1, 14))]
    checked = 0
    for one in (schedule(f"{minute} {hour}") for minute in minutes for hour in hours):
        ticks = list(one.between(-1, DAY - 1))
        if not (said := STEP.fullmatch(in_words(one))):
            gaps = {later - earlier for earlier, later in pairwise(ticks)}
            assert len(ticks) <= 6 or len(gaps) > 1, one.text
            continue
        count, unit, minute, first, last = said.groups()
        step = int(count or 1) * {"minute": MINUTE, "hour": HOUR}[unit]
        start = seconds(first) if first else int(minute or 0) * MINUTE
        assert ticks == list(range(start, seconds(last) + 1 if last else DAY, step)), one.text
        assert last or one.next_after(ticks[-1]) == ticks[-1] + step, one.text
        checked += 1
    assert checked > 50
