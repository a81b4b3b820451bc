"""A file that has no name and takes no room on a disk."""

import ctypes
import os

_MFD_CLOEXEC = 1


def open_memory_file() -> int:
    """Return the descriptor of a new, empty file in memory.

    It calls the host's C library, since a Python built for an old one has no `os.memfd_create`.
    """
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"josh-units", _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor
