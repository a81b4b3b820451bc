"""The verbs put together, and the one place where an error becomes a message and an exit code."""

import os
import sys
from typing import NoReturn

import typer

from josh_units import __version__
from josh_units.cli import monitoring, web
from josh_units.cli.terminal import tell
from josh_units.cli.verbs import HIDDEN_VERBS, VERBS, GroupedVerbs
from josh_units.errors import JoshUnitsError, Mistakes

_MAX_MISTAKES = 1000

app = typer.Typer(
    cls=GroupedVerbs,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for verb in (*VERBS, *HIDDEN_VERBS):
    app.command(hidden=verb in HIDDEN_VERBS)(verb)
app.add_typer(web.token, name="token")


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"josh-units {__version__}")
        raise typer.Exit


@app.callback()
def _top(
    _version: bool = typer.Option(
        False, "--version", callback=_show_version, is_eager=True, help="Show the version."
    ),
) -> None:
    """Cron schedules as exact systemd timers, with every run on record."""


def main() -> NoReturn:
    if sys.getfilesystemencoding() != "utf-8":
        # Paths and text are UTF-8 whatever the locale, and Python can be told so only at its start.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    sys.exit(monitoring.as_plugin(_run) if sys.argv[1:2] == ["check"] else _exit_code())


def _flush_output() -> None:
    """Write what is left of stdout, or drop it if its reader, such as `head`, has gone."""
    try:
        print(end="", flush=True)
    except BrokenPipeError:
        # Python would try again at exit, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _run_verb() -> None:
    try:
        app(prog_name="josh-units")
    finally:
        _flush_output()


def _run() -> None:
    """Run the verb, and turn an error of the system's into one of ours."""
    try:
        _run_verb()
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        hint = "Use sudo." if isinstance(error, PermissionError) and os.geteuid() else ""
        raise JoshUnitsError(f"{place}{error.strerror or error}", hint) from None


def _exit_code() -> int:
    try:
        _run()
    except JoshUnitsError as error:
        mistakes = error.mistakes if isinstance(error, Mistakes) else [error]
        for mistake in mistakes[:_MAX_MISTAKES]:
            tell(f"error: {mistake}")
        if len(mistakes) > 1:
            tell(f"{len(mistakes):,} mistakes; nothing was changed.")
        return error.exit_code
    return 0
