"""What /proc says about a process. A pid with its start time names one process for good."""

import os
import time
from typing import NamedTuple

from josh_units.host.linux import CLOCK_BOOTTIME


class Process(NamedTuple):
    """A running process."""

    pid: int
    parent: int
    started: int  # clock ticks after boot

    @property
    def identity(self) -> str:
        return f"{self.pid}:{self.started}"

    @property
    def age(self) -> float:
        return time.clock_gettime(CLOCK_BOOTTIME) - self.started / os.sysconf("SC_CLK_TCK")


def find_process(pid: int) -> Process | None:
    """Return the process, or None if it has ended, reaped or not, or /proc hides it."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
    except OSError:
        return None
    if not fields or fields[0] in b"ZX":
        return None
    return Process(pid, int(fields[1]), int(fields[19]))


def this_process() -> Process:
    """Return our own process."""
    return find_process(os.getpid()) or Process(os.getpid(), 0, 0)


def seconds_since_boot() -> float:
    """Return the age of PID 1, which in a container is not the kernel's."""
    init = find_process(1)
    return init.age if init else time.clock_gettime(CLOCK_BOOTTIME)


def kernels_boot_id() -> str:
    """Return the kernel's id of this boot."""
    with open("/proc/sys/kernel/random/boot_id", encoding="ascii") as file:
        return file.read().strip()


def boot_id() -> str:
    """Return the kernel's boot id with the start of PID 1, since a container keeps its kernel."""
    init = find_process(1)
    return f"{kernels_boot_id()} {init.started if init else 0}"


def pid_of(identity: object) -> int | None:
    """Return the pid in an identity, or None if it has none. SQL by hand can store anything."""
    pid = str(identity).partition(":")[0]
    return int(pid) if pid.isdecimal() and len(pid) < 9 and int(pid) > 0 else None


def is_alive(identity: object) -> bool:
    """Whether that very process can be seen to run; False when in doubt."""
    process = find_process(pid) if (pid := pid_of(identity)) else None
    return process is not None and process.identity == identity


def has_ended(identity: object) -> bool:
    """Whether that process is gone; False when in doubt.

    Asking the lock would be simpler, but could cost a tick its run.
    """
    if (pid := pid_of(identity)) is None:
        return False
    if process := find_process(pid):
        return process.identity != identity
    if os.path.exists(f"/proc/{pid}"):
        return True  # it waits to be reaped
    try:
        os.kill(pid, 0)  # /proc may only be hiding it
    except ProcessLookupError:
        return True
    except PermissionError:
        pass
    return False
