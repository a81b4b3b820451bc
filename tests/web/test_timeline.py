"""The chart of the coming day's starts."""

from types import SimpleNamespace

from josh_units.schedule.ticks import Days, Schedule
from josh_units.text.times import HOUR, from_utc_text
from josh_units.web.report import Report
from josh_units.web.timeline import make_timeline

NOW = from_utc_text(
    "2027-03-13T17:07:00Z"
)  # New York's clocks skip 02:00 in the night that follows


def source(name, minutes, hours, zone="UTC", paused_for=0):
    schedule = Schedule("", zone, tuple(minutes), tuple(hours), (Days(),))
    return SimpleNamespace(
        name=name,
        blackout=None,
        plans=[],
        schedule=schedule,
        next_fire=schedule.next_after(NOW + paused_for),
    )


def timeline(*sources):
    return make_timeline(Report(NOW, list(sources)))


def test_every_tick_of_the_next_24_hours_is_counted_once():
    made = timeline(source("a", range(60), range(24)))
    assert (made.fires, made.peak, made.worst) == (1440, 1, [])


def test_sources_a_minute_apart_are_no_pile_up():
    assert timeline(*(source(str(minute), [minute], [2]) for minute in range(9))).worst == []


def test_a_pile_up_is_found_across_zones_and_a_clock_change():
    made = timeline(
        source("skipped-hour", [30], [2], "America/New_York"),
        source("three", [0], [3], "America/New_York"),
        source("utc", [0], [7]),
        source("elsewhere", [0], [9]),
    )
    assert [(pile.at, pile.names) for pile in made.worst] == [
        (from_utc_text("2027-03-14T07:00:00Z"), ["skipped-hour", "three", "utc"])
    ]


def test_a_pile_up_that_recurs_is_named_once():
    made = timeline(*(source(name, [0], range(24)) for name in "abc"))
    assert [pile.at for pile in made.worst] == [from_utc_text("2027-03-13T18:00:00Z")]


def test_a_pause_counts_from_its_end():
    assert timeline(source("a", [0], range(24), paused_for=20 * HOUR)).fires == 4
    assert timeline(source("a", [0], range(24), paused_for=30 * HOUR)).fires == 0


def test_the_axis_follows_the_zones_own_hours():
    hours = timeline(source("a", [0], [0])).hours("Asia/Kathmandu")
    assert hours[0] == (5, from_utc_text("2027-03-14T00:00:00+05:45"))


def test_planned_runs_of_the_next_24_hours_count_but_not_twice_in_a_ticks_minute():
    entry = source("a", [0], [0])
    entry.plans = [entry.next_fire + 20, entry.next_fire + 3600, NOW + 90000]
    found = timeline(entry)
    assert (found.fires, found.peak) == (2, 1)
