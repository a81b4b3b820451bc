"""The gates that every start passes. Pure.

A gate answers that the request must wait, that its tick is skipped, or None for "it may run". The
first gate that has an answer decides.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from josh_units.source import Mode, Source
from josh_units.starts import chains
from josh_units.starts.request import Request
from josh_units.store.chains import Upstream
from josh_units.store.kinds import Hold, SkipReason
from josh_units.text.times import duration_text
from josh_units.text.wording import some_of


class Facts(NamedTuple):
    """What the store says about a source and those around it."""

    mode: Mode = "scheduled"
    paused_until: float | None = None
    busy_dependencies: tuple[str, ...] = ()
    stale_dependencies: tuple[str, ...] = ()  # with no success within `needs_success_within`
    upstream: Mapping[str, Upstream] = {}
    is_in_line: bool = False  # another incremental start of this source waits for the pool
    slots_taken: int = 0  # by runs in the pool, and by the starts in line before this one


class Wait(NamedTuple):
    hold: Hold
    detail: str | None = None
    until: float | None = None  # None if no time is known at which it ends


class SkipTick(NamedTuple):
    reason: SkipReason
    detail: str | None = None


Answer = Wait | SkipTick | None
Gate = Callable[[Request, Source, Facts, float], Answer]


def pause(request: Request, source: Source, facts: Facts, now: float) -> Answer:
    """A pause skips ticks, and holds everything else but a start by hand."""
    if request.cause == "tick" and facts.mode != "scheduled":
        return SkipTick("paused")
    if request.cause != "manual" and facts.mode == "paused":
        return Wait("pause", until=facts.paused_until)
    return None


def retry(request: Request, source: Source, facts: Facts, now: float) -> Answer:
    """A further attempt waits for its time."""
    if request.entry and request.entry.not_before and now < request.entry.not_before:
        return Wait("retry", until=request.entry.not_before)
    return None


def blackout(request: Request, source: Source, facts: Facts, now: float) -> Answer:
    """A blackout skips ticks, and holds everything else but a start by hand."""
    if request.cause == "manual" or source.blackout is None or not source.blackout.covers(now):
        return None
    if request.cause == "tick":
        return SkipTick("blackout")
    return Wait("blackout", until=source.blackout.end_after(now))


def upstream(request: Request, source: Source, facts: Facts, now: float) -> Answer:
    """A chained run waits for the upstream work that was under way when it was queued."""
    if request.cause != "after" or request.entry is None:
        return None
    if blockers := chains.blockers(source.after, facts.upstream):
        return Wait("blocked", some_of(blockers))
    if awaited := chains.awaited(source.after, facts.upstream, request.entry.queued_at):
        return Wait("upstream", some_of(awaited))
    return None


def one_in_line(request: Request, source: Source, facts: Facts, now: float) -> Answer:
    """A new tick is skipped while an earlier start of its source waits for the pool."""
    if request.cause == "tick" and request.entry is None and facts.is_in_line:
        return SkipTick("lock_held", f"waiting for pool {source.pool}")
    return None


def dependencies(request: Request, source: Source, facts: Facts, now: float) -> Answer:
    """An incremental run waits for `depends_on`, and a tick also needs their recent success."""
    if request.mode != "incremental":
        return None
    if facts.busy_dependencies:
        return Wait("dependency", ", ".join(facts.busy_dependencies))
    if request.cause == "tick" and facts.stale_dependencies:
        return SkipTick("blocked", missing_success(source, facts))
    return None


def pool(request: Request, source: Source, facts: Facts, now: float) -> Answer:
    """A start waits for a free slot. One by hand takes a slot even from a full pool."""
    if source.pool and request.cause != "manual" and facts.slots_taken >= source.pool_slots:
        return Wait("pool", source.pool)
    return None


# The pool comes last, so that a start which another gate holds has no place in its line.
GATES: tuple[Gate, ...] = (pause, retry, blackout, upstream, one_in_line, dependencies, pool)


def ask_gates(request: Request, source: Source, facts: Facts, now: float) -> Answer:
    for gate in GATES:
        if answer := gate(request, source, facts, now):
            return answer
    return None


def missing_success(source: Source, facts: Facts) -> str:
    within = duration_text(source.needs_success_within or 0)
    return f"no success of {', '.join(facts.stale_dependencies)} within {within}"
