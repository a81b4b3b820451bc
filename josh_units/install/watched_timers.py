"""Whether the timers that sources watch are on this host, and will fire."""

from collections.abc import Iterator

from josh_units.config.loader import Config
from josh_units.errors import BadInput, JoshUnitsError, Mistakes
from josh_units.health.watched_timers import fix_for_timer
from josh_units.host.scope import Scope
from josh_units.host.settings import find_undamaged_source
from josh_units.host.watched_timers import faults_of, timers_of
from josh_units.text.wording import some_of


def check_timers(scope: Scope, config: Config) -> list[str]:
    """Refuse a new source whose timer does not exist, and warn of the timers that will not fire."""
    names = [name for name, source in config.sources.items() if source.timer]
    if scope.is_trial:
        return [f"under --root no journal is read, so no run of {some_of(names)} is recorded"]
    try:
        found = list(_faults(scope, config))
    except JoshUnitsError as error:  # as in a dry run by someone who cannot reach systemd
        return [f"the timers of {some_of(names)} are not checked: {error.message}"]
    if mistakes := [error for error, is_refused in found if is_refused]:
        raise Mistakes(mistakes)
    return [str(error) for error, _ in found]


def _faults(scope: Scope, config: Config) -> Iterator[tuple[BadInput, bool]]:
    """Yield each timer's fault, and whether it stops the install."""
    timers = timers_of(scope, config.sources.values())
    for name, fault in faults_of(scope, timers).items():
        unit = str(config.sources[name].timer)
        installed, place = find_undamaged_source(scope, name), config.places[name]
        is_new = installed is None or installed.source.timer != unit
        if is_new and timers[name].load_state == "not-found":
            hint = scope.as_typed("`josh-units timers` lists those that there are.")
            yield BadInput(f"{place}: there is no timer {unit}{scope.location}", hint), True
        else:
            hint = scope.as_typed(fix_for_timer(name, unit))
            yield BadInput(f"{place}: {unit}: {fault}", hint), False
