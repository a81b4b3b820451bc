"""From what was seen of a job to what is recorded and said. Pure."""

import signal
from collections.abc import Callable, Iterator

from josh_units.model.run import EarlierAttempts, Outcome, RunMode, RunStatus
from josh_units.model.source import Source
from josh_units.runner.job_files import RecordCount, shortfall
from josh_units.runner.supervise import Ending, Leftovers
from josh_units.shell.failures import Explanation, explain
from josh_units.text.times import duration_text

_LONGEST_ERROR = 500
_VERBS = {
    "success": "succeeded in",
    "failed": "failed after",
    "timeout": "timed out after",
    "interrupted": "was interrupted after",
}


def judge(
    ending: Ending,
    source: Source,
    mode: RunMode,
    timeout: int | None,
    earlier: EarlierAttempts,
    clean: Callable[[str], str] = str,
) -> Outcome:
    """Return the outcome to record. `clean` masks a text; the output is masked already."""
    status, error = _status(ending, source, timeout)
    code, hint = ending.exit_code, ""
    if found := _failure_in_script(ending, source, status):
        status, error, code, hint = "failed", found.problem, found.code, found.hint
    elif status == "success":
        status, error = _status_of_children(ending, source)
    if status == "failed" and ending.output.cause and not ending.report.get("error"):
        error = f"{error}: {ending.output.cause}"
    if error and hint:
        error = f"{clean(error)[: _LONGEST_ERROR - len(hint) - 3]} ({hint})"
    loaded = ending.records.records if source.command else ending.report.get("loaded")
    too_few = shortfall(source, RecordCount(loaded, ending.records.problem), earlier)
    if status == "success" and mode == "incremental" and too_few:
        status, error = "failed", too_few
    return Outcome(
        status,
        exit_code=128 - code if code and code < 0 else code,
        error=_storable(clean(error or "")),
        items_discovered=ending.report.get("discovered"),
        items_failed=ending.report.get("failed"),
        records_loaded=loaded,
        output=ending.output.tail or None,
        output_to_mail=ending.output.to_mail or None,
        warning=_storable(clean("; ".join(_warnings(ending, source)))),
    )


def summary(run_id: int, outcome: Outcome, seconds: float) -> str:
    """Return the line that reports a run's end, followed by its warning if it has one."""
    took = f"{seconds:.1f}s" if seconds < 10 else duration_text(seconds)
    text = f"Run {run_id} {_VERBS[outcome.status]} {took}"
    if outcome.items_discovered is not None:
        text += (
            f" ({outcome.items_discovered} discovered, {outcome.items_failed} failed, "
            f"{outcome.records_loaded} records loaded)"
        )
    elif outcome.records_loaded is not None:
        text += f" ({outcome.records_loaded} records loaded)"
    if outcome.error:
        text += f": {outcome.error}"
    return f"{text}\nWarning: {outcome.warning}" if outcome.warning else text


def _status(ending: Ending, source: Source, timeout: int | None) -> tuple[RunStatus, str | None]:
    code, report = ending.exit_code or 0, ending.report
    if ending.cut_short_by == "timeout":
        return "timeout", f"ran into its timeout of {duration_text(timeout or 0)}"
    if ending.cut_short_by == "stop":
        return "interrupted", "stopped on request"
    # Out of memory, systemd kills the job and then stops the unit.
    was_ended = ending.was_asked_to_end and code < 0 and code != -signal.SIGKILL
    if ending.cut_short_by or was_ended or report.get("stage") == "stopped":
        return "interrupted", "its unit was stopped before it could finish"
    is_good_code = code in source.success_codes
    if code < 0 and not is_good_code:
        return "failed", _how_it_ended(code)
    if report.get("error"):
        return "failed", str(report["error"])
    if not is_good_code:
        return "failed", _how_it_ended(code)
    if not source.command and report.get("stage") != "done":
        return "failed", "exited before its pipeline had finished"
    return "success", None


def _failure_in_script(ending: Ending, source: Source, status: RunStatus) -> Explanation | None:
    """Explain the failure that stopped a script, or one that the shell passed over."""
    script = source.command if isinstance(source.command, str) else ""
    for note in ending.notes:
        has_stopped_it = status == "failed" and note.code == ending.exit_code
        is_checked = note.kind != "background" or source.wait_for_children != 0
        if has_stopped_it or (status == "success" and note.fails_run and is_checked):
            return explain(note, ending.notes, script)
    return None


def _status_of_children(ending: Ending, source: Source) -> tuple[RunStatus, str | None]:
    """Judge a job whose main process has succeeded by its children."""
    # "0s" says that what the job leaves behind does not matter.
    checks_children = source.wait_for_children != 0
    if checks_children and (child := ending.failed_child):
        return "failed", f"{child.name}, in the background, {_how_it_ended(child.code)}"
    if checks_children and ending.leftovers:
        return _killed(ending.leftovers, source)
    return "success", None


def _how_it_ended(code: int) -> str:
    if code < 0:
        return f"killed by signal {-code} ({signal.strsignal(-code)})"
    return f"exited with status {code}"


def _warnings(ending: Ending, source: Source) -> Iterator[str]:
    if source.command and ending.records.problem:
        yield ending.records.problem
    if ending.report.get("warning"):
        yield str(ending.report["warning"])


def _killed(leftovers: Leftovers, source: Source) -> tuple[RunStatus, str]:
    killed = f"{', '.join(leftovers.names[:5])} outlived the job and had to be killed"
    if leftovers.killed_for == "timeout":
        return "timeout", f"{killed} at the timeout"
    if leftovers.killed_for != "wait_for_children":
        return "interrupted", f"{killed} when the unit was stopped"
    if source.wait_for_children == "next-tick":
        return "failed", f"{killed} for the next tick"
    return "failed", f"{killed} after {duration_text(source.wait_for_children)}"


def _storable(text: str) -> str | None:
    return text[:_LONGEST_ERROR].encode(errors="replace").decode() if text else None
