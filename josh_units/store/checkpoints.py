"""What a class carries from run to run: its state and its failed references, as JSON text."""

from collections.abc import Callable
from typing import NamedTuple

from josh_units.errors import LockHeld, RunClosed
from josh_units.model.rows import parse_rows
from josh_units.model.run import EarlierAttempts, Progress, Run
from josh_units.sql.connection import Query
from josh_units.store import runs
from josh_units.store.session import Session
from josh_units.store.state import Success
from josh_units.text.times import to_utc_text


class FailedItem(NamedTuple):
    """A reference that a class could not load, and tries again."""

    reference: str
    error: str
    attempts: int
    first_failed_at: str
    last_failed_at: str
    run_id: int


class Checkpoint(NamedTuple):
    """What a class carries from one run to the next."""

    state: str = "{}"
    # Those tried longest ago come first, so that runs which are cut off take turns at them.
    failed: tuple[FailedItem, ...] = ()


class EarlierWork(NamedTuple):
    """What a run is told of those before it."""

    last_success: Success | None
    attempts: EarlierAttempts  # of its own series
    checkpoint: Checkpoint


def read_checkpoint(db: Session, name: str) -> Checkpoint:
    """Read a source's state and its failed references, both as of one moment."""
    query = f"""SELECT {", ".join(FailedItem._fields)} FROM ingestion_failed_items
                WHERE source = ? ORDER BY last_failed_at, rowid"""
    with db.transaction(to_write=False):
        failed, states = db.sql.query_all(
            Query(query, [name]),
            Query("SELECT state FROM ingestion_state WHERE source = ?", [name]),
        )
    return Checkpoint(str(states[0][0]) if states else "{}", tuple(FailedItem(*r) for r in failed))


def read_earlier_work(db: Session, run: Run, *, is_class: bool) -> EarlierWork:
    """Read what a run that has begun needs to know. Only a class has a checkpoint."""
    query = """SELECT coalesce(records_kept, 0), coalesce(records_loaded, 0) FROM ingestion_runs
               WHERE source = ? AND id < ? AND mode = 'incremental' ORDER BY id DESC LIMIT ?"""
    rows = db.sql.query(query, [run.source, run.id, run.attempt - 1]) if run.attempt > 1 else []
    each = parse_rows(EarlierAttempts, rows)
    attempts = EarlierAttempts(sum(e.kept for e in each), max((e.most for e in each), default=0))
    checkpoint = read_checkpoint(db, run.source) if is_class else Checkpoint()
    return EarlierWork(db.state(run.source).last_success, attempts, checkpoint)


def save_checkpoint(db: Session, run: Run, achieved: Progress) -> None:
    """Store a run's checkpoint: its state and its failed references, all or nothing."""
    with db.transaction():
        if not db.coordinator.may_write(run, runs.running(db, run.source)):
            raise RunClosed(run.id)
        write(db, run.source, run.id, achieved)


def edit_checkpoint(
    db: Session, name: str, take_lock: Callable[[], bool], change: Callable[[Checkpoint], Progress]
) -> None:
    """Store what `change` makes of the checkpoint. Raises LockHeld if the source is running."""
    with db.transaction():
        before = read_checkpoint(db, name)
        # Only now: a tick that came while we waited for the database would find the lock held.
        if not take_lock() or runs.live_run(db, name):
            hint = f"Try again when it has ended, or end it with `josh-units stop {name}`."
            raise LockHeld(runs.lock_holder(db, name), hint)
        write(db, name, 0, change(before))


def reword_references(db: Session, name: str, new_texts: dict[str, str]) -> None:
    """Give failed references other texts, and keep all else about them."""
    query = "UPDATE ingestion_failed_items SET reference = ? WHERE source = ? AND reference = ?"
    with db.transaction():
        for old, new in new_texts.items():
            _forget(db, name, new)
            db.sql.write(query, [new, name, old])


def write(db: Session, name: str, run_id: int, achieved: Progress) -> None:
    """Store what a run has achieved, within a transaction."""
    for reference, failure in achieved.references:
        if failure is None:
            _forget(db, name, reference)
        else:
            _remember(db, [name, reference, failure.error, run_id, to_utc_text(failure.at)])
    if achieved.state is not None:
        db.sql.upsert("ingestion_state", "source", {"source": name, "state": achieved.state})
    if achieved.records_kept is not None:
        query = "UPDATE ingestion_runs SET records_kept = ? WHERE id = ?"
        db.sql.write(query, [achieved.records_kept, run_id])


def _remember(db: Session, values: list[object]) -> None:
    """Add a failure. A reference may be too long for a unique index, so this is no upsert."""
    same = "source = ?1 AND reference = ?2"
    again = f"""UPDATE ingestion_failed_items
                SET error = ?3, run_id = ?4, last_failed_at = ?5, attempts = attempts + 1
                WHERE {same}"""
    first = f"""INSERT INTO ingestion_failed_items
                    (source, reference, error, run_id, first_failed_at, last_failed_at)
                SELECT ?1, ?2, ?3, ?4, ?5, ?5
                WHERE NOT EXISTS (SELECT 1 FROM ingestion_failed_items WHERE {same})"""
    db.sql.write(again, values)
    db.sql.write(first, values)


def _forget(db: Session, name: str, reference: str) -> None:
    query = "DELETE FROM ingestion_failed_items WHERE source = ? AND reference = ?"
    db.sql.write(query, [name, reference])
