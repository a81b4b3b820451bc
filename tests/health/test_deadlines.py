"""No source looks healthy while its work is not getting done. On a fake clock."""

import pytest

from josh_units.commands.requests import request_run
from josh_units.health.nagios import verdict
from josh_units.health.reasons import full_reason
from josh_units.health.snapshot import HostClock, read_health
from josh_units.model.run import NO_TIMEOUT
from josh_units.model.start import Request
from josh_units.text.times import DAY, HOUR, MINUTE, to_utc_text
from tests.fakes import NOON

pytestmark = pytest.mark.both_engines

HOURLY = '[source.a]\nschedule = "TZ=UTC 0 * * * *"\ncommand = "true"\n'
HOOK = '[source.a]\nmode = "on-demand"\ncommand = "true"\n'


@pytest.fixture
def at(site, clock, systemd):
    """Gives the health of the source at that time."""

    def health(moment):
        clock.now = moment
        return read_health(site.scope, "a").rows[0]

    return health


@pytest.mark.parametrize(
    ("keys", "start", "late_at"),
    [
        ('timeout = "none"', None, NOON + 2 * HOUR),
        ('timeout = "none"\nmax_overrun = "10m"', None, NOON + HOUR + 10 * MINUTE),
        ('max_overrun = "1h"', None, NOON + 2 * HOUR),
        ("", None, NOON + 6 * HOUR + MINUTE),  # its runner has outlived the timeout
        ("", Request(timeout=NO_TIMEOUT), NOON + 2 * HOUR),
        ("", Request("backfill", timeout=DAY), NOON + HOUR),
    ],
)
def test_a_run_that_holds_ticks_back_turns_late(site, systemd, at, keys, start, late_at):
    site.install(HOURLY + keys)
    at(NOON)
    systemd.fire("a", start and "by-hand", start)
    assert at(late_at - 1).state == "running"
    row = at(late_at + 1)
    assert (row.state, row.overdue_for, row.needs_attention) == ("late", "overrun", True)
    assert full_reason(row, HostClock(late_at)).endswith("longer than max_overrun allows")


def test_max_overrun_can_be_lifted(site, systemd, at):
    site.install(HOURLY + 'timeout = "none"\nmax_overrun = "none"')
    at(NOON)
    systemd.fire("a")
    assert at(NOON + 30 * DAY).state == "running"


def test_one_backfill_after_another_does_not_start_the_count_anew(site, systemd, at):
    site.install(HOURLY)
    for start in (NOON - 10, NOON + 50 * MINUTE):
        at(start)
        systemd.fire("a", "by-hand", Request("backfill"))
        row = at(start + 49 * MINUTE)
        systemd.end("a")
    assert (row.state, row.unhealthy_since) == ("late", to_utc_text(NOON + HOUR))


def test_a_hung_run_holds_back_a_trigger_or_the_wait_for_one(site, systemd, at):
    site.install(HOOK + 'timeout = "none"\nexpect_every = "1d"')
    request_run(site.scope, "a", "hook")
    began = NOON - 30
    systemd.fire("a", "trigger")
    assert at(began + DAY).state == "running"
    assert at(began + DAY + HOUR + 1).state == "late"
    at(NOON)
    request_run(site.scope, "a", "hook")
    assert [at(NOON + HOUR + step).state for step in (-1, 1)] == ["running", "late"]


def test_a_tolerated_failure_does_not_hide_a_run_that_hangs(site, systemd, at):
    site.install(HOURLY + 'timeout = "none"\nalert_after_failures = 3')
    at(NOON)
    systemd.fire("a")
    systemd.end("a", "failed")
    at(NOON + HOUR)
    systemd.fire("a")
    assert [at(NOON + hours * HOUR).needs_attention for hours in (2, 4)] == [False, True]


def test_a_feed_that_returns_nothing_turns_late_even_if_it_is_always_running(site, systemd, at):
    site.install(HOURLY + 'expect_records_every = "150m"')
    seen = []
    for hour, records in enumerate([5, 0, None, 0, 0, 2, 0]):
        at(NOON + hour * HOUR)
        systemd.fire("a")
        seen.append(at(NOON + hour * HOUR + 5).state)
        systemd.end("a", records_loaded=records)
    assert seen == ["running"] * 4 + ["late", "late", "running"]


def test_records_are_expected_from_the_last_one_or_else_from_the_install(site, systemd, at):
    site.install(HOOK)
    at(NOON + 9 * DAY)
    site.install(HOOK + 'expect_records_every = "1d"')
    assert [at(NOON + 10 * DAY + step).state for step in (-1, 1)] == ["new", "late"]
    for mode, state in (("backfill", "late"), ("incremental", "ok")):
        systemd.fire("a", "by-hand", Request(mode))
        systemd.end("a", records_loaded=3)
        assert at(NOON + 10 * DAY + 2).state == state
    site.install(HOOK)
    at(NOON + 20 * DAY)
    site.install(HOOK + 'expect_records_every = "1d"')
    assert at(NOON + 20 * DAY).unhealthy_since == to_utc_text(NOON + 11 * DAY + 2)


def test_a_warning_leaves_the_state_alone_and_shows_everywhere(site, systemd, at):
    site.install(HOOK)
    for mode, warning in (("incremental", "a child was killed"), ("backfill", None)):
        systemd.fire("a", "by-hand", Request(mode))
        systemd.end("a", warning=warning, records_loaded=7)
    assert (at(NOON).state, verdict([at(NOON)], NOON).label) == ("ok", "WARNING")
    for verb in ("status", "why a", "history", "check"):
        shown = site.cli(*verb.split(), code=None, env={"COLUMNS": "200"}).stdout
        assert "a child was killed" in shown
    assert 'josh_units_last_records_loaded{source="a"} 7\n' in site.cli("metrics").stdout


def test_a_failure_dates_from_the_first_in_a_row(site, systemd, at):
    site.install(HOURLY)
    for hour, status in enumerate(["failed", "success", "timeout", "failed"]):
        at(NOON + hour * HOUR)
        systemd.fire("a")
        systemd.end("a", status)
    assert at(NOON + 3 * HOUR).unhealthy_since == to_utc_text(NOON + 2 * HOUR)
