"""The runner as a timer starts it, with the database set back in place of waiting."""

import fcntl
import json
import subprocess
import time

import pytest

from josh_units.host.programs import runner_command
from josh_units.model.paths import LOCK_DIR, lock_file
from josh_units.text.times import to_utc_text
from tests.needs import wait_for

pytestmark = [pytest.mark.both_engines, pytest.mark.slow]

DAY = 86400
DAILY = 'every = "1d"\nstartup_delay = "0s"\nrandomized_delay = "0s"'


@pytest.fixture
def midnight():
    wait_for(lambda: time.time() % DAY < DAY - 120, 130)
    return int(time.time() // DAY * DAY)


def backdate(site, name, moment):
    """As if the schedule had been installed then."""
    file = site.path(f"/var/lib/josh-units/installed/sources/{name}.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"since": moment}))
    if site.is_in_cluster:
        change = f"settings::jsonb || jsonb_build_object('since', {moment})"
        site.sql(f"UPDATE ingestion_settings SET settings = {change} WHERE source = ?", name)
    site.sql(
        "UPDATE ingestion_sources SET last_tick_at = ?1, mode_changed_at = ?1 WHERE name = ?2",
        to_utc_text(moment),
        name,
    )


def lock_of(site, name):
    return str(site.path(lock_file(LOCK_DIR, name)))


def fire(site, name):
    return subprocess.Popen(
        runner_command(name, lock_of(site, name)),
        env={"JOSH_UNITS_ROOT": str(site.root)},
        stderr=subprocess.PIPE,
        text=True,
    )


def skips(site):
    return [tuple(row.values()) for row in site.sql("SELECT reason, count FROM ingestion_skips")]


def test_a_tick_runs_once_and_those_before_it_are_recorded(site, midnight):
    site.install(f'[source.a]\ncommand = "true"\n{DAILY}')
    backdate(site, "a", midnight - 3.5 * DAY)
    for _ in range(2):
        fire(site, "a").communicate()
    [run] = site.runs("a")
    assert (run["triggered_by"], run["mode"], run["actor"]) == ("scheduler", "incremental", None)
    assert run["scheduled_for"] == to_utc_text(midnight)
    assert skips(site) == [("missed", 3)]
    assert site.json("status")[0]["next_due_at"] == to_utc_text(midnight + DAY)


def test_skips_for_one_reason_share_a_row(site, midnight):
    site.install(f'[source.a]\ncommand = "true"\nmode = "paused"\n{DAILY}')
    backdate(site, "a", midnight - 3.5 * DAY)
    assert "paused" in fire(site, "a").communicate()[1]
    assert skips(site) == [("paused", 4)]
    assert "skipped as paused" in site.json("why", "a")["what_became_of_it"]


def test_a_held_lock_becomes_a_skip(site, midnight):
    site.install(f'[source.a]\ncommand = "true"\n{DAILY}\ncatch_up = false')
    backdate(site, "a", midnight - 1)
    with open(lock_of(site, "a")) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "LockHeld" in fire(site, "a").communicate()[1]
    assert (skips(site), site.runs("a")) == ([("lock_held", 1)], [])


PAIR = f"""
[source.first]
command = "until [ -e go ]; do sleep .1; done; [ ! -e fail ]"
[source.second]
command = "true"
depends_on = ["first"]
needs_success_within = "1h"
catch_up = false
grace = "1d"
{DAILY}
"""


def test_a_tick_is_blocked_without_a_recent_success(site, midnight):
    site.install(PAIR)
    backdate(site, "second", midnight - 1)
    site.sql(
        "UPDATE ingestion_sources SET next_due_at = ? WHERE name = 'second'", to_utc_text(midnight)
    )
    assert "no success of first within 1h" in fire(site, "second").communicate()[1]
    assert (skips(site), site.states()["second"]) == ([("blocked", 1)], "blocked")
    assert "Running as asked" in site.cli("run", "second").stderr
    assert site.states()["second"] == "ok"


@pytest.mark.parametrize("fails", [False, True])
def test_a_tick_waits_for_its_dependencys_run(site, midnight, fails):
    site.install(PAIR)
    backdate(site, "second", midnight - 1)
    first, second = site.start("run", "first"), fire(site, "second")
    wait_for(lambda: site.states()["second"] == "running")
    assert site.runs("second") == []
    for name in ("fail", "go") if fails else ("go",):
        (site.work("first") / name).touch()
    first.communicate(), second.communicate()
    if fails:
        assert (skips(site), site.runs("second")) == ([("blocked", 1)], [])
    else:
        assert site.runs("second")[0]["started_at"] >= site.runs("first")[0]["finished_at"]


def test_a_wait_that_is_stopped_still_accounts_for_its_tick(site, midnight):
    site.install(PAIR)
    backdate(site, "second", midnight - 1)
    first = site.start("run", "first")
    assert "Waiting for first" in fire(site, "second").communicate()[1]
    site.cli("stop", "second")
    assert site.states()["second"] != "running"
    assert (skips(site), site.runs("second")) == ([("blocked", 1)], [])
    site.cli("stop", "first")
    first.communicate()


def test_a_dependencys_backfill_is_not_waited_for(site):
    site.install(PAIR)
    first = site.start("backfill", "first")
    assert site.json("run", "second")["status"] == "success"
    site.cli("stop", "first")
    first.communicate()


def test_the_health_pass_records_ticks_that_woke_nobody(site, midnight):
    site.install(f'[source.a]\ncommand = "true"\n{DAILY}')
    backdate(site, "a", midnight - 3.5 * DAY)
    site.sql("UPDATE ingestion_sources SET next_due_at = ?", to_utc_text(midnight - 3 * DAY))
    site.cli("health-pass")
    assert skips(site) == [("missed", 3)]  # the latest is left for catch_up
    assert site.states() == {"a": "late"}


@pytest.mark.sqlite
def test_a_new_database_repeats_no_tick(site, midnight):
    site.install(f'[source.a]\ncommand = "true"\n{DAILY}')
    backdate(site, "a", midnight - 3.5 * DAY)
    fire(site, "a").communicate()
    site.database.unlink()
    site.cli("install", "--start-empty")
    fire(site, "a").communicate()
    assert (site.runs("a"), skips(site)) == ([], [])


def test_a_tick_waits_for_a_dependencys_tick_that_has_yet_to_begin(site, midnight):
    site.install(PAIR.replace("[source.first]", f"[source.first]\n{DAILY}"))
    (site.work("first") / "go").touch()
    backdate(site, "first", midnight - 2.5 * DAY)
    backdate(site, "second", midnight - 1)
    for name in ("second", "first"):
        fire(site, name).communicate()
    site.cli("health-pass")
    assert site.runs("second")[0]["started_at"] >= site.runs("first")[0]["finished_at"]


@pytest.mark.parametrize("verb", ["run", "trigger"])
def test_a_start_that_is_stopped_while_it_waits_stays_stopped(site, verb):
    site.install(PAIR)
    first = site.start("run", "first")
    second = subprocess.Popen(site.argv(verb, "second"), stderr=subprocess.PIPE, text=True)
    wait_for(lambda: site.states()["second"] == "running")
    site.cli("stop", "second")
    said = second.communicate()[1]
    if verb == "run":
        assert (second.returncode, "stopped before its run began" in said) == (1, True)
    (site.work("first") / "go").touch()
    first.communicate()
    assert (site.runs("second"), site.sql("SELECT * FROM ingestion_queue")) == ([], [])


@pytest.mark.sqlite
def test_an_outcome_is_kept_until_the_database_can_be_written(site):
    site.install(PAIR)
    first = site.start("run", "first")
    site.sql("""CREATE TRIGGER refuse BEFORE UPDATE ON ingestion_runs
                BEGIN SELECT raise(FAIL, 'not now'); END""")
    (site.work("first") / "go").touch()
    assert any(b"Keeping the outcome" in line for line in first.stderr)
    freed_at = to_utc_text(time.time())
    site.sql("DROP TRIGGER refuse")
    first.communicate()
    [run] = site.runs("first")
    assert (first.returncode, run["status"], run["finished_at"] <= freed_at) == (0, "success", True)
