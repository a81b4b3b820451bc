"""Our ticks, and systemd's reading of our lines, against cronsim. `make sweep` does far more."""

import random
import time
from datetime import datetime
from itertools import islice, pairwise

import pytest

from josh_units.schedule.calendar import calendar_for, shortest_gap
from josh_units.schedule.parse import every, parse
from josh_units.text.times import DAY, YEAR
from tests.needs import PROJECT, need_program
from tests.schedule import cases
from tests.schedule.judges import Case, disagreements, follow_timers

pytestmark = pytest.mark.slow

NOW = int(time.time())
NEXT_YEAR = time.gmtime(NOW).tm_year + 1
PUBLIC_SCHEDULES = PROJECT.parent / "shared/cases/public-crons.tsv"
HARD_ZONES = [
    *("America/New_York", "Europe/Dublin", "Africa/Casablanca", "Australia/Lord_Howe"),
    *("Pacific/Chatham", "Antarctica/Troll", "America/Havana", "America/Santiago"),
]


@pytest.fixture(autouse=True)
def _systemd_analyze():
    need_program("systemd-analyze")


@pytest.mark.parametrize("zone", HARD_ZONES)
def test_hard_schedules_around_next_years_clock_changes(zone):
    found = []
    for change in cases.changes(zone, NEXT_YEAR, 1):
        found += [cases.around(expression, zone, change) for expression in cases.HARD_SCHEDULES]
        found += cases.from_afar(zone, change, NOW)
    found += [Case(expression, zone, NOW) for expression in cases.HARD_SCHEDULES]
    assert disagreements(found, NOW) == []


@pytest.mark.parametrize("zone", HARD_ZONES)
def test_several_schedules_are_as_exact_as_one(zone):
    unions = cases.unions(random.Random(zone), 12)
    found = [Case(expression, zone, NOW, further=4) for expression in unions]
    for change in cases.changes(zone, NEXT_YEAR, 1):
        found += [cases.around(expression, zone, change) for expression in unions]
        found.append(cases.hiding(zone, change))
    assert disagreements(found, NOW) == []


def test_the_shortest_gap_of_several_schedules_is_that_of_their_ticks():
    # Not today: a rare gap would sooner or later lie at the very edge of the ten years.
    seeded, start = random.Random(2), int(datetime.fromisoformat("2027-01-15T00:00Z").timestamp())
    sparse = ["0 8 * * 1-5", "7 8 * * 5", "55 23 L * *", "4 0 1 3 *", "50 1 * * 0", "10 3 * * *"]
    for texts in (seeded.sample(sparse, 2) for _ in range(12)):
        schedule = Case("; ".join(texts), "America/New_York", start).schedule
        ticks = schedule.between(start, start + 10 * YEAR)
        gap = min(later - earlier for earlier, later in pairwise(ticks))
        assert shortest_gap(schedule, start, up_to=DAY) == min(gap, DAY), texts


@pytest.mark.parametrize("seed", range(3))
def test_generated_schedules(seed):
    seeded = random.Random(seed)
    zone = seeded.choice(["Europe/Berlin", "America/Chicago", "Australia/Sydney"])
    found = []
    for _ in range(40):
        expression = cases.random_expression(seeded)
        change = seeded.choice(cases.changes(zone, NEXT_YEAR, 1))
        found += [Case(expression, zone, NOW, further=4), Case(expression, zone, change - 60)]
    assert disagreements(found, NOW) == []


@pytest.mark.parametrize(
    ("expression", "zone", "start"),
    [
        ("*/7 * * * *", "UTC", "2027-12-31T23:50Z"),  # a systemd step would lose midnight
        ("30 * L * *", "Asia/Jerusalem", "2027-10-30T21:00Z"),  # `~` lands on the second pass
        ("0 0 28 3 *", "Europe/Dublin", "2027-03-01T00:00Z"),  # summers are overlooked afterwards
        ("50 2 * * *", "Pacific/Chatham", "2027-09-24T00:00Z"),  # the search never ends
        ("0 0 1 11 *", "America/Havana", "2037-01-01T00:00Z"),  # a month starts twice
    ],
)
def test_traps_in_systemds_search(expression, zone, start):
    moment = int(datetime.fromisoformat(start).timestamp())
    assert disagreements([Case(expression, zone, moment, further=4)], moment) == []


def test_the_judges_can_tell_a_one_line_translation():
    [gap, _] = cases.changes("America/New_York", NEXT_YEAR, 1)
    [[fire]] = follow_timers([(["*-*-* 02:00:00 America/New_York"], gap - 3600, 1)])
    assert parse("0 2 * * *", "America/New_York").schedule.next_after(gap - 3600) == gap < fire


@pytest.mark.parametrize("minutes", [1, 7, 90, 300, 504, 1440, 10080])
def test_the_timer_of_every_wakes_at_each_tick(minutes):
    schedule = every(minutes * 60)
    lines = [line.text for line in calendar_for(schedule, NOW).lines]
    [wakes] = follow_timers([(lines, NOW, 12)])
    ticks = list(schedule.between(NOW, wakes[-1]))
    assert ticks == [wake for wake in wakes if wake % schedule.interval == 0]
    assert len(ticks) == 12 or minutes == 300


def test_the_latest_tick_is_the_one_before_the_next():
    seeded = random.Random(1)
    for _ in range(100):
        zone = seeded.choice(HARD_ZONES)
        schedule = parse(cases.random_expression(seeded), zone).schedule
        start = seeded.choice([*cases.changes(zone, NEXT_YEAR, 1), NOW]) - 3600
        first, second = islice(schedule.ticks_after(start), 2)
        assert [schedule.latest(at) for at in (first, second - 0.5, second)] == [
            first,
            first,
            second,
        ]


# The list is other people's work, so it is read from beside the checkout, and CI may lack it too.
@pytest.mark.skipif(not PUBLIC_SCHEDULES.exists(), reason=f"it needs {PUBLIC_SCHEDULES}")
@pytest.mark.slow
def test_public_schedules():
    expressions = [row.split("\t")[0] for row in PUBLIC_SCHEDULES.read_text().splitlines()[1:]]
    spelled = {"@weekly": "0 0 * * 0", "@yearly": "0 0 1 1 *", "@midnight": "0 0 * * *"}
    zone, found = "America/New_York", []
    for written in expressions:
        expression = spelled.get(written, written)
        assert cases.is_refused(written) == (not cases.cron_ever_runs(expression)), written
        if not cases.is_refused(written):
            assert parse(written, zone).schedule[1:] == parse(expression, zone).schedule[1:]
            found.append(Case(expression, zone, NOW, further=3))
            found += [
                Case(expression, zone, at - 120, at + 120)
                for at in cases.changes(zone, NEXT_YEAR, 1)
            ]
    assert disagreements(found, NOW) == []
