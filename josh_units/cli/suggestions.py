"""Answering a verb or an option that does not exist, in place of typer's own guesses.

The types are click's, which the newest typer vendors, so they cannot be named here.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from typer.core import TyperGroup

from josh_units.cli.help import write_help
from josh_units.text.wording import did_you_mean, printable, quoted

# These end or delete something, or lift a safeguard, so nobody is led to one by a guess.
HARMFUL = {
    *("remove", "uninstall", "restore", "stop", "revoke"),
    *("--reset", "--forget", "--start-empty", "--retire", "--cancel", "--again", "--all", "--yes"),
}

# Other tools' words for the same thing, which no likeness of spelling would find.
_SYNONYMS = {
    "retry": "rerun",
    "redo": "rerun",
    "replay": "rerun",
    "start": "run",
    "list": "status",
    "ls": "status",
    "list-timers": "timers",
    "lint": "validate",
    "verify": "validate",
    "apply": "install",
    "deploy": "install",
    "reload": "install",
    "disable": "pause",
    "suspend": "pause",
    "enable": "resume",
    "unpause": "resume",
    "silence": "mute",
    "add": "create",
    "create": "add",
    "--tz": "--timezone",
    "--cron": "--schedule",
}


def _hint(ctx: Any, word: str, known: Collection[str], what: str) -> str:
    meant = _SYNONYMS.get(word.lower(), word)
    otherwise = f"`{ctx.command_path} --help` lists the {what}."
    return did_you_mean(meant if meant in known else word, set(known) - HARMFUL, otherwise)


@contextmanager
def suggesting_options(ctx: Any) -> Iterator[None]:
    """Answer an unknown option, which the block's parser has met, with our own suggestion."""
    try:
        yield
    except Exception as error:
        if type(error).__name__ != "NoSuchOption":
            raise
        word = vars(error)["option_name"]
        known = [
            name
            for parameter in ctx.command.get_params(ctx)
            for name in (*parameter.opts, *parameter.secondary_opts)
            if name.startswith("--")
        ]
        ctx.fail(f"There is no option {printable(word[:60])}. {_hint(ctx, word, known, 'options')}")


class VerbGroup(TyperGroup):
    """A group of verbs that suggests one for a misspelt name."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with suggesting_options(ctx):
            return super().parse_args(ctx, args)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        write_help(self, ctx, formatter)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] not in self.commands and not args[0].startswith("-"):
            hint = _hint(ctx, args[0], self.visible_names(), "verbs")
            ctx.fail(f"There is no verb {quoted(args[0])}. {hint}")
        return super().resolve_command(ctx, args)

    def visible_names(self) -> list[str]:
        """Return the names of the verbs that are meant for people."""
        return [name for name, command in self.commands.items() if not command.hidden]
