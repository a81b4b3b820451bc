"""Reading any timer of a scope from systemd, and its service's runs from the journal.

Nothing here changes a unit. The number of calls does not grow with the number of timers.
"""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from josh_units.errors import JoshUnitsError
from josh_units.host import journalctl
from josh_units.host.scope import Scope
from josh_units.host.systemctl import Systemctl
from josh_units.model.timers import Timer, UnitRun
from josh_units.rules.unit_runs import Entry, Message, outcome_of, runs_from
from josh_units.text.times import DAY, HOUR, MINUTE, WEEK, YEAR
from josh_units.text.wording import printable

MOST_ENTRIES = 5000  # in one reading of the journal
MOST_READINGS = 8
ENTRIES_PER_SERVICE = 12  # enough for the last run that ended, and a few skips after it

_TIMER_PROPERTIES = (
    "Id,Description,LoadState,UnitFileState,ActiveState,SubState,Result,Unit,ConditionResult,"
    "ConditionTimestamp,ActiveEnterTimestamp,AccuracyUSec,RandomizedDelayUSec,TimersCalendar,"
    "TimersMonotonic,OnClockChange,OnTimezoneChange,WantedBy"
)
_SERVICE_PROPERTIES = (
    "Id,LoadState,ActiveState,SubState,Result,InvocationID,InactiveExitTimestamp,"
    "InactiveEnterTimestamp,ActiveEnterTimestamp,ExecMainExitTimestamp,ExecMainCode,ExecMainStatus,"
    "ConditionResult,ConditionTimestamp,AssertResult,AssertTimestamp"
)
_FIELDS = (
    *("MESSAGE", "MESSAGE_ID", "UNIT", "USER_UNIT", "INVOCATION_ID", "USER_INVOCATION_ID"),
    *("UNIT_RESULT", "JOB_RESULT", "EXIT_CODE", "EXIT_STATUS"),
)
_SPANS = {"us": 1e-6, "ms": 1e-3, "s": 1, "min": MINUTE, "h": HOUR, "d": DAY, "w": WEEK}
_SPANS |= {"month": YEAR / 12, "y": YEAR}


class NewRuns(NamedTuple):
    """What one reading of the journal has found."""

    runs: list[UnitRun]  # oldest first
    cursor: str | None  # where the next reading goes on
    is_complete: bool  # whether the journal still reached back to where this one was to begin
    has_more: bool = False  # it stopped at `MOST_ENTRIES`
    boot: str | None = None  # the present one, as the journal names it


class LastRuns(NamedTuple):
    """The last few runs of some services."""

    runs: dict[str, list[UnitRun]]  # oldest first
    reaches_back_to: float | None  # None if the caller can see no entry of the manager
    unread: frozenset[str] = frozenset()  # the services whose entries lie beyond the bound


def read_timers(scope: Scope, names: Collection[str] | None = None) -> dict[str, Timer]:
    """Return the timers of these names, or all of the scope, in at most four calls to systemd.

    One that does not exist has the load state `not-found`. Raises an error if systemd is not there.
    """
    if names is not None and not names:
        return {}
    systemctl, listed = scope.manager.systemctl, _list_timers(scope)
    times = {row["unit"]: row for row in listed}
    wanted = sorted({*times, *_timer_files(systemctl)} if names is None else names)
    timers = _show(systemctl, wanted, _TIMER_PROPERTIES)
    activated = sorted({one["Unit"] for one in timers.values() if one.get("Unit")})
    services = _show(systemctl, activated, _SERVICE_PROPERTIES)
    return {
        name: timer_from(one, services.get(one.get("Unit", ""), {}), times.get(one["Id"], {}))
        for name, one in timers.items()
        if names is not None or name == one["Id"] or one["Id"] not in timers  # not an alias
    }


def read_runs(
    scope: Scope,
    services: Collection[str],
    after_cursor: str | None = None,
    since: float | None = None,
    open_runs: Iterable[UnitRun] = (),
) -> NewRuns:
    """Return the runs of these services after the cursor, or else since that time, or else ever.

    `open_runs`, which the last reading left running, come back too, ended or not. `since` also
    serves where the cursor is damaged. The new cursor moves on even if these services are silent,
    so that the journal's rotation does not overtake it. Raises an error if journalctl fails.
    """
    newest = _first(scope, "--reverse")
    if newest is None or not services:
        return NewRuns(list(open_runs), after_cursor, is_complete=not services)
    start, is_complete = _starting_point(scope, after_cursor, since)
    rows = _rows(scope, services, start)
    has_more = len(rows) == MOST_ENTRIES
    last = rows[-1] if rows and (has_more or _is_later(rows[-1], newest)) else newest
    entries = [_entry(scope, row) for row in rows if row["__CURSOR"] != after_cursor]
    boot = newest["_BOOT_ID"]
    runs = runs_from(entries, None if has_more else boot, open_runs, logs_success=not scope.user)
    return NewRuns(runs, last["__CURSOR"], is_complete, has_more, boot)


def read_last_runs(
    scope: Scope, services: Collection[str], per_service: int = ENTRIES_PER_SERVICE
) -> LastRuns:
    """Return the last few runs of each service. Raises an error if journalctl fails.

    It reads backwards, and each reading leaves out the services of which enough is known. So one
    that runs every minute does not hide one that runs every month.
    """
    oldest, newest = _first(scope), _first(scope, "--reverse")
    if oldest is None or newest is None:
        return LastRuns({}, None)
    wanted, start = set(services), list[str]()
    entries: list[Entry] = []
    counts, cursor = Counter[str](), None
    for _ in range(MOST_READINGS):
        if not wanted:
            break
        rows = _rows(scope, wanted, ["--reverse", *start])
        for entry in (_entry(scope, row) for row in rows if row["__CURSOR"] != cursor):
            counts[entry.service] += 1
            if counts[entry.service] <= per_service:
                entries.append(entry)
        if len(rows) < MOST_ENTRIES:
            wanted.clear()
        else:
            wanted = {name for name in wanted if counts[name] < per_service}
            cursor = rows[-1]["__CURSOR"]
            start = [f"--cursor={cursor}"]
    runs: dict[str, list[UnitRun]] = {}
    for run in runs_from(reversed(entries), newest["_BOOT_ID"], logs_success=not scope.user):
        runs.setdefault(run.service, []).append(run)
    return LastRuns(runs, _time_of(oldest), frozenset(wanted))


def timer_from(
    timer: Mapping[str, str], service: Mapping[str, str], times: Mapping[str, object]
) -> Timer:
    """Return the `Timer` of these properties, and of this row of `systemctl list-timers`."""
    name = service.get("Id", "")
    settings = timer.get("TimersCalendar", "") + timer.get("TimersMonotonic", "")
    triggers = {word.replace("USec", "Sec") for word in re.findall(r"\{ (On\w+)=", settings)}
    triggers |= {key for key in ("OnClockChange", "OnTimezoneChange") if timer.get(key) == "yes"}
    last_run = _shown_run(service)
    return Timer(
        unit=timer["Id"],
        service=name,
        description=printable(timer.get("Description", "")),
        load_state=timer["LoadState"],
        file_state=timer.get("UnitFileState", ""),
        is_wanted="timers.target" in timer.get("WantedBy", "").split(),
        active_state=timer["ActiveState"],
        sub_state=timer["SubState"],
        result=timer.get("Result", "success"),
        unmet_at=_unmet_at(timer, "Condition"),
        armed_at=_moment(timer.get("ActiveEnterTimestamp")),
        next_at=_from_microseconds(times.get("next")),
        last_trigger_at=_from_microseconds(times.get("last")),
        accuracy=_seconds(timer.get("AccuracyUSec", "")),
        random_delay=_seconds(timer.get("RandomizedDelayUSec", "")),
        triggers=frozenset(triggers),
        service_load_state=service.get("LoadState", "not-found"),
        service_active_state=service.get("ActiveState", "inactive"),
        remains_after_exit=service.get("SubState") == "exited",
        last_run=last_run,
        refusal=_refusal(service, last_run),
    )


def _list_timers(scope: Scope) -> list[dict[str, Any]]:
    if scope.user and not scope.manager.is_running:
        hint = "Log in as that user, or use --system for the host's timers."
        raise JoshUnitsError(f"the systemd of {scope.user} is not running", hint)
    if not scope.manager.is_running:
        hint = "Leave out --root." if scope.is_trial else "Use a host that is booted with it."
        raise JoshUnitsError(f"there is no systemd to ask for its timers{scope.location}", hint)
    try:
        listed = scope.manager.systemctl.call("list-timers", "--all", "--output=json")
    except JoshUnitsError as error:
        if scope.needs_sudo:
            hint = "Use sudo: without D-Bus, only root can ask systemd."
            raise JoshUnitsError(error.message, hint) from None
        raise
    return list(json.loads(listed or "[]"))


def _timer_files(systemctl: Systemctl) -> list[str]:
    """systemd lists no timer that it has not loaded, such as a disabled one."""
    done = systemctl.attempt("list-unit-files", "--no-legend", "--full", "*.timer")  # 1 for none
    names = [line.split()[0] for line in done.stdout.splitlines() if line.strip()]
    return [name for name in names if not name.endswith("@.timer")]


def _show(systemctl: Systemctl, units: list[str], properties: str) -> dict[str, dict[str, str]]:
    if not units:
        return {}
    shown = systemctl.call("show", "--timestamp=us+utc", f"--property={properties}", "--", *units)
    blocks = []
    for block in shown.strip("\n").split("\n\n"):
        values: dict[str, str] = {}
        for name, _, value in (line.partition("=") for line in block.split("\n")):
            values[name] = values.get(name, "") + value  # a timer has a line for each setting
        blocks.append(values)
    if len(blocks) != len(units):
        raise JoshUnitsError("`systemctl show` did not answer once for each unit")
    return dict(zip(units, blocks, strict=True))


def _shown_run(service: Mapping[str, str]) -> UnitRun | None:
    started_at = _moment(service.get("InactiveExitTimestamp"))
    if started_at is None or not service.get("InvocationID"):
        return None
    run = UnitRun(service["Id"], service["InvocationID"], started_at)
    if service["SubState"] == "exited" or (
        service["ActiveState"] == "active" and "Result" not in service  # a target, say
    ):
        ends = [_moment(service.get(f"{one}Timestamp")) for one in ("ActiveEnter", "ExecMainExit")]
        finished_at = max(started_at, *(end or 0 for end in ends))
    elif service["ActiveState"] in ("inactive", "failed") or "auto-restart" in service["SubState"]:
        finished_at = max(started_at, _moment(service.get("InactiveEnterTimestamp")) or 0)
    else:
        return run
    code = _exit_code(service.get("ExecMainCode") == "1", service.get("ExecMainStatus", ""))
    status, error = outcome_of(service.get("Result", "success"), code)
    code = 0 if status == "success" else code or None  # the main process is not the one that failed
    return run._replace(finished_at=finished_at, status=status, exit_code=code, error=error)


def _refusal(service: Mapping[str, str], last_run: UnitRun | None) -> UnitRun | None:
    skipped_at = _unmet_at(service, "Condition")
    at = skipped_at or _unmet_at(service, "Assert")
    if at is None or (last_run and at <= last_run.started_at):  # ExecCondition= sets it too
        return None
    status, error = ("skipped", None) if skipped_at else outcome_of("assert", None)
    return UnitRun(service["Id"], "", at, at, status, None, error, is_timed=False)


def _unmet_at(unit: Mapping[str, str], check: str) -> float | None:
    return _moment(unit.get(f"{check}Timestamp")) if unit.get(f"{check}Result") == "no" else None


def _moment(text: str | None) -> float | None:
    found = re.search(r"\d{4}-\d\d-\d\d [\d:.]+(?= UTC)", text or "")
    return datetime.fromisoformat(found[0]).replace(tzinfo=UTC).timestamp() if found else None


def _from_microseconds(value: object) -> float | None:
    return value / 1e6 if isinstance(value, int) and 0 < value < 2**63 else None


def _seconds(span: str) -> float:
    parts = re.findall(r"([\d.]+)([a-z]+)", span)
    return sum(float(count) * _SPANS.get(unit, 0) for count, unit in parts)


def _exit_code(has_exited: bool, status: str) -> int | None:
    return (int(status) if has_exited else -int(status)) if status.isdecimal() else None


def _of_manager(scope: Scope) -> list[str]:
    """Anyone can log UNIT= and MESSAGE_ID=. Only journald sets the fields that begin with `_`."""
    if scope.user:
        manager = f"_SYSTEMD_UNIT=user@{scope.owner_uid}.service"
        return [f"_UID={scope.owner_uid}", manager, "_SYSTEMD_USER_UNIT=init.scope"]
    return ["--system", "_PID=1", "_UID=0"]


def _first(scope: Scope, *options: str) -> dict[str, str] | None:
    rows = journalctl.fields_of([*options, *_of_manager(scope)], ["MESSAGE_ID"], 1)
    return rows[0] if rows else None


def _starting_point(
    scope: Scope, cursor: str | None, since: float | None
) -> tuple[list[str], bool]:
    """Return the options that begin a reading there, and whether the journal reaches so far back.

    `--after-cursor` would drop an entry unseen where the cursor's own is gone or does not match.
    """
    if cursor:
        try:
            found = _first(scope, f"--cursor={cursor}")
        except JoshUnitsError:
            found = None
        if found and found["__CURSOR"] == cursor:
            return [f"--cursor={cursor}"], True
        if found and since is None:
            return [f"--cursor={cursor}"], False
    if since is None:
        return [], not cursor
    oldest = _first(scope)
    return [f"--since=@{max(int(since), 0)}"], oldest is not None and _time_of(oldest) <= since


def _rows(scope: Scope, services: Iterable[str], options: list[str]) -> list[dict[str, str]]:
    matches = [f"{scope.journal_unit_field}={name}" for name in sorted(services)]
    matches += [f"MESSAGE_ID={message}" for message in Message]
    return journalctl.fields_of([*options, *_of_manager(scope), *matches], _FIELDS, MOST_ENTRIES)


def _entry(scope: Scope, row: Mapping[str, str]) -> Entry:
    return Entry(
        service=row.get(scope.journal_unit_field, ""),
        message_id=row.get("MESSAGE_ID", ""),
        at=_time_of(row),
        boot=row["_BOOT_ID"],
        invocation_id=row.get("USER_INVOCATION_ID" if scope.user else "INVOCATION_ID", ""),
        text=row.get("MESSAGE", ""),
        result=row.get("UNIT_RESULT") or row.get("JOB_RESULT", ""),
        exit_code=_exit_code(row.get("EXIT_CODE") == "exited", row.get("EXIT_STATUS", "")),
    )


def _time_of(row: Mapping[str, str]) -> float:
    return int(row["__REALTIME_TIMESTAMP"]) / 1e6


def _is_later(row: Mapping[str, str], than: Mapping[str, str]) -> bool:
    """The wall clock may have been set back between the two."""
    since_boot = [int(one["__MONOTONIC_TIMESTAMP"]) for one in (row, than)]
    return row["_BOOT_ID"] == than["_BOOT_ID"] and since_boot[0] > since_boot[1]
