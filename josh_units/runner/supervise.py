"""Watching a job to its end: relaying its output, and ending it when it has to end."""

import json
import os
import re
import signal
from collections.abc import Callable
from itertools import islice
from typing import Any, Literal, NamedTuple

from josh_units.guest.masking import Mask
from josh_units.host import clock
from josh_units.model.run import Run
from josh_units.model.source import Source
from josh_units.runner.checkpoints import Checkpoints
from josh_units.runner.job import Job
from josh_units.runner.job_files import RecordCount
from josh_units.runner.journal import Journal
from josh_units.runner.output import CapturedOutput, Output
from josh_units.runner.signals import Signals
from josh_units.runner.tree import Exit, is_agent, signal_quietly
from josh_units.shell.failures import Failure, FailureLog

# Together these stay below the units' TimeoutStopSec.
_SHUTDOWN_GRACE = 20
_TERM_TIMEOUT = 4
_KILL_TIMEOUT = 2

_MARGIN_BEFORE_TICK = _TERM_TIMEOUT + _KILL_TIMEOUT + 2
_LEAST_TIME_FOR_CHILDREN = 10  # a run that ends just before a tick may still get its mail out
_AGENT_SCAN_INTERVAL = 0.25
_EXITS_AT_ONCE = 100  # a job can leave orphans faster than they are reaped
_READ_BYTES = 1 << 16
_LARGEST_PIPE = 1 << 20
_LONGEST_REPORT = 4 << 20
_COUNTS = ("discovered", "failed", "loaded")  # SQLite's integers hold any 18 digits
_NEVER = float("inf")


Cutoff = Literal["timeout", "stop", "shutdown"]

# A job ends its own helpers with these, and a shell passes them on as 128 and more.
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGPIPE)
_HARMLESS_CODES = {*(-n for n in _STOP_SIGNALS), *(128 + n for n in _STOP_SIGNALS)}


class Leftovers(NamedTuple):
    """Processes that outlived the job's main one, and had to be killed."""

    names: list[str]
    killed_for: Cutoff | Literal["wait_for_children"]


class Ending(NamedTuple):
    """What was seen of a job's end."""

    exit_code: int | None  # negative for a signal
    cut_short_by: Cutoff | None
    was_asked_to_end: bool
    output: CapturedOutput
    report: dict[str, Any]  # a class's last word
    records: RecordCount = RecordCount()  # a command's
    leftovers: Leftovers | None = None
    failed_child: Exit | None = None  # the first that failed with no parent left to notice
    notes: tuple[Failure, ...] = ()  # from a script's checks


class Supervisor:
    """Watches one job: relays its output, reaps its processes, and enforces its limits."""

    def __init__(
        self,
        job: Job,
        source: Source,
        run: Run,
        journal: Journal,
        signals: Signals,
        checkpoints: Checkpoints,
        mask: Mask,
    ) -> None:
        self._job, self._source, self._run = job, source, run
        self._journal, self._signals = journal, signals
        self._checkpoints = checkpoints
        self._open = [fd for fd in (job.output, job.reports, job.files.notes) if fd is not None]
        for descriptor in self._open:
            # The job can open its pipes for reading too, and take what `select` has announced.
            os.set_blocking(descriptor, False)
        self._may_have_exits = False
        self._exit_code: int | None = None
        self._failed_child: Exit | None = None
        self._is_shutdown_announced = False
        self._next_agent_scan = 0.0
        self._mask, self._output = mask, Output(mask, is_mailed=source.mail_output)
        self._failure_log = FailureLog()
        self._unread_report = b""
        self._report: dict[str, Any] = {}

    def watch(self, deadline: float, on_poll: Callable[[], float]) -> Ending:
        """Wait for the job's end. `on_poll` gives the seconds within which to call it again."""
        tree, leftovers = self._job.tree, None
        cause = self._wait(lambda: self._exit_code is not None, deadline, on_poll)
        if not cause and not tree.is_empty():
            leftovers = self._wait_for_children(deadline, on_poll)
        if leftovers and leftovers.killed_for == "stop":
            cause, leftovers = "stop", None
        failed_child = self._failed_child  # what we kill from here on has not failed
        if not tree.is_empty():
            self._end_tree()
        self._collect_last_output()
        return Ending(
            self._exit_code,
            cause,
            self._signals.asked_to_end,
            self._output.captured(),
            self._report,
            self._job.files.take_count(self._mask),
            leftovers,
            failed_child,
            self._failure_log.failures(),
        )

    def _wait(
        self, is_over: Callable[[], bool], deadline: float, on_poll: Callable[[], float]
    ) -> Cutoff | None:
        """Return why the wait was cut short, or None once it is over."""
        signals = self._signals
        self._reap()
        while not is_over():
            if signals.shutdown_at and not self._is_shutdown_announced:
                self._announce_shutdown()
            limits: dict[Cutoff, float] = {
                "stop": signals.stop_at or _NEVER,
                "shutdown": (signals.shutdown_at or _NEVER) + _SHUTDOWN_GRACE,
                "timeout": deadline,
            }
            cause, limit = min(limits.items(), key=lambda item: item[1])
            if clock.monotonic() >= limit:
                return cause
            self._pump(min(limit, clock.monotonic() + on_poll()))
            self._reap()
        return None

    def _announce_shutdown(self) -> None:
        if self._job.reports is not None and self._exit_code is None:
            signal_quietly(self._job.pid, signal.SIGUSR1)  # stop after this reference
        if not self._signals.stop_at:
            self._journal.log(f"Asked to stop; the job has {_SHUTDOWN_GRACE}s to finish")
        self._is_shutdown_announced = True

    def _wait_for_children(self, deadline: float, on_poll: Callable[[], float]) -> Leftovers | None:
        """Let what outlives the main process go on for a while. Return what is then left."""
        limit = clock.monotonic() + seconds_for_children(self._source, clock.now())
        self._journal.status(f"Run {self._run.id}: waiting for the job's children")
        cause = self._wait(self._is_work_over, min(limit, deadline), on_poll)
        if cause is None or not (workers := self._job.tree.workers()):
            return None
        has_wait_expired = cause == "timeout" and limit < deadline
        return Leftovers(workers, "wait_for_children" if has_wait_expired else cause)

    def _is_work_over(self) -> bool:
        """Whether no process is left but agents. A search of /proc is too costly for each read."""
        if self._job.tree.is_empty():
            return True
        if clock.monotonic() < self._next_agent_scan:
            return False
        self._next_agent_scan = clock.monotonic() + _AGENT_SCAN_INTERVAL
        if self._job.tree.workers():
            return False
        # A worker that forks and exits in mid-search is missed, but leaves an exit to reap.
        return not self._reap() and not self._job.tree.workers()

    def _end_tree(self) -> None:
        tree = self._job.tree
        self._journal.status(f"Run {self._run.id}: stopping")
        tree.send(signal.SIGTERM)
        kill_at = clock.monotonic() + _TERM_TIMEOUT
        while clock.monotonic() < kill_at + _KILL_TIMEOUT and not tree.is_empty():
            if clock.monotonic() >= kill_at:
                tree.send(signal.SIGKILL)
                tree.send_to_group(self._job.pid, signal.SIGKILL)  # /proc may hide some
            self._pump(clock.monotonic() + 0.1)
            self._reap()

    def _collect_last_output(self) -> None:
        """Read what is still in the pipes. A process beyond our reach may hold them for ever."""
        for _ in range(_LARGEST_PIPE // _READ_BYTES + 1):
            if self._open:
                self._read(self._signals.wait(0, self._open))
        self._relay(self._output.take(b"", is_last=True))

    def _relay(self, data: bytes) -> None:
        if data:
            self._journal.relay(data)

    def _reap(self) -> bool:
        """Take the exit codes of the main process and of orphans. Return whether there were any."""
        exits = list(islice(self._job.tree.reap(), _EXITS_AT_ONCE))
        self._may_have_exits = len(exits) == _EXITS_AT_ONCE
        for ended in exits:
            if ended.pid == self._job.pid and self._exit_code is None:
                self._exit_code = ended.code
        failures = (
            ended for ended in exits if ended.pid != self._job.pid and self._is_failure(ended)
        )
        self._failed_child = self._failed_child or next(failures, None)
        return bool(exits)

    def _is_failure(self, orphan: Exit) -> bool:
        # While the main process lives it may end a helper by force, as a browser's driver does.
        was_stopped = orphan.code in _HARMLESS_CODES or (
            orphan.code == -signal.SIGKILL and self._exit_code is None
        )
        has_found_nothing = orphan.name.endswith("grep") and orphan.code == 1
        is_good = orphan.code in self._source.success_codes or has_found_nothing
        return not (is_good or was_stopped or is_agent(orphan.name))

    def _pump(self, until: float) -> None:
        """Move output until something happens. While the reader is behind, the job's waits."""
        backlog = self._journal.backlog
        until = min(until, self._journal.flush_status() or _NEVER, self._checkpoints.flush())
        if self._may_have_exits:  # of which no further signal will tell
            until = 0
        wanted = [fd for fd in self._open if fd != self._job.output or not backlog.is_full]
        self._read(self._signals.wait(until, wanted, backlog.blocked_on))
        backlog.flush()

    def _read(self, descriptors: list[int]) -> None:
        for descriptor in descriptors:
            try:
                data = os.read(descriptor, _READ_BYTES)
            except BlockingIOError:
                continue
            if not data:
                self._open.remove(descriptor)
            elif descriptor == self._job.output:
                self._relay(self._output.take(data))
            elif descriptor == self._job.files.notes:
                self._failure_log.take(data)
            else:
                self._read_reports(data)

    def _read_reports(self, data: bytes) -> None:
        """Pass on all of the driver's progress, and keep the newest of its reports."""
        *lines, rest = (self._unread_report + data).split(b"\n")
        self._unread_report = rest[-_LONGEST_REPORT:]
        newest = b""
        for line in lines:
            if line.startswith(b"{"):
                newest = line
            else:
                self._checkpoints.take(line)
        if report := parse_report(newest):
            counts = "{discovered} discovered, {failed} failed, {loaded} loaded".format(**report)
            self._journal.status(f"Run {self._run.id}: {report['stage']}; {counts}")
            self._report = report


def parse_report(line: bytes) -> dict[str, Any] | None:
    """Read a report, unless it is none that the driver would send. The job can write one too."""
    try:
        sent = json.loads(line.decode())
        report = {key: sent[key] for key in ("stage", *_COUNTS)}
        texts = {key: sent[key] for key in ("error", "warning", "state") if sent.get(key)}
        is_valid = (
            re.fullmatch("[ -~]{1,100}", report["stage"])
            and all(type(report[key]) is int and 0 <= report[key] < 10**18 for key in _COUNTS)
            and all(isinstance(text, str) for text in texts.values())
            and isinstance(json.loads(texts.get("state", "{}").encode().decode()), dict)
        )
    except (KeyError, RecursionError, TypeError, ValueError):
        return None
    return report | texts if is_valid else None


def seconds_for_children(source: Source, now: float) -> float:
    """Return how long from now processes may outlive the job's main one."""
    if source.wait_for_children != "next-tick":
        return source.wait_for_children
    if source.timer_schedule is None:
        return _NEVER
    until_tick = source.timer_schedule.next_after(now) - now
    return max(until_tick - _MARGIN_BEFORE_TICK, _LEAST_TIME_FOR_CHILDREN)
