"""add, edit and remove, which change the configuration and install it in one step."""

import sys
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, Optional

import typer

from josh_units.cli import options, terminal
from josh_units.cli.install import begin_change, report_install
from josh_units.errors import BadInput, JoshUnitsError, Mistakes
from josh_units.host import clock

if TYPE_CHECKING:
    from josh_units.commands.edit import ConfigChange
    from josh_units.commands.edit_copy import EditCopy
    from josh_units.host.scope import Scope
    from josh_units.install.install import Result
    from josh_units.model.source import Source

_FIRES_SHOWN = 3


def add(
    name: str = options.NAME,
    command: Optional[list[str]] = typer.Argument(
        None, metavar="-- COMMAND...", show_default=False
    ),
    schedules: Optional[list[str]] = typer.Option(
        None, "--schedule", metavar="CRON", help="Such as '0 2 * * *' or @reboot. May be repeated."
    ),
    every: Optional[str] = typer.Option(None, metavar="DURATION", help="Such as 15m."),
    after: Optional[list[str]] = typer.Option(None, metavar="NAME", help="Run after that source."),
    timer: Optional[str] = typer.Option(
        None, metavar="UNIT", help="In place of a command: watch that timer of the host."
    ),
    timezone: Optional[str] = typer.Option(None, metavar="ZONE", help="Default: the host's."),
    user: Optional[str] = typer.Option(None, "--as", metavar="USER", help="Default: you."),
    assignments: Optional[list[str]] = typer.Option(
        None, "--set", metavar="KEY=VALUE", help="Any other key, such as timeout=10m."
    ),
    dry_run: bool = typer.Option(False, "--dry-run", help="Show the file; do nothing."),
    yes: bool = options.WITH_PENDING,
    config: Optional[Path] = options.CONFIG,
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Schedule a command, to run as it would from your shell.

    \b
    Examples:
      josh-units add backup --schedule '0 2 * * *' -- ./backup.sh --all
      josh-units add certbot --timer certbot.timer
    """
    from josh_units.commands.edit import job_of_caller
    from josh_units.config.authoring import merged, read_assignment

    scope = options.scope_of(root)
    change = begin_change(scope, "add", config, yes)
    schedule = schedules[0] if schedules and len(schedules) == 1 else schedules or None
    stated = {"schedule": schedule, "every": every, "after": after or None, "timezone": timezone}
    stated["timer"] = timer
    table: dict[str, Any] = {key: value for key, value in stated.items() if value is not None}
    further = [
        options.read_option("--set", lambda text: read_assignment(text, Path.cwd()), assignment)
        for assignment in assignments or ()
    ]
    assigned: dict[str, Any] = reduce(merged, further, {})
    variables = assigned.get("environment")
    path = variables.get("PATH") if isinstance(variables, dict) else None
    if "timer" in table | assigned:  # what does not go with it is refused as it is in a file
        job = {key: value for key, value in (("command", command), ("user", user)) if value}
    else:
        job = job_of_caller(command or (), assigned.get("user", user), path and str(path), scope)
    table = merged(table | job, assigned)
    if not table.keys() & {"command", "class", "timer"}:
        raise BadInput("there is nothing to run", "Put the command at the end, after `--`.")
    draft = change.addition(name, table)
    with terminal.progress() as progress:
        if dry_run:
            result = change.check(draft, progress)
        else:
            result = change.write_and_install(draft, name, progress)
    assert result is not None  # since there is this source
    _report_addition(scope, result, name, draft.file, draft.text, dry_run, as_json)


def edit(
    name: Optional[str] = options.ANY_NAME,
    yes: bool = options.WITH_PENDING,
    config: Optional[Path] = options.CONFIG,
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Open a source's file in your editor, check it and install it.

    With no NAME it opens the main file.

    \b
    Example:
      josh-units edit backup
    """
    from josh_units.commands.edit_copy import EditCopy
    from josh_units.config.text_files import read_text

    scope = options.scope_of(root)
    change = begin_change(scope, "edit", config, yes)
    file = change.file_to_edit(name)
    before = read_text(file) if file.exists() else None
    copy, is_kept = EditCopy(scope, file.name, before or ""), True
    try:
        result = _edit_until_valid(change, name, file, before, copy)
        is_kept = False
    finally:
        if is_kept and copy.is_changed():
            terminal.inform(f"Your edit is kept in {copy.path}.")
            if scope.has_accounts:
                terminal.inform("Only root can read it there.")
        else:
            copy.delete()
    report_install(scope, result, as_json)


def remove(
    name: str = options.NAME,
    yes: bool = options.WITH_PENDING,
    config: Optional[Path] = options.CONFIG,
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Take a source out of its file, and keep its history.

    \b
    Example:
      josh-units remove backup
    """
    scope = options.scope_of(root)
    change = begin_change(scope, "remove", config, yes)
    with terminal.progress() as progress:
        result = change.remove(name, progress)
    report_install(scope, result, as_json, gone=[name])


def _edit_until_valid(
    change: "ConfigChange", name: str | None, file: Path, before: str | None, copy: "EditCopy"
) -> "Result | None":
    from josh_units.config.documents import Draft

    while True:
        if not copy.edit():
            raise JoshUnitsError("the editor has failed, so nothing was changed", "Check $EDITOR.")
        try:
            draft = Draft(file, copy.read(), before)
            with terminal.progress() as progress:
                return change.write_and_install(draft, name, progress)
        except BadInput as error:
            if not sys.stdin.isatty():
                raise
            for mistake in error.mistakes if isinstance(error, Mistakes) else [error]:
                terminal.inform(f"error: {mistake}")
            if not typer.confirm("Edit it again?", default=True, err=True):
                raise BadInput("nothing was changed") from None


def _report_addition(
    scope: "Scope", result: "Result", name: str, file: Path, text: str, dry_run: bool, as_json: bool
) -> None:
    from josh_units.alerts.channels import recipients
    from josh_units.alerts.readiness import usable
    from josh_units.cli.schedule import next_ticks

    for warning in result.warnings:
        terminal.warn(warning)
    source, alerts = result.plan.config.sources[name], result.plan.config.alerts
    channels = usable(scope, alerts, recipients(scope, alerts).of(source.mail_to))
    fires = next_ticks(source, clock.now(), _FIRES_SHOWN)
    if as_json:
        facts = {
            "source": name,
            "file": str(file),
            "config": text,
            "description": _describe_starts(source),
        }
        facts_of_install = {"next_fires": fires, "alerts": channels, "warnings": result.warnings}
        return terminal.print_json(facts | facts_of_install)
    print(f"Would write {file}:\n\n{text}" if dry_run else f"Added {name}, in {file}.")
    verb = "history" if source.timer else "run"
    run_now = scope.with_sudo(scope.as_typed(f"`josh-units {verb} {name}`")).strip("`")
    how = f"as {source.user}, in {scope.directory_of(source)}"
    terminal.print_fields(
        [
            ("Runs", [_describe_starts(source), *([] if source.timer else [how])]),
            ("Next", [terminal.clock(fire) for fire in fires]),
            ("Alerts", [", ".join(channels) or "nowhere"]),
            ("Try it", [] if dry_run else [run_now]),
        ]
    )
    for caveat in scope.caveats:
        terminal.inform(caveat)
    return None


def _describe_starts(source: "Source") -> str:
    from josh_units.config.describe import starts_in_words
    from josh_units.text.wording import listed

    ways = [words] if (words := starts_in_words(source)) else []
    ways += [f"When {listed(source.after, 'or')} has new data"] if source.after else []
    return ". ".join(ways) or "When you start it"
