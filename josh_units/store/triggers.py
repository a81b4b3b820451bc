"""Triggers that wait for their run. A source holds one, so any number become one run."""

from sqlite3 import Connection, Row

from josh_units.text.times import to_utc_text


def request(db: Connection, name: str, actor: str, now: float) -> None:
    db.execute(
        """UPDATE ingestion_sources SET trigger_at = ?, trigger_actor = ?
           WHERE name = ? AND trigger_at IS NULL""",
        [to_utc_text(now), actor, name],
    )


def pending(db: Connection, name: str | None = None) -> list[Row]:
    """Those of a paused source keep until it is resumed."""
    query = """SELECT name, trigger_at, trigger_actor, waiting_for FROM ingestion_sources
               WHERE trigger_at IS NOT NULL AND schedule_mode != 'paused'"""
    return (db.execute(f"{query} AND name = ?", [name]) if name else db.execute(query)).fetchall()


def clear(db: Connection, name: str) -> None:
    db.execute(
        "UPDATE ingestion_sources SET trigger_at = NULL, trigger_actor = NULL WHERE name = ?",
        [name],
    )
