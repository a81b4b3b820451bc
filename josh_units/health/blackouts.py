"""Keeping the time in blackouts out of the deadlines of the health view."""

from collections import defaultdict
from sqlite3 import Connection

from josh_units.schedule.blackout import Blackout
from josh_units.store import deadlines
from josh_units.store.connection import transaction
from josh_units.store.deadlines import Allowance
from josh_units.store.settings import Installed
from josh_units.store.sources import SourceRow
from josh_units.text.times import stored_time, to_utc_text


def note_blackouts(
    db: Connection, sources: dict[str, Installed], rows: dict[str, SourceRow], now: float
) -> None:
    """Work out the deadlines that are new, and the end of each blackout that has begun."""
    blackouts = {n: sources[n].source.blackout for n in rows if sources[n].source.blackout}
    by_source: dict[str, list[Allowance]] = defaultdict(list)
    for allowance in deadlines.allowances_with_blackout(db) if blackouts else ():
        by_source[allowance.source].append(allowance)
    extensions, ends = {}, {}
    for name, blackout in blackouts.items():
        if blackout and any(allowance.due_at is None for allowance in by_source[name]):
            extensions[name] = [_extended(blackout, one) for one in by_source[name]]
        if blackout and stored_time(rows[name].blackout_until) <= now and blackout.covers(now):
            ends[name] = blackout.end_after(now)
    if extensions or ends:
        with transaction(db):
            for name, allowances in extensions.items():
                deadlines.set_extensions(db, name, allowances)
            for name, until in ends.items():
                deadlines.set_blackout_until(db, name, until)


def _extended(blackout: Blackout, allowance: Allowance) -> Allowance:
    if allowance.due_at:
        return allowance
    since = stored_time(allowance.since)
    used = min(max(stored_time(allowance.blackout_since) - since, 0), allowance.seconds)
    due = blackout.after_free_seconds(since + used, allowance.seconds - used)
    return allowance._replace(due_at=to_utc_text(due))
