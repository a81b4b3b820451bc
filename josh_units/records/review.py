"""Going through the queue for the dispatcher, to find what may start now and when to look again."""

import os
from functools import cached_property
from typing import NamedTuple

from josh_units.errors import JoshUnitsError
from josh_units.host import settings
from josh_units.model import paths
from josh_units.model.source import Source
from josh_units.model.start import Entry, Request
from josh_units.records import catalog, claims, hosts, planned, queue, ranges, verdicts
from josh_units.records.endings import close_the_dead
from josh_units.records.engine import Records
from josh_units.records.facts import read_facts, upstream_of
from josh_units.records.writing import store_verdicts, writing
from josh_units.rules import gates
from josh_units.rules.gates import Drop, Facts, Wait
from josh_units.text.times import stored_time


class WakeUp(NamedTuple):
    """When the queue must be looked at again, and for whose sake."""

    at: float
    source: str


class Review(NamedTuple):
    ready: list[Entry]  # at most one of each source, first in line first
    wake_up: WakeUp | None
    has_news: bool  # for the health pass


def review_queue(db: Records) -> Review:
    """Ask the gates about each entry, and note on it what holds it."""
    with writing(db) as now:
        if db.host:
            hosts.note_life(db)
        # In a cluster, no failed unit tells the health pass of another host's dead run.
        has_news = close_the_dead(db, now) and bool(db.host)
        planned.queue_those_due(db, now)
        store_verdicts(db, now)
        while True:
            look = _Look(db, now)
            has_news |= look.has_news
            if not look.has_let_others_go:
                wake_ups = [*look.wake_ups, *_ends_of_pauses(db), *_next_plan(db)]
                first = min(wake_ups, key=lambda one: one.at, default=None)
                return Review(list(look.ready.values()), first, has_news)
            store_verdicts(db, now)


def _ends_of_pauses(db: Records) -> list[WakeUp]:
    """The end of a pause changes verdicts, which someone must then store."""
    query = """SELECT paused_until, name FROM ingestion_sources
               WHERE schedule_mode = 'paused' AND paused_until IS NOT NULL"""
    return [WakeUp(at, name) for text, name in db.execute(query) if (at := stored_time(text))]


def _next_plan(db: Records) -> list[WakeUp]:
    plan = planned.first(db)
    return [WakeUp(plan.at, plan.source)] if plan and plan.at else []


def set_aside(db: Records, entry: Entry, why: str) -> None:
    """Note that the entry's unit does not start, so that it keeps no slot from the others."""
    with writing(db) as now:
        if (present := queue.find(db, entry.source, entry.cause)) and present.id == entry.id:
            queue.set_hold(db, present, "fault", why, now)


class _Look:
    """One way through the queue."""

    def __init__(self, db: Records, now: float) -> None:
        self._db, self._now, self._chains = db, now, verdicts.chains(db)
        self.ready: dict[str, Entry] = {}
        self.wake_ups: list[WakeUp] = []
        self.has_news = self.has_let_others_go = False
        # Of sources in line for a pool: what would have them answered otherwise than their peers.
        query = """SELECT name, pool, blackout FROM ingestion_sources
                   WHERE schedule_mode != 'paused'
                     AND name IN (SELECT source FROM ingestion_queue WHERE held_by = 'pool')"""
        self._peers = {name: tuple(rest) for name, *rest in db.execute(query)}
        self._full: set[tuple[object, ...]] = set()
        for entry in queue.entries(db):
            if db.host and not self._is_for_this_host(entry):
                continue
            if not self._is_still_held(entry):
                self._review(entry)

    def _is_for_this_host(self, entry: Entry) -> bool:
        """One that no living host can start must keep no slot of a pool from the others."""
        db, members = self._db, catalog.members(self._db, entry.source)
        only = ranges.host_of(db, entry.source) if entry.cause == "window" else entry.host
        able = {one.host for one in members if one.is_in_step and only in (None, one.host)}
        if not members or db.host in able:
            return not (any(one.is_shared for one in members) and hosts.has_wrong_clock(db))
        if able.isdisjoint(self._living_hosts):
            self._hold(entry, Wait("fault", "no host that can run it is alive"))
        return False

    @cached_property
    def _living_hosts(self) -> set[str]:
        return {one.name for one in hosts.listed(self._db)} - set(hosts.silent(self._db))

    def _is_still_held(self, entry: Entry) -> bool:
        """Spare a long line or a long chain the reading of each source's settings."""
        if entry.held_by == "pool":
            return self._group_of(entry) in self._full
        if entry.held_by not in ("upstream", "blocked"):
            return False
        link = self._chains.link(entry.source)
        blockers, awaited = upstream_of(self._chains, link.after, entry)
        facts = Facts(blockers=blockers, awaited=awaited)
        answer = gates.upstream(Request.of_entry(entry), Source(entry.source), facts, self._now)
        if link.is_paused or not isinstance(answer, Wait) or answer.hold != entry.held_by:
            return False
        queue.set_detail(self._db, entry, answer.detail)
        return True

    def _group_of(self, entry: Entry) -> tuple[object, ...] | None:
        peers = self._peers.get(entry.source)
        return (entry.cause, *peers) if peers and peers[0] == entry.held_detail else None

    def _review(self, entry: Entry) -> None:
        db, now, name = self._db, self._now, entry.source
        if (source := self._settings_for(entry)) is None:
            return self._drop(Source(name), entry, Drop("missed"))
        if isinstance(source, str):
            return self._hold(entry, Wait("fault", source))
        request = Request.of_entry(entry)
        facts = read_facts(db, source, request, self._chains, now)
        facts = facts._replace(is_busy=facts.is_busy or name in self.ready)
        if entry.held_by == "lock" and not facts.is_busy:
            lock = paths.lock_file(settings.read_host(db.scope).lock_dir, name)
            facts = facts._replace(is_locked=db.scope.manager.is_locked(db.scope.at(lock)))
        answer = gates.ask_gates(request, source, facts, now)
        if isinstance(answer, Drop):
            return self._drop(source, entry, answer)
        begins_at = source.blackout and entry.cause == "tick" and source.blackout.start_after(now)
        if begins_at and begins_at > now:  # when the tick becomes a skip
            self.wake_ups.append(WakeUp(begins_at, name))
        if entry.held_by == "fault" and (answer is None or answer.hold == "pool"):
            self.ready[name] = entry  # only a start can show that it is mended, and takes no slot
        elif answer:
            self._hold(entry, answer)
            if answer.hold == "pool" and (group := self._group_of(entry)):
                self._full.add(group)
        else:
            # It stays in line until its runner has begun, which keeps its slot for it.
            in_line = source.pool if entry.cause != "manual" else None
            queue.set_hold(db, entry, "pool" if in_line else None, in_line, now)
            self.ready[name] = entry
        return None

    def _settings_for(self, entry: Entry) -> Source | str | None:
        """The entry's source, if there is one, or else what keeps it from ever starting."""
        try:
            installed = catalog.find(self._db, entry.source)
        except JoshUnitsError:
            return "its installed settings are damaged"
        if installed is None or installed.source.name != entry.source:
            return None
        if self._db.host and not self._is_installed_here(entry.source):
            return f"it is not installed on {self._db.host}"
        try:
            if entry.cause == "window" and ranges.read_asked(self._db, entry.source) is None:
                return "the file of its range is missing"
        except JoshUnitsError:
            return "the file of its range is damaged"
        return installed.source

    def _is_installed_here(self, name: str) -> bool:
        """Root's files say so. A cluster's rows alone must not have any unit started."""
        return os.path.exists(self._db.scope.at(settings.source_file(name)))

    def _hold(self, entry: Entry, wait: Wait) -> None:
        if queue.set_hold(self._db, entry, wait.hold, wait.detail, self._now):
            self.has_news |= wait.hold == "fault"
            # Entries that were looked at before may have been waiting for this one.
            was_under_way = entry.held_by in (None, "startup_delay", *gates.IN_LINE)
            is_under_way = wait.hold in ("startup_delay", *gates.IN_LINE)
            has_left_line = entry.held_by == "pool" and wait.hold != "pool"
            self.has_let_others_go |= has_left_line or (was_under_way and not is_under_way)
        if wait.until:
            self.wake_ups.append(WakeUp(wait.until, entry.source))

    def _drop(self, source: Source, entry: Entry, answer: Drop) -> None:
        queue.remove(self._db, source.name, entry.cause)
        if entry.cause == "tick" and entry.tick:
            claims.skip_claimed(self._db, source, entry.tick, self._now, *answer, was_queued=True)
        elif entry.cause == "boot":
            claims.skip_start(self._db, source.name, "boot", self._now, answer.reason)
        self.has_let_others_go = True
        self.has_news |= entry.cause == "retry" or answer.reason == "blocked"
