"""validate."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Optional

import typer

from josh_units.cli import options, terminal
from josh_units.errors import BadInput, JoshUnitsError
from josh_units.host.scope import Scope, scope_under
from josh_units.model.paths import CONFIG_FILE, SCOPE_VARIABLE
from josh_units.text.wording import counted

_MAX_LINES = 1000


def validate(
    file: Optional[Path] = typer.Argument(
        None, metavar="[FILE]", show_default=False, readable=False
    ),
    strict: bool = typer.Option(
        False, "--strict", help="A program, path or user that this machine lacks is a mistake too."
    ),
    config: Optional[Path] = options.CONFIG,
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Check a configuration, with no root and no systemd.

    FILE is the main file or its folder, and conf.d is read too. It exits 2 on a mistake, and says
    what it could not check here. With no FILE it checks this host's configuration, strictly.

    \b
    Example:
      josh-units validate config.toml
    """
    from josh_units.commands import validate as validation
    from josh_units.config.loader import config_file

    if named := file or config:
        main = validation.main_file(named)
        scope = _scope_for(main, root)
    else:
        scope = options.scope_of(root)
        main = Path(config_file(scope, None, prefer_installed=True))
    with terminal.progress() as progress:
        progress("Checking")
        report = validation.validate(scope, main, is_strict=strict or not (named or scope.is_trial))
    if as_json:
        facts = {"file": str(main), "valid": not report.mistakes, **vars(report)}
        terminal.print_json(facts | {"mistakes": list(map(str, report.mistakes))})
    else:
        for warning in report.warnings[:_MAX_LINES]:
            terminal.warn(warning)
        for mistake in report.mistakes[:_MAX_LINES]:
            terminal.inform(f"error: {mistake}")
        for what in report.not_checked:
            print(f"Not checked: {what}.")
        found = counted(len(report.mistakes), "mistake")
        if not report.mistakes:
            found = f"{counted(len(report.sources), 'source')}, no mistakes"
        print(f"{main}: {found}, {counted(len(report.warnings), 'warning')}.")
    if report.mistakes:
        raise typer.Exit(BadInput.exit_code)


def _scope_for(main: Path, root: Path | None) -> Scope:
    """Return the scope that is asked for, or whose folder holds the file, or else the system's."""
    if root or os.environ.get(SCOPE_VARIABLE):
        return options.scope_of(root)
    with suppress(JoshUnitsError):  # a container's user may have no name
        scope = options.scope_of(None)
        if main.is_relative_to(Path(scope.at(CONFIG_FILE)).parent):
            return scope
    return scope_under("")
