"""Showing a unit's output, and on a terminal its progress, while it runs."""

import os
from contextlib import suppress

from josh_units.launch.output import Output
from josh_units.system import clock, journalctl, systemctl
from josh_units.system.status_line import StatusLine
from josh_units.text.times import duration_text


class Follower:
    """Polls the journal from a cursor, since `journalctl -f` cannot say when it has shown all."""

    def __init__(self, unit: str, output: Output, *, shows_status: bool = True) -> None:
        self._unit, self._output, self._shows_status = unit, output, shows_status
        self._began = clock.now()
        self._position = f"--since=@{int(self._began) - 1}"
        self._line = StatusLine()
        self._has_shown = False

    def catch_up(self) -> None:
        if self._output.runner is None:
            return
        self._show_entries(f"_SYSTEMD_UNIT={self._unit}")
        if self._shows_status and self._line.is_visible:
            status = systemctl.show(self._unit, "StatusText").get("StatusText") or "Starting"
            self._line.show(f"[{duration_text(clock.now() - self._began)}] {status}")

    def finish(self, complaint: bytes | None) -> None:
        """Show the rest. `complaint` is what systemctl said, if the unit could not start."""
        if self._output.runner is None:
            return
        journalctl.wait_until_written()
        self._show_entries(f"_SYSTEMD_UNIT={self._unit}")
        self._line.clear()
        if complaint is not None and not self._has_shown:
            self._show_entries(f"UNIT={self._unit}", "--priority=warning")
            if not self._has_shown:
                self._write(self._output.runner, complaint)

    def _show_entries(self, *matches: str) -> None:
        for entry in journalctl.entries([self._position, *matches]):
            self._position = f"--after-cursor={entry.cursor}"
            descriptor = self._output.job if entry.is_from_job else self._output.runner
            self._write(descriptor, entry.message + b"\n")

    def _write(self, descriptor: int | None, data: bytes) -> None:
        self._has_shown = True
        self._line.clear()
        with suppress(BrokenPipeError):
            while descriptor and data:
                data = data[os.write(descriptor, data) :]
