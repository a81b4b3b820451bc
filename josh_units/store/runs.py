"""The rows of `ingestion_runs`, and the state that a class carries from run to run."""

from sqlite3 import Connection, Row
from typing import NamedTuple

from josh_units.text.times import to_utc_text

RUNNER_VANISHED = "the runner ended without a word (killed, or the power failed)"


class Start(NamedTuple):
    source: str
    mode: str
    triggered_by: str
    actor: str | None
    scheduled_for: str | None
    started_at: str
    invocation_id: str | None
    instance: str | None
    process: str


class Outcome(NamedTuple):
    status: str
    exit_code: int | None = None
    error: str | None = None
    items_discovered: int | None = None
    items_failed: int | None = None
    records_loaded: int | None = None
    output: str | None = None


def begin(db: Connection, start: Start) -> int:
    columns, marks = ", ".join(start._fields), ", ".join("?" * len(start))
    return (
        db.execute(f"INSERT INTO ingestion_runs ({columns}) VALUES ({marks})", start).lastrowid or 0
    )


def finish(db: Connection, run_id: int, outcome: Outcome, now: float) -> None:
    assignments = ", ".join(f"{column} = ?" for column in outcome._fields)
    db.execute(
        f"UPDATE ingestion_runs SET {assignments}, finished_at = ? WHERE id = ?",
        [*outcome, to_utc_text(now), run_id],
    )


def forget_output_of_last_success(db: Connection, name: str) -> None:
    db.execute(
        """UPDATE ingestion_runs SET output = NULL WHERE id =
           (SELECT max(id) FROM ingestion_runs WHERE source = ? AND status = 'success')""",
        [name],
    )


def interrupt(db: Connection, run_id: int, error: str, now: float) -> None:
    db.execute(
        """UPDATE ingestion_runs SET status = 'interrupted', error = ?, finished_at = ?
           WHERE id = ? AND (status = 'running' OR error = ?)""",
        [error, to_utc_text(now), run_id, RUNNER_VANISHED],
    )


def set_error(db: Connection, run_id: int, error: str) -> None:
    db.execute("UPDATE ingestion_runs SET error = ? WHERE id = ?", [error, run_id])


def running(db: Connection, name: str) -> list[Row]:
    query = "SELECT * FROM ingestion_runs WHERE source = ? AND status = 'running' ORDER BY id"
    return db.execute(query, [name]).fetchall()


def all_running(db: Connection) -> list[Row]:
    return db.execute("SELECT * FROM ingestion_runs WHERE status = 'running'").fetchall()


def recent(db: Connection, name: str, count: int) -> list[Row]:
    query = "SELECT * FROM ingestion_runs WHERE source = ? ORDER BY id DESC LIMIT ?"
    return db.execute(query, [name, count]).fetchall()


def last_id(db: Connection) -> int:
    return int(db.execute("SELECT coalesce(max(id), 0) FROM ingestion_runs").fetchone()[0])


def by_id(db: Connection, name: str, run_id: int) -> Row | None:
    query = "SELECT * FROM ingestion_runs WHERE source = ? AND id = ?"
    return _one(db, query, name, min(max(run_id, 0), 1 << 62))


def of_instance(db: Connection, name: str, instance: str, after_id: int) -> Row | None:
    query = "SELECT * FROM ingestion_runs WHERE source = ? AND id > ? AND instance = ?"
    return _one(db, query, name, after_id, instance)


def last_good_incremental(db: Connection, name: str) -> Row | None:
    query = """SELECT * FROM ingestion_runs
               WHERE source = ? AND status = 'success' AND mode = 'incremental'
               ORDER BY id DESC LIMIT 1"""
    return _one(db, query, name)


def carried_state(db: Connection, name: str) -> str:
    row = _one(db, "SELECT state FROM ingestion_state WHERE source = ?", name)
    return str(row["state"]) if row else "{}"


def carry_state(db: Connection, name: str, state: str) -> None:
    db.execute("INSERT OR REPLACE INTO ingestion_state VALUES (?, ?)", [name, state])


def _one(db: Connection, query: str, *values: object) -> Row | None:
    rows: list[Row] = db.execute(query, values).fetchall()
    return rows[0] if rows else None
