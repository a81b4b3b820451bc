"""No start is lost, doubled or stuck by an upgrade, a move or an edit, and no verdict is stale."""

import os
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from josh_units.commands import requests
from josh_units.commands.backfill import plan_range, start_range
from josh_units.commands.stop import stop
from josh_units.commands.why import explain
from josh_units.errors import BadInput, DatabaseMoved
from josh_units.host import settings
from josh_units.install.install import install
from josh_units.services.failed_unit import record_failure
from josh_units.sql import sqlite
from josh_units.store import Store, UnitEnding
from josh_units.store.session import open_session
from josh_units.text.times import DAY, HOUR, MINUTE, to_utc_text
from tests.fakes import NOON
from tests.starts.test_settings_in_force import DEFAULTS, daily, skips, unscheduled

pytestmark = pytest.mark.both_engines

MOVED = UnitEnding("id", "exit-code", str(os.EX_CONFIG))


def on_demand(name, keys=""):
    return unscheduled(name, f'mode = "on-demand"\n{keys}')


def trigger(systemd, name):
    requests.request_run(systemd.scope, name, "me")
    systemd.dispatch()


def in_view(site, name, column):
    """By the test's clock, which a plain connection does not follow."""
    with open_session(site.scope) as db:
        return db.sql.value(f"SELECT {column} FROM ingestion_health WHERE source = ?", name)


def set_mode(site, name, mode):
    with open_session(site.scope) as db:
        db.sql.write("UPDATE ingestion_sources SET schedule_mode = ? WHERE name = ?", [mode, name])


def give_range(site):
    wanted = settings.Range("a", "2020-01-01", "2020-01-03", "1d", ())
    start_range(site.scope, plan_range(site.scope, wanted, again=False).asked, again=False)


def test_the_migration_gives_an_open_run_its_pool(tmp_path):
    with closing(sqlite3.connect(tmp_path / "db", isolation_level=None)) as db:
        db.execute("CREATE TABLE ingestion_schema (version INTEGER PRIMARY KEY, applied_at TEXT)")
        for number in (1, 2):
            db.executescript(Path(sqlite.MIGRATIONS, f"{number}.sql").read_text())
        db.executescript("""
            INSERT INTO ingestion_schema VALUES (2, '');
            INSERT INTO ingestion_sources (name, schedule_mode, declared_mode, pool)
                VALUES ('a', 'manual', 'manual', 'p');
            INSERT INTO ingestion_runs (source, mode, triggered_by, started_at, status)
                VALUES ('a', 'incremental', 'manual', '2027-01-15T12:00:00.000Z', 'running');
        """)
        sqlite.migrate(db)
        assert db.execute("SELECT pool FROM ingestion_runs").fetchall() == [("p",)]


@pytest.fixture
def tick_of_old_runner(site, systemd, clock):
    """The migration has queued the tick of a waiting runner, which then runs it by itself."""
    site.install(DEFAULTS + daily("a"))
    clock.now = NOON
    requests.request_run(site.scope, "a", "me")
    site.sql("UPDATE ingestion_sources SET last_tick_at = ?", to_utc_text(NOON))
    site.sql(
        """INSERT INTO ingestion_queue (source, cause, queued_at, scheduled_for, held_by)
           VALUES ('a', 'tick', ?1, ?1, 'lock')""",
        to_utc_text(NOON),
    )
    site.sql(
        """INSERT INTO ingestion_runs
           (source, mode, triggered_by, cause, status, started_at, finished_at, scheduled_for)
           VALUES ('a', 'incremental', 'scheduler', 'tick', 'success', ?1, ?1, ?1)""",
        to_utc_text(NOON),
    )


@pytest.mark.usefixtures("tick_of_old_runner")
@pytest.mark.sqlite
def test_a_tick_that_an_old_runner_ran_does_not_run_again_behind_a_trigger(site, systemd):
    systemd.dispatch()
    systemd.end("a")
    systemd.dispatch()
    assert [run["cause"] for run in site.runs("a")] == ["tick", "trigger"]


@pytest.mark.usefixtures("tick_of_old_runner")
@pytest.mark.sqlite
def test_a_tick_that_an_old_runner_ran_does_not_become_a_skip_too(site, systemd):
    requests.pause(site.scope, ["a"], "me", None, None)
    systemd.dispatch()
    assert skips(site) == []


def test_a_rename_looks_into_the_new_names_folder_with_roots_rights(site, monkeypatch):
    """The folder is closed to the account as which root uses the database."""

    @contextmanager
    def as_the_account():
        with monkeypatch.context() as patch:
            patch.setattr(os, "listdir", refuse)
            yield

    def refuse(path, real=os.listdir):
        if str(path) == str(site.work("new")):
            raise PermissionError(path)
        return real(path)

    site.install(unscheduled("old") + unscheduled("new"))
    (site.work("new") / "other").touch()
    site.write("config.toml", unscheduled("new", 'renamed_from = "old"'))
    monkeypatch.setattr(site.scope, "as_database_account", as_the_account)
    with pytest.raises(BadInput, match="a history of its own"):
        install(site.scope, site.config, print, dry_run=True)


def test_a_tick_outlasts_a_move_that_also_meets_its_failure_unit(site, systemd, clock, monkeypatch):
    site.install(DEFAULTS + daily("a"))
    clock.now, real = NOON, Store.record_unit_ending

    def moved_once(*_):
        monkeypatch.setattr(Store, "record_unit_ending", real)
        raise DatabaseMoved("the database has just moved", "Try again.")

    monkeypatch.setattr(Store, "record_unit_ending", moved_once)
    record_failure(site.scope, "josh-a.service", MOVED, print)
    systemd.dispatch()
    assert list(systemd.open_runs) == ["a"]


def test_a_start_by_hand_that_meets_a_move_is_no_failure_of_its_source(site, systemd):
    site.install(DEFAULTS + daily("a"))
    record_failure(site.scope, "josh-a@manual.service", MOVED, print)
    assert systemd.states()["a"] != "failed"


@pytest.mark.sqlite
def test_why_does_not_blame_the_timer_after_its_own_advice_was_taken(site, systemd, clock):
    site.install(DEFAULTS + daily("a", "catch_up = false"))
    clock.now = NOON
    aside = site.database.rename(site.database.with_name("aside"))
    systemd.fire("a")
    aside.rename(site.database)
    clock.sleep(MINUTE)
    systemd.fire("a", "manual")
    systemd.end("a")
    assert "its fire came" in explain(site.scope, "a").what_became_of_it


def test_a_chained_run_does_not_wait_for_a_start_that_can_never_go(site, systemd, clock):
    site.install(
        DEFAULTS + on_demand("a") + on_demand("b") + unscheduled("c", 'after = ["a", "b"]')
    )
    for name in "bac":  # so that each has run
        trigger(systemd, name)
        systemd.end(name)
    systemd.dispatch()
    systemd.end("c")
    systemd.unstartable.add("b")
    for name in "ba":
        trigger(systemd, name)
    systemd.end("a")
    systemd.dispatch()
    clock.sleep(MINUTE)
    assert "c" in systemd.open_runs or systemd.health()["c"].needs_attention


def test_a_chained_run_is_dropped_with_the_after_that_owed_it(site, systemd):
    heads = DEFAULTS + on_demand("a") + on_demand("b")
    site.install(heads + unscheduled("c", 'after = ["a", "b"]'))
    trigger(systemd, "a")
    systemd.end("a")
    systemd.dispatch()
    assert systemd.states()["c"] == "blocked"
    site.install(heads + unscheduled("c", 'mode = "manual"'))
    systemd.dispatch()
    assert systemd.open_runs == {}


def test_a_window_that_nothing_starts_turns_its_source_late(site, systemd, clock):
    site.install(DEFAULTS + unscheduled("a"))
    give_range(site)
    clock.sleep(DAY)
    assert systemd.states()["a"] == "late"


@pytest.mark.sqlite
def test_a_range_whose_file_is_gone_does_not_vanish(site, systemd, clock):
    site.install(DEFAULTS + unscheduled("a"))
    give_range(site)
    os.unlink(settings.range_file(site.scope, "a"))
    systemd.dispatch()
    clock.sleep(1)
    assert systemd.health()["a"].needs_attention


def test_stop_ends_the_wait_of_a_tick_after_a_suspend(site, systemd, clock):
    site.install(DEFAULTS + daily("a", "catch_up = true"))
    clock.now = NOON + HOUR
    systemd.fire("a")
    assert systemd.health()["a"].queued_for == "startup_delay"
    assert stop(site.scope, "a")


def test_the_view_does_not_promise_a_retry_that_a_pause_by_sql_has_ended(site, systemd):
    site.install(DEFAULTS + on_demand("a", 'retry = "1h"'))
    trigger(systemd, "a")
    systemd.end("a", "failed")
    set_mode(site, "a", "paused")
    assert in_view(site, "a", "retry_at") is systemd.health()["a"].retry_at is None
    set_mode(site, "a", "on-demand")
    assert in_view(site, "a", "state") == systemd.states()["a"] == "failed"


def test_the_view_blocks_a_follower_again_when_a_timed_pause_ends(site, systemd, clock):
    site.install(DEFAULTS + on_demand("a") + unscheduled("b", 'after = "a"'))
    trigger(systemd, "a")
    systemd.end("a", "failed")
    requests.pause(site.scope, ["a"], "me", None, clock.now + MINUTE)
    systemd.dispatch()
    clock.sleep(2 * MINUTE)
    if systemd.wake_at:
        systemd.dispatch()
    assert in_view(site, "b", "state") == systemd.states()["b"] == "blocked"


@pytest.mark.parametrize("column", ["mode_changed_at", "next_due_at"])
def test_the_view_dates_the_end_of_a_timed_pause(site, systemd, clock, column):
    site.install(DEFAULTS + daily("a"))
    requests.pause(site.scope, ["a"], "me", None, NOON + MINUTE)
    systemd.dispatch()
    clock.sleep(2 * MINUTE)
    if systemd.wake_at:
        systemd.dispatch()
    assert in_view(site, "a", column) == getattr(systemd.health()["a"], column)


def test_a_range_that_ends_while_it_is_given_again_repeats_no_window(site, systemd):
    site.install(DEFAULTS + unscheduled("a"))
    wanted = settings.Range("a", "2020-01-01", "2020-01-02", "1d", ())
    first, second = (plan_range(site.scope, wanted, again=False).asked for _ in range(2))
    start_range(site.scope, first, again=False)
    systemd.dispatch()
    systemd.end("a")
    start_range(site.scope, second, again=False)
    systemd.dispatch()
    assert len(site.runs("a")) == 1
