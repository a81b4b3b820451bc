"""A `catch_up` tick that something held back runs once the way is free."""

import pytest

from josh_units.launch.dispatch import dispatch
from josh_units.starts import pauses, triggers
from josh_units.starts.queued_ticks import queue_lost_tick
from josh_units.starts.request import Request
from josh_units.store.connection import open_database, transaction
from josh_units.store.settings import read_source
from josh_units.system.layout import DATABASE
from josh_units.text.times import HOUR, to_utc_text
from tests.fakes import NOON, deciding_runner


@pytest.fixture(autouse=True)
def _installed(site, systemd, clock):
    site.install('[source.a]\nevery = "1h"\ncommand = "true"\nstartup_delay = "0s"')


def record(site):
    ran = [run["scheduled_for"] for run in site.runs("a", "cause = 'tick'")]
    return ran, [(s["reason"], s["count"]) for s in site.sql("SELECT * FROM ingestion_skips")]


@pytest.mark.parametrize("ticks", [1, 3])
@pytest.mark.parametrize("holder", [Request("backfill"), None])
def test_the_latest_tick_behind_a_backfill_or_a_foreign_lock_runs(
    site, systemd, clock, holder, ticks
):
    if holder:
        systemd.fire("a", "by-hand", holder)
    for hour in range(ticks):
        clock.now = NOON + hour * HOUR
        systemd.fire_at_held_lock("a")
    clock.sleep(1000)
    if holder:
        systemd.end("a")
    dispatch(site.layout, print)
    skips = [("lock_held", ticks - 1)] if ticks > 1 else []
    assert record(site) == ([to_utc_text(NOON + (ticks - 1) * HOUR)], skips)


def test_one_that_met_an_incremental_run_stays_skipped(site, systemd, clock):
    systemd.fire("a", "by-hand", Request())
    clock.now = NOON
    systemd.fire_at_held_lock("a")
    systemd.end("a")
    dispatch(site.layout, print)
    assert record(site) == ([], [("lock_held", 1)])


def test_the_next_tick_or_a_pause_takes_the_place_of_a_queued_one(site, systemd, clock):
    clock.now = NOON
    systemd.fire_at_held_lock("a")
    clock.now = NOON + HOUR
    systemd.fire("a")
    systemd.end("a")
    clock.now = NOON + 2 * HOUR
    systemd.fire_at_held_lock("a")
    pauses.pause(site.layout, ["a"], "me", None, None)
    dispatch(site.layout, print)
    assert record(site) == ([to_utc_text(NOON + HOUR)], [("lock_held", 1), ("paused", 1)])


def test_the_dispatcher_exits_though_two_starts_wait_for_a_foreign_lock(site, systemd, clock):
    clock.now = NOON
    systemd.locked.add("a")
    systemd.fire_at_held_lock("a")
    triggers.request_run(site.layout, "a", "ann")
    clock.at(NOON + 300, lambda: pytest.fail("the dispatcher is still there"))
    dispatch(site.layout, print)
    assert len(site.sql("SELECT * FROM ingestion_queue")) == 2


def test_a_lost_tick_that_the_next_one_replaces_was_missed_and_met_no_lock(site, systemd, clock):
    clock.now = NOON + HOUR - 1
    with open_database(site.layout, DATABASE) as db, transaction(db):
        queue_lost_tick(db, read_source(site.layout, "a"), clock.now)
    assert site.sql("SELECT cause FROM ingestion_queue") == [{"cause": "tick"}]
    clock.now = NOON + HOUR
    systemd.fire("a")
    assert record(site) == ([to_utc_text(NOON + HOUR)], [("missed", 1)])


@pytest.mark.parametrize(("holder", "loser"), [(None, "boot"), ("boot", None)])
def test_a_tick_runs_once_when_the_boot_pass_and_the_timer_fire_together(
    site, systemd, clock, holder, loser
):
    name = f"raced-by-{holder}"  # which no other test's runner has
    site.install(f'[source.{name}]\nschedule = "0 * * * *"\ncommand = "true"')
    clock.now = NOON
    with deciding_runner(name, holder):
        systemd.fire_at_held_lock(name, loser)
    systemd.fire(name, holder)
    systemd.dispatch()
    assert [run["scheduled_for"] for run in site.runs(name)] == [to_utc_text(NOON)]
    assert site.sql("SELECT * FROM ingestion_skips") == []
