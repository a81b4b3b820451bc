"""The application's futures and tasks: which are pending, and whose exception nobody retrieved.

Python has no hook for a `concurrent.futures.Future`, so that class is wrapped. Nothing else in the
application's interpreter is. Tasks come from the event loop's task factory.
"""

from __future__ import annotations

import functools
import inspect
from concurrent.futures import Future
from typing import Any, Callable, Iterator

from .tracebacks import is_applications, is_standard


class Futures:
    def __init__(self, on_creation: Callable[[Any], None]) -> None:
        self._on_creation = on_creation
        # Each that is pending or has failed unnoticed, with how to get its exception unnoticed.
        self._unsettled: dict[Any, Callable[[Any], BaseException | None]] = {}

    def watch(self) -> None:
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
    while frame and is_standard(frame.f_code.co_filename):
        frame = frame.f_back
    if frame is None or (must_be_indirect and frame is first):
        return False
    return is_applications(frame.f_code.co_filename)
