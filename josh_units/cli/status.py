"""status, history and why."""

import sys
from collections.abc import Iterator
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any, Optional

import typer

from josh_units.cli import options, terminal
from josh_units.errors import BadInput
from josh_units.host import clock
from josh_units.text.times import duration_text, rough_wait, stored_time
from josh_units.text.wording import counted, printable, size_text, some_of

_MAX_OUTPUT_LINES = 20
# The states whose own name does not read well after "is".
_VERDICTS = {
    "failed": "has failed",
    "paused-too-long": "has been paused for too long",
    "ok": "is OK",
}


def status(
    names: Optional[list[str]] = options.NAMES,
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Show what is fresh, paused or broken, worst first.

    \b
    Example:
      josh-units status
    """
    from josh_units.health.next_steps import with_config_option
    from josh_units.health.reasons import ago, full_reason, further_lines
    from josh_units.health.self_check import current_troubles
    from josh_units.health.snapshot import read_health

    scope = options.scope_of(root)
    snapshot = read_health(scope, *names or ())
    options.warn_of_edits(scope)
    for trouble in current_troubles(scope, snapshot.host, snapshot.cluster.silent_hosts):
        terminal.warn(f"{trouble.problem}. {with_config_option(scope, snapshot.host, trouble.fix)}")
    if scope.caveats and any(map(snapshot.next_fire, snapshot.rows)):
        print(*scope.caveats, file=sys.stderr)
    host_clock = snapshot.clock
    if as_json:
        return terminal.print_json(
            [
                row._asdict()
                | {"next_fire_time": snapshot.next_fire_time(row)}
                | {"reason": full_reason(row, host_clock)}
                | {"hosts": snapshot.cluster.hosts.get(row.source, [])}
                for row in snapshot.rows
            ]
        )
    rows = [
        [
            row.source,
            row.state,
            ago(row.last_success_at, host_clock),
            printable(str(row.last_actor or row.last_triggered_by or "-")[:16]),
            f"in {rough_wait(fire - snapshot.now)}"
            if not scope.is_trial and (fire := snapshot.next_fire(row))
            else "-",
            "\n".join(
                [
                    full_reason(row, host_clock),
                    *further_lines(row, snapshot.sources[row.source].source, host_clock),
                ]
            ),
        ]
        for row in snapshot.rows
    ]
    head = ["SOURCE", "STATE", "SUCCESS", "RUN BY", "NEXT", "MODE, REASON"]
    if snapshot.cluster.hosts:
        head.insert(2, "HOST")
        for cells, row in zip(rows, snapshot.rows, strict=True):
            cells.insert(2, printable(snapshot.host_of(row) or "-"))
    return terminal.print_table(head, rows, state_column=1)


def history(
    name: Optional[str] = options.ANY_NAME,
    since: Optional[str] = typer.Option(
        None, metavar="WHEN", help="A duration such as 2d, or a date or time."
    ),
    statuses: Optional[list[str]] = typer.Option(
        None, "--status", metavar="STATUS", help="A run's status, `skipped`, or a skip's reason."
    ),
    limit: int = typer.Option(50, min=0, max=10**9, metavar="N", help="How many; 0 for all."),
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """List runs and skipped ticks, newest first.

    \b
    Example:
      josh-units history crs-reports --since 7d --status failed
    """
    from josh_units.config.values import choice
    from josh_units.store import HISTORY_STATUSES, Store, lookup

    spelled = {status.replace("_", "-"): status for status in HISTORY_STATUSES}
    wanted = [
        spelled[options.read_option("--status", lambda text: choice(text, list(spelled)), word)]
        for words in statuses or ()
        for word in words.split(",")
    ]
    start = None if since is None else options.read_option("--since", _moment, since)
    scope = options.scope_of(root)
    with Store(scope) as store:
        if name is not None:
            with store.history(name, limit=1) as last:
                has_history = any(last)
            if not has_history:
                lookup.source(scope, name)  # a removed source keeps its history
        store.close_dead_runs()
        with store.history(name, since=start, statuses=wanted, limit=limit or None) as rows:
            _print_history(rows, as_json)


def _print_history(rows: Iterator[dict[str, Any]], as_json: bool) -> None:
    if as_json:
        terminal.print_json_list(rows)
    elif first := next(rows, None):
        head = ["WHEN", "SOURCE", "RUN", "STATUS", "TOOK", "CPU", "MEMORY", "DETAIL"]
        terminal.print_table(head, map(_history_row, chain([first], rows)), state_column=3)
    else:
        print("No runs or skips on record.")


def why(
    name: str = options.NAME,
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Explain a source's last tick, and the next step.

    \b
    Example:
      josh-units why crs-reports
    """
    from dataclasses import asdict

    from josh_units.commands.why import explain
    from josh_units.health.snapshot import HostClock

    scope = options.scope_of(root)
    found = explain(scope, name, timers_fire=not scope.is_trial)
    options.warn_of_edits(scope)
    if as_json:
        return terminal.print_json(asdict(found))
    verdict = terminal.in_colour(_VERDICTS.get(found.state, f"is {found.state}"), found.state)
    print(f"{name} {verdict}. {found.reason}\n")
    tick = (
        f"{terminal.clock(found.last_tick)}: {found.what_became_of_it}" if found.last_tick else ""
    )
    since = stored_time(found.unhealthy_since)
    fires = [terminal.clock(found.next_fire_time)] if found.next_fire_time else []
    fields = [
        ("Since", [HostClock(clock.now())(since)] if since else []),
        ("Cause", [found.last_error] if found.last_error else []),
        ("Holds up", [some_of(found.holds_up, 20)] if found.holds_up else []),
        ("Timer", [found.timer] if found.timer else []),
        ("Last tick", [tick or ("none on record" if found.timer else "none: it has no timer")]),
        ("Last run", [found.last_run or "never"]),
        ("Skipped", [found.last_skip] if found.last_skip else []),
        ("Output", str(found.output or "").expandtabs().splitlines()[-_MAX_OUTPUT_LINES:]),
        (
            "Next fire",
            ["none, under --root"] if fires and scope.is_trial else fires,
        ),
        ("Ready by", found.deadlines),
        ("Next step", found.next_steps),
    ]
    return terminal.print_fields([(label, list(map(printable, lines))) for label, lines in fields])


def _moment(text: str) -> float:
    from josh_units.config.values import LONGEST_DURATION, duration

    try:
        return min(max(datetime.fromisoformat(text).timestamp(), 0), clock.now() + LONGEST_DURATION)
    except (ValueError, OverflowError):
        pass
    try:
        return clock.now() - duration(text.removesuffix(" ago"))
    except BadInput as error:
        raise BadInput(
            error.message, 'Give one like "2d", or a time like 2027-03-14T02:00.'
        ) from None


def _history_row(entry: dict[str, Any]) -> list[str]:
    when = datetime.fromtimestamp(stored_time(entry["at"])).strftime("%Y-%m-%d %H:%M:%S")
    if entry["kind"] == "skip":
        facts: list[Any] = [
            entry["reason"],
            entry["count"] not in (0, 1) and counted(entry["count"], "tick"),
        ]
        run, took, note = "-", "-", entry["detail"]
    else:
        facts = [
            entry["triggered_by"] + (f" by {entry['actor']}" if entry["actor"] else ""),
            entry["cause"] == "after" and "after new data upstream",
            entry["cause"] == "boot" and "at boot",
            entry["cause"] == "downstream" and f"downstream for {entry['local_date']}",
            entry["rerun_of"] and f"rerun of {entry['rerun_of']} for {entry['local_date']}",
            entry["attempt"] != 1 and f"attempt {entry['attempt']}",
            entry["mode"] == "backfill" and "backfill",
            entry["window_start"] and f"{entry['window_start']} to {entry['window_end']}",
            entry["args"] and f"with {entry['args']}",
            entry["records_loaded"] is not None and f"{entry['records_loaded']} loaded",
            isinstance(size := entry["bytes_written"], int)
            and size
            and f"{size_text(size)} written",
            entry["accepted"] and "accepted as usual",
            entry["host"] and f"on {entry['host']}",
        ]
        seconds = entry["duration_seconds"]
        run, took, note = (
            str(entry["id"]),
            "-" if seconds is None else duration_text(seconds),
            entry["error"],
        )
    detail = ", ".join(filter(None, facts)) + (f": {note}" if note else "")
    if entry.get("warning"):
        detail += f"; warning: {entry['warning']}"
    return [
        when,
        printable(entry["source"]),
        run,
        entry["status"],
        took,
        *_usage(entry),
        printable(detail),
    ]


def _usage(entry: dict[str, Any]) -> list[str]:
    cpu, peak = entry.get("cpu_seconds"), entry.get("peak_memory_bytes")
    if not (isinstance(cpu, float) and isinstance(peak, int)):
        return ["-", "-"]
    # In the units of MemoryMax.
    memory = f"{peak / 2**30:.1f}G" if peak >= 2**30 else f"{peak / 2**20:.0f}M"
    return [f"{cpu:.1f}s" if cpu < 60 else duration_text(cpu), memory]
