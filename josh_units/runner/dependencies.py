"""What `depends_on` makes of the other sources' rows. Their locks are never probed."""

from __future__ import annotations

from sqlite3 import Connection

from josh_units.processes import has_ended
from josh_units.source import Source
from josh_units.store import runs, ticks
from josh_units.times import duration_text


def busy(db: Connection, source: Source, now: float) -> str:
    """The dependencies to wait for, as text."""
    return ", ".join(
        name
        for name in source.depends_on
        if ticks.is_about_to_run(db, name, now)
        or any(
            run["mode"] == "incremental" and not has_ended(run["process"])
            for run in runs.running(db, name)
        )
    )


def unmet(db: Connection, source: Source, now: float) -> str | None:
    """Why `needs_success_within` blocks a tick, if it does."""
    if source.needs_success_within is None:
        return None
    stale = []
    for name in source.depends_on:
        good = runs.last_good_incremental(db, name)
        at = ticks.moment(good["finished_at"] or good["started_at"]) if good else 0
        if now - at > source.needs_success_within:
            stale.append(name)
    within = duration_text(source.needs_success_within)
    return f"no success of {', '.join(stale)} within {within}" if stale else None
