"""`stop`: end a source's run now, and wait until it has gone."""

import os
import signal
from contextlib import suppress

from josh_units.errors import JoshUnitsError
from josh_units.launch import ranges
from josh_units.launch.through_systemd import end_unit
from josh_units.starts.queued_ticks import call_off_waits
from josh_units.store import queue, runs, settings, waits
from josh_units.store.connection import open_database, transaction
from josh_units.system import clock, doorbell, systemctl
from josh_units.system import layout as paths
from josh_units.system.accounts import require_root
from josh_units.system.layout import Layout
from josh_units.system.processes import has_ended, pid_of

_PATIENCE = 35


def stop(layout: Layout, name: str) -> bool:
    """End the source's run, or else its wait, with its retries and its range.

    Gives False if there were none.
    """
    if layout.is_live:
        require_root("stop")
    had_range = ranges.cancel(layout, name)
    was_running = _end_run(layout, name)
    with open_database(layout, settings.read_host(layout).database) as db, transaction(db):
        was_waiting = queue.remove(db, name, "retry")
        if not was_running and (installed := settings.find_sound_source(layout, name)):
            was_waiting |= call_off_waits(db, installed.source)
    if was_waiting:
        doorbell.ring(layout.at(paths.TRIGGER_BELL))
        doorbell.ring(layout.at(paths.HEALTH_BELL))
    return was_running or was_waiting or had_range


def _end_run(layout: Layout, name: str) -> bool:
    patterns = (paths.service_unit(name), paths.instance_unit(name, "*"))
    # A source that was removed in mid-run has units left, but no settings.
    is_safe_pattern = not set(name) & set("*?[") and not paths.is_reserved(name)
    has_units = is_safe_pattern and systemctl.is_running(layout)
    if units := systemctl.busy_units(*patterns) if has_units else []:
        for unit in units:
            end_unit(unit, at_once=True)
        systemctl.attempt("stop", *units)
        return True
    return _stop_foreground_runner(layout, name)


def _stop_foreground_runner(layout: Layout, name: str) -> bool:
    with open_database(layout, settings.read_source(layout, name).database) as db:
        identities = [run.process for run in runs.running(db, name)]
        if waiter := waits.find(db, name):
            identities.append(waiter.process)
    lock = layout.at(paths.lock_file(settings.read_host(layout).lock_dir, name))
    for identity in identities:
        # Jobs can write the database, so only a process that has the lock open is believed.
        if (pid := pid_of(identity)) and not has_ended(identity) and _has_open(pid, lock):
            os.kill(pid, signal.SIGINT)
            limit = clock.monotonic() + _PATIENCE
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
