"""Backfills by date, reruns, `--wait` and a rename, through real systemd."""

import subprocess

import pytest

from tests.needs import wait_for

WORK = "/var/lib/josh-units/work"
GATED = "until [ -e go ]; do sleep .2; done"
CONFIG = f"""
    [source.days]
    timezone = "America/New_York"
    command = 'echo $JOSH_WINDOW_START $JOSH_WINDOW_END $JOSH_LOCAL_DATE "$@"'
    [source.cut]
    command = '[ ! -e first ] || {{ {GATED}; }}; touch first'
    [source.waits]
    command = "{GATED}"
    [source.called-off]
    command = "{GATED}"
    [source.head]
    command = 'echo $JOSH_LOCAL_DATE "$@"'
    [source.tail]
    after = "head"
    command = "echo $JOSH_LOCAL_DATE >> dates"
    [source.refunds]
    command = ["echo"]
    [source.old]
    command = "echo ran >> log; cat log"
"""
RANGE = "--from 2025-03-08 --to 2025-03-11"


@pytest.fixture(scope="module", autouse=True)
def _installed(host):
    host.configure(CONFIG)


def test_the_command_follows_the_range_and_shows_each_windows_output(host):
    assert host.out(f"josh-units backfill days {RANGE} -- x").splitlines() == [
        "2025-03-08T05:00:00.000Z 2025-03-09T05:00:00.000Z 2025-03-08 x",
        "2025-03-09T05:00:00.000Z 2025-03-10T04:00:00.000Z 2025-03-09 x",
        "2025-03-10T04:00:00.000Z 2025-03-11T04:00:00.000Z 2025-03-10 x",
        "The range is whole: 3 windows.",
    ]
    again = f"josh-units backfill days {RANGE.replace('11', '12')} -- x"
    assert host.out(f"{again} && {again}").count("2025-03-11 x") == 1
    assert {(run["cause"], run["actor"]) for run in host.runs("days")} == {("window", host.actor)}


def test_a_range_and_a_rerun_take_the_source_downstream_along(host):
    host.run(f"josh-units backfill head {RANGE} --downstream -- x")
    first = host.runs("head")[0]["id"]
    assert host.out(f"josh-units rerun {first} --downstream") == "2025-03-08 x"
    dates = host.path(f"{WORK}/tail/dates").read_text().split()
    assert [date[-2:] for date in dates] == ["08", "09", "10", "08"]


@pytest.mark.system
def test_a_rerun_passes_no_arguments_that_an_operator_has_put_into_the_row(host):
    run = host.json("josh-units run refunds --json -- acme")["id"]
    assert host.out(f"josh-units rerun {run}") == "acme"
    host.sql(f"""UPDATE ingestion_runs SET args = '["--all"]' WHERE id = {run}""")
    refusal = host.run(f"josh-units rerun {run}", check=False)
    assert (refusal.returncode, "add --yes" in refusal.stderr) == (2, True)
    assert host.out(f"josh-units rerun {run} --yes") == "--all"


@pytest.mark.system
def test_runs_by_hand_leave_no_growing_trace_in_run(host):
    for _ in range(3):
        host.run("josh-units run refunds")
    assert host.out("ls /run/systemd/units | grep -c 'fields:josh-refunds@run-'") == "1"


def test_it_survives_a_power_cut(host):
    host.run(f"josh-units backfill cut {RANGE} --detach")
    wait_for(lambda: len(host.runs("cut")) == 2)
    host.cut_power()
    host.path(f"{WORK}/cut/go").touch()
    host.boot()
    wait_for(lambda: len(host.runs("cut", "status = 'success'")) == 3)
    days = [(run["window_start"][8:10], run["status"]) for run in host.runs("cut")]
    assert days == [("08", "success"), ("09", "interrupted"), ("09", "success"), ("10", "success")]


def test_ctrl_c_cancels_it_and_ends_its_window(host):
    command = host.argv(f"echo $$ > /root/pid; exec josh-units backfill called-off {RANGE}")
    with subprocess.Popen(command) as follower:
        wait_for(lambda: host.runs("called-off"))
        host.run("kill -INT $(cat /root/pid)")
    assert follower.returncode == 1
    wait_for(lambda: [run["status"] for run in host.runs("called-off")] == ["interrupted"])
    assert host.sql("SELECT * FROM ingestion_queue WHERE source = 'called-off'") == []


def test_wait_takes_its_turn_at_the_lock(host):
    host.run("josh-units run waits --detach")
    with subprocess.Popen(host.argv("josh-units backfill waits --wait")) as waiting:
        wait_for(lambda: "Waiting for the lock" in host.journal("-t", "josh-waits"))
        host.run(f"touch {WORK}/waits/go")
    assert (waiting.returncode, len(host.runs("waits"))) == (0, 2)


@pytest.mark.system
def test_a_renamed_source_keeps_its_files_even_under_a_new_user(host):
    host.run("josh-units run old; useradd other")
    host.configure(
        CONFIG.replace("[source.old]", '[source.new]\nrenamed_from = "old"\nuser = "other"')
    )
    assert (host.out("josh-units run new"), len(host.runs("new"))) == ("ran\nran", 2)
    assert host.out("josh-units doctor") == "No problems found."
