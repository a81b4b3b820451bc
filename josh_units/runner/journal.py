"""The runner's output to the journal and `systemctl status`, or to a terminal."""

import math
import os
import select
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache

from josh_units.host import clock, journald
from josh_units.host.status_line import StatusLine
from josh_units.model.start import Skip
from josh_units.runner.signals import Signals
from josh_units.text.times import to_utc_text

ERROR, WARNING, NOTICE = 3, 4, 5

_STDOUT, _STDERR = 1, 2
_STATUS_INTERVAL = 0.2
_JOURNALD_TIMEOUT = 10
_TIMEOUT_WHEN_STOPPED = 1
_FULL_BYTES = 1 << 20


class Journal:
    """The runner's output: its own messages, the job's output and the unit's status."""

    def __init__(self) -> None:
        self.is_journald = journald.is_stream(_STDERR)
        self.backlog = Backlog()
        self._relays_to_journald = journald.is_stream(_STDOUT)
        self._line = StatusLine(self.backlog.write)
        self._is_mid_line = False
        self._held_status: str | None = None
        self._status_due = clock.monotonic() + _STATUS_INTERVAL
        self._native: tuple[int, journald.Entries] | None = None

    def send_as(self, entries: journald.Entries) -> None:
        """Send such entries in place of lines, if all output goes to the journal."""
        if self.is_journald and self._relays_to_journald and (socket := journald.connect()):
            os.set_blocking(socket, False)
            self._native = socket, entries

    def log(self, text: str, level: int = NOTICE) -> None:
        """Log a message to stderr, at this syslog level."""
        prefix = f"<{level}>" if self.is_journald and not self._native else ""
        # The text may quote a job, and journald would end a line at a NUL.
        lines = "".join(f"{prefix}{line}\n" for line in text.replace("\0", " ").splitlines())
        self._end_line()
        self._write(_STDERR, lines.encode(errors="replace"), level)

    def log_skipped(self, skips: Iterable[Skip]) -> None:
        """Log each skipped tick, as a warning unless it was intended."""
        for skip in skips:
            which = f"the tick of {to_utc_text(skip.first)}"
            if skip.ticks > 1:
                first, last = to_utc_text(skip.first), to_utc_text(skip.last)
                which = f"{skip.ticks} ticks from {first} to {last}"
            if not skip.ticks:
                which, _, detail = str(skip.detail).partition("; ")
                skip = skip._replace(detail=detail)
            is_meant = skip.reason in ("paused", "condition") and not skip.warning
            level = NOTICE if is_meant else WARNING
            self.log(f"Skipped {which}: {skip.in_words}", level)

    def relay(self, output: bytes) -> None:
        """Pass the job's output on to stdout."""
        if self._relays_to_journald and not self._native:
            output = _with_priorities(output, self._is_mid_line)
        self._write(_STDOUT, output)
        self._is_mid_line = not output.endswith((b"\n", b"\0"))

    def status(self, text: str, *, at_once: bool = False) -> None:
        """Set the text that `systemctl status` or the terminal's status line shows."""
        self._held_status = text
        if at_once:
            self._status_due = 0
        self.flush_status()

    def set_watchdog(self, seconds: float) -> None:
        """Have systemd kill the unit that long from now. 0 calls that off."""
        _notifier()(f"WATCHDOG_USEC={int(seconds * 1e6)}")

    def flush_status(self) -> float | None:
        """Send the newest status, a few times a second at most. Return when to call again."""
        now = clock.monotonic()
        if self._held_status is None:
            return None
        if now < self._status_due:
            return self._status_due
        # sdnotify drops a message that is not Latin-1, and systemd one that is not UTF-8.
        text = " ".join(self._held_status.split()).encode("ascii", "replace").decode()
        _notifier()(f"STATUS={text}")
        if not self._is_mid_line and self.backlog.blocked_on is None:
            self._line.show(text)
        self._held_status, self._status_due = None, now + _STATUS_INTERVAL
        return None

    def finish(self, signals: Signals) -> None:
        """Wait for a slow reader to take the last output, once all else is done.

        A pager may take as long as it likes, but a unit that stayed would hold back its timer.
        """
        if self.backlog.blocked_on is None:
            return
        limit = clock.monotonic() + (_JOURNALD_TIMEOUT if self.is_journald else math.inf)
        while self.backlog.blocked_on is not None and clock.monotonic() < limit:
            if signals.asked_to_end:
                limit = min(limit, clock.monotonic() + _TIMEOUT_WHEN_STOPPED)
            signals.wait(limit, [], self.backlog.blocked_on)
            self.backlog.flush()

    def _end_line(self) -> None:
        if self._is_mid_line:
            self._write(_STDERR, b"\n")
        self._is_mid_line = False

    def _write(self, descriptor: int, data: bytes, level: int = journald.INFO) -> None:
        if self._native:
            socket, entries = self._native
            self.backlog.send(socket, entries.of(data, level))
        else:
            self._line.clear()
            self.backlog.write(descriptor, data)


def _with_priorities(output: bytes, is_mid_line: bool) -> bytes:
    """Put the usual priority before each line that begins with `<`.

    journald would take a job's own `<3>` for one, and drop it. It also ends a line at a NUL.
    """
    output = output.replace(b"\n<", b"\n<6><").replace(b"\0<", b"\0<6><")
    return b"<6>" + output if output.startswith(b"<") and not is_mid_line else output


@cache
def _notifier() -> Callable[[str], None]:
    """Return the function that tells systemd a status.

    A run that is over at once never imports it.
    """
    import sdnotify

    notify: Callable[[str], None] = sdnotify.SystemdNotifier().notify
    return notify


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
        """Queue the data, and write as much as can be written without blocking."""
        # O_NONBLOCK would change the stream for all who share it. But a pipe or socket that is
        # ready takes PIPE_BUF bytes without blocking.
        pieces = (data[at : at + select.PIPE_BUF] for at in range(0, len(data), select.PIPE_BUF))
        self.send(_own_if_terminal(descriptor), pieces)

    def send(self, descriptor: int, pieces: Iterable[bytes]) -> None:
        """Queue pieces that each take one write, and write as many as can be without blocking."""
        for piece in pieces:
            self._pieces.append((descriptor, piece))
            self._size += len(piece)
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
