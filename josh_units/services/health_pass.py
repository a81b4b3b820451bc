"""The health pass: alert, publish and prune. No step that fails keeps another from being done."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from josh_units.alerts import changes, channels, notices
from josh_units.alerts.channels import HEARTBEAT
from josh_units.alerts.events import EventState
from josh_units.alerts.outbox import BROKEN_AFTER, Sender
from josh_units.alerts.shared import LocalAlerts, alerts_of
from josh_units.alerts.transport import Throttled, Undelivered
from josh_units.errors import JoshUnitsError
from josh_units.health import drift, nagios, self_check
from josh_units.health.metrics import exposition
from josh_units.health.next_steps import OUT_OF_SYNC_HINT, with_config_option
from josh_units.health.self_check import Trouble
from josh_units.health.snapshot import Snapshot, read_raw_snapshot, with_linger_check
from josh_units.host import clock, files, settings
from josh_units.host.manager import Service
from josh_units.host.scope import Scope
from josh_units.install import folders, unit_files
from josh_units.model import paths
from josh_units.services import courier, failed_list
from josh_units.services.boot_pass import queue_at_boot
from josh_units.store import Store
from josh_units.text.times import MINUTE, rough_duration
from josh_units.text.wording import some_of

# Sources that fail together do so over some seconds, and people get one message for all.
_QUIET_SECONDS = 5
_MAX_BATCH_SECONDS = 60
_KEEPS_FAILING = 3  # passes in a row
_SEE_JOURNAL = "See `journalctl -u josh-units-health`."

Publish = Callable[[Store, Snapshot], None]


class HealthPass:
    """One health pass. Afterwards, `failures` holds the message of each step that failed."""

    def __init__(self, scope: Scope, log: Callable[[str], None]) -> None:
        self._scope, self._log = scope, log
        self.failures: list[str] = []
        self._failed_steps: set[str] = set()
        self._troubles: dict[str, Trouble] = {}
        self._stores: dict[str, Store] = {}  # by where the records are
        self._alerts: LocalAlerts | None = None

    def run(self, publish: Publish = lambda *_: None) -> None:
        """Do the pass. `publish` is one more step that needs the snapshot."""
        scope = self._scope
        with files.exclusive(scope.at(paths.HEALTH_LOCK)):
            scope.manager.drain(Service.HEALTH_PASS)
            self._sender = sender = Sender(
                scope, self._read_alert_settings(), self._log, self._fail
            )
            try:
                snapshot = self._collect_events(publish)
                self._disconnect_if_sending()
                sender.flush()
                sender.probe_refusing_channels()
                if snapshot:
                    self._update_records()
                drifted = self._drift(snapshot) if snapshot else []
                unsafe = self._unsafe_paths(snapshot) if snapshot else []
                undelivered = self._undelivered_notices(snapshot) if snapshot else []
            finally:
                self._disconnect()
            # If the cause is a full disk, the first alert is to say so.
            sender.save(even_if_unchanged=bool(self._troubles))
            self._troubles |= {
                trouble.key: trouble for trouble in self_check.manager_troubles(scope)
            }
            self._check_channels()
            self._ping_heartbeat()
            self._post_own_state(unsafe + drifted + undelivered + _out_of_sync(snapshot))
            sender.flush()
            self._check_channels()
            self_check.write_pass_result(scope, list(self._troubles.values()), clock.now())
            with self._step("writing the line for logins"):
                rows = snapshot.rows if snapshot else []
                self_check.write_login_line(
                    scope, rows, has_troubles=bool(self._troubles or unsafe)
                )

    def _store(self) -> Store:
        """Return the store that all steps share, or a new one if an install has moved it."""
        records = settings.read_host(self._scope).records
        return self._stores.setdefault(records, Store(self._scope, records))

    def _disconnect(self) -> None:
        for store in self._stores.values():
            store.close()

    def _disconnect_if_sending(self) -> None:
        """Hold no connection through deliveries, which may be slow, since a server has few."""
        if self._sender.due() or self._sender.outbox.failing:
            self._disconnect()

    def _update_records(self) -> None:
        with self._step("giving up its claims on alerts"):
            if self._alerts:
                self._alerts.release_claims()
        with (
            self._vital_step("writing to the database"),
            files.exclusive(self._scope.at(paths.INSTALL_LOCK)),
        ):
            record_pass(self._store())
        with self._step("housekeeping"):
            clean_up(self._store())

    def _read_alert_settings(self) -> settings.Alerts | None:
        with self._vital_step("reading [alerts]"):
            return settings.read_alerts(self._scope)
        return None

    def _collect_events(self, publish: Publish) -> Snapshot | None:
        """Check health and alert programs at once. Check again while events for people come."""
        limit, manager = clock.monotonic() + _MAX_BATCH_SECONDS, self._scope.manager
        while True:
            if snapshot := self._check_health():
                with self._step("writing the metrics"):
                    self._write_metrics(snapshot)
                with self._step("writing the dashboard"):
                    publish(self._store(), snapshot)
            self._disconnect_if_sending()
            self._sender.flush(to_people=False)
            outbox = self._sender.outbox
            is_awaited = any(
                channels.is_for_people(channel) and channel not in outbox.failing
                for channel, _ in self._sender.due()
            )
            may_wait = self._scope.manager.is_running and clock.monotonic() < limit
            if not (is_awaited and may_wait and manager.drain(Service.HEALTH_PASS, _QUIET_SECONDS)):
                return snapshot

    def _check_health(self) -> Snapshot | None:
        scope = self._scope
        # An alert names a run's error, which a dead run has only once it is closed.
        with suppress(JoshUnitsError, OSError):
            self._store().close_dead_runs()
        with self._vital_step("reading health"):
            self._alerts = alerts_of(self._store(), self._sender)
            # Half-way through an install, timers and modes disagree.
            with files.exclusive(scope.at(paths.INSTALL_LOCK)):
                # A source that counted as unhealthy already would fail without an alert.
                snapshot = self._with_watched_timers(read_raw_snapshot(self._store()))
                if scope.manager.is_running:
                    unit_files.forget_retired(scope)
                    with suppress(JoshUnitsError):  # which must not keep an alert back
                        failed_list.update(self._store())
            # Otherwise the changes would count as alerted, and most channels would miss them.
            if self._sender.knows_channels:
                self._alerts.post_changes(snapshot)
            # What cannot be read has not been removed.
            if not (self._troubles or any(row.has_damaged_settings for row in snapshot.rows)):
                addresses = {
                    name: installed.source.mail_to for name, installed in snapshot.sources.items()
                }
                self._sender.drop_removed_channels(addresses)
            return with_linger_check(scope, snapshot)
        return None

    def _with_watched_timers(self, snapshot: Snapshot) -> Snapshot:
        """Copy the runs of any watched timers from the journal, and then read health anew."""
        if not (watching := [one.source for one in snapshot.own_sources if one.source.timer]):
            return snapshot
        from josh_units.services import watched_timers  # here, since most hosts watch none

        with self._step("reading the watched timers"):
            watched_timers.copy_runs(self._store(), watching)
        return read_raw_snapshot(self._store())

    def _write_metrics(self, snapshot: Snapshot) -> None:
        if textfile := snapshot.host.textfile:
            publish_file(self._scope, textfile, exposition(snapshot))

    def _check_channels(self) -> None:
        for channel, failing in self._sender.broken_channels().items():
            since = rough_duration(clock.now() - failing.since)
            problem = f"alerts by {channel} have not arrived for {since} ({failing.error})"
            fix = "Mend it, and then run `josh-units alert-test`."
            self._troubles[channel] = Trouble(channel, problem, fix)
        if cause := self._sender.cannot_write:
            problem = f"the outbox cannot be written ({cause})"
            trouble = Trouble(self_check.UNWRITABLE_OUTBOX, problem, "Free some space.")
            self._troubles[trouble.key] = trouble

    def _ping_heartbeat(self) -> None:
        if not channels.has_heartbeat(self._sender.alerts):
            self._sender.outbox.failed_steps.pop(HEARTBEAT, None)
        elif self._troubles:
            self._log(f"The heartbeat is withheld: {next(iter(self._troubles.values())).problem}")
        else:
            with self._step(HEARTBEAT):
                channels.ping_heartbeat(self._sender.alerts)

    def _post_own_state(self, milder: list[Trouble]) -> None:
        troubles = list(self._troubles.values())
        state: EventState = "failed" if troubles else "misconfigured" if milder else "ok"
        if self._sender.knows_channels:
            changes.post_own_changes(self._sender, state, troubles + milder, clock.now())

    def _unsafe_paths(self, snapshot: Snapshot) -> list[Trouble]:
        with self._step("checking the file systems"):
            return [
                trouble._replace(fix=with_config_option(self._scope, snapshot.host, trouble.fix))
                for trouble in self_check.network_path_troubles(self._scope, snapshot.host)
            ]
        return []

    def _undelivered_notices(self, snapshot: Snapshot) -> list[Trouble]:
        with self._step("sending pings and output"):
            waiting = courier.retry_notices(self._store(), self._log)
            muted = {row.source for row in snapshot.rows if row.muted_until}
            found = notices.failing_notices(waiting, BROKEN_AFTER)
            return [trouble for name, trouble in found if name not in muted]
        return []

    def _drift(self, snapshot: Snapshot) -> list[Trouble]:
        with self._step("checking the timers' lines"):
            causes = drift.find_drift(self._scope, snapshot.own_sources, snapshot.now)
            if (verdict := nagios.verdict(snapshot.rows, snapshot.now, causes)).code != nagios.OK:
                self._log(f"{verdict.label}: {verdict.summary}")
            fix = with_config_option(self._scope, snapshot.host, drift.FIX)
            return [
                Trouble(cause, f"{cause} ({some_of(names)})", fix)
                for cause, names in causes.items()
            ]
        return []

    @contextmanager
    def _vital_step(self, what: str) -> Iterator[None]:
        """Run a step whose first failure is a trouble of the tool's own."""
        try:
            yield
        except Exception as error:
            self._troubles[what] = self._report_failure(what, error)

    @contextmanager
    def _step(self, what: str) -> Iterator[None]:
        """Run a step that is a trouble only once it keeps failing."""
        counts = self._sender.outbox.failed_steps
        try:
            yield
        except Exception as error:
            trouble, is_counted = self._report_failure(what, error), what in self._failed_steps
            # Many passes in a minute make too many pings, of which the first have arrived.
            is_counted |= isinstance(error, Throttled)
            counts[what] = counts.get(what, 0) + (not is_counted)
            self._failed_steps.add(what)
            if counts[what] >= _KEEPS_FAILING:
                self._troubles[what] = trouble
        else:
            counts.pop(what, None)

    def _report_failure(self, what: str, error: Exception) -> Trouble:
        self._disconnect()  # a damaged database may be replaced before the next step
        if not isinstance(error, JoshUnitsError | Undelivered | OSError):
            import traceback  # here, since only a bug needs it

            traceback.print_exception(error)
        self._fail(f"{what.capitalize()} failed: {error}")
        if isinstance(error, JoshUnitsError):
            return Trouble(what, f"{what} fails: {error.message}", error.hint or _SEE_JOURNAL)
        return Trouble(what, f"{what} fails: {error}", _SEE_JOURNAL)

    def _fail(self, message: str) -> None:
        self.failures.append(message)
        self._log(message)


def record_pass(store: Store) -> None:
    """Store missed ticks, timers and verdicts, which also shows that the database is writable."""
    scope, manager = store.scope, store.scope.manager
    installed = settings.read_sources(scope, skip_damaged=True)
    armed, damaged = manager.armed_timers(installed), {*settings.source_names(scope)} - {*installed}
    if manager.uptime() > MINUTE:
        queue_at_boot(store)  # the boot pass may have failed
    store.record_pass(installed, damaged, armed, manager.uptime())


def clean_up(store: Store) -> None:
    """Make lost lock files anew, and prune old history."""
    scope = store.scope
    sources = settings.read_sources(scope, skip_damaged=True).values()
    folders.repair_for_runs(scope, [installed.source for installed in sources], only_locks=True)
    if seconds := settings.read_host(scope).retention:
        store.prune(clock.now() - seconds)


def _out_of_sync(snapshot: Snapshot | None) -> list[Trouble]:
    """Say what keeps this host from its shared sources. A deploy gets some time to reach it."""
    if snapshot is None:
        return []
    rows = [
        row
        for row in snapshot.rows
        if row.obstacle and row.source not in snapshot.cluster.deploying
    ]
    problem = f"this host does not run {some_of([row.source for row in rows])}"
    return [
        Trouble("out of step", f"{problem}: {row.obstacle}", OUT_OF_SYNC_HINT) for row in rows[:1]
    ]


def publish_file(scope: Scope, path: str, text: str) -> None:
    """Write a file that the configuration asks each pass for."""
    files.ensure_folder(os.path.dirname(scope.at(path)))
    files.replace_text(scope.at(path), text)
