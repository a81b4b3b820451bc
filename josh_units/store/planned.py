"""The rows of `ingestion_planned`: runs that are asked for at a set time."""

from josh_units.model.run import Cause
from josh_units.model.start import Planned, QueueEntry
from josh_units.store import queue
from josh_units.store.session import Session
from josh_units.text.times import stored_time, to_utc_text

_SELECT = "SELECT run_at, source, actor FROM ingestion_planned"


def add(db: Session, plan: Planned) -> None:
    """Store a plan, unless the source has one for that time."""
    query = "INSERT INTO ingestion_planned VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
    db.sql.write(query, [plan.source, to_utc_text(plan.at), plan.actor])
    db.touched.add(plan.source)


def remove(db: Session, plan: Planned) -> None:
    """Delete a plan."""
    query = "DELETE FROM ingestion_planned WHERE source = ? AND run_at = ?"
    db.sql.write(query, [plan.source, to_utc_text(plan.at)])
    db.touched.add(plan.source)


def plans(db: Session, name: str | None = None) -> list[Planned]:
    """Read the plans of one source or of all, the earliest first."""
    query = f"{_SELECT} WHERE source = coalesce(?, source) ORDER BY run_at, source"
    return [Planned(stored_time(at), *rest) for at, *rest in db.sql.query(query, [name])]


def queue_those_due(db: Session, now: float) -> None:
    """Make a trigger of each plan whose time has come, however long ago."""
    now = db.coordinator.agreed_time(now)
    rows, at = "FROM ingestion_planned WHERE run_at <= ?", [to_utc_text(now)]
    if due := db.sql.query(f"SELECT source, actor {rows} ORDER BY run_at", at):
        db.sql.write(f"DELETE {rows}", at)
    db.load([name for name, _ in due])
    for name, actor in due:
        queue.add(db, QueueEntry(name, Cause.TRIGGER, now, actor=actor))
