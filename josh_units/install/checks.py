"""What `install` refuses and `doctor` reports: old libraries, bad scripts and bad env_files.

Whether each source's user could start its program is for `preflight`.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from josh_units.config.loader import Config
from josh_units.errors import BadInput, JoshUnitsError
from josh_units.host.env_file import SET_BY_SYSTEMD, UnsetVariable, read_env_file
from josh_units.host.manager import Systemd
from josh_units.host.scope import Scope
from josh_units.host.service_table import values_of, words_of
from josh_units.install import database_access, secret_files
from josh_units.model.paths import OPERATORS
from josh_units.model.source import Source, Syntax
from josh_units.shell.grammar import line_at, parse
from josh_units.shell.scripts import BASH, Command, ShellOptions, interpreter_of, shell_for
from josh_units.store.databases import sqlite_version

_SQLITE = (3, 34)  # RHEL 9's, and the oldest that is tested
_SYSTEMD = 252
_SHEBANG_HINT = (
    "begin it with a line such as #!/bin/bash, whose interpreter then runs it unchecked."
)
_MAX_WARNINGS = 20


def objections(scope: Scope, config: Config, *, is_installing: bool) -> list[BadInput]:
    """Return all that `install` refuses. If it `is_installing`, leave out what it corrects."""
    return [
        *mistakes_on_any_host(config),
        *secret_files.exposed_files(scope, config, skip_own_folder=is_installing),
        *database_access.cut_off_runners(scope, config),
    ]


def mistakes_on_any_host(config: Config) -> list[BadInput]:
    """Return those of the objections that do not depend on the host."""
    return [
        *secret_files.secrets_in_units(config),
        *_operators_as_group(config),
        *script_mistakes(config),
    ]


def _operators_as_group(config: Config) -> Iterator[BadInput]:
    for name, source in config.sources.items():
        is_chosen = values_of(source.service, "Group")[-1:] == [OPERATORS]
        if is_chosen and OPERATORS not in words_of(source.service, "SupplementaryGroups"):
            yield BadInput(
                f"{config.places[name]}: service.Group is {OPERATORS}, which jobs are kept out of",
                "Name another. To let it control every source, add it to SupplementaryGroups too.",
            )


def unmet_requirements(scope: Scope) -> Iterator[JoshUnitsError]:
    """Yield an error if SQLite is too old, and one if systemd is."""
    if (sqlite := sqlite_version()) < _SQLITE:
        yield JoshUnitsError(
            f"this Python has SQLite {_dotted(sqlite)}, "
            f"and josh-units needs {_dotted(_SQLITE)} or later",
            "Install josh-units with a Python that has a newer SQLite, or upgrade the host.",
        )
    if (systemd := _systemd_version(scope)) and systemd < _SYSTEMD:
        yield JoshUnitsError(
            f"this host has systemd {systemd}, and josh-units needs {_SYSTEMD} or later",
            "Upgrade the host, to Debian 12 or Ubuntu 24.04 for example.",
        )


def check_requirements(scope: Scope) -> None:
    """Raise an error if SQLite or systemd is too old."""
    for error in unmet_requirements(scope):
        raise error


def _systemd_version(scope: Scope) -> int | None:
    """None if the units are not for this host's systemd, or if that does not say."""
    if not (isinstance(scope.manager, Systemd) and shutil.which("systemctl")):
        return None
    found = re.match(r"systemd (\d+)", scope.manager.systemctl.attempt("--version").stdout)
    return int(found[1]) if found else None


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def script_mistakes(config: Config) -> list[BadInput]:
    """Return an error for each command string that cannot be parsed."""
    return [
        error.within(f"{place}: {key}")
        for place, key, command, style in _commands(config)
        if isinstance(command, str) and (error := _mistake(command, style))
    ]


def _commands(config: Config) -> Iterator[tuple[str, str, Command, ShellOptions | None]]:
    """Yield each with its place, its key and its style, which is None if it gets no checks."""
    for name, source in config.sources.items():
        yield config.places[name], "command", source.command, source.shell_style
        yield config.places[name], "only_if", source.only_if, None
    yield "[alerts]", "command", config.alerts.command, ShellOptions()


def _mistake(script: str, style: ShellOptions | None) -> BadInput | None:
    if style and interpreter_of(script):
        return None
    shell = shell_for(style)[0] if style else BASH
    if complaint := _syntax_error(shell, script):
        hint = f"Mend it. If it is in another language, {_SHEBANG_HINT}" if style else "Mend it."
        return BadInput(f"{shell} cannot parse {complaint}", hint)
    if style and (at := parse(script, is_bash=shell == BASH).unknown_at) is not None:
        return BadInput(
            f"line {line_at(script, at)} has syntax in which josh-units cannot look for failures",
            f"Write it in a more usual way, or {_SHEBANG_HINT}",
        )
    return None


@cache
def _syntax_error(shell: str, script: str) -> str | None:
    """Return the line and the shell's words on it. The shell runs nothing."""
    if re.fullmatch(r"[\w./-]*/[\w ./:=,+%@-]*", script):  # so that many sources cost little
        return None
    # -n does not run the `shopt` that allows these patterns.
    options = ["-O", "extglob"] if shell == BASH and "extglob" in script else []
    given = script.encode(errors="surrogateescape")
    try:
        done = subprocess.run(
            [shell, *options, "-n"], input=given, env={}, capture_output=True, check=False
        )
    except OSError:
        return None  # the check of programs names a shell that is missing
    # A warning counts too: it is of a here-document that swallows the rest of the script. Further
    # lines quote the script, which may hold a secret.
    said = done.stderr.decode(errors="replace").partition("\n")[0]
    return re.sub(r"^\S+: (?:line )?([0-9]+): (?:warning: )?", r"line \1: ", said) or None


class EnvFileFlaw(NamedTuple):
    """A mistake in an env_file, with the sources that it affects."""

    error: BadInput
    sources: list[str]
    fails_runs: bool = False


def env_file_flaws(sources: Iterable[Source]) -> Iterator[EnvFileFlaw]:
    """Yield the mistakes in each file that we can read. A missing one is left to `preflight`."""
    readers: dict[tuple[str, Syntax | None, frozenset[str]], list[Source]] = {}
    for source in sources:
        if source.env_file and os.access(source.env_file, os.R_OK):
            outer = frozenset([*SET_BY_SYSTEMD, *dict(source.environment)])
            readers.setdefault((source.env_file, source.env_syntax, outer), []).append(source)
    for (path, syntax, outer), alike in readers.items():
        names = [source.name for source in alike]
        try:
            reading = read_env_file(path, syntax, dict.fromkeys(outer, ""))
        except BadInput as error:
            yield EnvFileFlaw(error, names, fails_runs=True)
            continue
        yield from (EnvFileFlaw(warning, names) for warning in reading.warnings[:_MAX_WARNINGS])
        if isinstance(reading.error, UnsetVariable):
            names = [source.name for source in alike if not _gets_more_from_its_unit(source)]
        if reading.error and names:
            yield EnvFileFlaw(reading.error, names, fails_runs=True)


def _gets_more_from_its_unit(source: Source) -> bool:
    return any("Environment" in name or "Directory" in name for name, _ in source.service)
