"""How the runner is started, by a unit and in the foreground alike."""

import os
import sys
from functools import cache

from josh_units.errors import LockHeld

FLOCK = "/usr/bin/flock"


def module_command(module: str) -> list[str]:
    """`-I` keeps a job's PYTHONPATH and working directory away from our own imports."""
    return [_interpreter(), "-I", "-m", module]


def runner_command(verb: str, name: str) -> list[str]:
    return [*module_command("josh_units.runner"), verb, name]


def under_lock(lock_file: str) -> list[str]:
    """With `--no-fork` the runner is the unit's main process, and so gets its signals."""
    held = str(LockHeld.exit_code)
    return [FLOCK, "--nonblock", "--no-fork", "--conflict-exit-code", held, lock_file]


@cache
def _interpreter() -> str:
    """One spelling however we were started, and one that outlives an upgrade of Python."""
    usual = os.path.join(os.path.realpath(os.path.dirname(sys.executable)), "python3")
    is_same = os.path.exists(usual) and os.path.samefile(usual, sys.executable)
    return usual if is_same else sys.executable
