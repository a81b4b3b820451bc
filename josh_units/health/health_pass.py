"""The health pass. No step that fails keeps another from being done."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from sqlite3 import Connection

from josh_units.alerts.delivery import Undelivered, ping_heartbeat
from josh_units.errors import JoshUnitsError
from josh_units.health import drift, nagios
from josh_units.health.advice import naming_config
from josh_units.health.alerting import Alerting
from josh_units.health.metrics import exposition
from josh_units.health.snapshot import Snapshot, read_health
from josh_units.install import removal
from josh_units.starts.skips import record_unrun_ticks
from josh_units.store import queue, retention
from josh_units.store.connection import open_database, transaction
from josh_units.system import clock, doorbell, files, systemctl
from josh_units.system import layout as paths
from josh_units.system.layout import Layout
from josh_units.text.times import MINUTE, stored_time
from josh_units.text.wording import some_of


class HealthPass:
    def __init__(self, layout: Layout, say: Callable[[str], None]) -> None:
        self._layout, self._say = layout, say
        self.failures: list[str] = []

    def run(self, publish: Callable[[Snapshot], None] = lambda _: None) -> None:
        """Do the pass. `publish` is one more step that needs the snapshot."""
        with files.exclusive(self._layout.at(paths.HEALTH_LOCK)):
            doorbell.answer(self._layout.at(paths.HEALTH_BELL))
            alerting = Alerting(self._layout, self._say, self._fail)
            snapshot = self._look(alerting)
            if snapshot:
                with self._step("Writing the metrics"):
                    self._write_metrics(snapshot)
                with self._step("Writing the dashboard"):
                    publish(snapshot)
            alerting.flush()
            # A pass that could not see has no business saying that all is well.
            if snapshot:
                with self._step("The heartbeat"):
                    ping_heartbeat(alerting.alerts)
                with self._step("Housekeeping"):
                    self._keep_house(snapshot)

    def _look(self, alerting: Alerting) -> Snapshot | None:
        try:
            # Half-way through an install, timers and modes disagree.
            with files.exclusive(self._layout.at(paths.INSTALL_LOCK)):
                snapshot = read_health(self._layout)
                if systemctl.is_running(self._layout):
                    removal.forget_retired(self._layout)
            alerting.note_sources(snapshot)
        except JoshUnitsError as error:
            self._fail(f"Cannot read health: {error}")
            alerting.note_itself("failed", str(error), clock.now())
            return None
        causes = drift.drift(self._layout, snapshot.sources.values(), snapshot.now)
        if causes:
            named = "; ".join(f"{cause} ({some_of(names)})" for cause, names in causes.items())
            fix = naming_config(self._layout, snapshot.host, drift.FIX)
            alerting.note_itself("misconfigured", f"{named}. {fix}", snapshot.now)
        else:
            alerting.note_itself("ok", "The database and the timers' lines are sound", snapshot.now)
        if (verdict := nagios.verdict(snapshot.rows, causes)).code != nagios.OK:
            self._say(f"{verdict.label}: {verdict.summary}")
        return snapshot

    def _write_metrics(self, snapshot: Snapshot) -> None:
        if textfile := snapshot.host.textfile:
            publish_file(self._layout, textfile, exposition(snapshot))

    def _keep_house(self, snapshot: Snapshot) -> None:
        with open_database(self._layout, snapshot.host.database) as db:
            if not queue.is_empty(db):
                doorbell.ring(self._layout.at(paths.TRIGGER_BELL))
            for row in snapshot.rows:
                if row.mode_changed_at and stored_time(row.next_due_at) < snapshot.now:
                    _record_ticks_that_woke_nobody(db, snapshot, row.source)
            if snapshot.host.retention:
                retention.prune(db, snapshot.now - snapshot.host.retention)

    @contextmanager
    def _step(self, what: str) -> Iterator[None]:
        try:
            yield
        except (JoshUnitsError, Undelivered, OSError) as error:
            self._fail(f"{what} failed: {error}")

    def _fail(self, message: str) -> None:
        self.failures.append(message)
        self._say(message)


def publish_file(layout: Layout, path: str, text: str) -> None:
    """A file that the configuration asks each pass to write."""
    files.ensure_folder(os.path.dirname(layout.at(path)))
    files.write_atomically(layout.at(path), text)


def _record_ticks_that_woke_nobody(db: Connection, snapshot: Snapshot, name: str) -> None:
    """Skip the ticks that no fire could still run, the boot pass included."""
    installed = snapshot.sources[name]
    source, schedule = installed.source, installed.source.timer_schedule
    if schedule is None:
        return
    until = snapshot.now - source.randomized_delay - source.grace - source.startup_delay - MINUTE
    if source.catch_up:
        until = min(until, schedule.latest(snapshot.now) - 1)
    with transaction(db):
        record_unrun_ticks(db, installed, until)
