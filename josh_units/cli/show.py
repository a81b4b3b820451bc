"""show and logs."""

import os
from pathlib import Path
from typing import Optional

import typer

from josh_units.cli import options, terminal
from josh_units.errors import BadInput
from josh_units.host import clock
from josh_units.host.scope import Scope
from josh_units.model.paths import log_name
from josh_units.model.run import Run
from josh_units.text.wording import listed, printable

_KEPT_RUNS = 20


def show(
    name: str = options.NAME,
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Show a source's settings in force, and their origins.

    \b
    Example:
      josh-units show crs-reports
    """
    from josh_units.config.describe import as_text, settings_of
    from josh_units.config.keys import OF_A_WATCHED_TIMER
    from josh_units.config.redaction import without_secrets
    from josh_units.install.render import unit_names
    from josh_units.install.settings_files import read_origins
    from josh_units.store import lookup

    scope = options.scope_of(root)
    installed = lookup.declared_here(scope, name)
    options.warn_of_edits(scope)
    place, origins = read_origins(scope, name)
    values = settings_of(without_secrets(installed.source))
    shown = {
        key: {
            "value": value,
            "from": "unknown" if origins is None else origins.get(key, "built in"),
        }
        for key, value in values.items()
        if key in OF_A_WATCHED_TIMER or not installed.source.timer
    }
    units = sorted(unit_names(installed))
    if as_json:
        facts = {"source": name, "declared_in": place, "units": units, "settings": shown}
        return terminal.print_json(facts)
    terminal.print_fields(
        [("Declared in", [place or "unknown until the next install"]), ("Units", units)]
    )
    print()
    rows = [
        [key, str(setting["from"]), as_text(setting["value"])] for key, setting in shown.items()
    ]
    # What has been set comes first.
    return terminal.print_table(
        ["KEY", "FROM", "VALUE"], sorted(rows, key=lambda r: r[1] == "built in")
    )


def logs(
    name: str = options.NAME,
    run_id: Optional[int] = typer.Option(None, "--run", metavar="ID", help="Only this run."),
    follow: bool = typer.Option(False, "--follow", "-f", help="Go on showing new output."),
    lines: Optional[int] = typer.Option(
        None, "--lines", "-n", min=0, metavar="N", help="Default: 1000, or all of one run."
    ),
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Show a source's output, whoever started it.

    \b
    Example:
      josh-units logs crs-reports --run 42
    """
    from josh_units.health import logs as journal
    from josh_units.host import journalctl, settings
    from josh_units.store import Store, lookup

    scope = options.scope_of(root)
    if follow and as_json:
        raise BadInput("--follow has no --json", f"Use `journalctl -t josh-{name} -f -o json`.")
    installed = settings.find_undamaged_source(scope, name)
    watching = installed.source if installed and installed.source.timer else None
    database = settings.read_host(scope).records
    with Store(scope, database) as store:
        if not store.recent_runs(name, 1):
            lookup.source(scope, name)  # a removed source keeps its history
        run = None if run_id is None else store.find_run(name, run_id)
        shown = [run] if run else store.recent_runs(name, _KEPT_RUNS)
        elsewhere = sorted(
            {str(past.host) for past in shown if store.host and past.host != store.host}
        )
    if run_id is not None and run is None:
        raise BadInput(f"{name} has no run {run_id}", f"`josh-units history {name}` lists them.")
    is_watched = any(past.is_watched for past in shown[:1])
    if is_watched and (elsewhere or not (watching and journal.can_read_journal(scope))):
        where = f"of {listed(elsewhere)}" if elsewhere else "of its service"
        terminal.warn(f"showing only how the runs ended; their output is in the journal {where}")
    elif elsewhere:
        terminal.warn(
            f"showing only the tails kept with the runs; the journal is on {listed(elsewhere)}, "
            f"under `journalctl -t {log_name(name)}`"
        )
    elif not scope.is_trial and not journal.can_read_journal(scope):
        terminal.warn(
            "showing only the tails kept with the runs; for the journal use sudo, or join the "
            "group systemd-journal"
        )
    if elsewhere or (is_watched and not watching) or not journal.can_read_journal(scope):
        return _show_kept_output(scope, database, name, run, follow, lines, as_json)
    if watching and (run is None or run.is_watched):
        arguments = journal.journal_arguments_of_timer(scope, watching, run, lines)
    else:
        arguments = journal.journal_arguments(scope, name, run, lines)
    if as_json:
        return terminal.print_json([entry.as_json() for entry in journalctl.entries(arguments)])
    following = ["--follow"] if follow and not (run and run.finished_at) else []
    os.execvp("journalctl", ["journalctl", "--quiet", "--no-pager", *following, *arguments])


def _show_kept_output(
    scope: Scope,
    database: str,
    name: str,
    only: Run | None,
    follow: bool,
    most: int | None,
    as_json: bool,
) -> None:
    from josh_units.store import Store

    shown: set[int] = set()
    while True:
        with Store(scope, database) as store:
            chosen = (
                [store.find_run(name, only.id)] if only else store.recent_runs(name, _KEPT_RUNS)
            )
        ended = [run for run in reversed(chosen) if run and run.finished_at and run.id not in shown]
        entries = [
            {"at": str(run.finished_at), "message": line}
            for run in ended
            for line in [*str(run.output or "").splitlines(), _closing_line(run)]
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


def _closing_line(run: Run) -> str:
    where = f" on {run.host}" if run.host else ""
    return f"Run {run.id}{where}: {run.status}" + (f", {run.error}" if run.error else "")
