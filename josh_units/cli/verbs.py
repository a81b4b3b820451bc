"""The verbs in the groups of the reference, as `--help` lists them on every version of typer."""

from collections.abc import Callable
from typing import Any

from typer.core import TyperGroup

from josh_units.cli import (
    importing,
    installing,
    logs,
    monitoring,
    pausing,
    reports,
    running,
    schedules,
    services,
    show,
    state,
    web,
)
from josh_units.text.wording import did_you_mean, quoted

Verb = Callable[..., None]

GROUPS: dict[str, tuple[Verb, ...]] = {
    "Setting up": (
        installing.install,
        installing.uninstall,
        schedules.convert,
        schedules.schedule,
        importing.import_crontab,
        installing.schema,
    ),
    "Running": (
        running.run,
        running.backfill,
        running.trigger,
        running.stop,
        pausing.pause,
        pausing.resume,
        state.state,
    ),
    "Looking": (
        reports.status,
        show.show,
        reports.history,
        logs.logs,
        reports.why,
        monitoring.doctor,
    ),
    "Monitoring": (
        monitoring.check,
        monitoring.metrics,
        monitoring.alert_test,
        services.health_pass,
        web.dashboard,
        web.serve,
    ),
}
VERBS = tuple(verb for verbs in GROUPS.values() for verb in verbs)
# Only the generated units call these.
HIDDEN_VERBS: tuple[Verb, ...] = (services.boot_pass, services.dispatch, services.unit_failed)


class GroupedVerbs(TyperGroup):
    """The types are click's, which the newest typer vendors, so they cannot be named here."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        """Write plain text, which Debian's typer would not do wherever rich is installed."""
        self.format_usage(ctx, formatter)
        self.format_help_text(ctx, formatter)
        self.format_options(ctx, formatter)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        title_of = {
            verb.__name__.replace("_", "-"): title
            for title, verbs in GROUPS.items()
            for verb in verbs
        }
        names = self._visible_names()
        width = max(map(len, names))
        for title in GROUPS:
            rows = [
                (name.ljust(width), self.commands[name].get_short_help_str(limit=100))
                for name in names
                if title_of.get(name, "Monitoring") == title
            ]
            with formatter.section(title):
                formatter.write_dl(rows)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] not in self.commands and not args[0].startswith("-"):
            hint = did_you_mean(args[0], self._visible_names())
            ctx.fail(f"There is no verb {quoted(args[0])}. {hint}".rstrip())
        return super().resolve_command(ctx, args)

    def _visible_names(self) -> list[str]:
        return [name for name, command in self.commands.items() if not command.hidden]
