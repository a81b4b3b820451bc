"""What surrounds each verb: the set-up of Python, and how an error becomes an exit code."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress

from josh_units.cli.terminal import inform
from josh_units.errors import JoshUnitsError, Mistakes
from josh_units.host.accounts import is_root
from josh_units.host.scope import scope_of_caller

_MAX_MISTAKES = 1000


def ensure_utf8() -> None:
    """Start anew in UTF-8 mode if the locale is another, since Python can be told only then."""
    if sys.getfilesystemencoding() != "utf-8":
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])


def collect_garbage_seldom() -> None:
    """Spare a verb that ends soon the collector's searches, a third of a large `status`."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # or it would make one more search at the exit


def run(verb: Callable[[], None]) -> None:
    """Run the verb, and turn an error of the system's into one of ours."""
    try:
        try:
            verb()
        finally:
            _flush_output()
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        hint = "Use sudo." if isinstance(error, PermissionError) and os.geteuid() else ""
        raise JoshUnitsError(f"{place}{error.strerror or error}", hint) from None


def exit_code(verb: Callable[[], None]) -> int:
    """Run the verb, print its error if it has one, and return the exit code."""
    try:
        run(verb)
    except JoshUnitsError as error:
        mistakes = error.mistakes if isinstance(error, Mistakes) else [error]
        for mistake in mistakes[:_MAX_MISTAKES]:
            inform(f"error: {_as_typed(str(mistake))}")
        if len(mistakes) > 1:
            inform(f"{len(mistakes):,} mistakes; nothing was changed.")
        return error.exit_code
    return 0


def _flush_output() -> None:
    """Write what is left of stdout, or drop it if its reader, such as `head`, has gone."""
    try:
        print(end="", flush=True)
    except BrokenPipeError:
        # Python would try again at exit, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _as_typed(advice: str) -> str:
    with suppress(JoshUnitsError):
        scope = scope_of_caller("")
        return scope.as_typed(scope.with_sudo(advice) if is_root() else advice)
    return advice
