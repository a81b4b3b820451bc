"""The options that verbs share."""

import os
import shlex
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import typer
from typer.core import TyperCommand

from josh_units.cli import terminal
from josh_units.cli.help import write_help
from josh_units.cli.suggestions import suggesting_options
from josh_units.errors import BadInput
from josh_units.host.scope import Scope, scope_of_caller
from josh_units.model.paths import CONFIG_FILE, CONFIG_VARIABLE, ROOT_VARIABLE, SCOPE_VARIABLE

T = TypeVar("T")

ROOT = typer.Option(
    None,
    "--root",
    metavar="DIR",
    envvar=ROOT_VARIABLE,
    show_envvar=False,
    help="Keep units, state and locks under DIR, and talk to no systemd.",
)
CONFIG = typer.Option(
    None,
    "--config",
    metavar="FILE",
    envvar=CONFIG_VARIABLE,
    show_envvar=False,
    help="The configuration, in place of /etc/josh-units/config.toml.",
)
INSTALLED_CONFIG = typer.Option(
    None,
    "--config",
    metavar="FILE",
    envvar=CONFIG_VARIABLE,
    show_envvar=False,
    readable=False,
    help="Refuse to run unless FILE is the configuration that was last installed.",
)
OUTPUT = typer.Option(
    None, metavar="FILE", readable=False, help="Write FILE, atomically; - is standard output."
)
WITH_PENDING = typer.Option(
    False, "--yes", "-y", help="Also install earlier edits that are pending, without asking."
)
JSON = typer.Option(False, "--json", help="Print JSON.")
NAME = typer.Argument(..., metavar="NAME", show_default=False)
ANY_NAME = typer.Argument(None, metavar="[NAME]", show_default=False)
NAMES = typer.Argument(
    None, metavar="[NAME]...", show_default=False, help="Names, or patterns such as 'export-*'."
)

AFTER_DASHES = "josh_units.after_dashes"  # the key in a context's `meta` of the words after `--`


class Verb(TyperCommand):
    """A command that also takes `--user` and `--system`, and `--config` even with no use for it.

    So one set of options serves a script. A verb's own option of the same name wins.
    """

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        own = {name for parameter in self.params for name in parameter.opts}
        self.params += [option for option in _common_options() if own.isdisjoint(option.opts)]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        write_help(self, ctx, formatter)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        # Each metavar has its own brackets and dots, to which the newest typer would add more.
        arguments = [each for each in self.params if each.param_type_name == "argument"]
        return ["[OPTIONS]", *(each.metavar or str(each.name).upper() for each in arguments)]

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta[AFTER_DASHES] = args[args.index("--") + 1 :] if "--" in args else []
        with suggesting_options(ctx):
            return super().parse_args(ctx, args)


@cache
def _common_options() -> list[Any]:
    """Build those options through typer, since its versions differ in how one is built.

    A parameter of a verb with the same name would share its value, whatever its option is called.
    """
    donor = typer.Typer(add_completion=False)

    def scope_option(name: str) -> Any:
        def choose(is_given: bool) -> None:
            if is_given:  # as a variable, since the programs that we start must follow
                os.environ[SCOPE_VARIABLE] = name

        return typer.Option(False, f"--{name}", hidden=True, callback=choose, expose_value=False)

    @donor.command()
    def verb(
        config: str = typer.Option("", "--config", hidden=True, expose_value=False),
        users_scope: bool = scope_option("user"),
        systems_scope: bool = scope_option("system"),
    ) -> None:
        pass

    return list(typer.main.get_command(donor).params)


def scope_of(root: Path | None) -> Scope:
    """Return the scope that the caller and `--root` choose."""
    return scope_of_caller(str(root or ""))


def require_installed_config(scope: Scope, named: Path | None) -> None:
    """Refuse a `--config` that is not the file last installed, since only installed jobs run."""
    from josh_units.host.settings import read_host

    if named is None:
        return
    installed = read_host(scope).config
    if os.path.realpath(named) != os.path.realpath(installed):
        raise BadInput(
            f"the installed sources are those of {installed}, and not of {named}",
            f"Run `josh-units install --config {shlex.quote(str(named))}` first, "
            f"or leave out --config and {CONFIG_VARIABLE}.",
        )


def warn_of_edits(scope: Scope) -> None:
    """Warn if the configuration has been edited, since the verb works from what is installed."""
    from josh_units.config.fingerprints import edited_file

    if file := edited_file(scope):
        named = "" if file == scope.at(CONFIG_FILE) else f" --config {shlex.quote(file)}"
        terminal.warn(
            f"the configuration has edits that are not installed; run `josh-units install{named}`"
        )


def read_option(option: str, read: Callable[[str], T], text: str) -> T:
    """Parse an option's text, and name the option in any error."""
    try:
        return read(text)
    except BadInput as error:
        raise error.within(option) from None
