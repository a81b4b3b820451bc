"""Passing Ctrl-C on to a run, and staying to see it end."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def forwarded_signals(send: Callable[[int], object]) -> Iterator[None]:
    """Pass INT and TERM to `send`. A hang-up is not, so a run outlives a dropped connection."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = {
        number: signal.signal(number, lambda received, _: send(received))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
