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
from josh_units.starts.queued_ticks import queue_lost_tick
from josh_units.starts.skips import record_missed_ticks
from josh_units.store import queue, retention
from josh_units.store.connection import open_database, transaction
from josh_units.store.settings import Installed
from josh_units.system import clock, doorbell, files, systemctl
from josh_units.system import layout as paths
from josh_units.system.layout import Layout
from josh_units.system.processes import seconds_since_boot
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
        if (verdict := nagios.verdict(snapshot.rows, snapshot.now, causes)).code != nagios.OK:
            self._say(f"{verdict.label}: {verdict.summary}")
        return snapshot

    def _write_metrics(self, snapshot: Snapshot) -> None:
        if textfile := snapshot.host.textfile:
            publish_file(self._layout, textfile, exposition(snapshot))

    def _keep_house(self, snapshot: Snapshot) -> None:
        with open_database(self._layout, snapshot.host.database) as db:
            for row in snapshot.rows:
                if row.mode_changed_at and stored_time(row.next_due_at) < snapshot.now:
                    with transaction(db):
                        self._settle_ticks(db, snapshot.sources[row.source], bool(row.timer_armed))
            if not queue.is_empty(db):
                doorbell.ring(self._layout.at(paths.TRIGGER_BELL))
            if snapshot.host.retention:
                retention.prune(db, snapshot.now - snapshot.host.retention)

    def _settle_ticks(self, db: Connection, installed: Installed, is_armed: bool) -> None:
        record_missed_ticks(db, installed, clock.now())
        # Soon after a boot, catching up is for the boot pass, which serves the `startup_delay`.
        has_settled = seconds_since_boot() > installed.source.startup_delay + MINUTE
        if is_armed and has_settled and systemctl.is_running(self._layout):
            queue_lost_tick(db, installed, clock.now())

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
