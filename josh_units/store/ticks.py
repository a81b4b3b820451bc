"""Accounting for ticks: how far it has come for a source, and the skips."""

from sqlite3 import Connection, Row
from typing import NamedTuple

from josh_units.store.connection import DatabaseUnusable
from josh_units.text.times import stored_time, to_utc_text


class TickHistory(NamedTuple):
    """What the database knows that bears on a source's next tick."""

    mode: str = "scheduled"
    mode_since: float = 0
    previous_mode: str | None = None
    previous_mode_since: float = 0
    last_tick: float = 0  # every tick up to here has a run or a skip
    busy_until: float = 0  # when the timer's own service last ended a run


class Skip(NamedTuple):
    first: int
    last: int
    ticks: int
    reason: str
    detail: str | None = None


def standing(db: Connection, name: str) -> TickHistory:
    row = db.execute("SELECT * FROM ingestion_sources WHERE name = ?", [name]).fetchone()
    if row is None:
        raise DatabaseUnusable(f"the database has no row for {name}", "Run `josh-units install`.")
    return TickHistory(
        row["schedule_mode"],
        stored_time(row["mode_changed_at"]),
        row["previous_mode"],
        stored_time(row["previous_mode_since"]),
        stored_time(row["last_tick_at"]),
        stored_time(row["busy_until"]),
    )


def claim(db: Connection, name: str, tick: float) -> None:
    db.execute(
        "UPDATE ingestion_sources SET last_tick_at = ? WHERE name = ?", [to_utc_text(tick), name]
    )


def record_skips(db: Connection, name: str, skips: list[Skip], last_tick: float) -> None:
    for skip in skips:
        add_skip(db, name, skip, follows=last_tick)
        last_tick = skip.last
    if skips:
        claim(db, name, last_tick)


def add_skip(db: Connection, name: str, skip: Skip, follows: float) -> None:
    """`follows` is the tick before it: a skip that continues the last stretch lengthens its row."""
    lengthened = db.execute(
        """UPDATE ingestion_skips SET last_scheduled_for = ?, count = count + ?
           WHERE id = (SELECT max(id) FROM ingestion_skips WHERE source = ?)
             AND reason = ? AND detail IS ? AND last_scheduled_for = ?""",
        [to_utc_text(skip.last), skip.ticks, name, skip.reason, skip.detail, to_utc_text(follows)],
    )
    if not lengthened.rowcount:
        db.execute(
            """INSERT INTO ingestion_skips
               (source, scheduled_for, last_scheduled_for, count, reason, detail)
               VALUES (?, ?, ?, ?, ?, ?)""",
            [
                name,
                to_utc_text(skip.first),
                to_utc_text(skip.last),
                skip.ticks,
                skip.reason,
                skip.detail,
            ],
        )


def skip_of(db: Connection, name: str, tick: int) -> Row | None:
    query = """SELECT * FROM ingestion_skips
               WHERE source = ? AND ? BETWEEN scheduled_for AND last_scheduled_for
               ORDER BY id DESC LIMIT 1"""
    rows: list[Row] = db.execute(query, [name, to_utc_text(tick)]).fetchall()
    return rows[0] if rows else None


def set_next_due(db: Connection, name: str, tick: int | None) -> None:
    db.execute(
        "UPDATE ingestion_sources SET next_due_at = ? WHERE name = ?",
        [tick and to_utc_text(tick), name],
    )


def set_busy_until(db: Connection, name: str, now: float) -> None:
    db.execute(
        "UPDATE ingestion_sources SET busy_until = ? WHERE name = ?", [to_utc_text(now), name]
    )


def begin_wait(db: Connection, name: str, others: str, tick: int | None, process: str) -> None:
    db.execute(
        """UPDATE ingestion_sources SET waiting_for = ?, waiting_tick = ?, waiting_process = ?
           WHERE name = ?""",
        [others, tick and to_utc_text(tick), process, name],
    )


def end_wait(db: Connection, name: str) -> None:
    db.execute(
        """UPDATE ingestion_sources
           SET waiting_for = NULL, waiting_tick = NULL, waiting_process = NULL
           WHERE name = ? AND waiting_for IS NOT NULL""",
        [name],
    )


def abandon_wait(db: Connection, name: str, process: str | None = None) -> None:
    """A waiting runner has claimed its tick, so the tick of one that died needs a skip."""
    row = db.execute("SELECT * FROM ingestion_sources WHERE name = ?", [name]).fetchone()
    if row and row["waiting_for"] and process in (None, row["waiting_process"]):
        if tick := int(stored_time(row["waiting_tick"])):
            detail = f"cut short while waiting for {row['waiting_for']}"
            add_skip(db, name, Skip(tick, tick, 1, "blocked", detail), follows=0)
        end_wait(db, name)


def waiting_processes(db: Connection) -> dict[str, str]:
    return dict(
        db.execute(
            "SELECT name, waiting_process FROM ingestion_sources WHERE waiting_for IS NOT NULL"
        ).fetchall()
    )
