"""Keeping `systemctl --failed` true: a source's units stay on it until the source succeeds."""

import os
from collections import defaultdict

from josh_units.host import settings
from josh_units.model import paths
from josh_units.model.run import Cause
from josh_units.store import Store

_MOST_BY_HAND = 5  # of one source; each run by hand has an instance with a new name
_RUNS_TO_RANK = 200


def update(store: Store, name: str = "*") -> None:
    """Reset the failed units of sources that have succeeded since, and the oldest of too many."""
    scope, failed = store.scope, defaultdict(list)
    # Before the runs are read, so that no failure is judged by what was on record before it.
    systemctl = scope.manager.systemctl
    states = systemctl.states(paths.service_unit(name), paths.instance_unit(name, "*"))
    recording = systemctl.busy_units(paths.failure_unit("*")) if "failed" in states.values() else []
    for unit, state in states.items():
        # A reset would take from `OnFailure=` what it is told of the failure.
        is_being_recorded = paths.failure_unit(unit) in recording
        if state == "failed" and not is_being_recorded and (source := paths.source_of_unit(unit)):
            failed[source].append(unit)
    outdated = [
        unit
        for source, units in failed.items()
        if os.path.exists(scope.at(settings.source_file(source)))
        and os.path.exists(scope.at(f"{paths.UNIT_DIR}/{paths.instance_unit(source)}"))
        for unit in (_surplus(store, source, units) if store.standing_failure(source) else units)
    ]
    if outdated:
        systemctl.attempt("reset-failed", *outdated)


def _surplus(store: Store, name: str, units: list[str]) -> list[str]:
    by_hand = [
        unit for unit in units if Cause.of_instance(paths.instance_of_unit(unit)) == Cause.MANUAL
    ]
    if len(by_hand) <= _MOST_BY_HAND:
        return []
    last_ids = {run.instance: run.id for run in reversed(store.recent_runs(name, _RUNS_TO_RANK))}
    by_hand.sort(key=lambda unit: last_ids.get(paths.instance_of_unit(unit), 0))
    return by_hand[:-_MOST_BY_HAND]
