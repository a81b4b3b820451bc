"""Telling whose code a frame is, and describing the application's exceptions."""

from __future__ import annotations

import importlib
import os
import sys
import threading
import traceback
from functools import lru_cache
from types import FrameType
from typing import Callable

_INSTALLED = ("/site-packages/", "/dist-packages/")
_homes: list[str] = []


def is_ours(file: str) -> bool:
    return os.path.dirname(file) == os.path.dirname(__file__)


def is_standard(file: str) -> bool:
    is_beside_os = file.startswith((os.path.dirname(os.__file__) + "/", "<frozen "))
    return is_beside_os and not any(folder in file for folder in _INSTALLED)


def claim_package(name: str) -> None:
    """Count the package of this module as the application's, even where pip has installed it."""
    package = sys.modules.get(name.partition(".")[0])
    _homes.extend(f"{folder}/" for folder in getattr(package, "__path__", ()))
    _homes.extend(filter(None, [getattr(package, "__file__", None)]))
    is_applications.cache_clear()


@lru_cache(maxsize=None)  # noqa: UP033
def is_applications(file: str) -> bool:
    # Generated and compiled code has names such as "<string>" and "lxml/etree.pyx".
    if is_standard(file) or is_ours(file) or not (os.path.isabs(file) or file.endswith(".py")):
        return False
    return file.startswith(tuple(_homes)) or not any(folder in file for folder in _INSTALLED)


def has_application_frame(error: BaseException) -> bool:
    frames = traceback.walk_tb(error.__traceback__)
    return any(is_applications(frame.f_code.co_filename) for frame, _ in frames)


def files_of(frame: FrameType | None) -> list[str]:
    """Return the file of this frame, and those of its callers."""
    return [one.f_code.co_filename for one, _ in traceback.walk_stack(frame)] if frame else []


def thread_stacks() -> dict[threading.Thread, list[str]]:
    """Return the files on the stack of each thread that runs Python code, but the main one."""
    threads = [one for one in threading.enumerate() if one is not threading.main_thread()]
    frames = sys._current_frames() if threads else {}
    stacks = {one: files_of(frames.pop(one.ident or 0, None)) for one in threads}
    frames.clear()  # it holds this very frame, and the cycle would keep the callers' objects alive
    return {one: files for one, files in stacks.items() if files}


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
        first = next((index for index, file in enumerate(files) if is_applications(file)), None)
        before = [index for index in ours if first is None or index < first]
        theirs = part.stack[before[-1] + 1 :] if before else part.stack
        theirs = [frame for frame in theirs if not is_ours(frame.filename)]
        part.stack[:] = [frame for frame in theirs if not is_importlib(frame.filename)]
        linked = [part.__cause__, part.__context__, *(getattr(part, "exceptions", None) or ())]
        parts += filter(None, linked)
    print("".join(whole.format()), end="", file=sys.stderr)


def is_importlib(file: str) -> bool:
    return file == importlib.__file__ or file.startswith("<frozen importlib")
