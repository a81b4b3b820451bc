"""`OnFailure=` of a source's unit: record what its runner could not.

Either the runner was killed, or the unit could not even start it.
"""

import os
from collections.abc import Callable
from pathlib import Path

from josh_units.config.loader import as_installed
from josh_units.install import env_files, folders, preflight
from josh_units.starts import request as requests
from josh_units.starts.admission import Fire
from josh_units.starts.attempts import Runner
from josh_units.starts.dead_runs import UnitEnding, record_unit_ending
from josh_units.starts.held_lock import has_live_runner, record_held_lock
from josh_units.starts.path import Start
from josh_units.starts.request import Request
from josh_units.store import settings
from josh_units.store.connection import open_database, transaction
from josh_units.store.runs import Run
from josh_units.store.settings import Installed
from josh_units.system import clock, doorbell
from josh_units.system import layout as paths
from josh_units.system.layout import Layout

_KILLS = ("signal", "core-dump", "oom-kill")  # among systemd's results of a service


def record_failure(layout: Layout, unit: str, say: Callable[[str], None]) -> None:
    """`unit` is the failed unit's name, with its suffix."""
    variables = ("MONITOR_INVOCATION_ID", "MONITOR_SERVICE_RESULT", "MONITOR_EXIT_STATUS")
    ending = UnitEnding(*(os.environ.get(variable, "") for variable in variables))
    name = paths.source_of_unit(unit) or ""
    try:
        with open_database(layout, settings.read_host(layout).database) as db:
            run = record_unit_ending(db, layout, name, ending)
        installed = settings.find_source(layout, name)
        # "success" is of a start that the timer has made since.
        if run is None and installed and ending.result not in ("", "success"):
            run = _record_failed_start(layout, installed, unit, ending)
        if run:
            say(f"Run {run.id} of {name}: {run.status}, {run.error}")
    finally:
        doorbell.ring(layout.at(paths.HEALTH_BELL))
        doorbell.ring(layout.at(paths.TRIGGER_BELL))


def _record_failed_start(
    layout: Layout, installed: Installed, unit: str, ending: UnitEnding
) -> Run | None:
    instance = paths.instance_of_unit(unit)
    error = _error_of_start(layout, installed, unit, ending)
    by_hand = None
    if instance and requests.is_by_hand(instance):
        by_hand = _request_by_hand(layout, installed.source.name, instance)
    start = Start(layout, installed, Runner(None, instance, ending.invocation_id), by_hand)
    fired_at = clock.now()
    with open_database(layout, installed.database) as db, transaction(db):
        if requests.is_fire_of_tick(instance) and has_live_runner(db, installed.source.name):
            # The tick would not have run in any case.
            record_held_lock(db, installed, instance, clock.now())
            return None
        start.admit(db, Fire(fired_at, clock.now(), waited=installed.source.startup_delay))
        start.fail(db, error, clock.now())
    return start.run


def _error_of_start(layout: Layout, installed: Installed, unit: str, ending: UnitEnding) -> str:
    if ending.result in _KILLS:
        return f"the runner was killed before the job began ({ending})"
    causes = _obstacles(layout, installed) or [f"see `journalctl -u {unit}`"]
    return f"its unit could not start ({ending}): {'; '.join(causes)}"


def _obstacles(layout: Layout, installed: Installed) -> list[str]:
    """What is missing or wrong on this host, of all that the source needs."""
    source = installed.source
    config = as_installed(layout, {source.name: installed})
    place = f"{config.places[source.name]}: "
    return [
        *(error.message.removeprefix(place) for error in preflight.obstacles(config)),
        *(flaw.error.message for flaw in env_files.flaws([source]) if flaw.fails_runs),
        *(str(fault) for fault in folders.faults(layout, config.host, [source])),
    ]


def _request_by_hand(layout: Layout, name: str, instance: str) -> Request | None:
    file = Path(layout.at(paths.request_file(name, instance)))
    return requests.by_hand(instance, file.read_text("ascii") if file.exists() else "{}")
