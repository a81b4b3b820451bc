"""Copying the runs of watched timers into the records, where they count as our own do."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from josh_units.model.health import SourceRow
from josh_units.model.run import IN_SYSTEMD, NO_TIMEOUT, Cause, Outcome, Run
from josh_units.model.source import Source
from josh_units.model.start import Skip
from josh_units.model.timers import UnitRun
from josh_units.rules import watched_timers as rules
from josh_units.rules.usual import LEAST_OVERRUN, Sample, with_verdict
from josh_units.rules.watched_timers import Copied, Reading
from josh_units.store import chains, endings, habits, queue, runs, sources, ticks
from josh_units.store.session import Session
from josh_units.store.writing import writing
from josh_units.text.times import stored_time, to_utc_text

_RECENT_RUNS = 50  # among which a run that the journal names again is looked for
_AFTER_ALL_RUNS = 1 << 40  # as the id of a run that has none yet


class _Update(NamedTuple):
    """All that is to be stored of one source."""

    source: Source
    copied: Copied
    reading: Reading
    news: list[UnitRun]
    unusual: dict[str, str]  # by invocation


def read_copied(db: Session, watching: Collection[Source]) -> dict[str, Copied]:
    """Read what is on record of those of these sources that have a row for their timer."""
    names = dict.fromkeys((source.name for source in watching), 0)
    columns = "source, invocation_id, started_at"
    with db.transaction(to_write=False):
        db.load(names)
        rows = db.sql.query(
            *db.sql.newest_rows("ingestion_runs", columns, names, "TRUE", _RECENT_RUNS)
        )
    recent: dict[str, list[tuple[str, float]]] = {name: [] for name in names}
    for name, invocation, started_at in rows:
        recent[name].append((invocation, stored_time(started_at)))
    return {
        source.name: Copied(
            state.row,
            [run for run in state.running if run.is_watched],
            {invocation for invocation, _ in recent[source.name] if invocation},
            max((at for _, at in recent[source.name]), default=0),
            state.last_skip,
        )
        for source in watching
        if (state := db.state(source.name)).row and state.row.timer == source.timer
    }


def record_readings(
    db: Session, copied: Mapping[str, Copied], readings: Mapping[Source, Reading]
) -> None:
    """Store what is new in these readings. `copied` is what was on record before they were made."""
    updates = []
    for source, reading in readings.items():
        news = rules.news_of(before := copied[source.name], reading)
        unusual = _find_unusual(db, source, before, reading, news)
        updates.append(_Update(source, before, reading, news, unusual))
    with writing(db) as now:
        db.load(names := [source.name for source in readings])
        db.coordinator.prefetch(names)
        # After a restore in the meantime, the next pass reads from where that has put the cursor.
        current = [
            u for u in updates if _place(sources.find(db, u.source.name)) == _place(u.copied.row)
        ]
        to_close = {update.source.name: _write(db, update) for update in current}
        if not any(update.news for update in current):
            return
        db.forget(names)  # so that the new rows are read back with their ids, all at once
        db.load(names)
        chains.load_followers(db, names)
        for name, ended in to_close.items():
            for run in runs.running(db, name):
                if found := ended.get(run.invocation_id or ""):
                    endings.close_run(db, run, found[0], now, found[1])
        queue.wake_dispatcher_unless_empty(db)


def _place(row: SourceRow | None) -> tuple[object, ...]:
    return (row.timer, row.watched_since, row.journal_cursor, row.journal_read_at) if row else ()


def _find_unusual(
    db: Session, source: Source, copied: Copied, reading: Reading, news: Sequence[UnitRun]
) -> dict[str, str]:
    """Compare the last new success, and a run that is still going, with the source's habit."""
    if source.unusual == "ignore":
        return {}
    timed = [run for run in news if run.is_timed and not rules.is_before_install(copied.row, run)]
    told = {run.invocation_id for run in copied.open_runs if run.unusual}
    chosen = [run for run in timed if run.status == "success"][-1:] + [
        run
        for run in timed
        if run.status == "running" and run.invocation_id not in told
        if reading.at - run.started_at >= LEAST_OVERRUN
    ]
    found = {}
    for run in chosen:
        asked = _as_run(db, source, run, reading)._replace(id=_AFTER_ALL_RUNS)
        habit = habits.read_habit(db, asked, db.scope.zone_of(source))
        if run.status == "running":
            found[run.invocation_id] = habit.overrun(reading.at - run.started_at)
        else:
            found[run.invocation_id] = habit.difference(Sample(0, seconds=run.duration))
    return {invocation: text for invocation, text in found.items() if text}


def _write(db: Session, update: _Update) -> dict[str, tuple[Outcome, float]]:
    """Write the source's new rows. Returns the ends of the runs that are left to `close_run`.

    Of a backlog only the last success is among those, since all would queue the same chained run.
    """
    source, copied, reading, news, unusual = update
    name, row = source.name, copied.row
    open_runs = {run.invocation_id: run for run in copied.open_runs}
    live = [run for run in news if not rules.is_before_install(row, run)]
    last_success = next((run for run in reversed(live) if run.status == "success"), None)
    held_back_since, last_start = stored_time(row.held_back_since) or None, copied.last_start
    to_close = {}
    if not reading.has_more and (missed := rules.missed_tick(source, copied, reading, news)):
        ticks.add_skip(db, name, missed, follows=0)
    for run in news:
        stored, odd = open_runs.get(run.invocation_id), unusual.get(run.invocation_id)
        if run.status == "skipped":
            if stored:  # ExecCondition= is asked once the unit has begun to start
                runs.delete(db, stored)
            _add_skip(db, name, rules.skip_of(run), last_start)
            held_back_since = held_back_since or run.started_at
            continue
        held_back_since, last_start = None, run.started_at
        new = _as_run(db, source, run, reading)
        if run.finished_at is None:
            if stored is None:
                runs.append(db, new._replace(unusual=odd))
            elif odd:
                runs.set_unusual(db, stored, odd)
            continue
        outcome = with_verdict(rules.outcome_of(run), odd, fails=source.unusual == "fail")
        if run is last_success or (stored and run in live):
            to_close[run.invocation_id] = outcome, run.finished_at
            if stored is None:
                runs.append(db, new)
        elif stored:
            runs.close(db, stored, outcome, run.finished_at)
        else:
            runs.append(db, _ended(new, outcome, run.finished_at))
    sources.set_time(db, name, "held_back_since", held_back_since)
    _write_timer(db, update)
    return to_close


def _write_timer(db: Session, update: _Update) -> None:
    """Store how far the journal has been read, and what systemd says of the timer."""
    source, copied, reading, news, _ = update
    name, timer, row = source.name, reading.timer, copied.row
    read_at = stored_time(row.journal_read_at or row.watched_since)
    sources.set_timers_armed(db, {name: reading.fault is None}, read_at)
    sources.set_time(db, name, "next_due_at", rules.next_due(row, reading, news))
    sources.set_columns(
        db,
        name,
        journal_cursor=reading.cursor,
        journal_read_at=to_utc_text(read_at if reading.has_more else reading.at),
        timer_fault=reading.fault,
        timer_next_at=to_utc_text(timer.next_at) if timer.next_at else None,
        timer_leeway=round(rules.leeway(timer)),
    )


def _add_skip(db: Session, name: str, skip: Skip, last_start: float) -> None:
    """Skips with no run between them share a row."""
    before = db.state(name).last_skip
    ticks.add_skip(
        db, name, skip, follows=before.last if before and before.last > last_start else 0
    )


def _as_run(db: Session, source: Source, run: UnitRun, reading: Reading) -> Run:
    started_at = to_utc_text(run.started_at)
    return Run(
        id=0,
        source=source.name,
        mode="incremental",
        triggered_by="scheduler",  # the journal does not say who has started a unit
        started_at=started_at,
        cause=Cause.TICK,
        origin_at=started_at,
        timeout_seconds=NO_TIMEOUT,
        invocation_id=run.invocation_id or None,
        process=IN_SYSTEMD,
        host=db.coordinator.host,
        boot=run.boot or reading.boot,
        local_date=db.scope.local_date(source, run.started_at),
    )


def _ended(run: Run, outcome: Outcome, ended_at: float) -> Run:
    return run._replace(
        status=outcome.status,
        exit_code=outcome.exit_code,
        error=outcome.error,
        found_dead=outcome.found_dead,
        finished_at=to_utc_text(ended_at),
    )
