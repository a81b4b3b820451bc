"""What `depends_on` makes of the other sources' rows. Their locks are never probed."""

from sqlite3 import Connection

from josh_units.source import Source
from josh_units.starts.admission import Fire, admit
from josh_units.store import modes, runs, ticks
from josh_units.store.settings import Installed
from josh_units.system.processes import has_ended
from josh_units.text.times import duration_text, stored_time

# Beyond its delays, how long a dependency gets to pick up its tick.
_PATIENCE = 30


def busy(db: Connection, source: Source, expected: list[Installed], wake: Fire) -> str:
    """The dependencies to wait for, as text. Those `expected` count before they have begun."""
    waiting = ticks.waiting_processes(db) if source.depends_on else {}
    due = {other.source.name for other in expected if _is_about_to_run(db, other, wake)}
    return ", ".join(
        name
        for name in source.depends_on
        if name in due
        or (name in waiting and not has_ended(waiting[name]))
        or any(
            run["mode"] == "incremental" and not has_ended(run["process"])
            for run in runs.running(db, name)
        )
    )


def _is_about_to_run(db: Connection, other: Installed, wake: Fire) -> bool:
    """It has a tick to run, and only its random delay or the boot pass holds it back."""
    source = other.source
    if wake.now - wake.at > source.randomized_delay + source.startup_delay + _PATIENCE:
        return False
    if modes.mode_of(db, source.name) != "scheduled" or runs.running(db, source.name):
        return False
    its_wake = Fire(wake.now, wake.now, waited=source.startup_delay)
    return admit(other, ticks.standing(db, source.name), its_wake).tick is not None


def unmet(db: Connection, source: Source, now: float) -> str | None:
    """Why `needs_success_within` blocks a tick, if it does."""
    if source.needs_success_within is None:
        return None
    stale = []
    for name in source.depends_on:
        good = runs.last_good_incremental(db, name)
        at = stored_time(good["finished_at"] or good["started_at"]) if good else 0
        if now - at > source.needs_success_within:
            stale.append(name)
    within = duration_text(source.needs_success_within)
    return f"no success of {', '.join(stale)} within {within}" if stale else None
