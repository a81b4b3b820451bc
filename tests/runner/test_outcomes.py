"""A run is a plain success only if its work was done."""

import fcntl
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from josh_units.host.processes import pid_of
from josh_units.model.paths import LOCK_DIR, lock_file
from josh_units.model.run import EarlierAttempts
from josh_units.model.source import Source
from josh_units.runner.job_files import RecordCount
from josh_units.runner.outcome import judge
from josh_units.runner.output import CapturedOutput
from josh_units.runner.supervise import Ending, seconds_for_children
from josh_units.schedule.parse import every
from tests.needs import wait_for
from tests.runner.test_commands import is_alive, source

pytestmark = [pytest.mark.both_engines, pytest.mark.slow]

ESCAPE = "setsid env -i sh -c 'echo $$ > pid; exec sleep 60' >/dev/null 2>&1 &"
ESCAPED = f"{ESCAPE} until [ -s pid ]; do sleep .05; done"
AFTER_MAIN = "while kill -0 $$ 2>/dev/null; do sleep .05; done"


def run(site, command, keys=""):
    site.install(source(command, keys))
    site.cli("run", "a", code=None)
    return site.runs("a")[-1]


def judged(code=0, count=None, mode="incremental", earlier=None, **keys):
    ending = Ending(code, None, False, CapturedOutput(), {}, RecordCount(count))
    return judge(
        ending, Source("a", command=("job",), **keys), mode, None, earlier or EarlierAttempts()
    )


def test_a_failed_pipe_fails_the_run_and_holds_its_chain(site):
    dump = "sh -c 'echo no such database >&2; exit 1' | gzip > x.gz"
    assert site.install(source(dump, '[source.b]\nafter = "a"\ncommand = "true"'))["warnings"] == []
    assert (
        site.json("run", "a", code=1)["error"]
        == "sh, in a pipe, exited with status 1 at line 1: no such database "
        "(if that is meant, write `{ sh ... || true; }`)"
    )
    assert site.runs("b") == []


def test_a_script_of_several_lines_names_the_one_that_failed(site):
    row = run(site, "true\ntest -s dump\ntouch went-on")
    assert (row["status"], row["error"]) == (
        "failed",
        "test exited with status 1 at line 2 "
        "(if that is meant, write `test ... || true`, or ask with `if`)",
    )
    assert os.listdir(site.work("a")) == []


def test_a_first_line_names_the_interpreter(site):
    row = run(site, f"#!{sys.executable}\nimport sys; sys.exit(len(sys.argv) + 2)")
    assert row["exit_code"] == 3
    assert os.listdir(site.work("a")) == []


def test_a_line_from_cron_runs_to_its_end_and_fails_with_its_pipe(site):
    line = ["/bin/sh", "-c", "ls /gone | gzip > x.gz && echo uploaded"]
    row = run(site, line, 'preset = "cron"')
    assert (row["status"], row["exit_code"]) == ("failed", 2)
    assert row["error"].startswith(
        "ls, in a pipe, exited with status 2 at line 1: ls: cannot access"
    )
    assert row["output"].endswith("uploaded\n")
    assert run(site, line)["status"] == "success"  # a list is an argv


def test_a_failure_in_a_substitution_keeps_its_advice_after_a_long_cause(site):
    row = run(site, """echo "$(sh -c 'seq -f %0300g 9 >&2; exit 3')"; touch went-on""")
    assert (row["status"], row["exit_code"]) == ("failed", 3)
    assert row["error"].startswith("sh, in a substitution, exited with status 3 at line 1: 000")
    assert row["error"].endswith("write `sh ... || true` inside it)")
    assert os.listdir(site.work("a")) == ["went-on"]


def test_more_notes_than_a_pipe_holds_neither_block_the_job_nor_hide_a_failure(site):
    name = "a" * 2000
    loop = f"for n in {{1..40}}; do {{ ! :; {name}; }} 2>&- & wait $! || :; done"
    assert "in a substitution" in run(site, f'{loop}; echo "$(false)"')["error"]


@pytest.mark.parametrize("keys", ["", "sandbox = false", 'preset = "cron"'])
def test_a_script_is_in_no_process_list_and_leaves_nothing_in_its_folder(site, keys):
    script = "PASSWORD=hunter2; ps -s $$ -ww -o args | cat; ls -A; ls /proc/self/fd"
    output = run(site, script, keys)["output"]
    assert "hunter2" not in output
    assert output.endswith("\n0\n1\n2\n3\n")
    assert "notes" not in output


def test_tmpdir_is_private_and_is_cleared(site):
    script = 'stat -c %a "$TMPDIR"; ls -A "$TMPDIR"; cd "$TMPDIR"; mkdir -p a/b; chmod 500 a; pwd'
    mode, folder = run(site, script)["output"].split()
    assert (mode, os.path.exists(folder)) == ("700", False)
    assert run(site, "echo $TMPDIR", 'environment.TMPDIR = "/mine"')["output"] == "/mine\n"


def test_a_job_whose_home_is_closed_gets_a_cache_that_lasts(site):
    script = 'echo run >> "$XDG_CACHE_HOME/runs"; wc -l < "$XDG_CACHE_HOME/runs"'
    outputs = [run(site, script, 'environment.HOME = "/gone"')["output"] for _ in range(2)]
    assert outputs == ["1\n", "2\n"]


def test_a_child_may_finish(site):
    row = run(site, f"({AFTER_MAIN}; echo late; echo 3 > $JOSH_RECORDS_FILE) &")
    assert (row["status"], row["warning"]) == ("success", None)
    assert (row["output"], row["records_loaded"]) == ("late\n", 3)


@pytest.mark.parametrize(
    "command",
    [
        f"({AFTER_MAIN}; exit 3) &",
        ["sh", "-c", f"({AFTER_MAIN}; exit 3) &"],
        "sh -c 'exit 3' & while pgrep -P $$ bash >/dev/null; do sleep .05; done",
        [
            "sh",
            "-c",
            "p=$(sh -c 'sleep .2; exit 3' >&2 & echo $!); while [ -e /proc/$p ]; do :; done",
        ],
    ],
)
def test_a_child_that_fails_fails_the_run(site, command):
    row = run(site, command)
    assert row["status"] == "failed"
    assert ", in the background, exited with status 3" in row["error"]


@pytest.mark.parametrize(
    "agent", ["cp /bin/sleep gpg-agent; exec ./gpg-agent 60", "exec -a 'ssh: /s [mux]' sleep 60"]
)
def test_an_agent_is_dismissed_once_the_work_is_over(site, agent):
    row = run(site, f"({agent}) & echo $! > pid; ({AFTER_MAIN}; kill -0 $(cat pid); echo late) &")
    assert (row["status"], row["warning"], row["output"]) == ("success", None, "late\n")
    assert not is_alive(site.work("a") / "pid")


def test_a_helper_that_the_job_dismisses_has_not_failed(site):
    assert run(site, "sleep 60 & kill $!")["status"] == "success"


@pytest.mark.parametrize(
    ("keys", "status", "words"),
    [
        (
            'wait_for_children = "1s"',
            "failed",
            "sleep outlived the job and had to be killed after 1s",
        ),
        ('timeout = "2s"', "timeout", "killed at the timeout"),
        ('wait_for_children = "0s"', "success", None),
    ],
)
def test_a_child_that_hides_is_killed(site, keys, status, words):
    row = run(site, ESCAPED, keys)
    assert (row["status"], row["warning"]) == (status, None)
    assert words in row["error"] if words else row["error"] is None
    assert not is_alive(site.work("a") / "pid")


def test_stop_interrupts_the_wait_for_children(site):
    site.install(source(f"({AFTER_MAIN}; touch alone; sleep 60) &", 'wait_for_children = "1h"'))
    process = site.start("run", "a")
    wait_for((site.work("a") / "alone").exists)
    site.cli("stop", "a")
    process.communicate()
    assert site.runs("a")[0]["status"] == "interrupted"


@pytest.mark.parametrize(("until_tick", "seconds"), [(600, 592), (20, 12), (4, 10)])
def test_next_tick_leaves_time_to_end_the_children(until_tick, seconds):
    hourly = Source("a", "scheduled", every(3600))
    tick = hourly.schedule.next_after(1_800_000_000)
    assert seconds_for_children(hourly, tick - until_tick) == seconds


@pytest.mark.parametrize(
    ("code", "values", "status"),
    [
        (24, [], "success"),
        (23, [], "failed"),
        (75, ["1 TEMPFAIL"], "success"),
        (78, ["CONFIG", "2"], "success"),
        (1, ["1", "", "2"], "failed"),
        (-9, ["SIGKILL"], "success"),
        (-10, ["USR1"], "success"),
        (-9, ["9 nonsense"], "failed"),
    ],
)
def test_further_exit_codes_are_a_success(code, values, status):
    service = tuple(("SuccessExitStatus", value) for value in values)
    assert judged(code, ok_exit_codes=(24,), service=service).status == status


def test_success_exit_status_is_the_jobs_and_not_the_units(site):
    keys = 'service.SuccessExitStatus = "1 oops"'
    [warning] = site.install(source("false", keys))["warnings"]
    assert '"oops" is ignored' in warning
    row = run(site, "false", keys)
    assert (row["status"], row["exit_code"]) == ("success", 1)
    assert (site.units / "josh-a@.service").read_text().count("SuccessExitStatus") == 1


@pytest.mark.parametrize("connect", [os.pipe, pty.openpty])
@pytest.mark.sqlite
def test_the_timeout_holds_while_the_reader_has_stalled(site, connect):
    site.install(source(["yes"], 'timeout = "1s"'))
    reader, writer = connect()
    with subprocess.Popen(site.argv("run", "a"), stdout=writer, stderr=writer):
        os.close(writer)
        try:
            wait_for(lambda: site.runs("a", "status = 'timeout'"))
            runner = pid_of(site.runs("a")[0]["process"])
            status = Path(f"/proc/{runner}/status").read_text()
            assert int(status.partition("VmHWM:")[2].split()[0]) < 50_000  # kB
            with open(site.path(lock_file(LOCK_DIR, "a"))) as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
            os.kill(runner, signal.SIGTERM)
        finally:
            os.close(reader)


def test_a_slow_reader_loses_nothing(site):
    site.install(source("seq 100000"))
    with subprocess.Popen(site.argv("run", "a"), stdout=subprocess.PIPE) as process:
        wait_for(lambda: site.runs("a", "status = 'success'"))
        assert process.stdout.read().split() == [b"%d" % n for n in range(1, 100_001)]


@pytest.mark.parametrize(("value", "status"), [("/bin/false", "failed"), ("false", "success")])
def test_a_variable_before_an_and_is_a_question_only_if_it_holds_an_answer(site, value, status):
    site.install(f'[source.a]\ncommand = "$JOB && date; echo on"\nenvironment.JOB = "{value}"')
    assert site.json("run", "a", code=None)["status"] == status


def test_the_timeout_holds_after_the_terminal_has_hung_up(site):
    site.install('[source.a]\ncommand = "sleep 60"\ntimeout = "3s"')
    terminal, inner = pty.openpty()
    options = {"stdout": inner, "stderr": inner, "env": os.environ | {"TERM": "xterm"}}
    with subprocess.Popen(site.argv("run", "a"), **options):
        os.close(inner)
        wait_for(lambda: site.runs("a"), every=0.05)
        os.close(terminal)
    assert wait_for(lambda: site.runs("a", "status != 'running'"))[0]["status"] == "timeout"
