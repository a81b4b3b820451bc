"""A runner whose own code fails, or whose Python lacks something."""

import os
import subprocess
import sys

import pytest

from josh_units.host.processes import find_process
from josh_units.model.paths import LOCK_DIR, lock_file
from josh_units.services.failed_unit import record_failure
from josh_units.store import UnitEnding

pytestmark = pytest.mark.slow

CLASS = """
    class Any:
        discover = fetch = parse = load = lambda self, _: []
"""
_FAULT = """
import importlib, os, time
def fail(*_, **__):
    setattr(owner, name, original)
    while "watch" in name and not os.path.getsize({pid_file!r}):
        time.sleep(0.01)
    raise KeyError("hunter2-hunter2")
module, _, path = {target!r}.partition(":")
owner = importlib.import_module("josh_units." + module)
*parents, name = path.split(".")
for parent in parents:
    owner = getattr(owner, parent)
original = getattr(owner, name)
setattr(owner, name, fail)
"""


def fire(site, prelude):
    """Start the runner of `a` in a Python that has run the prelude."""
    code = f"{prelude}\nimport josh_units.runner.__main__"
    lock = site.scope.at(lock_file(LOCK_DIR, "a"))
    argv = [
        "sh",
        "-c",
        'exec "$@" 9<"$0"',
        lock,
        sys.executable,
        "-Ic",
        code,
        "start",
        "a",
        "manual",
    ]
    return subprocess.run(argv, env={"JOSH_UNITS_ROOT": site.root}, capture_output=True, text=True)


@pytest.mark.parametrize(
    "keys",
    [
        'command = ["grep", "-qx", "text"]\nstdin = "text"',
        f'class = "app:Any"\nworking_directory = "."\npython = "{sys.executable}"',
    ],
)
def test_a_python_that_was_built_for_an_old_system(site, keys):
    site.write("app.py", CLASS)
    site.install(f"[source.a]\n{keys}")
    lacking = ("memfd_create", "O_PATH", "O_TMPFILE", "CLOCK_BOOTTIME")
    code = f"import os, time; [vars(m).pop(name, 0) for m in (os, time) for name in {lacking}]"
    assert fire(site, code).returncode == 0
    assert [run["status"] for run in site.runs("a")] == ["success"]


@pytest.mark.parametrize(
    "target",
    [
        "runner.job:start",
        "runner.supervise:Supervisor.watch",
        "runner.attempt:judge",
        "runner.attempt:summary",
        "store.runs:close",
    ],
)
def test_a_crash_fails_the_run_and_ends_its_job(site, target):
    pid_file = site.write("pid", "")
    command = f"echo $$ > {pid_file}" + ("; exec sleep 600" if "watch" in target else "")
    site.install(f'[source.a]\ncommand = "{command}"\nenvironment.API_KEY = "hunter2-hunter2"')
    done = fire(site, _FAULT.format(target=target, pid_file=str(pid_file)))
    [run] = site.runs("a")
    assert (done.returncode, run["status"], run["found_dead"]) == (79, "failed", 0)
    assert run["error"].startswith("the runner crashed: KeyError: '${API_KEY}' (")
    assert "Traceback" in done.stderr and "hunter2" not in done.stderr
    assert not any(find_process(int(pid)) for pid in pid_file.read_text().split())


def test_a_crash_before_there_is_a_run_is_recorded_as_one_by_the_failure_unit(site):
    site.install('[source.a]\ncommand = "true"')
    done = fire(site, _FAULT.format(target="store:Store.admit", pid_file=os.devnull))
    assert (site.runs("a"), "KeyError" in done.stderr) == ([], True)
    ending = UnitEnding("1", "exit-code", str(done.returncode))
    record_failure(site.scope, "josh-a@manual.service", ending, print)
    [run] = site.runs("a")
    assert (run["status"], "crashed before the job began" in run["error"]) == ("failed", True)
