"""`why`: what became of a source's last tick, and what to do next."""

from dataclasses import dataclass

from josh_units.config.loader import as_installed
from josh_units.health import doctor
from josh_units.health.advice import naming_config
from josh_units.health.reasons import full_reason
from josh_units.health.remedy import remedy
from josh_units.health.snapshot import read_health
from josh_units.health.waits import wait_in_words
from josh_units.starts.skips import skip_in_words
from josh_units.store import queue, ranges, runs, ticks
from josh_units.store.connection import open_database
from josh_units.store.health import Health
from josh_units.store.runs import Run
from josh_units.store.settings import Installed
from josh_units.store.ticks import Skip
from josh_units.system import layout as paths
from josh_units.system.layout import Layout
from josh_units.text.times import stored_time, to_utc_text

_NOTHING_TO_DO = "Nothing to do."


@dataclass(frozen=True)
class Explanation:
    source: str
    state: str
    reason: str
    last_tick: str | None
    what_became_of_it: str | None
    last_run: str | None
    output: str | None
    next_fire_time: str | None
    next_steps: list[str]
    warning: str | None


def explain(layout: Layout, name: str) -> Explanation:
    snapshot = read_health(layout, name)
    [row], installed = snapshot.rows, snapshot.sources[name]
    schedule = installed.source.timer_schedule
    tick = schedule.latest(snapshot.now) if schedule else None
    with open_database(layout, snapshot.host.database) as db:
        recent = runs.recent(db, name, 50)
        decisive = runs.by_id(db, name, row.last_outcome_run_id or 0)
        queued_tick = queue.find(db, name, "tick")
        skip = ticks.skip_of(db, name, tick) if tick else None
    ended = next((run for run in recent if run.status != "running"), None)
    if row.state == "failed":
        ended = decisive
    steps = _next_steps(row, installed, ended)
    if row.range_windows and (asked := ranges.read_range(layout, name)):
        verb = "Go on with" if row.range_ended_at else "Follow"
        steps = [step for step in steps if step != _NOTHING_TO_DO]
        steps.append(
            f"{verb} its backfill: `{asked.command}`. `josh-units stop {name}` cancels it."
        )
    fate = _fate(tick, installed, row, recent, skip, snapshot.now) if tick else None
    if queued_tick and queued_tick.tick == tick:
        fate = f"it is queued: {wait_in_words(row, snapshot.now) or 'waiting for the lock'}"
    is_in_doubt = row.trigger_at or row.state in ("late", "misconfigured", "failed", "new")
    if is_in_doubt and not row.has_damaged_settings:
        config = as_installed(layout, snapshot.sources)
        findings = doctor.on_this_host(layout, config, snapshot.sources)
        steps = [f"{finding.problem}. {finding.fix}" for finding in findings] + steps
    return Explanation(
        name,
        row.state,
        full_reason(row, snapshot.now),
        last_tick=schedule.iso(tick) if schedule and tick else None,
        what_became_of_it=fate,
        last_run=_run_in_words(recent[0]) if recent else None,
        output=ended.output if ended else None,
        next_fire_time=snapshot.next_fire_time(row),
        next_steps=[naming_config(layout, snapshot.host, step) for step in steps],
        warning=row.warning,
    )


def _fate(
    tick: int, installed: Installed, row: Health, recent: list[Run], skip: Skip | None, now: float
) -> str:
    source = installed.source
    for run in recent:
        if run.scheduled_for == to_utc_text(tick):
            return f"it became run {run.id} ({run.status})"
    if skip:
        return f"skipped as {skip.reason}: {skip_in_words(skip)}"
    if tick <= installed.since or (row.state == "new" and tick < stored_time(row.next_due_at)):
        return "it came before this schedule was installed"
    if row.waiting_for:
        return f"the runner is waiting for {row.waiting_for}, with this tick or an earlier one"
    if row.last_status == "running":
        return f"it fell within run {row.last_run_id}, and will be recorded as a skip"
    if now < tick + source.randomized_delay + 5:
        return "it is within its random delay"
    return "the runner has left no record of it: the timer did not fire, or the unit did not start"


def _run_in_words(run: Run) -> str:
    who = run.triggered_by + (f" by {run.actor}" if run.actor else "")
    who += f", attempt {run.attempt}" if run.attempt != 1 else ""
    text = f"{run.id}, {run.mode}, {who}, {run.started_at}: {run.status}"
    return f"{text}, {run.error}" if run.error else text


def _next_steps(row: Health, installed: Installed, ended: Run | None) -> list[str]:
    name, source = row.source, installed.source
    run_now = f"`josh-units run {name}` runs it now."
    match row.state:
        case "misconfigured":
            return [doctor.mode_mismatch(row, installed).fix]
        case "paused" | "paused-too-long":
            return [f"`josh-units resume {name}` ends the pause."]
        case "failed" if ended:
            return [remedy(source, ended), run_now]
        case "late" if row.overdue_for == "overrun" and row.queued_for not in ("pool", "upstream"):
            return [
                f"If it hangs, end it with `josh-units stop {name}`, and give it a timeout.",
                "If it is meant to take this long, raise max_overrun.",
            ]
        case "late" if row.overdue_for == "records":
            return [
                f"Its runs load nothing. Check the feed, and read `josh-units logs {name}`.",
                "A command reports its count by writing it to $JOSH_RECORDS_FILE.",
            ]
        case "retrying" if ended and row.retry_at:
            return [
                remedy(source, ended),
                f"It is tried again by itself. {run_now} `josh-units stop {name}` gives up.",
            ]
        case "running" | "late" if row.queued_for == "pool":
            return [
                f"It starts when a slot is free; to have more, raise [pool.{source.pool}] slots.",
                run_now,
            ]
        case "running" | "late" if row.queued_for == "upstream":
            return [f"It starts when those have finished. {run_now}"]
        case "running" | "retrying":
            return [f"`josh-units logs {name} -f` follows it; `josh-units stop {name}` ends it."]
        case "blocked":
            blockers = [one for one in source.after if one in str(row.blocked_by).split(", ")]
            return [f"Ask `josh-units why {other}`." for other in blockers or source.depends_on]
        case _ if row.queued_for == "blackout":
            return [f"It starts when its blackout ends. {run_now}"]
        case _ if row.paused_upstream:
            return [f"No new data comes from {row.paused_upstream} until you resume it. {run_now}"]
        case _ if row.trigger_at:
            unit = paths.instance_unit(name, "trigger")
            return [f"A trigger is waiting for its run. See `journalctl -u {unit}`."]
        case "late" if row.overdue_for == "trigger" and source.after:
            return [f"Ask `josh-units why {other}`." for other in source.after]
        case "late" if row.schedule_mode == "on-demand":
            return [f"Check whatever should call `josh-units trigger {name}`."]
        case "late" if row.last_skip_reason == "lock_held":
            return [f"Another run was in the way of its tick. {run_now}"]
        case "late":
            return [
                f"See `journalctl -u {paths.service_unit(name)}`. If the host was down, a longer "
                "grace or catch_up = true would make up for such a tick.",
                run_now,
            ]
        case "new" if source.after and not source.timer_schedule:
            return [f"It runs when {' or '.join(source.after)} has new data. {run_now}"]
        case "new" if row.last_skip_reason == "blackout":
            return [f"It runs at its first tick outside a blackout. {run_now}"]
        case "new":
            return [f"It has not been due yet. {run_now}"]
    return [
        f"Mend the cause of its warning; see `josh-units logs {name}`."
        if row.warning
        else _NOTHING_TO_DO
    ]
