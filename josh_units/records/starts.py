"""The one path that every start takes: from a fire to a request, through the gates, to a run."""

import json
from collections.abc import Callable

from josh_units.host import clock
from josh_units.model.run import NO_TIMEOUT, Outcome, Run
from josh_units.model.source import Installed, Source
from josh_units.model.start import (
    HELD_BACK,
    Cause,
    Entry,
    Fire,
    Queued,
    Reply,
    Request,
    Skip,
    Skipped,
    Ticket,
)
from josh_units.records import (
    catalog,
    claims,
    fires,
    leases,
    notices,
    queue,
    ranges,
    runs,
    sources,
    verdicts,
)
from josh_units.records.endings import close_dead_run, close_run
from josh_units.records.engine import DatabaseUnreachable, Records
from josh_units.records.facts import read_facts
from josh_units.records.writing import store_verdicts, writing
from josh_units.rules import gates
from josh_units.rules.gates import Drop, Facts, Wait
from josh_units.text.times import HOUR, to_utc_text

Decision = Ticket | Queued | Skipped


class NeedsReply(Exception):
    """Only the source's `only_if` is left to ask. Nothing has been recorded."""


class InDoubt(Exception):
    """The reply to the commit that opened this run was lost."""

    def __init__(self, ticket: Ticket) -> None:
        self.ticket = ticket
        self.error = DatabaseUnreachable("the cluster's database did not confirm the start")


def admit(
    db: Records,
    installed: Installed,
    fire: Fire,
    take_lock: Callable[[], bool],
    reply: Reply | None = None,
) -> Decision:
    """Decide what becomes of a fire, and record that. With a ticket, the run's row is open."""
    decision, asked_at = None, clock.since_boot()
    try:
        with writing(db) as now:
            # The lock is tried only now, since the wait for the database may have been long.
            decision = _decide(db, installed, fire, take_lock(), reply, now)
            if isinstance(decision, Ticket):
                decision = decision._replace(asked_at=asked_at)
    except Exception as error:
        if db.host and isinstance(decision, Ticket):
            raise InDoubt(decision) from error
        raise
    return decision


def confirm(db: Records, ticket: Ticket) -> Ticket | None:
    """Give the ticket if its run is open. Once the write lock is ours, no commit is on its way."""
    ticket = ticket._replace(asked_at=clock.since_boot())
    with db.transaction():
        return None if leases.renew(db, ticket.run) == "refused" else ticket


def _decide(
    db: Records, installed: Installed, fire: Fire, has_lock: bool, reply: Reply | None, now: float
) -> Decision:
    source = installed.source
    if obstacle := catalog.obstacle(db, source):
        if fire.cause is Cause.BY_HAND:
            _note_refusal(db, fire, obstacle, now)
        return Skipped(obstacle=obstacle)
    installed = catalog.counted_for_all(db, installed)
    _close_what_has_died(db, source, has_lock, now)
    is_locked = not has_lock or bool(runs.running(db, source.name))
    request, skips = fires.request_of(db, installed, fire, is_locked, now)
    if request is None:
        # A fire that has lost a shared tick to another host was in nobody's way.
        is_in_the_way = is_locked and fire.cause is Cause.TIMER and (skips or not source.shared)
        return Skipped(skips, lock_holder(db, source.name) if is_in_the_way else None)
    facts = read_facts(db, source, request, verdicts.chains(db), now)
    match gates.ask_gates(request, source, facts._replace(is_locked=not has_lock), now):
        case Drop() as answer:
            return _drop(db, source, fire, request, answer, skips, now)
        case Wait() as answer:
            return _hold(db, source, fire, request, answer, skips, now)
    if source.only_if and reply is None:
        raise NeedsReply  # since nobody else can write while this transaction lasts
    if reply and not (reply.is_yes or reply.error):
        return Skipped((*skips, _hold_back(db, source, fire, request, reply, now)))
    is_stale = facts.stale_dependencies and request.mode == "incremental"
    warning = gates.missing_success(source, facts) if is_stale else None
    run = _open_run(db, source, fire, request, now)
    return Ticket(run, request, skips, warning, reply.error if reply else None)


def admit_as_failed(db: Records, installed: Installed, fire: Fire, error: str) -> Run | None:
    """Use up what a unit was started for, as a run that failed before its job began."""
    source = installed.source
    with writing(db) as now:
        if catalog.obstacle(db, source):
            return None
        _close_what_has_died(db, source, False, now)
        is_busy = bool(runs.running(db, source.name))
        request, skips = fires.request_of(db, installed, fire, is_busy, now)
        if request is None:
            return None
        if isinstance(answer := gates.blackout(request, source, Facts(), now), Drop):
            _drop(db, source, fire, request, answer, skips, now)
            return None
        if is_busy and request.cause == "tick":  # it would not have run now in any case
            _hold(db, source, fire, request, Wait("lock"), skips, now)
            return None
        run = _open_run(db, source, fire, request, now)
        close_run(db, run, Outcome("failed", error=error), now)
        return run._replace(status="failed", error=error)


def queue_lost_tick(db: Records, installed: Installed) -> None:
    """Queue the tick of a fire that came to nothing for a cause which has been mended."""
    with writing(db) as now:
        if not catalog.obstacle(db, installed.source):
            claims.queue_latest(db, installed, now)


def skip_passing_ticks(db: Records, name: str, until: float) -> list[Skip]:
    """Record the ticks that a run is in the way of, by the schedule that the source has now."""
    with writing(db):
        present = catalog.find_sound(db, name)
        if present is None or (present.source.shared and catalog.wrong_clock(db)):
            return []
        return claims.record_unrun(db, present, until)


def lock_holder(db: Records, name: str) -> str:
    """Who holds the source's lock, as a sentence."""
    for run in runs.running(db, name):
        if not runs.has_ended(db, run):
            which = f"run {run.id} ({run.mode}, by {run.actor or run.triggered_by})"
            which += f" on {run.host}" if run.host else ""
            return f"{which} has held the lock since {run.started_at}"
    return "another process holds the lock"


def refusal_of(db: Records, instance: str) -> str | None:
    """Why that start by hand was refused, or None if it was not."""
    holder = db.value("SELECT holder FROM ingestion_refusals WHERE instance = ?", instance)
    return None if holder is None else str(holder)


def _close_what_has_died(db: Records, source: Source, has_lock: bool, now: float) -> None:
    """Whoever has the lock takes a run for dead, unless it lives under a replaced lock file."""
    for run in runs.running(db, source.name):
        is_shut_out = has_lock and runs.is_here(db, run)
        if not db.scope.manager.is_alive(run.process) if is_shut_out else runs.has_ended(db, run):
            close_dead_run(db, run, now)
            store_verdicts(db, now)


def _drop(
    db: Records,
    source: Source,
    fire: Fire,
    request: Request,
    answer: Drop,
    skips: tuple[Skip, ...],
    now: float,
) -> Skipped:
    if request.entry:
        queue.remove(db, source.name, request.entry.cause)
    if request.cause == "manual":
        return _refuse_for_lock(db, fire, lock_holder(db, source.name), now)
    if request.cause == "boot":
        skips += (claims.skip_start(db, source.name, "boot", now, answer.reason),)
    if request.cause == "tick" and request.tick:
        was_queued = request.entry is not None
        skips += (
            claims.skip_claimed(db, source, request.tick, now, *answer, was_queued=was_queued),
        )
    return Skipped(skips)


def _hold(
    db: Records,
    source: Source,
    fire: Fire,
    request: Request,
    wait: Wait,
    skips: tuple[Skip, ...],
    now: float,
) -> Queued | Skipped:
    if (entry := request.entry) is None:
        if earlier := queue.find(db, source.name, request.cause):
            if request.cause == "manual":
                holder = f"an earlier run by hand waits for {earlier.held_detail or 'its turn'}"
                return _refuse_for_lock(db, fire, holder, now)
            return _drop(db, source, fire, request, Drop("lock_held"), skips, now)
        entry = Entry(
            source.name,
            request.cause,
            request.origin_at or now,
            actor=request.actor,
            triggered_by=request.triggered_by,
            scheduled_for=request.tick,
            woke_at=request.woke_at,
            instance=fire.instance,
            timeout_seconds=request.timeout,
            host=db.host if request.cause == "manual" else None,
        )
        entry = queue.add(db, entry)
    queue.set_hold(db, entry, wait.hold, wait.detail, now)
    return Queued(wait.hold, wait.detail, skips)


def _hold_back(
    db: Records, source: Source, fire: Fire, request: Request, reply: Reply, now: float
) -> Skip:
    """Use up a start to which `only_if` has said no. Only `max_held_back` can make that late."""
    name, cause = source.name, request.cause
    if request.entry:
        queue.remove(db, name, cause)
    if cause == "manual":
        _note_refusal(db, fire, HELD_BACK, now)
    elif cause == "window" and (progress := ranges.find_progress(db, name)):
        ranges.save_progress(db, progress._replace(ended_at=to_utc_text(now)))
    elif not sources.require(db, name).held_back_since:
        sources.set_time(db, name, "held_back_since", now)
    if cause in ("trigger", "after"):
        sources.set_time(db, name, "chained_at", now)
    if cause == "tick" and request.tick:
        sources.set_next_due(db, source, now)
        return claims.skip_claimed(db, source, request.tick, now, "condition", reply.detail)
    return claims.skip_start(db, name, cause, now, "condition", reply.detail)


def _refuse_for_lock(db: Records, fire: Fire, holder: str, now: float) -> Skipped:
    _note_refusal(db, fire, f"LockHeld: {holder}", now)
    return Skipped((), holder)


def _note_refusal(db: Records, fire: Fire, why: str, now: float) -> None:
    """A start by hand that is refused has no run, so its caller looks for this."""
    db.execute("DELETE FROM ingestion_refusals WHERE refused_at < ?", [to_utc_text(now - HOUR)])
    refusal = {"instance": fire.instance, "refused_at": to_utc_text(now), "holder": why}
    db.upsert("ingestion_refusals", "instance", refusal)


def _open_run(db: Records, source: Source, fire: Fire, request: Request, now: float) -> Run:
    """Add the run's row, which uses up the request's place in the queue."""
    name, entry = source.name, request.entry
    if entry:
        queue.remove(db, name, entry.cause)
    if entry and entry.retry_of:
        runs.mark_retried(db, name, entry.retry_of)
    if request.mode == "incremental":
        queue.remove(db, name, "retry")  # a new run ends the series before it
        sources.set_time(db, name, "held_back_since", None)
    if request.mode == "incremental" and source.timer_schedule:
        sources.set_next_due(db, source, now)
    if request.cause == "after":
        sources.set_time(db, name, "chained_at", now)
    run = Run(
        id=0,
        source=name,
        mode=request.mode,
        triggered_by=request.triggered_by,
        started_at=to_utc_text(now),
        cause="retry" if request.attempt > 1 else request.cause,
        attempt=request.attempt,
        actor=request.actor,
        scheduled_for=to_utc_text(request.tick) if request.tick else None,
        origin_at=to_utc_text(request.origin_at or fire.at),
        args=json.dumps(request.args) if request.args else None,
        window_start=to_utc_text(request.window[0]) if request.window else None,
        window_end=to_utc_text(request.window[1]) if request.window else None,
        timeout_seconds=request.time_limit(source) or NO_TIMEOUT,
        pool=source.pool,
        invocation_id=fire.invocation_id,
        instance=fire.instance,
        process=fire.process,
        host=db.host,
        boot=db.scope.manager.machine().boot if db.host else None,
        lease_until=leases.first_end(db) if db.host and source.shared else None,
    )
    run = runs.insert(db, run)
    notices.note_start(db, source, run, now)
    if request.window and (progress := ranges.find_progress(db, name)):
        ranges.save_progress(db, progress._replace(run_id=run.id))
    return run
