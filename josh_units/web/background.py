"""Under `--root` there is no systemd to start a triggered run, so the server does."""

import logging
import threading

from josh_units.errors import JoshUnitsError
from josh_units.launch.foreground import run_queued
from josh_units.launch.output import Output
from josh_units.system.layout import Layout

_log = logging.getLogger(__name__)


class BackgroundRuns:
    """At most one thread for each source, however many triggers arrive."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._lock = threading.Lock()
        self._asked_again: dict[str, bool] = {}  # of the sources that have a thread

    def start(self, name: str) -> None:
        with self._lock:
            if name not in self._asked_again:
                threading.Thread(target=self._work, args=[name], daemon=True).start()
            self._asked_again[name] = True

    def _work(self, name: str) -> None:
        while self._is_asked(name):
            try:
                run_queued(self._layout, Output(2, 2))
            except (JoshUnitsError, OSError) as error:
                _log.error("Cannot run %s: %s", name, error)

    def _is_asked(self, name: str) -> bool:
        with self._lock:
            if is_asked := self._asked_again.pop(name):
                self._asked_again[name] = False
            return is_asked
