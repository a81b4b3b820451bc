"""The dispatcher: start what the queue has ready, set an alarm for the rest, and exit."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from josh_units.errors import DatabaseMoved
from josh_units.host import clock
from josh_units.host.manager import Service
from josh_units.host.scope import Scope
from josh_units.model.start import QueueEntry
from josh_units.store import Store, WakeUp

_POLL = 0.5
_LONGEST_PAUSE = 30


@dataclass
class _Tries:
    """Our tries to start one entry. A start is lost if its instance has not yet left the last."""

    next_at: float = 0
    pause: float = 1
    is_refused: bool = False

    @property
    def are_given_up(self) -> bool:
        return self.next_at == math.inf


class Dispatcher:
    """`takes` picks the entries that it may start."""

    def __init__(
        self,
        scope: Scope,
        say: Callable[[str], None],
        takes: Callable[[QueueEntry], bool] = lambda _: True,
    ) -> None:
        self._scope, self._manager, self._say, self._takes = scope, scope.manager, say, takes
        self._tries: dict[int, _Tries] = {}  # by the entry's id

    def serve(self) -> None:
        """Go on until all that is left waits for a ring or for the alarm."""
        self._manager.drain(Service.DISPATCHER)
        while True:
            is_starting, wake_up = self.step()
            at, name = wake_up or (None, "")
            if not is_starting and self._manager.set_alarm(at, name):
                return
            left = at - clock.now() if at else math.inf
            if self._manager.await_start(max(min(left, _POLL) if is_starting else left, 0)):
                self._forget_refusals()

    def step(self) -> tuple[bool, WakeUp | None]:
        """Start what is ready now. Gives whether more is to come of that, and the alarm."""
        try:
            with Store(self._scope) as store:
                found = store.review_queue()
        except DatabaseMoved:
            return True, None  # the next look is in its new place
        ready = list(filter(self._takes, found.ready))
        self._tries = {entry.id: self._tries.get(entry.id, _Tries()) for entry in ready}
        pending = [entry for entry in ready if not self._tries[entry.id].are_given_up]
        for entry in pending:
            self._start(entry, self._tries[entry.id])
        return bool(pending), found.wake_up

    def _forget_refusals(self) -> None:
        """Have refused starts tried again, as the dispatcher that a ring starts would.

        A unit that starts and then fails is left alone, since its failure rings too.
        """
        self._tries = {key: tries for key, tries in self._tries.items() if not tries.is_refused}

    def _start(self, entry: QueueEntry, tries: _Tries) -> None:
        if clock.monotonic() < tries.next_at:
            return
        if tries.pause > _LONGEST_PAUSE:
            return self._give_up(entry, tries, "its unit does not take it")
        if refusal := self._manager.start(entry.source, entry.unit_instance):
            self._say(refusal)
            tries.is_refused = True
            return self._give_up(entry, tries, "its unit cannot be started")
        tries.next_at = clock.monotonic() + tries.pause
        tries.pause *= 2
        return None

    def _give_up(self, entry: QueueEntry, tries: _Tries, why: str) -> None:
        tries.next_at = math.inf
        self._say(f"{entry.source} has not started, and each health pass tries again: {why}")
        with Store(self._scope) as store:
            store.mark_unstartable(entry, why)
