"""Starting the runner as a child, under the same flock: for `--root` and the source's own user."""

import os
import subprocess
from collections.abc import Callable

from josh_units.config.env_file import read_env_file
from josh_units.errors import LockHeld
from josh_units.launch.forwarding import forwarded_signals
from josh_units.launch.output import SILENT, Output
from josh_units.starts.request import Request
from josh_units.store import runs, settings, triggers
from josh_units.store.connection import open_database
from josh_units.store.settings import Installed
from josh_units.system import clock
from josh_units.system import layout as paths
from josh_units.system.layout import Layout
from josh_units.system.processes import has_ended
from josh_units.system.programs import runner_command, under_lock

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
        limit = clock.monotonic() + DETACH_PATIENCE
        while process.poll() is None and clock.monotonic() < limit and not is_under_way():
            clock.sleep(0.05)
        return process.poll()
    exit_code = _wait(layout, installed, _spawn(layout, installed, instance, request, output))
    if exit_code != LockHeld.exit_code and not layout.is_live:
        run_triggered(layout, installed, output)
    return exit_code


def run_triggered(layout: Layout, installed: Installed, output: Output) -> bool:
    """Under `--root` nothing else would. False if one of the runs failed."""
    is_well, handled = True, None
    while True:
        with open_database(layout, installed.database) as db:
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
        with open_database(layout, installed.database) as db:
            for run in runs.running(db, installed.source.name):
                if has_ended(run["process"]):
                    runs.interrupt(db, run["id"], runs.RUNNER_VANISHED, clock.now())
    return exit_code
