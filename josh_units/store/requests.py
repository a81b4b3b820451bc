"""What operators ask for: triggers, pauses, mutes, ranges, and the end of a wait."""

from collections.abc import Collection

from josh_units.errors import BadInput, Paused
from josh_units.host.manager import Service
from josh_units.host.settings import Range
from josh_units.model.health import RangeProgress
from josh_units.model.run import Cause
from josh_units.model.source import Mode, Source
from josh_units.model.start import Planned, QueueEntry
from josh_units.sql.connection import Query, marks
from josh_units.store import planned, queue, ranges, runs, sources, ticks
from josh_units.store.session import Session
from josh_units.store.writing import writing
from josh_units.text.times import stored_time, to_utc_text

MAX_PLANNED = 1000  # runs of one source


def trigger(db: Session, name: str, actor: str) -> None:
    """Queue a trigger. Raises Paused for a source that is."""
    with writing(db) as now:
        if (row := sources.find(db, name)) and row.schedule_mode == "paused":
            raise Paused(name)
        queue.add(db, QueueEntry(name, Cause.TRIGGER, now, actor=actor))
        db.to_wake.add(Service.DISPATCHER)


def plan_run(db: Session, wanted: Planned) -> None:
    """Have the source triggered at a set time."""
    with writing(db):
        sources.require(db, name := wanted.source)
        planned.add(db, wanted)
        if len(planned.plans(db, name)) > MAX_PLANNED:
            hint = "Give it a schedule, or cancel some."
            raise BadInput(f"{name} has {MAX_PLANNED:,} planned runs already", hint)
        db.to_wake.add(Service.DISPATCHER)


def cancel_plans(db: Session, name: str, at: float | None) -> list[Planned]:
    """Cancel the run that is planned for that time, or all. Returns those that there were."""
    with writing(db):
        cancelled = [one for one in planned.plans(db, name) if at in (None, one.at)]
        for one in cancelled:
            planned.remove(db, one)
        db.to_wake.add(Service.DISPATCHER)  # to take its alarm away
    return cancelled


def mute(db: Session, names: Collection[str], actor: str, until: float) -> None:
    """Hold back the alerts of these sources until then."""
    query = f"""UPDATE ingestion_sources SET muted_by = ?, muted_until = ?
                WHERE name IN ({marks(names)})"""
    with writing(db):
        db.sql.write(query, [actor, to_utc_text(until), *names])
        db.forget(names)


def unmute(db: Session, names: Collection[str]) -> list[str]:
    """End the mutes of these sources, and return the names of those that had one."""
    muted = f"WHERE muted_until > ? AND name IN ({marks(names)})"
    with writing(db) as now:
        values = [to_utc_text(now), *names]
        rows = db.sql.query(f"SELECT name FROM ingestion_sources {muted}", values)
        query = f"UPDATE ingestion_sources SET muted_by = NULL, muted_until = NULL {muted}"
        db.sql.write(query, values)
        db.forget(names)
    return sorted(name for (name,) in rows)


def pause(
    db: Session,
    names: Collection[str],
    actor: str,
    reason: str | None,
    until: float | None,
    *,
    spares_the_paused: bool = False,
) -> dict[str, float | None]:
    """Pause the sources or lengthen their pauses, all or none. Returns the end of each pause."""
    chosen = f"WHERE NOT (? = 1 AND schedule_mode = 'paused') AND name IN ({marks(names)})"
    # A comparison is null if either side is, and null is a pause without an end.
    query = f"""UPDATE ingestion_sources SET schedule_mode = 'paused', paused_by = ?,
                    pause_reason = coalesce(?, pause_reason),
                    paused_until = CASE
                        WHEN schedule_mode != 'paused' OR paused_until <= ? THEN ?
                        WHEN paused_until > ? THEN paused_until END
                {chosen}"""
    end, values = until and to_utc_text(until), [spares_the_paused, *names]
    with writing(db):
        changed, _, ends = db.sql.query_all(
            Query(f"SELECT name FROM ingestion_sources {chosen}", values),
            Query(query, [actor, reason, end, end, end, *values]),
            Query(f"SELECT name, paused_until FROM ingestion_sources {chosen}", [False, *names]),
        )
        paused, end_of = {name for (name,) in changed}, dict(ends)
        db.forget(paused)
        db.touched.update(paused)
        db.to_wake.add(Service.DISPATCHER)  # a retry that it has ended leaves an alarm to take away
    return {name: stored_time(end_of[name]) or None for name in names if name in paused}


def resume(db: Session, chosen: Collection[Source], *, restores_modes: bool) -> list[str]:
    """End the pauses, and return the names resumed. A declared mode may be restored too."""
    resumed = {}
    with writing(db) as now:
        db.load([source.name for source in chosen])
        for source, row in ((one, row) for one in chosen if (row := sources.find(db, one.name))):
            is_paused, mode = row.schedule_mode == "paused", source.unpaused_mode
            if is_paused or (restores_modes and _is_off_its_mode(source, row.schedule_mode)):
                query = "UPDATE ingestion_sources SET schedule_mode = ? WHERE name = ?"
                db.sql.write(query, [row.previous_mode or mode if is_paused else mode, source.name])
                resumed[source.name] = source
        db.forget(resumed)
        db.load(resumed)
        for source in resumed.values():
            sources.set_next_due(db, source, now)
        db.to_wake.add(Service.DISPATCHER)
    return list(resumed)


def stop_elsewhere(db: Session, name: str) -> list[int]:
    """Tell the runners of other hosts to end the source's runs, and return the ids of those.

    They hear of it with their next renewal.
    """
    told = [run.id for run in runs.running(db, name) if not db.coordinator.is_here(run)]
    for run_id in told:
        db.sql.write("UPDATE ingestion_runs SET is_told_to_stop = 1 WHERE id = ?", [run_id])
    return told


def call_off(db: Session, name: str, *, with_waits: bool) -> bool:
    """Cancel the retry and the starts that wait for others. Returns whether there were any."""
    with writing(db) as now:
        installed = db.coordinator.find_settings(name)
        source = installed.source if installed else Source(name)
        had_retry = queue.remove(db, source.name, Cause.RETRY)
        entries = queue.entries_of(db, source.name) if with_waits else []
        waits = ("pool", "upstream", "dependency", "stale", "fault", "startup_delay")
        waiting = [
            entry
            for entry in entries
            if entry.held_by in waits or entry.cause in (Cause.MANUAL, Cause.DOWNSTREAM)
        ]
        for entry in waiting:
            ticks.call_off(db, source, entry, now, "it was stopped")
        if had_retry or waiting:
            db.to_wake |= {Service.DISPATCHER, Service.HEALTH_PASS}
    return had_retry or bool(waiting)


def withdraw(db: Session, name: str, instance: str) -> bool:
    """Take a start by hand out of the queue, and return whether it was still there."""
    with writing(db):
        entry = queue.find(db, name, Cause.MANUAL)
        return bool(entry and entry.instance == instance and queue.remove(db, name, Cause.MANUAL))


def begin_range(db: Session, asked: Range) -> None:
    """Queue the first window of a range whose file has been written."""
    planned = len(asked.todo)
    with writing(db) as now:
        ranges.remove(db, asked.source)
        progress = RangeProgress(
            asked.source, asked.asked_at, asked.total, planned, asked.total - planned
        )
        ranges.save_progress(db, progress)
        db.coordinator.share_range(asked)
        queue.add(db, QueueEntry(asked.source, Cause.WINDOW, now))


def cancel_range(db: Session, name: str) -> bool:
    """Forget the source's range, and return whether it had one. A running window goes on."""
    with writing(db):
        return ranges.remove(db, name)


def _is_off_its_mode(source: Source, mode: Mode) -> bool:
    """A source that is declared paused may be in any mode that agrees with its timer."""
    if source.mode == "paused":
        return (mode == "scheduled") != source.has_timer
    return mode != source.mode
