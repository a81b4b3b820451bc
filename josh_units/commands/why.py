"""`why`: what became of a source's last tick, and what to do next."""

import re
from dataclasses import dataclass
from datetime import datetime

from josh_units.commands import doctor
from josh_units.config.loader import as_installed
from josh_units.errors import DatabaseUnusable
from josh_units.health.freshness import deadline_facts, held_up
from josh_units.health.next_steps import next_steps, with_config_option
from josh_units.health.reasons import capitalized, full_reason, wait_in_words
from josh_units.health.snapshot import Clock, read_snapshot
from josh_units.host.scope import Scope
from josh_units.host.unrecorded import why_unrecorded
from josh_units.model.health import Health
from josh_units.model.paths import NOTHING_FIRES
from josh_units.model.run import VANISHED, Cause, Run
from josh_units.model.source import Installed
from josh_units.model.start import Skip
from josh_units.store import Store
from josh_units.text.times import clamp_time, stored_time, to_utc_text

_NOT_STARTED = "the timer did not fire, or the unit did not start"


@dataclass(frozen=True)
class Explanation:
    """What `why` prints. Its fields are those of the JSON."""

    source: str
    state: str
    reason: str
    last_tick: str | None
    what_became_of_it: str | None
    last_run: str | None
    last_skip: str | None  # of a start that was no tick, if no run has begun since
    output: str | None
    next_fire_time: str | None
    next_steps: list[str]
    warning: str | None
    unhealthy_since: str | None
    last_error: str | None
    unusual: str | None
    holds_up: list[str]
    ready_by_at: str | None
    at_risk: str | None
    missed_at: str | None
    at_fault: str | None
    deadlines_met: int | None
    deadlines_judged: int | None
    deadlines: list[str]  # the same in words
    timer: str | None  # that it watches


def explain(scope: Scope, name: str, *, timers_fire: bool = True) -> Explanation:
    """Work out the source's state, what became of its last tick, and the steps to take."""
    with Store(scope) as store:
        snapshot = read_snapshot(store, name)
        [row], installed = snapshot.rows, snapshot.sources[name]
        schedule = installed.source.timer_schedule
        tick = schedule.latest(snapshot.now) if schedule else None
        details = store.read_details({name: installed.source}, [row], snapshot.now)[name]
        recent, skip = store.recent_runs(name, 50), store.skip_of(name, tick) if tick else None
        write_error = _write_error(store)
    decisive, claimed, backfill = details.decisive_run, details.last_tick, details.range
    queued_tick = details.queue.get(Cause.TICK)
    if recent and recent[0].id == row.last_run_id and recent[0].status != row.last_status:
        recent[0] = recent[0]._replace(status=VANISHED.status, error=VANISHED.error)
        decisive = recent[0] if decisive and decisive.id == row.last_run_id else decisive
    ended = next((run for run in recent if run.status != "running"), None)
    if row.state == "failed":
        ended = decisive
    if row.state == "retrying":
        ended = next((run for run in recent if run.status not in ("running", "success")), ended)
    steps = next_steps(row, installed.source, ended, skip)
    awaits_tick = row.state == "new" or (row.state, row.overdue_for) == ("late", "tick")
    if row.timer and not timers_fire:
        steps = ["Under --root no journal is read, so none of its runs is recorded."]
    elif row.schedule_mode == "scheduled" and not timers_fire and awaits_tick:
        steps = [f"{NOTHING_FIRES}. `josh-units run {name}` runs it now."]
    if row.state == "misconfigured" and not row.lacks_lingering:
        steps.append(doctor.mode_mismatch(row, installed).fix)
    if backfill:
        verb = "Go on with" if row.range_ended_at else "Follow"
        steps.append(
            f"{verb} its backfill: `{backfill.command}`. `josh-units stop {name}` cancels it."
        )
    fate, last_tick = None, schedule.iso(tick) if schedule and tick else None
    if row.timer:
        last_tick, fate = _last_of_timer(recent, details.last_skip)
    if tick:
        cause = write_error.message if write_error else _NOT_STARTED
        fate = _tick_outcome(tick, claimed, installed, row, recent, skip, snapshot.now)
        fate = fate or f"the runner has left no record of it: {cause}"
    lost = why_unrecorded(scope, name, tick, snapshot.now) if tick else None
    has_run = tick and any(run.scheduled_for == to_utc_text(tick) for run in recent)
    if lost and tick and not has_run and not queued_tick:
        fate = f"skipped as missed: {lost}" if skip else f"it did not run: {lost}"
        if tick > stored_time(row.last_run_at):
            steps = [f"Mend that, if it still holds. `josh-units run {name}` then runs it now."]
    if queued_tick and queued_tick.tick == tick:
        fate = f"it is queued: {wait_in_words(row, snapshot.clock) or 'waiting for the lock'}"
    needs_checks = row.trigger_at or row.state in ("late", "misconfigured", "failed", "new")
    if needs_checks and name in snapshot.elsewhere:
        host = snapshot.host_of(row) or "a host that has it"
        steps.append(f"On {host}, `josh-units why {name}` also checks its units and folders.")
    elif needs_checks and not row.has_damaged_settings:
        config = as_installed(scope, snapshot.sources)
        findings = list(doctor.check_host(scope, config, snapshot.sources))
        fixes = [finding.fix for finding in findings]
        steps = [step for step in steps if step not in fixes]
        steps = [*map(_as_step, findings), *steps]
    if write_error:  # every other step would fail on it
        steps = [f"No run can start, since {write_error.message}. {write_error.hint}"]
    return Explanation(
        name,
        row.state,
        full_reason(row, snapshot.clock),
        last_tick=last_tick,
        what_became_of_it=fate,
        last_run=_run_in_words(recent[0]) if recent else None,
        last_skip=_skipped_start(details.last_skip, row, snapshot.clock),
        output=ended.output if ended else None,
        next_fire_time=snapshot.next_fire_time(row),
        next_steps=[
            scope.with_sudo(with_config_option(scope, snapshot.host, step)) for step in steps
        ]
        or ["Nothing to do."],
        warning=row.warning,
        unhealthy_since=row.unhealthy_since,
        last_error=row.last_error,
        unusual=row.unusual,
        holds_up=held_up(row),
        ready_by_at=row.ready_by_at,
        at_risk=row.at_risk,
        missed_at=row.missed_at,
        at_fault=row.at_fault,
        deadlines_met=row.deadlines_met,
        deadlines_judged=row.deadlines_judged,
        deadlines=deadline_facts(row, installed.source.ready_by, snapshot.clock),
        timer=row.timer,
    )


def _as_step(finding: doctor.Finding) -> str:
    """Make sentences of a finding. One that begins with a name, as of a unit, keeps its case."""
    text = f"{finding.problem}. {finding.fix}"
    return capitalized(text) if re.match(r"(the|a|every|no|dated) ", text) else text


def _skipped_start(skip: Skip | None, row: Health, clock: Clock) -> str | None:
    """Describe the last skip, if it was of no tick and is no older than the last run."""
    if not skip or skip.ticks or row.timer or skip.last < int(stored_time(row.last_run_at)):
        return None
    return f"{clock(skip.last)}: {skip.in_words}"


def _last_of_timer(recent: list[Run], skip: Skip | None) -> tuple[str | None, str | None]:
    """Say when a watched timer last started its service, or should have, and what came of that."""
    at, fate = 0.0, None
    if recent:
        at = stored_time(recent[0].started_at)
        fate = f"it became run {recent[0].id} ({recent[0].status})"
    if skip and skip.last > at:
        at, fate = skip.last, f"skipped as {skip.reason}: {skip.in_words}"
    moment = datetime.fromtimestamp(int(clamp_time(at))).astimezone()
    return moment.isoformat() if fate else None, fate


def _write_error(store: Store) -> DatabaseUnusable | None:
    """Return the error with which a cluster's database refuses writes, if it does."""
    try:
        if store.host:
            store.check_writable()
    except DatabaseUnusable as error:
        return error
    return None


def _tick_outcome(
    tick: int,
    claimed: float,
    installed: Installed,
    row: Health,
    recent: list[Run],
    skip: Skip | None,
    now: float,
) -> str | None:
    """Say what became of the tick, or return None if nothing accounts for it."""
    source = installed.source
    for run in recent:
        if run.scheduled_for == to_utc_text(tick):
            attempt = f", attempt {run.attempt}" if run.attempt != 1 else ""
            return f"it became run {run.id} ({run.status}{attempt})"
    if skip:
        return f"skipped as {skip.reason}: {skip.in_words}"
    if tick <= installed.since or (row.last_run_at is None and tick <= claimed):
        return "it came before this schedule was installed"
    if tick <= claimed:
        return "its run or skip is further back; see `josh-units history`"
    if source.blackout and source.blackout.covers(tick):
        return "it fell in a blackout, and will be recorded as a skip"
    if row.schedule_mode == "paused" and tick >= stored_time(row.mode_changed_at):
        return "it fell in the pause, and will be recorded as a skip"
    if row.last_status == "running" and tick >= stored_time(row.last_run_at):
        return f"it fell within run {row.last_run_id}, and will be recorded as a skip"
    if now < tick + source.randomized_delay + 5:
        return "it is within its random delay"
    return None


def _run_in_words(run: Run) -> str:
    who = run.triggered_by + (f" by {run.actor}" if run.actor else "")
    who += f", attempt {run.attempt}" if run.attempt != 1 else ""
    who += f", on {run.host}" if run.host else ""
    text = f"{run.id}, {run.mode}, {who}, {run.started_at}: {run.status}"
    return f"{text}, {run.error}" if run.error else text
