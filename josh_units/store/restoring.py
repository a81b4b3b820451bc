"""Putting a backup's record in place, such that nothing in it is started a second time.

Whatever was under way or waiting when the backup was made may have been done since, by the host
that made it.
"""

from collections.abc import Mapping
from typing import NamedTuple

from josh_units.errors import StillRunning
from josh_units.model.run import Outcome
from josh_units.model.source import Installed, Source
from josh_units.store import planned, queue, ranges, runs, sources, ticks, transfer
from josh_units.store.session import Session
from josh_units.store.writing import sync_with_settings, writing
from josh_units.text.times import to_utc_text

_WAS_RUNNING = Outcome("interrupted", error="it was running when the backup was made")
_LOST = "the records were restored from a backup that does not say what became of it"


class Dropped(NamedTuple):
    """A start that the backup had waiting, and that is not made."""

    source: str
    cause: str


def settle(backup: Session, made_at: float, now: float) -> list[Dropped]:
    """Close its runs, empty its queue and halt its ranges."""
    with backup.transaction():
        for run in runs.all_running(backup):
            runs.close(backup, run, _WAS_RUNNING, made_at)
        overdue = [plan for plan in planned.plans(backup) if plan.at <= now]
        for plan in overdue:
            planned.remove(backup, plan)
        entries = queue.all_entries(backup)
        for entry in entries:
            queue.remove(backup, entry.source, entry.cause)
            if entry.cause == "tick" and entry.tick:
                ticks.skip_claimed(backup, Source(entry.source), entry.tick, now, "missed", _LOST)
        for progress in (one for one in ranges.all_progress(backup) if not one.ended_at):
            ranges.save_progress(backup, progress._replace(ended_at=to_utc_text(now)))
    waiting = [Dropped(one.source, one.cause) for one in entries if one.cause != "window"]
    return sorted([*waiting, *(Dropped(plan.source, "planned") for plan in overdue)])


def put_in_place(
    backup: Session, db: Session, to_be_installed: Mapping[str, Source] | None
) -> None:
    """Replace the record in one transaction. No tick up to now runs afterwards.

    The caller holds the write lock, and has seen that no source is running.
    Before the first install, the configuration's sources say which ticks have passed.
    """
    with writing(db, follows_settings=False) as now:
        db.load(names := sources.names(db))
        claimed = {name: ticks.history(db, name).last_tick for name in names}
        armed = {name: bool(sources.require(db, name).timer_armed) for name in claimed}
        transfer.erase(db)
        transfer.copy(backup, db)
        backed_up = sources.names(db)
        if to_be_installed is None:
            sync_with_settings(db, now)
            sources.set_timers_armed(db, armed, now)
        db.load(names := sources.names(db))
        for name in names:
            installed = db.coordinator.find_settings(name)
            if installed and installed.since and name not in backed_up:
                ticks.claim(db, name, installed.since)  # and not now, as a new row would have it
            if source := installed.source if installed else (to_be_installed or {}).get(name):
                ticks.record_unrun(db, Installed(source, "", since=0), now, _LOST)
            last_tick = ticks.history(db, name).last_tick
            ticks.claim(db, name, max(now, last_tick, claimed.get(name, 0)))


def require_idle(db: Session) -> None:
    if running := db.coordinator.running_sources(only_here=False):
        raise StillRunning(f"nothing is restored while {min(running)} is running", min(running))
