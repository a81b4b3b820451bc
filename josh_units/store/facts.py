"""Reading the facts that the gates need."""

from collections.abc import Iterable

from josh_units.host.manager import Service
from josh_units.model.run import Cause
from josh_units.model.source import Source
from josh_units.model.start import QueueEntry, Request
from josh_units.rules.admission import admit_tick
from josh_units.rules.chains import Chains
from josh_units.rules.gates import IN_LINE, UNDER_WAY, Facts
from josh_units.store import queue, runs, sources, ticks
from josh_units.store.chains import has_new_data, may_be_skipped
from josh_units.store.session import Session
from josh_units.text.times import stored_time

# Beyond its delays, how long a dependency gets to pick up its tick.
_TICK_TIMEOUT = 30


def load_with_dependencies(db: Session, wanted: Iterable[Source]) -> None:
    """Read at once all that `read_facts` asks of these sources and of those they depend on."""
    names = []
    for source in wanted:
        names += [
            source.name,
            *(source.inputs if source.needs_success_within else source.depends_on),
        ]
    db.load(names)
    db.coordinator.prefetch(names)


def read_facts(db: Session, source: Source, request: Request, chains: Chains, now: float) -> Facts:
    """Gather all but what the lock says, which only the asker knows."""
    row, entries = sources.find(db, source.name), queue.entries_of(db, source.name)
    busy = [name for name in source.depends_on if _is_busy(db, name)]
    # Only a tick waits for other ticks: whoever starts a run otherwise means now.
    due_by = {
        name: limit
        for name in (source.depends_on if request.cause == Cause.TICK else ())
        if name not in busy and (limit := _tick_due_by(db, name, request.origin_at or now, now))
    }
    if request.entry is None and any(sources.require(db, name).timer for name in due_by):
        db.to_wake.add(Service.HEALTH_PASS)  # which finds out whether that timer has fired
    blockers, awaited = chains.upstream_of(source.after, request.entry)
    return Facts(
        row.schedule_mode if row else "manual",
        stored_time(row.paused_until) or None if row else None,
        is_busy=bool(runs.running(db, source.name)),
        has_queued_tick=any(entry.cause == Cause.TICK for entry in entries),
        in_line_for=next(map(_awaited_by, filter(_is_in_line, entries)), None),
        blockers=blockers,
        awaited=awaited,
        busy_dependencies=tuple(n for n in source.depends_on if n in busy or n in due_by),
        dependencies_due_by=min(due_by.values(), default=None),
        stale_inputs=stale_inputs(db, source, now),
        has_new_data=not may_be_skipped(request.entry) or has_new_data(db, source.name),
        slots_taken=_slots_taken(db, source.pool, request.entry) if source.pool else 0,
    )


def stale_inputs(db: Session, source: Source, now: float) -> tuple[str, ...]:
    """Name the inputs that have not been up to date within `needs_success_within`."""
    within = source.needs_success_within
    return tuple(
        name for name in source.inputs if within and now - db.state(name).fresh_at > within
    )


def _is_in_line(entry: QueueEntry) -> bool:
    return entry.held_by in IN_LINE and entry.is_regular


def _awaited_by(entry: QueueEntry) -> str:
    return f"pool {entry.held_detail}" if entry.held_by == "pool" else str(entry.held_detail)


def _slots_taken(db: Session, pool: str, entry: QueueEntry | None) -> int:
    return runs.count_running_in_pool(db, pool) + queue.count_ahead(db, pool, entry)


def _is_busy(db: Session, name: str) -> bool:
    """Whether it has an incremental run, or a start that waits its turn or is free to go."""
    for entry in queue.entries_of(db, name):
        if entry.is_regular and entry.held_by in UNDER_WAY:
            return True
    running = runs.running(db, name)
    return any(run.mode == "incremental" and not db.coordinator.has_ended(run) for run in running)


def _tick_due_by(db: Session, name: str, asked_at: float, now: float) -> float | None:
    """If it has a tick to run whose fire has yet to come, the time at which to give up on that."""
    if (other := db.coordinator.find_settings(name)) is None or not sources.find(db, name):
        return None
    limit = asked_at + other.source.randomized_delay + other.source.startup_delay + _TICK_TIMEOUT
    if now >= limit or runs.running(db, name):
        return None
    if other.source.timer:
        row = sources.require(db, name)
        is_unread = stored_time(row.journal_read_at) < stored_time(row.next_due_at) <= asked_at
        return limit if is_unread else None
    return limit if admit_tick(other, ticks.history(db, name), now, now).tick else None
