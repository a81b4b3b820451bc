"""Retries, on a fake clock and without systemd."""

import pytest

from josh_units.commands import requests
from josh_units.commands.requests import request_run
from josh_units.commands.stop import stop
from josh_units.model.start import Request
from josh_units.services.boot_pass import boot_pass
from josh_units.text.times import HOUR, MINUTE, to_utc_text
from tests.fakes import NOON

pytestmark = pytest.mark.both_engines

HOURLY = """
[source.a]
schedule = "TZ=UTC 0 * * * *"
randomized_delay = "0s"
command = "true"
"""
TWICE = HOURLY + 'retry = ["1m", "10m"]\n'


@pytest.fixture
def fail_at_noon(site, systemd, clock):
    def fail(config=TWICE, status="failed", **outcome):
        site.install(config)
        clock.now = NOON
        systemd.fire("a")
        systemd.end("a", status, **outcome)
        systemd.dispatch()

    return fail


def wake_up(systemd):
    systemd.clock.now = systemd.wake_at
    systemd.dispatch()


def test_two_failures_and_a_success_are_three_rows_and_never_unhealthy(site, systemd, fail_at_noon):
    fail_at_noon()
    assert (systemd.wake_at, systemd.states()) == (NOON + MINUTE, {"a": "retrying"})
    assert "failed; attempt 2 of 3 at " in systemd.reason("a")
    wake_up(systemd)
    assert (systemd.states(), "attempt 2 of 3 running" in systemd.reason("a")) == (
        {"a": "retrying"},
        True,
    )
    systemd.end("a", "timeout")
    systemd.dispatch()
    assert (systemd.wake_at, systemd.health()["a"].failures) == (NOON + 11 * MINUTE, 0)
    wake_up(systemd)
    systemd.end("a")
    columns = ("attempt", "cause", "triggered_by", "scheduled_for")
    assert [tuple(run[column] for column in columns) for run in site.runs("a")] == [
        (attempt, cause, "scheduler", to_utc_text(NOON))
        for attempt, cause in ((1, "tick"), (2, "retry"), (3, "retry"))
    ]
    assert systemd.states() == {"a": "ok"}


def test_a_spent_series_is_one_failure_and_the_next_stays_failed(systemd, clock, fail_at_noon):
    fail_at_noon()
    for _ in range(2):
        wake_up(systemd)
        systemd.end("a", "failed")
        systemd.dispatch()
    row = systemd.health()["a"]
    assert (row.state, row.failures, systemd.wake_at) == ("failed", 1, None)
    assert (row.unhealthy_since, row.failed_attempts) == (to_utc_text(NOON), 3)
    clock.now = NOON + HOUR
    systemd.fire("a")
    systemd.end("a", "failed")
    row = systemd.health()["a"]
    assert (row.state, row.failures, row.attempt) == ("failed", 1, 2)


@pytest.mark.parametrize("ending", ["tick", "trigger", "by hand", "stop", "pause", "bare pause"])
def test_these_end_a_series_as_a_failure(site, systemd, clock, fail_at_noon, ending):
    fail_at_noon(HOURLY + 'retry = "30m"')
    clock.now = NOON + (HOUR if ending == "tick" else MINUTE)
    if ending == "trigger":
        request_run(site.scope, "a", "hook")
        systemd.fire("a", "trigger")
    elif ending == "stop":
        assert stop(site.scope, "a") is True
    elif ending == "pause":
        requests.pause(site.scope, ["a"], "me", None, None)
    elif ending == "bare pause":
        site.sql("UPDATE ingestion_sources SET schedule_mode = 'paused'")
    else:
        systemd.fire("a", *(("by-hand", Request()) if ending == "by hand" else ()))
    requests.resume(site.scope, None)
    row = systemd.health()["a"]
    assert (row.state, row.failures, row.needs_attention, row.retry_at) == ("failed", 1, True, None)


def test_a_skipped_tick_and_a_backfill_end_nothing(site, systemd, clock, fail_at_noon):
    fail_at_noon(HOURLY + 'retry = "30m"')
    systemd.fire("a", "by-hand", Request("backfill"))
    clock.now = NOON + HOUR
    systemd.fire_at_held_lock("a")
    systemd.end("a")
    assert systemd.states() == {"a": "retrying"}


@pytest.mark.parametrize(
    ("keys", "outcome", "state"),
    [
        ("", {"status": "interrupted"}, "retrying"),
        ("", {"status": "interrupted", "was_stopped": True}, "failed"),
        ("retry_exit_codes = [75]", {"exit_code": 75}, "retrying"),
        ("retry_exit_codes = [75]", {"exit_code": 1}, "failed"),
    ],
)
def test_which_failures_are_retried(systemd, fail_at_noon, keys, outcome, state):
    fail_at_noon(TWICE + keys, **outcome)
    assert systemd.states() == {"a": state}


def test_a_run_by_hand_is_not_retried_and_a_trigger_is_as_itself(site, systemd):
    site.install('[source.a]\ncommand = "true"\nretry = "1m"')
    systemd.fire("a", "by-hand", Request(triggered_by="scheduler"))
    systemd.end("a", "failed")
    assert site.sql("SELECT * FROM ingestion_queue") == []
    request_run(site.scope, "a", "hook")
    systemd.dispatch()
    systemd.end("a", "failed")
    systemd.clock.sleep(MINUTE)
    systemd.dispatch()
    run = site.runs("a")[-1]
    assert (run["attempt"], run["triggered_by"], run["actor"]) == (2, "external", "hook")


def test_a_run_that_the_power_cut_is_retried(site, systemd, clock):
    site.install(TWICE)
    clock.now = NOON
    systemd.fire("a")
    site.sql("UPDATE ingestion_runs SET process = '1:999999999999'")
    boot_pass(site.scope)
    assert (systemd.states(), site.runs("a")[0]["status"]) == ({"a": "retrying"}, "interrupted")


@pytest.mark.parametrize(("back_at", "cause"), [(HOUR + 60, "tick"), (HOUR + 900, "retry")])
def test_at_boot_a_tick_that_will_run_goes_first(
    site, systemd, clock, fail_at_noon, back_at, cause
):
    fail_at_noon()
    clock.now = NOON + back_at
    boot_pass(site.scope)
    systemd.dispatch()
    clock.sleep(30)
    systemd.dispatch()
    assert [run["cause"] for run in site.runs("a")] == ["tick", cause]


def test_a_retry_that_never_begins_is_late(systemd, clock, fail_at_noon):
    fail_at_noon()
    clock.now = NOON + 6 * MINUTE
    assert systemd.states() == {"a": "retrying"}
    clock.now = NOON + 8 * MINUTE
    assert systemd.states() == {"a": "late"}


def test_min_records_fails_an_attempt_and_the_job_knows_its_attempt(site):
    command = "echo $JOSH_ATTEMPT > $JOSH_RECORDS_FILE"
    site.install(f'[source.a]\ncommand = "{command}"\nmin_records = 2\nretry = ["1h", "1h"]')
    site.cli("trigger", "a", code=1)
    site.bring_retries_forward()
    site.cli("health-pass")
    runs = [(run["status"], run["records_loaded"]) for run in site.runs("a")]
    assert runs == [("failed", 1), ("success", 2)]
