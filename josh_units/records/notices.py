"""The rows of `ingestion_notices`: the pings and the mails of output that wait for the courier.

A row holds neither a URL nor a recipient. Those are root's to find, in the installed settings.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from josh_units.model.paths import is_source_name
from josh_units.model.run import Outcome, Run, RunStatus
from josh_units.model.source import Source
from josh_units.records.engine import Records
from josh_units.records.rows import parse_rows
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


def note_start(db: Records, source: Source, run: Run, now: float) -> None:
    if _is_pinged(source, run):
        _add(db, run, "start", Outcome("running"), now)


def note_end(
    db: Records, source: Source, run: Run, outcome: Outcome, now: float, *, is_retried: bool
) -> None:
    """A failure that is to be tried again is no end, and a range's windows are not mailed."""
    if _is_pinged(source, run) and not is_retried:
        _add(db, run, "end", outcome, now)
    if source.mail_output and outcome.output_to_mail and not run.window_start:
        _add(db, run, "output", outcome, now, outcome.output_to_mail)


def waiting(db: Records) -> list[Notice]:
    """Those that this host has written, the oldest first."""
    query = f"""SELECT {_COLUMNS} FROM ingestion_notices WHERE ?1 IS NULL OR host = ?1
                ORDER BY run_id, kind != 'start'"""
    found = parse_rows(Notice, db.execute(query, [db.host]))
    return [notice for notice in found if is_source_name(notice.source)]


def output_of(db: Records, notice: Notice) -> str:
    query = f"SELECT output FROM ingestion_notices WHERE {_ONE}"
    return str(db.value(query, notice.run_id, notice.kind))


def count_try(db: Records, notice: Notice) -> None:
    query = f"UPDATE ingestion_notices SET tries = tries + 1 WHERE {_ONE}"
    db.execute(query, [notice.run_id, notice.kind])


def save(db: Records, notice: Notice) -> None:
    """Store how its delivery stands."""
    query = f"""UPDATE ingestion_notices
                SET sent_to = ?, error = ?, failing_since = ?, not_before = ?
                WHERE {_ONE}"""
    values = (notice.sent_to, notice.error, notice.failing_since, notice.not_before)
    db.execute(query, [*values, notice.run_id, notice.kind])


def remove(db: Records, done: Iterable[Notice]) -> None:
    with db.transaction():
        rows = [(notice.run_id, notice.kind) for notice in done]
        db.execute_each(f"DELETE FROM ingestion_notices WHERE {_ONE}", rows)


def _is_pinged(source: Source, run: Run) -> bool:
    """A good backfill must not hide from the check that the runs it expects have stopped."""
    return bool(source.ping_url_file) and run.mode == "incremental"


def _add(db: Records, run: Run, kind: Kind, outcome: Outcome, now: float, output: str = "") -> None:
    at, status, code = to_utc_text(now), outcome.status, outcome.exit_code
    notice = Notice(run.id, kind, run.source, run.started_at, at, status, code, len(output))
    marks = ", ".join("?" * (len(notice) + 2))
    query = f"""INSERT INTO ingestion_notices ({_COLUMNS}, output, host) VALUES ({marks})
                ON CONFLICT DO NOTHING"""
    db.execute(query, [*notice, output or None, db.host])
