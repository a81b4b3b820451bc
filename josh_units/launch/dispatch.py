"""Root's dispatcher: start what the queue has ready, arm a timer for the rest, and exit."""

from collections.abc import Callable
from dataclasses import dataclass

from josh_units.starts.review import review_queue
from josh_units.store.queue import Entry
from josh_units.system import clock, doorbell, systemctl
from josh_units.system import layout as paths
from josh_units.system.layout import Layout

_POLL = 0.5
_SLOW_POLL = 5  # a runner rings when its run ends, but one of 0.1 does not
_LONGEST_PAUSE = 30
# A timer that elapses before we have exited starts nothing, so a near time is waited for here.
_TOO_NEAR_FOR_A_TIMER = 3


@dataclass
class _Launch:
    """Our tries to start one entry, which come to nothing while another program holds the lock.

    After half a minute of that, the next try waits for a ring. Each health pass gives one.
    """

    next_at: float = 0
    pause: float = 1
    is_given_up: bool = False

    def go_on(self, entry: Entry, say: Callable[[str], None]) -> None:
        name = entry.source
        if self.is_given_up or clock.monotonic() < self.next_at:
            return
        if self.pause > _LONGEST_PAUSE:
            self.is_given_up = True
            say(f"{name} has not started; each health pass tries again. See: josh-units why {name}")
            return
        systemctl.attempt("start", "--no-block", paths.instance_unit(name, entry.cause))
        self.next_at = clock.monotonic() + self.pause
        self.pause *= 2


def dispatch(layout: Layout, say: Callable[[str], None]) -> None:
    bell = layout.at(paths.TRIGGER_BELL)
    launches: dict[int, _Launch] = {}
    doorbell.answer(bell)
    while True:
        review = review_queue(layout)
        launches = {entry.id: launches.get(entry.id, _Launch()) for entry in review.ready.values()}
        for entry in review.ready.values():
            launches[entry.id].go_on(entry, say)
        is_idle = not review.behind_a_run and all(one.is_given_up for one in launches.values())
        if is_idle and _leave_to_timer(review.wake_at):
            return
        is_only_behind = not review.ready and review.wake_at is None
        if doorbell.answer(bell, wait=_SLOW_POLL if is_only_behind else _POLL):
            launches = {key: one for key, one in launches.items() if not one.is_given_up}


def _leave_to_timer(wake_at: float | None) -> bool:
    """Arm the timer that starts us again. Gives False if that time is too near."""
    if wake_at is None:
        systemctl.attempt("stop", paths.QUEUE_TIMER)
        return True
    if wake_at > clock.now() + _TOO_NEAR_FOR_A_TIMER:
        systemctl.arm_timer(paths.QUEUE_TIMER, wake_at, "The end of the next wait of josh-units")
    return wake_at > clock.now() + _TOO_NEAR_FOR_A_TIMER
