"""Root's dispatcher: start what the queue has ready, arm a timer for the rest, and exit."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from josh_units.starts.held_lock import leave_the_line
from josh_units.starts.review import Review, WakeUp, review_queue
from josh_units.store import settings
from josh_units.store.connection import open_database
from josh_units.store.queue import Entry
from josh_units.system import clock, doorbell, systemctl
from josh_units.system import layout as paths
from josh_units.system.layout import Layout

_POLL = 0.5
_SLOW_POLL = 5  # a runner rings when its run ends, but one of 0.1 does not
_LONGEST_PAUSE = 30
# A timer that elapses before we have exited starts nothing, so a near time is waited for here.
_TOO_NEAR_FOR_A_TIMER = 2


@dataclass
class _Launch:
    """Our tries to start one entry, which come to nothing while another program holds the lock.

    After half a minute of that, the next try waits for a ring. Each health pass gives one.
    """

    next_at: float = 0
    pause: float = 1
    is_given_up: bool = False


class _Dispatcher:
    def __init__(self, layout: Layout, say: Callable[[str], None]) -> None:
        self._layout, self._say = layout, say
        self._bell = layout.at(paths.TRIGGER_BELL)
        self._launches: dict[int, _Launch] = {}  # by the entry's id
        self._armed_for: WakeUp | None = None

    def serve(self) -> None:
        doorbell.answer(self._bell)
        systemctl.attempt("stop", paths.QUEUE_TIMER)
        while True:
            review = review_queue(self._layout)
            is_launching = self._launch_all(review)
            wake_up = min(review.wake_ups, default=None)
            self._arm_timer(wake_up)
            left = wake_up.at - clock.now() if wake_up else math.inf
            # What is behind a start that we have given up on waits for a ring, as that one does.
            awaits_a_run = any(entry.source not in review.ready for entry in review.behind_a_run)
            if not (is_launching or awaits_a_run or left <= _TOO_NEAR_FOR_A_TIMER):
                return
            wait = max(min(left, _POLL if is_launching else _SLOW_POLL), 0)
            if doorbell.answer(self._bell, wait):
                self._launches = {k: v for k, v in self._launches.items() if not v.is_given_up}

    def _launch_all(self, review: Review) -> bool:
        """Try each entry that is ready. Gives whether there is more to come of that."""
        ready = review.ready.values()
        self._launches = {e.id: self._launches.get(e.id, _Launch()) for e in ready}
        pending = [entry for entry in ready if not self._launches[entry.id].is_given_up]
        for entry in pending:
            self._launch(entry, self._launches[entry.id])
        return bool(pending)

    def _launch(self, entry: Entry, launch: _Launch) -> None:
        name = entry.source
        if clock.monotonic() < launch.next_at:
            return
        if launch.pause > _LONGEST_PAUSE:
            launch.is_given_up = True
            advice = f"See: josh-units why {name}"
            self._say(f"{name} has not started; each health pass tries again. {advice}")
            self._leave_the_line(entry)
            return
        done = systemctl.attempt("start", "--no-block", paths.instance_unit(name, entry.cause))
        if done.returncode:  # as for a masked unit, which has no runner to say so
            self._say(done.stderr.strip())
            self._leave_the_line(entry)
        launch.next_at = clock.monotonic() + launch.pause
        launch.pause *= 2

    def _leave_the_line(self, entry: Entry) -> None:
        with open_database(self._layout, settings.read_host(self._layout).database) as db:
            leave_the_line(db, entry, clock.now())

    def _arm_timer(self, wake_up: WakeUp | None) -> None:
        if wake_up == self._armed_for:
            return
        self._armed_for = wake_up
        if wake_up and wake_up.at > clock.now() + _TOO_NEAR_FOR_A_TIMER:
            description = f"The end of a wait of the josh-units source {wake_up.source}"
            systemctl.arm_timer(paths.QUEUE_TIMER, wake_up.at, description)
        else:
            systemctl.attempt("stop", paths.QUEUE_TIMER)


def dispatch(layout: Layout, say: Callable[[str], None]) -> None:
    _Dispatcher(layout, say).serve()
