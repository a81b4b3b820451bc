"""What an operator changes while a job runs holds for the ticks that follow."""

import pytest

from josh_units.commands import requests
from josh_units.text.times import HOUR, MINUTE, to_utc_text
from tests.fakes import NOON

pytestmark = [pytest.mark.both_engines, pytest.mark.slow]


def config(schedule):
    keys = 'command = "true"\ntimezone = "UTC"\nrandomized_delay = "0s"'
    return f'[source.a]\nschedule = "{schedule}"\n{keys}'


@pytest.fixture
def run_at_noon(site, systemd, clock):
    """Gives a function that runs noon's tick. Its job does `change`, and lasts 150 s."""

    def run(schedule, change):
        site.install(config(schedule))
        clock.now = NOON
        systemd.fire("a")
        clock.sleep(10)
        change()
        clock.sleep(140)
        systemd.attempts["a"].skip_passing_ticks()
        systemd.end("a")

    return run


def skips(site):
    return [(row["reason"], row["count"]) for row in site.sql("SELECT * FROM ingestion_skips")]


def test_no_tick_of_a_schedule_that_has_been_replaced_is_skipped(site, run_at_noon):
    run_at_noon("* * * * *", lambda: site.install(config("0 * * * *")))
    assert skips(site) == []


def test_the_next_tick_that_is_due_is_that_of_the_new_schedule(site, run_at_noon):
    run_at_noon("0 12 * * *", lambda: site.install(config("0 * * * *")))
    due = site.sql("SELECT next_due_at FROM ingestion_sources")
    assert due == [{"next_due_at": to_utc_text(NOON + HOUR)}]


def test_a_tick_after_the_end_of_a_timed_pause_is_not_skipped_as_paused(site, run_at_noon):
    until = NOON + MINUTE + 30
    run_at_noon("* * * * *", lambda: requests.pause(site.scope, ["a"], "ann", None, until))
    assert skips(site) == [("paused", 1), ("lock_held", 1)]
