"""How far a source's ticks are accounted for, and the skips."""

from sqlite3 import Connection
from typing import NamedTuple

from josh_units.source import Mode
from josh_units.store.failures import DatabaseUnusable
from josh_units.store.kinds import SkipReason
from josh_units.text.times import stored_time, to_utc_text


class TickHistory(NamedTuple):
    """What the database knows that bears on a source's next tick."""

    mode: Mode = "scheduled"
    mode_since: float = 0
    previous_mode: Mode | None = None
    previous_mode_since: float = 0
    last_tick: float = 0  # every tick up to here is a run, a skip or waiting to be one
    busy_until: float = 0  # when the timer's own service last ended a run
    busy_since: float = 0


class Skip(NamedTuple):
    """A stretch of ticks that did not run, all for one reason."""

    first: int
    last: int
    ticks: int
    reason: SkipReason
    detail: str | None = None


def history(db: Connection, name: str) -> TickHistory:
    query = """SELECT schedule_mode, mode_changed_at, previous_mode, previous_mode_since,
               last_tick_at, busy_until FROM ingestion_sources WHERE name = ?"""
    if (row := db.execute(query, [name]).fetchone()) is None:
        raise DatabaseUnusable(f"the database has no row for {name}", "Run `josh-units install`.")
    mode, since, previous_mode, *times = row
    return TickHistory(mode, stored_time(since), previous_mode, *map(stored_time, times))


def claim(db: Connection, name: str, tick: float) -> None:
    """Mark the ticks up to this one as taken care of, so that no fire takes them again."""
    _set_time(db, name, "last_tick_at", tick)


def record_skips(db: Connection, name: str, skips: list[Skip], last_tick: float) -> None:
    """Add the skips that follow `last_tick`, and claim their ticks."""
    for skip in skips:
        add_skip(db, name, skip, follows=last_tick)
        last_tick = skip.last
    if skips:
        claim(db, name, last_tick)


def add_skip(db: Connection, name: str, skip: Skip, follows: float) -> None:
    """Add a row, or lengthen the last one if it ends at `follows` and has the same reason."""
    first, last = to_utc_text(skip.first), to_utc_text(skip.last)
    lengthened = db.execute(
        """UPDATE ingestion_skips SET last_scheduled_for = ?, count = count + ?
           WHERE id = (SELECT max(id) FROM ingestion_skips WHERE source = ?)
             AND reason = ? AND detail IS ? AND last_scheduled_for = ?""",
        [last, skip.ticks, name, skip.reason, skip.detail, to_utc_text(follows)],
    )
    if not lengthened.rowcount:
        db.execute(
            """INSERT INTO ingestion_skips
               (source, scheduled_for, last_scheduled_for, count, reason, detail)
               VALUES (?, ?, ?, ?, ?, ?)""",
            [name, first, last, skip.ticks, skip.reason, skip.detail],
        )


def skip_of(db: Connection, name: str, tick: int) -> Skip | None:
    """The stretch that holds this tick, if it was skipped."""
    query = """SELECT scheduled_for, last_scheduled_for, count, reason, detail FROM ingestion_skips
               WHERE source = ? AND ? BETWEEN scheduled_for AND last_scheduled_for
               ORDER BY id DESC LIMIT 1"""
    row = db.execute(query, [name, to_utc_text(tick)]).fetchone()
    return Skip(int(stored_time(row[0])), int(stored_time(row[1])), *row[2:]) if row else None


def set_next_due(db: Connection, name: str, tick: int | None) -> None:
    _set_time(db, name, "next_due_at", tick)


def excuse_tick(db: Connection, name: str, tick: int, next_tick: int | None) -> None:
    """Let the next tick be the one that is due, unless an earlier one than this is still owed."""
    db.execute(
        "UPDATE ingestion_sources SET next_due_at = ? WHERE name = ? AND next_due_at = ?",
        [next_tick and to_utc_text(next_tick), name, to_utc_text(tick)],
    )


def set_busy_until(db: Connection, name: str, now: float) -> None:
    _set_time(db, name, "busy_until", now)


def _set_time(db: Connection, name: str, column: str, time: float | None) -> None:
    text = None if time is None else to_utc_text(time)
    db.execute(f"UPDATE ingestion_sources SET {column} = ? WHERE name = ?", [text, name])
