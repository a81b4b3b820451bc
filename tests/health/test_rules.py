"""The rule of each mode, as `status` and the view tell it."""

import sqlite3
import time
from contextlib import closing
from datetime import datetime

import pytest

from josh_units.model.health import HEALTH_COLUMNS
from tests.health.helpers import DAY, HOUR, MINUTE, add_run, add_skip, ago, change
from tests.steps import record_pass

pytestmark = pytest.mark.both_engines

CONFIG = """
    [source.timed]
    schedule = "0 0 29 2 *"
    command = "true"
    [source.by-hand]
    command = "true"
    [source.hook]
    mode = "on-demand"
    expect_every = "1d"
    command = "true"
"""


@pytest.fixture(autouse=True)
def _installed(site):
    site.install(CONFIG)


def state(site, source):
    """What `status` says, which the view must agree with after a health pass."""
    told = site.states()[source]
    record_pass(site.scope)
    assert in_view(site, source) == told
    return told


def in_view(site, source):
    return site.sql("SELECT state FROM ingestion_health WHERE source = ?", source)[0]["state"]


def reason(site, source):
    return site.json("status", source)[0]["reason"]


def test_a_new_install_is_new_and_shows_no_zeros(site):
    for row in site.json("status"):
        assert (row["state"], row["last_run_at"], row["last_success_at"]) == ("new", None, None)
        assert row["reason"].endswith("never run")


def test_a_tick_is_late_only_past_its_delay_and_grace(site):
    add_run(site, "timed", age=27 * MINUTE)
    change(site, "timed", next_due_at=ago(320))
    assert reason(site, "timed") == "Scheduled, last run 27m ago, OK"
    change(site, "timed", next_due_at=ago(340))
    assert state(site, "timed") == "late"
    site.cli("run", "timed")
    assert state(site, "timed") == "ok"


def test_the_deadline_comes_from_the_schedule_and_not_from_the_age_of_the_last_run(site):
    add_run(site, "timed", age=1000 * DAY)
    [row] = site.json("status", "timed")
    assert row["state"] == "ok"
    assert datetime.fromisoformat(row["next_due_at"]) == datetime.fromisoformat(
        row["next_fire_time"]
    )


def test_a_skip_is_never_a_success(site):
    change(site, "timed", next_due_at=ago(HOUR))
    add_skip(site, "timed", "lock_held", HOUR)
    [row] = site.json("status", "timed")
    assert (row["state"], row["last_success_at"]) == ("late", None)


def test_a_source_held_up_by_its_backfill_is_running(site):
    change(site, "timed", next_due_at=ago(50 * MINUTE), mode_changed_at=ago(DAY))
    add_run(site, "timed", "running", age=2 * HOUR, mode="backfill")
    assert state(site, "timed") == "running"
    assert reason(site, "timed") == "Scheduled, held up by its backfill, running for 2h"


@pytest.mark.parametrize("status", ["failed", "timeout", "interrupted"])
def test_a_manual_source_is_unhealthy_for_a_failure_and_never_for_time(site, status):
    add_run(site, "by-hand", age=900 * DAY)
    assert state(site, "by-hand") == "ok"
    add_run(site, "by-hand", status)
    assert state(site, "by-hand") == "failed"
    add_run(site, "by-hand", "running")
    assert state(site, "by-hand") == "failed"


def test_on_demand_counts_from_the_install_and_then_from_each_trigger(site):
    change(site, "hook", mode_changed_at=ago(2 * DAY))
    add_run(site, "hook", triggered_by="manual")
    assert state(site, "hook") == "late"
    site.cli("trigger", "hook")
    assert state(site, "hook") == "ok"


def test_a_pause_is_unhealthy_only_past_max_pause(site):
    add_run(site, "timed", "failed")
    site.cli("pause", "timed", "--reason", "upstream \x1b[2Jis down", env={"SUDO_USER": ""})
    assert state(site, "timed") == "paused"
    assert reason(site, "timed").endswith(": upstream \\x1b[2Jis down")
    change(site, "timed", mode_changed_at=ago(8 * DAY))
    assert state(site, "timed") == "paused-too-long"


@pytest.mark.parametrize("way", ["verbs", "update", "timed"])
def test_just_after_a_pause_nothing_is_late(site, way):
    change(site, "timed", next_due_at=ago(DAY))
    if way == "update":
        change(site, "timed", schedule_mode="paused")
    else:
        site.cli("pause", "timed", "--for", "1h", "--reason", "why")
    assert (state(site, "timed"), site.json("schedule", "timed")[0]["mode"]) == ("paused", "paused")
    if way == "verbs":
        site.cli("resume", "timed")
    else:
        change(
            site,
            "timed",
            **({"schedule_mode": "scheduled"} if way == "update" else {"paused_until": ago(1)}),
        )
    assert state(site, "timed") == "new"
    [row] = site.json("status", "timed")
    assert (row["schedule_mode"], row["pause_reason"]) == ("scheduled", None)
    assert row["next_due_at"] > ago(0)


def test_a_pause_holds_through_installs_until_the_declared_mode_changes(site):
    site.cli("pause", "--all")
    site.install(CONFIG.replace('"true"', '"false"').replace('mode = "on-demand"', ""))
    assert site.states() == {"timed": "paused", "by-hand": "paused", "hook": "new"}
    assert (site.units / "josh-timed.timer").exists()


def test_resume_restores_the_mode_from_before(site):
    site.install(CONFIG + '[source.off]\nschedule = "@daily"\nmode = "paused"\ncommand = "true"')
    site.cli("pause", "--all")
    site.cli("resume", "--all")
    assert site.install()["changed"] is False
    assert {row["source"]: row["schedule_mode"] for row in site.json("status")} == {
        "timed": "scheduled",
        "by-hand": "manual",
        "hook": "on-demand",
        "off": "scheduled",
    }


def test_one_wrong_name_pauses_nothing(site):
    assert '"hook"' in site.cli("pause", "timed", "hok", code=2).stderr
    assert state(site, "timed") == "new"


def test_mode_and_timer_must_agree(site):
    change(site, "timed", schedule_mode="manual")
    change(site, "by-hand", schedule_mode="scheduled")
    site.sql("DELETE FROM ingestion_sources WHERE name = 'hook'")
    assert set(site.states().values()) == {"misconfigured"}
    site.cli("resume", "timed", "by-hand")
    site.install()
    assert set(site.states().values()) == {"new"}


def test_pruning_keeps_each_sources_last_success_and_the_failures_since(site):
    for status, days in (("success", 900), ("success", 800), ("failed", 700), ("failed", 600)):
        add_run(site, "by-hand", status, days * DAY)
    for days in (500, 300, 1):
        add_run(site, "timed", age=days * DAY)
        add_skip(site, "timed", "missed", days * DAY)
    site.cli("health-pass")
    assert [row["id"] for row in site.sql("SELECT id FROM ingestion_runs")] == [2, 3, 4, 6, 7]
    assert len(site.sql("SELECT * FROM ingestion_skips")) == 2


@pytest.mark.parametrize(("source", "expected"), [("timed", "failed"), ("by-hand", "ok")])
def test_a_good_backfill_clears_a_failure_only_of_a_manual_source(site, source, expected):
    add_run(site, source, "failed")
    add_run(site, source, "timeout")
    add_run(site, source, mode="backfill")
    [row] = site.json("status", source)
    assert (row["state"], row["failures"]) == (expected, 2 if expected == "failed" else 0)


def test_a_good_backfill_clears_a_failed_one(site):
    add_run(site, "timed")
    add_run(site, "timed", "failed", mode="backfill")
    assert state(site, "timed") == "failed"
    add_run(site, "timed", mode="backfill")
    assert [(row["state"], row["failures"]) for row in site.json("status", "timed")] == [("ok", 0)]


def test_a_trigger_that_never_becomes_a_run_is_late(site):
    change(site, "by-hand", mode_changed_at=ago(DAY))
    query = "INSERT INTO ingestion_queue (source, cause, queued_at) VALUES (?, 'trigger', ?)"
    site.sql(query, "by-hand", ago(HOUR))
    assert reason(site, "by-hand") == "Manual, triggered 1h ago, but no run has begun"
    assert "A trigger is waiting" in site.cli("why", "by-hand").stdout
    add_run(site, "by-hand", age=5)  # it has only just had its turn
    assert state(site, "by-hand") == "ok"


def test_a_declared_pause_remembers_the_mode_from_before(site):
    site.install(CONFIG.replace('"on-demand"', '"paused"').replace('expect_every = "1d"', ""))
    for _ in range(2):
        site.cli("resume", "hook")
        assert site.json("status", "hook")[0]["schedule_mode"] == "on-demand"


def test_a_plain_reader_sees_a_source_turn_late_though_nothing_runs(site, clock):
    clock.now = time.time() - 2 * DAY
    site.install(CONFIG + '[source.due]\nschedule = "@daily"\ncommand = "true"')
    assert site.sql("SELECT state FROM ingestion_verdicts WHERE source = 'due'") == [
        {"state": "new"}
    ]
    clock.now += 2 * DAY
    [row] = site.sql("SELECT * FROM ingestion_health WHERE source = 'due'")
    assert (row["state"], row["overdue"], row["overdue_for"]) == ("late", 1, "tick")


def test_a_plain_reader_sees_a_pause_by_update_and_its_end(site):
    for mode, expected in (("paused", "paused"), ("scheduled", "new")):
        change(site, "timed", schedule_mode=mode)
        assert in_view(site, "timed") == expected


def test_the_view_and_status_agree_in_every_column(site):
    add_run(site, "timed")
    add_run(site, "timed", "failed", error="no route")
    add_skip(site, "timed", "missed", MINUTE)
    site.cli("pause", "hook", "--for", "1h", "--reason", "why")
    record_pass(site.scope)
    told = {row["source"]: {key: row[key] for key in HEALTH_COLUMNS} for row in site.json("status")}
    assert {row["source"]: row for row in site.sql("SELECT * FROM ingestion_health")} == told


@pytest.mark.sqlite
def test_reading_health_writes_nothing(site):
    add_run(site, "timed", "running", process="1:999999999999")
    (site.units / "josh-timed.timer").unlink()
    with closing(sqlite3.connect(site.database)) as watcher:
        before = watcher.execute("PRAGMA data_version").fetchone()
        [row] = site.json("status", "timed")
        for verb in ("check", "metrics"):
            site.cli(verb, code=None)
        assert watcher.execute("PRAGMA data_version").fetchone() == before
    assert (row["state"], row["last_status"]) == ("misconfigured", "interrupted")
