"""The `OnCalendar=` lines of a schedule."""

from datetime import datetime

import pytest

from josh_units.schedule.calendar import calendar_for, is_current, shortest_gap
from josh_units.schedule.parse import every, parse
from josh_units.schedule.words import clock_changes_in_words, in_words
from josh_units.text.times import DAY, HOUR, YEAR

NOW = datetime.fromisoformat("2027-01-15T12:00Z").timestamp()
NEW_YORK = "America/New_York"


def schedule(expression, zone=NEW_YORK):
    return parse(expression, zone).schedule


def lines(expression, zone=NEW_YORK):
    return [line.text for line in calendar_for(schedule(expression, zone), NOW).lines]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("30 7 * * *", ["*-*-* 07:30:00 America/New_York"]),
        ("0 9-17 * * 1-5", ["Mon..Fri *-*-* 09..17:00:00 America/New_York"]),
        ("*/15 * * * *", ["*-*-* *:00,15,30,45:00 UTC"]),
        ("0 0 L * *", ["*-*~01 00:00:00 America/New_York"]),
        ("0 5 * * 5L", ["Fri *-*~01..07 05:00:00 America/New_York"]),
        (
            "0 2 * * *",
            ["*-*-* 02:00:00 America/New_York", "Sun *-03-08..14 03:00:00 America/New_York"],
        ),
        ("* 1 * * *", ["*-*-* 01:*:00 America/New_York", "Sun *-11-01..07 06:*:00 UTC"]),
        (
            "0 4 1 * mon",
            ["*-*-01 04:00:00 America/New_York", "Mon *-*-* 04:00:00 America/New_York"],
        ),
    ],
)
def test_lines_read_as_an_admin_would_write_them(expression, expected):
    assert lines(expression) == expected


def test_a_further_line_says_why_it_is_there():
    first, second = calendar_for(schedule("0 2 * * *"), NOW).lines
    assert first.comment == ""
    assert "clock jumps forward" in second.comment


def test_a_zone_with_a_rule_gets_lines_that_hold_for_good():
    calendar = calendar_for(schedule("0 2 * * *"), NOW)
    assert calendar.good_until is None
    assert is_current(schedule("0 2 * * *"), calendar, NOW + 5 * YEAR)


def test_dated_lines_reach_ten_years_ahead_and_are_renewed_yearly():
    # Only outside leap years is 22 February among the last seven days.
    odd = schedule("0 0 */3 2 5L", "UTC")
    calendar = calendar_for(odd, NOW)
    assert "Fri 2027,2029..2031,2033..2035,2037-02-22 00:00:00 UTC" in lines(odd.text, "UTC")
    assert calendar.good_until == datetime.fromisoformat("2038-01-01T00:00Z").timestamp()
    assert is_current(odd, calendar, NOW + 300 * DAY)
    assert not is_current(odd, calendar, NOW + 400 * DAY)


@pytest.mark.parametrize(
    ("minutes", "expected"),
    [
        (
            90,
            ["*-*-* 00,03,06,09,12,15,18,21:00:00 UTC", "*-*-* 01,04,07,10,13,16,19,22:30:00 UTC"],
        ),
        (5 * 60, ["*-*-* *:00:00 UTC"]),
        (2 * 1440, ["*-*-* 00:00:00 UTC"]),
        (14 * 1440, ["Thu *-*-* 00:00:00 UTC"]),
    ],
)
def test_every_wakes_on_the_coarsest_grid(minutes, expected):
    assert [line.text for line in calendar_for(every(minutes * 60), NOW).lines] == expected


@pytest.mark.parametrize(
    ("expression", "zone", "gap"),
    [
        ("*/7 * * * *", "UTC", 4 * 60),
        ("0 2 * * *", "UTC", DAY),
        ("0 12 * * *", NEW_YORK, 23 * HOUR),
        ("30 2,3 * * *", NEW_YORK, HOUR // 2),
        ("0 0 * * mon,thu", "UTC", 3 * DAY),
    ],
)
def test_the_shortest_gap_counts_clock_changes(expression, zone, gap):
    assert shortest_gap(schedule(expression, zone), NOW, up_to=YEAR) == gap


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("30 7 * * 1-5", "At 07:30 on Monday to Friday, UTC"),
        ("*/5 9-17 * * *", "Every 5 minutes from 09:00 to 17:55, every day, UTC"),
        ("0 0 * 3 tue#2", "At 00:00 on the second Tuesday of March, UTC"),
        ("0 0 1-7 * 6", "At 00:00 on day 1 to 7 of the month, and on Saturday, UTC"),
    ],
)
def test_plain_words(expression, words):
    assert in_words(schedule(expression, "UTC")) == words


def test_clock_changes_in_plain_words():
    assert clock_changes_in_words(schedule("30 1,2 * * *"), NOW) == [
        "2027-03-14, 02:00 becomes 03:00: one fire at 03:00, in place of 02:30",
        "2027-11-07, 02:00 becomes 01:00: fires on the first pass of 01:30 only",
    ]
