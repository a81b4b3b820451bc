"""`OnFailure=` of a source's unit: record what its runner could not.

Either the runner was killed, or the unit could not even start it.
"""

import os
import syslog
from collections.abc import Callable
from pathlib import Path

from josh_units.config.loader import as_installed
from josh_units.errors import DatabaseMoved
from josh_units.host import clock, journald, settings
from josh_units.host.manager import Service
from josh_units.host.scope import Scope
from josh_units.install import checks, folders, preflight
from josh_units.model import paths
from josh_units.model.run import Cause, Run
from josh_units.model.source import Installed
from josh_units.model.start import Fire, Request
from josh_units.store import Store, UnitEnding

_STDERR = 2
_KILLS = ("signal", "core-dump", "oom-kill")  # among systemd's results of a service


def ending_in_environment() -> UnitEnding:
    """Read how the unit ended from the variables that systemd sets for `OnFailure=`."""
    variables = ("MONITOR_INVOCATION_ID", "MONITOR_SERVICE_RESULT", "MONITOR_EXIT_STATUS")
    return UnitEnding(*(os.environ.get(variable, "") for variable in variables))


def record_failure(scope: Scope, unit: str, ending: UnitEnding, log: Callable[[str], None]) -> None:
    """Record the failure of a unit, named with its suffix, and wake the other services."""
    name = paths.source_of_unit(unit) or ""
    try:
        with Store(scope) as store:
            run = store.record_unit_ending(name, ending)
            installed = settings.find_source(scope, name)
            # "success" is of a start that the timer has made since.
            if run is None and installed and ending.result not in ("", "success"):
                run = _record_failed_start(store, installed, unit, ending)
        if run:
            _tell(scope, name, f"Run {run.id} of {name}: {run.status}, {run.error}", log)
    except DatabaseMoved:
        record_failure(scope, unit, ending, log)  # in its new place
    finally:
        scope.manager.wake(Service.HEALTH_PASS)
        scope.manager.wake(Service.DISPATCHER)


def _tell(scope: Scope, name: str, line: str, log: Callable[[str], None]) -> None:
    """Log the line where `journalctl -u` shows it for the source, or else as any other."""
    if not (journald.is_stream(_STDERR) and (socket := journald.connect())):
        log(line)
        return
    entries = journald.Entries(scope, name, "josh-units-failed")
    with open(socket, "wb", buffering=0) as file:
        for entry in entries.of(f"{line}\n".encode(errors="replace"), syslog.LOG_ERR):
            file.write(entry)


def _record_failed_start(
    store: Store, installed: Installed, unit: str, ending: UnitEnding
) -> Run | None:
    scope, instance = store.scope, paths.instance_of_unit(unit)
    cause = Cause.of_instance(instance)
    # A lost lock is made again, and a database that has moved is there for the next start.
    was_repaired = folders.repair_for_runs(scope, [installed.source], only_locks=True)
    if ending.exit_status == str(os.EX_CONFIG) or (was_repaired and cause != Cause.MANUAL):
        if instance is None:
            store.queue_lost_tick(installed)
        return None
    error = _error_of_start(scope, installed, unit, ending)
    request = (
        _request_by_hand(scope, installed.source.name, instance or "")
        if cause == Cause.MANUAL
        else None
    )
    fire = Fire(cause, clock.now(), instance, request, invocation_id=ending.invocation_id)
    return store.admit_as_failed(installed, fire, error, was_killed=ending.result in _KILLS)


def _error_of_start(scope: Scope, installed: Installed, unit: str, ending: UnitEnding) -> str:
    if ending.result in _KILLS:
        return f"the runner was killed before the job began ({ending})"
    causes = _obstacles(scope, installed) or [scope.as_typed(f"see `journalctl -u {unit}`")]
    what = (
        "the runner crashed before the job began" if ending.is_crash else "its unit could not start"
    )
    return f"{what} ({ending}): {'; '.join(causes)}"


def _obstacles(scope: Scope, installed: Installed) -> list[str]:
    """List what is missing or wrong on this host, of all that the source needs."""
    source = installed.source
    config = as_installed(scope, {source.name: installed})
    place = f"{config.places[source.name]}: "
    return [
        *(error.message.removeprefix(place) for error in preflight.obstacles(scope, config)),
        *(flaw.error.message for flaw in checks.env_file_flaws([source]) if flaw.fails_runs),
        *(str(fault) for fault in folders.faults(scope, config.host, [source])),
    ]


def _request_by_hand(scope: Scope, name: str, instance: str) -> Request | None:
    file = Path(scope.at(paths.request_file(name, instance)))
    return Request.from_json(file.read_text("ascii") if file.exists() else "{}", instance)
