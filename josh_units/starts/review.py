"""Going through the queue, to find what may start now and when to look again."""

from dataclasses import dataclass, field
from sqlite3 import Connection
from typing import NamedTuple

from josh_units.source import Source
from josh_units.starts import request as requests
from josh_units.starts.admission import Fire
from josh_units.starts.dead_runs import close_dead_runs
from josh_units.starts.facts import read_facts
from josh_units.starts.gates import SkipTick, Wait, ask_gates
from josh_units.starts.skips import skip_claimed_tick
from josh_units.store import modes, queue, runs, settings, waits
from josh_units.store.connection import open_database, transaction
from josh_units.store.queue import Entry
from josh_units.system import clock
from josh_units.system.layout import Layout


class WakeUp(NamedTuple):
    """When the queue must be looked at again, and for whose sake."""

    at: float
    source: str


@dataclass
class Review:
    ready: dict[str, Entry] = field(default_factory=dict)  # by source, first in line first
    behind_a_run: list[Entry] = field(default_factory=list)  # of their own source
    behind_a_full_pool: set[int] = field(default_factory=set)  # ids of entries
    wake_ups: list[WakeUp] = field(default_factory=list)


def review_queue(layout: Layout) -> Review:
    """Ask the gates about each entry, and note on it what holds it."""
    names = set(settings.source_names(layout))  # a name from the database is not trusted
    review = Review()
    with open_database(layout, settings.read_host(layout).database) as db:
        close_dead_runs(db, layout)
        with transaction(db):
            modes.end_timed_pauses(db)
            # Once a full pool holds one of a group, the rest of it need not be read or asked about.
            held_groups = set()
            for entry_id, group in queue.ids_in_order(db):
                if group in held_groups:
                    continue
                entry = queue.by_id(db, entry_id)
                if entry is None or entry.source not in names:
                    continue
                if found := settings.find_sound_source(layout, entry.source):
                    _review_entry(db, layout, found.source, entry, review)
                if group and entry_id in review.behind_a_full_pool:
                    held_groups.add(group)
    return review


def _review_entry(
    db: Connection, layout: Layout, source: Source, entry: Entry, review: Review
) -> None:
    request, now = requests.of_entry(entry), clock.now()
    facts = read_facts(db, layout, source, request, Fire(now, now))
    answer = ask_gates(request, source, facts, now)
    if isinstance(answer, SkipTick):
        queue.remove(db, source.name, entry.cause)
        if entry.tick:
            skip_claimed_tick(db, source, entry.tick, *answer, was_queued=True)
        return
    if answer and answer.hold not in ("dependency", "pool"):
        queue.set_hold(db, entry, answer.hold, answer.detail, now)
        review.wake_ups += [WakeUp(answer.until, source.name)] if answer.until else []
        return
    if entry.cause == "tick" and source.blackout and (at := source.blackout.start_after(now)):
        review.wake_ups.append(WakeUp(at, source.name))
    if _is_taken(db, entry, review):
        queue.set_hold(db, entry, "lock", None, now)
        review.behind_a_run.append(entry)
    elif answer and answer.hold == "pool":
        queue.set_hold(db, entry, "pool", source.pool, now)
        review.behind_a_full_pool.add(entry.id)
    else:
        _make_ready(db, source, entry, answer, now)
        review.ready[source.name] = entry


def _is_taken(db: Connection, entry: Entry, review: Review) -> bool:
    """Whether the source's lock is with a run, or with a start that goes before this one."""
    name = entry.source
    if name in review.ready or runs.running(db, name) or waits.find(db, name):
        return True
    return entry.cause in ("retry", "window") and queue.find(db, name, "tick") is not None


def _make_ready(
    db: Connection, source: Source, entry: Entry, wait: Wait | None, now: float
) -> None:
    """Keep its slot for it by leaving it in line, unless its runner will await dependencies."""
    if source.pool and wait is None:
        queue.set_hold(db, entry, "pool", source.pool, now)
    else:
        queue.set_hold(db, entry, None, None, now)
