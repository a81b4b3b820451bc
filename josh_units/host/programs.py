"""Finding a job's program, and the command lines that start our own."""

import errno
import os
import shlex
import sys
from functools import cache

DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
FLOCK = "/usr/bin/flock"
LOCK_DESCRIPTOR = 9
ENVIRONMENT_DESCRIPTOR = 8
# The runner's exit code that leaves `OnFailure=` nothing to record. It is not 1, nor any other that
# systemd, a shell, env or Python gives when it fails on the way to the runner.
FAILED_ON_RECORD = 79


def find_program(program: str, search_path: str) -> str:
    """Return the path of the program, as the effective user would find it."""
    if "/" in program:
        return program
    for folder in search_path.split(":"):
        candidate = os.path.join(folder, program)
        if os.path.isfile(candidate) and os.access(candidate, os.X_OK, effective_ids=True):
            return candidate
    raise FileNotFoundError(errno.ENOENT, f"not found in {search_path}")


def module_command(module: str) -> list[str]:
    """Return the argv that runs a module of ours, apart from a job's PYTHONPATH and folder."""
    return [_interpreter(), "-I", "-m", module]


def runner_command(name: str, lock_file: str) -> list[str]:
    """Return the argv that runs the runner under flock. An instance may be appended.

    A held lock is for the runner to judge. It replaces the shell, and so gets the unit's signals.
    A system unit has runner/start.sh do the same, and put the job's variables aside too.
    """
    runner = shlex.join(module_command("josh_units.runner"))
    script = (
        f"exec {LOCK_DESCRIPTOR}<{shlex.quote(lock_file)}; "
        f"{FLOCK} --nonblock {LOCK_DESCRIPTOR}; exec {runner} start {name} $1"
    )
    return ["/bin/sh", "-c", script, "sh"]


@cache
def _interpreter() -> str:
    """Our Python, by a name that is the same however we were started and outlives its upgrade."""
    usual = os.path.join(os.path.realpath(os.path.dirname(sys.executable)), "python3")
    is_same = os.path.exists(usual) and os.path.samefile(usual, sys.executable)
    return usual if is_same else sys.executable
