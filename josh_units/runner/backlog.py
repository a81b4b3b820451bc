"""Writing to stdout and stderr without ever waiting for their reader."""

import os
import select
from collections import deque
from contextlib import suppress
from functools import cache

_FULL_BYTES = 1 << 20


class Backlog:
    """What the readers have not taken yet, in the order in which it was written."""

    def __init__(self) -> None:
        self._pieces: deque[tuple[int, bytes]] = deque()
        self._size = 0

    @property
    def is_full(self) -> bool:
        return self._size >= _FULL_BYTES

    @property
    def blocked_on(self) -> int | None:
        """The descriptor that must take more before anything moves, or None if all is written."""
        return self._pieces[0][0] if self._pieces else None

    def write(self, descriptor: int, data: bytes) -> None:
        # O_NONBLOCK would change the stream for all who share it. But a pipe or socket that is
        # ready takes PIPE_BUF bytes without blocking.
        for start in range(0, len(data), select.PIPE_BUF):
            piece = data[start : start + select.PIPE_BUF]
            self._pieces.append((_own_if_terminal(descriptor), piece))
        self._size += len(data)
        self.flush()

    def flush(self) -> None:
        """Write as much as the readers take at once."""
        while self._pieces:
            descriptor, piece = self._pieces[0]
            try:
                if not select.select([], [descriptor], [], 0)[1]:
                    return
                written = os.write(descriptor, piece)
            except BlockingIOError:
                return
            except OSError:
                written = len(piece)  # a reader that has gone must not cost the run its record
            self._size -= written
            self._pieces.popleft()
            if written < len(piece):
                self._pieces.appendleft((descriptor, piece[written:]))


@cache
def _own_if_terminal(descriptor: int) -> int:
    """Open a terminal anew, since one that is ready may have room for only a few bytes."""
    if os.isatty(descriptor):
        with suppress(OSError):
            return os.open(f"/proc/self/fd/{descriptor}", os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)
    return descriptor
