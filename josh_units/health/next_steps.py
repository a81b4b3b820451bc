"""What to do about a source in each state, and about a run that has failed."""

import re
import shlex
from collections.abc import Iterable

from josh_units.health.freshness import upstream_at_fault
from josh_units.health.reasons import blockers_among, has_no_new_data
from josh_units.host.scope import Scope
from josh_units.host.settings import HostSettings
from josh_units.model import paths
from josh_units.model.health import Health
from josh_units.model.paths import CONFIG_FILE, OPERATORS, WORK_DIR
from josh_units.model.run import Cause, Run
from josh_units.model.source import Source
from josh_units.model.start import Skip
from josh_units.text.times import duration_text

OUT_OF_SYNC_HINT = "Give it the configuration and time of the others, and run `josh-units install`."

_READ_ONLY = re.compile(r"Read-only file system|readonly database|EROFS", re.IGNORECASE)
_NO_PRIVILEGES = re.compile(r"no new privileges|effective uid is not 0", re.IGNORECASE)
# exim's sendmail is set-uid, and postfix's and dma's are set-gid. mail(1) only says that it failed.
_MAILER = re.compile(
    r"/exim4?/|\bexim: |\bpostdrop: |/spool/(dma|mqueue|nullmailer)|sendmail process failed"
    r"|mail: cannot send message|Can't send mail|sendmail: .*(denied|not permitted|Read-only)"
)
_NO_SUCH_SOCKET = re.compile(r"Address family not supported|EAFNOSUPPORT", re.IGNORECASE)
_REFUSED_CALL = re.compile(r"Operation not permitted|\bEPERM\b", re.IGNORECASE)


def next_steps(row: Health, source: Source, ended: Run | None, skip: Skip | None) -> list[str]:
    """List what to do about a source.

    `ended` is the run that keeps it failed, or else the last. `skip` is that of the last tick.
    """
    name, steps = row.source, _for_state(row, source, ended, skip)
    if row.files_problem:
        steps.insert(0, f"Mend this, and the next health pass scans again: {row.files_problem}.")
    if row.files_settling:
        settle = duration_text(source.settle)
        steps.append(f"A file is handed over once it has not changed for {settle} (settle).")
    if row.unusual and row.last_status == "success":
        steps.append(_after_unusual_run(name))
    if row.at_risk:
        steps.append("If its deadline is often at risk, start the work earlier, or move ready_by.")
    if row.has_plans:
        steps.append(f"`josh-units trigger {name} --cancel` cancels its planned runs.")
    if row.muted_until:
        steps.append(f"It raises no alert. `josh-units unmute {name}` ends the mute.")
    return steps


def _for_state(row: Health, source: Source, ended: Run | None, skip: Skip | None) -> list[str]:
    name = row.source
    if source.timer:
        from josh_units.health.watched_timers import steps_for_timer  # here, since few are

        return steps_for_timer(row, ended)
    match row.state:
        case "paused" | "paused-too-long":
            return [f"`josh-units resume {name}` ends the pause."]
        case "failed" | "retrying":
            return [
                *([remedy(source, ended)] if ended else []),
                *_after_failure(row, source, ended),
            ]
        case "running":
            return _under_way(row, source)
        case "blocked":
            return _blocked(row, source)
        case "late":
            return _late(row, source, skip)
        case "misconfigured":
            return []  # `doctor` knows the fix
        case "new" | "ok":
            return _healthy(row, source)


def _run_now(row: Health) -> str:
    return f"`josh-units run {row.source}` runs it now."


def _ask_why(names: Iterable[str]) -> list[str]:
    return [f"Ask `josh-units why {name}`." for name in names]


def _after_unusual_run(name: str) -> str:
    return (
        f"Check its data, and read `josh-units logs {name}`. If the change is meant, "
        f"`josh-units accept {name}` takes that run as the new usual."
    )


def _blocked(row: Health, source: Source) -> list[str]:
    steps = _ask_why(blockers_among(source.inputs, row) or source.depends_on or source.after)
    if row.queued_for == "stale":
        within = duration_text(source.needs_success_within or 0)
        steps.append(
            f"It starts by itself once each input has succeeded within {within}. "
            f"`josh-units run {row.source}` runs it now, on the old data."
        )
    return steps


def _after_miss(row: Health, source: Source) -> list[str]:
    if row.last_status == "running" or row.waiting_for or row.queued_for == "pool":
        return _under_way(row, source)
    if row.blocked_by:
        return _blocked(row, source)
    if row.retry_at:
        return _after_failure(row, source, None)
    if culprit := upstream_at_fault(row):
        return [*_ask_why([culprit]), f"It is late until it has run on the data of {culprit}."]
    return [f"It is late until it next succeeds. {_run_now(row)}"]


def _after_failure(row: Health, source: Source, failed: Run | None) -> list[str]:
    if row.last_status == "running" or row.waiting_for or row.queued_for == "pool":
        return _under_way(row, source)
    if row.queued_for == "stale":
        return _blocked(row, source)
    if row.retry_at:
        gives_up = f"`josh-units stop {row.source}` gives up."
        return [f"It is tried again by itself. {_run_now(row)} {gives_up}"]
    if row.files_pending and row.queued_cause != Cause.FILES:
        return [f"Its pending files wait for another file, or for you: {_run_now(row)}"]
    if failed is None or (failed.is_regular and failed.triggered_by != "scheduler"):
        return [_run_now(row)]
    kept = "its arguments" if failed.args else "its tick" if failed.scheduled_for else "its date"
    rerun = f"`josh-units rerun {failed.id}` repeats it with {kept}."
    if not failed.is_regular:
        return [f"{rerun} That clears this, and so does `josh-units run {row.source}`."]
    return [f"{rerun} {_run_now(row)}"]


def _under_way(row: Health, source: Source) -> list[str]:
    name = row.source
    if row.waiting_for:
        return [
            f"It starts when {row.waiting_for} has ended. `josh-units stop {name}` calls it off."
        ]
    if row.last_status == "running":
        return [f"`josh-units logs {name} -f` follows it; `josh-units stop {name}` ends it."]
    if row.queued_for == "pool":
        more = f"to have more, raise [pool.{source.pool}] slots"
        return [f"It starts when a slot is free; {more}.", _run_now(row)]
    if row.queued_for == "upstream":
        return [f"It starts when those have finished. {_run_now(row)}"]
    if row.queued_for == "startup_delay":
        return [f"It starts when its startup_delay is over. {_run_now(row)}"]
    return ["It starts as soon as its lock is free."]


def _late(row: Health, source: Source, skip: Skip | None) -> list[str]:
    name = row.source
    match row.overdue_for:
        case "ready_by":
            return _after_miss(row, source)
        case "overrun" if row.last_status == "running":
            limit = "--timeout" if row.last_mode == "backfill" else "timeout"
            return [
                f"If it hangs, end it with `josh-units stop {name}`, and give it a {limit}.",
                "If it is meant to take this long, raise max_overrun.",
            ]
        case "overrun":
            return [*_under_way(row, source), "If such a wait is normal, raise max_overrun."]
        case "condition":
            return [_while_held_back(row), "If so long a wait is normal, raise max_held_back."]
        case "records":
            return [
                f"Its runs load nothing. Check the feed, and read `josh-units logs {name}`.",
                "A command reports its count by writing it to $JOSH_RECORDS_FILE.",
            ]
        case "start" if row.queued_for == "fault" and row.queued_cause == Cause.WINDOW:
            return [
                f"Give the `backfill` command again, or cancel it with `josh-units stop {name}`."
            ]
        case "start" if row.queued_for == "fault":
            return ["`josh-units doctor` shows what is wrong with its unit or its settings."]
        case "start":
            what = "A trigger" if row.trigger_at else "A start"
            return [
                f"{what} is waiting for its run. Another program may hold the lock; see "
                f"`journalctl -t {paths.log_name(name)} -t josh-units-trigger`."
            ]
        case "trigger" if source.watch:
            return [f"Check whoever should deliver {' or '.join(source.watch)}."]
        case "trigger" if source.after:
            return _ask_why(source.after)
        case "trigger":
            return [f"Check whatever should call `josh-units trigger {name}`."]
    if skip and skip.reason == "lock_held":
        return [f"Another run was in the way of its tick. {_run_now(row)}"]
    advice = f"See `journalctl -u {paths.service_unit(name)}`."
    if not source.catch_up:
        advice += " If the host was down, catch_up = true would make up for such a tick."
    return [advice, _run_now(row)]


def _while_held_back(row: Health) -> str:
    return f"See to what its only_if asks for. `josh-units run {row.source}` then runs it at once."


def _healthy(row: Health, source: Source) -> list[str]:
    name = row.source
    if row.files_problem and row.files_problem == row.job_warning:
        return []
    if row.job_warning and row.held_back_since:
        return ["Mend its only_if. If that is just how it says no, end it with 2>/dev/null."]
    if row.job_warning:
        return [f"Mend the cause of its warning; see `josh-units logs {name}`."]
    if row.queued_for == "blackout":
        return [f"It starts when its blackout ends. {_run_now(row)}"]
    if row.trigger_at:
        return ["A trigger is waiting for its run, which begins once the source is free."]
    if row.paused_upstream:
        return [
            f"No new data comes from {row.paused_upstream} until you resume it. {_run_now(row)}"
        ]
    if row.held_back_since:
        return [_while_held_back(row)]
    if has_no_new_data(row):
        return [
            "It runs when a source upstream loads records. To run it after an empty run too, "
            f"set after_empty = true. {_run_now(row)}"
        ]
    if row.state == "ok":
        return []
    if row.schedule_mode == "scheduled":
        outside = " outside a blackout" if source.blackout else ""
        return [f"It runs at its next tick{outside}. {_run_now(row)}"]
    if source.starts_for_files:
        return [f"It runs when a file matches {' or '.join(source.watch)}. {_run_now(row)}"]
    if source.starts_at_boot:
        return [f"It runs at the next boot. {_run_now(row)}"]
    if source.after:
        return [f"It runs when {' or '.join(source.after)} has new data. {_run_now(row)}"]
    return [f"It has no schedule, so it waits to be started. {_run_now(row)}"]


def remedy(source: Source, run: Run) -> str:
    """Suggest a fix for a failed run, guessing from its error and its output."""
    text = f"{run.error}\n{run.output}"
    if run.unusual and run.unusual in (run.error or ""):
        return _after_unusual_run(source.name)
    if text.startswith("only_if"):
        return f"Mend its only_if. It runs as {source.user}, and must exit with 0 or 1."
    if source.sandbox and _MAILER.search(text):  # postdrop tries again until the timeout
        return (
            "The sandbox lets no program gain privileges, and the mailer needs them. "
            "Set sandbox = false, or send the mail by SMTP."
        )
    if "no disk is mounted on" in text:
        return "Mount the disk. If the folder needs none, let neither fstab nor the job expect one."
    if "A job has no access to josh-units" in text:
        return (
            f'Give what should follow it after = ["{source.name}"], or let it control every '
            f'source with service.SupplementaryGroups = "{OPERATORS}".'
        )
    if "outlived the job" in text:
        return (
            "If that process does part of the work, give it more time with timeout or "
            'wait_for_children. If it does none, set wait_for_children = "0s".'
        )
    if run.status == "timeout":
        return "Raise timeout, or find out what it was waiting for."
    if source.sandbox and (advice := _for_sandbox(source, text)):
        return advice
    if "Permission denied" in text and source.user != "root":
        return f"It runs as {source.user}. Give that user access, or set user."
    if "oom-kill" in text:
        return "Give it more memory; see MemoryMax in its service table."
    return f"Read `josh-units logs {source.name} --run {run.id}`, and mend the cause."


def _names_other_folder(source: Source, text: str) -> bool:
    named = set(re.findall(rf"{WORK_DIR}/([\w.-]+)", text))
    return bool(named - {source.name, *source.after, *source.depends_on})


def _for_sandbox(source: Source, text: str) -> str | None:
    if _READ_ONLY.search(text):
        return 'The sandbox lets it write only its own folder. Add the path to writable = ["..."].'
    if source.own_group and "No such file" in text and _names_other_folder(source, text):
        return "The sandbox hides other sources' folders. Name that source in after or depends_on."
    if _NO_PRIVILEGES.search(text):
        return "The sandbox lets no program gain privileges. Set user, or sandbox = false."
    if _NO_SUCH_SOCKET.search(text):
        return (
            "The sandbox allows only Unix, IP and netlink sockets. Add the family, as in "
            'service = { RestrictAddressFamilies = "AF_PACKET" }, or set sandbox = false.'
        )
    if _REFUSED_CALL.search(text):
        advice = (
            "The sandbox may have refused a system call. Set sandbox = false, or allow the call "
            "with SystemCallFilter and CapabilityBoundingSet in its service table."
        )
        as_user = f" If only root may make that call, set user: it runs as {source.user}."
        return advice if source.user == "root" else advice + as_user
    return None


def with_config_option(scope: Scope, host: HostSettings, advice: str) -> str:
    """Add `--config` to the advice wherever it is needed.

    A bare `install` reads the usual file, and would remove the sources of any other.
    """
    if host.config != scope.at(CONFIG_FILE):
        command = f"`josh-units install --config {shlex.quote(host.config)}`"
        advice = advice.replace("`josh-units install`", command)
    return scope.as_typed(advice)
