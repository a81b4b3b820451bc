"""Going through the queue, to find what may start now and when to look again."""

from dataclasses import dataclass, field
from sqlite3 import Connection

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


@dataclass
class Review:
    ready: dict[str, Entry] = field(default_factory=dict)  # by source, oldest first
    behind_a_run: list[Entry] = field(default_factory=list)  # of their own source
    wake_at: float | None = None  # the earliest time at which a wait is known to end


def review_queue(layout: Layout) -> Review:
    """Ask the gates about each entry, and note on it what holds it."""
    installed = set(settings.source_names(layout))  # a name from the database is not trusted
    review = Review()
    with open_database(layout, settings.read_host(layout).database) as db:
        close_dead_runs(db, layout)
        with transaction(db):
            modes.end_timed_pauses(db)
            for entry in queue.entries(db):
                if entry.source in installed:
                    _review_entry(db, layout, entry, review)
    return review


def _review_entry(db: Connection, layout: Layout, entry: Entry, review: Review) -> None:
    if (installed := settings.find_source(layout, entry.source)) is None:
        return
    source, request, now = installed.source, requests.of_entry(entry), clock.now()
    facts = read_facts(db, layout, source, request, Fire(now, now))
    answer = ask_gates(request, source, facts, now)
    if isinstance(answer, SkipTick):
        queue.remove(db, entry.id)
        if entry.tick:
            skip_claimed_tick(db, source, entry.tick, *answer)
    # It is the runner that waits for dependencies.
    elif isinstance(answer, Wait) and answer.hold != "dependency":
        queue.set_hold(db, entry.id, answer.hold, answer.detail)
        if answer.until:
            review.wake_at = min(answer.until, review.wake_at or answer.until)
    elif runs.running(db, source.name) or waits.find(db, source.name):
        review.behind_a_run.append(entry)
    else:
        queue.set_hold(db, entry.id, None)
        review.ready.setdefault(source.name, entry)
