"""Help and usage errors as plain text. An older typer draws boxes wherever rich is installed.

The types are click's, which the newest typer vendors, so they cannot be named here.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def write_help(command: Any, ctx: Any, formatter: Any) -> None:
    """Write the help of a verb, or of a group of verbs."""
    command.format_usage(ctx, formatter)
    command.format_help_text(ctx, formatter)
    command.format_options(ctx, formatter)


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
