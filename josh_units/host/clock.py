"""The one clock. Call it as `clock.now()`, so that a test can replace these functions.

The database's views and triggers follow it too; see `sql/sqlite.py`.
"""

import time


def now() -> float:
    """The Unix time."""
    return time.time()


def monotonic() -> float:
    """Seconds for measuring a wait, which setting the clock does not disturb."""
    return time.monotonic()


def sleep(seconds: float) -> None:
    time.sleep(seconds)


def since_boot() -> float:
    """Like `monotonic`, but it goes on while the host is suspended."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)
