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
_package_paths: list[str] = []


def is_guest_file(file: str) -> bool:
    """Whether the file belongs to this package."""
    return os.path.dirname(file) == os.path.dirname(__file__)


def is_stdlib_file(file: str) -> bool:
    """Whether the file belongs to the standard library."""
    is_beside_os = file.startswith((os.path.dirname(os.__file__) + "/", "<frozen "))
    return is_beside_os and not any(folder in file for folder in _INSTALLED)


def add_application_package(name: str) -> None:
    """Count the package of this module as the application's, even where pip has installed it."""
    package = sys.modules.get(name.partition(".")[0])
    _package_paths.extend(f"{folder}/" for folder in getattr(package, "__path__", ()))
    _package_paths.extend(filter(None, [getattr(package, "__file__", None)]))
    is_application_file.cache_clear()


@lru_cache(maxsize=None)  # noqa: UP033
def is_application_file(file: str) -> bool:
    """Whether the file is the application's own code, and not a library's."""
    # Generated and compiled code has names such as "<string>" and "lxml/etree.pyx".
    if (
        is_stdlib_file(file)
        or is_guest_file(file)
        or not (os.path.isabs(file) or file.endswith(".py"))
    ):
        return False
    return file.startswith(tuple(_package_paths)) or not any(
        folder in file for folder in _INSTALLED
    )


def has_application_frame(error: BaseException) -> bool:
    """Whether the exception has passed through the application's own code."""
    frames = traceback.walk_tb(error.__traceback__)
    return any(is_application_file(frame.f_code.co_filename) for frame, _ in frames)


def files_of(frame: FrameType | None) -> list[str]:
    """Return the file of this frame, and those of its callers."""
    return [caller.f_code.co_filename for caller, _ in traceback.walk_stack(frame)] if frame else []


def thread_stacks() -> dict[threading.Thread, list[str]]:
    """Return the files on the stack of each thread that runs Python code, but the main one."""
    threads = [thread for thread in threading.enumerate() if thread is not threading.main_thread()]
    frames = sys._current_frames() if threads else {}
    stacks = {thread: files_of(frames.pop(thread.ident or 0, None)) for thread in threads}
    frames.clear()  # it holds this very frame, and the cycle would keep the callers' objects alive
    return {thread: files for thread, files in stacks.items() if files}


def last_line(error: BaseException, clean: Callable[[str], str]) -> str:
    """Return an exception's type and message, masked and shortened."""
    return clean(f"{type(error).__name__}: {error}")[:400]


def print_traceback(error: BaseException) -> None:
    """Print it with the application's frames alone."""
    whole = traceback.TracebackException.from_exception(error)
    parts = [whole]
    for part in parts:
        files = [frame.filename for frame in part.stack]
        # The event loop's frames lie between our first and our last.
        ours = [index for index, file in enumerate(files) if is_guest_file(file)]
        first = next((index for index, file in enumerate(files) if is_application_file(file)), None)
        before = [index for index in ours if first is None or index < first]
        theirs = part.stack[before[-1] + 1 :] if before else part.stack
        theirs = [frame for frame in theirs if not is_guest_file(frame.filename)]
        part.stack[:] = [frame for frame in theirs if not is_importlib(frame.filename)]
        linked = [part.__cause__, part.__context__, *(getattr(part, "exceptions", None) or ())]
        parts += filter(None, linked)
    print("".join(whole.format()), end="", file=sys.stderr)


def is_importlib(file: str) -> bool:
    """Whether the file belongs to Python's import machinery."""
    return file == importlib.__file__ or file.startswith("<frozen importlib")
