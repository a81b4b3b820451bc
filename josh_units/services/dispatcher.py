"""The dispatcher: scan for files, start what is ready, set an alarm for the rest, and exit."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from josh_units.errors import DatabaseMoved
from josh_units.host import clock
from josh_units.host.manager import Service
from josh_units.host.scope import Scope
from josh_units.model.run import Cause
from josh_units.model.start import QueueEntry
from josh_units.store import Store, WakeUp

if TYPE_CHECKING:
    from josh_units.services.scanner import Scanner

_POLL = 0.5
_LONGEST_PAUSE = 30


@dataclass
class _Attempts:
    """The attempts to start one entry. A start is lost while its unit is still ending the last."""

    next_at: float = 0
    pause: float = 1
    is_refused: bool = False

    @property
    def are_given_up(self) -> bool:
        return self.next_at == math.inf


class Dispatcher:
    """Starts the units of queued runs. `takes` picks the entries that it may start."""

    def __init__(
        self,
        scope: Scope,
        log: Callable[[str], None],
        takes: Callable[[QueueEntry], bool] = lambda _: True,
    ) -> None:
        self._scope, self._manager, self._log, self._takes = scope, scope.manager, log, takes
        self._attempts: dict[int, _Attempts] = {}  # by the entry's id
        self._scanner: Scanner | None = None

    def serve(self) -> None:
        """Start entries until all that is left waits for a wake-up or for the alarm."""
        self._manager.drain(Service.DISPATCHER)
        while True:
            is_starting, wake_up = self.step()
            if (scanner := self._scanner) and (scanner.advance(_POLL) or scanner.is_busy):
                seconds = 0.0  # it has queued a start, or has just waited
            else:
                times = filter(None, [wake_up, scanner.wake_up if scanner else None])
                at, name = min(times, default=(None, ""))
                if not is_starting and self._manager.set_alarm(at, name):
                    return
                left = at - clock.now() if at is not None else math.inf
                seconds = max(min(left, _POLL) if is_starting else left, 0)
            if self._manager.await_start(seconds):
                self._forget_refusals()
                if scanner:
                    scanner.scan_all_again()

    def step(self) -> tuple[bool, WakeUp | None]:
        """Start what is ready now. Return whether any start is still pending, and the alarm."""
        try:
            with Store(self._scope) as store:
                while (found := store.review_queue()).has_more:
                    pass
        except DatabaseMoved:
            return True, None  # the next look is in its new place
        self._watch(found.watchers)
        ready = [entry for entry in found.ready if self._takes(entry) and self._is_current(entry)]
        self._attempts = {entry.id: self._attempts.get(entry.id, _Attempts()) for entry in ready}
        pending = [entry for entry in ready if not self._attempts[entry.id].are_given_up]
        for entry in pending:
            self._start(entry, self._attempts[entry.id])
        return bool(pending), found.wake_up

    def _watch(self, names: tuple[str, ...]) -> None:
        if names and self._scanner is None:
            from josh_units.services.scanner import Scanner  # here, since most hosts watch nothing

            self._scanner = Scanner(self._scope)
        if self._scanner:
            self._scanner.watch(names)

    def _is_current(self, entry: QueueEntry) -> bool:
        """A start for files that has waited goes only once a scan has found them still there."""
        scanner = self._scanner
        return entry.cause != Cause.FILES or scanner is None or scanner.has_scanned(entry.source)

    def _forget_refusals(self) -> None:
        """Have refused starts tried again, as a dispatcher that has just been woken would.

        A unit that starts and then fails is left alone, since its failure is a wake-up too.
        """
        self._attempts = {
            key: attempts for key, attempts in self._attempts.items() if not attempts.is_refused
        }

    def _start(self, entry: QueueEntry, attempts: _Attempts) -> None:
        if clock.monotonic() < attempts.next_at:
            return
        if attempts.pause > _LONGEST_PAUSE:
            return self._give_up(entry, attempts, "its unit does not take it")
        if refusal := self._manager.start(entry.source, entry.unit_instance):
            self._log(refusal)
            attempts.is_refused = True
            return self._give_up(entry, attempts, "its unit cannot be started")
        attempts.next_at = clock.monotonic() + attempts.pause
        attempts.pause *= 2
        return None

    def _give_up(self, entry: QueueEntry, attempts: _Attempts, why: str) -> None:
        attempts.next_at = math.inf
        self._log(f"{entry.source} has not started, and each health pass tries again: {why}")
        with Store(self._scope) as store:
            store.mark_unstartable(entry, why)
