"""Ticks that wait in the queue. A source has at most one. All of it belongs in a transaction."""

from sqlite3 import Connection

from josh_units.source import Source
from josh_units.starts.admission import Fire, latest_fire
from josh_units.starts.skips import record_skips, skip_claimed_tick
from josh_units.store import queue, runs, ticks, waits
from josh_units.store.kinds import SkipReason
from josh_units.store.settings import Installed
from josh_units.store.ticks import Skip


def is_made_up_later(db: Connection, source: Source) -> bool:
    """Whether a tick that cannot run now should wait: with `catch_up`, or behind a window.

    It never waits for an incremental run.
    """
    running = runs.running(db, source.name)
    if any(run.mode == "incremental" for run in running) or waits.find(db, source.name):
        return False
    # The runner of a window takes the lock a moment before its row opens.
    is_window_next = not running and queue.find(db, source.name, "window") is not None
    return source.catch_up or is_window_next or any(run.window_start for run in running)


def queue_latest_tick(
    db: Connection, installed: Installed, now: float, *, lock_held: bool = True
) -> list[Skip]:
    """Queue the latest tick, if it may still run, in place of an earlier one. Gives the skips."""
    source = installed.source
    skips, tick = record_skips(db, installed, Fire(now, now))
    if tick is None:
        return skips
    earlier = queue.find(db, source.name, "tick")
    ticks.claim(db, source.name, tick)
    skips += skip_queued_tick(db, source)
    if queue.find(db, source.name, "tick"):
        return [*skips, skip_claimed_tick(db, source, tick, "lock_held")]
    since = earlier.queued_at if earlier else now
    held_at = since if lock_held else None
    queue.add(db, queue.Entry(source.name, "tick", since, scheduled_for=tick, held_at=held_at))
    return skips


def queue_lost_tick(db: Connection, installed: Installed, now: float) -> None:
    """Queue a tick whose fire is over and has left no record, as on a full disk."""
    source, schedule = installed.source, installed.source.timer_schedule
    has_fired = schedule and now > latest_fire(source, schedule.latest(now))
    if has_fired and source.catch_up and is_made_up_later(db, source):
        queue_latest_tick(db, installed, now, lock_held=False)


def skip_queued_tick(db: Connection, source: Source) -> list[Skip]:
    """Give up the queued tick, because a later one has come. One in line for a pool stays."""
    entry = queue.find(db, source.name, "tick")
    if entry is None or entry.held_by == "pool":
        return []
    queue.remove(db, source.name, "tick")
    # One that nothing has held was queued because its fire was lost.
    reason: SkipReason = "lock_held" if entry.held_by or entry.held_at else "missed"
    return [skip_claimed_tick(db, source, entry.tick, reason)] if entry.tick else []


def call_off_waits(db: Connection, source: Source) -> bool:
    """Take out the starts that wait for a pool or for upstream work, and give whether any did."""
    entries = queue.entries_of(db, source.name)
    waiting = [entry for entry in entries if entry.held_by in ("pool", "upstream")]
    for entry in waiting:
        queue.remove(db, source.name, entry.cause)
        if entry.cause == "tick" and entry.tick:
            detail = f"waiting for pool {source.pool} when it was stopped"
            skip_claimed_tick(db, source, entry.tick, "lock_held", detail)
    return bool(waiting)
