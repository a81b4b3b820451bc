"""Parsing cron expressions."""

from datetime import datetime
from itertools import islice

import pytest

from josh_units.errors import BadInput
from josh_units.schedule.parse import every, parse

NEW_YORK = "America/New_York"


def fires(expression, zone="UTC", after="2027-01-01T00:00Z", count=3, dialect="cron"):
    schedule = parse(expression, zone, dialect).schedule
    ticks = schedule.ticks_after(datetime.fromisoformat(after).timestamp())
    return [schedule.iso(tick).replace(":00+00:00", "") for tick in islice(ticks, count)]


def days(expression, **options):
    return [fire[:10] for fire in fires(expression, **options)]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("0 9 * * *", ["2027-01-01T09:00", "2027-01-02T09:00"]),
        ("@weekly", ["2027-01-03T00:00", "2027-01-10T00:00"]),
        ("0 3 * * 0", ["2027-01-03T03:00", "2027-01-10T03:00"]),
        ("17 23-23/24 * * *", ["2027-01-01T23:17", "2027-01-02T23:17"]),
        ("5/20 * * * *", ["2027-01-01T00:05", "2027-01-01T00:25", "2027-01-01T00:45"]),
        ("*/100 * * * *", ["2027-01-01T01:00", "2027-01-01T02:00"]),
        ("5-5 * * * *", ["2027-01-01T00:05", "2027-01-01T01:05"]),
        ("0 22-2/3 * * *", ["2027-01-01T01:00", "2027-01-01T22:00", "2027-01-02T01:00"]),
    ],
)
def test_times_of_day(expression, expected):
    assert fires(expression, count=len(expected)) == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("10 7 * * 2-7", "01-01 01-02 01-03 01-05"),
        ("0 0 1 */2 *", "03-01 05-01 07-01 09-01 11-01"),
        ("0 4 10 3 2", "03-02 03-09 03-10 03-16"),
        ("0 16 */2 * sat", "01-09 01-23 02-13 02-27"),
        ("0 0 1 1 0-6", "01-02 01-03 01-04"),
        ("0 0 1,15,31 * *", "01-15 01-31 02-01 02-15 03-01"),
        ("0 0 L * *", "01-31 02-28 03-31 04-30"),
        ("0 0 LW * *", "01-29 02-26 03-31"),
        ("0 0 15W 5,8,9 *", "05-14 08-16 09-15"),
        ("0 0 1W 5,8 *", "05-03 08-02"),
        ("0 0 * * 5L", "01-29 02-26 03-26"),
        ("0 0 * * tue#2", "01-12 02-09 03-09"),
        ("0 0 ? * Monday", "01-04 01-11"),
        ("0 0 * * FRI-mon", "01-02 01-03 01-04 01-08"),
        ("0 0 1 november-FEB *", "02-01 11-01 12-01"),
    ],
)
def test_dates(expression, expected):
    wanted = [f"2027-{day}" for day in expected.split()]
    assert days(expression, count=len(wanted)) == wanted


def test_a_step_starts_again_at_the_new_year():
    found = fires("*/7 * * * *", after="2027-12-31T23:50Z", count=2)
    assert found == ["2027-12-31T23:56", "2028-01-01T00:00"]


@pytest.mark.parametrize(
    ("expression", "zone", "after", "expected"),
    [
        ("0 2 * * *", NEW_YORK, "2027-03-14T00:00Z", ["14T03:00:00-04:00", "15T02:00:00-04:00"]),
        ("0,30 2 * * *", NEW_YORK, "2027-03-14T00:00Z", ["14T03:00:00-04:00", "15T02:00:00-04:00"]),
        ("0 2,3 * * *", NEW_YORK, "2027-03-14T00:00Z", ["14T03:00:00-04:00", "15T02:00:00-04:00"]),
        ("0 */2 * * *", NEW_YORK, "2027-03-14T04:30Z", ["14T00:00:00-05:00", "14T04:00:00-04:00"]),
        ("30 1 * * *", NEW_YORK, "2027-11-07T00:00Z", ["07T01:30:00-04:00", "08T01:30:00-05:00"]),
        ("30 1 * * *", NEW_YORK, "2027-11-07T06:10Z", ["08T01:30:00-05:00"]),
        (
            "*/30 * * * *",
            NEW_YORK,
            "2027-11-07T04:45Z",
            ["07T01:00:00-04:00", "07T01:30:00-04:00", "07T01:00:00-05:00", "07T01:30:00-05:00"],
        ),
        ("10 3 * * 0", "Europe/Prague", "2027-10-30T00:00Z", ["31T03:10:00+01:00"]),
    ],
)
def test_clock_changes(expression, zone, after, expected):
    assert [fire[8:] for fire in fires(expression, zone, after, len(expected))] == expected


@pytest.mark.parametrize("prefix", ["CRON_TZ=Asia/Tokyo", "TZ=asia/tokyo", "CRON_TZ='Asia/Tokyo'"])
def test_a_prefix_names_the_zone(prefix):
    assert fires(f"{prefix} 0 12 * * *", count=1) == ["2027-01-01T12:00:00+09:00"]


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("0 0 30 2 *", ["day-of-month", "never fires"]),
        ("0 0 31 2 *", ["never fires"]),
        ("0 0 */31 2 1#3", ["never fires"]),
        ("0 0 0 * * *", ["6 fields", "seconds"]),
        ("0 0 0 * * * 2027", ["7 fields", "seconds"]),
        ("0 0 * *", ["4 fields"]),
        ("", ["0 fields"]),
        ("@reboot", ["@reboot", "a source's schedule"]),
        ("0 8 * * *; 0 9 * * *", ["as a list"]),
        ("@dayly", ['"@daily"']),
        ("H 0 * * *", ["minute field", "hashed"]),
        ("60 0 * * *", ["minute field", "0 to 59"]),
        ("0 24 * * *", ["hour field", "0 to 23"]),
        ("0 0 0 * *", ["day-of-month field", "1 to 31"]),
        ("0 0 * 13 *", ["month field", "1 to 12"]),
        ("0 0 * * 8", ["day-of-week field", "0 to 7"]),
        ("0 0 * * mno", ['"mon"']),
        ("0 0 * * 1#6", ["#1 to #5"]),
        ("*/0 * * * *", ["step of 0"]),
        ("1,,2 * * * *", ["minute field"]),
        ("TZ=America/New_Yrok 0 0 * * *", ['"America/New_York"']),
        ("TZ=../../etc/passwd 0 0 * * *", ["unknown time zone"]),
    ],
)
def test_refusals_name_the_field_and_the_fix(expression, words):
    with pytest.raises(BadInput) as refusal:
        parse(expression, "UTC")
    assert [word for word in words if word not in str(refusal.value)] == []


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("* 2 * * *", "60 times"),
        ("0 0 1-7 * 6", "6#1"),
        ("0 0 * * fri-mon", "Debian's cron never runs it"),
        ("*/90 * * * *", "every"),
    ],
)
def test_likely_mistakes_get_a_warning(expression, words):
    [warning] = parse(expression, "UTC").warnings
    assert words in warning


@pytest.mark.parametrize("expression", ["* * * * *", "30 7 * * 1-5", "0 0 */2 * 1", "@daily"])
def test_ordinary_schedules_get_none(expression):
    assert parse(expression, "UTC").warnings == ()


def test_every_counts_from_1970_in_utc():
    assert list(islice(every(5 * 3600).ticks_after(18_000), 2)) == [36_000, 54_000]
    assert every(5 * 3600).latest(35_999.9) == 18_000


@pytest.mark.parametrize("seconds", [0, 30, 90])
def test_every_takes_whole_minutes(seconds):
    with pytest.raises(BadInput, match="whole number of minutes"):
        every(seconds)
