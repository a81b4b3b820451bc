"""The rows of `ingestion_told`: what a cluster has told of a subject, and who is telling more."""

from collections.abc import Collection
from typing import NamedTuple

from josh_units.records import hosts
from josh_units.records.engine import Records
from josh_units.records.rows import parse_row
from josh_units.text.times import MINUTE, stored_time, to_utc_text

CLAIM_LASTS = 10 * MINUTE


class Row(NamedTuple):
    told: str
    told_before: str | None
    host: str
    claimed_at: str | None


def read(db: Records) -> dict[str, Row]:
    query = f"SELECT subject, {', '.join(Row._fields)} FROM ingestion_told"
    return {subject: row for subject, *rest in db.execute(query) if (row := parse_row(Row, rest))}


def is_claimed_elsewhere(db: Records, row: Row) -> bool:
    age = hosts.database_time(db) - stored_time(row.claimed_at)
    return bool(row.claimed_at) and row.host != db.host and age < CLAIM_LASTS


def as_it_stands(db: Records, row: Row) -> str | None:
    """What another host has claimed and never delivered counts as untold."""
    return row.told_before if row.claimed_at and row.host != db.host else row.told


def store(db: Records, subject: str, row: Row | None, told: str, *, has_alerts: bool) -> None:
    """`row` is the present one. With alerts to deliver, this host has the claim."""
    before = None
    if row and has_alerts:
        before = row.told_before if row.claimed_at else row.told
    claimed_at = to_utc_text(hosts.database_time(db)) if has_alerts else None
    new = Row(told, before, str(db.host), claimed_at)
    if row is None or has_alerts or row.claimed_at or row.told != told:
        db.upsert("ingestion_told", "subject", {"subject": subject, **new._asdict()})


def release(db: Records, but_for: Collection[str]) -> None:
    """Give up this host's claims, since their alerts have been delivered."""
    query = """UPDATE ingestion_told SET claimed_at = NULL, told_before = NULL
               WHERE subject = ? AND host = ?"""
    claimed = [name for name, row in read(db).items() if row.claimed_at and row.host == db.host]
    db.execute_each(query, [[name, db.host] for name in claimed if name not in but_for])
