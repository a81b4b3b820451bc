"""Taking what a class's methods return, whether they are plain or async."""

from __future__ import annotations

import inspect
import numbers
import threading
from collections.abc import Mapping
from typing import Any, AsyncIterator, Callable, Iterator

from .tracebacks import is_standard, thread_stacks


async def resolve(value: Any) -> Any:
    while inspect.isawaitable(value):  # an async method may return another's call unawaited
        value = await value
    return value


def is_single(value: Any) -> bool:
    """Whether iterating would take one thing apart, into its letters, keys or fields."""
    is_named_tuple = isinstance(value, tuple) and hasattr(value, "_fields")
    return is_named_tuple or isinstance(value, (str, bytes, bytearray, Mapping))


def check_many(name: str, value: Any, noun: str) -> None:
    kind = type(value).__name__
    if value is None:
        raise TypeError(
            f"{name} returned None, as if it lacked a `return` or a `yield`; "
            "where there is nothing, write `return []`"
        )
    if is_single(value):
        keys = ", or `return list(the_dict)` for its keys" if isinstance(value, Mapping) else ""
        raise TypeError(
            f"{name} returned one {kind}; write `yield {noun}` or `return [{noun}]`{keys}"
        )
    if kind == "DataFrame":
        raise TypeError(
            f"{name} returned a DataFrame, which yields columns; return a list of its rows"
        )


async def iterate(name: str, values: Any) -> AsyncIterator[Any]:
    if hasattr(values, "__aiter__"):
        async for value in values:
            yield value
    else:
        for value in _all_of(name, values) if inspect.isgenerator(values) else values:
            yield value


def _all_of(name: str, generator: Any) -> Iterator[Any]:
    lost = yield from generator
    if inspect.isgenerator(lost) or (isinstance(lost, list) and lost):
        raise TypeError(
            f"{name} has a `yield`, so Python drops what it returns; write `yield from` for that"
        )


async def count_loaded(result: Any, given: int, has_loop: bool) -> int:
    """Wait for any work that `load` has returned, and give how many records it has loaded."""
    result = await resolve(result)
    is_generator = inspect.isgenerator(result) and not _waiter(result)
    if is_generator or inspect.isasyncgen(result) or isinstance(result, map):
        raise TypeError(
            "load is a generator or returned one, so its work never ran; "
            "save the records in a plain loop, with no `yield`"
        )
    if isinstance(result, (list, tuple, set)):
        for item in list(result):
            if inspect.isawaitable(item) or _waiter(item):
                await count_loaded(item, given, has_loop)
        return given
    if wait := _waiter(result):
        if has_loop:  # the work may need the loop
            import asyncio

            outcome = await asyncio.get_running_loop().run_in_executor(None, wait)
        else:
            outcome = wait()
        return given if outcome is result else await count_loaded(outcome, given, has_loop)
    if type(result).__name__ in ("bool", "bool_"):  # NumPy's too
        if result:
            return given
        raise ValueError("load returned False; if it has not failed, return a count or None")
    if not isinstance(result, numbers.Integral):
        return given
    if result < 0:
        raise ValueError(f"load returned {result}; if it has not failed, return a count or None")
    return int(result)


def _waiter(work: Any) -> Callable[[], Any] | None:
    """Return what waits for this work and raises if it has failed, or None if it is no work."""

    def has(*methods: str) -> bool:
        return all(callable(getattr(type(work), method, None)) for method in methods)

    def check_exit(wait: Callable[[], Any], attribute: str) -> None:
        wait()
        if code := getattr(work, attribute):
            raise ChildProcessError(f"the process that load returned ended with status {code}")

    if inspect.isgenerator(work) and is_standard(work.gi_code.co_filename):
        return lambda: list(work)  # what an executor's `map` gives, or a pool's `imap` in chunks
    if type(work).__module__ == "multiprocessing.pool" and has("__next__"):
        return lambda: _drain_imap(work)
    if has("done", "result"):  # a Future, or a job of a client that imitates one
        return work.result  # type: ignore[no-any-return]
    if has("successful", "get"):  # what a pool of `multiprocessing` gives
        return work.get  # type: ignore[no-any-return]
    if isinstance(work, threading.Thread):
        return work.join
    if has("join", "terminate", "is_alive"):
        return lambda: check_exit(work.join, "exitcode")
    if has("wait", "poll", "communicate"):
        return lambda: check_exit(work.wait, "returncode")
    return work.check_returncode if has("check_returncode") else None


def _drain_imap(results: Any) -> None:
    """Take all results of a pool's `imap`, which never come if the pool has been terminated."""
    import multiprocessing.pool

    while True:
        is_served = any(multiprocessing.pool.__file__ in one for one in thread_stacks().values())
        try:
            results.next(timeout=1)
        except StopIteration:
            return
        except multiprocessing.TimeoutError as error:
            if error.args or error.__cause__:  # a worker has raised it
                raise
            if not is_served:
                raise RuntimeError(
                    "load returned the results of a pool that it had ended; "
                    "take them inside its `with` block"
                ) from None


def run_without_loop(coroutine: Any) -> None:
    """Run plain code with no event loop, so that it may start one of its own."""
    try:
        coroutine.send(None)
    except StopIteration:
        return
    raise TypeError("a method returned an awaitable; declare it with `async def`")


def is_async(method: Any) -> bool:
    return inspect.iscoroutinefunction(method) or inspect.isasyncgenfunction(method)
