"""Pausing and resuming. The schema's trigger keeps the times and the mode from before."""

from sqlite3 import Connection
from typing import NamedTuple

from josh_units.source import Mode
from josh_units.text.times import stored_time, to_utc_text


class CurrentMode(NamedTuple):
    mode: Mode
    paused_until: float | None = None


def current(db: Connection, name: str) -> CurrentMode:
    """The source's mode. One that has lost its row runs only by hand."""
    query = "SELECT schedule_mode, paused_until FROM ingestion_sources WHERE name = ?"
    row = db.execute(query, [name]).fetchone()
    return CurrentMode(row[0], stored_time(row[1]) or None) if row else CurrentMode("manual")


def pause(db: Connection, name: str, actor: str, reason: str | None, until: float | None) -> None:
    """Pause the source, or lengthen its pause. Only `resume` ever shortens one."""
    db.execute(
        """UPDATE ingestion_sources SET schedule_mode = 'paused', paused_by = ?1,
               pause_reason = coalesce(?2, pause_reason),
               paused_until = iif(schedule_mode = 'paused', max(paused_until, ?3), ?3)
           WHERE name = ?4""",  # max() is null if either is, and null is a pause without an end
        [actor, reason, until and to_utc_text(until), name],
    )


def resume(db: Connection, name: str, unpaused_mode: Mode) -> None:
    """Restore the mode from before the pause, or if there is no pause, the declared one."""
    db.execute(
        """UPDATE ingestion_sources SET schedule_mode =
               CASE WHEN schedule_mode = 'paused' THEN coalesce(previous_mode, ?1) ELSE ?1 END
           WHERE name = ?2""",
        [unpaused_mode, name],
    )


def pauses_that_are_over(db: Connection, name: str | None = None) -> list[str]:
    query = """SELECT name FROM ingestion_sources
               WHERE schedule_mode = 'paused' AND julianday(paused_until) <= julianday()"""
    rows = db.execute(f"{query} AND name = ?", [name]) if name else db.execute(query)
    return [name for (name,) in rows]


def end_timed_pauses(db: Connection, name: str | None = None) -> None:
    for over in pauses_that_are_over(db, name):
        resume(db, over, "manual")
