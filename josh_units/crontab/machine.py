"""What an import needs to know of the host that it runs on."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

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


def this_machine(root: str) -> Machine:
    return Machine(host_zone(root), caller(), cache(_home_of), cache(_lacks), cache(_has_program))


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
