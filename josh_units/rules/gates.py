"""The gates that every start passes, whether its unit has fired or the dispatcher asks for it.

A gate answers that the request must wait, that it is dropped, or None for "it may run". The first
gate that has an answer decides. A tick that is dropped becomes a skip.
"""

from collections.abc import Callable
from typing import NamedTuple

from josh_units.model.health import Blockers
from josh_units.model.run import Cause
from josh_units.model.source import Mode, Source
from josh_units.model.start import Hold, Request, SkipReason
from josh_units.rules.admission import latest_fire
from josh_units.rules.retries import retry_time
from josh_units.text.times import MINUTE, duration_text
from josh_units.text.wording import some_of

# The lock is not among them: whoever holds it may be another program, which tells nobody.
IN_LINE: tuple[Hold, ...] = ("pool", "dependency")
# A start that nothing holds, or only one of these, is waited for by those that depend on it.
UNDER_WAY: tuple[Hold | None, ...] = (None, "startup_delay", *IN_LINE)


class Facts(NamedTuple):
    """What the records and the host say about a source and those around it."""

    mode: Mode = "scheduled"
    paused_until: float | None = None
    is_busy: bool = False  # with a run, or with a start that goes before this one
    is_locked: bool = False  # by another program
    has_queued_tick: bool = False
    in_line_for: str | None = None  # what another incremental start of this source waits for
    blockers: Blockers = Blockers()
    awaited: tuple[str, ...] = ()  # upstream
    busy_dependencies: tuple[str, ...] = ()
    dependencies_due_by: float | None = None  # when those whose tick is on its way are given up on
    stale_inputs: tuple[str, ...] = ()  # with no success within `needs_success_within`
    has_new_data: bool = True  # upstream, since its last success began
    slots_taken: int = 0  # by runs in the pool, and by the starts in line before this one


class Wait(NamedTuple):
    """A gate's answer that the request must wait."""

    hold: Hold
    detail: str | None = None
    until: float | None = None  # when to ask again, unless someone will wake the dispatcher


class Drop(NamedTuple):
    """A gate's answer that the request will not run."""

    reason: SkipReason
    detail: str | None = None


Answer = Wait | Drop | None
Gate = Callable[[Request, Source, Facts, float], Answer]


def pause(request: Request, source: Source, facts: Facts, now: float) -> Answer:
    """Skip the ticks and boots of a paused source, and hold all else but a start by hand."""
    if request.cause == Cause.TICK and facts.mode != "scheduled":
        return Drop("paused")
    if request.cause == Cause.BOOT and facts.mode in ("paused", "manual"):
        return Drop("paused")
    if request.cause != Cause.MANUAL and facts.mode == "paused":
        return Wait("pause", until=facts.paused_until)
    return None


def startup_delay(request: Request, source: Source, facts: Facts, now: float) -> Answer:
    """Hold a missed tick until the host has settled, but not through a further outage."""
    if request.woke_at is None:
        return None
    settled_at = request.woke_at + source.startup_delay
    if request.woke_at - MINUTE <= now < settled_at:  # a clock that is set back ends the wait
        return Wait("startup_delay", until=settled_at)
    was_waiting = request.entry is not None and request.entry.held_by == "startup_delay"
    limit = latest_fire(source, request.tick or 0) + source.grace + source.startup_delay + MINUTE
    return Drop("missed") if was_waiting and not source.catch_up and now > limit else None


def retry(request: Request, source: Source, facts: Facts, now: float) -> Answer:
    """Hold a further attempt until its time. A window whose retry has been taken away goes now."""
    if request.entry is None or request.attempt == 1:
        return None
    if (due := retry_time(source, request.entry)) is None:
        return Drop("missed") if request.cause == Cause.RETRY else None
    return Wait("retry", until=due) if now < due else None


def blackout(request: Request, source: Source, facts: Facts, now: float) -> Answer:
    """Skip the ticks in a blackout, and hold all else but a start by hand."""
    if request.cause == Cause.MANUAL or source.blackout is None or not source.blackout.covers(now):
        return None
    if request.cause == Cause.TICK:
        return Drop("blackout")
    return Wait("blackout", until=source.blackout.end_after(now))


def upstream(request: Request, source: Source, facts: Facts, now: float) -> Answer:
    """Hold a chained run for the upstream work that was under way when it was queued."""
    if facts.blockers.names:
        return Wait("blocked", some_of(facts.blockers.names))
    return Wait("upstream", some_of(facts.awaited)) if facts.awaited else None


def one_in_line(request: Request, source: Source, facts: Facts, now: float) -> Answer:
    """Skip a new tick while an earlier start of its source waits its turn."""
    if request.cause == Cause.TICK and request.entry is None and facts.in_line_for:
        return Drop("lock_held", f"waiting for {facts.in_line_for}")
    return None


def lock(request: Request, source: Source, facts: Facts, now: float) -> Answer:
    """Hold a start while its source is running or locked.

    A new one by hand is refused, and a tick after a boot is skipped as its fire would have been.
    """
    is_new_by_hand = request.cause == Cause.MANUAL and request.entry is None
    is_now_or_never = is_new_by_hand or (request.woke_at and not source.catch_up)
    if is_now_or_never and (facts.is_busy or facts.is_locked):
        return Drop("lock_held")
    yields_to_ticks = request.cause in (Cause.RETRY, Cause.WINDOW, Cause.DOWNSTREAM)
    if facts.is_busy or (yields_to_ticks and facts.has_queued_tick):
        return Wait("lock")
    if facts.is_locked:
        # Nothing wakes us when another program lets go, so look again, less often as time goes by.
        since = request.entry.held_at or request.entry.queued_at if request.entry else now
        return Wait("lock", until=now + min(max((now - since) / 2, 1), MINUTE))
    return None


def dependencies(request: Request, source: Source, facts: Facts, now: float) -> Answer:
    """Hold an incremental run while a source in its `depends_on` is busy."""
    if request.mode == "incremental" and facts.busy_dependencies:
        return Wait("dependency", ", ".join(facts.busy_dependencies), facts.dependencies_due_by)
    return None


def fresh_inputs(request: Request, source: Source, facts: Facts, now: float) -> Answer:
    """Hold all but a start by hand while an input is too old. A tick waits only with `catch_up`."""
    if request.cause in (Cause.MANUAL, Cause.WINDOW, Cause.DOWNSTREAM) or not facts.stale_inputs:
        return None
    names = ", ".join(facts.stale_inputs)
    if request.cause == Cause.TICK and not source.catch_up:
        return Drop("blocked", missing_success(source, names))
    return Wait("stale", names)


def new_data(request: Request, source: Source, facts: Facts, now: float) -> Answer:
    """Skip a chained run if all that it comes after have loaded nothing."""
    is_in_vain = request.cause == Cause.AFTER and not (facts.has_new_data or source.after_empty)
    return Drop("no_new_data") if is_in_vain else None


def pool(request: Request, source: Source, facts: Facts, now: float) -> Answer:
    """Hold a start for a free slot. One by hand takes a slot even from a full pool."""
    if source.pool and request.cause != Cause.MANUAL and facts.slots_taken >= source.pool_slots:
        return Wait("pool", source.pool)
    return None


# The pool comes last, so that a start which another gate holds has no place in its line.
GATES: tuple[Gate, ...] = (
    *(pause, startup_delay, retry, blackout, upstream),
    *(one_in_line, lock, dependencies, fresh_inputs, new_data, pool),
)


def ask_gates(request: Request, source: Source, facts: Facts, now: float) -> Answer:
    """Return the answer of the first gate that has one, or None if the request may run."""
    for gate in GATES:
        if answer := gate(request, source, facts, now):
            return answer
    return None


def missing_success(source: Source, names: str | None) -> str:
    """Say that these inputs lack a recent success."""
    return f"no success of {names} within {duration_text(source.needs_success_within or 0)}"
