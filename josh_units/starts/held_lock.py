"""Recording a fire that found its source's lock held."""

from sqlite3 import Connection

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
    if requests.is_fire_of_tick(instance):
        # The timer and the boot pass may fire together, and neither must cost the other its tick.
        is_on_record = has_live_runner(db, name)
        if instance and not is_on_record and _has_runner(name):
            return []
        meets_boot_pass = not (instance or is_on_record) and _has_runner(name, BOOT_INSTANCE)
        if meets_boot_pass or is_made_up_later(db, installed.source):
            return queue_latest_tick(db, installed, now)
        return record_skips(db, installed, Fire(now, now, lock_held=True)).skips
    if (cause := requests.queued_cause(instance)) and (entry := queue.find(db, name, cause)):
        # The timer's own fire soon lets go of the lock, and must not cost the entry its turn.
        is_kept = entry.held_by == "pool" and _has_runner(name)
        if not is_kept:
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


def _has_runner(name: str, *instance: str) -> bool:
    """Whether that unit's runner has started with the lock, though it may have recorded nothing."""
    return has_command_line_ending("josh_units.runner", "start", name, *instance)


def lock_holder(db: Connection, name: str) -> str:
    """Who holds the source's lock, as a sentence."""
    for run in runs.running(db, name):
        if not has_ended(run.process):
            which = f"run {run.id} ({run.mode}, by {run.actor or run.triggered_by})"
            return f"{which} has held the lock since {run.started_at}"
    if waits.find(db, name):
        return "a run that waits for its dependencies holds the lock"
    return "another process holds the lock"
