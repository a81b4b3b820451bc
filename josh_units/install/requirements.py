"""The oldest SQLite and systemd that will do. pip checks neither."""

import re
import shutil
from collections.abc import Iterator

from josh_units.errors import JoshUnitsError
from josh_units.host.manager import Systemd
from josh_units.host.scope import Scope
from josh_units.store.databases import sqlite_version

_SQLITE = (3, 35)  # for RETURNING
_SYSTEMD = 252


def unmet(scope: Scope) -> Iterator[JoshUnitsError]:
    """Yield an error if SQLite is too old, and one if systemd is."""
    if (sqlite := sqlite_version()) < _SQLITE:
        yield JoshUnitsError(
            f"this Python has SQLite {_dotted(sqlite)}, "
            f"and josh-units needs {_dotted(_SQLITE)} or later",
            "Install josh-units with a Python that has a newer SQLite, or upgrade the host.",
        )
    if (systemd := _systemd_version(scope)) and systemd < _SYSTEMD:
        yield JoshUnitsError(
            f"this host has systemd {systemd}, and josh-units needs {_SYSTEMD} or later",
            "Upgrade the host, to Debian 12 or Ubuntu 24.04 for example.",
        )


def require_met(scope: Scope) -> None:
    """Raise an error if SQLite or systemd is too old."""
    for error in unmet(scope):
        raise error


def _systemd_version(scope: Scope) -> int | None:
    """None if the units are not for this host's systemd, or if that does not say."""
    if not (isinstance(scope.manager, Systemd) and shutil.which("systemctl")):
        return None
    found = re.match(r"systemd (\d+)", scope.manager.systemctl.attempt("--version").stdout)
    return int(found[1]) if found else None


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))
