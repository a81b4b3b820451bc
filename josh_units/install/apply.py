"""Carrying a plan out, in an order that leaves working timers wherever it is cut off.

Settings are staged under their revision, then the units that name that revision are written and
loaded, and only then do the staged settings replace the old ones.
"""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from josh_units.errors import JoshUnitsError
from josh_units.host import files, settings
from josh_units.host.manager import Service
from josh_units.host.scope import Scope
from josh_units.install import (
    cluster,
    database,
    folders,
    renames,
    render,
    settings_files,
    unit_files,
)
from josh_units.install.plan import Plan
from josh_units.model import paths
from josh_units.model.source import Installed
from josh_units.store import Store
from josh_units.text.wording import some_of

Progress = Callable[[str], None]


def apply(scope: Scope, plan: Plan, progress: Progress) -> list[str]:
    """Carry the plan out, and return the warnings about the database."""
    progress("Preparing folders and the database")
    later = _prepare_folders(scope, plan)
    location = cluster if cluster.is_involved(plan) else database
    with location.old_database_locked(scope, plan):
        warnings: list[str] = location.prepare(scope, plan)
        try:
            renames.apply_renames(scope, plan)
            _add_rows(scope, plan)
            _put_in_place(scope, plan, later, progress)
        except (JoshUnitsError, OSError) as error:
            if warnings:  # which the next install would have no cause to repeat
                raise JoshUnitsError(str(error).rstrip("."), f"Note that {warnings[0]}") from None
            raise
    return warnings


def _put_in_place(scope: Scope, plan: Plan, later: list[folders.Fault], progress: Progress) -> None:
    has_systemd = plan.existing.armed is not None
    progress("Writing units")
    staged = _stage_settings(scope, plan)
    if plan.needs_reload:
        files.write_atomically(scope.at(paths.UNFINISHED_FILE), "")
        _write_units(scope, plan)
        links = plan.existing.units.links - plan.links
        unit_files.remove_units(
            scope, plan.units_to_remove, links, may_stop=plan.may_start_and_stop
        )
    if has_systemd and plan.needs_reload:
        progress("Reloading systemd")
        scope.manager.systemctl.call("daemon-reload")
        if plan.may_start_and_stop:
            _stop_outdated(scope, plan)
    folders.repair(scope, later)
    # The units are loaded, so their settings must follow even if one of them cannot be armed.
    progress("Arming timers")
    if has_systemd:
        folders.prepare_runtime_folder(scope)  # the target starts the boot pass too
        # An install while the host boots leaves the @reboot sources to that boot's own pass.
        if not scope.manager.systemctl.busy_units(paths.BOOT_SERVICE):
            folders.claim_boot(scope)
    refusal = (
        scope.manager.systemctl.attempt("start", paths.TARGET).stderr
        if has_systemd and plan.arms
        else ""
    )
    with Store(scope, plan.config.host.records) as store:
        store.commit_install(
            plan.sources,
            _new_schedules(plan),
            _armed_timers(plan),
            lambda: _commit_settings(scope, plan, staged),
            is_refresh=plan.is_refresh,
        )
    if has_systemd and plan.arms:
        _confirm_armed(scope, plan, refusal)
    if plan.may_start_and_stop or not _orphaned_sockets(plan):
        Path(scope.at(paths.UNFINISHED_FILE)).unlink(missing_ok=True)
    if plan.may_start_and_stop:
        # What waits may now be due at another time, or never.
        scope.manager.wake(Service.DISPATCHER)
    host, has_login_line = plan.config.host, os.path.exists(scope.at(paths.LOGIN_LINE))
    if host.textfile or host.dashboard_file or (has_login_line and plan.may_start_and_stop):
        scope.manager.wake(Service.HEALTH_PASS)  # or they would lag by up to five minutes


def _prepare_folders(scope: Scope, plan: Plan) -> list[folders.Fault]:
    """Create the accounts and folders, and return the faults that must wait for the new units.

    Those are the folders that go to a new user, since the loaded unit still has the old one.
    """
    host, before = plan.config.host, plan.existing
    scope.save_folders()
    scope.create_account(paths.ACCOUNT)
    if host.listen:
        scope.create_account(paths.WEB_ACCOUNT)
    later = [fault for fault in before.faults if fault.has_new_owner]
    folders.repair(scope, [fault for fault in before.faults if fault not in later])
    return later


def _add_rows(scope: Scope, plan: Plan) -> None:
    before = plan.existing
    stopped = plan.unarmed & before.units.ours.keys()
    kept = before.sources.keys() & plan.sources.keys()
    to_rearm = [before.sources[name] for name in kept if paths.timer_unit(name) in stopped]
    with Store(scope, plan.config.host.records, any_version=True) as store:
        store.prepare_install(plan.config.sources.values(), to_rearm)


def _stage_settings(scope: Scope, plan: Plan) -> dict[str, str]:
    """Write the settings that change, and give the staged path of each."""
    staged = {
        name: scope.at(settings.staged_file(name, render.revision(plan.sources[name])))
        for name in plan.sources_to_write
    }
    settings_files.write_private_files(scope, [plan.sources[name] for name in staged])
    texts = {
        Path(path).name: settings.to_json(settings_files.public_part(plan.sources[name]))
        for name, path in staged.items()
    }
    files.write_all_atomically(
        scope.at(paths.STAGED_DIR), texts, 0o640, scope.group_id(paths.OPERATORS)
    )
    if plan.existing.host is None:
        _write_host_settings(scope, plan)  # the tool's own units need them from the start
    return staged


def _write_units(scope: Scope, plan: Plan) -> None:
    folder = Path(scope.at(paths.UNIT_DIR))
    files.ensure_folder(folder)
    files.remove_leftovers(folder)
    files.write_all_atomically(folder, plan.units_to_write)
    for name in sorted(plan.links - plan.existing.units.links):
        link = folder / name
        files.ensure_folder(link.parent)
        link.unlink(missing_ok=True)
        link.symlink_to(f"../{link.name}")


def _stop_outdated(scope: Scope, plan: Plan) -> None:
    """Stop the sockets that changed. Unlike a timer, one needs more than a reload."""
    sockets = [name for name in plan.existing.units.ours if name.endswith(".socket")]
    for socket in (*sockets, *_orphaned_sockets(plan)):
        pair = {socket, socket.replace(".socket", ".service")}
        if socket in plan.units and (
            pair & plan.units_to_write.keys() or plan.existing.is_unfinished
        ):
            # The health pass may be waiting for our lock, so do not wait for it to end by itself.
            # Its timer may cancel this by starting the next pass, which is as good.
            scope.manager.systemctl.attempt("stop", *sorted(pair))
            if not plan.arms:
                scope.manager.systemctl.attempt("start", socket)


def _orphaned_sockets(plan: Plan) -> list[str]:
    """Those that `uninstall --no-stop` left active. They hear nothing until they are restarted."""
    fileless = (plan.existing.armed or set()) - plan.existing.units.ours.keys()
    return sorted(name for name in fileless & plan.units.keys() if name.endswith(".socket"))


def _new_schedules(plan: Plan) -> dict[str, Installed | None]:
    """The sources whose ticks count from now, each with the settings of its earlier ticks."""
    existing, old_names, found = plan.existing, plan.renames, {}
    for name, new in plan.sources.items():
        old = existing.sources.get(name)
        is_rearmed = bool(new.calendar) and paths.timer_unit(name) not in existing.units.ours
        former = existing.sources.get(old_names.get(name, ""))
        if former and former.source.ticks_like(new.source):
            continue  # its ticks go on as they were, and so does any lateness
        if old is None or is_rearmed or not old.source.ticks_like(new.source):
            found[name] = None if is_rearmed else old
    return found


def _armed_timers(plan: Plan) -> dict[str, bool]:
    armed = plan.existing.armed or ()
    return {
        name: bool(new.calendar) and (plan.arms or paths.timer_unit(name) in armed)
        for name, new in plan.sources.items()
    }


def _commit_settings(scope: Scope, plan: Plan, staged: dict[str, str]) -> None:
    for name, path in staged.items():
        os.rename(path, scope.at(settings.source_file(name)))
    _write_host_settings(scope, plan)
    _unlink(Path(scope.at(settings.source_file(name))) for name in plan.removed)
    _unlink(Path(scope.at(paths.STAGED_DIR)).iterdir())
    settings_files.remove_unused_private_files(scope, plan.sources.values())
    files.remove_leftovers(scope.at(paths.INSTALLED_DIR))


def _write_host_settings(scope: Scope, plan: Plan) -> None:
    config = plan.config
    files.write_atomically(scope.at(paths.ALERTS_FILE), settings.to_json(config.alerts), 0o600)
    scope.write_for_operators(scope.at(paths.HOST_FILE), settings.to_json(config.host))
    write_paths_for_purge(scope, config.host)


def write_paths_for_purge(scope: Scope, host: settings.HostSettings) -> None:
    """Store the paths that a purge needs, where debian/postrm reads them without Python."""
    texts = {"database.path": f"{host.database}\n", "lock_dir.path": f"{host.lock_dir}\n"}
    files.write_all_atomically(scope.at(paths.INSTALLED_DIR), texts, 0o600)


def _confirm_armed(scope: Scope, plan: Plan, refusal: str) -> None:
    # Starting the target succeeds even when a member does not. A path unit may be waiting for its
    # disk, and its source needs it only to be prompt.
    needed = {name for name in plan.units_to_arm if not name.endswith(".path")}
    if unarmed := sorted(needed - scope.manager.systemctl.armed_units()):
        raise JoshUnitsError(
            f"systemd did not arm {some_of(unarmed)} {' '.join(refusal.split())}".rstrip(". "),
            f"See `systemctl status {unarmed[0]}`, mend that, and install again.",
        )


def _unlink(doomed: Iterable[Path]) -> None:
    for path in doomed:
        path.unlink(missing_ok=True)
