"""Talking to systemd."""

import os
import subprocess
from collections.abc import Iterable

from josh_units.errors import JoshUnitsError
from josh_units.system.layout import RUNTIME_UNIT_DIR, Layout

_ARMED = ("waiting", "running", "listening", "active")


def is_running(layout: Layout) -> bool:
    """Whether there is a systemd to talk to. A chroot may see the /run of its host."""
    if not (layout.is_live and os.path.isdir(RUNTIME_UNIT_DIR)):
        return False
    try:
        return os.path.samefile("/", "/proc/1/root")
    except OSError:
        return True


def require_running(layout: Layout) -> None:
    if layout.is_live and not is_running(layout):
        raise JoshUnitsError(
            "systemd is not running here",
            "Use a host booted with it, or --root DIR to write the units under DIR.",
        )


def call(*arguments: str) -> str:
    done = attempt(*arguments)
    if done.returncode:
        raise JoshUnitsError(
            f"`systemctl {arguments[0]}` failed: {' '.join(done.stderr.split()).rstrip('.')}",
            "`journalctl -b -p warning` may say more.",
        )
    return done.stdout


def attempt(*arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        ["systemctl", "--no-ask-password", *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )


def stop(units: Iterable[str]) -> None:
    if names := sorted(units):
        call("stop", *names)


def states(*patterns: str) -> dict[str, str]:
    """The sub-state of each unit that is not inactive. `show` would take 9 s for 1,000."""
    rows = call("list-units", "--plain", "--no-legend", "--full", *patterns).splitlines()
    return {row[0]: row[3] for row in map(str.split, rows) if len(row) > 3 and row[2] != "inactive"}


def armed_units() -> set[str]:
    found = states("josh-*.timer", "josh-units*.socket", "josh-units.target")
    return {unit for unit, state in found.items() if state in _ARMED}


def busy_units(*patterns: str) -> list[str]:
    return [unit for unit, state in states(*patterns).items() if state != "failed"]


def show(unit: str, *properties: str) -> dict[str, str]:
    rows = call("show", f"--property={','.join(properties)}", unit).splitlines()
    return {name: value for name, _, value in (row.partition("=") for row in rows)}
