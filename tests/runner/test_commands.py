"""Running a source that is a command."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from josh_units.host.processes import find_process, pid_of
from josh_units.host.programs import runner_command
from josh_units.model.paths import LOCK_DIR, lock_file
from tests.needs import wait_for

pytestmark = pytest.mark.slow


def source(command, keys=""):
    return f"[source.a]\ncommand = {json.dumps(command)}\n{keys}\n"


def is_alive(file):
    return find_process(int(file.read_text())) is not None


def test_a_job_is_told_about_its_run(site, monkeypatch):
    monkeypatch.delenv("JOSH_TESTS_INSTALL", raising=False)
    site.write("secrets", "# comment\nTOKEN='a $b'\n")
    site.install(source("env -0", 'env_file = "secrets"\ntimezone = "UTC"'))
    site.cli("run", "a")
    found = dict(pair.split("=", 1) for pair in site.cli("backfill", "a").stdout.split("\0")[:-1])
    assert {
        name: value for name, value in found.items() if name.startswith(("JOSH_", "TOKEN"))
    } == {
        "JOSH_SOURCE": "a",
        "JOSH_RUN_ID": "2",
        "JOSH_ATTEMPT": "1",
        "JOSH_MODE": "backfill",
        "JOSH_TRIGGERED_BY": "manual",
        "JOSH_SCHEDULED_FOR": "",
        "JOSH_TIMEZONE": "UTC",
        "JOSH_LOCAL_DATE": site.runs("a")[1]["started_at"][:10],
        "JOSH_LAST_SUCCESS_AT": site.runs("a")[0]["started_at"],
        "JOSH_RECORDS_FILE": str(site.work("a") / ".records-2"),
        "JOSH_LOCK_HELD": "1",
        "JOSH_UNITS_ROOT": str(site.root),
        "JOSH_UNITS_RUNNER": site.runs("a")[1]["process"],
        "TOKEN": "${TOKEN}",
    }


@pytest.mark.parametrize("command", ["printf '[%s]' \"$@\"", ["printf", "[%s]"]])
def test_a_backfills_arguments_are_appended(site, command):
    site.install(source(command))
    assert site.cli("backfill", "a", "--", "--since", "$x %Y", "").stdout == "[--since][$x %Y][]"


@pytest.mark.parametrize(
    ("command", "exit_code", "error"),
    [
        ("echo first; echo boom >&2; exit 75", 75, "exited with status 75: first | boom"),
        ("kill -SEGV $$", 139, "killed by signal 11 (Segmentation fault)"),
        (["/no/such/program"], None, "cannot start /no/such/program: No such file or directory"),
    ],
)
def test_a_failure_keeps_its_cause(site, command, exit_code, error):
    site.install(source(command))
    result = site.json("run", "a", code=1)
    assert (result["status"], result["exit_code"], result["error"]) == ("failed", exit_code, error)


def test_a_flood_of_invalid_output_is_relayed_in_bounded_memory(site):
    peak = "grep VmHWM /proc/$PPID/status"
    site.install(source(f"head -c 1G /dev/zero; printf '\\377\\376\\n'; {peak}; exit 1"))
    assert subprocess.run(site.argv("run", "a"), stdout=subprocess.DEVNULL).returncode == 1
    [run] = site.runs("a")
    assert len(run["output"]) <= 4096
    assert "\ufffd\nVmHWM" in run["output"]
    assert int(run["output"].split()[-2]) < 50_000  # kB


def test_a_held_lock_exits_75_and_names_the_run(site):
    site.install(source("sleep 60"))
    first = site.start("backfill", "a")
    assert "run 1 (backfill, by " in site.cli("run", "a", code=75).stderr
    first.send_signal(signal.SIGINT)
    first.communicate()
    assert first.returncode == 1
    assert [(run["status"], run["error"]) for run in site.runs("a")] == [
        ("interrupted", "stopped on request")
    ]


def test_a_job_does_not_inherit_the_lock(site):
    site.install(source("ls /proc/$$/fd; true"))
    assert site.cli("run", "a").stdout.split() == ["0", "1", "2"]


@pytest.mark.parametrize("ending", ["timeout", "interrupted"])
def test_the_whole_tree_is_ended_even_if_it_ignores_term(site, ending):
    stubborn = (
        "trap '' TERM; (setsid sh -c 'echo $$ > escaped; sleep 60' &); echo $$ > main; sleep 60"
    )
    site.install(source(stubborn, 'timeout = "3s"' if ending == "timeout" else ""))
    run = site.start("run", "a")
    files = [site.work("a") / name for name in ("main", "escaped")]
    wait_for(lambda: all(file.exists() and file.read_text() for file in files))
    if ending == "interrupted":
        assert site.json("stop", "a")["stopped"] is True
    run.communicate()
    assert [row["status"] for row in site.runs("a")] == [ending]
    assert not any(map(is_alive, files))
    assert site.json("stop", "a")["stopped"] is False


def test_a_backfill_has_no_timeout_unless_asked(site):
    site.install(source("sleep 2", 'timeout = "1s"'))
    assert site.json("backfill", "a")["status"] == "success"
    assert site.json("backfill", "a", "--timeout", "1s", code=1)["status"] == "timeout"


def test_on_sigterm_a_run_that_can_finish_does(site):
    site.install(source("until [ -e go ]; do sleep .1; done"))
    run = site.start("run", "a")
    os.kill(pid_of(site.runs("a")[0]["process"]), signal.SIGTERM)
    (site.work("a") / "go").touch()
    run.communicate()
    assert site.runs("a")[0]["status"] == "success"


def test_a_runner_that_was_killed_leaves_no_row_running(site):
    site.install(source("until [ -e go ]; do sleep .1; done"))
    runner = pid_of(site.runs("a", f"id = {site.json('run', 'a', '--detach')['id']}")[0]["process"])
    os.kill(runner, signal.SIGKILL)
    wait_for(lambda: find_process(runner) is None)
    (site.work("a") / "go").touch()
    assert site.json("status")[0]["last_status"] == "interrupted"


def test_stop_signals_no_process_that_the_database_merely_names(site):
    site.install(source("true"))
    with subprocess.Popen(["sleep", "60"]) as bystander:
        identity = find_process(bystander.pid).identity
        site.sql("INSERT INTO ingestion_runs (source, process) VALUES ('a', ?)", identity)
        assert site.json("stop", "a")["stopped"] is False
        assert bystander.poll() is None
        bystander.kill()


@pytest.mark.parametrize(
    ("content", "words"), [(b"x" * 5000, "is damaged"), (b"", "is damaged"), (None, "is missing")]
)
def test_a_broken_database_is_named_and_left_alone(site, content, words):
    site.install(source("touch ran"))
    site.database.unlink()
    if content is not None:
        site.database.write_bytes(content)
    runner = [*runner_command("a", site.scope.at(lock_file(LOCK_DIR, "a"))), "manual"]
    done = subprocess.run(
        runner, env={"JOSH_UNITS_ROOT": site.root}, capture_output=True, text=True
    )
    assert (done.returncode, words in done.stderr) == (79, True)
    assert words in site.cli("status", code=1).stderr
    assert (site.database.read_bytes() if site.database.exists() else None) == content
    assert not (site.work("a") / "ran").exists()


def test_who_asked_is_recorded_through_sudo(site):
    site.install(source("true"))
    result = site.json("run", "a", env={"SUDO_USER": "operator"})
    assert result["actor"] == ("operator" if os.geteuid() == 0 else Path("/proc/self").owner())


def test_a_runner_that_crashes_does_not_claim_to_have_recorded_it():
    done = subprocess.run([sys.executable, "-m", "josh_units.runner"], capture_output=True)
    assert (done.returncode, b"Traceback" in done.stderr) == (70, True)
