"""What waits in the queue goes by the settings of now, and by no copy of earlier ones."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from josh_units.commands import requests
from josh_units.commands.backfill import plan_range, start_range
from josh_units.host import settings
from josh_units.host.manager import Service
from josh_units.model.paths import LOCK_DIR
from josh_units.services.failed_unit import record_failure
from josh_units.store import UnitEnding
from josh_units.text.times import HOUR, MINUTE, to_utc_text
from tests.fakes import NOON

pytestmark = pytest.mark.both_engines

DEFAULTS = '[defaults]\ntimezone = "UTC"\nrandomized_delay = "0s"\n'
POOLED = DEFAULTS + 'pool = "p"\n'


def daily(name, keys=""):
    return f'[source.{name}]\ncommand = "true"\nschedule = "0 12 * * *"\n{keys}\n'


def unscheduled(name, keys=""):
    return f'[source.{name}]\ncommand = "true"\n{keys}\n'


@pytest.fixture
def at_noon(site, systemd, clock):
    def install_and_fire(config, names):
        site.install(config)
        clock.now = NOON
        for name in names:
            systemd.fire(name)
        systemd.dispatch()

    return install_and_fire


def running_after(systemd, ended=None, status="success"):
    if ended:
        systemd.end(ended, status)
    systemd.dispatch()
    return "".join(systemd.open_runs)


def skips(site):
    rows = site.sql("SELECT source, reason, detail FROM ingestion_skips")
    return [tuple(row.values()) for row in rows]


def copy_database(source, target):
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


def test_a_retry_that_a_blackout_deferred_goes_when_the_blackout_is_removed(
    site, systemd, clock, at_noon
):
    at_noon(DEFAULTS + daily("a", 'retry = "1h"\nblackout = "* 13-20 * * *"'), "a")
    running_after(systemd, "a", "failed")
    assert systemd.wake_at == NOON + 9 * HOUR
    clock.now = NOON + 2 * HOUR
    site.install(DEFAULTS + daily("a", 'retry = "1h"'))
    assert running_after(systemd) == "a"


def test_a_pause_that_ended_before_the_failure_leaves_the_retry(site, systemd, clock, at_noon):
    at_noon(DEFAULTS + daily("a", 'retry = "1h"'), "a")
    requests.pause(site.scope, ["a"], "me", None, NOON + MINUTE)
    clock.sleep(2 * MINUTE)
    running_after(systemd, "a", "failed")
    assert (systemd.states(), systemd.wake_at) == ({"a": "retrying"}, clock.now + HOUR)


def test_with_retry_removed_the_source_has_failed_and_no_attempt_is_promised(
    site, systemd, at_noon
):
    at_noon(DEFAULTS + daily("a", 'retry = "1h"'), "a")
    running_after(systemd, "a", "failed")
    site.install(DEFAULTS + daily("a"))
    row = systemd.health()["a"]
    assert (row.state, row.attempt, row.retry_at) == ("failed", None, None)
    assert site.sql("SELECT state, attempt FROM ingestion_health") == [
        {"state": "failed", "attempt": None}
    ]
    assert (running_after(systemd), systemd.wake_at) == ("", None)


def test_no_retry_is_promised_that_the_next_tick_would_cancel(systemd, at_noon):
    at_noon(DEFAULTS + daily("a", 'retry = "25h"'), "a")
    running_after(systemd, "a", "failed")
    row = systemd.health()["a"]
    assert (row.state, row.retry_at, systemd.wake_at) == ("failed", None, None)


@pytest.mark.sqlite
def test_a_chain_holds_after_a_restore_from_before_its_edit(site, systemd, clock, tmp_path):
    site.install(DEFAULTS + daily("a") + unscheduled("b"))
    copy_database(site.database, tmp_path / "copy")
    site.install(DEFAULTS + daily("a") + unscheduled("b", 'after = "a"'))
    copy_database(tmp_path / "copy", site.database)
    clock.now = NOON
    systemd.fire("a")
    assert running_after(systemd, "a") == "b"


@pytest.mark.sqlite
def test_a_restored_line_does_not_stall_behind_a_source_that_is_gone(
    site, systemd, at_noon, tmp_path
):
    at_noon(POOLED + daily("a") + daily("b") + daily("c"), "abc")
    systemd.end("a")
    copy_database(site.database, tmp_path / "copy")
    site.install(POOLED + daily("a") + daily("c"))
    copy_database(tmp_path / "copy", site.database)
    assert running_after(systemd) == "c"


@pytest.mark.parametrize(
    ("edited", "when"), [("", "it was removed"), (unscheduled("b"), "its schedule was taken away")]
)
def test_a_tick_in_line_becomes_a_skip_that_says_why(site, systemd, at_noon, edited, when):
    at_noon(POOLED + daily("a") + daily("b"), "ab")
    site.install(POOLED + daily("a") + edited)
    assert running_after(systemd, "a") == ""
    assert skips(site) == [("b", "lock_held", f"waiting for pool p when {when}")]


@pytest.mark.parametrize("is_removed_in_mid_run", [True, False])
def test_a_source_that_is_added_back_starts_no_old_retry(
    site, systemd, clock, at_noon, is_removed_in_mid_run
):
    config = DEFAULTS + daily("a", 'retry = "1m"') + daily("b")
    at_noon(config, "a")
    steps = [lambda: site.install(DEFAULTS + daily("b")), lambda: systemd.end("a", "failed")]
    for step in steps if is_removed_in_mid_run else reversed(steps):
        step()
    clock.sleep(HOUR)
    site.install(config)
    assert running_after(systemd) == ""


@pytest.mark.parametrize("edited", ["", daily("a", 'pool = "other"')])
def test_a_run_keeps_its_slot_though_its_source_has_left_the_pool(site, systemd, at_noon, edited):
    at_noon(POOLED + daily("a") + daily("b"), "ab")
    site.install(POOLED + edited + daily("b"))
    assert running_after(systemd) == "a"
    assert running_after(systemd, "a") == "b"


def test_a_truncated_settings_file_stalls_no_pool(site, systemd, at_noon):
    at_noon(POOLED + daily("a") + daily("b") + daily("c"), "abc")
    site.path(settings.source_file("b")).write_text('{"form')
    assert running_after(systemd, "a") == "c"
    assert systemd.states()["b"] == "misconfigured"


def test_a_start_whose_unit_is_refused_steps_aside_and_is_late(site, systemd, clock, at_noon):
    at_noon(POOLED + daily("a") + daily("b") + daily("c"), "abc")
    systemd.unstartable.add("b")
    assert running_after(systemd, "a") == "c"
    clock.sleep(1)
    assert (systemd.states()["b"], Service.HEALTH_PASS in systemd.woken) == ("late", True)
    assert "its unit cannot be started" in systemd.reason("b")
    systemd.unstartable.clear()
    assert running_after(systemd, "c") == "b"


@pytest.mark.sqlite
def test_a_truncated_range_file_is_unhealthy_until_the_range_is_given_again(site, systemd, clock):
    def give_range():
        wanted = settings.Range("a", "2020-01-01", "2020-01-03", "1d", ())
        start_range(site.scope, plan_range(site.scope, wanted, again=False).asked, again=False)

    site.install(DEFAULTS + unscheduled("a"))
    give_range()
    Path(settings.range_file(site.scope, "a")).write_text("")
    assert running_after(systemd) == ""
    clock.sleep(1)
    assert systemd.health()["a"].needs_attention
    assert "the file of its range is damaged" in systemd.reason("a")
    give_range()
    assert (running_after(systemd), systemd.health()["a"].needs_attention) == ("a", False)


def test_a_lost_lock_folder_is_made_again_and_the_tick_runs(site, systemd, clock):
    site.install(DEFAULTS + daily("a"))
    shutil.rmtree(site.path(LOCK_DIR))
    clock.now = NOON
    record_failure(site.scope, "josh-a.service", UnitEnding("", "exit-code", "226"), print)
    assert site.path(f"{LOCK_DIR}/ingest-a.lock").exists()
    assert running_after(systemd) == "a"
    assert [run["scheduled_for"] for run in site.runs("a")] == [to_utc_text(NOON)]


@pytest.mark.sqlite
def test_a_tick_that_could_not_be_recorded_is_not_blamed_on_the_timer(site, systemd, clock):
    site.install(DEFAULTS + daily("a", "catch_up = false"))
    clock.now = NOON
    aside = site.database.rename(site.database.with_name("aside"))
    systemd.fire("a")
    aside.rename(site.database)
    clock.now = NOON + 24 * HOUR
    systemd.fire("a")
    assert skips(site) == [
        ("a", "missed", f"its fire came, but the database {site.database} is missing")
    ]
