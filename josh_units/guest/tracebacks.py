"""Describing the application's exceptions."""

from __future__ import annotations

import importlib
import os
import sys
import traceback
from typing import Callable


def is_ours(file: str) -> bool:
    return os.path.dirname(file) == os.path.dirname(__file__)


def last_line(error: BaseException, clean: Callable[[str], str]) -> str:
    return clean(f"{type(error).__name__}: {error}")[:400]


def print_traceback(error: BaseException) -> None:
    """Print it with the application's frames alone."""
    whole = traceback.TracebackException.from_exception(error)
    parts = [whole]
    for part in parts:
        files = [frame.filename for frame in part.stack]
        # The event loop's frames lie between our first and our last.
        ours = [index for index, file in enumerate(files) if is_ours(file)]
        theirs = part.stack[ours[-1] + 1 :] if ours else part.stack
        part.stack[:] = [frame for frame in theirs if not is_importlib(frame.filename)]
        linked = [part.__cause__, part.__context__, *(getattr(part, "exceptions", None) or ())]
        parts += filter(None, linked)
    print("".join(whole.format()), end="", file=sys.stderr)


def is_importlib(file: str) -> bool:
    return file == importlib.__file__ or file.startswith("<frozen importlib")
