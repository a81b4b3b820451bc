"""Renewing a run's lease until its result is stored, and ending a job that would outlive it."""

import math
from contextlib import suppress

from josh_units.errors import JoshUnitsError
from josh_units.host import clock
from josh_units.model.run import LEASE_LENGTH, Run
from josh_units.runner.journal import ERROR, WARNING, Journal
from josh_units.runner.signals import Signals
from josh_units.store import Store

# All count from when the last renewal that was answered was sent.
_RENEW_AFTER = 20
_END_JOB_AFTER = 90
_WATCHDOG_AFTER = 110  # systemd then kills a runner that is frozen or stuck, and its job with it

_RETRY_AFTER = 2
_POLL_INTERVAL = 1  # a wait does not count the time for which the host is suspended


class Lease:
    """A run's lease, as its runner sees it.

    A source of one host has none to lose. Its runner only asks whether it is to stop.
    """

    def __init__(
        self, run: Run, asked_at: float, store: Store, journal: Journal, signals: Signals
    ) -> None:
        self._run, self._store, self._journal, self._signals = run, store, journal, signals
        self.loss: str | None = None  # why the job has been ended
        self._is_failing, self._is_connected = False, True
        self._due: float  # for the next renewal
        self._note_renewal(asked_at)

    @property
    def has_run_out(self) -> bool:
        """Whether another host may have begun the job by now."""
        return bool(self._run.lease_until) and self._age >= LEASE_LENGTH

    def keep(self) -> float:
        """Renew it, or end the job, if that is due. Returns the seconds until the next call."""
        if self._run.host is None or self.loss:
            return math.inf
        if self._run.lease_until and self._age >= _END_JOB_AFTER:
            self._lose(f"its lease could not be renewed for {self._age:.0f}s")
        elif clock.since_boot() >= self._due:
            self._renew()
        elif self._is_connected and self._age >= _POLL_INTERVAL:
            self._disconnect()
        return 0 if self._signals.stop_at else _POLL_INTERVAL

    def keep_after_job(self) -> None:
        """Renew it if that is due, so that no host closes a run whose result is yet to be stored.

        With no job left to end, the runner may take as long as it needs.
        """
        if not self._run.lease_until:
            return
        self._journal.set_watchdog(0)
        if (sent_at := clock.since_boot()) >= self._due:
            with suppress(JoshUnitsError), self._store.lock_timeout(0):
                self._store.renew_lease(self._run)
                self._due = sent_at + _RENEW_AFTER

    @property
    def _age(self) -> float:
        return clock.since_boot() - self._renewed_at

    def _renew(self) -> None:
        sent_at = clock.since_boot()
        try:
            with self._store.lock_timeout(0):
                renewal = self._store.renew_lease(self._run)
        except JoshUnitsError as error:
            if not self._is_failing:
                self._journal.log(f"The job goes on, though {error.message}", WARNING)
            self._is_failing, self._due = True, clock.since_boot() + _RETRY_AFTER
            return
        self._disconnect()
        if renewal == "refused" and self._run.lease_until:
            return self._lose("the cluster's database no longer has it open")
        if renewal == "told to stop":
            self._stop()
        return self._note_renewal(sent_at)

    def _disconnect(self) -> None:
        """Close the connection, since a long job must not keep one of the server's few."""
        self._store.close()
        self._is_connected = False

    def _note_renewal(self, sent_at: float) -> None:
        self._renewed_at, self._due, self._is_failing = sent_at, sent_at + _RENEW_AFTER, False
        if self._run.lease_until:
            self._journal.set_watchdog(max(_WATCHDOG_AFTER - self._age, 1))

    def _lose(self, why: str) -> None:
        self.loss = f"it was ended so that no two hosts run it, since {why}"
        self._journal.log(f"Ending run {self._run.id}, since {why}", ERROR)
        self._stop()

    def _stop(self) -> None:
        self._signals.stop_at = self._signals.stop_at or clock.monotonic()
