"""logs."""

import os
from pathlib import Path
from typing import Optional

import typer

from josh_units.cli import options, terminal
from josh_units.errors import BadInput
from josh_units.store.runs import Run
from josh_units.system import clock
from josh_units.system.layout import Layout
from josh_units.text.wording import printable

_KEPT_RUNS = 20


def logs(
    name: str = options.NAME,
    run_id: Optional[int] = typer.Option(None, "--run", metavar="ID", help="Only this run."),
    follow: bool = typer.Option(False, "--follow", "-f", help="Go on showing new output."),
    lines: Optional[int] = typer.Option(
        None, "--lines", "-n", min=0, metavar="N", help="Default: 1000, or all of one run."
    ),
    config: Optional[Path] = options.UNUSED_CONFIG,
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Show a source's output, whoever started it.

    \b
    Example:
      josh-units logs crs-reports --run 42
    """
    from josh_units.health import logs as journal
    from josh_units.store import runs, settings
    from josh_units.store.connection import open_database
    from josh_units.system import journalctl

    layout = options.layout_of(root)
    if follow and as_json:
        raise BadInput("--follow has no --json", f"Use `journalctl -t josh-{name} -f -o json`.")
    database = settings.read_host(layout).database
    with open_database(layout, database) as db:
        if not runs.recent(db, name, 1):
            settings.read_source(layout, name)  # a removed source keeps its history
        run = None if run_id is None else runs.by_id(db, name, run_id)
    if run_id is not None and run is None:
        raise BadInput(f"{name} has no run {run_id}", f"`josh-units history {name}` lists them.")
    if not journal.can_read_journal(layout):
        return _show_kept_output(layout, database, name, run, follow, lines, as_json)
    most = lines if lines is not None else ("all" if run else 1000)
    arguments = [*journal.journal_matches(name, run), f"--lines={most}"]
    if as_json:
        return terminal.print_json([entry.as_json() for entry in journalctl.entries(arguments)])
    following = ["--follow"] if follow and not (run and run.finished_at) else []
    os.execvp("journalctl", ["journalctl", "--quiet", "--no-pager", *following, *arguments])


def _show_kept_output(
    layout: Layout,
    database: str,
    name: str,
    only: Run | None,
    follow: bool,
    most: int | None,
    as_json: bool,
) -> None:
    from josh_units.store import runs
    from josh_units.store.connection import open_database

    if layout.is_live:
        terminal.warn(
            "showing only the tails kept with the runs; for the journal use sudo, or join the "
            "group systemd-journal"
        )
    shown: set[int] = set()
    while True:
        with open_database(layout, database) as db:
            chosen = [runs.by_id(db, name, only.id)] if only else runs.recent(db, name, _KEPT_RUNS)
        ended = [run for run in reversed(chosen) if run and run.finished_at and run.id not in shown]
        entries = [
            {"at": str(run.finished_at), "message": line}
            for run in ended
            for line in [*str(run.output or "").splitlines(), _last_word(run)]
        ]
        entries = entries if most is None or shown else entries[max(len(entries) - most, 0) :]
        if as_json:
            return terminal.print_json(entries)
        for entry in entries:
            print(printable(entry["message"].expandtabs()), flush=True)
        shown.update(run.id for run in ended)
        if not follow or (only and shown):
            return None
        clock.sleep(0.5)


def _last_word(run: Run) -> str:
    return f"Run {run.id}: {run.status}" + (f", {run.error}" if run.error else "")
