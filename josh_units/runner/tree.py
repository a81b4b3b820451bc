"""Every process that a job started, even one that left its session and lost its parent."""

import os

from josh_units.system.processes import Process, find_process

MARK_VARIABLE = "JOSH_UNITS_RUNNER"


class ProcessTree:
    """A job's processes. systemd would end them too, but only after the lock is free."""

    def __init__(self, leader: int, mark: str) -> None:
        self._leader = leader
        self._mark = f"{MARK_VARIABLE}={mark}".encode()
        self._seen: set[str] = set()

    def members(self) -> list[Process]:
        pids = (int(name) for name in os.listdir("/proc") if name.isdecimal())
        everyone = [process for process in map(find_process, pids) if process]
        found = {process.pid: process for process in everyone if self._is_marked(process)}
        while children := [p for p in everyone if p.parent in found and p.pid not in found]:
            found.update((child.pid, child) for child in children)
        self._seen.update(process.identity for process in found.values())
        return list(found.values())

    def send(self, number: int) -> None:
        for process in self.members():
            signal_quietly(process.pid, number)

    def _is_marked(self, process: Process) -> bool:
        if process.session == self._leader or process.identity in self._seen:
            return True
        try:
            with open(f"/proc/{process.pid}/environ", "rb") as file:
                return self._mark in file.read().split(b"\0")
        except OSError:
            return False


def signal_quietly(pid: int, number: int) -> None:
    try:
        os.kill(pid, number)
    except (ProcessLookupError, PermissionError):
        return
