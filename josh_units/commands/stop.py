"""`stop`: end a source's run now, and wait until it has gone."""

import os
import signal
from contextlib import suppress

from josh_units.commands.run import stop_unit
from josh_units.errors import JoshUnitsError
from josh_units.host import clock, settings
from josh_units.host.processes import has_ended, pid_of
from josh_units.host.scope import Scope
from josh_units.model import paths
from josh_units.store import Store, lookup

_STOP_TIMEOUT = 35


def stop(scope: Scope, name: str) -> bool:
    """End the source's run, or else its wait, with its retries and its range.

    Return whether there was any of these.
    """
    scope.require_rights("stop")
    with Store(scope) as store:
        had_range = store.cancel_range(name)
    was_running = _end_run(scope, name)
    with Store(scope) as store:
        was_running |= _end_run_elsewhere(store, name)
        was_waiting = store.call_off(name, with_waits=not was_running)
    return was_running or was_waiting or had_range


def _end_run(scope: Scope, name: str) -> bool:
    patterns = (paths.service_unit(name), paths.instance_unit(name, "*"))
    # A source that was removed in mid-run has units left, but no settings.
    has_units = paths.is_source_name(name) and scope.manager.is_running
    if units := scope.manager.systemctl.busy_units(*patterns) if has_units else []:
        for unit in units:
            stop_unit(scope, unit, at_once=True)
        scope.manager.systemctl.attempt("stop", *units)
        return True
    return _stop_foreground_runner(scope, name)


def _end_run_elsewhere(store: Store, name: str) -> bool:
    if not (run_ids := store.stop_elsewhere(name)):
        return False
    limit = clock.monotonic() + _STOP_TIMEOUT
    while left := [run for run in store.open_runs(name) if run.id in run_ids]:
        if clock.monotonic() > limit:
            hint = "It ends when that host hears of this. See `josh-units hosts`."
            raise JoshUnitsError(f"run {left[0].id} on {left[0].host} has not ended yet", hint)
        clock.sleep(0.5)
    return True


def _stop_foreground_runner(scope: Scope, name: str) -> bool:
    lookup.source(scope, name)
    with Store(scope) as store:
        identities = [run.process for run in store.open_runs(name)]
    lock = scope.at(paths.lock_file(settings.read_host(scope).lock_dir, name))
    for identity in identities:
        # Operators can write the database, so only a process that has the lock open is believed.
        if (pid := pid_of(identity)) and not has_ended(identity) and _has_open(pid, lock):
            os.kill(pid, signal.SIGINT)
            limit = clock.monotonic() + _STOP_TIMEOUT
            while not has_ended(identity):
                if clock.monotonic() > limit:
                    raise JoshUnitsError(f"the runner of {name} does not end", f"Its pid is {pid}.")
                clock.sleep(0.05)
            return True
    return False


def _has_open(pid: int, path: str) -> bool:
    with suppress(OSError):
        for descriptor in os.scandir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                if os.path.samefile(descriptor, path):
                    return True
    return False
