"""`backfill --from --to` and `--wait`, through the command line under `--root`."""

import json
import shlex
import signal
import subprocess

from tests.cli.test_reports import on_terminal
from tests.needs import wait_for

CONFIG = """
    [source.a]
    every = "7000d"
    timezone = "Asia/Tokyo"
    command = 'echo $JOSH_WINDOW_START $JOSH_WINDOW_END "$@"; [ ! -e "$JOSH_WINDOW_START" ]'
"""
GATED = '[source.a]\ncommand = "until [ -e go ]; do sleep .1; done"'
RANGE = ("a", "--from", "2020-01-02", "--to", "2020-01-05")
SECOND = "2020-01-02T15:00:00.000Z 2020-01-03T15:00:00.000Z"


def test_a_range_with_a_hole_alerts_once_and_the_same_command_fills_it(site):
    site.install(f'[alerts]\ncommand = "cat >> {site.folder}/events"\n{CONFIG}')
    (hole := site.work("a") / SECOND.split()[0]).touch()
    done = site.cli("backfill", *RANGE, "--", "x y", code=1)
    assert (len(done.stdout.splitlines()), "1 of 3 windows missing" in done.stderr) == (3, True)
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


def test_half_a_range_is_refused(site):
    assert "Give --from and --to" in site.cli("backfill", "a", "--step", "1d", code=2).stderr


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
