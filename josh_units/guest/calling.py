"""Taking what a class's methods return, whether they are plain or async."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any, AsyncIterator


async def resolve(value: Any) -> Any:
    while inspect.isawaitable(value):  # an async method may return another's call unawaited
        value = await value
    return value


def is_single(value: Any) -> bool:
    """Whether iterating would take one thing apart, into its letters, keys or fields."""
    is_named_tuple = isinstance(value, tuple) and hasattr(value, "_fields")
    return is_named_tuple or isinstance(value, (str, bytes, bytearray, Mapping))


def check_many(method: str, value: Any, noun: str) -> None:
    kind = type(value).__name__
    if is_single(value):
        raise TypeError(f"{method} returned one {kind}; write `yield {noun}` or `return [{noun}]`")
    if kind == "DataFrame":
        raise TypeError(
            f"{method} returned a DataFrame, which yields columns; return a list of its rows"
        )


async def iterate(values: Any) -> AsyncIterator[Any]:
    if hasattr(values, "__aiter__"):
        async for value in values:
            yield value
    elif values is not None:
        for value in values:
            yield value


def run_without_loop(coroutine: Any) -> bool:
    """Run plain code with no event loop, so that it may start one of its own."""
    try:
        coroutine.send(None)
    except StopIteration as finished:
        return bool(finished.value)
    raise TypeError("a method returned an awaitable; declare it with `async def`")


def is_async(method: Any) -> bool:
    return inspect.iscoroutinefunction(method) or inspect.isasyncgenfunction(method)
