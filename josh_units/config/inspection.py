"""Asking an application's interpreter about its classes, as its source's user and in its sandbox.

The sandbox is a transient unit. Only root can start one, and only where systemd runs. Elsewhere the
interpreter is a child of this process.
"""

import json
import os
import re
import shlex
import signal
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from josh_units.errors import BadInput
from josh_units.guest import DRIVER
from josh_units.guest.masking import Mask
from josh_units.guest.secrets import named_secrets
from josh_units.host import clock, sandbox
from josh_units.host.accounts import Identity, find_group, job_identity, user_of
from josh_units.host.env_file import Reading, read_env_file
from josh_units.host.programs import DEFAULT_PATH
from josh_units.host.scope import Scope
from josh_units.host.service_table import (
    Setting,
    drop_ins,
    objection,
    sandbox_capabilities,
    words_of,
)
from josh_units.model import paths
from josh_units.model.source import Source
from josh_units.text.times import duration_text
from josh_units.text.wording import printable

_PRINTED_BYTES = 1 << 20
_LONGEST_QUOTE = 400
# The settings of a `service` table that change the sandbox. Others may run or create something.
_OF_SANDBOX = re.compile(
    r"(Protect|Private|Restrict|SystemCall|Device|IPAddress)\w+|\w+Paths|TemporaryFileSystem"
    r"|NoNewPrivileges|LockPersonality|Group|SupplementaryGroups"
)
_WRITABLE_UNDER = {
    "StateDirectory": "/var/lib",
    "CacheDirectory": "/var/cache",
    "LogsDirectory": "/var/log",
}


class _Files(NamedTuple):
    """The standard streams of the shell that starts the interpreter."""

    script: Path
    answers: Path
    printed: Path


def is_sandboxed(scope: Scope, source: Source) -> bool:
    """Whether the source's classes are imported inside its sandbox."""
    return source.sandbox and scope.can_switch_user and scope.manager.is_running


def with_drop_ins(source: Source) -> Source:
    """Return the source with those of its table's and drop-ins' settings that an import gets."""
    given = [*source.service, *drop_ins(paths.instance_unit(source.name))]
    kept = tuple(
        (name, value)
        for name, value in given
        if _OF_SANDBOX.fullmatch(name) or name in _WRITABLE_UNDER
        if "%" not in value and not objection(name, value)  # systemd-run expands no specifier
    )
    return source._replace(service=kept)


def inspect(
    scope: Scope, source: Source, orders: list[tuple[str, str]], timeout: int | None
) -> list[dict[str, Any]]:
    """Return one answer for each order, which is ("class", path) or ("registry", path)."""
    inherited = _login_environment(source.user) if scope.can_switch_user else dict(os.environ)
    fixed, reading = scope.environment_of(source), Reading({}, [])
    if source.env_file:
        reading = read_env_file(source.env_file, source.env_syntax, inherited | fixed)
    environment = inherited | reading.values | fixed | {"PYTHONDONTWRITEBYTECODE": "1"}
    mask = Mask(reading.values | named_secrets(dict(source.environment)))
    found, printed = _run(scope, source, _script(scope, source, orders), environment, timeout)
    status = found.pop() if found and isinstance(found[-1], int) else None
    failures = [answer for answer in found if "error" in answer]
    if reading.error and (failures or len(found) < len(orders)):
        raise reading.error  # the likely cause
    for answer in failures:
        answer["error"] = mask.clean(answer["error"])[:_LONGEST_QUOTE] + answer["where"]
    if len(found) == len(orders):
        return found
    last_line = mask.clean(printed)[-_LONGEST_QUOTE:].strip().rpartition("\n")[2]
    target, said = orders[len(found)][1], f": {printable(last_line)}" if last_line else ""
    if status is None:
        raise BadInput(
            f"{target} timed out after {duration_text(timeout or 0)}{said}",
            "Keep slow work out of imports, or raise discovery_timeout.",
        )
    raise BadInput(
        f"{source.program} exited with status {status} at {target}{said}",
        f"Check `python` and working_directory, and that {source.user} can read {DRIVER}.",
    )


def as_user(identity: Identity) -> dict[str, Any]:
    """Return the arguments that make `subprocess` start a process with that identity."""
    return {"user": identity.uid, "group": identity.gid, "extra_groups": identity.groups}


def _login_environment(name: str) -> dict[str, str]:
    home = user_of(name).pw_dir
    return {"PATH": DEFAULT_PATH, "LANG": "C.UTF-8", "HOME": home, "USER": name, "LOGNAME": name}


def _script(scope: Scope, source: Source, orders: list[tuple[str, str]]) -> str:
    """Return the shell script that prints the driver's answers, and then its exit status."""
    enter = f"cd {shlex.quote(scope.directory_of(source))}"
    if not source.working_directory:  # its own folder may not exist yet
        enter += " 2>/dev/null || cd /"
    driver = shlex.join([source.program, DRIVER, "inspect"])
    return (
        f"{enter} && {driver} 3<<'END' 4>&1 </dev/null >&2\n{json.dumps(orders)}\nEND\n"
        'printf "\\n%s\\n" "$?"\n'
    )


def _run(
    scope: Scope, source: Source, script: str, environment: dict[str, str], timeout: int | None
) -> tuple[list[Any], str]:
    """Run the script. Return the lines of JSON that it wrote, and the end of what it printed."""
    is_in_unit = is_sandboxed(scope, source)
    # systemd must find the files, and this process may have a /tmp of its own.
    with TemporaryDirectory(prefix="josh-units-", dir="/run" if is_in_unit else None) as folder:
        files = _Files(*(Path(folder, name) for name in _Files._fields))
        for file in files:
            file.touch()
        if is_in_unit:
            # Anyone can read a unit's `Environment=`, so the script sets the variables.
            files.script.write_bytes(os.fsencode("".join(_exports(environment)) + script))
            _run_in_unit(scope, source, files, timeout)
        else:
            files.script.write_bytes(os.fsencode(script))
            _run_as_child(scope, source, files, environment, timeout)
        found = []
        for line in files.answers.read_bytes().splitlines():
            with suppress(ValueError):  # an empty line, or one that was cut short
                found.append(json.loads(line))
        with files.printed.open("rb") as printed:
            printed.seek(max(printed.seek(0, os.SEEK_END) - _PRINTED_BYTES, 0))
            return found, printed.read().decode(errors="replace")


def _exports(environment: dict[str, str]) -> Iterator[str]:
    for name, value in environment.items():
        # `command` keeps the shell going past a name that it cannot set.
        yield f"command export {shlex.quote(f'{name}={value}')} 2>/dev/null\n"


def _run_as_child(
    scope: Scope, source: Source, files: _Files, environment: dict[str, str], timeout: int | None
) -> None:
    switch = as_user(_identity(source)) if scope.can_switch_user else {}
    with (
        files.script.open("rb") as script,
        files.answers.open("wb") as answers,
        files.printed.open("wb") as printed,
    ):
        process = subprocess.Popen(
            ["/bin/sh"],
            stdin=script,
            stdout=answers,
            stderr=printed,
            cwd="/",
            env=environment,
            start_new_session=True,
            **switch,
        )
    try:
        with suppress(subprocess.TimeoutExpired):
            process.wait(timeout)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _run_in_unit(scope: Scope, source: Source, files: _Files, timeout: int | None) -> None:
    """Run a oneshot unit on files, since `--wait` and `--pipe` would need D-Bus."""
    systemctl, unit = scope.manager.systemctl, f"josh-units-import-{os.urandom(6).hex()}.service"
    settings = [
        ("Type", "oneshot"),
        ("DefaultDependencies", "no"),  # or an install early in a boot would wait for its end
        ("Description", "An import of classes by josh-units"),
        ("StandardInput", f"file:{files.script}"),
        ("StandardOutput", f"file:{files.answers}"),
        ("StandardError", f"file:{files.printed}"),
        ("TimeoutStartSec", str(timeout or "infinity")),
        ("KillSignal", "SIGKILL"),
        *_unit_settings(source),
    ]
    options = [f"--property={name}={value}" for name, value in settings]
    # Not `User=`, which would give it all the groups of its user, the operators' too.
    uid, gid, groups = _identity(source)
    become = ["setpriv", "--inh-caps=-all", f"--reuid={uid}", f"--regid={gid}"]
    become.append(f"--groups={','.join(map(str, groups))}")
    give_up_at = clock.monotonic() + (timeout or float("inf"))
    try:
        done = systemctl.run("systemd-run", "--collect", "-u", unit, *options, *become, "/bin/sh")
    except KeyboardInterrupt:
        systemctl.attempt("stop", unit)
        raise
    if done.returncode and clock.monotonic() < give_up_at:
        said = [line for line in done.stderr.splitlines() if not line.startswith("Running as")]
        complaint = "".join(said[:1]).rstrip(".")
        raise BadInput(
            f"systemd could not import it in its sandbox: {printable(complaint)}",
            f"See `journalctl -u {unit}`. Check its service table, or set sandbox = false.",
        )


def _unit_settings(source: Source) -> list[Setting]:
    """Return the source's sandbox, which must start before `install` has made anything."""
    made_by_systemd = [
        f"{parent}/{word.partition(':')[0]}"
        for name, parent in _WRITABLE_UNDER.items()
        for word in words_of(source.service, name)
    ]
    optional = [paths.work_dir(source.name), *source.chosen_paths, *made_by_systemd]
    # systemd would make a missing folder in order to hide it, even for a dry run.
    absent = [f"{folder}:ro" for folder in sandbox.SOURCES_FOLDERS if not os.path.isdir(folder)]
    whole = sandbox.sandbox_settings(
        source, _quote, also_writable=made_by_systemd, optional=optional
    )
    settings = [(name, value) for name, value in whole if value not in absent]
    handled = {"Group", "SupplementaryGroups", *_WRITABLE_UNDER}
    settings += [(name, value) for name, value in source.service if name not in handled]
    # For `setpriv`. A user other than root loses these capabilities as it is switched to.
    capabilities = f"CAP_SETUID CAP_SETGID {sandbox_capabilities(source.user)}"
    settings.append(("CapabilityBoundingSet", capabilities))
    if words_of(settings, "SystemCallFilter"):
        settings.append(("SystemCallFilter", "@setuid capset"))
    return settings


def _identity(source: Source) -> Identity:
    """Return the job's identity, without its own group if no install has made that yet."""
    own_group = source.own_group if source.own_group and find_group(source.own_group) else None
    return job_identity(source.user, own_group, source.service)


def _quote(path: str) -> str:
    return '"' + path.replace("\\", "\\\\").replace('"', '\\"') + '"'
