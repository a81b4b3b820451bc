"""One reading for all the requests that were waiting for it."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Shared(Generic[T]):
    """Makes one value for all waiting callers, and never one that was begun before a call."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._lock = threading.Lock()
        self._begun = 0
        self._latest: tuple[int, T] | None = None

    def get(self) -> T:
        begun_before = self._begun
        with self._lock:
            if self._latest is None or self._latest[0] <= begun_before:
                self._begun += 1
                self._latest = (self._begun, self._make())
            return self._latest[1]
