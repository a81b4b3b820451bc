"""What is replaced beside the service manager: the clock, and what would only cost time."""

import os
from contextlib import contextmanager
from functools import cache

import pytest

from josh_units.health import self_check
from josh_units.host import clock, settings
from josh_units.install import install

_READERS = ("find_source", "read_host")


def connect(patches, acting):
    """`acting` gives the machine whose turn it is."""
    for owner, name, stand_in in (
        (clock, "now", lambda: acting().now()),
        (clock, "monotonic", lambda: acting().monotonic),
        (clock, "since_boot", lambda: acting().monotonic),
        (clock, "sleep", lambda seconds: acting().sleep(seconds)),
        (install, "verify", lambda *_: []),
        (self_check, "network_path_troubles", lambda *_: []),
        (os, "fsync", lambda _: None),
        *((settings, name, cache(getattr(settings, name))) for name in _READERS),
    ):
        patches.setattr(owner, name, stand_in)


@contextmanager
def installing():
    """Settings are kept from one install to the next, and read afresh during one."""
    with pytest.MonkeyPatch.context() as patches:
        for name in _READERS:
            getattr(settings, name).cache_clear()
            patches.setattr(settings, name, getattr(settings, name).__wrapped__)
        yield
