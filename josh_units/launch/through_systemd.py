"""Starting an instance of `josh-NAME@.service`, with the timer's user, sandbox and lock."""

import signal
import subprocess
from collections.abc import Callable
from pathlib import Path

from josh_units.errors import LockHeld
from josh_units.launch.follower import Follower
from josh_units.launch.foreground import DETACH_PATIENCE
from josh_units.launch.forwarding import forwarded_signals
from josh_units.launch.output import SILENT, Output
from josh_units.starts.request import Request
from josh_units.store.settings import Installed
from josh_units.system import clock, files, systemctl
from josh_units.system import layout as paths
from josh_units.system.layout import Layout

_POLL = 0.25


def launch(
    layout: Layout,
    installed: Installed,
    instance: str,
    request: Request,
    output: Output,
    is_under_way: Callable[[], bool] | None,
) -> int | None:
    name = installed.source.name
    unit, request_file = paths.instance_unit(name, instance), paths.request_file(name, instance)
    files.make_folder(paths.REQUEST_DIR, 0o700)
    files.write_atomically(request_file, request.to_json(), 0o600)
    follower = Follower(unit, SILENT if is_under_way else output)
    waiter = subprocess.Popen(
        ["systemctl", "start", "--wait", unit],
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    with forwarded_signals(lambda number: end_unit(unit, at_once=number == signal.SIGINT)):
        limit = clock.monotonic() + DETACH_PATIENCE
        while not _has_exited(waiter):
            if is_under_way and (is_under_way() or (clock.monotonic() > limit and _is_up(unit))):
                waiter.kill()
                break
            follower.catch_up()
    complaint = waiter.communicate()[1]
    Path(request_file).unlink(missing_ok=True)
    if waiter.returncode < 0:
        return None
    follower.finish(complaint if waiter.returncode else None)
    # systemctl gives 0 for a held lock, and otherwise the caller finds the run's own row.
    return waiter.returncode or LockHeld.exit_code


def end_unit(unit: str, *, at_once: bool) -> None:
    """The runner takes INT for "now", and a unit that is still waiting to start has no runner."""
    if at_once:
        systemctl.attempt("kill", "--kill-whom=main", "--signal=INT", unit)
    systemctl.attempt("stop", "--no-block", unit)


def _is_up(unit: str) -> bool:
    """Only then has systemd read the request."""
    return systemctl.states(unit).get(unit) == "running"


def _has_exited(process: subprocess.Popen[bytes]) -> bool:
    try:
        process.wait(_POLL)
    except subprocess.TimeoutExpired:
        return False
    return True
