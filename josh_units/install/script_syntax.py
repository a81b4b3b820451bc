"""Finding the strings that their shell cannot parse, or that the runner cannot check."""

import re
import subprocess
from collections.abc import Iterator
from functools import cache

from josh_units.config.loader import Config
from josh_units.errors import BadInput
from josh_units.shell.grammar import line_at, parse
from josh_units.shell.scripts import BASH, Command, Style, interpreter_of, shell_for

_SHEBANG_HINT = (
    "begin it with a line such as #!/bin/bash, whose interpreter then runs it unchecked."
)


def mistakes(config: Config) -> list[BadInput]:
    """Return an error for each command string that cannot be parsed."""
    return [
        error.within(f"{place}: {key}")
        for place, key, command, style in _commands(config)
        if isinstance(command, str) and (error := _mistake(command, style))
    ]


def _commands(config: Config) -> Iterator[tuple[str, str, Command, Style | None]]:
    """Yield each with its place, its key and its style, which is None if it gets no checks."""
    for name, source in config.sources.items():
        yield config.places[name], "command", source.command, source.shell_style
        yield config.places[name], "only_if", source.only_if, None
    yield "[alerts]", "command", config.alerts.command, Style()


def _mistake(script: str, style: Style | None) -> BadInput | None:
    if style and interpreter_of(script):
        return None
    shell = shell_for(style)[0] if style else BASH
    if complaint := _syntax_error(shell, script):
        hint = f"Mend it. If it is in another language, {_SHEBANG_HINT}" if style else "Mend it."
        return BadInput(f"{shell} cannot parse {complaint}", hint)
    if style and (at := parse(script, is_bash=shell == BASH).unknown_at) is not None:
        return BadInput(
            f"line {line_at(script, at)} has syntax in which josh-units cannot look for failures",
            f"Write it in a more usual way, or {_SHEBANG_HINT}",
        )
    return None


@cache
def _syntax_error(shell: str, script: str) -> str | None:
    """Return the line and the shell's words on it. The shell runs nothing."""
    if re.fullmatch(r"[\w./-]*/[\w ./:=,+%@-]*", script):  # so that many sources cost little
        return None
    # -n does not run the `shopt` that allows these patterns.
    options = ["-O", "extglob"] if shell == BASH and "extglob" in script else []
    given = script.encode(errors="surrogateescape")
    try:
        done = subprocess.run(
            [shell, *options, "-n"], input=given, env={}, capture_output=True, check=False
        )
    except OSError:
        return None  # the check of programs names a shell that is missing
    # A warning counts too: it is of a here-document that swallows the rest of the script. Further
    # lines quote the script, which may hold a secret.
    said = done.stderr.decode(errors="replace").partition("\n")[0]
    return re.sub(r"^\S+: (?:line )?([0-9]+): (?:warning: )?", r"line \1: ", said) or None
