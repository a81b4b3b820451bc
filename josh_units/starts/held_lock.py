"""Recording a fire that found its source's lock held."""

from sqlite3 import Connection
from typing import Literal

from josh_units.starts import request as requests
from josh_units.starts.admission import Fire
from josh_units.starts.queued_ticks import is_made_up_later, queue_latest_tick
from josh_units.starts.skips import record_skips
from josh_units.store import queue, refusals, runs, waits
from josh_units.store.settings import Installed
from josh_units.store.ticks import Skip
from josh_units.system.layout import BOOT_INSTANCE
from josh_units.system.processes import has_command_line_ending, has_ended, is_alive


def record_held_lock(
    db: Connection, installed: Installed, instance: str | None, now: float
) -> list[Skip]:
    """Skip or queue a tick, or refuse a start by hand, inside a transaction. Gives the skips."""
    name = installed.source.name
    deciding = _deciding_fire(db, name)
    if requests.is_fire_of_tick(instance):
        # The timer and the boot pass may fire together, and neither must cost the other its tick.
        if deciding == "timer" and instance == BOOT_INSTANCE:
            return []
        if deciding == "boot pass" or is_made_up_later(db, installed.source):
            return queue_latest_tick(db, installed, now)
        return record_skips(db, installed, Fire(now, now, lock_held=True)).skips
    if (cause := requests.queued_cause(instance)) and (entry := queue.find(db, name, cause)):
        # A fire that finds the entry in line lets go of the lock, and must not cost it its turn.
        keeps_its_turn = deciding and entry.held_by == "pool"
        if not keeps_its_turn:
            leave_the_line(db, entry, now)
    if instance and requests.is_by_hand(instance):
        refusals.add(db, instance, lock_holder(db, name), now)
    return []


def leave_the_line(db: Connection, entry: queue.Entry, now: float) -> None:
    """Note that the entry cannot have its lock, so that it keeps no slot from the others."""
    queue.set_hold(db, entry, "lock", None, now)


def has_live_runner(db: Connection, name: str) -> bool:
    """Whether a runner of the source is alive, as one may be whose lock file has been replaced."""
    waiter = waits.find(db, name)
    processes = [run.process for run in runs.running(db, name)]
    return any(map(is_alive, [*processes, waiter and waiter.process]))


def _deciding_fire(db: Connection, name: str) -> Literal["timer", "boot pass"] | None:
    """Who has fired the runner that holds the lock for a tick, while it has recorded nothing."""
    if has_live_runner(db, name):
        return None
    # The kernel names flock(1) as the holder, and that has ended. Only the command line tells.
    with_lock = ("josh_units.runner", "start", name)
    if has_command_line_ending(*with_lock):
        return "timer"
    return "boot pass" if has_command_line_ending(*with_lock, BOOT_INSTANCE) else None


def lock_holder(db: Connection, name: str) -> str:
    """Who holds the source's lock, as a sentence."""
    for run in runs.running(db, name):
        if not has_ended(run.process):
            which = f"run {run.id} ({run.mode}, by {run.actor or run.triggered_by})"
            return f"{which} has held the lock since {run.started_at}"
    if waits.find(db, name):
        return "a run that waits for its dependencies holds the lock"
    return "another process holds the lock"
