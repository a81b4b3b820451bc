"""The threads, futures and tasks that a class leaves running, and the wait for their end.

Checkpoints wait while any of the application's is alive. The run waits for the application's
threads that are no daemons, for its executors and for the tasks that `load` has started. All else
gets a grace period, and so does everything once the run has failed.
"""

from __future__ import annotations

import atexit
import functools
import inspect
import logging
import signal
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any, Callable, Iterator
from weakref import WeakSet

from .tracebacks import (
    files_of,
    has_application_frame,
    is_application_file,
    is_guest_file,
    is_stdlib_file,
    last_line,
    print_traceback,
    thread_stacks,
)


class Futures:
    """Tracks the futures and tasks that are pending, or whose exception nobody has retrieved.

    Python has no hook for a `concurrent.futures.Future`, so that class is wrapped. Nothing else in
    the application's interpreter is. Tasks come from the event loop's task factory.
    """

    def __init__(self, on_creation: Callable[[Any], None]) -> None:
        self._on_creation = on_creation
        # Each that is pending or has failed unnoticed, with how to get its exception unnoticed.
        self._unsettled: dict[Any, Callable[[Any], BaseException | None]] = {}

    def watch(self) -> None:
        """Wrap `concurrent.futures.Future`, so that the application's are tracked."""
        kind: Any = Future
        create, exception_of = kind.__init__, kind.exception

        @functools.wraps(create)
        def create_and_follow(future: Any) -> None:
            create(future)
            # One that the application makes by hand stands for no work, and may never be done.
            if _is_for_application(must_be_indirect=True):
                self._follow(future, exception_of)

        kind.__init__ = create_and_follow
        for name in ("result", "exception", "cancel"):  # an executor's `map` cancels what is left
            setattr(kind, name, self._noting(getattr(kind, name)))

    def watch_loop(self, loop: Any) -> None:
        """Set the loop's task factory, so that the application's tasks are tracked."""
        import asyncio

        class Task(asyncio.Task):  # type: ignore[type-arg]
            """asyncio itself tells of a lost exception only when the task is freed."""

            result = self._noting(asyncio.Task.result)
            exception = self._noting(asyncio.Task.exception)
            __await__ = self._noting(asyncio.Task.__await__)

        def create_task(loop: Any, coroutine: Any, **keywords: Any) -> Any:
            if not _is_for_application(must_be_indirect=False):
                return asyncio.Task(coroutine, loop=loop, **keywords)
            return self._follow(Task(coroutine, loop=loop, **keywords), asyncio.Task.exception)

        loop.set_task_factory(create_task)

    def unsettled(self) -> bool:
        """Return whether any is pending, or has an exception that nobody has retrieved."""
        return not all(map(self._drop_if_settled, self._unsettled.copy()))

    def pending(self) -> list[Any]:
        """Return those that are not done."""
        return [future for future in self._unsettled.copy() if not future.done()]

    def take_failures(self) -> Iterator[tuple[Any, BaseException]]:
        """Yield and forget each that has an exception which nobody has retrieved."""
        for future in self._unsettled.copy():
            if future.done() and (error := self._lost_exception(future)):
                self._unsettled.pop(future, None)
                yield future, error

    def _follow(self, future: Any, exception_of: Callable[[Any], BaseException | None]) -> Any:
        self._unsettled[future] = exception_of
        self._on_creation(future)
        future.add_done_callback(self._drop_if_settled)
        return future

    def _noting(self, method: Any) -> Any:
        """Wrap a method by which its caller takes the future's outcome upon itself."""

        @functools.wraps(method)
        def retrieve(future: Any, *args: Any, **keywords: Any) -> Any:
            self._unsettled.pop(future, None)
            return method(future, *args, **keywords)

        return retrieve

    def _drop_if_settled(self, future: Any) -> bool:
        if is_settled := future.done() and not self._lost_exception(future):
            self._unsettled.pop(future, None)
        return bool(is_settled)

    def _lost_exception(self, future: Any) -> BaseException | None:
        exception_of = self._unsettled.get(future)
        return exception_of(future) if exception_of and not future.cancelled() else None


def _is_for_application(*, must_be_indirect: bool) -> bool:
    """Return whether the caller was called by the application, through the standard library."""
    frame: Any = inspect.currentframe()
    frame = first = frame.f_back.f_back
    while frame and is_stdlib_file(frame.f_code.co_filename):
        frame = frame.f_back
    if frame is None or (must_be_indirect and frame is first):
        return False
    return is_application_file(frame.f_code.co_filename)


# It is called in the thread that has failed, with one of the places below and the exception.
Listener = Callable[[str, BaseException], None]

THREAD = "a thread"
ATEXIT = "an atexit function"
FINALIZER = "a finalizer"
CALLBACK = "a task or a callback"

_LOST_IN_A_LOG = ("never retrieved", "Exception in callback", "exception calling callback")


def listen(listener: Listener) -> None:
    """Pass each exception that Python would only print, as in a thread, to the listener."""

    def report(place: str, error: BaseException | None) -> None:
        if error is not None and (not isinstance(error, SystemExit) or error.code):
            listener(place, error)

    def on_unraisable(event: Any) -> None:
        report(ATEXIT if "atexit" in (event.err_msg or "") else FINALIZER, event.exc_value)

    def on_log(record: logging.LogRecord) -> bool:
        error = record.exc_info[1] if record.exc_info else None
        if error is None or not any(words in str(record.msg) for words in _LOST_IN_A_LOG):
            return True
        report(CALLBACK, error)
        return False

    threading.excepthook = lambda event: report(THREAD, event.exc_value)
    sys.unraisablehook = on_unraisable
    sys.excepthook = lambda _, error, __: report(FINALIZER, error)  # `weakref.finalize` calls it
    for name in ("asyncio", "concurrent.futures"):
        logging.getLogger(name).addFilter(on_log)


def listen_to_loop(loop: Any, listener: Listener) -> None:
    """Pass on an event loop's exceptions directly, since its logger may be turned off."""

    def on_error(loop: Any, event: dict[str, Any]) -> None:
        if event.get("exception") and event.keys() & {"future", "task", "handle"}:
            listener(CALLBACK, event["exception"])
        else:
            loop.default_exception_handler(event)

    loop.set_exception_handler(on_error)


_POLL = 0.02
_IN_LOAD = ContextVar("in_load", default=False)


class Background:
    """Tracks the application's threads, futures and tasks, and their uncaught exceptions."""

    def __init__(self, grace: float, clean: Callable[[str], str]) -> None:
        # Texts, since an exception would keep the application's objects from being finalized.
        self.failure = ""  # the first that nobody caught
        self.library_warning = ""  # the first that is only a warning
        self.checkpoints_are_safe = True  # whether all the work that failed had held them back
        self.ended: list[str] = []  # the application's work that outlasted the grace period
        self._grace, self._clean = grace, clean
        self._class_ended_at = self._last_awaited_at = 0.0
        self._is_wait_announced = self._is_over = False
        self._futures = Futures(self._note_creation)
        self._started_by_load: WeakSet[Any] = (
            WeakSet()
        )  # the threads, futures and tasks that it started
        self._alive_at_checkpoint: WeakSet[threading.Thread] = (
            WeakSet()
        )  # alive when a checkpoint counted

    def watch(self) -> None:
        """Install the hooks. Call this before the application is imported."""
        listen(self._note_exception)
        self._futures.watch()

    def watch_loop(self, loop: Any) -> None:
        """Install the hooks on an event loop."""
        listen_to_loop(loop, self._note_exception)
        self._futures.watch_loop(loop)

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Note what is started within a call of `load`."""
        before, token = set(threading.enumerate()), _IN_LOAD.set(True)
        try:
            yield
        finally:
            _IN_LOAD.reset(token)
            self._started_by_load.update(set(threading.enumerate()) - before)

    def holds_checkpoints(self) -> bool:
        """Return whether work in the background may still fail to store its records."""
        stacks = {} if self._is_over else thread_stacks()
        # A thread that has not reached its target, or has just raised, may be the application's.
        if any(_is_own(files) or _is_only_threading(files) for files in stacks.values()):
            return True
        if self.failure or (self._futures.unsettled() and not self._is_over):
            return True
        self._alive_at_checkpoint.update(stacks)
        return False

    def wait(self) -> None:
        """Block until the background work has ended, or its grace period has."""
        while self._must_wait(set()):
            time.sleep(_POLL)

    async def wait_in_loop(self) -> None:
        """Wait as `wait` does, while the event loop's tasks go on."""
        import asyncio

        while self._must_wait(tasks := asyncio.all_tasks() - {asyncio.current_task()}):
            await asyncio.sleep(_POLL)
        self.ended += [_name(task) for task in self._futures.pending() if task in tasks]

    def limit_exit(self, is_complete: bool) -> None:
        """Have Python's wait for its threads, which comes next, end when only others' are left."""

        def on_alarm(_: int, frame: FrameType | None) -> None:
            left = {thread: files for thread, files in thread_stacks().items() if not thread.daemon}
            own = [thread for thread, files in left.items() if is_complete and _is_own(files)]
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
        """Record as a failure each future's exception that nobody has retrieved."""
        for future, error in self._futures.take_failures():
            self._note_failure(_name(future), error)

    def _note_creation(self, future: Any) -> None:
        if _IN_LOAD.get():
            self._started_by_load.add(future)

    def _note_exception(self, kind: str, error: BaseException) -> None:
        thread = threading.current_thread()
        if kind == THREAD:
            self.checkpoints_are_safe &= thread not in self._alive_at_checkpoint
            self._note_failure(_name(thread), error)
        elif kind == ATEXIT or has_application_frame(error):
            self.checkpoints_are_safe = False
            self._note_failure(kind, error)
        else:
            self.library_warning = (
                self.library_warning
                or f"{kind} of a library failed: {last_line(error, self._clean)}"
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
        threads = [work for work, files in stacks.items() if _is_own(files)]
        awaited = [work for work in threads if work in self._started_by_load and not work.daemon]
        awaited += [work for work in tasks if work in self._started_by_load]
        awaited += [work for work in futures if not hasattr(work, "get_coro") and work.running()]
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
    return any(map(is_application_file, files))


def _is_only_threading(files: list[str]) -> bool:
    return bool(files) and all(file == threading.__file__ or is_guest_file(file) for file in files)


def _name(work: Any) -> str:
    if isinstance(work, threading.Thread):
        return f"the thread {work.name}"
    if hasattr(work, "get_coro"):
        return f"the task {getattr(work.get_coro(), '__qualname__', work.get_name())}"
    return "a Future"


def _print_uncaught(place: str, error: BaseException) -> None:
    print(f"Nothing caught an exception in {place}:", file=sys.stderr)
    print_traceback(error)
