"""The threads, futures and tasks that a class leaves running, and the wait for their end.

Checkpoints wait while any of the application's is alive. The run waits for the application's
threads that are no daemons, for its executors and for the tasks that `load` has started. All else
gets a grace period, and so does everything once the run has failed.
"""

from __future__ import annotations

import atexit
import signal
import sys
import threading
import time
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any, Callable, Iterator
from weakref import WeakSet

from . import uncaught
from .futures import Futures
from .tracebacks import (
    files_of,
    has_application_frame,
    is_applications,
    is_ours,
    last_line,
    print_traceback,
    thread_stacks,
)

_POLL = 0.02
_IN_LOAD = ContextVar("in_load", default=False)


class Background:
    def __init__(self, grace: float, clean: Callable[[str], str]) -> None:
        # Texts, since an exception would keep the application's objects from being finalized.
        self.failure = ""  # the first that nobody caught
        self.noise = ""  # the first that is only a warning
        self.checkpoints_are_safe = True  # whether all the work that failed had held them back
        self.ended: list[str] = []  # the application's work that outlasted the grace period
        self._grace, self._clean = grace, clean
        self._class_ended_at = self._last_awaited_at = 0.0
        self._is_wait_announced = self._is_over = False
        self._futures = Futures(self._note_creation)
        self._of_load: WeakSet[Any] = WeakSet()  # the threads, futures and tasks that it started
        self._overtaken: WeakSet[threading.Thread] = WeakSet()  # alive when a checkpoint counted

    def watch(self) -> None:
        """Install the hooks. Call this before the application is imported."""
        uncaught.listen(self._note_exception)
        self._futures.watch()

    def watch_loop(self, loop: Any) -> None:
        uncaught.listen_to_loop(loop, self._note_exception)
        self._futures.watch_loop(loop)

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Note what is started within a call of `load`."""
        before, token = set(threading.enumerate()), _IN_LOAD.set(True)
        try:
            yield
        finally:
            _IN_LOAD.reset(token)
            self._of_load.update(set(threading.enumerate()) - before)

    def holds_checkpoints(self) -> bool:
        """Return whether work in the background may still fail to store its records."""
        stacks = {} if self._is_over else thread_stacks()
        # A thread that has not reached its target, or has just raised, may be the application's.
        if any(_is_own(files) or _is_only_threading(files) for files in stacks.values()):
            return True
        if self.failure or (self._futures.unsettled() and not self._is_over):
            return True
        self._overtaken.update(stacks)
        return False

    def wait(self) -> None:
        while self._must_wait(set()):
            time.sleep(_POLL)

    async def wait_in_loop(self) -> None:
        import asyncio

        while self._must_wait(tasks := asyncio.all_tasks() - {asyncio.current_task()}):
            await asyncio.sleep(_POLL)
        self.ended += [_name(task) for task in self._futures.pending() if task in tasks]

    def limit_exit(self, is_complete: bool) -> None:
        """Have Python's wait for its threads, which comes next, end when only others' are left."""

        def on_alarm(_: int, frame: FrameType | None) -> None:
            left = {one: files for one, files in thread_stacks().items() if not one.daemon}
            own = [one for one, files in left.items() if is_complete and _is_own(files)]
            # Any other file on the stack is that of an executor, whose work must finish.
            if not self._has_time_left(own) and left and _is_only_threading(files_of(frame)):
                signal.setitimer(signal.ITIMER_REAL, 0)
                raise SystemExit  # Python then goes on with its exit, as it does after Ctrl-C

        self._start_grace_period()
        atexit.register(signal.setitimer, signal.ITIMER_REAL, 0)  # it runs before the others
        signal.signal(signal.SIGALRM, on_alarm)
        signal.setitimer(signal.ITIMER_REAL, self._grace / 10, self._grace / 10)

    def finish(self) -> None:
        """Give the remaining threads the rest of the grace period. Call this after `atexit`."""
        while thread_stacks() and self._has_time_left([]):
            time.sleep(_POLL)
        for thread, files in thread_stacks().items():
            if _is_own(files) or not thread.daemon:
                print(f"Ending {_name(thread)}, which has outlived the class", file=sys.stderr)
            if _is_own(files):
                self.ended.append(_name(thread))
        self.ended += map(_name, self._futures.pending())
        self._is_over = True

    def note_unretrieved_exceptions(self) -> None:
        for future, error in self._futures.take_failures():
            self._note_failure(_name(future), error)

    def _note_creation(self, future: Any) -> None:
        if _IN_LOAD.get():
            self._of_load.add(future)

    def _note_exception(self, kind: str, error: BaseException) -> None:
        thread = threading.current_thread()
        if kind == uncaught.THREAD:
            self.checkpoints_are_safe &= thread not in self._overtaken
            self._note_failure(_name(thread), error)
        elif kind == uncaught.ATEXIT or has_application_frame(error):
            self.checkpoints_are_safe = False
            self._note_failure(kind, error)
        else:
            self.noise = (
                self.noise or f"{kind} of a library failed: {last_line(error, self._clean)}"
            )
            _print_uncaught(kind, error)

    def _note_failure(self, place: str, error: BaseException) -> None:
        self.failure = self.failure or f"{place} failed: {last_line(error, self._clean)}"
        _print_uncaught(place, error)

    def _must_wait(self, tasks: set[Any]) -> bool:
        """Return whether to put off Python's exit, during which no executor takes new work.

        A thread that `load` did not start may be waiting for that exit, so Python waits for it.
        """
        self._start_grace_period()
        stacks, futures = thread_stacks(), self._futures.pending()
        threads = [one for one, files in stacks.items() if _is_own(files)]
        awaited = [one for one in threads if one in self._of_load and not one.daemon]
        awaited += [one for one in tasks if one in self._of_load]
        awaited += [one for one in futures if not hasattr(one, "get_coro") and one.running()]
        is_any_left = threads or futures or tasks or any(map(_is_only_threading, stacks.values()))
        return bool(is_any_left) and self._has_time_left(awaited)

    def _start_grace_period(self) -> None:
        if not self._class_ended_at:
            self._class_ended_at = self._last_awaited_at = time.monotonic()

    def _has_time_left(self, awaited: list[Any]) -> bool:
        """Return whether the grace period lasts. It begins anew while any work is awaited."""
        now = time.monotonic()
        if awaited and not self.failure:
            self._last_awaited_at = now
            if now > self._class_ended_at + self._grace and not self._is_wait_announced:
                self._is_wait_announced = True
                print(
                    f"The class has finished, and the run waits for {_name(awaited[0])}; "
                    "if that never ends by itself, end it in the last lines of discover",
                    file=sys.stderr,
                )
        return now < self._last_awaited_at + self._grace


def _is_own(files: list[str]) -> bool:
    return any(map(is_applications, files))


def _is_only_threading(files: list[str]) -> bool:
    return bool(files) and all(file == threading.__file__ or is_ours(file) for file in files)


def _name(work: Any) -> str:
    if isinstance(work, threading.Thread):
        return f"the thread {work.name}"
    if hasattr(work, "get_coro"):
        return f"the task {getattr(work.get_coro(), '__qualname__', work.get_name())}"
    return "a Future"


def _print_uncaught(place: str, error: BaseException) -> None:
    print(f"Nothing caught an exception in {place}:", file=sys.stderr)
    print_traceback(error)
