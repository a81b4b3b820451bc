"""`Store`: the records as a set of whole operations."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import TYPE_CHECKING, Concatenate, ParamSpec, Self, TypeVar

from josh_units.host.manager import Service
from josh_units.host.scope import Scope
from josh_units.model.source import Installed, Source
from josh_units.sql.connection import LOCK_TIMEOUT
from josh_units.store import (
    checkpoints,
    cluster_operations,
    dispatch,
    downstream,
    endings,
    habits,
    history,
    notices,
    planned,
    ranges,
    reports,
    requests,
    retention,
    runs,
    starts,
    ticks,
    upkeep,
)
from josh_units.store.session import Database, Session

if TYPE_CHECKING:
    from josh_units.host.listing import Listing
    from josh_units.rules.watched_timers import Copied, Reading
    from josh_units.store.files import ScanResult

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def _operation(
    function: Callable[Concatenate[Session, _Arguments], _Result],
) -> Callable[Concatenate["Store", _Arguments], _Result]:
    """Make a method of `Store` from a function whose first argument is the session."""

    @wraps(function)
    def method(store: "Store", /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        with store._session() as db:
            return function(db, *args, **kwargs)

    return method


class Store:
    """The records in use, or those at `path`. It connects at the first operation.

    An operation that writes is one transaction. Once that is committed, the services that it has
    made work for are woken. With `any_version`, the schema is neither checked nor migrated.
    """

    # The runner
    admit = _operation(starts.admit)
    confirm = _operation(starts.confirm)
    skip_passing_ticks = _operation(starts.skip_passing_ticks)
    read_earlier_work = _operation(checkpoints.read_earlier_work)
    reword_references = _operation(checkpoints.reword_references)
    save_checkpoint = _operation(checkpoints.save_checkpoint)
    read_habit = _operation(habits.read_habit)
    note_overrun = _operation(habits.note_overrun)
    renew_lease = _operation(starts.renew_lease)
    finish = _operation(endings.finish)

    # The services that systemd starts
    review_queue = _operation(dispatch.review_queue)
    mark_unstartable = _operation(dispatch.mark_unstartable)
    record_unit_ending = _operation(endings.record_unit_ending)
    admit_as_failed = _operation(starts.admit_as_failed)
    queue_lost_tick = _operation(starts.queue_lost_tick)
    close_dead_runs = _operation(endings.close_dead_runs)
    record_boot = _operation(upkeep.record_boot)
    queue_at_boot = _operation(upkeep.queue_at_boot)
    record_pass = _operation(upkeep.record_pass)
    prune = _operation(retention.prune)
    waiting_notices = _operation(notices.waiting_notices)
    begin_delivery = _operation(notices.begin_delivery)
    save_notice = _operation(notices.save_notice)
    remove_notices = _operation(notices.remove_notices)

    # What operators ask for
    trigger = _operation(requests.trigger)
    plan_run = _operation(requests.plan_run)
    cancel_plans = _operation(requests.cancel_plans)
    pause = _operation(requests.pause)
    resume = _operation(requests.resume)
    mute = _operation(requests.mute)
    unmute = _operation(requests.unmute)
    accept = _operation(habits.accept)
    call_off = _operation(requests.call_off)
    stop_elsewhere = _operation(requests.stop_elsewhere)
    withdraw = _operation(requests.withdraw)
    begin_range = _operation(requests.begin_range)
    cancel_range = _operation(requests.cancel_range)
    edit_checkpoint = _operation(checkpoints.edit_checkpoint)

    # Installing
    compare_with_rows = _operation(upkeep.compare_with_rows)
    read_renaming = _operation(upkeep.read_renaming)
    rename = _operation(upkeep.rename)
    prepare_install = _operation(upkeep.prepare_install)
    commit_install = _operation(upkeep.commit_install)
    record_uninstall = _operation(upkeep.record_uninstall)

    # Reading
    read_health = _operation(reports.read_health)
    read_details = _operation(reports.read_details)
    recent_events = _operation(history.recent_events)
    outcomes_after = _operation(runs.outcomes_after)
    recent_runs = _operation(runs.recent)
    open_runs = _operation(runs.running)
    find_run = _operation(runs.find)
    run_by_id = _operation(runs.by_id)
    last_failed_run = _operation(runs.last_failed)
    standing_failure = _operation(endings.standing_failure)
    successful_rerun = _operation(runs.successful_rerun)
    downstream_status = _operation(downstream.read_status)
    skip_of = _operation(ticks.skip_of)
    running_sources = _operation(reports.running_sources)
    queued_starts = _operation(reports.queued_starts)
    plans = _operation(planned.plans)
    start_status = _operation(reports.start_status)
    range_status = _operation(reports.range_status)
    succeeded_windows = _operation(ranges.succeeded_windows)
    sources_after = _operation(reports.sources_after)
    read_checkpoint = _operation(checkpoints.read_checkpoint)
    other_hosts_of = _operation(reports.other_hosts_of)

    # Only in a cluster
    check_writable = _operation(cluster_operations.check_writable)
    read_hosts = _operation(cluster_operations.read_hosts)
    read_activity = _operation(cluster_operations.read_activity)
    retire_host = _operation(cluster_operations.retire_host)
    read_alert_state = _operation(cluster_operations.read_alert_state)
    claim_alerts = _operation(cluster_operations.claim_alerts)
    release_alerts = _operation(cluster_operations.release_alerts)

    def __init__(self, scope: Scope, path: str | None = None, *, any_version: bool = False) -> None:
        self._database = Database(scope, path, any_version=any_version)
        self._lock_timeout: float = LOCK_TIMEOUT
        self.scope = scope
        self.host = self._database.locator.host if self._database.locator else None
        self.is_dispatcher_listening = False  # as the last operation that woke it has found

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connection. A further operation opens another."""
        self._database.close()

    def allow_newer_schema(self) -> None:
        """Go on even if another host's upgrade migrates the database."""
        self._database.any_version = True

    @contextmanager
    def lock_timeout(self, seconds: float) -> Iterator[None]:
        """Have the operations in a block wait only that long for another writer."""
        before, self._lock_timeout = self._lock_timeout, seconds
        try:
            yield
        finally:
            self._lock_timeout = before

    def scan_number(self, name: str) -> int:
        """Read what `record_scan` needs to know of the time before a scan began."""
        from josh_units.store import files  # here, since most sources watch none

        with self._session() as db:
            return files.scan_number(db, name)

    def record_scan(
        self, source: Source, listing: "Listing", number: int, *, queues: bool = True
    ) -> "ScanResult":
        """Bring the record of a source's files in step with a listing."""
        from josh_units.store import files

        with self._session() as db:
            return files.record_scan(db, source, listing, number, queues=queues)

    def read_copied(self, watching: Collection[Source]) -> dict[str, "Copied"]:
        """Read what is on record of these watched timers."""
        from josh_units.store import watched_timers  # here, since most hosts watch none

        with self._session() as db:
            return watched_timers.read_copied(db, watching)

    def record_readings(
        self, copied: Mapping[str, "Copied"], readings: Mapping[Source, "Reading"]
    ) -> None:
        """Store what is new in these readings of watched timers."""
        from josh_units.store import watched_timers

        with self._session() as db:
            watched_timers.record_readings(db, copied, readings)

    def published_sources(self) -> dict[str, Installed]:
        """Read all that a cluster's hosts declare. A single host has none, and asks no database."""
        if self.host is None:
            return {}
        with self._session() as db:
            return reports.published_sources(db)

    @contextmanager
    def history(
        self,
        name: str | None = None,
        *,
        since: float | None = None,
        statuses: Sequence[str] = (),
        limit: int | None = None,
    ) -> Iterator[Iterator[history.HistoryRow]]:
        """Give the runs and skips, newest first. They are read as the block asks for them."""
        with self._session() as db, db.transaction(to_write=False):
            yield history.rows(db, name, since, statuses, limit)

    @contextmanager
    def _session(self) -> Iterator[Session]:
        with self._database.use(self._lock_timeout) as db:
            yield db
        for service in sorted(db.to_wake):
            is_listening = self.scope.manager.wake(service)
            if service is Service.DISPATCHER:
                self.is_dispatcher_listening = is_listening
