"""One failure, one alert: which channels know of a blocked source from the alert of its cause."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter

from josh_units.alerts.outbox import SourceAlertState
from josh_units.health.freshness import held_up
from josh_units.health.reasons import blockers_among
from josh_units.health.snapshot import Snapshot
from josh_units.model.health import UNHEALTHY, Health
from josh_units.text.times import HOUR, MINUTE, stored_time

# The ways of being late that a block brings about, and that outlast it for a while.
_LATE_BY_A_BLOCK = ("tick", "trigger", "records")
_WAIT_FOR_ANOTHER_HOST = 10 * MINUTE
_WAIT_FOR_RETRIES = 6 * HOUR


class Causes:
    """What blocks each source, and which destinations know of each trouble.

    `others` holds the alert states of the sources that this pass leaves to other hosts.
    """

    def __init__(self, snapshot: Snapshot, others: Mapping[str, SourceAlertState]) -> None:
        self._others, self._now = others, snapshot.now
        self._sources = {name: installed.source for name, installed in snapshot.sources.items()}
        self._rows = {row.source: row for row in snapshot.rows}
        self._blocked_by: dict[str, list[str]] = defaultdict(list)
        for row in (row for row in snapshot.rows if row.schedule_mode != "paused"):
            for blocker in self.blockers(row):
                self._blocked_by[blocker].append(row.source)
        self._known_to: dict[str, set[str]] = {}
        for name, state in others.items():
            self.record(self._rows[name], state.known_to)

    def blockers(self, row: Health) -> list[str]:
        """Name the inputs that block the source, or that may have blocked its last tick."""
        source = self._sources[row.source]
        named = blockers_among(source.inputs, row)
        return named if named or row.state != "blocked" else list(source.inputs)

    def holds_up(self, row: Health) -> list[str]:
        """Name the sources that it blocks or will block, nearest first."""
        blocked, seen = [row.source], {row.source}
        for name in blocked:  # which grows meanwhile
            further = [other for other in self._blocked_by.get(name, ()) if other not in seen]
            blocked += further
            seen.update(further)
        names = dict.fromkeys([*held_up(row), *blocked])
        return [name for name in names if name in self._sources and name != row.source]

    def at_fault(self, row: Health) -> str:
        """Name the source that caused its last miss."""
        return row.at_fault if row.at_fault and row.at_fault in self._sources else row.source

    def causes_first(self, rows: list[Health]) -> list[Health]:
        """Order the rows so that each comes after those whose alerts may speak for it."""
        waiting = {row.source: self._suspects(row) for row in rows if _may_be_blocked(row)}
        try:
            order = [name for name in TopologicalSorter(waiting).static_order() if name in waiting]
        except CycleError:  # only settings that were written into the database can have one
            order = list(waiting)
        return [row for row in rows if row.source not in waiting] + [self._rows[n] for n in order]

    def record(self, row: Health, known_to: Iterable[str]) -> None:
        """Record which destinations know of the source's trouble, if that still stands."""
        is_standing = row.needs_attention or row.state in ("running", "retrying")
        self._known_to[row.source] = set(known_to if is_standing else ())
        if row.muted_until and row.state == "blocked":
            self._known_to[row.source] |= self._knowing_a_cause(row)

    def is_explained_to(self, row: Health, destination: str) -> bool:
        """Whether the source is blocked, and the destination has an open alert about a cause.

        For a shared source any host's channels will do, as they do for its own alerts. A cause
        that is still retrying counts for a while, since it will either recover or alert.
        """
        if not _may_be_blocked(row):
            return False
        is_retrying = any(self._rows[name].state == "retrying" for name in self._suspects(row))
        if is_retrying and self._now < stored_time(row.unhealthy_since) + _WAIT_FOR_RETRIES:
            return True
        knowing = self._knowing_a_cause(row)
        return bool(knowing) if self._sources[row.source].shared else destination in knowing

    def may_wait(self, row: Health, since: float, was_blocked: bool) -> bool:
        """Whether a source for which no alert has spoken since then may still go without its own.

        Another host gets some time to alert on the cause. When the cause has ended, a source that
        was blocked by it has until its next tick to recover.
        """
        if not _may_be_blocked(row):
            return False
        source = self._sources[row.source]
        broken = [self._rows[name] for name in self._suspects(row)]
        broken = [other for other in broken if other.needs_attention]
        if any(map(self._is_left_to_another_host, broken)):
            return self._now < since + _WAIT_FOR_ANOTHER_HOST
        chance = (source.next_tick(since) or since) + source.randomized_delay + source.grace
        return was_blocked and not broken and self._now < chance

    def _is_left_to_another_host(self, row: Health) -> bool:
        state = self._others.get(row.source)
        return state is not None and state.state not in UNHEALTHY and not row.muted_until

    def _suspects(self, row: Health) -> list[str]:
        """Name its blockers or, if it is only late, all its inputs.

        One that is running has no alert to speak for it, so its own blockers are named too.
        """
        names = self.blockers(row) or self._sources[row.source].inputs
        found = [name for name in names if name in self._rows]
        for name in found:  # which grows meanwhile
            if (other := self._rows[name]).state == "running":
                found += (n for n in self.blockers(other) if n in self._rows and n not in found)
        return found

    def _knowing_a_cause(self, row: Health) -> set[str]:
        return {one for name in self._suspects(row) for one in self._known_to.get(name, ())}


def _may_be_blocked(row: Health) -> bool:
    return row.state == "blocked" or (row.state == "late" and row.overdue_for in _LATE_BY_A_BLOCK)
