"""Putting skipped ticks on record. Each function here belongs inside a transaction."""

from sqlite3 import Connection

from josh_units.source import Source
from josh_units.starts.admission import Admission, Fire, admit, unrun_ticks
from josh_units.store import modes, runs, ticks, waits
from josh_units.store.kinds import SkipReason
from josh_units.store.settings import Installed
from josh_units.store.ticks import Skip
from josh_units.system import clock
from josh_units.text.times import MINUTE, stored_time

SKIP_CAUSES: dict[SkipReason, str] = {
    "lock_held": "another run held the lock (LockHeld)",
    "missed": "nothing woke the runner within the grace",
    "paused": "the source was paused",
    "blocked": "blocked by a dependency",
    "blackout": "it fell in a blackout",
}


def record_skips(db: Connection, installed: Installed, fire: Fire) -> Admission:
    """Admit a fire and record its skips. The tick to run, if any, is not yet claimed."""
    name = installed.source.name
    modes.end_timed_pauses(db, name)
    history = ticks.history(db, name)
    admission = admit(installed, history, fire)
    ticks.record_skips(db, name, admission.skips, history.last_tick)
    return admission


def record_unrun_ticks(db: Connection, installed: Installed, until: float) -> list[Skip]:
    """Give up on the ticks up to `until` that have neither a run nor a skip."""
    name, schedule = installed.source.name, installed.source.timer_schedule
    if schedule is None:
        return []
    modes.end_timed_pauses(db, name)
    history = ticks.history(db, name)
    if waits.find(db, name):
        history = history._replace(busy_until=until + 1)
    for run in runs.running(db, name):
        since = stored_time(run.scheduled_for or run.started_at)
        history = history._replace(busy_since=since, busy_until=until + 1)
    skips = unrun_ticks(installed.source, history, max(history.last_tick, installed.since), until)
    ticks.record_skips(db, name, skips, history.last_tick)
    return skips


def record_missed_ticks(db: Connection, installed: Installed, now: float) -> None:
    """Give up on the ticks that no fire could still run, the boot pass included."""
    source, schedule = installed.source, installed.source.timer_schedule
    until = now - source.randomized_delay - source.grace - source.startup_delay - MINUTE
    if schedule and source.catch_up:
        latest = schedule.latest(now)
        if not (source.blackout and source.blackout.covers(latest)):
            until = min(until, latest - 1)  # it may still be caught up
    record_unrun_ticks(db, installed, until)


def skip_claimed_tick(
    db: Connection,
    source: Source,
    tick: int,
    reason: SkipReason,
    detail: str | None = None,
    *,
    was_queued: bool = False,
) -> Skip:
    """Record that a tick which was admitted will not run after all."""
    skip = Skip(tick, tick, 1, reason, detail)
    previous = source.schedule.latest(tick - 1) if source.schedule else 0
    ticks.add_skip(db, source.name, skip, follows=previous)
    if reason == "blackout":
        # It would have run but for the blackout, which must neither make it late nor clear it.
        allowed = source.max_overrun if was_queued else source.randomized_delay + source.grace
        if allowed is None or clock.now() <= tick + allowed:
            ticks.excuse_tick(db, source.name, tick, source.next_tick(clock.now()))
    return skip


def skip_in_words(skip: Skip) -> str:
    if skip.reason == "lock_held" and skip.detail:
        return f"the source was {skip.detail}"
    cause = SKIP_CAUSES[skip.reason]
    return f"{cause}: {skip.detail}" if skip.detail else cause
