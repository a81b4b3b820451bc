"""The one clock. Call it as `clock.now()`, so that a test can replace these functions.

The database's views and triggers follow it too; see `sql/sqlite.py`.
"""

import time

from josh_units.host.linux import CLOCK_BOOTTIME


def now() -> float:
    """Return the Unix time."""
    return time.time()


def monotonic() -> float:
    """Return seconds for measuring a wait, which setting the clock does not disturb."""
    return time.monotonic()


def sleep(seconds: float) -> None:
    """Wait for that many seconds."""
    time.sleep(seconds)


def since_boot() -> float:
    """Return seconds like those of `monotonic`, which go on while the host is suspended."""
    return time.clock_gettime(CLOCK_BOOTTIME)
