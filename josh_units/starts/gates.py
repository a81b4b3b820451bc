"""The gates that every start passes. Pure.

A gate answers that the request must wait, that its tick is skipped, or None for "it may run". The
first gate that has an answer decides.
"""

from collections.abc import Callable
from typing import NamedTuple

from josh_units.source import Mode, Source
from josh_units.starts.request import Request
from josh_units.store.kinds import Hold, SkipReason
from josh_units.text.times import duration_text


class Facts(NamedTuple):
    """What the store says about a source and those around it."""

    mode: Mode = "scheduled"
    paused_until: float | None = None
    busy_dependencies: tuple[str, ...] = ()
    stale_dependencies: tuple[str, ...] = ()  # with no success within `needs_success_within`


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


def dependencies(request: Request, source: Source, facts: Facts, now: float) -> Answer:
    """An incremental run waits for `depends_on`, and a tick also needs their recent success."""
    if request.mode != "incremental":
        return None
    if facts.busy_dependencies:
        return Wait("dependency", ", ".join(facts.busy_dependencies))
    if request.cause == "tick" and facts.stale_dependencies:
        return SkipTick("blocked", missing_success(source, facts))
    return None


GATES: tuple[Gate, ...] = (pause, dependencies)


def ask_gates(request: Request, source: Source, facts: Facts, now: float) -> Answer:
    for gate in GATES:
        if answer := gate(request, source, facts, now):
            return answer
    return None


def missing_success(source: Source, facts: Facts) -> str:
    within = duration_text(source.needs_success_within or 0)
    return f"no success of {', '.join(facts.stale_dependencies)} within {within}"
