"""The rows of `ingestion_notices`: the pings and the mails of output that wait for the courier.

A row holds neither a URL nor a recipient. Those are root's to find, in the installed settings.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from josh_units.host.manager import Service
from josh_units.model.paths import is_source_name
from josh_units.model.rows import parse_rows
from josh_units.model.run import Outcome, Run, RunStatus
from josh_units.model.source import Source
from josh_units.sql.connection import Query
from josh_units.store.session import Session
from josh_units.text.times import to_utc_text

Kind = Literal["start", "end", "output"]

_ONE = "run_id = ? AND kind = ?"


class Notice(NamedTuple):
    """A row, but for its output. Times are UTC text, as they are stored."""

    run_id: int
    kind: Kind
    source: str
    started_at: str  # of the run
    written_at: str
    status: RunStatus
    exit_code: int | None
    size: int  # of the output
    sent_to: str = ""  # the addresses that have had it, with spaces between them
    error: str | None = None
    failing_since: str | None = None
    not_before: str | None = None


_COLUMNS = ", ".join(Notice._fields)


def note_start(db: Session, source: Source, run: Run, now: float) -> None:
    """Queue the ping of a run's start, if its source has a check."""
    if _is_pinged(source, run):
        _add(db, run, "start", Outcome("running"), now)


def note_end(
    db: Session, source: Source, run: Run, outcome: Outcome, now: float, *, is_retried: bool
) -> None:
    """Queue the ping of a run's end, and the mail of its output.

    A failure that is to be tried again is no end, and a range's windows are not mailed.
    """
    if _is_pinged(source, run) and not is_retried:
        _add(db, run, "end", outcome, now)
    if source.mail_output and outcome.output_to_mail and not run.window_start:
        _add(db, run, "output", outcome, now, outcome.output_to_mail)


def waiting_notices(db: Session) -> list[Notice]:
    """Read those that this host has written, the oldest first."""
    query = f"""SELECT {_COLUMNS} FROM ingestion_notices WHERE ?1 IS NULL OR host = ?1
                ORDER BY run_id, kind != 'start'"""
    found = parse_rows(Notice, db.sql.query(query, [db.coordinator.host]))
    return [notice for notice in found if is_source_name(notice.source)]


def begin_delivery(db: Session, notice: Notice) -> str:
    """Count a try, and return the notice's output.

    On a disk too full to store a delivery, this fails first. Or each round would repeat it.
    """
    key = [notice.run_id, notice.kind]
    _, rows = db.sql.query_all(
        Query(f"UPDATE ingestion_notices SET tries = tries + 1 WHERE {_ONE}", key),
        Query(f"SELECT output FROM ingestion_notices WHERE {_ONE}", key),
    )
    return str(rows[0][0] if rows else None)


def save_notice(db: Session, notice: Notice) -> None:
    """Store how its delivery stands."""
    query = f"""UPDATE ingestion_notices
                SET sent_to = ?, error = ?, failing_since = ?, not_before = ?
                WHERE {_ONE}"""
    values = (notice.sent_to, notice.error, notice.failing_since, notice.not_before)
    db.sql.write(query, [*values, notice.run_id, notice.kind])


def remove_notices(db: Session, done: Iterable[Notice]) -> None:
    """Delete notices that have been delivered or given up."""
    with db.transaction():
        for one in done:
            db.sql.write(f"DELETE FROM ingestion_notices WHERE {_ONE}", [one.run_id, one.kind])


def _is_pinged(source: Source, run: Run) -> bool:
    """A good backfill must not hide from the check that the runs it expects have stopped."""
    return bool(source.ping_url_file) and run.is_regular


def _add(db: Session, run: Run, kind: Kind, outcome: Outcome, now: float, output: str = "") -> None:
    at, status, code = to_utc_text(now), outcome.status, outcome.exit_code
    notice = Notice(run.id, kind, run.source, run.started_at, at, status, code, len(output))
    marks = ", ".join("?" * (len(notice) + 2))
    query = f"""INSERT INTO ingestion_notices ({_COLUMNS}, output, host) VALUES ({marks})
                ON CONFLICT DO NOTHING"""
    db.sql.write(query, [*notice, output or None, db.coordinator.host])
    db.to_wake.add(Service.COURIER)
