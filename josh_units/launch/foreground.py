"""Starting the runner as a child, under the same flock: for `--root` and the source's own user."""

import os
import subprocess
import time
from collections.abc import Callable

from josh_units import layout as paths
from josh_units import settings
from josh_units.config.env_file import read_env_file
from josh_units.errors import LockHeld
from josh_units.launch.forwarding import forwarded_signals
from josh_units.launch.output import SILENT, Output
from josh_units.layout import Layout
from josh_units.processes import has_ended
from josh_units.runner.command import runner_command, under_lock
from josh_units.runner.request import Request
from josh_units.settings import Installed
from josh_units.store import runs, triggers
from josh_units.store.connection import Database

# Gives the runner's or flock's exit code, or None if it was detached and has not ended.
Launcher = Callable[
    [Layout, Installed, str, Request, Output, Callable[[], bool] | None], int | None
]

DETACH_PATIENCE = 10


def launch(
    layout: Layout,
    installed: Installed,
    instance: str,
    request: Request,
    output: Output,
    is_under_way: Callable[[], bool] | None,
) -> int | None:
    if is_under_way:
        process = _spawn(layout, installed, instance, request, SILENT)
        limit = time.monotonic() + DETACH_PATIENCE
        while process.poll() is None and time.monotonic() < limit and not is_under_way():
            time.sleep(0.05)
        return process.poll()
    exit_code = _wait(layout, installed, _spawn(layout, installed, instance, request, output))
    if exit_code != LockHeld.exit_code and not layout.is_live:
        run_triggered(layout, installed, output)
    return exit_code


def run_triggered(layout: Layout, installed: Installed, output: Output) -> bool:
    """Under `--root` nothing else would. False if one of the runs failed."""
    is_well, handled = True, None
    while True:
        with Database(layout, installed.database) as db:
            pending = [row["trigger_at"] for row in triggers.pending(db, installed.source.name)]
        if not pending or pending == handled:
            return is_well
        process = _spawn(layout, installed, paths.TRIGGER_INSTANCE, Request(), output)
        is_well &= _wait(layout, installed, process) in (0, LockHeld.exit_code)
        handled = pending


def _spawn(
    layout: Layout, installed: Installed, instance: str, request: Request, output: Output
) -> subprocess.Popen[bytes]:
    source = installed.source
    lock = layout.at(paths.lock_file(settings.read_host(layout).lock_dir, source.name))
    environment = {
        **{name: value for name, value in os.environ.items() if name != paths.REVISION_VARIABLE},
        **(read_env_file(source.env_file) if source.env_file else {}),
        paths.ROOT_VARIABLE: layout.root,
        paths.REQUEST_VARIABLE: request.to_json(),
    }
    return subprocess.Popen(
        [*under_lock(lock), *runner_command("start", source.name), instance],
        stdin=subprocess.DEVNULL,
        stdout=output.job or subprocess.DEVNULL,
        stderr=output.runner or subprocess.DEVNULL,
        env=environment,
        start_new_session=True,
    )


def _wait(layout: Layout, installed: Installed, process: subprocess.Popen[bytes]) -> int:
    with forwarded_signals(process.send_signal):
        exit_code = process.wait()
    if exit_code < 0:  # what ExecStopPost does for a unit
        with Database(layout, installed.database) as db:
            for run in runs.running(db, installed.source.name):
                if has_ended(run["process"]):
                    runs.interrupt(db, run["id"], runs.RUNNER_VANISHED, time.time())
    return exit_code
