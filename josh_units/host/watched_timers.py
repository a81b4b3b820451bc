"""Asking systemd about the timers that sources watch."""

from collections.abc import Iterable, Mapping

from josh_units.host import other_timers
from josh_units.host.scope import Scope
from josh_units.model.source import Source
from josh_units.model.timers import Timer
from josh_units.rules.timers import fault_of


def can_read(scope: Scope) -> bool:
    """Whether there is a systemd to ask, which there is not under --root."""
    return scope.manager.is_running


def timers_of(scope: Scope, watching: Iterable[Source]) -> dict[str, Timer]:
    """Return the timer of each of these sources that watches one, by the source's name."""
    units = {source.name: source.timer for source in watching if source.timer}
    found = other_timers.read_timers(scope, set(units.values()))
    # A timer that is gone names no service, whose last runs the journal may still hold.
    return {
        name: found[unit]._replace(service=found[unit].service or usual_service(unit))
        for name, unit in units.items()
    }


def usual_service(timer: str) -> str:
    """Name the service that a timer starts unless it says otherwise."""
    return f"{timer.removesuffix('.timer')}.service"


def faults_of(scope: Scope, timers: Mapping[str, Timer]) -> dict[str, str]:
    """Say why each timer will not fire. One that waits to be armed, as in a boot, has no fault."""
    found = {name: fault for name, timer in timers.items() if (fault := fault_of(timer))}
    unarmed = [timers[n].unit for n in found if timers[n].is_loaded and not timers[n].is_armed]
    starting = scope.manager.systemctl.busy_units(*unarmed) if unarmed else []
    return {name: fault for name, fault in found.items() if timers[name].unit not in starting}
