"""Pausing and resuming. The schema's trigger keeps the times and the mode from before."""

from sqlite3 import Connection

from josh_units.text.times import to_utc_text


def mode_of(db: Connection, name: str) -> str | None:
    rows = db.execute("SELECT schedule_mode FROM ingestion_sources WHERE name = ?", [name])
    return next((str(row[0]) for row in rows.fetchall()), None)


def pause(db: Connection, name: str, actor: str, reason: str | None, until: float | None) -> None:
    db.execute(
        """UPDATE ingestion_sources SET schedule_mode = 'paused', paused_by = ?,
           pause_reason = coalesce(?, pause_reason), paused_until = ? WHERE name = ?""",
        [actor, reason, until and to_utc_text(until), name],
    )


def resume(db: Connection, name: str, unpaused_mode: str) -> None:
    """Back to the mode from before the pause; a source that is not paused, to its declared one."""
    db.execute(
        """UPDATE ingestion_sources SET schedule_mode =
               CASE WHEN schedule_mode = 'paused' THEN coalesce(previous_mode, ?1) ELSE ?1 END
           WHERE name = ?2""",
        [unpaused_mode, name],
    )


def pauses_that_are_over(db: Connection, name: str | None = None) -> list[str]:
    query = """SELECT name FROM ingestion_sources
               WHERE schedule_mode = 'paused' AND julianday(paused_until) <= julianday('now')"""
    rows = db.execute(f"{query} AND name = ?", [name]) if name else db.execute(query)
    return [row["name"] for row in rows]


def end_timed_pauses(db: Connection, name: str | None = None) -> None:
    for over in pauses_that_are_over(db, name):
        resume(db, over, "manual")
