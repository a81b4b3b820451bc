"""A `catch_up` tick that something held back runs once the way is free."""

import pytest

from josh_units.commands import requests
from josh_units.host.settings import read_source
from josh_units.model.start import Request
from josh_units.services.boot_pass import boot_pass
from josh_units.store.session import open_session
from josh_units.store.starts import queue_lost_tick
from josh_units.text.times import HOUR, to_utc_text
from tests.fakes import NOON

pytestmark = pytest.mark.both_engines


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
    systemd.dispatch()
    skips = [("lock_held", ticks - 1)] if ticks > 1 else []
    assert record(site) == ([to_utc_text(NOON + (ticks - 1) * HOUR)], skips)


def test_one_that_met_an_incremental_run_stays_skipped(site, systemd, clock):
    systemd.fire("a", "by-hand", Request())
    clock.now = NOON
    systemd.fire_at_held_lock("a")
    systemd.end("a")
    systemd.dispatch()
    assert record(site) == ([], [("lock_held", 1)])


def test_the_next_tick_or_a_pause_takes_the_place_of_a_queued_one(site, systemd, clock):
    clock.now = NOON
    systemd.fire_at_held_lock("a")
    clock.now = NOON + HOUR
    systemd.fire("a")
    systemd.end("a")
    clock.now = NOON + 2 * HOUR
    systemd.fire_at_held_lock("a")
    requests.pause(site.scope, ["a"], "me", None, None)
    systemd.dispatch()
    assert record(site) == ([to_utc_text(NOON + HOUR)], [("lock_held", 1), ("paused", 1)])


def test_the_dispatcher_exits_though_two_starts_wait_for_a_foreign_lock(site, systemd, clock):
    clock.now = NOON
    systemd.locked.add("a")
    systemd.fire_at_held_lock("a")
    requests.request_run(site.scope, "a", "ann")
    clock.at(NOON + 300, lambda: pytest.fail("the dispatcher is still there"))
    systemd.dispatch()
    assert len(site.sql("SELECT * FROM ingestion_queue")) == 2


def test_a_lost_tick_that_the_next_one_replaces_was_missed_and_met_no_lock(site, systemd, clock):
    clock.now = NOON + HOUR - 1
    with open_session(site.scope) as db:
        queue_lost_tick(db, read_source(site.scope, "a"))
    assert site.sql("SELECT cause FROM ingestion_queue") == [{"cause": "tick"}]
    clock.now = NOON + HOUR
    systemd.fire("a")
    assert record(site) == ([to_utc_text(NOON + HOUR)], [("missed", 1)])


@pytest.mark.parametrize("is_timer_first", [True, False])
def test_a_tick_runs_once_when_the_boot_pass_and_the_timer_meet(
    site, systemd, clock, is_timer_first
):
    clock.now = NOON
    steps = [lambda: systemd.fire("a"), lambda: boot_pass(site.scope)]
    for step in steps if is_timer_first else reversed(steps):
        step()
    systemd.dispatch()
    assert record(site) == ([to_utc_text(NOON)], [])


def test_a_tick_waits_a_moment_for_a_fire_that_is_only_deciding(site, systemd, clock):
    site.install('[source.a]\nevery = "1h"\ncommand = "true"\ncatch_up = false')
    clock.now = NOON
    systemd.locked.add("a")
    clock.at(NOON + 1, systemd.locked.clear)
    systemd.fire("a")
    assert record(site) == ([to_utc_text(NOON)], [])
