"""Closing what a runner left open when it was killed or the power failed."""

from contextlib import suppress
from sqlite3 import Connection
from typing import NamedTuple

from josh_units.errors import JoshUnitsError
from josh_units.source import Source
from josh_units.starts.attempts import close_run
from josh_units.starts.skips import skip_claimed_tick
from josh_units.store import runs, settings, waits
from josh_units.store.connection import transaction
from josh_units.store.runs import Outcome, Run
from josh_units.system import clock
from josh_units.system.layout import Layout
from josh_units.system.processes import has_ended

_VANISHED = "the runner ended without a word (killed, or the power failed)"
_OUT_OF_MEMORY = "killed for want of memory (oom-kill)"


class UnitEnding(NamedTuple):
    """What systemd says of a unit that has failed. It may be of a later start, or empty."""

    invocation_id: str
    result: str
    exit_status: str

    def __str__(self) -> str:
        return f"{self.result}: {self.exit_status}" if self.exit_status else self.result


def close_dead_runs(db: Connection, layout: Layout) -> None:
    """Close the runs and waits whose process has ended. It writes only if there are any."""
    if _sources_with_dead_runner(db):
        with transaction(db):
            for name in _sources_with_dead_runner(db):
                close_dead_runs_of(db, _source_named(layout, name), holds_lock=False)


def close_dead_runs_of(db: Connection, source: Source, *, holds_lock: bool) -> None:
    """Do so for one source, inside a transaction. To the holder of its lock, all are dead."""
    for run in runs.running(db, source.name):
        if holds_lock or has_ended(run.process):
            outcome = Outcome("interrupted", error=_VANISHED, found_dead=True)
            close_run(db, source, run, outcome, clock.now())
    waiter = waits.find(db, source.name)
    if waiter and (holds_lock or has_ended(waiter.process)):
        waits.end(db, source.name)
        if waiter.tick:
            detail = f"cut short while waiting for {waiter.awaited}"
            skip_claimed_tick(db, source, waiter.tick, "blocked", detail)


def record_unit_ending(db: Connection, layout: Layout, name: str, ending: UnitEnding) -> Run | None:
    """Close the unit's run with the cause that only systemd saw. Gives the run, if it had one."""
    with transaction(db):
        close_dead_runs_of(db, _source_named(layout, name), holds_lock=False)
        # The lock is free by now, so the newest run may already be another unit's.
        recent = runs.recent(db, name, 5)
        run = next((one for one in recent if one.invocation_id == ending.invocation_id), None)
        if run is None:
            return None
        if ending.result == "oom-kill" and run.status != "success":
            runs.set_error(db, run.id, _OUT_OF_MEMORY)
        elif run.found_dead:
            runs.set_error(db, run.id, f"the runner ended before it could close the run ({ending})")
        return runs.by_id(db, name, run.id)


def _sources_with_dead_runner(db: Connection) -> set[str]:
    waiters = [(waiter.source, waiter.process) for waiter in waits.all_waiters(db)]
    return {name for name, process in runs.running_processes(db) + waiters if has_ended(process)}


def _source_named(layout: Layout, name: str) -> Source:
    """Its settings, or none but the name if it has been removed or they cannot be read."""
    with suppress(JoshUnitsError):
        return settings.read_source(layout, name).source
    return Source(name)
