"""The rows of `ingestion_deadlines`, and reading all that a deadline is judged by."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from josh_units.model.health import DEADLINES_ON_RECORD, Readiness
from josh_units.model.paths import is_source_name
from josh_units.model.source import Source
from josh_units.rules.deadlines import Deadline, Judge, Stage, Success, known_until
from josh_units.sql.connection import Rows, with_asked
from josh_units.store import facts, sources
from josh_units.store.session import Session
from josh_units.store.state import FULL_SUCCESS, IS_REGULAR
from josh_units.text.times import clamp_time, stored_time, to_utc_text

_RECENT = 9  # the successes that are read of each source, and the skips

_SELECT = f"""
    SELECT source, due_at, tick_at, ready_at, at_fault FROM asked
    JOIN ingestion_deadlines ON source = asked.name AND due_at >= coalesce((
        SELECT due_at FROM ingestion_deadlines WHERE source = asked.name
        ORDER BY due_at DESC LIMIT 1 OFFSET {DEADLINES_ON_RECORD}), '')
    ORDER BY due_at"""
_HAS_ENDED = f"status != 'running' AND {IS_REGULAR}"
# The rerun of a chained run vouches for its inputs no more than that run did.
_SUCCESS_COLUMNS = (
    "source, id, started_at, finished_at, triggered_by != 'scheduler' AND rerun_of IS NULL"
)
_SKIP_COLUMNS = "source, scheduled_for, reason"


class Judgement(NamedTuple):
    """A source's deadlines, as they are stored and as they are now."""

    stored: list[Deadline]
    present: list[Deadline]
    readiness: Readiness


def judge(db: Session, known: Mapping[str, Source], now: float) -> dict[str, Judgement]:
    """Judge the deadlines of these sources, which have rows and `ready_by`. It writes nothing."""
    now = db.coordinator.agreed_time(now)
    involved = _with_all_upstream(db, known)
    everyone = dict.fromkeys(involved, 0)
    rows, successes, skips, endings = db.sql.query_all(
        with_asked(dict.fromkeys(known, 0), _SELECT),
        db.sql.newest_rows("ingestion_runs", _SUCCESS_COLUMNS, everyone, FULL_SUCCESS, _RECENT),
        db.sql.newest_rows("ingestion_skips", _SKIP_COLUMNS, everyone, "TRUE", _RECENT),
        db.sql.newest_rows("ingestion_runs", "source, status", everyone, _HAS_ENDED, 1),
    )
    stages = _stages(db, involved, successes, _skipped_at(skips), dict(endings), now)
    stored: dict[str, list[Deadline]] = {name: [] for name in known}
    for name, *values in rows:
        stored[name].append(_parse(*values))
    judges: dict[float, Judge] = {}
    found, has_watched = {}, any(source.timer for source in involved.values())
    for name, before in stored.items():
        at = known_until(name, stages, now) if has_watched else now
        judged = judges.setdefault(at, Judge(stages, at, db.coordinator.clock_tolerance))
        present = judged.deadlines(name, before)
        readiness = judged.readiness(name, present)
        if readiness.review_at and readiness.review_at <= now and at < now:
            readiness = readiness._replace(review_at=None, awaits_journal=True)
        found[name] = Judgement(before, present, readiness)
    return found


def save(db: Session, judgements: Mapping[str, Judgement]) -> None:
    """Store the deadlines that have changed, and delete those that no longer count."""
    changed = []
    for name, (stored, present, _) in judgements.items():
        changed += [_row(name, deadline) for deadline in set(present) - set(stored)]
        for due in {one.due_at for one in stored} - {one.due_at for one in present}:
            query = "DELETE FROM ingestion_deadlines WHERE source = ? AND due_at = ?"
            db.sql.write(query, [name, to_utc_text(due)])
    db.sql.upsert("ingestion_deadlines", "source, due_at", *changed)


def _with_all_upstream(db: Session, known: Mapping[str, Source]) -> dict[str, Source]:
    """Add the settings of all their inputs, at any distance, and read the states of all."""
    found, asked = dict(known), set(known)
    while missing := {name for source in found.values() for name in source.inputs} - asked:
        asked |= (missing := missing | sources.upstream(db, missing))
        read = db.coordinator.settings_of(missing - found.keys())
        found |= {name: installed.source for name, installed in read.items() if installed}
    db.load(asked)
    return {name: source for name, source in found.items() if sources.find(db, name)}


def _stages(
    db: Session,
    involved: Mapping[str, Source],
    successes: Rows,
    skipped_at: Mapping[str, list[float]],
    last_status: Mapping[str, str],
    now: float,
) -> dict[str, Stage]:
    by_source: dict[str, list[Success]] = {name: [] for name in involved}
    for name, run_id, started_at, finished_at, is_by_hand in successes:
        times = _times([started_at, finished_at or started_at])
        by_source[name].append(Success(run_id, times[0] or 0, times[1] or 0, bool(is_by_hand)))
    stages = {}
    for name, source in involved.items():
        state = db.state(name)
        alive = (run for run in state.running if not db.coordinator.has_ended(run))
        row = sources.require(db, name).at(now)
        # The row outlasts the history, and is cleared when the source is given other inputs.
        last_skip = stored_time(row.unchanged_at)
        stages[name] = Stage(
            source,
            row,
            tuple(by_source[name]),
            (*skipped_at.get(name, ()), last_skip) if last_skip else (),
            next((run for run in alive if run.is_regular), None),
            tuple(entry for entry in state.queue.values() if entry.is_regular),
            last_status.get(name, "success") != "success",
            facts.stale_inputs(db, source, now),
        )
    return stages


def _skipped_at(skips: Rows) -> dict[str, list[float]]:
    """List by source the times of those skips that were for want of new data."""
    found: dict[str, list[float]] = {}
    for name, at, reason in skips:
        if reason == "no_new_data":
            found.setdefault(name, []).append(clamp_time(stored_time(at)))
    return found


def _times(stored: Collection[object]) -> list[float | None]:
    return [clamp_time(stored_time(text)) or None for text in stored]


def _parse(due_at: object, tick_at: object, ready_at: object, at_fault: object) -> Deadline:
    due, tick, ready = _times([due_at, tick_at, ready_at])
    return Deadline(due or 0, tick, ready, str(at_fault) if is_source_name(at_fault) else None)


def _row(name: str, deadline: Deadline) -> dict[str, object]:
    times = zip(("due_at", "tick_at", "ready_at"), deadline[:3], strict=True)
    texts = {column: at and to_utc_text(at) for column, at in times}
    return {"source": name, **texts, "at_fault": deadline.at_fault}
