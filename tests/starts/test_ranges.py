"""`backfill --from --to` and `--wait`, through the command line under `--root`."""

import json
import shlex
import signal
import subprocess
import sys

import pytest

from josh_units.schedule.zones import local_time
from josh_units.text.times import stored_time
from tests.cli.test_status_and_history import on_terminal
from tests.needs import wait_for

pytestmark = [pytest.mark.both_engines, pytest.mark.slow]

CONFIG = """
    [source.a]
    every = "7000d"
    timezone = "Asia/Tokyo"
    command = 'echo $JOSH_WINDOW_START $JOSH_WINDOW_END "$@"; [ ! -e "$JOSH_WINDOW_START" ]'
"""
GATED = '[source.a]\ncommand = "until [ -e go ]; do sleep .1; done"'
LOCAL_DAY = """
    class Day:
        def discover(self, context):
            print(context.window_start, context.timezone, context.local_date)
            return []
        fetch = parse = load = print
"""
RANGE = ("a", "--from", "2020-01-02", "--to", "2020-01-05")
SECOND = "2020-01-02T15:00:00.000Z 2020-01-03T15:00:00.000Z"


def test_a_range_with_a_hole_alerts_once_and_the_same_command_fills_it(site):
    site.install(f'[alerts]\ncommand = "cat >> {site.folder}/events"\n{CONFIG}')
    (hole := site.work("a") / SECOND.split()[0]).touch()
    done = site.cli("backfill", *RANGE, "--", "x y", code=1)
    assert (len(done.stdout.splitlines()), "1 of 3 windows missing" in done.stderr) == (3, True)
    assert "go on with `josh-units backfill " in done.stderr  # only a quoted command gets its sudo
    for _ in range(2):
        site.cli("health-pass")
    event = json.loads((site.folder / "events").read_text())
    command = event["next_command"].removeprefix("sudo josh-units ")
    assert command in site.json("why", "a")["next_steps"][-1]
    assert [row["done"] for row in site.json("backfill", "--dry-run", *RANGE, "--", "x y")] == [
        True,
        False,
        True,
    ]
    hole.unlink()
    assert site.cli(*shlex.split(command)).stdout.splitlines()[:-1] == [f"{SECOND} x y"]
    assert site.json("status")[0]["range_windows"] is None
    assert site.json("history")[0]["args"] == '["x y"]'
    assert site.json("backfill", *RANGE, "--", "x y")["missing"] == 0
    assert len(site.runs("a")) == 4


def test_again_runs_all_and_what_it_leaves_is_missing(site):
    site.install(CONFIG)
    assert "/3, about " in on_terminal(site.argv("backfill", *RANGE))
    (site.work("a") / SECOND.split()[0]).touch()
    assert site.json("backfill", *RANGE, "--again", code=1)["missing"] == 1
    assert (
        "1 of 3 windows to run, in Asia/Tokyo" in site.cli("backfill", *RANGE, "--dry-run").stdout
    )
    assert len(site.runs("a")) == 6


def test_a_source_has_one_range_at_a_time_and_a_detached_one_goes_on(site):
    site.install(GATED)
    site.cli("backfill", *RANGE, "--detach")
    assert "has a range under way" in site.cli("backfill", *RANGE, "--step", "1h", code=2).stderr
    (site.work("a") / "go").touch()
    assert site.json("backfill", *RANGE)["status"] == "success"
    assert len(site.runs("a")) == 3


def test_ctrl_c_cancels_it(site):
    site.install(GATED)
    command = site.start("backfill", *RANGE)
    command.send_signal(signal.SIGINT)
    assert b"3 of 3 windows missing" in command.communicate()[1]
    assert site.json("status")[0]["range_windows"] is None


def test_a_window_that_has_not_ended_is_left_out_and_said_to_be(site):
    site.install(CONFIG)
    reaching = ("a", "--from", "1940-01-01", "--to", "2100-01-01", "--step", "960mo")
    for _ in range(2):
        said = site.cli("backfill", *reaching, code=1).stderr
        assert "1 has not ended yet, and will not run" in said
        assert "After 2100-01-01 00:00 +0900, finish it with `josh-units backfill a" in said
    assert (len(site.runs("a")), site.json("status")[0]["range_windows"]) == (1, None)
    rows = site.json("backfill", *reaching, "--dry-run")
    assert [(row["done"], row["ended"]) for row in rows] == [(True, True), (False, False)]


def test_a_window_is_done_only_by_a_run_that_began_after_its_end(site):
    site.install(CONFIG)
    site.cli("backfill", *RANGE)
    site.sql("UPDATE ingestion_runs SET started_at = '2020-01-03T15:00:00.000Z'")
    assert [row["done"] for row in site.json("backfill", *RANGE, "--dry-run")] == [
        True,
        True,
        False,
    ]


def test_a_job_is_told_its_zone_and_local_date(site):
    site.write("app.py", LOCAL_DAY)
    site.path("/etc").mkdir(parents=True)
    site.path("/etc/localtime").symlink_to("/usr/share/zoneinfo/Pacific/Kiritimati")
    site.install(f"""
        [source.a]
        timezone = "Europe/Berlin"
        class = "app:Day"
        python = "{sys.executable}"
        working_directory = "."
        [source.b]
        command = "echo $JOSH_TIMEZONE $JOSH_LOCAL_DATE"
    """)
    done = site.cli("backfill", "a", "--from", "2024-09-29", "--to", "2024-09-30")
    assert done.stdout.splitlines()[0] == "2024-09-28T22:00:00.000Z Europe/Berlin 2024-09-29"
    shown = site.cli("run", "b").stdout
    today = local_time("Pacific/Kiritimati", stored_time(site.runs("b")[0]["started_at"])).date()
    assert shown == f"Pacific/Kiritimati {today}\n"


def test_the_local_date_of_a_late_run_is_that_of_its_tick(site, systemd, clock):
    site.install('[source.a]\nschedule = "59 23 * * *"\ntimezone = "Asia/Tokyo"\ncommand = "true"')
    clock.now = stored_time("2027-01-15T15:01:00.000Z")
    systemd.fire("a")
    clock.sleep(30)  # its startup_delay
    systemd.dispatch()
    assert systemd.open_runs["a"].local_date == "2027-01-15"


@pytest.mark.parametrize("arguments", [RANGE, ("a",)])
def test_a_finished_backfill_names_what_comes_after_it(site, arguments):
    chained = '[source.{}]\ncommand = "true"\nafter = ["{}"]\n'.format
    site.install(CONFIG + chained("b", "a") + chained("c", "b"))
    said = site.cli("backfill", *arguments).stderr
    assert "comes after a: b and c.\nTo bring them up to date:\n  josh-units run b\nc will" in said
    assert "comes after" not in site.cli("backfill", "c").stderr


def test_arguments_that_the_command_would_drop_are_refused(site):
    site.install(f'{GATED}\n[source.b]\ncommand = "for one; do echo $one; done"')
    assert 'Write "$@"' in site.cli("backfill", *RANGE, "--", "x", code=2).stderr
    assert (site.runs("a"), site.cli("backfill", "b", "--", "x").stdout) == ([], "x\n")


def test_half_a_range_is_refused(site):
    site.install(CONFIG)
    assert "Give --from" in site.cli("backfill", "a", "--step", "1d", code=2).stderr


def test_wait_waits_for_a_held_lock_and_can_be_called_off(site):
    site.install(GATED)
    first = site.start("run", "a")
    argv = [site.argv(verb, "a", "--wait") for verb in ("backfill", "run")]
    waiting, stopped = (subprocess.Popen(one, stderr=subprocess.PIPE) for one in argv)
    for command in (waiting, stopped):
        assert command.stderr.readline() == b"Waiting for the lock\n"
    stopped.send_signal(signal.SIGINT)
    wait_for(lambda: stopped.poll() is not None)
    (site.work("a") / "go").touch()
    for command in (first, waiting, stopped):
        command.communicate()
    assert (waiting.returncode, stopped.returncode) == (0, 1)
    assert [run["mode"] for run in site.runs("a")] == ["incremental", "backfill"]
