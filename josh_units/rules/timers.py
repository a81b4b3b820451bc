"""The state of any timer, in the words of a source's health. Pure."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from josh_units.model.health import State
from josh_units.model.timers import Timer, UnitRun
from josh_units.rules.unit_runs import END_UNKNOWN, with_properties
from josh_units.text.times import MINUTE

GRACE = 5 * MINUTE
SKIPS_THAT_BLOCK = 3

_ONCE = frozenset({"OnBootSec", "OnStartupSec", "OnActiveSec"})
_AFTER_A_RUN = frozenset({"OnUnitActiveSec", "OnUnitInactiveSec"})
_LOAD_FAULTS = {"not-found": "does not exist", "masked": "is masked"}


class Verdict(NamedTuple):
    """A timer's state, and the facts that it rests on."""

    state: State
    fault: str | None = None  # why it will not fire
    last: UnitRun | None = None  # the last run that ended, skips aside
    running: UnitRun | None = None
    skips: tuple[UnitRun, ...] = ()  # since `last`, newest first


def fault_of(timer: Timer) -> str | None:
    """Say why the timer will not start its service again, or return None if it will."""
    if not timer.is_loaded:
        return f"it {_load_fault(timer.load_state)}"
    if timer.service_load_state != "loaded":
        return f"it can never fire: {timer.service} {_load_fault(timer.service_load_state)}"
    if timer.active_state == "failed":
        return f"it is not armed: the timer itself has failed, with the result {timer.result}"
    if _is_done_for_this_boot(timer):
        return None
    if not timer.is_armed:
        if timer.unmet_at:
            return "it is not armed: a condition of the timer itself is not met"
        return "it is enabled, but not armed" if timer.is_enabled else "it is not enabled or armed"
    if timer.remains_after_exit:
        return f"it can never fire again: {timer.service} stays active, by RemainAfterExit=yes"
    if timer.sub_state != "elapsed":
        return None
    if timer.triggers & _AFTER_A_RUN and not timer.last_run:
        return "it can never fire: it counts from a run of its service, and there has been none"
    return "it can never fire again: it has no time left to come"


def judge(timer: Timer, logged: Sequence[UnitRun], now: float) -> Verdict:
    """Return the verdict on a timer, given the last runs that the journal has of its service."""
    runs = _known_runs(timer, logged)
    running = runs.pop() if runs and runs[-1].status == "running" else None
    skips = tuple(takewhile(lambda run: run.status == "skipped", reversed(runs)))
    last = runs[-len(skips) - 1] if len(runs) > len(skips) else None
    verdict = Verdict("ok", fault_of(timer), last, running, () if running else skips)
    return verdict._replace(state=_state(timer, verdict, now))


def fires_once_a_boot(timer: Timer) -> bool:
    """Whether it is meant to fire once after each boot, and no more."""
    return timer.is_enabled and bool(timer.triggers) and timer.triggers <= _ONCE


def _state(timer: Timer, verdict: Verdict, now: float) -> State:
    status = verdict.last.status if verdict.last else "unknown"
    if _is_switched_off(timer):
        return "paused"
    if verdict.fault:
        return "blocked" if timer.unmet_at and not timer.is_armed else "misconfigured"
    if status in ("failed", "timeout", "interrupted"):
        return "failed"
    if verdict.running or (timer.sub_state == "running" and not timer.remains_after_exit):
        return "running"
    if len(verdict.skips) >= (SKIPS_THAT_BLOCK if verdict.last else 1):
        return "blocked"
    if timer.next_at and now > timer.next_at + timer.accuracy + GRACE:
        return "late"
    return "ok" if status == "success" else "new"


def _known_runs(timer: Timer, logged: Sequence[UnitRun]) -> list[UnitRun]:
    """An old result must not pass for that of a later run, which may have left no entry."""
    runs = with_properties(logged, timer)
    is_idle = timer.service_active_state in ("inactive", "failed")
    if runs and runs[-1].status == "running" and is_idle:
        runs.append(_untold(timer, runs.pop().started_at))
    if runs and runs[-1].finished_at is None:
        return runs
    known_until = max((run.finished_at or 0 for run in runs), default=0)
    if timer.sub_state != "running" and (timer.last_trigger_at or 0) > known_until + 1:
        runs.append(_untold(timer, timer.last_trigger_at or 0))
    return runs


def _untold(timer: Timer, at: float) -> UnitRun:
    return UnitRun(timer.service, "", at, at, "unknown", error=END_UNKNOWN, is_timed=False)


def _is_switched_off(timer: Timer) -> bool:
    if timer.load_state == "masked":  # which makes one that was armed fail
        return True
    return not timer.is_enabled and timer.active_state == "inactive"


def _is_done_for_this_boot(timer: Timer) -> bool:
    has_fired = timer.sub_state == "elapsed" or timer.last_trigger_at is not None
    return fires_once_a_boot(timer) and has_fired


def _load_fault(load_state: str) -> str:
    return _LOAD_FAULTS.get(load_state, "has a unit file that systemd cannot use")
