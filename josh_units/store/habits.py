"""A source's habit, read from its runs, and what is stored of a run that is far from it."""

from typing import NamedTuple

from josh_units.errors import BadInput
from josh_units.host.manager import Service
from josh_units.model.rows import parse_rows
from josh_units.model.run import Cause, Outcome, Run
from josh_units.rules.usual import LEVEL_RUNS, RECENT_RUNS, Habit, Sample, moments_like
from josh_units.store import endings, queue, runs
from josh_units.store.session import Session
from josh_units.store.state import FULL_SUCCESS, IS_REGULAR
from josh_units.store.writing import writing
from josh_units.text.times import clamp_time, seconds_between, stored_time, to_utc_text


class _Row(NamedTuple):
    started_at: str
    scheduled_for: str | None = None
    finished_at: str | None = None
    records_loaded: int | None = None
    bytes_written: int | None = None
    triggered_by: str | None = None
    attempt: int = 1
    unusual: str | None = None
    accepted: bool = False


# A source's ids rise with time, so `search` bisects them for its last run before each moment. An
# index by source and time would do that in one step, but would make a migration read every run.
# `walk` then goes back from the run after that one, and from the run that is to be compared.
_SELECT = f"""
    WITH RECURSIVE moments (moment) AS (VALUES {{moments}}),
    search (moment, bound, step) AS (
        SELECT moment, CAST(0 AS BIGINT), CAST({{step:d}} AS BIGINT) FROM moments
        UNION ALL
        SELECT moment, CASE WHEN moment >= (
                SELECT started_at FROM ingestion_runs
                WHERE source = :source AND id >= bound + step ORDER BY id LIMIT 1)
            THEN bound + step ELSE bound END, step / 2
        FROM search WHERE step > 0),
    walk (place, remaining) AS (
        SELECT CAST(:id AS BIGINT), {RECENT_RUNS}
        UNION ALL
        SELECT coalesce((
                SELECT id FROM ingestion_runs
                WHERE source = :source AND {FULL_SUCCESS} AND id > bound ORDER BY id LIMIT 1),
            bound + 1), {LEVEL_RUNS + 1}
        FROM (SELECT DISTINCT bound FROM search WHERE step = 0) AS found
        UNION ALL
        SELECT (SELECT id FROM ingestion_runs
                WHERE source = :source AND {FULL_SUCCESS} AND id < place ORDER BY id DESC LIMIT 1),
            remaining - 1
        FROM walk WHERE remaining > 0 AND place IS NOT NULL)
    SELECT {", ".join(_Row._fields)}
    FROM (SELECT DISTINCT place FROM walk WHERE place < :id) AS chosen
    CROSS JOIN ingestion_runs WHERE id = place AND source = :source AND {FULL_SUCCESS}"""


def read_habit(db: Session, run: Run, zone: str) -> Habit:
    """Read what is usual for the run, in one query for some 300 earlier runs at most."""
    at = _moment_of(run)
    moments = {
        f"moment_{chr(ord('a') + number)}": to_utc_text(clamp_time(moment))
        for number, moment in enumerate(moments_like(at, zone))
    }
    query = _SELECT.format(
        moments=", ".join(f"(:{name})" for name in moments), step=1 << run.id.bit_length() >> 1
    )
    rows = parse_rows(_Row, db.sql.query(query, moments | {"source": run.source, "id": run.id}))
    latest = stored_time(run.started_at)
    return Habit((one for one in map(_sample, rows) if 0 < one.at <= latest), at, zone)


def note_overrun(db: Session, run: Run, unusual: str) -> None:
    """Store that an open run is far over its usual time, and have that told."""
    with writing(db):
        if db.coordinator.may_write(run, runs.running(db, run.source)):
            runs.set_unusual(db, run, unusual)
            db.forget([run.source])
            db.to_wake.add(Service.HEALTH_PASS)


def accept(db: Session, name: str) -> Run:
    """Make the last incremental run that has ended the new usual, and return it as it was.

    One that failed only for being unusual becomes a success, with all that follows from one.
    """
    query = f"""SELECT id FROM ingestion_runs WHERE source = ? AND {IS_REGULAR}
               AND status != 'running' ORDER BY id DESC LIMIT 1"""
    with writing(db) as now:
        if (run := runs.find(db, name, db.sql.value(query, name) or 0)) is None:
            hint = f"Accept one when it has ended; `josh-units run {name}` starts one."
            raise BadInput(f"{name} has no run to take as the usual", hint)
        had_failed = run.status != "success"
        if had_failed and not (run.status == "failed" and run.unusual):
            problem = f"run {run.id} of {name} did not succeed, so it cannot be the usual"
            raise BadInput(problem, f"See `josh-units why {name}`.")
        query = """UPDATE ingestion_runs SET accepted = 1, unusual = NULL, warning = ?, retried = 0
                   WHERE id = ?"""
        db.sql.write(query, [run.job_warning, run.id])
        db.touched.add(name)
        if had_failed:
            queue.remove(db, name, Cause.RETRY)
            endings.close_run(db, run, _as_success(run), now, stored_time(run.finished_at))
        db.to_wake |= {Service.DISPATCHER, Service.HEALTH_PASS}
    return run


def _as_success(run: Run) -> Outcome:
    stored = Outcome(
        **{key: value for key, value in run._asdict().items() if key in Outcome._fields}
    )
    return stored._replace(status="success", error=None, warning=run.job_warning, unusual=None)


def _moment_of(run: Run | _Row) -> float:
    return clamp_time(stored_time(run.scheduled_for) or stored_time(run.started_at))


def _sample(row: _Row) -> Sample:
    seconds = seconds_between(row.started_at, row.finished_at)
    records, written, seconds = (
        None if value is None or value < 0 else value
        for value in (row.records_loaded, row.bytes_written, seconds)
    )
    return Sample(
        _moment_of(row),
        records,
        written,
        seconds,
        is_by_hand=row.triggered_by == "manual" and not row.scheduled_for,
        is_retry=row.attempt > 1,
        was_unusual=bool(row.unusual),
        is_accepted=bool(row.accepted),
    )
