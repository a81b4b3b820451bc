"""Watching a job to its end: relaying its output, and ending it when it has to end."""

import json
import os
import signal
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from josh_units.runner.job import Job
from josh_units.runner.journal import Journal
from josh_units.runner.signals import Signals
from josh_units.runner.tree import ProcessTree, signal_quietly
from josh_units.store.runs import Run
from josh_units.system import clock

TAIL_BYTES = 4096

# Together these stay below the units' TimeoutStopSec.
_TIME_TO_FINISH = 20
_TIME_TO_OBEY_TERM = 4
_TIME_TO_DIE = 2

_LAST_OUTPUT_WAIT = 1
_LONGEST_REPORT = 4 << 20
_NEVER = float("inf")


Cutoff = Literal["timeout", "stop", "shutdown"]


class Ending(NamedTuple):
    """What was seen of a job's end."""

    exit_code: int | None  # negative for a signal
    cut_short_by: Cutoff | None
    was_asked_to_end: bool
    tail: bytes
    report: dict[str, Any]  # a class's last word


class Supervisor:
    def __init__(self, job: Job, run: Run, journal: Journal, signals: Signals) -> None:
        self._job, self._run, self._journal, self._signals = job, run, journal, signals
        self._open = [job.output] if job.reports is None else [job.output, job.reports]
        self._exit_code: int | None = None
        self._tail = b""
        self._unread_report = b""
        self._report: dict[str, Any] = {}

    def watch(self, deadline: float, meanwhile: Callable[[], float]) -> Ending:
        """Wait for the job's end. `meanwhile` gives the seconds within which to call it again."""
        cause = self._let_it_run(deadline, meanwhile)
        if cause:
            self._end_tree()
        self._collect_last_output()
        asked = self._signals.asked_to_end
        return Ending(self._exit_code, cause, asked, self._tail, self._report)

    def _let_it_run(self, deadline: float, meanwhile: Callable[[], float]) -> Cutoff | None:
        """Give why it must be cut short, or None once it has ended by itself."""
        signals, is_told = self._signals, False
        while not self._has_exited():
            if signals.shutdown_at and not is_told:
                if self._job.reports is not None:
                    signal_quietly(self._job.pid, signal.SIGUSR1)  # stop after this reference
                if not signals.stop_at:
                    self._journal.say(f"Asked to stop; the job has {_TIME_TO_FINISH}s to finish")
                is_told = True
            limits: dict[Cutoff, float] = {
                "stop": signals.stop_at or _NEVER,
                "shutdown": (signals.shutdown_at or _NEVER) + _TIME_TO_FINISH,
                "timeout": deadline,
            }
            cause, limit = min(limits.items(), key=lambda item: item[1])
            if clock.monotonic() >= limit:
                return cause
            self._pump(min(limit, clock.monotonic() + meanwhile()))
        return None

    def _end_tree(self) -> None:
        tree = ProcessTree(self._job.pid, self._run.process or "")
        self._journal.status(f"Run {self._run.id}: stopping")
        tree.send(signal.SIGTERM)
        kill_at = clock.monotonic() + _TIME_TO_OBEY_TERM
        while clock.monotonic() < kill_at + _TIME_TO_DIE and tree.members():
            if clock.monotonic() >= kill_at:
                tree.send(signal.SIGKILL)
            look_again = clock.monotonic() + 0.1
            while clock.monotonic() < look_again:
                self._pump(look_again)
        self._has_exited()

    def _collect_last_output(self) -> None:
        # A `tee` gets a moment to finish; a child in the background may hold the pipe for ever.
        limit = clock.monotonic() + _LAST_OUTPUT_WAIT
        while self._open and clock.monotonic() < limit:
            self._pump(limit)
        if self._open:
            ProcessTree(self._job.pid, self._run.process or "").send(signal.SIGKILL)
            self._pump(0)
        signal_quietly(-self._job.pid, signal.SIGKILL)

    def _has_exited(self) -> bool:
        if self._exit_code is None:
            pid, status = os.waitpid(self._job.pid, os.WNOHANG)
            if pid:
                self._exit_code = os.waitstatus_to_exitcode(status)
        return self._exit_code is not None

    def _pump(self, until: float) -> None:
        until = min(until, self._journal.flush_status() or _NEVER)
        for descriptor in self._signals.wait(until, self._open):
            data = os.read(descriptor, 1 << 16)
            if not data:
                self._open.remove(descriptor)
            elif descriptor == self._job.output:
                self._tail = (self._tail + data[-TAIL_BYTES:])[-TAIL_BYTES:]
                self._journal.relay(data)
            else:
                self._read_reports(data)

    def _read_reports(self, data: bytes) -> None:
        """Keep the newest of the driver's reports, each of which is whole in itself."""
        *lines, rest = (self._unread_report + data).split(b"\n")
        self._unread_report = rest[-_LONGEST_REPORT:]
        try:
            report = json.loads(lines[-1].decode())
            counts = "{discovered} discovered, {failed} failed, {loaded} loaded".format(**report)
            self._journal.status(f"Run {self._run.id}: {report['stage']}; {counts}")
        except (IndexError, KeyError, TypeError, ValueError):
            return
        self._report = report
