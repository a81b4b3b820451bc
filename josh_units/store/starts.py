"""The one path that every start takes: from a fire to a request, through the gates, to a run."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING

from josh_units.cluster import leases
from josh_units.errors import DatabaseUnreachable
from josh_units.host import clock
from josh_units.host.manager import Service
from josh_units.model.run import NO_TIMEOUT, Cause, Outcome, Renewal, Run
from josh_units.model.source import Installed, Source
from josh_units.model.start import (
    HELD_BACK,
    Fire,
    Queued,
    QueueEntry,
    Reply,
    Request,
    Skip,
    Skipped,
    Ticket,
    is_instance_of_command,
)
from josh_units.rules import gates
from josh_units.rules.admission import is_behind
from josh_units.rules.gates import Drop, Facts, Wait
from josh_units.store import chains, notices, queue, ranges, runs, sources, ticks, verdicts
from josh_units.store.endings import close_dead_run, close_run
from josh_units.store.facts import load_with_dependencies, read_facts
from josh_units.store.session import Session
from josh_units.store.writing import store_verdicts, writing
from josh_units.text.times import HOUR, to_utc_text

if TYPE_CHECKING:
    from josh_units.host.listing import Listing

Decision = Ticket | Queued | Skipped


class NeedsReply(Exception):
    """Only the source's `only_if` is left to ask. Nothing has been recorded."""


class InDoubt(Exception):
    """The reply to the commit that opened this run was lost."""

    def __init__(self, ticket: Ticket) -> None:
        self.ticket = ticket
        self.error = DatabaseUnreachable("the cluster's database did not confirm the start")


def admit(
    db: Session,
    installed: Installed,
    fire: Fire,
    take_lock: Callable[[], bool],
    reply: Reply | None = None,
    listing: "Listing | None" = None,
) -> Decision:
    """Decide what becomes of a fire, and record that. With a ticket, the run's row is open.

    `listing` is the runner's own, of the folders that the source watches.
    """
    decision, asked_at = None, clock.since_boot()
    try:
        with writing(db) as now:
            # The lock is tried only now, since the wait for the database may have been long.
            decision = _decide(db, installed, fire, take_lock(), reply, listing, now)
            if isinstance(decision, Ticket):
                decision = decision._replace(asked_at=asked_at)
            else:
                _wake_after_no_run(db, installed.source, fire, decision)
    except Exception as error:
        if isinstance(decision, Ticket) and decision.run.host:  # SQLite's commit has no reply
            raise InDoubt(decision) from error
        raise
    return decision


def confirm(db: Session, ticket: Ticket) -> Ticket | None:
    """Return the ticket if its run is open. Once we have the write lock, no commit is under way."""
    ticket = ticket._replace(asked_at=clock.since_boot())
    with db.transaction():
        return None if leases.renew(db.sql, ticket.run) == "refused" else ticket


def renew_lease(db: Session, run: Run) -> Renewal:
    """Lengthen the lease of a run in a cluster, and learn whether it is to stop."""
    return leases.renew(db.sql, run)


def _wake_after_no_run(db: Session, source: Source, fire: Fire, decision: Queued | Skipped) -> None:
    if decision == Skipped() and source.shared:
        return  # another host has taken it, and sees to what follows
    queue.wake_dispatcher_unless_empty(db)
    is_held_back = isinstance(decision, Skipped) and decision.is_held_back
    has_ended_series = is_held_back and fire.cause in (Cause.RETRY, Cause.WINDOW, Cause.DOWNSTREAM)
    is_blocked = isinstance(decision, Queued) and decision.hold == "stale"
    is_news = any(one.reason == "blocked" or one.warning for one in decision.skips)
    if has_ended_series or is_blocked or is_news:
        db.to_wake.add(Service.HEALTH_PASS)


def _decide(
    db: Session,
    installed: Installed,
    fire: Fire,
    has_lock: bool,
    reply: Reply | None,
    listing: "Listing | None",
    now: float,
) -> Decision:
    source = installed.source
    load_with_dependencies(db, [source])
    if obstacle := db.coordinator.obstacles([source]).get(source.name):
        if fire.cause == Cause.MANUAL:
            _note_refusal(db, fire, obstacle, now)
        return Skipped(obstacle=obstacle)
    installed = db.coordinator.with_shared_ticks(installed)
    _close_what_has_died(db, source, has_lock, now)
    is_locked = not has_lock or bool(runs.running(db, source.name))
    request, skips = _request_of(db, installed, fire, is_locked, now)
    if request is None:
        # A fire that has lost a shared tick to another host was in nobody's way.
        is_in_the_way = is_locked and fire.is_from_timer and (skips or not source.shared)
        return Skipped(skips, runs.lock_holder(db, source.name) if is_in_the_way else None)
    facts = read_facts(db, source, request, verdicts.chains(db, source.after), now)
    match gates.ask_gates(request, source, facts._replace(is_locked=not has_lock), now):
        case Drop() as answer:
            return _drop(db, source, fire, request, answer, skips, now)
        case Wait() as answer:
            return _hold(db, source, fire, request, answer, skips, now)
    offer = None
    if listing and request.mode == "incremental" and not _is_for_the_past(db, source, request, now):
        from josh_units.store import files  # here, since most sources watch none

        offer = files.find_offer(db, source.name, listing)
    if request.cause == Cause.FILES and not (offer and (offer.has_untried or offer.obstacle)):
        queue.remove(db, source.name, Cause.FILES)
        return Skipped(skips)
    if source.only_if and reply is None:
        raise NeedsReply  # since nobody else can write while this transaction lasts
    if reply and not (reply.is_yes or reply.error):
        return Skipped((*skips, _hold_back(db, source, fire, request, reply, now)))
    is_stale = facts.stale_inputs and request.mode == "incremental"
    warning = gates.missing_success(source, ", ".join(facts.stale_inputs)) if is_stale else None
    run = _open_run(db, source, fire, request, now, len(offer.paths) if offer else None)
    ticket = Ticket(run, request, skips, warning, reply.error if reply else None)
    if offer is None:
        return ticket
    if offer.obstacle and request.cause != Cause.FILES:
        return ticket
    files.give(db, run, offer.left_out)
    return ticket._replace(failure=ticket.failure or offer.obstacle, files=offer.paths)


def admit_as_failed(
    db: Session, installed: Installed, fire: Fire, error: str, *, was_killed: bool = False
) -> Run | None:
    """Use up what a unit was started for, as a run that failed before its job began.

    If it was for files and `was_killed`, it counts as interrupted, so that they start it again.
    """
    source = installed.source
    with writing(db) as now:
        if db.coordinator.obstacles([source]):
            return None
        _close_what_has_died(db, source, False, now)
        is_busy = bool(runs.running(db, source.name))
        request, skips = _request_of(db, installed, fire, is_busy, now)
        if request is None:
            return None
        if isinstance(answer := gates.blackout(request, source, Facts(), now), Drop):
            _drop(db, source, fire, request, answer, skips, now)
            return None
        if is_busy and request.cause == Cause.TICK:  # it would not have run now in any case
            _hold(db, source, fire, request, Wait("lock"), skips, now)
            return None
        is_for_files = request.cause in (Cause.FILES, Cause.RETRY) and bool(source.watch)
        run = _open_run(db, source, fire, request, now, 0 if is_for_files else None)
        if is_for_files:
            from josh_units.store import files  # here, since most sources watch none

            files.give(db, run)
        outcome = Outcome("interrupted" if is_for_files and was_killed else "failed", error=error)
        close_run(db, run, outcome, now)
        return run._replace(status=outcome.status, error=error)


def queue_lost_tick(db: Session, installed: Installed) -> None:
    """Queue the tick of a fire that came to nothing, now that the cause has been removed."""
    with writing(db) as now:
        if not db.coordinator.obstacles([installed.source]):
            ticks.queue_latest(db, installed, now)


def skip_passing_ticks(db: Session, name: str, until: float) -> list[Skip]:
    """Record the ticks that a run is in the way of, by the schedule that the source has now."""
    with writing(db):
        present = db.coordinator.find_settings(name)
        if present is None or (present.source.shared and db.coordinator.has_wrong_clock()):
            return []
        return ticks.record_unrun(db, present, until)


def _request_of(
    db: Session, installed: Installed, fire: Fire, is_locked: bool, now: float
) -> tuple[Request | None, tuple[Skip, ...]]:
    """Find what the fire stands for, if anything, with the skips that this has recorded."""
    name = installed.source.name
    if fire.is_from_timer:
        return _request_of_tick(db, installed, fire, is_locked, now)
    entry = queue.find(db, name, fire.cause)
    if fire.cause == Cause.MANUAL:
        is_queued = entry is not None and entry.unit_instance == fire.instance
        if not is_queued:
            # systemd was told to restart the instance of a `run` or a `backfill`.
            recent = runs.recent(db, name, 5) if is_instance_of_command(fire.instance) else []
            is_restart = any(run.instance == fire.instance for run in recent)
            return None if is_restart else fire.request, ()
    if entry and entry.cause == Cause.WINDOW:
        return _request_of_window(db, entry), ()
    return Request.of_entry(entry) if entry else None, ()


def _request_of_tick(
    db: Session, installed: Installed, fire: Fire, is_locked: bool, now: float
) -> tuple[Request | None, tuple[Skip, ...]]:
    source = installed.source
    earlier = queue.find(db, source.name, Cause.TICK)
    lock_held = is_locked and not _waits_for_lock(db, source)
    skips, tick = ticks.admit_latest(db, installed, fire.at, now, lock_held=lock_held)
    if tick is None:
        return None, tuple(skips)
    has_slept = not is_locked and is_behind(source, tick, fire.at)
    request = Request(
        triggered_by="scheduler",
        cause=Cause.TICK,
        tick=tick,
        # It takes the place of a queued tick, and with that the time for which that has waited.
        origin_at=earlier.queued_at if earlier and is_locked else fire.at,
        woke_at=fire.at if has_slept else None,
    )
    return request, tuple(skips)


def _waits_for_lock(db: Session, source: Source) -> bool:
    """A tick does so behind all but a new regular run. Behind a plain backfill it needs `catch_up`.

    A rerun does the work of another tick or date, even if that was the latest when it began.
    """
    running = runs.running(db, source.name)
    if any(run.is_regular and not run.rerun_of for run in running):
        return False
    is_window_next = not running and queue.find(db, source.name, Cause.WINDOW) is not None
    return (
        source.catch_up
        or is_window_next
        or any(run.window_start or run.mode == "incremental" for run in running)
    )


def _request_of_window(db: Session, entry: QueueEntry) -> Request | None:
    """The request for the range's present window. An entry that has no range is dropped."""
    if not db.coordinator.is_this_host(db.state(entry.source).range_host):
        return None
    asked = ranges.read_asked(db, entry.source)
    progress = ranges.find_progress(db, entry.source)
    is_under_way = asked and progress and progress.asked_at == asked.asked_at
    if not (asked and progress and is_under_way and progress.position in range(len(asked.todo))):
        ranges.remove(db, entry.source)
        return None
    return Request.of_entry(entry)._replace(
        triggered_by="manual",
        actor=asked.actor,
        args=asked.args,
        timeout=asked.timeout,
        window=asked.todo[progress.position],
        downstream=asked.downstream,
    )


def _close_what_has_died(db: Session, source: Source, has_lock: bool, now: float) -> None:
    """Whoever has the lock takes a run for dead, unless it lives under a replaced lock file."""
    for run in runs.running(db, source.name):
        is_shut_out = has_lock and db.coordinator.is_here(run)
        if (
            not db.scope.manager.is_alive(run.process)
            if is_shut_out
            else db.coordinator.has_ended(run)
        ):
            close_dead_run(db, run, now)
            store_verdicts(db, now)


def _drop(
    db: Session,
    source: Source,
    fire: Fire,
    request: Request,
    answer: Drop,
    skips: tuple[Skip, ...],
    now: float,
) -> Skipped:
    if request.entry:
        queue.remove(db, source.name, request.entry.cause)
    if request.cause == Cause.MANUAL:
        return _refuse_for_lock(db, fire, runs.lock_holder(db, source.name), now)
    if request.cause == Cause.BOOT:
        skips += (ticks.skip_start(db, source.name, Cause.BOOT, now, answer.reason),)
    if request.entry and answer.reason == "no_new_data":
        skips += (*chains.skip_unchanged(db, [request.entry], now),)
    if request.cause == Cause.TICK and request.tick:
        was_queued = request.entry is not None
        skips += (
            ticks.skip_claimed(db, source, request.tick, now, *answer, was_queued=was_queued),
        )
    return Skipped(skips)


def _hold(
    db: Session,
    source: Source,
    fire: Fire,
    request: Request,
    wait: Wait,
    skips: tuple[Skip, ...],
    now: float,
) -> Queued | Skipped:
    if not request.fits_the_queue:
        return Queued(wait.hold, wait.detail, skips)  # its runner asks again
    if (entry := request.entry) is None:
        if earlier := queue.find(db, source.name, request.cause):
            if request.cause == Cause.MANUAL:
                holder = f"an earlier run by hand waits for {earlier.held_detail or 'its turn'}"
                return _refuse_for_lock(db, fire, holder, now)
            return _drop(db, source, fire, request, Drop("lock_held"), skips, now)
        entry = QueueEntry(
            source.name,
            request.cause,
            request.origin_at or now,
            actor=request.actor,
            triggered_by=request.triggered_by,
            scheduled_for=request.tick,
            woke_at=request.woke_at,
            instance=fire.instance,
            timeout_seconds=request.timeout,
            host=db.coordinator.host if request.cause == Cause.MANUAL else None,
        )
        entry = queue.add(db, entry)
    queue.set_hold(db, entry, wait.hold, wait.detail, now)
    return Queued(wait.hold, wait.detail, skips)


def _hold_back(
    db: Session, source: Source, fire: Fire, request: Request, reply: Reply, now: float
) -> Skip:
    """Use up a start to which `only_if` has said no. Only `max_held_back` can make that late."""
    name, cause = source.name, request.cause
    if request.entry:
        queue.remove(db, name, cause)
    if cause == Cause.MANUAL:
        _note_refusal(db, fire, HELD_BACK, now)
    elif request.entry and not request.entry.is_regular:
        ranges.give_up(db, request.entry, now)
    elif not sources.require(db, name).held_back_since:
        sources.set_time(db, name, "held_back_since", now)
    if cause in (Cause.TRIGGER, Cause.AFTER):
        sources.set_time(db, name, "chained_at", now)
    if cause == Cause.TICK and request.tick:
        sources.set_next_due(db, source, now)
        return ticks.skip_claimed(db, source, request.tick, now, "condition", reply.detail)
    return ticks.skip_start(db, name, cause, now, "condition", reply.detail)


def _refuse_for_lock(db: Session, fire: Fire, holder: str, now: float) -> Skipped:
    _note_refusal(db, fire, f"LockHeld: {holder}", now)
    return Skipped((), holder)


def _note_refusal(db: Session, fire: Fire, why: str, now: float) -> None:
    """A start by hand that is refused has no run, so its caller looks for this."""
    db.sql.write("DELETE FROM ingestion_refusals WHERE refused_at < ?", [to_utc_text(now - HOUR)])
    refusal = {"instance": fire.instance, "refused_at": to_utc_text(now), "holder": why}
    db.sql.upsert("ingestion_refusals", "instance", refusal)


def _open_run(
    db: Session, source: Source, fire: Fire, request: Request, now: float, files_given: int | None
) -> Run:
    """Add the run's row, which uses up the request's place in the queue."""
    name, entry = source.name, request.entry
    if entry:
        queue.remove(db, name, entry.cause)
    if entry and entry.retry_of:
        runs.mark_retried(db, name, entry.retry_of)
    if request.cause == Cause.AFTER:
        sources.set_time(db, name, "chained_at", now)
    moment = request.window[0] if request.window else request.tick or now
    run = Run(
        id=0,
        source=name,
        mode=request.mode,
        triggered_by=request.triggered_by,
        started_at=to_utc_text(now),
        cause=Cause.RETRY if request.attempt > 1 else request.cause,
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
        local_date=request.local_date or db.scope.local_date(source, moment),
        rerun_of=request.rerun_of,
        is_past=request.mode == "incremental" and _is_for_the_past(db, source, request, now),
        downstream=" ".join(request.downstream) or None,
        range_of=entry.range_of if entry else None,
        files_given=files_given,
    )
    if run.is_regular:
        if queue.remove(db, name, Cause.RETRY):  # a new run ends the series before it
            db.to_wake |= {Service.HEALTH_PASS, Service.DISPATCHER}  # to tell, and stop its timer
        sources.set_time(db, name, "held_back_since", None)
        if source.timer_schedule:
            sources.set_next_due(db, source, now)
    run = runs.insert(db, db.coordinator.claim(run, source))
    notices.note_start(db, source, run, now)
    if request.cause == Cause.WINDOW and (progress := ranges.find_progress(db, name)):
        ranges.save_progress(db, progress._replace(run_id=run.id))
    return run


def _is_for_the_past(db: Session, source: Source, request: Request, now: float) -> bool:
    """Whether it repeats work that a later tick has overtaken, or else a run of a later date.

    That run may be one upstream, or one that is due.
    """
    if not request.rerun_of:
        return request.cause == Cause.DOWNSTREAM
    if request.tick and (later := source.next_tick(request.tick)):
        return later <= now
    dates = [entry.local_date or "" for entry in queue.entries_of(db, source.name)]
    if schedule := source.timer_schedule:
        dates.append(db.scope.local_date(source, schedule.latest(now)))
    dates.append(runs.last_date(db, [source.name, *source.after]))
    return (request.local_date or "") < max(dates)
