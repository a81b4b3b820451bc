"""From what was seen of a job to what is recorded and said. Pure."""

import signal

from josh_units.runner.supervise import TAIL_BYTES, Ending
from josh_units.store.kinds import RunStatus
from josh_units.store.runs import Outcome
from josh_units.text.times import duration_text

_LONGEST_ERROR = 500
_VERBS = {
    "success": "succeeded in",
    "failed": "failed after",
    "timeout": "timed out after",
    "interrupted": "was interrupted after",
}


def judge(ending: Ending, is_class: bool, timeout: int | None) -> Outcome:
    output = _text(ending.tail)
    status, error = _status(ending, is_class, timeout)
    last_line = output.strip().rpartition("\n")[2].strip()
    if status == "failed" and last_line and not ending.report.get("error"):
        error = f"{error}: {last_line}"
    code = ending.exit_code
    return Outcome(
        status,
        exit_code=128 - code if code and code < 0 else code,
        error=error and error[:_LONGEST_ERROR].encode(errors="replace").decode(),
        items_discovered=ending.report.get("discovered"),
        items_failed=ending.report.get("failed"),
        records_loaded=ending.report.get("loaded"),
        output=output or None,
    )


def summary(run_id: int, outcome: Outcome, seconds: float) -> str:
    took = f"{seconds:.1f}s" if seconds < 10 else duration_text(seconds)
    text = f"Run {run_id} {_VERBS[outcome.status]} {took}"
    if outcome.items_discovered is not None:
        text += (
            f" ({outcome.items_discovered} discovered, {outcome.items_failed} failed, "
            f"{outcome.records_loaded} records loaded)"
        )
    return f"{text}: {outcome.error}" if outcome.error else text


def _status(ending: Ending, is_class: bool, timeout: int | None) -> tuple[RunStatus, str | None]:
    code, report = ending.exit_code or 0, ending.report
    if ending.cut_short_by == "timeout":
        return "timeout", f"ran into its timeout of {duration_text(timeout or 0)}"
    if ending.cut_short_by == "stop":
        return "interrupted", "stopped on request"
    # Out of memory, systemd kills the job and then stops the unit.
    was_ended = ending.was_asked_to_end and code < 0 and code != -signal.SIGKILL
    if ending.cut_short_by or was_ended or report.get("stage") == "stopped":
        return "interrupted", "its unit was stopped before it could finish"
    if code < 0:
        return "failed", f"killed by signal {-code} ({signal.strsignal(-code)})"
    if report.get("error"):
        return "failed", str(report["error"])
    if code:
        return "failed", f"exited with status {code}"
    if is_class and report.get("stage") != "done":
        return "failed", "exited before its pipeline had finished"
    return "success", None


def _text(tail: bytes) -> str:
    if len(tail) == TAIL_BYTES and 0 <= (newline := tail.find(b"\n")) < TAIL_BYTES // 2:
        tail = tail[newline + 1 :]
    return tail.decode(errors="replace").replace("\0", "\ufffd")
