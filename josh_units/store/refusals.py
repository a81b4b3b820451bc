"""Starts by hand that found the lock held. They have no run, so their caller looks here."""

from sqlite3 import Connection

from josh_units.text.times import HOUR, to_utc_text


def add(db: Connection, instance: str, holder: str, now: float) -> None:
    """Note who held the lock, and forget refusals that nobody can still be asking about."""
    db.execute("DELETE FROM ingestion_refusals WHERE refused_at < ?", [to_utc_text(now - HOUR)])
    db.execute(
        "INSERT OR REPLACE INTO ingestion_refusals VALUES (?, ?, ?)",
        [instance, to_utc_text(now), holder],
    )


def holder_of(db: Connection, instance: str) -> str | None:
    """Who held the lock when that instance was refused, or None if it was not."""
    query = "SELECT holder FROM ingestion_refusals WHERE instance = ?"
    row = db.execute(query, [instance]).fetchone()
    return str(row[0]) if row else None
