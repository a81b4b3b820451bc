"""The text of every unit. Pure but for reading the templates, and the mounts of watched folders.

systemd reads each kind of setting by other rules, so each has its own function to quote it. What no
rule can carry, such as a newline in a path, is refused when the configuration is read.
"""

import os
import re
import shlex
from collections.abc import Iterable
from functools import cache
from hashlib import sha256
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from josh_units import __version__
from josh_units.host import disks, sandbox, service_table, settings
from josh_units.host.programs import module_command, runner_command
from josh_units.host.scope import Scope
from josh_units.host.service_table import objection
from josh_units.host.settings import HostSettings
from josh_units.install.settings_files import public_part
from josh_units.model import exit_status, paths
from josh_units.model.files import split_pattern
from josh_units.model.source import Installed, Source

_PLAIN_WORD = re.compile(r"[A-Za-z0-9_./:=@+,-]+")
_PACKAGE = Path(__file__).parent.parent
# Inside the package once it is installed, and beside it in a checkout.
_TEMPLATES = [_PACKAGE / "unit_templates", _PACKAGE.parent / "unit_templates"]
_HEADER = (
    f"{paths.UNIT_MARK}; edits are overwritten. Change the configuration, or add a drop-in.\n\n"
)


def text(value: str) -> str:
    """Quote the rest of a line, as for `Description=`, where quotation marks would be kept."""
    return value.replace("%", "%%")


def word(value: str) -> str:
    """Quote one word of a list, as for `ReadWritePaths=`."""
    if _PLAIN_WORD.fullmatch(value):
        return value
    escaped = text(value).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'


def command(argv: Iterable[str]) -> str:
    """Quote an argv for `Exec*=`, where quotation marks do not stop `$` either."""
    return " ".join(word(argument.replace("$", "$$")) for argument in argv)


def revision(installed: Installed) -> str:
    """Return a digest that ties a unit to its settings, through an interrupted install too."""
    public = public_part(installed)._replace(since=0, format=0, minor_format=0)
    return sha256(repr(public).encode()).hexdigest()[:12]


def source_units(scope: Scope, installed: Installed, host: HostSettings) -> dict[str, str]:
    """Return the text of a source's units, by name."""
    source, name = installed.source, installed.source.name
    if source.timer:
        return {}
    of_runner = [paths.UNRECORDED_DIR, *([paths.MOUNT_POINTS_FILE] if source.chosen_paths else [])]
    confinement = sandbox.sandbox_settings(
        source,
        word,
        also_writable=[*of_runner, os.path.dirname(host.database)],
        optional=[*of_runner, *(source.chosen_paths if source.only_if else ())],
    )
    # Anyone can read a unit, and an imported description is a comment of a private crontab.
    description = None if source.preset == "cron" else source.description
    lock_file = scope.in_units(paths.lock_file(host.lock_dir, name))
    values: dict[str, object] = {
        "scope": scope,
        "source": source,
        "calendar": installed.calendar,
        "is_in_cluster": bool(host.database_url_file),
        "description": description or f"josh-units source {name}",
        "settings_file": scope.in_units(settings.source_file(name)),
        "revision_variable": paths.REVISION_VARIABLE,
        "revision": revision(installed),
        "start_script": paths.START_SCRIPT,
        "lock_file": lock_file,
        "runner": module_command("josh_units.runner"),
        "runner_under_flock": runner_command(name, lock_file),
        "service_unit": paths.service_unit(name),
        "on_failure": paths.failure_unit("%N"),
        "log_name": paths.log_name(name),
        "sandbox": confinement,
        # A setting that would steer the runner can only be left from an earlier version.
        "service": [
            (key, value)
            for key, value in source.service
            if key != exit_status.SETTING and not objection(key, value)
        ],
        "lent": service_table.settings_for_runner(service_table.unit_settings(source)),
    }
    units = {
        paths.instance_unit(name): _unit("source.service", is_template=True, **values),
        paths.service_unit(name): _unit("source.service", is_template=False, **values),
    }
    if installed.calendar:
        units[paths.timer_unit(name)] = _unit("source.timer", **values)
    if folders := _folders_for_events(source):
        units[paths.path_unit(name)] = _unit(
            "source.path", folders=folders, files_service=paths.FILES_SERVICE, **values
        )
        fifo = scope.in_units(paths.DISPATCHER_FIFO)
        units[paths.FILES_SERVICE] = _unit(paths.FILES_SERVICE, fifo=fifo)
    if _has_condition_unit(source):
        condition = source.condition
        values["service"] = [pair for pair in condition.service if not objection(*pair)]
        values["lent"] = service_table.settings_for_runner(condition.service)
        values["sandbox"] = sandbox.condition_settings(source, word)
        units[paths.condition_unit(name)] = _unit("condition.service", **values)
    return units


def own_units(scope: Scope, host: HostSettings) -> dict[str, str]:
    """Return the text of the tool's own units, by name."""
    plain = (paths.TARGET, "josh-units-health.timer", paths.BOOT_SERVICE)
    units = {name: _unit(name, scope=scope) for name in (*plain, paths.failure_unit(""))}
    for name, fifo_path, verb, purpose in (
        ("josh-units-health", paths.HEALTH_FIFO, "health-pass", "the josh-units health pass"),
        ("josh-units-trigger", paths.DISPATCHER_FIFO, "dispatch", "the starter of queued runs"),
        ("josh-units-courier", paths.COURIER_FIFO, "courier", "the sender of pings and output"),
    ):
        fifo = scope.in_units(fifo_path)
        units[f"{name}.socket"] = _unit("wake-up.socket", scope=scope, fifo=fifo, purpose=purpose)
        units[f"{name}.service"] = _unit(
            "on-demand.service",
            scope=scope,
            fallback_alert=_fallback_alert_command(scope),
            fifo=fifo,
            verb=verb,
            purpose=purpose,
            name=name,
            is_oneshot=verb != "dispatch",
        )
    if host.database_url_file:
        units[paths.CLUSTER_TIMER] = _unit(paths.CLUSTER_TIMER)
    return units | (_web_units(scope, host) if host.listen else {})


def unit_names(installed: Installed) -> list[str]:
    """Return the names of a source's units, without rendering them."""
    if installed.source.timer:
        return []
    name = installed.source.name
    timer = [paths.timer_unit(name)] if installed.calendar else []
    condition = [paths.condition_unit(name)] if _has_condition_unit(installed.source) else []
    has_path = bool(_folders_for_events(installed.source))
    path = [paths.path_unit(name), paths.FILES_SERVICE] if has_path else []
    return [paths.instance_unit(name), paths.service_unit(name), *timer, *path, *condition]


def links(units: dict[str, str]) -> set[str]:
    """Return the links that `systemctl enable` would make, relative to the unit folder."""
    sections = ((name, text.partition("\n[Install]\nWantedBy=")[2]) for name, text in units.items())
    return {f"{wanted_by.strip()}.wants/{name}" for name, wanted_by in sections if wanted_by}


def to_arm(units: dict[str, str]) -> set[str]:
    """Return the names of those units that must be active, which are all but the services."""
    return {name for name in units if not name.endswith(".service")}


def _folders_for_events(source: Source) -> list[str]:
    """systemd itself would hang on a mount whose server is gone, and gets no events from one."""
    watched = {split_pattern(one)[0] for one in source.watch if source.starts_for_files}
    # With its slash, no line ends in a backslash or a blank.
    return sorted(os.path.join(folder, "") for folder in watched if not disks.may_hang(folder))


def _has_condition_unit(source: Source) -> bool:
    return bool(source.only_if) and source.sandbox


def _web_units(scope: Scope, host: HostSettings) -> dict[str, str]:
    service = _unit(
        paths.WEB_SERVICE,
        scope=scope,
        version=__version__,
        socket=paths.WEB_SOCKET,
        user=paths.WEB_ACCOUNT,
        hardening=sandbox.HARDENING,
        database_folder=os.path.dirname(host.database),
        shares_tmp=_any_in_tmp([host.database, *module_command("josh_units"), __file__]),
    )
    socket = _unit(paths.WEB_SOCKET, listen=host.listen)
    return {paths.WEB_SOCKET: socket, paths.WEB_SERVICE: service}


def _fallback_alert_command(scope: Scope) -> list[str]:
    """Return what tells a user, once in a boot, that our Python cannot start josh-units.

    The host's Python can mostly still run our files, and so use every channel. Mail needs neither.
    """
    marker = shlex.quote(scope.in_units(f"{paths.RUNTIME_DIR}/told-of-its-end"))
    alert = ["env", f"PYTHONPATH={_PACKAGE.parent}", "/usr/bin/python3", "-m", "josh_units"]
    mail = f"Subject: [josh-units] no job runs\n\n{paths.PYTHON_IS_GONE}."
    script = (
        f'if [ "$SERVICE_RESULT" = success ] || "$@" --version; then exec rm -f {marker}; fi; '
        f"[ -e {marker} ] || {{ {shlex.join(alert)} tell-of-its-end || echo {shlex.quote(mail)} | "
        f"/usr/sbin/sendmail -i {shlex.quote(scope.owner)}; }} && touch {marker}"
    )
    return ["/bin/sh", "-c", script, "sh", *module_command("josh_units")]


def _any_in_tmp(used: list[str]) -> bool:
    return any(
        f"{path}/".startswith(f"{folder}/") for path in used for folder in sandbox.TEMPORARY_FOLDERS
    )


def _unit(template: str, **values: object) -> str:
    return _HEADER + _environment().get_template(f"{template}.j2").render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.filters.update(text=text, word=word, command=command)
    environment.globals.update(
        boot_variable=paths.BOOT_VARIABLE,
        scope_variable=paths.SCOPE_VARIABLE,
        target=paths.TARGET,
        account=paths.OPERATORS,
        cli=module_command("josh_units"),
    )
    return environment
