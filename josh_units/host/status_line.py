"""One line of progress at the foot of a terminal, and nothing at all in a pipe."""

import os
from collections.abc import Callable
from contextlib import suppress

_STDERR = 2


class StatusLine:
    """A line on standard error that each new text overwrites."""

    def __init__(self, write: Callable[[int, bytes], object] = os.write) -> None:
        self._write = write
        self.is_visible = os.isatty(_STDERR) and os.environ.get("TERM") != "dumb"
        self._is_drawn = False

    def show(self, text: str) -> None:
        """Replace the line with this text, cut to the terminal's width."""
        if not self.is_visible:
            return
        with suppress(OSError):  # the terminal has hung up, and the run goes on
            width = (os.get_terminal_size(_STDERR).columns or 80) - 1
            shown = "".join(filter(str.isprintable, text))[:width]
            self._write(_STDERR, f"\r\033[K{shown}".encode())
            self._is_drawn = True

    def clear(self) -> None:
        """Erase the line."""
        if self._is_drawn:
            self._write(_STDERR, b"\r\033[K")
            self._is_drawn = False
