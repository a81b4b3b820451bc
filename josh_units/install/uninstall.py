"""`uninstall`: every unit goes. History, locks and the jobs' files stay."""

import os
from contextlib import suppress
from pathlib import Path

from josh_units.errors import JoshUnitsError, StillRunning
from josh_units.host import settings
from josh_units.host.scope import Scope
from josh_units.install import unit_files
from josh_units.install.install import install_lock
from josh_units.install.unit_files import read_units
from josh_units.model import paths
from josh_units.store import Store


def installed_names(scope: Scope) -> list[str]:
    """Return the names of the sources that have units or settings."""
    scope.require_rights("uninstall")
    of_units = filter(None, map(paths.source_of_unit, read_units(scope).ours))
    return sorted({*of_units, *settings.source_names(scope)})


def uninstall(
    scope: Scope, *, keep_settings: bool = False, may_stop: bool = True
) -> tuple[bool, list[str]]:
    """Remove every unit. Returns whether anything changed, and the sources that went."""
    if not installed_names(scope) and not read_units(scope).ours:
        return False, []
    with install_lock(scope):
        if not keep_settings:
            _refuse_to_leave_in_mid_run(scope)
        names, units = installed_names(scope), read_units(scope)
        unit_files.remove_units(scope, units.ours, units.links, may_stop=may_stop)
        if scope.manager.is_running:
            scope.manager.systemctl.call("daemon-reload")
            unit_files.forget_retired(scope)
        # A damaged database is no reason to leave timers running.
        with suppress(JoshUnitsError), Store(scope) as store:
            store.record_uninstall(names, leaves=not keep_settings)
        Path(scope.at(paths.LOGIN_LINE)).unlink(missing_ok=True)
        if not keep_settings:
            _forget_settings(scope)
    return True, names


def _refuse_to_leave_in_mid_run(scope: Scope) -> None:
    """A host that has left its cluster can record nothing, and holds no lease."""
    running: set[str] = set()
    with suppress(JoshUnitsError), Store(scope) as store:
        running = store.running_sources(only_here=True) if store.host else set()
    if running:
        raise StillRunning(f"this host cannot leave while {min(running)} runs here", min(running))


def _forget_settings(scope: Scope) -> None:
    """All but the host's, which say where the history is."""
    for folder in (paths.SOURCES_DIR, paths.STAGED_DIR, paths.PRIVATE_DIR):
        for file in Path(scope.at(folder)).glob("*"):
            file.unlink()
    for path in (
        paths.ALERTS_FILE,
        paths.OUTBOX_FILE,
        paths.SPARE_OUTBOX_FILE,
        paths.HEALTH_NOTE,
        paths.UNFINISHED_FILE,
    ):
        with suppress(FileNotFoundError):
            os.unlink(scope.at(path))
    scope.forget_folders()
