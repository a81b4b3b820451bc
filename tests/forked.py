"""Running the command line in a process of its own, which is forked with its imports done.

Imports are most of what a verb costs, and the tests run thousands of verbs.
"""

import multiprocessing
import os
import subprocess
import sys
import time
import zoneinfo
from pathlib import Path
from tempfile import TemporaryDirectory

from josh_units.cli.main import main

_STREAMS = (("stdin", "r"), ("stdout", "a"), ("stderr", "a"))
_MODULES = (
    *("commands.doctor", "services.health_pass", "commands.why", "commands.run"),
    *("commands.backfill", "commands.stop", "install.install", "importer.importer"),
    *("schedule.calendar", "web.page"),
)
# The newest typer imports these to read its first argument. One that is missing is passed over.
_TYPERS_MODULES = ("pydantic.fields", "pydantic.type_adapter", "pydantic.plugin")

_FORKS = multiprocessing.get_context("forkserver")
# Each child runs the script that started the tests once more, as far as its imports.
_FORKS.set_forkserver_preload(
    [__name__, "pytest", *_TYPERS_MODULES, *(f"josh_units.{name}" for name in _MODULES)]
)


def run_forked(argv, environment, input, timeout):
    """As `subprocess.run` would, in this process's folder."""
    with TemporaryDirectory() as folder:
        Path(folder, "stdin").write_text(input)
        process = _FORKS.Process(target=_become_command, args=(argv, environment, folder))
        process.start()
        try:
            process.join(timeout)
            assert process.exitcode is not None, f"{argv} has not ended after {timeout}s"
        finally:
            process.kill()
        said = (Path(folder, name).read_text(errors="replace") for name in ("stdout", "stderr"))
        return subprocess.CompletedProcess(argv, process.exitcode, *said)


def pass_patches_on(monkeypatch):
    """Fork each command from the test's own process, so that it has the test's patches."""
    monkeypatch.setitem(globals(), "_FORKS", multiprocessing.get_context("fork"))


def _become_command(argv, environment, folder):
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    zoneinfo.reset_tzpath()
    for descriptor, (name, mode) in enumerate(_STREAMS):
        with open(Path(folder, name), mode) as file:
            os.dup2(file.fileno(), descriptor)
    sys.argv, sys.stdin, sys.stdout, sys.stderr = argv, os.fdopen(0), sys.__stdout__, sys.__stderr__
    main()


def in_a_child(function):
    """Give what the function returns, where it may take over the process's signals."""
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    child = context.Process(target=lambda: results.put(function()))
    child.start()
    child.join()
    assert child.exitcode == 0
    return results.get()
