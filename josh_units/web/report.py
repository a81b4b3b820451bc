"""What is published about each source. The page and the API show this and nothing else."""

import shlex
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, replace

from josh_units.config.describe import starts_in_words
from josh_units.config.redaction import for_operators
from josh_units.health.freshness import held_up
from josh_units.health.next_steps import next_steps
from josh_units.health.reasons import blockers_among, full_reason, has_no_new_data, reason
from josh_units.health.snapshot import Snapshot, read_snapshot
from josh_units.host.scope import Scope
from josh_units.model.health import Health
from josh_units.model.run import VANISHED, Run
from josh_units.model.source import Source
from josh_units.rules.health import start_of_plan
from josh_units.schedule.blackout import Blackout
from josh_units.schedule.ticks import Schedule
from josh_units.shell.scripts import Command
from josh_units.store import Details, Event, RecentEvents, Store
from josh_units.text.times import LATEST_TIME, stored_time, to_utc_text
from josh_units.text.wording import some_of

RECENT = 24

_MAX_DETAIL_LENGTH = 500

Links = dict[str, list[str]]  # from a source to others


@dataclass(frozen=True)
class PrivateText:
    """Text of a job's or a person's, which is published only on request."""

    description: str | None
    command: str | None
    only_if: str | None
    watch: list[str]
    user: str | None  # that of a watched timer is not known
    muted_by: str | None
    last_actor: str | None
    last_error: str | None
    warning: str | None
    next_steps: list[str]  # with commands between backticks


@dataclass(frozen=True)
class SourceEntry:
    """What the page and the API may show of one source."""

    health: Health  # it holds text of jobs and people, so it is never published whole
    named: Health  # the same, to be put into words
    name: str
    state: str
    mode: str
    reason: str
    needs_attention: bool
    failures: int
    last_status: str | None
    last_run_at: float | None
    last_success_at: float | None
    unhealthy_since: float | None
    trigger_at: float | None
    last_duration: float | None
    held_back_since: float | None
    muted_until: float | None
    schedule: Schedule | None
    schedule_text: str | None
    schedule_in_words: str
    ready_by: Schedule | None
    blackout: Blackout | None
    timezone: str
    next_fire: int | None
    next_fire_time: str | None
    plans: list[float]  # when its planned runs will start, earliest first
    events: list[Event]  # oldest first
    timed_runs: list[Event]  # likewise
    details: PrivateText | None
    pool: str | None
    host: str | None  # in a cluster
    has_job: bool  # one is running now
    stale_dependencies: list[str]  # those that its ticks are skipped for
    recovered_dependencies: list[str]  # those that blocked its last tick, and have succeeded since
    held_up_by: list[str] = field(default_factory=list)
    holds_up: list[str] = field(default_factory=list)

    @property
    def is_waiting(self) -> bool:
        """Whether it is `running` only in that a start of it waits its turn."""
        return self.state == "running" and not self.has_job

    @property
    def next_start(self) -> float | None:
        return min(filter(None, [self.next_fire, *self.plans]), default=None)

    @property
    def badge(self) -> str:
        return "waiting" if self.is_waiting else self.state


@dataclass(frozen=True)
class Report:
    """What the page and the API may show of all sources at one moment."""

    now: float
    entries: list[SourceEntry]  # worst first
    do_timers_fire: bool = True


def read_report(scope: Scope, *, details: bool | None = None) -> Report:
    """Read health and make the report of it. Without `details`, the host's setting decides."""
    with Store(scope) as store:
        snapshot = read_snapshot(store)
        details = snapshot.host.dashboard_details if details is None else details
        return make_report(store, snapshot, details=details)


def make_report(store: Store, snapshot: Snapshot, *, details: bool) -> Report:
    """Gather what is published of the sources. `details` adds the text of jobs and people."""
    known = {name: installed.source for name, installed in snapshot.sources.items()}
    stored = store.read_details(known, snapshot.rows, snapshot.now)
    recent = store.recent_events(known, RECENT, details=details)
    entries = [
        _entry(store.scope, snapshot, row, stored[row.source], recent[row.source], details)
        for row in snapshot.rows
    ]
    linked = _with_blockers(entries, known, stored)
    return Report(snapshot.now, linked, not store.scope.is_trial)


def as_json(report: Report) -> list[dict[str, object]]:
    """Return the body of /api/sources. Fields that `status --json` has too keep its names."""
    return [
        {
            "source": entry.name,
            "state": entry.state,
            "schedule_mode": entry.mode,
            "reason": entry.reason,
            "is_waiting": entry.is_waiting,
            "held_up_by": entry.held_up_by,
            "holds_up": entry.holds_up,
            "pool": entry.pool,
            "host": entry.host,
            "needs_attention": entry.needs_attention,
            "unhealthy_since": entry.unhealthy_since and to_utc_text(entry.unhealthy_since),
            "failures": entry.failures,
            "failed_attempts": entry.health.failed_attempts,
            "last_status": entry.last_status,
            "last_run_at": entry.last_run_at and to_utc_text(entry.last_run_at),
            "last_success_at": entry.last_success_at and to_utc_text(entry.last_success_at),
            "last_duration_seconds": entry.last_duration,
            "has_warning": bool(entry.health.warning),
            "is_unusual": bool(entry.health.unusual),
            "has_no_new_data": has_no_new_data(entry.health),
            "ready_by_at": _checked_time(entry.named.ready_by_at),
            "at_risk": entry.named.at_risk,
            "missed_at": _checked_time(entry.named.missed_at),
            "at_fault": entry.named.at_fault,
            "deadlines_met": entry.named.deadlines_met,
            "deadlines_judged": entry.named.deadlines_judged,
            "files_pending": entry.health.files_pending,
            "files_settling": entry.health.files_settling,
            "trigger_at": entry.trigger_at and to_utc_text(entry.trigger_at),
            "planned_runs": [to_utc_text(at) for at in entry.plans],
            "held_back_since": entry.held_back_since and to_utc_text(entry.held_back_since),
            "muted_until": entry.muted_until and to_utc_text(entry.muted_until),
            "schedule": None if entry.health.timer else entry.schedule_text,
            "timer": entry.health.timer,
            "timezone": entry.timezone,
            "next_fire_time": entry.next_fire_time,
            **(asdict(entry.details) if entry.details else {}),
        }
        for entry in report.entries
    ]


def _entry(
    scope: Scope,
    snapshot: Snapshot,
    row: Health,
    stored: Details,
    recent: RecentEvents,
    details: bool,
) -> SourceEntry:
    source, events = snapshot.sources[row.source].source, recent.events
    starts = {start_of_plan(source, row, plan.at) for plan in stored.plans}
    steps = _next_steps(scope, snapshot, row, stored) if details else []
    stale, recovered = _blocking_dependencies(source, row, stored)
    # With these, the reason names whom it waits for in place of "a dependency".
    names = sorted({*blockers_among(source.inputs, row), *stale}) or recovered
    named = row._replace(
        blocked_by=some_of(names) or None,
        waiting_for=None,
        at_fault=row.at_fault if row.at_fault in snapshot.sources else None,
    )
    has_window = bool(row.range_windows) and any(event.outcome == "running" for event in events)
    return SourceEntry(
        health=row,
        named=named,
        name=row.source,
        state=row.state,
        mode=row.schedule_mode,
        reason=(full_reason if details else reason)(named, snapshot.clock),
        needs_attention=row.needs_attention,
        failures=row.failures,
        last_status=row.last_status,
        last_run_at=_timestamp(row.last_run_at),
        last_success_at=_timestamp(row.last_success_at),
        unhealthy_since=_timestamp(row.unhealthy_since),
        trigger_at=_timestamp(row.trigger_at),
        last_duration=row.last_duration_seconds,
        held_back_since=_timestamp(row.held_back_since),
        muted_until=_timestamp(row.muted_until),
        schedule=source.schedule,
        schedule_text=source.schedule_text or source.timer,
        schedule_in_words="A watched timer" if source.timer else starts_in_words(source),
        ready_by=source.ready_by,
        blackout=source.blackout,
        timezone=source.timezone,
        next_fire=snapshot.next_fire(row),
        next_fire_time=snapshot.next_fire_time(row),
        plans=sorted(at for at in starts if at and snapshot.now < at < LATEST_TIME),
        events=events[-RECENT:],
        # A backfill would dwarf the rest, and an interrupted run is closed whenever it is found.
        timed_runs=[
            event
            for event in events
            if event.seconds is not None
            if not event.is_backfill and event.outcome != "interrupted"
        ],
        details=_private_text(source, row, stored, recent, steps) if details else None,
        pool=source.pool,
        host=snapshot.host_of(row),
        has_job=row.last_status == "running" or has_window,
        stale_dependencies=stale,
        recovered_dependencies=recovered,
    )


def _blocking_dependencies(
    source: Source, row: Health, stored: Details
) -> tuple[list[str], list[str]]:
    """Return the dependencies that block its ticks, and those that did but have recovered."""
    has_run_since = stored_time(row.last_run_at) > stored_time(row.last_skip_at)
    if row.schedule_mode != "scheduled" or row.last_skip_reason != "blocked" or has_run_since:
        return [], []
    stale, skip = stored.stale_dependencies, stored.last_skip
    blamed = _named_in(skip.detail if skip else None, source.inputs)
    return sorted(stale), [name for name in blamed if name not in stale]


def _with_blockers(
    entries: list[SourceEntry], sources: dict[str, Source], stored: dict[str, Details]
) -> list[SourceEntry]:
    running = [entry.name for entry in entries if entry.has_job]
    direct = {}
    for entry in entries:
        awaited = [*entry.stale_dependencies]
        if entry.health.queued_for == "upstream":  # the queue's own row names only the first few
            awaited += stored[entry.name].awaited
        direct[entry.name] = _direct_blockers(entry.health, sources, awaited, running)
    held_up_by = with_root_causes(direct)
    holds_up = _reversed(held_up_by)
    for entry in entries:  # a failure also names those that it has yet to block
        coming = (name for name in held_up(entry.health) if name in sources)
        holds_up[entry.name] = sorted({*holds_up[entry.name], *coming})
    return [replace(e, held_up_by=held_up_by[e.name], holds_up=holds_up[e.name]) for e in entries]


def _named_in(text: str | None, names: Collection[str]) -> list[str]:
    """Return those of the names that a stored text mentions. Nothing else in it is published."""
    return sorted({word for word in str(text or "").replace(",", " ").split() if word in names})


def _direct_blockers(
    row: Health, sources: Mapping[str, Source], awaited: Collection[str], running: Collection[str]
) -> list[str]:
    """Name the sources in its way: those that health names, the `awaited`, those in its pool."""
    if row.schedule_mode == "paused" or row.last_status == "running":
        return []
    source = sources[row.source]
    found = {*blockers_among(source.inputs, row), *_named_in(row.waiting_for, sources), *awaited}
    if row.queued_for == "pool" and source.pool:
        found.update(name for name in running if sources[name].pool == source.pool)
    return sorted(name for name in found if name in sources and name != row.source)


def with_root_causes(blocked_by: Links) -> Links:
    """Add the sources at the head of each chain, since those are the ones to fix or wait for."""
    blocks = _reversed(blocked_by)
    found = {name: set(blockers) for name, blockers in blocked_by.items()}
    for head in (name for name in blocked_by if not blocked_by[name]):
        reached, frontier = set[str](), set(blocks[head])
        while frontier:
            reached |= frontier
            frontier = {further for name in frontier for further in blocks[name]} - reached
        for name in reached:
            found[name].add(head)
    return {name: sorted(blockers) for name, blockers in found.items()}


def _reversed(links: Links) -> Links:
    found = defaultdict(list)
    for name in sorted(links):
        for other in links[name]:
            found[other].append(name)
    return {name: found[name] for name in links}


def _next_steps(scope: Scope, snapshot: Snapshot, row: Health, stored: Details) -> list[str]:
    """List what `why` advises for a failed source. For other trouble, `why` has to look closer."""
    if row.state == "failed":
        source = snapshot.sources[row.source].source
        steps = next_steps(row, source, _decisive_run(stored), None)
    else:
        has_own_trouble = row.needs_attention and row.state != "blocked"
        steps = [f"Ask `josh-units why {row.source}`."] if has_own_trouble else []
    if not scope.is_trial:  # whoever makes the page cannot know who reads it
        steps = [step.replace("`josh-units ", "`sudo josh-units ") for step in steps]
    return [scope.as_typed(step) for step in steps]


def _decisive_run(stored: Details) -> Run | None:
    """Return the run that decides. If it is stored as running, then its runner has died."""
    run = stored.decisive_run
    if run and run.status == "running":
        return run._replace(status=VANISHED.status, error=VANISHED.error)
    return run


def _private_text(
    source: Source, row: Health, stored: Details, recent: RecentEvents, steps: list[str]
) -> PrivateText:
    # A good backfill may have come after the run that keeps the source failed.
    failed = _decisive_run(stored) if row.last_outcome != "success" else None
    source = for_operators(source)
    return PrivateText(
        description=shortened(source.description),
        command=shortened(_as_typed(source.command) or source.class_path or source.registry),
        only_if=shortened(_as_typed(source.only_if)),
        watch=list(source.watch),
        user=None if source.timer else source.user,
        muted_by=shortened(row.muted_by),
        last_actor=shortened(row.last_actor),
        last_error=shortened(failed.error if failed else recent.last_error),
        warning=shortened(row.warning),
        next_steps=steps,
    )


def _as_typed(command: Command) -> str:
    return command if isinstance(command, str) else shlex.join(command)


def shortened(stored: object) -> str | None:
    """Cut a job's or a person's text to the length that is published."""
    text = str(stored or "")
    if len(text) > _MAX_DETAIL_LENGTH:
        return f"{text[:_MAX_DETAIL_LENGTH]}..."
    return text or None


def _timestamp(stored: str | None) -> float | None:
    """Parse a stored time, or return None, since SQL by hand can put any text in a column."""
    seconds = stored_time(stored)
    return seconds if 0 < seconds < LATEST_TIME else None


def _checked_time(stored: str | None) -> str | None:
    return to_utc_text(seconds) if (seconds := _timestamp(stored)) else None
