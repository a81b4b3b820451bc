"""The tool's own troubles, and the files in /run that report them even when the disk is full.

The result of the last health pass tells the group when it finished, and what kept it from its work.
The login line is printed by pam_motd for every user while something is wrong.
"""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from josh_units.host import clock, files
from josh_units.host.disks import network_file_system
from josh_units.host.processes import seconds_since_boot
from josh_units.host.scope import Scope
from josh_units.host.settings import HostSettings
from josh_units.model import paths
from josh_units.model.health import UNHEALTHY, Health
from josh_units.model.paths import LOGIN_LINE
from josh_units.text.times import MINUTE, rough_duration
from josh_units.text.wording import counted

UNWRITABLE_OUTBOX = "outbox"  # the key of that trouble

_MANAGER_KEY = "manager"
_SILENT_AFTER = 15 * MINUTE


class Trouble(NamedTuple):
    """A reason why josh-units might fail to report something that is wrong."""

    key: str  # the same for as long as it is the same trouble
    problem: str
    fix: str


def write_pass_result(scope: Scope, troubles: list[Trouble], finished_at: float) -> None:
    """Store when the health pass finished, and its troubles."""
    text = json.dumps({"finished_at": finished_at, "troubles": troubles})
    scope.write_for_operators(scope.at(paths.HEALTH_NOTE), text)


def read_pass_result(scope: Scope) -> tuple[list[Trouble], float]:
    """Read the last pass's troubles and when it finished, which is 0 if none has since the boot."""
    with suppress(OSError, ValueError), open(scope.at(paths.HEALTH_NOTE), "rb") as file:
        result = json.load(file)
        return [Trouble(*trouble) for trouble in result["troubles"]], result["finished_at"]
    return [], 0


def current_troubles(
    scope: Scope, host: HostSettings, silent_hosts: Sequence[str]
) -> list[Trouble]:
    """List all that `status` and `check` report about the tool itself."""
    return read_troubles(scope) + network_path_troubles(scope, host) + host_troubles(silent_hosts)


def read_troubles(scope: Scope) -> list[Trouble]:
    """List the last pass's troubles, and under a running systemd the lack of any pass."""
    noted, finished_at = read_pass_result(scope)
    troubles = [
        *(trouble for trouble in noted if trouble.key != _MANAGER_KEY),
        *manager_troubles(scope),
    ]
    if not scope.manager.is_running:
        return troubles
    installed_at = os.path.getmtime(scope.at(paths.HOST_FILE))
    silence = min(clock.now() - max(finished_at, installed_at), seconds_since_boot())
    if silence > _SILENT_AFTER:
        problem = f"no health pass has finished for {rough_duration(silence)}, so no alert goes out"
        fix = "See `journalctl -u josh-units-health`, and `systemctl list-timers 'josh-*'`."
        troubles.append(Trouble("silence", problem, fix))
    return troubles


def host_troubles(silent: Sequence[str]) -> list[Trouble]:
    """Return a trouble for each of these silent hosts."""
    fix = "Bring it back, or retire it; see `josh-units hosts`."
    return [Trouble(name, f"the host {name} gives no sign of life", fix) for name in silent]


def manager_troubles(scope: Scope) -> list[Trouble]:
    """Return a trouble if the user's systemd would end at their last logout."""
    warning = scope.manager.linger_warning()
    return [Trouble(_MANAGER_KEY, warning.message, warning.hint)] if warning else []


def network_path_troubles(scope: Scope, host: HostSettings) -> list[Trouble]:
    """Find the paths that need a local disk and are not on one. Each key is that of `[paths]`."""
    found = []
    for key, what, path, danger in (
        ("database", "the database", host.database, "SQLite's WAL mode can corrupt it"),
        ("lock_dir", "the locks' folder", host.lock_dir, "a lost lock lets two runs overlap"),
    ):
        is_in_use = key != "database" or not host.database_url_file
        if is_in_use and (kind := network_file_system(scope.at(path))):
            where = f"{what} {scope.at(path)} is on a network file system ({kind})"
            fix = f"Point [paths] {key} at a local disk, and run `josh-units install`."
            found.append(Trouble(key, f"{where}, where {danger}", fix))
    return found


def write_login_line(scope: Scope, rows: Sequence[Health], *, has_troubles: bool = False) -> None:
    """Write the login line, or remove it. Anyone can read it, so it holds nothing but counts."""
    file, problems = Path(scope.at(LOGIN_LINE)), []
    if count := sum(row.state in UNHEALTHY for row in rows):
        verb = "is" if count == 1 else "are"
        problems.append(f"{count:,} of {counted(len(rows), 'source')} {verb} unhealthy")
        if muted := sum(row.state in UNHEALTHY and bool(row.muted_until) for row in rows):
            problems[0] += f" ({muted:,} muted)"
    if has_troubles:
        problems.append("its own setup needs attention")
    if not problems:
        file.unlink(missing_ok=True)
        return
    command = f"sudo josh-units {'status' if count else 'doctor'}"
    files.ensure_folder(file.parent)
    line = f"josh-units: {', and '.join(problems)}. See `{command}`.\n"
    files.write_atomically(file, scope.as_typed(line))
