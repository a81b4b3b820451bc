"""A source's health, from its settings, its facts and the time."""

from collections.abc import Iterator
from typing import NamedTuple

from josh_units.model.health import Health, HealthInputs, Overdue, SourceRow, State
from josh_units.model.run import VANISHED, Cause, Run
from josh_units.model.source import Source
from josh_units.model.start import QueueEntry
from josh_units.rules.retries import retry_of, retry_time
from josh_units.text.times import (
    HOUR,
    MINUTE,
    clamp_time,
    seconds_between,
    stored_time,
    to_utc_text,
)

# What a start may wait for without being stuck. Such a wait counts against `max_overrun`.
_TURNS = ("pool", "upstream", "dependency")
# What holds a start through another source's fault. The source is then blocked, and not late.
_BLOCKS = ("blocked", "stale")
# How long a watched timer is given the benefit of the doubt while no pass reads the journal.
_UNREAD_FOR = HOUR


class Deadline(NamedTuple):
    """A time at which the source turns late."""

    at: float
    kind: Overdue


def state_of(source: Source, facts: HealthInputs, late: dict[Overdue, float], now: float) -> State:
    """Decide the source's state. `late` holds the deadlines that have passed."""
    row = facts.row
    if row.schedule_mode == "paused":
        return "paused-too-long" if now > (_end_of_max_pause(source, facts) or now) else "paused"
    if (row.schedule_mode == "scheduled") != bool(row.timer_armed):
        return "misconfigured"
    if is_failed(facts):
        return "failed"
    if _late_even_while_running(facts, late):
        return "late"
    if _is_retrying(facts, late):
        return "retrying"
    if _is_under_way(facts, late):
        return "running"
    if lacks_inputs(facts) or facts.blockers.names:
        return "blocked"
    if late:
        return "late"
    return "ok" if facts.last else "new"


def health(source: Source, facts: HealthInputs, now: float) -> Health:
    """Judge the source: its state, with all that `ingestion_health` says beside it."""
    row, last, ended, incremental = facts.row, facts.last, facts.ended, facts.incremental
    due = deadlines(source, facts)
    late = {one.kind: one.at for one in sorted(due, reverse=True) if one.at < now}
    state, decisive = state_of(source, facts, late, now), decisive_run(facts)
    retry, queued, skip = _entry(facts, Cause.RETRY), _most_telling(facts.queue), facts.last_skip
    trigger, overdue_for = _entry(facts, Cause.TRIGGER), _overdue_for(facts, late)
    waits = (entry.held_detail for entry in facts.queue if entry.held_by == "dependency")
    at_fault = {"failed": decisive, "retrying": facts.to_retry}.get(state)
    attempt = retry.attempt if retry else facts.running.attempt if facts.running else 1
    unusual, ready = _unusual(source, facts), facts.readiness
    stale = facts.stale_inputs if lacks_inputs(facts) else ()
    files_problem = row.files_problem if source.watch else None
    warnings = [files_problem, _warning(source, facts), unusual, ready.at_risk]
    is_muted = stored_time(row.muted_until) > now
    is_in_blackout = source.blackout and source.blackout.covers(now)
    return Health(
        source.name,
        row.schedule_mode,
        state,
        last_run_id=last.id if last else None,
        last_run_at=last.started_at if last else None,
        last_status=last.status if last else None,
        last_mode=last.mode if last else None,
        last_triggered_by=last.triggered_by if last else None,
        last_actor=last.actor if last else None,
        last_success_at=facts.last_success_at,
        last_outcome=decisive.status if decisive else None,
        last_outcome_run_id=decisive.id if decisive else None,
        last_error=at_fault.error if at_fault else _timer_fault(source, row, state),
        last_duration_seconds=seconds_between(ended.started_at, ended.finished_at)
        if ended
        else None,
        last_cpu_seconds=ended.cpu_seconds if ended else None,
        last_peak_memory_bytes=ended.peak_memory_bytes if ended else None,
        last_records_loaded=incremental.records_loaded if incremental else None,
        last_bytes_written=incremental.bytes_written if incremental else None,
        warning="; ".join(filter(None, warnings)) or None,
        files_pending=row.files_pending or 0 if source.watch else None,
        files_settling=row.files_settling or 0 if source.watch else None,
        files_problem=files_problem,
        unusual=unusual,
        holds_up=", ".join(facts.holds_up) or None if state == "failed" else None,
        ready_by_at=_text(ready.next_at),
        at_risk=ready.at_risk,
        missed_at=_text(ready.missed_at),
        at_fault=ready.at_fault,
        deadlines_met=ready.met,
        deadlines_judged=ready.judged,
        failures=facts.failures,
        failed_attempts=facts.failed_attempts,
        alert_after_failures=source.alert_after_failures,
        attempt=attempt if attempt > 1 else None,
        max_attempts=max(len(source.retry) + 1, attempt),
        retry_at=_text(retry_time(source, retry)) if retry else None,
        next_due_at=_text(next_due(source, facts)),
        deadline_at=_text(
            min((one.at for one in due if one.kind not in ("start", "overrun")), default=None)
        ),
        overdue=int(overdue_for is not None),
        overdue_for=overdue_for,
        unhealthy_since=_unhealthy_since(source, facts, state, late),
        trigger_at=_text(trigger.queued_at) if trigger else None,
        last_skip_reason=skip.reason if skip else None,
        last_skip_at=_text(skip.last) if skip else None,
        mode_changed_at=row.mode_changed_at,
        paused_by=row.paused_by,
        pause_reason=row.pause_reason,
        paused_until=row.paused_until,
        timer_armed=row.timer_armed,
        waiting_for=next(waits, None),
        queued_cause=queued.cause if queued else None,
        queued_for=queued.held_by if queued else None,
        queued_detail=queued.held_detail if queued else None,
        place_in_line=facts.place_in_line,
        blocked_by=", ".join(dict.fromkeys((*facts.blockers.names, *stale))) or None,
        paused_upstream=", ".join(facts.paused_upstream) or None,
        blackout_until=(
            _text(source.blackout.end_after(now)) if source.blackout and is_in_blackout else None
        ),
        range_windows=facts.range.total if facts.range else None,
        range_succeeded=facts.range.succeeded if facts.range else None,
        range_ended_at=facts.range.ended_at if facts.range else None,
        planned_at=next_planned(source, facts),
        has_plans=facts.planned_at is not None,
        last_host=last.host if last else None,
        held_back_since=row.held_back_since if source.has_condition else None,
        timer=source.timer,
        watched_since=row.watched_since,
        journal_read_at=row.journal_read_at,
        timer_next_at=row.timer_next_at,
        muted_by=row.muted_by if is_muted else None,
        muted_until=row.muted_until if is_muted else None,
        is_block_tolerated=(
            state == "blocked" and facts.blockers.are_tolerated and not lacks_inputs(facts)
        ),
    )


def health_on_host(
    source: Source, facts: HealthInputs | None, now: float, is_damaged: bool, obstacle: str | None
) -> Health:
    """Judge it as one host sees it: misconfigured if it has no row, or cannot run there."""
    row = health(source, facts, now) if facts else Health(source.name, source.mode, "misconfigured")
    if is_damaged or obstacle:
        return row._replace(
            state="misconfigured", has_damaged_settings=is_damaged, obstacle=obstacle
        )
    return row


def without_lingering(row: Health) -> Health:
    """Judge it anew for a user whose next logout would stop it, and with whom none is healthy."""
    if row.needs_attention or row.state == "paused":
        return row
    return row._replace(state="misconfigured", lacks_lingering=True, is_block_tolerated=False)


def with_dead_run_closed(source: Source, facts: HealthInputs, run: Run, now: float) -> HealthInputs:
    """Return the facts as the next writer will leave them, for a run whose runner has died.

    Its failures are still to be counted.
    """
    at = to_utc_text(now)
    dead = run._replace(status=VANISHED.status, error=VANISHED.error, finished_at=at)
    facts = facts._replace(running=None, idle_since=at)
    if dead.window_start:
        return facts
    facts = facts._replace(last=dead)
    if facts.row.schedule_mode != "paused" and (retry := retry_of(source, dead, VANISHED, now)):
        return facts._replace(to_retry=dead, queue=(*facts.queue, retry))
    return facts._replace(ended=dead, incremental=dead if dead.is_regular else facts.incremental)


def start_of_plan(source: Source, row: SourceRow | Health, at: float) -> float | None:
    """Return when a run that is planned for that time can start, after any pause and blackout.

    It is None if one of those has no end.
    """
    if row.schedule_mode == "paused":
        if not row.paused_until:
            return None
        at = max(at, stored_time(row.paused_until))
    at, blackout = clamp_time(at), source.blackout
    if blackout and blackout.covers(at):
        at = clamp_time(blackout.end_after(at))
        return None if blackout.covers(at) else at
    return at


def next_planned(source: Source, facts: HealthInputs) -> str | None:
    """Return when the first of its planned runs can start."""
    at = facts.planned_at
    return _text(start_of_plan(source, facts.row, stored_time(at))) if at else None


def own_trouble(source: Source, facts: HealthInputs) -> tuple[float | None, bool]:
    """Return since when it is broken in its own right, and whether that failure is tolerated."""
    return broken_since(facts), is_failed(facts) and facts.failures < source.alert_after_failures


def first_overdue(source: Source, facts: HealthInputs, now: float) -> tuple[float, Health] | None:
    """Return when the source will be overdue if nothing happens, and its health from then on."""
    for deadline in sorted(one for one in deadlines(source, facts) if one.at >= now):
        if (later := health(source, facts, deadline.at + 0.001)).overdue:
            return deadline.at, later
    return None


def decisive_run(facts: HealthInputs) -> Run | None:
    """Return the run whose outcome decides whether the source is failed.

    A good backfill says nothing of the regular runs, unless the source is manual. Nor does a good
    run with arguments, or for an earlier date.
    """
    ended = facts.ended
    says_nothing = ended and ended.status == "success" and not ended.is_regular
    if says_nothing and facts.row.schedule_mode != "manual":
        return facts.incremental or ended
    return ended


def is_failed(facts: HealthInputs) -> bool:
    """Whether the run that decides has failed."""
    decisive = decisive_run(facts)
    return decisive is not None and decisive.status != "success"


def is_tick_blocked(facts: HealthInputs) -> bool:
    """Whether the last thing that happened to it was a tick skipped for a dependency."""
    row, skip = facts.row, facts.last_skip
    if row.schedule_mode != "scheduled" or skip is None or skip.reason != "blocked":
        return False
    last_start = stored_time(facts.last.started_at) if facts.last else 0
    return last_start < skip.last and 0 < stored_time(row.next_due_at) <= skip.last


def lacks_inputs(facts: HealthInputs) -> bool:
    """Whether `needs_success_within` has skipped its last tick, or is holding back a start."""
    return is_tick_blocked(facts) or any(entry.held_by == "stale" for entry in facts.queue)


def broken_since(facts: HealthInputs) -> float | None:
    """Return since when its own trouble has kept its followers from running."""
    if is_failed(facts):
        return stored_time(facts.failing_since)
    if facts.last_skip and is_tick_blocked(facts):
        return facts.last_skip.first
    held = (entry.held_at or entry.queued_at for entry in facts.queue if entry.held_by == "stale")
    return min(held, default=None)


def next_due(source: Source, facts: HealthInputs) -> float | None:
    """Return the next tick that should run. After a resume by SQL, that is not yet stored."""
    row = facts.row
    if row.next_due_at is None and row.schedule_mode == "scheduled":
        return source.next_tick(clamp_time(stored_time(row.mode_changed_at)))
    return stored_time(row.next_due_at) or None


def deadlines(source: Source, facts: HealthInputs) -> list[Deadline]:
    """List every way in which the source can turn late. A blackout puts off all but `ready_by`."""
    if facts.row.schedule_mode == "paused":
        return []
    found = [Deadline(at, "ready_by")] if (at := facts.readiness.late_at) else []
    for kind, since, seconds in _allowances(source, facts):
        since = clamp_time(since)
        at = since + seconds
        if source.blackout and facts.row.blackout_since:
            # A blackout excuses nothing from before it was installed.
            used = min(max(stored_time(facts.row.blackout_since) - since, 0), seconds)
            at = source.blackout.after_free_seconds(since + used, seconds - used)
        if kind == "overrun":
            at = max(at, _end_by_timeout(source, facts.running))
        found.append(Deadline(at, kind))
    return _once_read(found, facts.row) if source.timer else found


def _once_read(found: list[Deadline], row: SourceRow) -> list[Deadline]:
    """Put off a watched timer's deadlines that are later than the last reading of the journal."""
    if not (read_at := stored_time(row.journal_read_at)):
        return []
    return [one if one.at < read_at else one._replace(at=one.at + _UNREAD_FOR) for one in found]


def _allowances(source: Source, facts: HealthInputs) -> Iterator[tuple[Overdue, float, float]]:
    """Yield each kind of deadline, from when it counts, and how many seconds it allows."""
    row, changed_at = facts.row, stored_time(facts.row.mode_changed_at)
    expected = []  # when a start was, or would have been, held back
    if row.schedule_mode == "scheduled" and (tick := next_due(source, facts)):
        delay = row.timer_leeway if source.timer else source.randomized_delay
        yield "tick", tick, delay + source.grace
        expected.append(tick)
    if source.timer and facts.running:  # systemd names no next time while the service runs
        expected = [stored_time(facts.running.started_at)]
    awaits_files = source.watch and row.schedule_mode == "scheduled"
    if source.expect_every and (row.schedule_mode == "on-demand" or awaits_files):
        asked_at = max(changed_at, stored_time(row.chained_at), stored_time(facts.triggered_at))
        yield "trigger", asked_at, source.expect_every
        expected.append(asked_at + source.expect_every)
    if source.expect_records_every:
        records_at = max(changed_at, stored_time(row.records_at))
        yield "records", records_at, source.expect_records_every
        expected.append(records_at + source.expect_records_every)
    if source.has_condition and source.max_held_back and row.held_back_since:
        yield "condition", max(changed_at, stored_time(row.held_back_since)), source.max_held_back
    starts = [entry for entry in facts.queue if entry.is_regular]
    expected += (_due(source, entry) for entry in starts if entry.held_by not in _BLOCKS)
    is_waiting_its_turn = any(entry.held_by in _TURNS for entry in starts)
    if expected and source.max_overrun and (facts.running or is_waiting_its_turn):
        yield "overrun", max(changed_at, min(expected)), source.max_overrun
    for entry in facts.queue:
        if entry.held_by == "fault":
            yield "start", entry.held_at or entry.queued_at, 0
        elif not facts.running and _is_free_to_start(entry, facts.queue):
            since = (changed_at, stored_time(facts.idle_since), entry.held_at or 0)
            yield "start", max(_due(source, entry), *since), source.grace + MINUTE


def _is_free_to_start(entry: QueueEntry, queue: tuple[QueueEntry, ...]) -> bool:
    """Whether nothing of ours is in its way, once its time has come."""
    if not entry.is_regular:
        return entry.held_by in (None, "lock") and len(queue) == 1
    is_behind_another = entry.held_by == "lock" and any(one.held_by in _TURNS for one in queue)
    return entry.held_by not in (*_TURNS, *_BLOCKS) and not is_behind_another


def _due(source: Source, entry: QueueEntry) -> float:
    if entry.woke_at:
        return entry.woke_at + source.startup_delay
    return retry_time(source, entry) or entry.queued_at


def _end_by_timeout(source: Source, run: Run | None) -> float:
    """The default of `max_overrun` spares a run until a minute after its timeout."""
    if run is None or run.mode != "incremental" or source.is_max_overrun_set:
        return 0
    timeout = source.timeout if run.timeout_seconds is None else run.timeout_seconds
    return stored_time(run.started_at) + timeout + MINUTE if timeout else 0


def _end_of_max_pause(source: Source, facts: HealthInputs) -> float | None:
    return source.max_pause and stored_time(facts.row.mode_changed_at) + source.max_pause


def _late_even_while_running(facts: HealthInputs, late: dict[Overdue, float]) -> Overdue | None:
    for kind in ("ready_by", "overrun"):
        if kind in late:
            return kind
    if "start" in late and any(entry.held_by == "fault" for entry in facts.queue):
        return "start"
    if "condition" in late:  # or each start that is on its way would look like a recovery
        return "condition"
    # A source that is nearly always running must not hide that its runs load nothing.
    has_ended_since = "records" in late and late["records"] < stored_time(
        _end_of(facts.incremental)
    )
    return "records" if has_ended_since else None


def _is_retrying(facts: HealthInputs, late: dict[Overdue, float]) -> bool:
    run = facts.running
    is_running_again = run is not None and run.cause == Cause.RETRY and run.mode == "incremental"
    is_held = "start" in late or any(entry.held_by == "stale" for entry in facts.queue)
    is_coming = _entry(facts, Cause.RETRY) is not None and not is_held
    return is_running_again or is_coming


def _is_under_way(facts: HealthInputs, late: dict[Overdue, float]) -> bool:
    def is_on_its_way(entry: QueueEntry) -> bool:
        if entry.cause == Cause.AFTER and facts.blockers.names:
            return False
        is_at_once = entry.cause in (Cause.TICK, Cause.AFTER, Cause.MANUAL, Cause.BOOT, Cause.FILES)
        is_next = is_at_once and entry.held_by in (None, "lock")
        return is_next or (entry.is_regular and entry.held_by in (*_TURNS, "startup_delay"))

    if facts.running and not facts.running.window_start:
        return True
    return "start" not in late and any(map(is_on_its_way, facts.queue))


def _overdue_for(facts: HealthInputs, late: dict[Overdue, float]) -> Overdue | None:
    if kind := _late_even_while_running(facts, late):
        return kind
    if not late or _is_under_way(facts, late) or _is_retrying(facts, late):
        return None
    for kind in ("start", "trigger"):
        if kind in late:
            return kind
    return min(late, key=late.__getitem__)


def _unhealthy_since(
    source: Source, facts: HealthInputs, state: State, late: dict[Overdue, float]
) -> str | None:
    match state:
        case "misconfigured":
            return max(facts.row.mode_changed_at or "", facts.row.timer_changed_at or "")
        case "paused-too-long":
            return _text(_end_of_max_pause(source, facts))
        case "failed":
            return facts.failing_since
        case "blocked":
            return _text(facts.blockers.since or broken_since(facts))
        case "late":
            kind = _late_even_while_running(facts, late)
            return _text(late[kind] if kind else min(late.values()))
    return None


def _timer_fault(source: Source, row: SourceRow, state: State) -> str | None:
    return row.timer_fault if source.timer and state == "misconfigured" else None


def _warning(source: Source, facts: HealthInputs) -> str | None:
    """That of the condition which is holding it back, or else that of its last incremental run."""
    is_held_back = source.only_if and facts.row.held_back_since
    if is_held_back and facts.last_skip and facts.last_skip.warning:
        return facts.last_skip.warning
    return facts.incremental.job_warning if facts.incremental else None


def _unusual(source: Source, facts: HealthInputs) -> str | None:
    """That of the run which is still going, or else that of its last incremental run."""
    found = (run.unusual for run in (facts.running, facts.incremental) if run and run.unusual)
    return next(found, None) if source.unusual != "ignore" else None


def _entry(facts: HealthInputs, cause: str) -> QueueEntry | None:
    return next((entry for entry in facts.queue if entry.cause == cause), None)


def _most_telling(queue: tuple[QueueEntry, ...]) -> QueueEntry | None:
    def rank(entry: QueueEntry) -> tuple[object, ...]:
        hold = entry.held_by
        return hold != "fault", not entry.is_regular, hold != "pool", hold is None, entry.id

    return min(queue, key=rank, default=None)


def _end_of(run: Run | None) -> str | None:
    return run.finished_at or run.started_at if run else None


def _text(moment: float | None) -> str | None:
    return None if moment is None else to_utc_text(clamp_time(moment))
