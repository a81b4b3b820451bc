"""`install`: check everything, and only then change anything."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from josh_units.alerts import readiness
from josh_units.config.fingerprints import fingerprint
from josh_units.config.loader import ALERTS, Config, as_installed, config_file, load
from josh_units.errors import BadInput, DatabaseUnusable, JoshUnitsError, Mistakes
from josh_units.health import self_check
from josh_units.host import clock, disks, files, settings
from josh_units.host.scope import Scope
from josh_units.host.settings import HostSettings
from josh_units.install import (
    checks,
    cluster,
    database,
    folders,
    preflight,
    presence,
    renames,
    secret_files,
    settings_files,
    token_scopes,
    unit_files,
    upgrade_notices,
    web_host,
)
from josh_units.install.apply import Progress, apply
from josh_units.install.checks import objections
from josh_units.install.plan import Plan, make_plan
from josh_units.install.unit_files import is_masked, verify
from josh_units.model import paths
from josh_units.store import Store
from josh_units.text.wording import some_of


@dataclass(frozen=True)
class Result:
    """What an install has done, or would do, and its warnings."""

    plan: Plan
    warnings: tuple[str, ...]


def install(
    scope: Scope,
    named: Path | None,
    progress: Progress,
    *,
    dry_run: bool,
    start_empty: bool = False,
) -> Result:
    """Check the configuration and, unless it is a dry run, install it. Raises BadInput."""
    checks.check_requirements(scope)
    progress("Reading the configuration")
    config = _read(scope, named)
    if dry_run:
        result = _dry_run(scope, config, progress, named, start_empty)
        return Result(result.plan, (*result.warnings, *_not_judged(scope, config)))
    scope.require_rights("install")
    scope.manager.enable_linger()
    scope.manager.require_running()
    with install_lock(scope, progress) as waited:
        # Another install may have read a newer configuration than we did, and may be over by now.
        if waited or fingerprint(Path(config.host.config)) != config.fingerprint:
            config = _read(scope, named)
        result = _apply_and_secure(
            scope, _checked_plan(scope, config, progress, named, start_empty), progress
        )
        settings_files.write_origins(scope, config)
        return result


def preview(scope: Scope, named: Path, config: Config, progress: Progress) -> Result:
    """Make a dry run of a configuration that is not written yet."""
    return _dry_run(scope, config, progress, named, start_empty=False)


def refresh(scope: Scope, progress: Progress, *, may_start: bool = True) -> Result:
    """Write the units anew from the installed settings, as an upgrade needs.

    It works without systemd, does not stop at a source that has lost its program, and leaves a
    target stopped that the operator has stopped.
    """
    scope.require_rights("install")
    checks.check_requirements(scope)
    with install_lock(scope, progress):
        plan = make_plan(scope, as_installed(scope), clock.now())
        armed, units = plan.existing.armed, plan.existing.units
        plan.may_start_and_stop, plan.may_start_empty, plan.is_refresh = may_start, False, True
        _check_record(scope, plan)
        plan.arms = armed is None or (
            may_start and (paths.TARGET in armed or paths.TARGET not in units.ours)
        )
        plan.leave_alone(units.foreign)
        warnings = _check_storage_and_alerts(scope, plan)
        warnings += map(str, objections(scope, plan.config, is_installing=True))
        return _apply_and_secure(scope, Result(plan, tuple(warnings)), progress)


@contextmanager
def install_lock(scope: Scope, progress: Progress = lambda _: None) -> Iterator[bool]:
    """Keep other installs out for a block. Yields whether we had to wait for one."""
    lock = scope.at(paths.INSTALL_LOCK)
    with files.exclusive(lock, lambda: progress("Waiting for another install")) as waited:
        yield waited


def _apply_and_secure(scope: Scope, result: Result, progress: Progress) -> Result:
    if result.plan.existing.armed is not None:
        unit_files.forget_retired(scope)
    plan, warnings = result.plan, list(result.warnings)
    warnings += map(str, filter(None, [scope.manager.linger_warning()]))
    warnings += upgrade_notices.notices(scope, plan.existing.sources.values())
    warnings += web_host.withdraw_details(scope, plan.existing.host, plan.config.host)
    if plan.changed:
        idle = folders.lock_sources_with_new_users(scope, plan.config.host, plan.existing.faults)
        with renames.old_names_locked(scope, plan), idle:
            warnings += apply(scope, plan, progress)
    warnings += token_scopes.drop_removed_sources(scope)
    # After `apply`, which makes the operators' group.
    warnings += secret_files.restrict_own_files(scope, plan.config)
    if scope.has_accounts:
        warnings += secret_files.restrict_config_files(scope, plan.config.host.config)
        written = {path for one in plan.config.sources.values() for path in one.chosen_paths}
        disks.remember_mount_points(map(os.path.realpath, written))
    return Result(plan, tuple(warnings))


def _dry_run(
    scope: Scope, config: Config, progress: Progress, named: Path | None, start_empty: bool
) -> Result:
    result = _checked_plan(scope, config, progress, named, start_empty)
    if cluster.is_involved(result.plan):
        return result
    warning = database.preview(scope, result.plan).warning
    return Result(result.plan, (*result.warnings, warning)) if warning else result


def _not_judged(scope: Scope, config: Config) -> Iterator[str]:
    """Yield a dry run's warnings of what was not found, and that `preflight` has let pass."""
    for place, absence in presence.of_config(config):
        is_judged = not scope.is_trial and (place != ALERTS or not scope.needs_sudo)
        if not (absence.is_certain and is_judged):
            yield str(absence.error.within(place))
    if scope.needs_sudo:
        yield "without sudo, what each job's user may use and the alerts' channels are not checked"


def _read(scope: Scope, named: Path | None) -> Config:
    file = config_file(scope, named, prefer_installed=False)
    config = load(scope, file, import_classes=True)
    if not config.sources:
        raise BadInput(
            f"{config.host.config} declares no sources",
            "Use `josh-units add`, or name another file with --config; "
            "to remove every source, run `josh-units uninstall`.",
        )
    return config


def _checked_plan(
    scope: Scope, config: Config, progress: Progress, named: Path | None, start_empty: bool
) -> Result:
    if config.host.listen:
        web_host.require_libraries(f"{config.host.config}: [web] listen")
    if refused := objections(scope, config, is_installing=True):
        raise Mistakes(refused)
    progress("Checking users and programs")
    missing = [] if scope.is_trial else preflight.check(scope, config)
    if any(source.timer for source in config.sources.values()):
        from josh_units.install.watched_timers import check_timers  # here, since most watch none

        missing += check_timers(scope, config)
    web_host.require_free_address(scope, config.host)
    progress("Rendering units")
    plan = make_plan(scope, config, clock.now())
    plan.may_start_empty = start_empty or not plan.existing.sources
    of_cluster = _check_record(scope, plan)
    if named is None:
        _refuse_other_file(plan)
    _refuse_misleading(plan)
    _refuse_foreign_units(scope, plan)
    _refuse_move_during_run(scope, plan)
    progress("Verifying units")
    warnings, before = [*config.warnings, *missing, *of_cluster], plan.existing.host
    warnings += _check_storage_and_alerts(scope, plan)
    warnings += _check_env_files(scope, config)
    warnings += secret_files.possible_exposures(scope, config)
    warnings += renames.check(scope, plan)
    if before and before.config != config.host.config and plan.removed:
        warnings.append(f"the last install read {before.config}")
    return Result(plan, (*warnings, *verify(scope, plan.units_to_write, plan.units, config.places)))


def _check_record(scope: Scope, plan: Plan) -> list[str]:
    if cluster.is_involved(plan):
        return cluster.check(scope, plan)
    database.refuse_loss(plan, database.preview(scope, plan))
    return []


def _check_storage_and_alerts(scope: Scope, plan: Plan) -> list[str]:
    """Give warnings of what is unsound and installed already. Anything new of that is refused."""
    config, before = plan.config, plan.existing
    _refuse_new_network_paths(scope, config.host, before.host)
    obstacles = list(readiness.obstacles(scope, config.alerts))
    old = readiness.obstacles(scope, before.alerts) if obstacles and before.alerts else ()
    known = {error.message for error in old}
    if new := [error.within("[alerts]") for error in obstacles if error.message not in known]:
        raise Mistakes(new)
    return [
        *(
            f"{one.problem}. {one.fix}"
            for one in self_check.network_path_troubles(scope, config.host)
        ),
        *(
            f"[alerts]: {error}"
            for error in (*obstacles, *readiness.channel_warnings(scope, config))
        ),
        *map(str, readiness.notice_warnings(scope, config)),
    ]


def _check_env_files(scope: Scope, config: Config) -> list[str]:
    """Give warnings. A file that fails runs is refused, unless it is installed as it is."""

    def is_installed(name: str) -> bool:
        old, new = settings.find_undamaged_source(scope, name), config.sources[name]
        return old is not None and (
            (old.source.env_file, old.source.env_syntax) == (new.env_file, new.env_syntax)
        )

    found = list(checks.env_file_flaws(config.sources.values()))
    if refused := [
        f.error for f in found if f.fails_runs and not any(map(is_installed, f.sources))
    ]:
        raise Mistakes(refused)
    return [f"{f.error}{' Until then, runs fail.' if f.fails_runs else ''}" for f in found]


def _refuse_other_file(plan: Plan) -> None:
    """Keep a forgotten `--config` from removing the sources of the file that is in use."""
    before, file = plan.existing.host, plan.config.host.config
    if before and before.config != file and plan.removed:
        raise BadInput(
            f"the last install read {before.config}, and {file} lacks {some_of(plan.removed)}",
            "Name the one that you mean with --config.",
        )


def _refuse_misleading(plan: Plan) -> None:
    """Refuse the misleading schedules of the sources that are added or changed."""
    config, installed = plan.config, plan.existing.sources
    if mistakes := [
        mistake
        for name, found in config.misleading.items()
        if name not in installed or installed[name].source != config.sources[name]
        for mistake in found
    ]:
        raise Mistakes(mistakes)


def _refuse_foreign_units(scope: Scope, plan: Plan) -> None:
    for name in sorted(plan.existing.units.foreign & plan.units.keys()):
        if is_masked(scope, name):
            hint = f"Run `systemctl unmask {name}`; `josh-units pause` is the way to hold a source."
            raise JoshUnitsError(f"{name} is masked", hint)
        raise JoshUnitsError(
            f"{scope.at(paths.UNIT_DIR)}/{name} was not written by josh-units",
            "Move it away, or give the source another name.",
        )


def _refuse_move_during_run(scope: Scope, plan: Plan) -> None:
    old, new = plan.existing.host, plan.config.host
    if not old or (old.records, old.lock_dir) == (new.records, new.lock_dir):
        return
    # A database that cannot be used may be the very reason for the move.
    with suppress(DatabaseUnusable), Store(scope, old.records, any_version=True) as store:
        database.refuse_move(store.running_sources(only_here=True))


def _refuse_new_network_paths(scope: Scope, host: HostSettings, old: HostSettings | None) -> None:
    """Those that are installed already go on, since a refusal would stop nothing but deploys."""
    for key, problem, fix in self_check.network_path_troubles(scope, host):
        if old is None or getattr(old, key) != getattr(host, key):
            raise BadInput(
                problem,
                "Give --root a folder on a local disk." if scope.is_trial else fix,
            )
