"""Blackouts, on a fake clock and without systemd."""

import pytest

from josh_units.commands.requests import request_run
from josh_units.commands.why import explain
from josh_units.model.start import Request
from josh_units.text.times import HOUR, MINUTE
from tests.fakes import NOON
from tests.steps import record_pass

pytestmark = pytest.mark.both_engines

AFTERNOON = '[defaults]\ntimezone = "UTC"\n'
AFTERNOON += 'blackout = "* 13-15 * * *"\n[source.a]\ncommand = "true"\n'
HOURLY = AFTERNOON + 'schedule = "0 * * * *"\n'


def skips(site):
    return [(row["reason"], row["count"]) for row in site.sql("SELECT * FROM ingestion_skips")]


@pytest.mark.parametrize("is_up", [True, False])
def test_it_skips_ticks_and_raises_no_late_until_it_is_over(site, systemd, clock, is_up):
    site.install(HOURLY)
    clock.now = NOON
    systemd.fire("a")
    systemd.end("a")
    for clock.now in range(NOON + HOUR, NOON + 4 * HOUR, HOUR) if is_up else ():
        systemd.fire("a")
        clock.sleep(50 * MINUTE)
        assert "OK; in a blackout until " in systemd.reason("a")
    clock.now = NOON + 4 * HOUR + 5 * MINUTE
    assert systemd.states() == {"a": "ok"}
    clock.sleep(MINUTE)
    assert systemd.states() == {"a": "late"}
    systemd.fire("a")
    assert skips(site) == [("blackout", 3), ("missed", 1)]


@pytest.mark.parametrize("keys", ["", "catch_up = true"])
def test_the_health_pass_records_a_tick_within_one_whose_fire_was_lost(site, systemd, clock, keys):
    site.install(HOURLY + keys)
    clock.now = NOON
    systemd.fire("a")
    systemd.end("a")
    clock.now = NOON + HOUR + 10 * MINUTE
    record_pass(site.scope)
    assert skips(site) == [("blackout", 1)]


def test_why_does_not_say_that_a_source_with_a_skipped_tick_has_not_been_due(site, systemd, clock):
    clock.now = NOON + 30 * MINUTE
    site.install(HOURLY)
    clock.now = NOON + HOUR
    systemd.fire("a")
    assert "next tick outside a blackout" in explain(site.scope, "a").next_steps[-1]


def test_it_clears_no_source_that_was_late(site, systemd, clock):
    site.install(HOURLY)
    for clock.now in (NOON + 50 * MINUTE, NOON + HOUR, NOON + 2 * HOUR):
        systemd.fire("a")
        assert systemd.states() == {"a": "late"}


def test_a_trigger_and_a_retry_wait_for_its_end_and_a_run_by_hand_does_not(site, systemd, clock):
    site.install(AFTERNOON + 'retry = "10m"')
    clock.now = NOON + 55 * MINUTE
    request_run(site.scope, "a", "hook")
    systemd.dispatch()
    systemd.end("a", "failed")
    request_run(site.scope, "a", "hook")
    clock.now = NOON + 3 * HOUR
    systemd.dispatch()
    assert (systemd.wake_at, systemd.states()) == (NOON + 4 * HOUR, {"a": "retrying"})
    assert systemd.fire("a", "by-hand", Request())
    systemd.end("a")
    assert "a run waits for the end of its blackout" in systemd.reason("a")
    clock.now = systemd.wake_at
    systemd.dispatch()
    assert [run["cause"] for run in site.runs("a")] == ["trigger", "manual", "trigger"]


def test_a_tick_in_line_for_a_pool_becomes_a_skip_when_it_begins(site, systemd, clock):
    site.install(HOURLY + 'pool = "p"\n[source.b]\ncommand = "true"\npool = "p"')
    systemd.fire("b", "by-hand", Request())
    clock.now = NOON
    systemd.fire("a")
    systemd.dispatch()
    clock.now = systemd.wake_at
    systemd.dispatch()
    clock.now = NOON + 4 * HOUR
    assert (skips(site), systemd.states()["a"]) == ([("blackout", 1)], "new")


@pytest.mark.parametrize(
    "keys", ['mode = "on-demand"\nexpect_every = "2h"', 'expect_records_every = "2h"']
)
def test_its_time_counts_against_no_deadline(site, systemd, clock, keys):
    site.install(AFTERNOON + keys)
    due = clock.now + 5 * HOUR
    for clock.now, state in ((due - 1, "new"), (due + 1, "late")):
        assert systemd.states() == {"a": state}


def test_adding_or_removing_one_moves_only_the_times_ahead(site, systemd, clock):
    plain = '[source.a]\ncommand = "true"\nschedule = "TZ=UTC 0 * * * *"\n'
    site.install(plain)
    assert site.install(plain + 'blackout = "* * * * *"')["warnings"][0].endswith("by itself")
    clock.sleep(100 * HOUR)
    assert systemd.states() == {"a": "new"}
    site.install(plain)
    assert systemd.states() == {"a": "new"}
    clock.sleep(HOUR)
    site.install(plain + 'blackout = "* * * * *"')
    assert systemd.states() == {"a": "late"}
