"""Going through the queue for the dispatcher, to find what may start now and when to look again."""

from typing import NamedTuple

from josh_units.cluster.coordinator import Starter
from josh_units.errors import JoshUnitsError
from josh_units.host import settings
from josh_units.host.manager import Service
from josh_units.model import paths
from josh_units.model.run import Cause
from josh_units.model.source import Source
from josh_units.model.start import QueueEntry, Request
from josh_units.rules import gates
from josh_units.rules.gates import Drop, Facts, Wait
from josh_units.sql.connection import Query
from josh_units.store import chains, planned, queue, ranges, ticks, verdicts
from josh_units.store.endings import close_all_dead
from josh_units.store.facts import load_with_dependencies, read_facts
from josh_units.store.session import Session
from josh_units.store.writing import store_verdicts, writing
from josh_units.text.times import stored_time

# The end of a pause changes verdicts, which someone must then store.
_SET_TIMES = """
    SELECT paused_until, name FROM ingestion_sources
    WHERE schedule_mode = 'paused' AND paused_until IS NOT NULL
    UNION ALL SELECT * FROM (
        SELECT run_at, source FROM ingestion_planned ORDER BY run_at LIMIT 1) AS next_plan"""
# A source that watches files has no time here, since each dispatcher scans for it.
_REVIEW_TIMES = """
    SELECT review_at, source FROM ingestion_verdicts WHERE review_at IS NOT NULL
    UNION ALL SELECT NULL, name FROM ingestion_sources WHERE has_watch = 1"""
# Of sources in line for a pool: what would have them answered otherwise than their peers.
_PEERS = """
    SELECT name, pool, blackout FROM ingestion_sources WHERE schedule_mode != 'paused'
        AND name IN (SELECT source FROM ingestion_queue WHERE held_by = 'pool')"""


class WakeUp(NamedTuple):
    """When the queue must be looked at again, and for whose sake."""

    at: float
    source: str


class Review(NamedTuple):
    """What the dispatcher is to do now, and when it is to look again."""

    ready: list[QueueEntry]  # at most one of each source, first in line first
    wake_up: WakeUp | None
    has_more: bool = False  # the queue has changed in a way that calls for another review
    watchers: tuple[str, ...] = ()  # this host's sources that have `watch`


def review_queue(db: Session) -> Review:
    """Ask the gates about each entry, and store what holds it. Judge the deadlines that are due."""
    with writing(db) as now:
        db.coordinator.heartbeat()
        if close_all_dead(db, now):  # no failed unit tells of another host's dead run
            db.to_wake.add(Service.HEALTH_PASS)
        planned.queue_those_due(db, now)
        store_verdicts(db, now)
        while (scan := _QueueScan(db, now)).has_let_others_go and not scan.unchanged:
            store_verdicts(db, now)
        # One step down the chain at a time, so that a long chain does not keep the write lock.
        chains.skip_unchanged(db, scan.unchanged, now)
        set_times, watchers = _set_times(db, now)
        wake_ups = [*scan.wake_ups, *set_times]
    db.to_wake.discard(Service.DISPATCHER)  # which is about to set its alarm
    wake_up = min(wake_ups, key=lambda one: one.at, default=None)
    return Review(list(scan.ready.values()), wake_up, bool(scan.unchanged), watchers)


def _set_times(db: Session, now: float) -> tuple[list[WakeUp], tuple[str, ...]]:
    """Judge the deadlines that are due. List the times known in advance, and who watches files."""

    def read() -> tuple[list[WakeUp], list[WakeUp], tuple[str, ...]]:
        others, reviews = db.sql.query_all(Query(_SET_TIMES), Query(_REVIEW_TIMES))
        # Only a source's own hosts send its alerts, so no other may take the news from them.
        ours = set(settings.source_names(db.scope)) if reviews else set()
        return (
            [WakeUp(stored_time(at), name) for at, name in others],
            [WakeUp(stored_time(at), name) for at, name in reviews if at and name in ours],
            tuple(name for at, name in reviews if at is None and name in ours),
        )

    store_verdicts(db, now)
    others, reviews, watchers = read()
    if due := {one.source for one in reviews if one.at <= now}:
        db.touched |= due
        store_verdicts(db, now)
        others, reviews, watchers = read()
    times = [*(one for one in others if one.at), *(one for one in reviews if one.at > now)]
    return times, watchers


def mark_unstartable(db: Session, entry: QueueEntry, why: str) -> None:
    """Store that the entry's unit does not start, so that it keeps no slot from the others."""
    with writing(db) as now:
        if (present := queue.find(db, entry.source, entry.cause)) and present.id == entry.id:
            queue.set_hold(db, present, "fault", why, now)
        if (
            entry.held_by != "fault"
        ):  # or the pass and the dispatcher would wake each other for ever
            db.to_wake.add(Service.HEALTH_PASS)


class _QueueScan:
    """One way through the queue."""

    def __init__(self, db: Session, now: float) -> None:
        self._db, self._now = db, now
        self.ready: dict[str, QueueEntry] = {}
        self.wake_ups: list[WakeUp] = []
        self.unchanged: list[QueueEntry] = []  # the chained runs that it has found no new data for
        self.has_let_others_go = False
        self._full: set[tuple[object, ...]] = set()
        if not (entries := queue.all_entries(db)):
            return
        self._chains = verdicts.chains(
            db, [one.source for one in entries if one.cause == Cause.AFTER]
        )
        is_any_in_line = any(entry.held_by == "pool" for entry in entries)
        peers = db.sql.query(_PEERS) if is_any_in_line else []
        self._peers = {name: tuple(rest) for name, *rest in peers}
        self._load(entries)
        for entry in entries:
            if self._is_for_this_host(entry) and not self._is_still_held(entry):
                self._review(entry)

    def _load(self, entries: list[QueueEntry]) -> None:
        """Read the states of their sources, and of all that those may be waiting for."""
        self._db.load(names := [entry.source for entry in entries])
        load_with_dependencies(self._db, self._db.coordinator.prefetch(names))
        chains.load_new_data(
            self._db, [one.source for one in filter(chains.may_be_skipped, entries)]
        )

    def _is_for_this_host(self, entry: QueueEntry) -> bool:
        """One that no living host can start must keep no slot of a pool from the others."""
        only = (
            self._db.state(entry.source).range_host if entry.cause == Cause.WINDOW else entry.host
        )
        starter = self._db.coordinator.starter_of(entry.source, only)
        if starter is Starter.NOBODY:
            self._hold(entry, Wait("fault", "no host that can run it is alive"))
        return starter is Starter.THIS_HOST

    def _is_still_held(self, entry: QueueEntry) -> bool:
        """Spare a long line or a long chain the reading of each source's settings."""
        if entry.held_by == "pool":
            return self._group_of(entry) in self._full
        if entry.held_by not in ("upstream", "blocked"):
            return False
        link = self._chains.link(entry.source)
        blockers, awaited = self._chains.upstream_of(link.after, entry)
        facts = Facts(blockers=blockers, awaited=awaited)
        answer = gates.upstream(Request.of_entry(entry), Source(entry.source), facts, self._now)
        if link.is_paused or not isinstance(answer, Wait) or answer.hold != entry.held_by:
            return False
        queue.set_detail(self._db, entry, answer.detail)
        return True

    def _group_of(self, entry: QueueEntry) -> tuple[object, ...] | None:
        peers = self._peers.get(entry.source)
        return (entry.cause, *peers) if peers and peers[0] == entry.held_detail else None

    def _review(self, entry: QueueEntry) -> None:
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
        begins_at = (
            source.blackout and entry.cause == Cause.TICK and source.blackout.start_after(now)
        )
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
            in_line = source.pool if entry.cause != Cause.MANUAL else None
            queue.set_hold(db, entry, "pool" if in_line else None, in_line, now)
            self.ready[name] = entry
        return None

    def _settings_for(self, entry: QueueEntry) -> Source | str | None:
        """The entry's source, if there is one, or else what keeps it from ever starting."""
        found = self._db.coordinator.settings_of([entry.source])
        if entry.source not in found:
            return None
        if (installed := found[entry.source]) is None:
            return "its installed settings are damaged"
        if installed.source.name != entry.source or installed.source.timer:
            return None
        try:
            if entry.cause == Cause.WINDOW and ranges.read_asked(self._db, entry.source) is None:
                return "the file of its range is missing"
        except JoshUnitsError:
            return "the file of its range is damaged"
        return installed.source

    def _hold(self, entry: QueueEntry, wait: Wait) -> None:
        if queue.set_hold(self._db, entry, wait.hold, wait.detail, self._now):
            if wait.hold in ("fault", "stale"):
                self._db.to_wake.add(Service.HEALTH_PASS)
            # Entries that were looked at before may have been waiting for this one.
            was_under_way = entry.held_by in gates.UNDER_WAY
            is_under_way = wait.hold in gates.UNDER_WAY
            has_left_line = entry.held_by == "pool" and wait.hold != "pool"
            self.has_let_others_go |= has_left_line or (was_under_way and not is_under_way)
        if wait.until:
            self.wake_ups.append(WakeUp(wait.until, entry.source))

    def _drop(self, source: Source, entry: QueueEntry, answer: Drop) -> None:
        queue.remove(self._db, source.name, entry.cause)
        if entry.cause == Cause.TICK and entry.tick:
            ticks.skip_claimed(self._db, source, entry.tick, self._now, *answer, was_queued=True)
        elif entry.cause == Cause.BOOT:
            ticks.skip_start(self._db, source.name, Cause.BOOT, self._now, answer.reason)
        elif entry.range_of:
            ranges.give_up(self._db, entry, self._now)
        elif answer.reason == "no_new_data":
            self.unchanged.append(entry)
        self.has_let_others_go = True
        if entry.cause == Cause.RETRY or answer.reason == "blocked":
            self._db.to_wake.add(Service.HEALTH_PASS)
