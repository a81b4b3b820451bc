"""Reading the facts that health rests on, and storing the verdicts that plain SQL readers see."""

from collections.abc import Iterable, Mapping

from josh_units.model.run import VANISHED, Run
from josh_units.model.source import Source
from josh_units.model.standing import (
    HEALTH_COLUMNS,
    MAX_COUNTED_FAILURES,
    Health,
    SourceRow,
    Standing,
)
from josh_units.records import claims, planned, queue, ranges, runs, sources
from josh_units.records.engine import Records
from josh_units.records.rows import parse_row
from josh_units.rules import health as rules
from josh_units.rules.chains import Chains, Link
from josh_units.rules.retries import retry_of, retry_time
from josh_units.text.times import stored_time, to_utc_text

# The view takes these from the source's row or from the queue, where they may be newer.
_LIVE_COLUMNS = (
    *("schedule_mode", "mode_changed_at", "paused_by", "pause_reason", "paused_until"),
    *("timer_armed", "next_due_at", "place_in_line", "queued_detail", "muted_by", "muted_until"),
)
_STORED_COLUMNS = tuple(column for column in HEALTH_COLUMNS if column not in _LIVE_COLUMNS)

# Each subquery is one step into an index, so the cost does not grow with the history.
_LAST = "(SELECT {} FROM ingestion_runs WHERE source = :name AND {} ORDER BY id DESC LIMIT 1)"
_ENDS_A_SERIES = "status != 'running' AND window_start IS NULL AND retried = 0 AND id != :retry_of"
_TELLING_RUNS = "SELECT " + ", ".join(
    [
        _LAST.format("id", "window_start IS NULL"),
        _LAST.format("id", "status = 'running'"),
        _LAST.format("id", "status = 'success' AND mode = 'incremental'"),
        _LAST.format("id", _ENDS_A_SERIES),
        _LAST.format("id", f"mode = 'incremental' AND {_ENDS_A_SERIES}"),
        _LAST.format("started_at", "triggered_by = 'external' AND mode = 'incremental'"),
        _LAST.format("finished_at", "TRUE"),
    ]
)
_GOOD = "status = 'success' AND window_start IS NULL AND (mode = 'incremental' OR :any_mode = 1)"
_FAILURES = f"""
    SELECT coalesce(finished_at, started_at) FROM ingestion_runs
    WHERE source = :name AND status != 'success' AND {_ENDS_A_SERIES}
      AND id > coalesce({_LAST.format("id", _GOOD)}, 0) ORDER BY id LIMIT {MAX_COUNTED_FAILURES}"""
_LINK = """
    SELECT upstream, schedule_mode = 'paused', broken_since, is_tolerated,
        EXISTS (SELECT 1 FROM ingestion_runs
                WHERE source = ?1 AND status = 'success' AND mode = 'incremental'),
        (SELECT min(at) FROM (
            SELECT coalesce(origin_at, started_at) AS at FROM ingestion_runs
            WHERE source = ?1 AND status = 'running' AND mode = 'incremental'
            UNION ALL SELECT coalesce(origin_at, queued_at) FROM ingestion_queue
            WHERE source = ?1 AND cause != 'window' AND coalesce(held_by, '') != 'fault'
        ) AS work),
        (SELECT queued_at FROM ingestion_queue WHERE source = ?1 AND cause = 'after')
    FROM ingestion_sources LEFT JOIN ingestion_verdicts ON source = name WHERE name = ?1"""


def read_health(
    db: Records, known: Mapping[str, Source], armed: Mapping[str, bool], now: float
) -> dict[str, Health]:
    """The health of those of these sources that have a row. `armed` is what systemd says now."""
    with db.transaction(to_write=False):
        found = _standings(db, known, armed, now)
        places = dict(db.execute("SELECT source, place FROM ingestion_line").fetchall())
    return {
        name: rules.health(known[name], facts._replace(place_in_line=places.get(name)), now)
        for name, facts in found.items()
    }


def chains(db: Records) -> Chains:
    """The chains as they stand by the stored verdicts, for the length of one look."""
    return Chains(lambda name: _stored_link(db, name))


def store(db: Records, known: Mapping[str, Source], now: float) -> list[str]:
    """Store the verdicts on these sources. Gives those whose followers may now stand otherwise."""
    changed = []
    for name, facts in _standings(db, known, {}, now).items():
        source, row, facts = known[name], facts.row, _unblocked(db, facts, now)
        link = _own_trouble(source, facts)
        query = (
            "SELECT broken_since, is_tolerated, was_paused FROM ingestion_verdicts WHERE source = ?"
        )
        own = (link[0] and to_utc_text(link[0]), link[1], row.schedule_mode == "paused")
        if db.execute(query, [name]).fetchone() != own:
            changed.append(name)
        # The view lays a pause over the verdict, so that an UPDATE can begin it or end it.
        if row.schedule_mode == "paused":
            facts = facts._replace(row=row.resumed(row.paused_until or to_utc_text(now)))
        verdict = rules.health(source, facts, now)
        has_end = row.schedule_mode != "paused" or row.paused_until
        later = rules.first_overdue(source, facts, now) if has_end and not verdict.overdue else None
        expires_at, then = later or (None, verdict)
        values = {column: getattr(verdict, column) for column in _STORED_COLUMNS} | {
            "for_mode_changed_at": row.mode_changed_at,
            "expires_at": expires_at and to_utc_text(expires_at),
            "later_state": then.state,
            "later_overdue_for": then.overdue_for,
            "later_unhealthy_since": then.unhealthy_since,
            **dict(zip(("broken_since", "is_tolerated", "was_paused"), own, strict=True)),
        }
        db.upsert("ingestion_verdicts", "source", values)
        if row.next_due_at is None and row.schedule_mode == "scheduled" and verdict.next_due_at:
            query = "UPDATE ingestion_sources SET next_due_at = ? WHERE name = ?"
            db.execute(query, [verdict.next_due_at, name])
    return changed


def store_damaged(db: Records, names: Iterable[str]) -> None:
    """Store that the settings of these sources are damaged. That verdict is not tied to a mode."""
    verdict = {"state": "misconfigured", "for_mode_changed_at": None, "expires_at": None}
    for name in names:
        if sources.find(db, name):
            db.upsert("ingestion_verdicts", "source", {"source": name, **verdict})


def _unblocked(db: Records, facts: Standing, now: float) -> Standing:
    """Let go of a chained run that nothing blocks any more. From now on it can be late."""
    for entry in facts.queue:
        if entry.held_by == "blocked" and not facts.blockers.names:
            queue.set_hold(db, entry, None, None, now)
            released = entry._replace(held_by=None, held_detail=None, held_at=now)
            return facts._replace(queue=tuple(released if e is entry else e for e in facts.queue))
    return facts


def _standings(
    db: Records, known: Mapping[str, Source], armed: Mapping[str, bool], now: float
) -> dict[str, Standing]:
    own = {}
    for name, source in known.items():
        if row := sources.find(db, name):
            if name in armed and armed[name] != row.timer_armed:
                row = row._replace(timer_armed=int(armed[name]), timer_changed_at=to_utc_text(now))
            found = _standing(db, source, row.at(now), now)
            own[name] = parse_row(Standing, found) or found

    def read_link(name: str) -> Link | None:
        link = _stored_link(db, name)
        if link is None or name not in own:
            return link
        broken_since, is_tolerated = _own_trouble(known[name], own[name])
        return link._replace(
            after=known[name].after,
            is_paused=own[name].row.schedule_mode == "paused",
            broken_since=broken_since,
            is_tolerated=is_tolerated,
        )

    linked = Chains(read_link)
    for name, facts in own.items():
        if after := known[name].after:
            owed = next((one.queued_at for one in facts.queue if one.cause == "after"), None)
            paused = tuple(other for other in after if linked.link(other).is_paused)
            own[name] = facts._replace(
                blockers=linked.blockers(after, owed), paused_upstream=paused
            )
    return own


def _standing(db: Records, source: Source, row: SourceRow, now: float) -> Standing:
    name = source.name
    # A retry that the settings have done away with counts for nothing, dropped yet or not.
    entries = [e for e in queue.entries_of(db, name) if e.cause != "retry" or retry_time(source, e)]
    to_retry = next((entry.retry_of for entry in entries if entry.cause == "retry"), None)
    values = {"name": name, "retry_of": to_retry or 0}
    *ids, triggered_at, idle_since = db.execute(_TELLING_RUNS, values).fetchone()
    by_id = runs.without_output(db, set(filter(None, [*ids, to_retry])))
    last, running, good, ended, incremental = map(by_id.get, ids)
    facts = Standing(
        row,
        last,
        running,
        good,
        ended,
        incremental,
        to_retry=by_id.get(to_retry or 0),
        triggered_at=triggered_at,
        idle_since=idle_since,
        last_skip=claims.last_skip(db, name),
        queue=tuple(entries),
        range=ranges.find_progress(db, name),
        planned_at=planned.first_of(db, name),
    )
    if (decisive := rules.decisive_run(facts)) and decisive.status != "success":
        # A good backfill ends a row of failures only where it would have cleared the last of them.
        any_mode = decisive.mode == "backfill" or row.schedule_mode == "manual"
        failed_at = db.execute(_FAILURES, values | {"any_mode": any_mode}).fetchall()
        facts = facts._replace(failures=len(failed_at), failing_since=failed_at[0][0])
    if running and runs.has_ended(db, running):
        return _as_if_closed(source, facts, running, now)
    return facts


def _as_if_closed(source: Source, facts: Standing, run: Run, now: float) -> Standing:
    """What the next writer will make of a run whose runner has died."""
    at = to_utc_text(now)
    dead = run._replace(status=VANISHED.status, error=VANISHED.error, finished_at=at)
    facts = facts._replace(running=None, idle_since=at)
    if dead.window_start:
        return facts
    facts = facts._replace(last=dead)
    if facts.row.schedule_mode != "paused" and (retry := retry_of(source, dead, VANISHED, now)):
        return facts._replace(to_retry=dead, queue=(*facts.queue, retry))
    return facts._replace(
        ended=dead,
        incremental=dead if dead.mode == "incremental" else facts.incremental,
        failures=min(facts.failures + 1, MAX_COUNTED_FAILURES),
        failing_since=facts.failing_since or at,
    )


def _own_trouble(source: Source, facts: Standing) -> tuple[float | None, bool]:
    """Since when it is broken in its own right, and whether that is a tolerated failure."""
    is_tolerated = rules.is_failed(facts) and facts.failures < source.alert_after_failures
    return rules.broken_since(facts), is_tolerated


def _stored_link(db: Records, name: str) -> Link | None:
    if (row := db.execute(_LINK, [name]).fetchone()) is None:
        return None
    after, is_paused, broken_since, is_tolerated, has_run, busy_since, owed_since = row
    broken, busy, owed = (
        None if text is None else stored_time(text)
        for text in (broken_since, busy_since, owed_since)
    )
    upstream = tuple(str(after or "").split())
    return Link(upstream, bool(is_paused), broken, bool(is_tolerated), bool(has_run), busy, owed)
