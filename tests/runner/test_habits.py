"""The rule that says what is usual."""

import random
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from benchmarks.usual import START, replay, seeded
from josh_units.model.run import Outcome
from josh_units.rules.usual import Habit, Sample, with_verdict
from josh_units.text.times import DAY, HOUR, MINUTE

STEADY = [1000, 990, 1010, 1005, 995]


def told(runs, zone="UTC"):
    """Judge each run by those before it."""
    earlier, found = [], []
    for run in runs:
        found.append(Habit(earlier, run.at, zone).difference(run))
        earlier.append(run._replace(was_unusual=bool(found[-1])))
    return found


def every(gap, counts):
    """The first is on a Monday at 06:00."""
    return [Sample(START + n * gap, count, seconds=1) for n, count in enumerate(counts)]


def warned(runs, zone="UTC"):
    return [number for number, text in enumerate(told(runs, zone)) if text]


@pytest.mark.parametrize("gap", [2, MINUTE, HOUR, DAY, 7 * DAY, 30 * DAY])
@pytest.mark.parametrize("more", [0, 3, 60])
def test_a_steady_source_that_falls_is_told_each_time(gap, more):
    found = told(every(gap, [*STEADY, *[1000] * more, 100, 0, 1000, 100]))
    assert [text and text.partition(",")[0] for text in found[-4:]] == [
        *("loaded 100 records", "loaded 0 records", None, "loaded 100 records")
    ]
    assert not any(found[:-4])


@pytest.mark.parametrize(
    ("measure", "usual", "now", "text"),
    [
        ("records", STEADY, 100, "loaded 100 records, usually 990 to 1,010"),
        ("records", STEADY, 1, "loaded 1 record, usually 990 to 1,010"),
        ("records", STEADY, 10_000, "loaded 10,000 records, usually 990 to 1,010"),
        ("records", [10**7, *STEADY], 100, "loaded 100 records, usually 990 to 1,010"),
        ("records", [12] * 5, 0, "loaded 0 records, usually 12"),
        ("records", STEADY, 800, None),
        ("records", STEADY, 2000, None),
        ("records", STEADY, None, None),
        ("records", STEADY[:4], 0, None),
        ("records", [3] * 8, 0, None),
        ("records", [12] * 8, 50, None),
        ("records", [0, 0, 40, 0, 0, 0], 9000, None),
        ("records", [90, 4000, 300, 12, 7000, 800], 0, None),
        ("bytes_written", [30e6] * 5, 20, "wrote 20 bytes, usually 30 MB"),
        ("bytes_written", [3000] * 5, 20, None),
        ("bytes_written", [3000] * 5, 50e6, None),
        ("seconds", [2880, 3180, 3000, 2950, 3100], 120, "took 2m, usually 48m to 53m"),
        ("seconds", [3000] * 5, 1500, None),
        ("seconds", [2] * 5, 1800, "took 30m, usually 2s"),
        ("seconds", [4] * 5, 1, None),
        ("seconds", [1] * 5, 40, None),
    ],
)
def test_what_is_told(measure, usual, now, text):
    runs = [Sample(START + n, **{measure: value}) for n, value in enumerate([*usual, now])]
    assert told(runs)[-1] == text


@pytest.mark.parametrize("gap", [2, HOUR, DAY])
@pytest.mark.parametrize("level", [0, 100, 10_000])
def test_a_new_level_has_held_after_four_runs(gap, level):
    assert warned(every(gap, [1000] * 100 + [level] * 100)) == [100, 101, 102, 103]


@pytest.mark.parametrize("gap", [HOUR, DAY])
def test_a_source_that_is_empty_at_times_is_told_once_and_its_falls_still_are(gap):
    counts = [0 if n % 17 == 10 else 1000 for n in range(300)]
    assert warned(every(gap, [*counts, 100, 0])) == [10, 300, 301]


@pytest.mark.parametrize("level", [0, 100])
def test_a_rare_fault_is_told_every_time(level):
    counts = [level if n % 60 == 0 and n else 1000 for n in range(400)]
    assert warned(every(DAY, counts)) == [*range(60, 400, 60)]


def test_a_short_retry_is_no_precedent():
    runs = every(DAY, [1000] * 10 + [100] + [1000] * 10 + [100])
    earlier = [*runs[:10], runs[10]._replace(is_retry=True), *runs[11:-1]]
    assert Habit(earlier, runs[-1].at, "UTC").difference(runs[-1])


def test_a_slide_is_told_only_once_it_is_deep():
    assert warned(every(DAY, [1000] * 60 + [750, 560, 350])) == [62]
    assert warned(every(DAY, [1000] * 60 + [560])) == [60]


def weekly(days):
    return [300 if day % 7 > 4 else 1000 + day * 37 % 100 for day in range(days)]


def test_a_weekday_is_compared_with_its_like():
    counts = weekly(31)
    counts[-1] = 300
    assert warned(every(DAY, counts)) == [30]


def test_a_weekly_habit_follows_a_new_level_for_good():
    counts = [count if day < 42 else count // 4 for day, count in enumerate(weekly(110))]
    assert warned(every(DAY, counts)) == [42, 43, 44, 45]


def test_a_new_level_holds_though_the_nights_are_empty():
    counts = [(1000 if n < 24 * 28 else 100) * (n % 24 < 4) for n in range(24 * 36)]
    assert {number // 24 for number in warned(every(HOUR, counts))} - {0} == {28, 29, 30}


def test_hours_are_those_of_the_sources_zone():
    zone = "America/New_York"
    moments = [START + 35 * DAY + n * HOUR for n in range(24 * 32)]  # clocks change on 9 March
    hours = [datetime.fromtimestamp(at, ZoneInfo(zone)).hour for at in moments]
    runs = [Sample(at, 200 if h == 9 else 2000) for at, h in zip(moments, hours, strict=True)]
    assert [number for number in warned(runs, zone) if number > 48] == []
    assert [number for number in warned(runs, "UTC") if number > 48]


def test_a_run_just_after_another_may_load_little():
    runs = every(DAY, STEADY * 2)
    soon = Sample(runs[-1].at + HOUR, 30, is_by_hand=True, seconds=1)
    assert warned([*runs, soon, soon._replace(at=soon.at + 5, records=0)]) == []
    assert warned([*runs, soon._replace(records=300)]) == [10]


def test_a_run_after_an_outage_may_load_all_that_it_missed():
    runs = every(HOUR, STEADY * 2)
    assert warned([*runs, Sample(runs[-1].at + 8 * HOUR, 8000)]) == []


@pytest.mark.parametrize("gap", [2, HOUR, DAY])
def test_an_accepted_run_is_the_level_at_once(gap):
    runs = every(gap, [1000] * 100 + [100, 100, 0])
    runs[100] = runs[100]._replace(is_accepted=True)
    assert warned(runs) == [100, 102]


def test_any_history_gets_an_answer_and_an_accepted_run_is_no_news_again():
    draw = random.Random(1)
    for _ in range(400):
        at, runs = START, []
        gaps = draw.sample([0, 1, MINUTE, HOUR, DAY, 9 * DAY], draw.randint(1, 2))
        values = draw.sample([None, 0, 1, 1000, 1000, 1010, 10**18], draw.randint(1, 3))
        for _ in range(draw.choice([0, 1, 5, 9, 60])):
            at += draw.choice(gaps)
            flags = [draw.random() < 0.1 for _ in range(4)]
            runs.append(Sample(at, *draw.choices(values, k=3), *flags))
        odd = Sample(at + 1, *draw.choices([0, 77, 10**9], k=3), is_by_hand=draw.random() < 0.5)
        habit = Habit(runs, odd.at, "Europe/Berlin")
        assert habit.difference(odd) != ""
        assert habit.longest() >= MINUTE
        after = Habit([*runs, odd._replace(is_accepted=True)], odd.at + gaps[0], "Europe/Berlin")
        assert after.difference(odd) is None


def test_the_verdict_follows_the_jobs_own_warning():
    outcome = Outcome("success", warning="2 failed")
    assert with_verdict(outcome, "took 2m", fails=False).warning == "2 failed; took 2m"
    failed = with_verdict(outcome, "took 2m", fails=True)
    assert (failed.status, failed.error, failed.warning) == ("failed", "took 2m", "2 failed")


@pytest.mark.parametrize(
    ("kind", "has_habit"),
    [
        ("steady, 3% noise", True),
        ("weekly, 7% noise", True),
        ("growing 1% a day, 5% noise", True),
        ("weekdays only, 5% noise", True),
        ("loose, 25% noise", False),
        ("sparse, 80% empty", False),
        ("wild, 100% noise", False),
        ("small, about 4", False),
    ],
)
def test_a_seeded_year_is_quiet_and_its_falls_are_caught(kind, has_habit):
    result = replay(seeded(kind, 200, DAY, 365), try_every=3)
    assert result.warned_on == []
    if has_habit:
        assert result.tenths >= 0.95 * result.tried
        assert result.halves >= 0.9 * result.tried
