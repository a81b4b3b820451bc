"""Following a run that was started by hand: showing its output, and passing Ctrl-C on."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from josh_units.host import clock, journalctl
from josh_units.host.scope import Scope
from josh_units.host.status_line import StatusLine
from josh_units.model import paths
from josh_units.text.times import duration_text
from josh_units.text.wording import printable_lines


@dataclass(frozen=True)
class Output:
    """The descriptors to which the job's and the runner's output go. None shows nothing."""

    job: int | None = 1
    runner: int | None = 2


SILENT = Output(None, None)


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


class Follower:
    """Shows a unit's journal. It polls, since `journalctl -f` cannot say when it has shown all."""

    def __init__(
        self, scope: Scope, unit: str, output: Output, since: float, *, shows_status: bool = True
    ) -> None:
        self._systemctl, self._field = scope.manager.systemctl, scope.journal_unit_field
        self._unit, self._output, self._shows_status = unit, output, shows_status
        self._began, self._position = since, f"--since=@{since:.6f}"
        self._of_unit = [f"_SYSTEMD_{self._field}={unit}"]
        if scope.user:  # whose runner names its unit itself, for lines that outlive it
            tag = paths.log_name(paths.source_of_unit(unit) or "")
            self._of_unit += ["+", f"{self._field}={unit}", f"SYSLOG_IDENTIFIER={tag}"]
        self._line = StatusLine()
        self._has_shown = False

    def catch_up(self) -> None:
        """Show the entries that are new, and the unit's status line."""
        if self._output.runner is None:
            return
        self._show_entries(*self._of_unit)
        if self._shows_status and self._line.is_visible:
            status = self._systemctl.show(self._unit, "StatusText").get("StatusText") or "Starting"
            self._line.show(f"[{duration_text(clock.now() - self._began)}] {status}")

    def finish(self, start_error: bytes | None) -> None:
        """Show the rest. `start_error` is what systemctl said, if the unit could not start."""
        if self._output.runner is None:
            return
        journalctl.wait_until_written()
        self._show_entries(*self._of_unit)
        self._line.clear()
        if start_error is not None and not self._has_shown:
            self._show_entries(f"{self._field}={self._unit}", "--priority=warning")
            if not self._has_shown:
                self._write(self._output.runner, start_error)

    def _show_entries(self, *matches: str) -> None:
        for entry in journalctl.entries([*self._systemctl.options, self._position, *matches]):
            self._position = f"--after-cursor={entry.cursor}"
            descriptor = self._output.job if entry.is_from_job else self._output.runner
            # A job can also write to the journal by itself, past the runner's cleaning.
            line = printable_lines(entry.message.decode(errors="replace"))
            self._write(descriptor, f"{line}\n".encode())

    def _write(self, descriptor: int | None, data: bytes) -> None:
        self._has_shown = True
        self._line.clear()
        with suppress(BrokenPipeError):
            while descriptor and data:
                data = data[os.write(descriptor, data) :]
