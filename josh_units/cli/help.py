"""Help and usage errors as plain text. An older typer draws boxes wherever rich is installed.

The types are click's, which the newest typer vendors, so they cannot be named here.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def write_help(command: Any, ctx: Any, formatter: Any) -> None:
    """Write the help of a verb, or of a group of verbs, alike on every version of typer."""
    command.format_usage(ctx, formatter)
    command.format_help_text(ctx, formatter)
    rows: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
    for parameter in command.get_params(ctx):
        if parameter.param_type_name == "argument":
            if parameter.help:
                rows["Arguments"].append((parameter.metavar, parameter.help))
        elif record := parameter.get_help_record(ctx):
            names, meaning = record
            # Debian 13's typer escapes `[default: 5]` for rich, even where rich is not used.
            rows["Options"].append((names, meaning.replace("\\[", "[")))
    for title, section in rows.items():
        if section:
            with formatter.section(title):
                formatter.write_dl(section)
    if hasattr(command, "commands"):
        command.format_commands(ctx, formatter)


@contextmanager
def showing_usage_errors() -> Iterator[None]:
    """Show a usage error of the block's before typer can, and exit."""
    try:
        yield
    except Exception as error:
        if "UsageError" not in (kind.__name__ for kind in type(error).__mro__):
            raise
        mistake: Any = error
        mistake.show()
        sys.exit(mistake.exit_code)
