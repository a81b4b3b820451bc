"""The runs of services, made from what their manager logs and from their properties. Pure."""

import re
import signal
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple

from josh_units.model.timers import Timer, UnitRun, UnitStatus
from josh_units.text.wording import printable

CUT_OFF = "the host went down during the run"
STOPPED = "systemd stopped it, on request or at a shutdown"
END_UNKNOWN = "the journal does not say how it ended"

_LONGEST_TEXT = 300
_RESULTS = {
    "timeout": "it ran into the time limit of its unit",
    "watchdog": "its watchdog was not answered in time",
    "oom-kill": "it was killed for want of memory",
    "start-limit-hit": "it was started too often, so systemd refused",
    "resources": "systemd could not prepare it, as when an EnvironmentFile= is missing",
    "protocol": "it did not do what the Type= of its unit requires",
    "dependency": "a unit that it requires failed",
    "assert": "an assertion of its unit failed",
}
_STEPS = {
    200: "its working directory could not be entered",
    203: "its program could not be executed",
    216: "its group could not be set",
    217: "its user could not be set",
    226: "its sandbox could not be built",
}


class Message(StrEnum):
    """The MESSAGE_ID of each entry that tells of a run, from systemd's catalog."""

    STARTING = "7d4958e842da4a758f6c1cdc7b36dcc5"
    START_DONE = "39f53479d3a045ac8e11786248231fbf"
    START_FAILED = "be02cf6855d2428ba40df7e9d022f03d"
    PROCESS_EXITED = "98e322203f7a4ed290d09fe03c09fe15"
    FAILED = "d9b373ed55a64feb8242e02dbe79a49c"
    SUCCEEDED = "7ad2d189f7e94e70a38c781354912448"
    SKIPPED = "0e4284a0caca4bfc81c0bb6786972673"
    STOPPING = "de5b426a63be47a7b6ac3eaac82e2f6f"
    STOPPED = "9d1aaa27d60140bd96365438aad20286"


class Entry(NamedTuple):
    """One entry that a service manager has written about a service."""

    service: str
    message_id: str
    at: float
    boot: str
    invocation_id: str = ""  # that of the last run, in an entry about a refused start
    text: str = ""
    result: str = ""  # of the unit or of the job
    exit_code: int | None = None


def runs_from(
    entries: Iterable[Entry],
    boot: str | None,
    open_runs: Iterable[UnitRun] = (),
    *,
    logs_success: bool = True,
) -> list[UnitRun]:
    """Return the runs that these entries tell of. Entries and runs come oldest first.

    `open_runs` are those that earlier entries left running; they are returned too. A run of another
    boot than `boot` is closed, unless that is None because more entries are to come. A user's
    manager does not log that a simple service has ended well, which `logs_success` is to say.
    """
    history = _History(open_runs, logs_success)
    for entry in entries:
        history.add(entry)
    return history.runs(boot)


def with_properties(runs: Sequence[UnitRun], timer: Timer) -> list[UnitRun]:
    """Return the runs of the timer's service, completed by what its properties say.

    Those know of a run that was not logged. The journal wins where both tell how a run ended, since
    `systemctl reset-failed` turns the result in the properties into a success.
    """
    merged, shown = list(runs), timer.last_run
    if shown:
        ids = [run.invocation_id for run in merged]
        if shown.invocation_id in ids:
            place = ids.index(shown.invocation_id)
            merged[place] = _completed(merged[place], shown)
        else:
            merged = [_unknown(run) if _is_open_before(run, shown) else run for run in merged]
            place = len(merged)
            while place and merged[place - 1].started_at > shown.started_at:
                place -= 1
            merged.insert(place, shown)
    if timer.refusal and not (merged and merged[-1].started_at >= timer.refusal.started_at):
        merged.append(timer.refusal)
    return merged


def outcome_of(result: str, exit_code: int | None) -> tuple[UnitStatus, str | None]:
    """Return the status and the cause of a run that systemd gives this result."""
    if result == "success":
        return "success", None
    if result == "exec-condition":
        return "skipped", "ExecCondition="
    cause = _RESULTS.get(result) or _exit_text(exit_code) or f"its result is {_safe(result)}"
    return "timeout" if result == "timeout" else "failed", cause


class _History:
    """The runs so far, and the latest of each service."""

    def __init__(self, open_runs: Iterable[UnitRun], logs_success: bool) -> None:
        self._runs = {(run.service, run.invocation_id): run for run in open_runs}
        self._latest = {run.service: run for run in self._runs.values()}
        self._logs_success = logs_success

    def runs(self, boot: str | None) -> list[UnitRun]:
        for run in list(self._latest.values()):
            if boot and run.boot not in (boot, None):
                self._close_unseen(run, boot)
        return list(self._runs.values())

    def add(self, entry: Entry) -> None:
        kind = entry.message_id
        if kind == Message.STARTING:
            self._run_of(entry, is_start=True)
        elif kind == Message.START_DONE:
            self._start_done(entry)
        elif kind == Message.PROCESS_EXITED:
            run = self._run_of(entry)
            if run.status == "running" and run.exit_code is None:  # a later one is of the clean-up
                self._keep(run._replace(exit_code=entry.exit_code))
        elif kind == Message.SUCCEEDED:
            self._end(entry, "success")
        elif kind in (Message.FAILED, Message.SKIPPED, Message.START_FAILED):
            if entry.result in ("start-limit-hit", "dependency", "assert"):
                self._refuse(entry, *outcome_of(entry.result, None))
            elif kind != Message.START_FAILED:
                self._end(entry, entry.result)
        elif run_so_far := self._runs.get((entry.service, entry.invocation_id)):
            self._stop(run_so_far, entry)

    def _start_done(self, entry: Entry) -> None:
        """Only its text tells a start from the end of a oneshot, and both from a skip."""
        run = self._runs.get((entry.service, entry.invocation_id))
        if entry.text.startswith("Started "):
            self._run_of(entry, is_start=True)
        elif entry.text.startswith("Finished ") or "skipped" not in entry.text:
            self._end(entry, "success")
        elif not entry.text.startswith("Condition check resulted"):
            condition = re.search(r"Condition\w+=.*?(?=\)\.$|$)", entry.text)
            self._refuse(entry, "skipped", _safe(condition[0]) if condition else None)
        elif run is None or run.status != "skipped":
            self._end(entry, "exec-condition")

    def _stop(self, run: UnitRun, entry: Entry) -> None:
        # A oneshot logs no "Stopping": it fails by the signal, and "Stopped" follows.
        if run.status == "running":
            self._keep(run._replace(status="interrupted", error=STOPPED, finished_at=entry.at))
        elif run.status == "failed" and run.exit_code == -signal.SIGTERM:
            self._keep(run._replace(status="interrupted", error=STOPPED))

    def _end(self, entry: Entry, result: str) -> None:
        run = self._run_of(entry)
        if run.status == "running":
            status, error = outcome_of(result, run.exit_code)
            code = 0 if status == "success" else run.exit_code
            self._keep(
                run._replace(finished_at=entry.at, status=status, exit_code=code, error=error)
            )

    def _refuse(self, entry: Entry, status: UnitStatus, error: str | None) -> None:
        run = UnitRun(entry.service, _id_of(entry), entry.at, entry.at, status, None, error)
        self._runs[run.service, run.invocation_id] = run._replace(boot=entry.boot, is_timed=False)

    def _run_of(self, entry: Entry, is_start: bool = False) -> UnitRun:
        key = (entry.service, entry.invocation_id or _id_of(entry))
        if key not in self._runs:
            if earlier := self._latest.get(entry.service):
                self._close_unseen(earlier, entry.boot)
            self._keep(UnitRun(*key, entry.at, boot=entry.boot, is_timed=is_start))
        return self._runs[key]

    def _keep(self, run: UnitRun) -> None:
        self._runs[run.service, run.invocation_id] = self._latest[run.service] = run

    def _close_unseen(self, run: UnitRun, boot: str) -> None:
        """Close a run that is over in that boot, if no entry has."""
        if run.status != "running":
            return
        closed = _unknown(run)
        if run.boot not in (boot, None) and self._logs_success:
            closed = closed._replace(status="interrupted", error=CUT_OFF)
        elif run.boot == boot and not self._logs_success and run.exit_code is None:
            closed = closed._replace(status="success", exit_code=0, error=None)
        self._keep(closed)


def _completed(logged: UnitRun, shown: UnitRun) -> UnitRun:
    if logged.status in ("running", "unknown"):
        return shown._replace(boot=logged.boot)
    if logged.is_timed or shown.finished_at is None:
        return logged
    return logged._replace(
        started_at=shown.started_at, finished_at=shown.finished_at, is_timed=True
    )


def _is_open_before(run: UnitRun, later: UnitRun) -> bool:
    return run.status == "running" and run.started_at < later.started_at


def _unknown(run: UnitRun) -> UnitRun:
    closed = run._replace(finished_at=run.started_at, is_timed=False)
    return closed._replace(status="unknown", error=END_UNKNOWN)


def _id_of(entry: Entry) -> str:
    return f"{entry.boot}-{round(entry.at * 1e6)}"


def _exit_text(code: int | None) -> str | None:
    if not code:
        return None
    if code > 0:
        return f"exit status {code}" + (f": {_STEPS[code]}" if code in _STEPS else "")
    names = {-one.value: one.name for one in signal.Signals}
    return f"killed by {names.get(code, f'signal {-code}')}"


def _safe(text: str) -> str:
    return printable(text[:_LONGEST_TEXT])
