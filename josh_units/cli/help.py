"""The help of the verbs, which each version of typer would lay out in its own way.

The types are click's, which the newest typer vendors, so they cannot be named here.
"""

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
            rows["Options"].append(record)
    for title, section in rows.items():
        if section:
            with formatter.section(title):
                formatter.write_dl(section)
    if hasattr(command, "commands"):
        command.format_commands(ctx, formatter)
