"""The health pass's step for watched timers: ask systemd, and read what is new in the journal."""

import re
from collections.abc import Collection, Mapping

from josh_units.host import clock, other_timers, watched_timers
from josh_units.host.other_timers import NewRuns
from josh_units.host.scope import Scope
from josh_units.model.source import Source
from josh_units.model.timers import Timer, UnitRun
from josh_units.rules.watched_timers import Copied, Reading
from josh_units.store import Store
from josh_units.text.times import MINUTE, clamp_time, stored_time

_CURSOR = re.compile(r"([a-z]=[0-9a-f]{1,32};?){1,8}")
_MOST_READINGS = 10  # in one pass; the next goes on from there
_EARLIER_ENTRIES = 600  # of each service: some 200 runs, which give it a habit from the start
_JOURNAL_LAG = MINUTE  # read again after a lost cursor, since journald may have been behind


def copy_runs(store: Store, watching: Collection[Source]) -> None:
    """Bring the records of these sources up to date with their timers."""
    scope = store.scope
    if not (watched_timers.can_read(scope) and (copied := store.read_copied(watching))):
        return
    watching, at = [source for source in watching if source.name in copied], clock.now()
    timers = watched_timers.timers_of(scope, watching)
    faults = watched_timers.faults_of(scope, timers)
    earlier = _earlier_runs(scope, timers, copied)
    # All that have been read before are at the same place, so a pass mostly makes one reading.
    by_cursor: dict[str | None, list[Source]] = {}
    for source in watching:
        by_cursor.setdefault(_cursor_of(copied[source.name]), []).append(source)
    readings = {}
    for cursor, alike in by_cursor.items():
        known = {source.name: earlier[source.name] for source in alike}
        since = min(_read_until(copied[name]) for name in known)
        new = _read_on(scope, {timers[name].service for name in known}, cursor, since, known)
        for source in alike:
            timer = timers[source.name]
            runs = _merged(known[source.name], [r for r in new.runs if r.service == timer.service])
            readings[source] = Reading(
                timer,
                at,
                faults.get(source.name),
                runs,
                new.cursor,
                new.boot,
                new.is_complete,
                new.has_more,
            )
    store.record_readings(copied, readings)


def _earlier_runs(
    scope: Scope, timers: Mapping[str, Timer], copied: Mapping[str, Copied]
) -> dict[str, list[UnitRun]]:
    """List each source's open runs or, at its first reading, the runs from before its install."""
    found = {
        name: [
            UnitRun(timer.service, run.invocation_id, stored_time(run.started_at), boot=run.boot)
            for run in copied[name].open_runs
            if run.invocation_id
        ]
        for name, timer in timers.items()
    }
    if unread := [name for name in timers if not copied[name].row.journal_read_at]:
        services = {timers[name].service for name in unread}
        last = other_timers.read_last_runs(scope, services, _EARLIER_ENTRIES).runs
        for name in unread:
            since = _read_until(copied[name])
            past = [run for run in last.get(timers[name].service, ()) if run.started_at < since]
            found[name] = _merged(past, found[name])
    return found


def _read_on(
    scope: Scope,
    services: Collection[str],
    cursor: str | None,
    since: float,
    known: Mapping[str, list[UnitRun]],
) -> NewRuns:
    """Read to the journal's end, or as far as one pass may."""
    runs = [run for own in known.values() for run in own if run.status == "running"]
    is_complete = True
    for _ in range(_MOST_READINGS):
        still_open = [run for run in runs if run.status == "running"]
        new = other_timers.read_runs(scope, services, cursor, since, still_open)
        runs, cursor = _merged(runs, new.runs), new.cursor
        is_complete &= new.is_complete
        if not new.has_more:
            break
    return new._replace(runs=runs, is_complete=is_complete)


def _merged(earlier: list[UnitRun], later: list[UnitRun]) -> list[UnitRun]:
    """Join two readings. A run that has ended stays as it is, though a later entry may name it."""
    found = {(run.service, run.invocation_id): run for run in earlier}
    for run in later:
        if (key := (run.service, run.invocation_id)) not in found or found[key].status == "running":
            found[key] = run
    return list(found.values())


def _cursor_of(copied: Copied) -> str | None:
    """Operators can write the row, and the cursor becomes an argument of root's journalctl."""
    cursor = copied.row.journal_cursor
    return cursor if cursor and _CURSOR.fullmatch(cursor) else None


def _read_until(copied: Copied) -> float:
    row = copied.row
    return clamp_time(stored_time(row.journal_read_at or row.watched_since)) - _JOURNAL_LAG
