"""What an operator changes while a job runs holds for the ticks that follow."""

from contextlib import closing
from unittest.mock import Mock

import pytest

from josh_units.runner import fire
from josh_units.runner.attempt import Attempt
from josh_units.starts import pauses
from josh_units.store import settings
from josh_units.store.connection import Database
from josh_units.store.runs import Outcome
from josh_units.system.processes import this_process
from josh_units.text.times import HOUR, MINUTE, to_utc_text
from tests.fakes import NOON


def config(schedule):
    keys = 'command = "true"\ntimezone = "UTC"\nrandomized_delay = "0s"'
    return f'[source.a]\nschedule = "{schedule}"\n{keys}'


@pytest.fixture
def run_at_noon(site, clock, monkeypatch):
    """Gives a function that runs noon's tick. Its job does `change`, and lasts 150 s."""

    def run(schedule, change):
        def job(_attempt, _orders, _deadline, meanwhile):
            clock.sleep(10)
            change()
            clock.sleep(140)
            meanwhile()
            return Outcome("success"), None

        site.install(config(schedule))
        clock.now = NOON
        process = Mock(identity=this_process().identity, age=0)
        monkeypatch.setattr(fire, "this_process", lambda: process)
        monkeypatch.setattr(Attempt, "_run_job", job)
        installed = settings.read_source(site.layout, "a")
        journal, signals = Mock(is_journald=False), Mock(asked_to_end=False)
        with closing(Database(site.layout, installed.database)) as db:
            assert fire.FireHandler(site.layout, installed, None, db, journal, signals).handle()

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
    run_at_noon("* * * * *", lambda: pauses.pause(site.layout, ["a"], "ann", None, until))
    assert skips(site) == [("paused", 1), ("lock_held", 1)]
