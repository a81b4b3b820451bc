"""The verbs put together."""

import sys
from collections.abc import Callable
from typing import Any, NoReturn

import typer

from josh_units import __version__
from josh_units.cli import (
    backfill,
    backup,
    check,
    edit,
    install,
    on_demand,
    options,
    pause,
    process,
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
    "dispatch": on_demand.dispatch,
    "courier": on_demand.courier,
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
    process.ensure_utf8()
    if sys.argv[1:2] != ["serve"]:
        process.collect_garbage_seldom()
    if sys.argv[1:2] == ["check"]:
        sys.exit(check.as_plugin(lambda: process.run(_run_verb)))
    sys.exit(process.exit_code(_run_verb))


def _run_verb() -> None:
    app(prog_name="josh-units")
