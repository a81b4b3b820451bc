"""`doctor`: comparing the configuration, the database, the unit files and systemd."""

import errno
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from josh_units.alerts import notices, readiness
from josh_units.alerts.outbox import DamagedOutbox, damaged_copies, read_outbox
from josh_units.commands import cron_duplicates
from josh_units.config.loader import ALERTS, Config, as_installed, differences, load
from josh_units.errors import BadInput, JoshUnitsError, Mistakes
from josh_units.health import drift, self_check
from josh_units.health.next_steps import OUT_OF_SYNC_HINT, with_config_option
from josh_units.health.snapshot import read_raw_snapshot
from josh_units.host import clock, sandbox, service_table, settings
from josh_units.host.accounts import is_root
from josh_units.host.scope import Scope
from josh_units.install import checks, folders, preflight, render
from josh_units.install.checks import objections
from josh_units.install.unit_files import is_masked, read_units
from josh_units.model import paths
from josh_units.model.health import Health
from josh_units.model.source import Installed
from josh_units.store import Store, databases
from josh_units.text.wording import counted, printable, some_of

_INSTALL = "Run `josh-units install`."


@dataclass(frozen=True)
class Finding:
    """One problem, its fix, and the source that it concerns, if there is just one."""

    problem: str
    fix: str
    source: str | None = None


def examine(scope: Scope, config_file: str) -> list[Finding]:
    """Run every check, and return the findings."""
    if unmet := [Finding(error.message, error.hint) for error in checks.unmet_requirements(scope)]:
        return unmet  # no other fix would work
    sources = settings.read_sources(scope, skip_damaged=True)
    if not settings.source_names(scope):
        if config_file == scope.at(paths.CONFIG_FILE) and not Path(config_file).parent.exists():
            return [Finding("nothing is installed", scope.how_to_begin())]
        return [*_load_config(scope, config_file)[1], Finding("nothing is installed", _INSTALL)]
    installed = as_installed(scope, sources)
    found = [
        *_check_pending_edits(scope, installed, config_file),
        *_check_database(scope, installed),
    ]
    found += [
        Finding(trouble.problem, trouble.fix)
        for trouble in self_check.network_path_troubles(scope, installed.host)
    ]
    found += check_host(scope, installed, sources)
    for error, names, _ in checks.env_file_flaws(installed.sources.values()):
        found.append(Finding(error.message, error.hint, names[0] if len(names) == 1 else None))
    for error in objections(scope, installed, is_installing=False):
        found.append(Finding(error.message, error.hint))
    found += _check_own_units(scope, installed, sources)
    found += _check_drop_ins_for_all_services(scope, installed)
    found += _check_alerts(scope, installed)
    found += [
        Finding(*duplicate)
        for duplicate in cron_duplicates.find_duplicates(scope, installed.sources.values())
    ]
    host = installed.host._replace(config=os.path.abspath(config_file))
    found = list(dict.fromkeys(found))  # the health pass may have noted what was found here too
    return [replace(finding, fix=with_config_option(scope, host, finding.fix)) for finding in found]


def check_host(scope: Scope, config: Config, sources: dict[str, Installed]) -> Iterator[Finding]:
    """Yield what could keep these sources from running on this host. `why` asks too."""
    yield from (
        Finding(trouble.problem, trouble.fix) for trouble in self_check.manager_troubles(scope)
    )
    units: dict[str, str] = {}
    for installed in sources.values():
        units |= render.source_units(scope, installed, config.host)
    yield from _check_unit_files(scope, units)
    yield from _check_drop_ins(scope, sources)
    for fault in folders.faults(scope, config.host, config.sources.values()):
        yield Finding(f"{scope.at(fault.entry.path)} {fault.problem}", _INSTALL)
    for error in () if scope.is_trial else preflight.obstacles(scope, config):
        yield Finding(error.message, error.hint)
    for cause, names in drift.find_drift(scope, sources.values(), clock.now()).items():
        yield Finding(f"{cause} ({some_of(names)})", drift.FIX)


def mode_mismatch(row: Health, installed: Installed) -> Finding:
    """Explain why a source is misconfigured, such as a mode that disagrees with its timer."""
    name, declared = row.source, installed.source.unpaused_mode
    if row.has_damaged_settings:
        return Finding(f"the installed settings of {name} are damaged", _INSTALL, name)
    if row.obstacle:
        return Finding(f"{name} does not run here: {row.obstacle}", OUT_OF_SYNC_HINT, name)
    if row.mode_changed_at is None:
        return Finding(f"{name} has no row in the database", _INSTALL, name)
    if row.timer and not row.timer_armed:
        from josh_units.health.watched_timers import fix_for_timer  # here, since few are

        problem = f"{name} watches {row.timer}: {row.last_error}"
        return Finding(printable(problem), fix_for_timer(name, row.timer), name)
    timer = "its timer is armed" if row.timer_armed else "no timer is armed"
    problem = f"{name} is {row.schedule_mode}, but {timer}"
    if row.schedule_mode == declared:
        return Finding(problem, _INSTALL, name)
    fix = (
        f"Run `josh-units resume {name}` to make it {declared} again, or change the configuration."
    )
    return Finding(problem, fix, name)


def _load_config(scope: Scope, file: str) -> tuple[Config | None, list[Finding]]:
    try:
        return load(scope, file, import_classes=not scope.needs_sudo), []
    except BadInput as error:
        mistakes = error.mistakes if isinstance(error, Mistakes) else [error]
        # What only root may read is no mistake, and nobody should be told to open it up.
        seen = [m for m in mistakes if is_root() or os.strerror(errno.EACCES) not in m.message]
        return None, [Finding(mistake.message, mistake.hint) for mistake in seen]


def _check_pending_edits(scope: Scope, installed: Config, file: str) -> list[Finding]:
    config, found = _load_config(scope, file)
    if config is None:
        return found
    knows_alerts = os.access(scope.at(paths.ALERTS_FILE), os.R_OK)
    changed = [name for name in differences(installed, config) if knows_alerts or name != ALERTS]
    if not changed:
        return []
    found = [Finding(error.message, error.hint) for error in checks.script_mistakes(config)]
    return [*found, Finding(f"{file} has changes not yet installed: {some_of(changed)}", _INSTALL)]


def _check_database(scope: Scope, config: Config) -> list[Finding]:
    try:
        databases.check_integrity(scope, config.host.records)
        with Store(scope) as store:
            snapshot = read_raw_snapshot(store)
    except JoshUnitsError as error:
        return [Finding(error.message, error.hint)]
    silent = [
        Finding(trouble.problem, trouble.fix)
        for trouble in self_check.host_troubles(snapshot.cluster.silent_hosts)
    ]
    return silent + [
        mode_mismatch(row, snapshot.sources[row.source])
        for row in snapshot.rows
        if row.state == "misconfigured"
        or (
            row.schedule_mode == "paused"
            and snapshot.sources[row.source].calendar
            and not row.timer_armed
        )
    ]


def _check_unit_files(scope: Scope, wanted: dict[str, str]) -> Iterator[Finding]:
    present = read_units(scope)
    for name, text in wanted.items():
        source = paths.source_of_unit(name)
        if is_masked(scope, name):
            yield Finding(
                f"{name} is masked",
                f"Run `systemctl unmask {name}`, then `josh-units install`.",
                source,
            )
        elif name in present.foreign:
            yield Finding(f"{name} is not ours", "Move it away, then `josh-units install`.", source)
        elif name not in present.ours:
            yield Finding(f"{name} is missing", _INSTALL, source)
        elif present.ours[name] != text:
            fix = (
                f"Move any edit to a drop-in (`systemctl edit {name}`), then `josh-units install`."
            )
            yield Finding(f"{name} was edited, or written by another version", fix, source)
    for link in sorted(render.links(wanted) - present.links):
        if (name := os.path.basename(link)) in present.ours:
            yield Finding(f"{name} is disabled, so a reboot would not start it", _INSTALL)


def _check_drop_ins(scope: Scope, sources: dict[str, Installed]) -> Iterator[Finding]:
    """Find drop-ins that the timer's starts get, and the queue's and those by hand do not."""
    for name in (name for name, installed in sources.items() if not installed.source.timer):
        units = (paths.service_unit(name), paths.instance_unit(name))
        own, shared = (Path(scope.at(paths.UNIT_DIR), f"{unit}.d") for unit in units)
        for file in sorted(own.glob("*.conf")):
            if not (shared / file.name).exists():
                problem = f"{file} does not apply to retries, queued runs and runs by hand"
                fix = f"Copy it into {shared}/, then run `systemctl daemon-reload`."
                yield Finding(problem, fix, name)


def _check_drop_ins_for_all_services(scope: Scope, config: Config) -> Iterator[Finding]:
    """Find those that turn our settings off, as the one in the images of LXC and Incus does."""
    undone: dict[str, dict[str, str]] = {}
    with_units = [source for source in config.sources.values() if not source.timer]
    for source in with_units if scope.has_accounts else ():
        own = [*(sandbox.sandbox_settings(source, str) if source.sandbox else ()), *source.service]
        unit = paths.instance_unit(source.name)
        for file, found in service_table.undone_for_all_services(own, unit).items():
            undone.setdefault(file, {}).update(found)
    for file, values in undone.items():
        how = ", ".join(f"{name}={value}" for name, value in values.items())
        gains = [gain for name, gain in sandbox.GAINS.items() if name in values]
        problem = f"{file} weakens the sandbox and the service tables with {how}"
        yield Finding(
            f"{problem}, so a job can {', '.join(gains)}" if gains else problem,
            f"To exempt our units, create an empty {paths.UNIT_DIR}/josh-.service.d/"
            f"{os.path.basename(file)} and run `systemctl daemon-reload`. In LXC or Incus, allow "
            "nesting first, or the units may not start.",
        )


def _check_own_units(
    scope: Scope, config: Config, sources: dict[str, Installed]
) -> Iterator[Finding]:
    own = render.own_units(scope, config.host)
    yield from _check_unit_files(scope, own)
    expected = {*own, *(name for entry in sources.values() for name in render.unit_names(entry))}
    for name in sorted(read_units(scope).ours.keys() - expected):
        yield Finding(f"{name} belongs to nothing that is installed", _INSTALL)
    if os.path.exists(scope.at(paths.UNFINISHED_FILE)):
        yield Finding("the last install did not finish", _INSTALL)
    if scope.manager.is_running:
        path_units = {name for name in expected if name.endswith(".path")}
        for name in sorted(
            (render.to_arm(own) | path_units) - scope.manager.systemctl.armed_units()
        ):
            yield Finding(f"{name} is not armed", _INSTALL)


def _check_alerts(scope: Scope, config: Config) -> Iterator[Finding]:
    yield from (
        Finding(trouble.problem, trouble.fix) for trouble in self_check.read_troubles(scope)
    )
    if scope.needs_sudo:
        return
    yield from _check_outbox(scope)
    for error in (
        *readiness.obstacles(scope, config.alerts),
        *readiness.channel_warnings(scope, config),
    ):
        yield Finding(error.message, error.hint)
    for error in readiness.notice_warnings(scope, config):
        yield Finding(error.message, error.hint)
    with suppress(JoshUnitsError), Store(scope) as store:  # its own faults are found above
        for name, trouble in notices.failing_notices(store.waiting_notices()):
            yield Finding(trouble.problem, trouble.fix, name)


def _check_outbox(scope: Scope) -> Iterator[Finding]:
    for copy in damaged_copies(scope):
        fix = f"See what is left of them in {copy}, and then delete that file."
        yield Finding("the outbox was damaged, so alerts that waited in it may be lost", fix)
    try:
        pending = read_outbox(scope).undelivered
    except DamagedOutbox as error:
        yield Finding(error.message, error.hint)
        return
    if pending:
        channel, oldest = pending[0]
        problem = f"{counted(len(pending), 'alert')} not delivered, by {channel} since {oldest.at}"
        yield Finding(problem, "`josh-units alert-test` shows why; the next pass tries again.")
