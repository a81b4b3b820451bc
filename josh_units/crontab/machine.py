"""What an import needs to know of the host that it runs on."""

import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from josh_units.schedule.zone_names import host_zone
from josh_units.system.accounts import caller, find_user
from josh_units.system.programs import DEFAULT_PATH


@dataclass(frozen=True)
class Machine:
    zone: str
    caller: str
    home_of: Callable[[str], str | None]  # None for a user that it does not have
    lacks: Callable[[str], bool]
    has_program: Callable[[str], bool]
    has_cronie: bool = False
    cron_path: str | None = None  # the PATH that its cron gives, if that is not Debian's


def this_machine(root: str) -> Machine:
    lookups = cache(_home_of), cache(_lacks), cache(_has_program)
    has_cronie = os.path.exists(f"{root}/usr/sbin/crond")
    return Machine(host_zone(root), caller(), *lookups, has_cronie, _ubuntus_path(root))


def _ubuntus_path(root: str) -> str | None:
    """Ubuntu's cron sets no PATH, so its jobs get the one in /etc/environment."""
    if not re.search(r"(?m)^ID(_LIKE)?=.*\bubuntu\b", _text_of(f"{root}/etc/os-release")):
        return None
    pattern = r"""(?m)^[ \t]*(?:export )?PATH=["']?([^"'#\n]+)"""
    paths = re.findall(pattern, _text_of(f"{root}/etc/environment"))
    return paths[-1].strip() if paths else DEFAULT_PATH


def _text_of(file: str) -> str:
    try:
        return Path(file).read_text("utf-8", "replace")
    except OSError:
        return ""


def _home_of(name: str) -> str | None:
    user = find_user(name)
    return user.pw_dir if user else None


def _lacks(path: str) -> bool:
    try:
        os.stat(path)
    except OSError as error:
        return not isinstance(error, PermissionError)  # hidden from us, but maybe not from the job
    return False


def _has_program(name: str) -> bool:
    return shutil.which(name, path=DEFAULT_PATH) is not None
