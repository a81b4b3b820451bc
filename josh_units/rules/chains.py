"""Which upstream sources a source is blocked by, and which its chained run waits for.

All work carries the time at which it began, or at which the work began that led to it. A chained
run waits only for work whose origin is no later than its own queueing. So the end of a diamond runs
once, and an upstream source that is always busy cannot starve it.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from josh_units.model.health import Blockers
from josh_units.model.run import Cause
from josh_units.model.start import QueueEntry


class Link(NamedTuple):
    """How one source stands in its own right."""

    after: tuple[str, ...] = ()
    is_paused: bool = False
    broken_since: float | None = None  # it is failed, or its last tick was blocked
    is_tolerated: bool = False  # that is a failure which is not yet alerted on
    has_run: bool = True
    busy_since: float | None = None  # the origin of its oldest incremental run or queued start
    owed_since: float | None = None  # when a chained run of it was queued


class Dependent(NamedTuple):
    """A source that others can block."""

    name: str
    after: tuple[str, ...]
    needs: tuple[str, ...]  # the inputs that `needs_success_within` covers
    needs_success_after: float  # for its next start to go


class _Chain(NamedTuple):
    """How a source stands together with all that it comes after."""

    broken_since: float | None = None
    is_tolerated: bool = False
    oldest_work: tuple[float, str] | None = None  # its origin, and whose it is
    has_run: bool = True


class Chains:
    """The sources as a graph, in which `read` is asked about each at most once."""

    def __init__(self, read: Callable[[str], Link | None]) -> None:
        self._read = read
        self._links: dict[str, Link] = {}
        self._chains: dict[str, _Chain] = {}

    def link(self, name: str) -> Link:
        """Return how the source stands in its own right."""
        if name not in self._links:
            self._links[name] = self._read(name) or Link()
        return self._links[name]

    def blockers(self, after: Iterable[str], owed_since: float | None) -> Blockers:
        """Name those that are failed or blocked and, while a run is owed, those that never ran."""
        found = {}
        for name in after:
            chain = self._chain(name)
            if chain.broken_since is not None:
                found[name] = chain
            elif owed_since is not None and not chain.has_run and chain.oldest_work is None:
                found[name] = _Chain(owed_since)
        since = min((chain.broken_since or 0 for chain in found.values()), default=None)
        are_tolerated = bool(found) and all(chain.is_tolerated for chain in found.values())
        return Blockers(tuple(sorted(found)), since, are_tolerated)

    def awaited(self, after: Iterable[str], queued_at: float) -> list[str]:
        """Name the sources with work to wait for, and those whose first run is on its way."""
        names = set()
        for name in after:
            chain = self._chain(name)
            if chain.oldest_work and chain.oldest_work[0] <= queued_at:
                names.add(chain.oldest_work[1])
            if not chain.has_run:
                names.add(name)
        return sorted(names)

    def upstream_of(
        self, after: tuple[str, ...], entry: QueueEntry | None
    ) -> tuple[Blockers, tuple[str, ...]]:
        """Return what blocks a chained run, and what it waits for. Other starts have neither."""
        if entry is None or entry.cause != Cause.AFTER:
            return Blockers(), ()
        return self.blockers(after, entry.queued_at), tuple(self.awaited(after, entry.queued_at))

    def _chain(self, name: str) -> _Chain:
        """Work upstream first, without recursion, since a chain may be thousands long."""
        stack, entered = [name], set()
        while stack:
            top = stack[-1]
            link = self.link(top)
            if top not in self._chains and top not in entered and not link.is_paused:
                entered.add(top)
                stack += [one for one in link.after if one not in entered]
                continue
            stack.pop()
            if top not in self._chains:
                self._chains[top] = _Chain()  # which a pause leaves, and which ends a cycle
                self._chains[top] = _Chain() if link.is_paused else self._joined(top, link)
        return self._chains[name]

    def _joined(self, name: str, link: Link) -> _Chain:
        blockers = self.blockers(link.after, link.owed_since)
        troubles = [(blockers.since, blockers.are_tolerated)] if blockers.since is not None else []
        if link.broken_since is not None:
            troubles.append((link.broken_since, link.is_tolerated))
        work = [one for other in link.after if (one := self._chain(other).oldest_work)]
        if link.busy_since is not None:
            work.append((link.busy_since, name))
        return _Chain(
            min((since for since, _ in troubles), default=None),
            all(is_tolerated for _, is_tolerated in troubles),
            min(work, key=lambda one: one[0], default=None),
            link.has_run,
        )


def held_up_by(
    failed: Iterable[str], dependents: Iterable[Dependent], fresh_at: Mapping[str, float]
) -> dict[str, tuple[str, ...]]:
    """Name the sources that each failure blocks or will block, the nearest first.

    `fresh_at` says when each source was last up to date.
    """
    blocks: dict[str, list[str]] = {}
    for one in dependents:
        too_old = [name for name in one.needs if fresh_at.get(name, 0) < one.needs_success_after]
        for name in {*one.after, *too_old}:
            blocks.setdefault(name, []).append(one.name)
    found = {}
    for name in failed:
        reached, level = {name: None}, [name]
        while level := sorted({n for one in level for n in blocks.get(one, ())} - reached.keys()):
            reached |= dict.fromkeys(level)
        found[name] = tuple(reached)[1:]
    return found
