"""A range's windows pass the same gates as every start. On a fake clock, without systemd."""

import pytest

from josh_units.commands import requests
from josh_units.commands.backfill import plan_range, start_range
from josh_units.commands.stop import stop
from josh_units.host.settings import Range
from josh_units.model.start import Request
from josh_units.services.boot_pass import boot_pass
from josh_units.text.times import HOUR, MINUTE, stored_time
from tests.fakes import NOON

pytestmark = pytest.mark.both_engines

HOURLY = '[source.a]\nschedule = "TZ=UTC 0 * * * *"\ncommand = "true"\n'


@pytest.fixture
def begin(site, systemd):
    def begin_range(config=HOURLY):
        site.install(config)
        plan = plan_range(site.scope, Range("a", "2020-01-01", "2020-01-07", "1d", ()), again=False)
        start_range(site.scope, plan.asked, again=False)
        systemd.dispatch()

    return begin_range


def step(systemd, status="success"):
    """End the run. Gives the day of the window that runs next, or else that run's cause."""
    systemd.end("a", status)
    systemd.dispatch()
    return running(systemd)


def running(systemd):
    run = systemd.open_runs.get("a")
    return run and (int(run.window_start[8:10]) if run.window_start else run.cause)


@pytest.mark.parametrize("has_fired", [True, False])
def test_the_latest_tick_during_a_window_runs_before_the_next(
    site, systemd, clock, begin, has_fired
):
    begin()
    for clock.now in (NOON, NOON + HOUR) if has_fired else ():
        systemd.fire_at_held_lock("a")
    clock.now = NOON + HOUR + 30 * MINUTE
    assert [step(systemd), step(systemd)] == ["tick", 2]
    assert site.runs("a")[1]["scheduled_for"].startswith("2027-01-15T13:00")
    assert site.sql("SELECT sum(count) AS skipped FROM ingestion_skips") == [{"skipped": 1}]


def test_a_failed_window_is_retried_and_then_left_and_changes_no_state(site, systemd, clock, begin):
    begin(HOURLY + 'retry = "5s"')
    assert step(systemd, "failed") is None
    clock.sleep(5)
    systemd.dispatch()
    assert [running(systemd), step(systemd, "failed"), step(systemd)] == [1, 2, 3]
    row = systemd.health()["a"]
    assert (row.state, row.failures, row.last_success_at) == ("new", 0, None)
    assert systemd.reason("a").endswith("backfilled 1 of 6 windows")
    assert [(run["cause"], run["attempt"]) for run in site.runs("a")[:3]] == [
        ("window", 1),
        ("retry", 2),
        ("window", 1),
    ]


def test_status_says_so_while_a_window_waits_for_a_retry(systemd, clock, begin):
    begin(HOURLY + 'retry = "5s"')
    assert [step(systemd), step(systemd, "failed")] == [2, None]
    assert systemd.reason("a").endswith("backfilled 1 of 6 windows, and one waits for a retry")
    clock.sleep(5)
    systemd.dispatch()
    assert systemd.reason("a").endswith("backfilled 1 of 6 windows")


def test_a_window_that_runs_before_its_end_is_a_hole(systemd, clock, begin):
    begin('[source.a]\ntimezone = "UTC"\ncommand = "true"')
    clock.now = stored_time("2020-01-02T12:00Z")
    assert [step(systemd) for _ in range(4)] == [2, 3, 4, None]
    assert systemd.health()["a"].range_succeeded == 1


def test_three_failures_in_a_row_end_it(systemd, begin):
    begin()
    statuses = ["failed", "success", "failed", "timeout", "failed"]
    assert [step(systemd, status) for status in statuses] == [2, 3, 4, 5, None]
    assert systemd.reason("a").endswith("its backfill ended with only 1 of 6 windows")


def test_the_window_that_a_power_cut_has_ended_runs_again(site, systemd, begin):
    begin()
    step(systemd)
    site.sql("UPDATE ingestion_runs SET process = '1:999999999999'")
    systemd.attempts.clear()
    boot_pass(site.scope)
    systemd.dispatch()
    assert running(systemd) == 2


def test_it_waits_for_a_pause_a_pool_and_a_blackout(site, systemd, clock, begin):
    other = '[source.b]\ncommand = "true"\npool = "p"\n'
    begin(other + other.replace("b]", "a]") + 'timezone = "UTC"\nblackout = "* 12 * * *"')
    requests.pause(site.scope, ["a"], "me", None, None)
    assert step(systemd) is None
    requests.resume(site.scope, ["a"])
    systemd.fire("b", "by-hand", Request())
    systemd.dispatch()
    assert "1st in line for pool p" in systemd.reason("a")
    clock.now = NOON
    systemd.end("b")
    systemd.dispatch()
    assert (running(systemd), systemd.wake_at) == (None, NOON + HOUR)
    clock.now = NOON + HOUR
    systemd.dispatch()
    assert running(systemd) == 2


def test_stop_cancels_it_and_a_row_alone_starts_no_window(site, systemd, begin):
    begin()
    systemd.end("a")
    assert stop(site.scope, "a") is True
    site.sql("INSERT INTO ingestion_queue (source, cause, queued_at) VALUES ('a', 'window', '')")
    systemd.dispatch()
    assert (len(site.runs("a")), systemd.health()["a"].range_windows) == (1, None)
