"""Signals as something to wait on. TERM asks for a gentle end; INT and HUP for one at once."""

import os
import select
import signal

from josh_units.host import clock

_LONGEST_WAIT = 3600


class Signals:
    """Catches TERM, INT, HUP and CHLD, so that a wait on descriptors also ends at a signal."""

    def __init__(self) -> None:
        self.shutdown_at: float | None = None
        self.stop_at: float | None = None
        self._wakeups, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGCHLD):
            is_under_nohup = number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN
            if not is_under_nohup:
                signal.signal(number, self._note)

    @property
    def asked_to_end(self) -> bool:
        return self.shutdown_at is not None or self.stop_at is not None

    def wait(self, until: float, descriptors: list[int], writer: int | None = None) -> list[int]:
        """Wait for that monotonic time, a signal, input, or room to write to `writer`.

        Return the descriptors with input.
        """
        seconds = min(max(until - clock.monotonic(), 0), _LONGEST_WAIT)
        writers = [] if writer is None else [writer]
        ready = select.select([self._wakeups, *descriptors], writers, [], seconds)[0]
        if self._wakeups in ready:
            os.read(self._wakeups, 4096)
        return [descriptor for descriptor in descriptors if descriptor in ready]

    def sleep(self, seconds: float) -> bool:
        """Sleep that long, and return False if a signal cut it short."""
        until = clock.monotonic() + seconds
        while not self.asked_to_end and clock.monotonic() < until:
            self.wait(until, [])
        return not self.asked_to_end

    def _note(self, number: int, _frame: object) -> None:
        if number == signal.SIGTERM:
            self.shutdown_at = self.shutdown_at or clock.monotonic()
        elif number != signal.SIGCHLD:
            self.stop_at = self.stop_at or clock.monotonic()
