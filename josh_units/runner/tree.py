"""Every process that a job started, even one that left its session and lost its parent."""

import os
import re
import resource
import signal
from collections.abc import Iterator
from typing import NamedTuple

from josh_units.host import clock
from josh_units.host.processes import Process, find_process
from josh_units.runner.rights import Rights, adopt_orphans

MARK_VARIABLE = "JOSH_UNITS_RUNNER"

_ENDED_WITHOUT_REAPING = os.WEXITED | os.WNOHANG | os.WNOWAIT

# Programs that linger on purpose, to serve later commands. The kernel cuts a name at 15 bytes.
_AGENT_NAMES = (
    *("gpg-agent", "dirmngr", "keyboxd", "scdaemon", "ssh-agent", "gnome-keyring-d"),
    *("dbus-daemon", "dbus-launch", "dconf-service", "gvfsd", "at-spi-bus-laun", "at-spi2-registr"),
    *("pulseaudio", "Xvfb", "sccache", "watchman", "adb", "VBCSCompiler", "chrome_crashpad"),
)
# ssh as ControlPersist's master, as a tunnel or as a jump host's proxy; git's and Gradle's daemons.
_AGENT_ARGUMENTS = (
    r"^ssh: .* \[mux\]|^(\S*/)?(auto)?ssh( .*)? -[a-zA-Z]*[NW]"
    r"|git.credential-cache--daemon|git fsmonitor--daemon|\.GradleDaemon |\.KotlinCompileDaemon "
)
_FIRST_SAMPLE = 0.25
_LONGEST_GAP = 10
_KILL_TIMEOUT = 2


class Exit(NamedTuple):
    """A process that has ended."""

    pid: int
    name: str
    code: int  # negative for a signal


class ProcessTree:
    """The runner's descendants. Make it before the job starts.

    It has the kernel hand the job's orphans to the runner instead of PID 1, so none can slip away.
    systemd would end them too, but only after the lock is free.
    """

    def __init__(self, rights: Rights) -> None:
        self._rights = rights
        adopt_orphans()

    def is_empty(self) -> bool:
        """Whether all have ended and been reaped."""
        return not _has_children()

    def members(self) -> list[Process]:
        """Return the runner's descendants, parents first."""
        with self._rights.to_see_processes():
            return _descendants()

    def workers(self) -> list[str]:
        """Return the names of the members that are neither agents nor an agent's children."""
        agents, names = set(), set()
        with self._rights.to_see_processes():
            for process in _descendants():  # parents first
                name = _name_of(process.pid)
                if process.parent in agents or is_agent(name, _arguments_of(process.pid)):
                    agents.add(process.pid)
                else:
                    names.add(name)
        return sorted(names)

    def pages(self) -> list[tuple[int, int]]:
        """Return the private and the shared pages of memory that each member holds."""
        with self._rights.to_see_processes():
            return [_pages_of(process.pid) for process in _descendants()]

    def send(self, number: int) -> None:
        """Send a signal to every member."""
        for process in self.members():
            signal_quietly(process.pid, number)

    def send_to_group(self, leader: int, number: int) -> None:
        """Signal a process group while a child of ours is in it. Later its number may be reused."""
        if _has_children(os.P_PGID, leader):
            signal_quietly(-leader, number)

    def kill(self, leader: int) -> None:
        """Kill every member and the leader's process group, and wait a while for their end."""
        limit = clock.monotonic() + _KILL_TIMEOUT
        while not self.is_empty() and clock.monotonic() < limit:
            self.send(signal.SIGKILL)
            self.send_to_group(leader, signal.SIGKILL)
            if not list(self.reap()):
                clock.sleep(0.01)

    def reap(self) -> Iterator[Exit]:
        """Yield each child of the runner that has ended since the last call."""
        try:
            while ended := os.waitid(os.P_ALL, 0, _ENDED_WITHOUT_REAPING):
                with self._rights.to_see_processes():
                    name = _name_of(ended.si_pid)
                _, status = os.waitpid(ended.si_pid, 0)
                yield Exit(ended.si_pid, name, os.waitstatus_to_exitcode(status))
        except ChildProcessError:
            return


def is_agent(name: str, arguments: str = "") -> bool:
    """Whether it is a helper that lingers on purpose, such as gpg-agent."""
    return name in _AGENT_NAMES or bool(arguments and re.search(_AGENT_ARGUMENTS, arguments))


def signal_quietly(pid: int, number: int) -> None:
    """Send a signal, unless the process is gone or is not ours to signal."""
    try:
        os.kill(pid, number)
    except (ProcessLookupError, PermissionError):
        return


def _has_children(among: int = os.P_ALL, number: int = 0) -> bool:
    try:
        os.waitid(among, number, _ENDED_WITHOUT_REAPING)
    except ChildProcessError:
        return False
    return True


def _descendants() -> list[Process]:
    pids = (int(name) for name in os.listdir("/proc") if name.isdecimal())
    children: dict[int, list[Process]] = {}
    for process in filter(None, map(find_process, pids)):
        children.setdefault(process.parent, []).append(process)
    found = children.pop(os.getpid(), [])
    for process in found:
        found += children.pop(process.pid, [])
    return found


def _name_of(pid: int) -> str:
    try:
        with open(f"/proc/{pid}/comm", encoding="utf-8", errors="replace") as file:
            return file.read().strip()
    except OSError:
        return f"pid {pid}"


def _pages_of(pid: int) -> tuple[int, int]:
    try:
        with open(f"/proc/{pid}/statm", "rb") as file:
            _, resident, shared, *_ = map(int, file.read().split())
    except (OSError, ValueError):  # it has ended
        return 0, 0
    return resident - shared, shared


def _arguments_of(pid: int) -> str:
    try:
        with open(f"/proc/{pid}/cmdline", encoding="utf-8", errors="replace") as file:
            return file.read(4096).replace("\0", " ")
    except OSError:
        return ""


class Usage:
    """Measures a job's CPU time, peak memory and bytes written. Make it before the job starts.

    The kernel knows the peak of the largest process. What several hold at once is sampled.
    """

    def __init__(self) -> None:
        self._cpu_before = _cpu_of_children()
        self._written_before = _written_by_children()
        self._largest_sum = 0
        self._gap = _FIRST_SAMPLE
        self._sample_at = clock.monotonic() + self._gap

    def sample(self, tree: ProcessTree) -> float:
        """Look at the processes if it is time to. Return the seconds until it next is."""
        if clock.monotonic() >= self._sample_at:
            pages = tree.pages()
            total = sum(own for own, _ in pages) + max((shared for _, shared in pages), default=0)
            self._largest_sum = max(self._largest_sum, total * resource.getpagesize())
            self._gap = min(self._gap * 1.3, _LONGEST_GAP)
            self._sample_at = clock.monotonic() + self._gap
        return self._sample_at - clock.monotonic()

    @property
    def cpu_seconds(self) -> float:
        return round(_cpu_of_children() - self._cpu_before, 3)

    @property
    def bytes_written(self) -> int | None:
        """What its processes that have ended gave to `write`, or None if the kernel won't say."""
        written, before = _written_by_children(), self._written_before
        return None if written is None or before is None else max(written - before, 0)

    @property
    def peak_memory_bytes(self) -> int:
        largest_process = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
        return max(largest_process, self._largest_sum)


def _cpu_of_children() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def _written_by_children() -> int | None:
    """The count of a process includes the children that it has reaped, and a thread's does not."""
    try:
        return _bytes_written("/proc/self/io") - _bytes_written("/proc/thread-self/io")
    except (OSError, KeyError, ValueError):
        return None


def _bytes_written(path: str) -> int:
    with open(path, "rb") as file:
        return int(dict(line.split(b":") for line in file)[b"wchar"])
