"""The verbs put together, and the one place where an error becomes a message and an exit code."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

import typer

from josh_units import __version__
from josh_units.cli import (
    backfill,
    backup,
    check,
    edit,
    install,
    options,
    pause,
    run,
    schedule,
    serve,
    services,
    show,
    status,
    timers,
    trigger,
    validate,
)
from josh_units.cli.suggestions import VerbGroup
from josh_units.cli.terminal import inform
from josh_units.errors import JoshUnitsError, Mistakes

_MAX_MISTAKES = 1000

GROUPS: dict[str, tuple[Callable[..., None], ...]] = {
    "Setting up": (
        edit.add,
        edit.edit,
        edit.remove,
        validate.validate,
        install.install,
        install.uninstall,
        schedule.convert,
        schedule.schedule,
        install.import_crontab,
        install.schema,
    ),
    "Running": (
        run.run,
        run.rerun,
        backfill.backfill,
        trigger.trigger,
        run.stop,
        pause.pause,
        pause.resume,
        pause.mute,
        pause.unmute,
        pause.accept,
        pause.state,
    ),
    "Looking": (
        status.status,
        show.show,
        status.history,
        show.logs,
        status.why,
        timers.timers,
        check.doctor,
    ),
    "Keeping the records": (backup.backup, backup.restore, backup.hosts),
    "Monitoring": (
        check.check,
        check.metrics,
        check.alert_test,
        services.health_pass,
        serve.dashboard,
        serve.serve,
    ),
}
VERBS = tuple(verb for verbs in GROUPS.values() for verb in verbs)
# Installed units call these by name, so the names must outlast an upgrade.
HIDDEN_VERBS: dict[str, Callable[..., None]] = {
    "boot-pass": services.boot_pass,
    "dispatch": services.dispatch,
    "courier": services.courier,
    "unit-failed": services.unit_failed,
    "see-through": services.wait_for_turn,
    "tell-of-its-end": services.send_fallback_alert,
}


class GroupedVerbs(VerbGroup):
    """Lists the verbs in groups.

    The types are click's, which the newest typer vendors, so they cannot be named here.
    """

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        title_of = {
            verb.__name__.replace("_", "-"): title
            for title, verbs in GROUPS.items()
            for verb in verbs
        }
        names = self.visible_names()
        width = max(map(len, names))
        for title in GROUPS:
            rows = [
                (name.ljust(width), self.commands[name].get_short_help_str(limit=100))
                for name in names
                if title_of.get(name, "Monitoring") == title
            ]
            with formatter.section(title):
                formatter.write_dl(rows)


app = typer.Typer(
    cls=GroupedVerbs,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for verb in VERBS:
    app.command(cls=options.Verb)(verb)
for verb_name, verb in HIDDEN_VERBS.items():
    app.command(verb_name, cls=options.Verb, hidden=True)(verb)
app.add_typer(serve.token, name="token")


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
    """Cron schedules as exact systemd timers, with every run on record.

    Without root you get jobs of your own. After a verb, --user or --system chooses.
    """


def main() -> NoReturn:
    """Run the command line, and exit."""
    if sys.getfilesystemencoding() != "utf-8":
        # Paths and text are UTF-8 whatever the locale, and Python can be told so only at its start.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    sys.exit(check.as_plugin(_run) if sys.argv[1:2] == ["check"] else _exit_code())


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


def _as_typed(advice: str) -> str:
    from josh_units.host.accounts import is_root

    with suppress(JoshUnitsError):
        scope = options.scope_of(None)
        return scope.as_typed(scope.with_sudo(advice) if is_root() else advice)
    return advice


def _exit_code() -> int:
    try:
        _run()
    except JoshUnitsError as error:
        mistakes = error.mistakes if isinstance(error, Mistakes) else [error]
        for mistake in mistakes[:_MAX_MISTAKES]:
            inform(f"error: {_as_typed(str(mistake))}")
        if len(mistakes) > 1:
            inform(f"{len(mistakes):,} mistakes; nothing was changed.")
        return error.exit_code
    return 0
