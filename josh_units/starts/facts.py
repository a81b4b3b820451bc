"""Reading the facts that the gates need. Other sources' locks are never probed."""

from sqlite3 import Connection

from josh_units.source import Source
from josh_units.starts.admission import Fire, admit
from josh_units.starts.gates import Facts
from josh_units.starts.request import Request
from josh_units.store import chains, modes, queue, runs, ticks, waits
from josh_units.store.queue import Entry
from josh_units.store.settings import find_sound_source
from josh_units.system.layout import Layout
from josh_units.system.processes import has_ended
from josh_units.text.times import stored_time

# Beyond its delays, how long a dependency gets to pick up its tick.
_PATIENCE = 30


def read_facts(
    db: Connection, layout: Layout, source: Source, request: Request, fire: Fire
) -> Facts:
    mode, paused_until = modes.current(db, source.name)
    # Only a fresh tick waits for other ticks: whoever starts a run otherwise means now.
    awaits_ticks = request.cause == "tick" and request.entry is None
    entries = queue.entries_of(db, source.name) if source.pool else []
    return Facts(
        mode,
        paused_until,
        busy_dependencies=tuple(
            name
            for name in source.depends_on
            if _is_busy(db, name) or (awaits_ticks and _is_about_to_run(db, layout, name, fire))
        ),
        stale_dependencies=tuple(
            name for name in source.depends_on if _is_stale(db, source, name, fire.now)
        ),
        upstream=chains.read_upstream(db, source.after) if request.cause == "after" else {},
        is_in_line=any(map(_is_in_line, entries)),
        slots_taken=_slots_taken(db, source.pool, request) if source.pool else 0,
    )


def _is_in_line(entry: Entry) -> bool:
    return entry.held_by == "pool" and entry.cause != "window"


def _slots_taken(db: Connection, pool: str, request: Request) -> int:
    return runs.count_running_in_pool(db, pool) + queue.count_ahead(db, pool, request.entry)


def _is_busy(db: Connection, name: str) -> bool:
    """Whether it has an incremental run, or a start that only a dependency or a pool holds."""
    if any(map(_is_in_line, queue.entries_of(db, name))):
        return True
    if (waiter := waits.find(db, name)) and not has_ended(waiter.process):
        return True
    return any(
        run.mode == "incremental" and not has_ended(run.process) for run in runs.running(db, name)
    )


def _is_about_to_run(db: Connection, layout: Layout, name: str, fire: Fire) -> bool:
    """Whether it has a tick to run, which only its random delay or the boot pass holds back."""
    if (other := find_sound_source(layout, name)) is None:
        return False
    source = other.source
    if fire.now - fire.at > source.randomized_delay + source.startup_delay + _PATIENCE:
        return False
    if modes.current(db, name).mode != "scheduled" or runs.running(db, name):
        return False
    its_fire = Fire(fire.now, fire.now, waited=source.startup_delay)
    return admit(other, ticks.history(db, name), its_fire).tick is not None


def _is_stale(db: Connection, source: Source, name: str, now: float) -> bool:
    if source.needs_success_within is None:
        return False
    good = runs.last_good_incremental(db, name)
    succeeded_at = stored_time(good.finished_at or good.started_at) if good else 0
    return now - succeeded_at > source.needs_success_within
