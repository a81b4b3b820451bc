"""Runners that hold their source's lock while they wait for its dependencies."""

from sqlite3 import Connection
from typing import NamedTuple

from josh_units.text.times import stored_time, to_utc_text


class Waiter(NamedTuple):
    source: str
    awaited: str
    tick: int | None  # the one that it has claimed
    process: str


def begin(db: Connection, waiter: Waiter, since: float) -> None:
    tick = waiter.tick and to_utc_text(waiter.tick)
    db.execute(
        """UPDATE ingestion_sources
           SET waiting_for = ?, waiting_tick = ?, waiting_process = ?, waiting_since = ?
           WHERE name = ?""",
        [waiter.awaited, tick, waiter.process, to_utc_text(since), waiter.source],
    )


def end(db: Connection, name: str) -> None:
    db.execute(
        """UPDATE ingestion_sources
           SET waiting_for = NULL, waiting_tick = NULL, waiting_process = NULL
           WHERE name = ? AND waiting_for IS NOT NULL""",
        [name],
    )


def find(db: Connection, name: str) -> Waiter | None:
    return next(iter(_select(db, "name = ?", name)), None)


def all_waiters(db: Connection) -> list[Waiter]:
    return _select(db, "1")


def _select(db: Connection, condition: str, *values: object) -> list[Waiter]:
    query = f"""SELECT name, waiting_for, waiting_tick, waiting_process FROM ingestion_sources
                WHERE waiting_for IS NOT NULL AND {condition}"""
    return [
        Waiter(name, awaited, int(stored_time(tick)) or None, process)
        for name, awaited, tick, process in db.execute(query, values)
    ]
