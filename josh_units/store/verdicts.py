"""Reading the facts that health rests on, and storing the verdicts that plain SQL readers see.

Each function sends a fixed number of statements, however many sources it is given.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from josh_units.host.manager import Service
from josh_units.model.health import (
    HEALTH_COLUMNS,
    MAX_COUNTED_FAILURES,
    Health,
    HealthInputs,
    Readiness,
)
from josh_units.model.paths import is_source_name
from josh_units.model.rows import parse_row
from josh_units.model.run import Cause
from josh_units.model.source import Source
from josh_units.model.start import QueueEntry
from josh_units.rules import health as rules
from josh_units.rules.chains import Chains, Dependent, Link, held_up_by
from josh_units.rules.retries import retry_time
from josh_units.sql.connection import marks, with_asked
from josh_units.store import queue, runs, sources
from josh_units.store.facts import stale_inputs
from josh_units.store.session import Session
from josh_units.store.state import IS_REGULAR
from josh_units.text.times import stored_time, to_utc_text

# The view takes these from the source's row or from the queue, where they may be newer.
_LIVE_COLUMNS = (
    *("schedule_mode", "mode_changed_at", "paused_by", "pause_reason", "paused_until"),
    *("timer_armed", "next_due_at", "place_in_line", "queued_detail", "muted_by", "muted_until"),
)
_HEALTH_COLUMNS = tuple(column for column in HEALTH_COLUMNS if column not in _LIVE_COLUMNS)
_FOR_FOLLOWERS = ("broken_since", "is_tolerated", "was_paused")
_COLUMNS = (
    *_HEALTH_COLUMNS,
    *("for_mode_changed_at", "expires_at", "later_state", "later_overdue_for"),
    *("later_unhealthy_since", "review_at", *_FOR_FOLLOWERS),
)

# Each subquery is one step into an index, so the cost does not grow with the history.
# `asked.bound` is the run that a waiting retry follows, which therefore ends no series.
_LAST = "(SELECT {} FROM ingestion_runs WHERE source = asked.name AND {} ORDER BY id DESC LIMIT 1)"
_ENDS_A_SERIES = "status != 'running' AND window_start IS NULL AND retried = 0 AND id != bound"
_LAST_RUNS = ", ".join(
    [
        _LAST.format("id", "window_start IS NULL"),
        _LAST.format("id", _ENDS_A_SERIES),
        _LAST.format("id", f"{IS_REGULAR} AND {_ENDS_A_SERIES}"),
        _LAST.format("started_at", f"triggered_by = 'external' AND {IS_REGULAR}"),
        _LAST.format("finished_at", "TRUE"),
        "(SELECT min(run_at) FROM ingestion_planned WHERE source = asked.name)",
    ]
)
# The attempts that have failed since the last `success`. Those in `dead` are still stored as
# running. Nobody saw when a runner died, so its run counts from its start.
_FAILED_ATTEMPTS = f"""
    SELECT CASE WHEN status = 'running' OR (status = 'interrupted' AND found_dead = 1)
        THEN started_at ELSE coalesce(finished_at, started_at) END AS at
    FROM ingestion_runs WHERE source = asked.name AND window_start IS NULL
      AND status != 'success' AND (status != 'running' OR id IN ({{dead}}))
      AND id > coalesce({_LAST.format("id", "status = 'success' AND {success}")}, 0)"""
_LINKS = """
    WITH RECURSIVE chain (member) AS (
        SELECT name FROM ingestion_sources WHERE name IN ({})
        UNION SELECT link.upstream FROM chain JOIN ingestion_links AS link ON link.source = member)
    SELECT name, upstream, schedule_mode = 'paused', broken_since, is_tolerated,
        coalesce(unchanged_at, (SELECT started_at FROM ingestion_runs WHERE source = name
            AND status = 'success' AND mode = 'incremental' ORDER BY id DESC LIMIT 1)),
        (SELECT min(coalesce(origin_at, started_at)) FROM ingestion_runs
            WHERE source = name AND status = 'running' AND mode = 'incremental'),
        (SELECT min(coalesce(origin_at, queued_at)) FROM ingestion_queue
            WHERE source = name AND cause NOT IN ('window', 'downstream')
                AND coalesce(held_by, '') != 'fault'),
        (SELECT queued_at FROM ingestion_queue WHERE source = name AND cause = 'after')
    FROM chain JOIN ingestion_sources ON name = member LEFT JOIN ingestion_verdicts ON source = name
"""
_DEPENDENTS = """
    SELECT name, upstream, needs, needs_seconds, next_due_at FROM ingestion_sources
    WHERE (upstream IS NOT NULL AND schedule_mode != 'paused')
        OR (needs IS NOT NULL AND schedule_mode IN ('scheduled', 'on-demand'))"""


def read_inputs(
    db: Session, known: Mapping[str, Source], armed: Mapping[str, bool], now: float
) -> dict[str, HealthInputs]:
    """Read the facts of those of these sources that have a row. `armed` is what systemd says."""
    found = _read_all_but_deadlines(db, known, armed, now)
    return _with_readiness(found, _judge_deadlines(db, known, found, now))


def chains(db: Session, names: Collection[str]) -> Chains:
    """Give the stored verdicts of these sources and all upstream, read when first asked for."""
    return Chains(_LinkReader(db, names).read)


def store(db: Session, known: Mapping[str, Source], now: float) -> list[str]:
    """Store the verdicts on these sources. Returns those that may change their followers'."""
    if not (found := _read_all_but_deadlines(db, known, {}, now)):
        return []
    found = _with_readiness(found, _judge_deadlines(db, known, found, now, saves=True))
    query = f"SELECT {', '.join(_COLUMNS)} FROM ingestion_verdicts WHERE source IN ({marks(found)})"
    stored = {
        row[0]: dict(zip(_COLUMNS, row, strict=True)) for row in db.sql.query(query, [*found])
    }
    new = {name: _verdict(db, known[name], facts, now) for name, facts in found.items()}
    db.sql.upsert(
        "ingestion_verdicts", "source", *(v for n, v in new.items() if v != stored.get(n))
    )
    for name, verdict in new.items():
        _wake_for_deadlines(db, stored.get(name, {}), verdict)
        # Only once, or a pass that cannot read the journal and the dispatcher would never rest.
        if found[name].readiness.awaits_journal and stored.get(name, {}).get("review_at"):
            db.to_wake.add(Service.HEALTH_PASS)
    return [
        name
        for name, verdict in new.items()
        if any(verdict[key] != stored.get(name, {}).get(key) for key in _FOR_FOLLOWERS)
    ]


def store_damaged(db: Session, names: Collection[str]) -> None:
    """Store that the settings of these sources are damaged. That verdict is not tied to a mode."""
    db.load(names)
    times = dict.fromkeys(("for_mode_changed_at", "expires_at", "review_at"))
    verdict = {"state": "misconfigured", **times}
    rows = ({"source": name, **verdict} for name in names if sources.find(db, name))
    db.sql.upsert("ingestion_verdicts", "source", *rows)


def last_pass(db: Session) -> float:
    """Read when the last health pass was, or 0 if there has been none."""
    return stored_time(db.sql.value("SELECT at FROM ingestion_last_pass"))


def _read_all_but_deadlines(
    db: Session, known: Mapping[str, Source], armed: Mapping[str, bool], now: float
) -> dict[str, HealthInputs]:
    needy = [source for source in known.values() if source.needs_success_within]
    db.load([*known, *(name for source in needy for name in source.inputs)])
    present = {name: source for name, source in known.items() if sources.find(db, name)}
    found, dead = _read_own(db, present, armed, now) if present else {}, []
    for name, facts in found.items():
        if facts.running and db.coordinator.has_ended(facts.running):
            found[name] = rules.with_dead_run_closed(known[name], facts, facts.running, now)
            dead.append(facts.running.id)
    return _with_held_up(db, _with_upstream(db, known, _with_failures(db, found, dead)), now)


def _judge_deadlines(
    db: Session, known: Mapping[str, Source], names: Iterable[str], now: float, saves: bool = False
) -> dict[str, Readiness]:
    """Judge the deadlines of those of the named sources that have any."""
    if not (wanted := {name: known[name] for name in names if known[name].ready_by}):
        return {}
    from josh_units.store import deadlines  # here, since most fires are of a source that has none

    judgements = deadlines.judge(db, wanted, now)
    if saves:
        deadlines.save(db, judgements)
    return {name: judgement.readiness for name, judgement in judgements.items()}


def _with_readiness(
    found: dict[str, HealthInputs], judged: Mapping[str, Readiness]
) -> dict[str, HealthInputs]:
    return found | {name: found[name]._replace(readiness=one) for name, one in judged.items()}


def _wake_for_deadlines(db: Session, before: Mapping[str, Any], after: Mapping[str, Any]) -> None:
    """Have the dispatcher move its alarm, and the health pass tell of a risk, a miss or its end."""

    def news(verdict: Mapping[str, Any]) -> tuple[object, ...]:
        is_late = verdict.get("overdue_for") == "ready_by"
        return verdict.get("missed_at"), bool(verdict.get("at_risk")), is_late

    if after["review_at"] != before.get("review_at"):
        db.to_wake.add(Service.DISPATCHER)
    if news(after) != news(before):
        db.to_wake.add(Service.HEALTH_PASS)


def _verdict(db: Session, source: Source, facts: HealthInputs, now: float) -> dict[str, Any]:
    """Work out the row of `ingestion_verdicts`, and store what follows from it elsewhere."""
    row, facts = facts.row, _unblocked(db, facts, now)
    is_paused, planned_at = row.schedule_mode == "paused", rules.next_planned(source, facts)
    broken_since, is_tolerated = rules.own_trouble(source, facts)
    if is_paused:  # the view lays a pause over the verdict, so that an UPDATE can begin or end it
        facts = facts._replace(row=row.resumed(row.paused_until or to_utc_text(now)))
    health = rules.health(source, facts, now)
    may_expire = (not is_paused or row.paused_until) and not health.overdue
    expires_at, later = (may_expire and rules.first_overdue(source, facts, now)) or (None, health)
    if row.next_due_at is None and row.schedule_mode == "scheduled":
        sources.set_columns(db, source.name, next_due_at=health.next_due_at)
    return _columns_of(health, _HEALTH_COLUMNS) | {
        "planned_at": planned_at,
        "for_mode_changed_at": row.mode_changed_at,
        "expires_at": expires_at and to_utc_text(expires_at),
        "later_state": later.state,
        "later_overdue_for": later.overdue_for,
        "later_unhealthy_since": later.unhealthy_since,
        "review_at": facts.readiness.review_at and to_utc_text(facts.readiness.review_at),
        "broken_since": broken_since and to_utc_text(broken_since),
        "is_tolerated": is_tolerated,
        "was_paused": is_paused,
    }


def _columns_of(health: Health, columns: Iterable[str]) -> dict[str, Any]:
    return {column: getattr(health, column) for column in columns}


def _unblocked(db: Session, facts: HealthInputs, now: float) -> HealthInputs:
    """Let go of the starts that nothing blocks any more. From now on they can be late."""
    is_over = {"blocked": not facts.blockers.names, "stale": not facts.stale_inputs}
    entries = []
    for entry in facts.queue:
        if is_free := is_over.get(entry.held_by or ""):
            queue.set_hold(db, entry, None, None, now)
        entries.append(
            entry._replace(held_by=None, held_detail=None, held_at=now) if is_free else entry
        )
    return facts._replace(queue=tuple(entries))


def _read_own(
    db: Session, known: Mapping[str, Source], armed: Mapping[str, bool], now: float
) -> dict[str, HealthInputs]:
    """Read what each source's own rows say, but for its count of failures."""
    waiting = {name: _entries_that_count(db, source) for name, source in known.items()}
    retried = {name: _retried_id(entries) for name, entries in waiting.items()}
    rows = db.sql.query(*with_asked(retried, f"SELECT name, {_LAST_RUNS} FROM asked"))
    ids = {one for row in rows for one in row[1:4]} | set(retried.values())
    by_id, found = runs.by_ids(db, ids - {0}, with_output=False), {}
    changed = {n for n in known if n in armed and armed[n] != sources.require(db, n).timer_armed}
    # Nobody saw when such a timer changed, so that counts from when it was last seen as it was.
    seen_at = to_utc_text(last_pass(db)) if changed else ""
    for name, last, ended, incremental, triggered_at, idle_since, planned_at in rows:
        state, row = db.state(name), sources.require(db, name)
        if name in changed:
            since = max(seen_at, row.timer_changed_at or "")
            row = row._replace(timer_armed=int(armed[name]), timer_changed_at=since)
        facts = HealthInputs(
            row.at(now),
            last=by_id.get(last),
            running=state.running[-1] if state.running else None,
            last_success_at=state.last_success.finished_at if state.last_success else None,
            ended=by_id.get(ended),
            incremental=by_id.get(incremental),
            to_retry=by_id.get(retried[name]),
            triggered_at=triggered_at,
            idle_since=idle_since,
            last_skip=state.last_skip,
            queue=waiting[name],
            range=state.range,
            planned_at=planned_at,
            stale_inputs=stale_inputs(db, known[name], now),
        )
        found[name] = parse_row(HealthInputs, facts) or facts
    return found


def _entries_that_count(db: Session, source: Source) -> tuple[QueueEntry, ...]:
    """A retry that the settings have done away with counts for nothing, dropped yet or not."""
    entries = queue.entries_of(db, source.name)
    return tuple(
        entry for entry in entries if entry.cause != Cause.RETRY or retry_time(source, entry)
    )


def _retried_id(entries: Iterable[QueueEntry]) -> int:
    return next((entry.retry_of or 0 for entry in entries if entry.cause == Cause.RETRY), 0)


def _with_failures(
    db: Session, found: dict[str, HealthInputs], dead: Iterable[int]
) -> dict[str, HealthInputs]:
    """Count the failures in a row of those that are failed, with the runs whose runner is dead."""
    by_success: dict[str, dict[str, int]] = {}
    for name, facts in found.items():
        if (decisive := rules.decisive_run(facts)) and decisive.status != "success":
            # A good backfill ends a row of failures only where it would clear the last of them.
            is_any = not decisive.is_regular or facts.row.schedule_mode == "manual"
            success = "window_start IS NULL" if is_any else IS_REGULAR
            by_success.setdefault(success, {})[name] = _retried_id(facts.queue)
    queries, dead_ids = [], ", ".join(f"{one:d}" for one in (0, *dead))
    for success, retried in by_success.items():
        attempts = _FAILED_ATTEMPTS.format(success=success, dead=dead_ids)
        series = f"{attempts} AND retried = 0 AND id != bound"
        counts = ", ".join(
            f"(SELECT count(*) FROM ({rows} ORDER BY id LIMIT {MAX_COUNTED_FAILURES}) AS counted)"
            for rows in (series, attempts)
        )
        first = f"({attempts} ORDER BY id LIMIT 1)"
        queries.append(with_asked(retried, f"SELECT name, {counts}, {first} FROM asked"))
    for rows in db.sql.query_all(*queries) if queries else ():
        for name, failures, failed_attempts, since in rows:
            found[name] = found[name]._replace(
                failures=failures,
                failed_attempts=failed_attempts,
                failing_since=since and str(since),
            )
    return found


def _with_upstream(
    db: Session, known: Mapping[str, Source], own: dict[str, HealthInputs]
) -> dict[str, HealthInputs]:
    """Add what blocks each chained source. What was just read counts before any stored verdict."""
    stored = _LinkReader(db, {one for name in own for one in known[name].after})

    def read_link(name: str) -> Link | None:
        link = stored.read(name)
        if link is None or name not in own:
            return link
        broken_since, is_tolerated = rules.own_trouble(known[name], own[name])
        return link._replace(
            after=known[name].after,
            is_paused=own[name].row.schedule_mode == "paused",
            broken_since=broken_since,
            is_tolerated=is_tolerated,
        )

    linked, found = Chains(read_link), dict(own)
    for name, facts in own.items():
        if after := known[name].after:
            owed = next((one.queued_at for one in facts.queue if one.cause == Cause.AFTER), None)
            paused = tuple(other for other in after if linked.link(other).is_paused)
            blockers = linked.blockers(after, owed)
            found[name] = facts._replace(blockers=blockers, paused_upstream=paused)
    return found


def _with_held_up(
    db: Session, found: dict[str, HealthInputs], now: float
) -> dict[str, HealthInputs]:
    """Add to each failed source those that it blocks, or will block at their next start."""
    if not (failed := [name for name, facts in found.items() if rules.is_failed(facts)]):
        return found
    dependents = []
    for name, after, needs, seconds, next_due_at in db.sql.query(_DEPENDENTS):
        limit = max(stored_time(next_due_at), now) - (seconds if isinstance(seconds, int) else 0)
        if is_source_name(name):
            dependents.append(Dependent(name, _split(after), _split(needs), limit))
    db.load(needed := {name for one in dependents for name in one.needs})
    held_up = held_up_by(failed, dependents, {name: db.state(name).fresh_at for name in needed})
    return found | {name: found[name]._replace(holds_up=held_up[name]) for name in failed}


def _split(names: object) -> tuple[str, ...]:
    return tuple(str(names or "").split())


class _LinkReader:
    """Reads the links of some sources and of all upstream in one statement, if any is wanted."""

    def __init__(self, db: Session, names: Collection[str]) -> None:
        self._db, self._unread = db, list(names)
        self._links: dict[str, Link | None] = {}

    def read(self, name: str) -> Link | None:
        if name not in self._links:
            names, self._unread = [name, *self._unread], []
            self._links |= dict.fromkeys(names)
            for found, *row in self._db.sql.query(_LINKS.format(marks(names)), names):
                self._links[found] = _parse_link(*row)
        return self._links[name]


def _parse_link(
    after: object, is_paused: int, broken: object, is_tolerated: int, good: object, *times: object
) -> Link:
    running, queued, owed = (None if text is None else stored_time(text) for text in times)
    return Link(
        _split(after),
        bool(is_paused),
        None if broken is None else stored_time(broken),
        bool(is_tolerated),
        has_run=good is not None,
        busy_since=min((at for at in (running, queued) if at is not None), default=None),
        owed_since=owed,
    )
