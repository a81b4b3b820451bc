"""Starting an instance of `josh-NAME@.service`, with the timer's user, sandbox and lock."""

import signal
import subprocess
from collections.abc import Callable
from pathlib import Path

from josh_units.launch.follower import Follower
from josh_units.launch.foreground import DETACH_PATIENCE
from josh_units.launch.forwarding import forwarded_signals
from josh_units.launch.output import Output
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
) -> bool:
    """A `Launcher`. It polls, because `systemctl start --wait` needs D-Bus."""
    name = installed.source.name
    unit, request_file = paths.instance_unit(name, instance), paths.request_file(name, instance)
    files.make_folder(paths.REQUEST_DIR, 0o700)
    files.write_atomically(request_file, request.to_json(), 0o600)
    follower = Follower(unit, output)
    detach_at = clock.monotonic() + DETACH_PATIENCE
    with forwarded_signals(lambda number: end_unit(unit, at_once=number == signal.SIGINT)):
        complaint = _start(unit)
        # If the unit fails, its run is on record only once its `OnFailure=` unit has ended too.
        while has_not_ended := systemctl.busy_units(unit, paths.failure_unit(unit)):
            if is_under_way and (is_under_way() or clock.monotonic() > detach_at):
                break
            if not is_under_way:
                follower.catch_up()
            clock.sleep(_POLL)
    Path(request_file).unlink(missing_ok=True)
    # Detached, nothing is shown but the reason why the unit did not start.
    if not has_not_ended and (complaint is not None or not is_under_way):
        follower.finish(complaint)
    return not has_not_ended


def end_unit(unit: str, *, at_once: bool) -> None:
    """Stop the unit, or call off its start. The runner takes INT to mean "now"."""
    if at_once:
        systemctl.attempt("kill", "--kill-whom=main", "--signal=INT", unit)
    systemctl.attempt("stop", "--no-block", unit)


def _start(unit: str) -> bytes | None:
    """Return when systemd has read the request, with what systemctl said if the start failed."""
    done = subprocess.run(
        ["systemctl", "start", unit],
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,  # so that Ctrl-C reaches us alone
        check=False,
    )
    return done.stderr if done.returncode else None
