"""Whether the programs and paths that sources need are on this machine, as far as anyone can see.

This takes no rights. Whether a source's own user may use them is for `preflight`, as root.
"""

import os
import re
import stat
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from josh_units.config.loader import Config
from josh_units.errors import BadInput
from josh_units.host.programs import DEFAULT_PATH
from josh_units.model import paths
from josh_units.model.source import Source
from josh_units.shell.scripts import BASH, Command, interpreter_of, program_of
from josh_units.text.wording import did_you_mean, printable

# A plain word that is followed by no `(`, which would make it the name of a new function.
_FIRST_WORD = re.compile(r"\s*([\w/][\w./+-]*)(?:[ \t]+[^\s(]|[ \t]*$)", re.MULTILINE)


class Absence(NamedTuple):
    """A program or a path that was not found."""

    path: str
    error: BadInput
    is_certain: bool = True  # False if it may be in a place that we cannot see
    is_program: bool = False


def of_source(source: Source) -> Iterator[Absence]:
    """Yield each of the source's programs, folders and files that is not found."""
    search_path = dict(source.environment).get("PATH", DEFAULT_PATH)
    may_change_path = bool(source.env_file) or source.is_redacted  # which hides its PATH
    for command in (source.command or (source.program,), source.only_if):
        yield from _of_command(command, search_path, may_change_path=may_change_path)
    folder = source.working_directory != paths.work_dir(source.name) and source.working_directory
    for key, path in (("working_directory", folder), ("env_file", source.env_file)):
        if path and os.path.isabs(path) and (absence := _of_path(key, path)):
            yield absence


def _of_command(
    command: Command, search_path: str = DEFAULT_PATH, *, may_change_path: bool = False
) -> Iterator[Absence]:
    """Yield the command's program if it is not found, and as a guess the first of a script."""
    program = program_of(command) if command else ""
    if program and not program.startswith("~") and (found := _of_program(program, search_path)):
        may_be_elsewhere = may_change_path and "/" not in program
        yield found._replace(is_certain=found.is_certain and not may_be_elsewhere, is_program=True)
    if isinstance(command, str) and not interpreter_of(command):
        word = first[1] if (first := _FIRST_WORD.match(command)) else ""
        is_program = word.startswith("/") or (word and "/" not in word and word not in _builtins())
        if is_program and (found := _of_program(word, search_path)):
            yield found._replace(is_certain=False)


def of_config(config: Config) -> Iterator[tuple[str, Absence]]:
    """Yield all that the sources and the alerts' command lack, each with its place."""
    for name, source in config.sources.items():
        yield from ((config.places[name], one) for one in of_source(source))
    yield from (("[alerts]", one) for one in _of_command(config.alerts.command))


@cache
def _builtins() -> frozenset[str]:
    """Return the words that bash runs itself."""
    with suppress(OSError):
        asked = [BASH, "-c", "compgen -b -k"]
        done = subprocess.run(asked, env={}, capture_output=True, text=True, check=False)
        return frozenset(done.stdout.split())
    return frozenset()


def _of_path(what: str, path: str) -> Absence | None:
    try:
        os.stat(path)
    except PermissionError:
        problem = f"{what} {printable(path)} is in a folder that you may not look into"
        return Absence(path, BadInput(problem, "A dry run with sudo checks it."), is_certain=False)
    except OSError:
        folder, name = os.path.split(path)
        hint = _guess(name, folder) or "Create it, or correct the path."
        return Absence(path, BadInput(f"{what} {printable(path)} does not exist here", hint))
    return None


def _of_program(program: str, search_path: str) -> Absence | None:
    if "/" in program:
        if (absence := _of_path("the program", program)) or _is_executable(program):
            return absence
        problem = f"the program {printable(program)} is not an executable file"
        return Absence(program, BadInput(problem, "Check the path, or run `chmod +x` on it."))
    folders = search_path.split(":")
    if any(_is_executable(os.path.join(folder, program)) for folder in folders):
        return None
    problem = f"the program {printable(program)} was not found in {printable(search_path)}"
    hint = _guess(program, *folders) or "Install it, or give its path."
    return Absence(program, BadInput(problem, hint), not any(map(_is_closed, folders)))


def _is_executable(path: str) -> bool:
    """Whether someone may run it, who need not be the caller."""
    try:
        mode = os.stat(path).st_mode
    except OSError:
        return False
    return stat.S_ISREG(mode) and bool(mode & 0o111)


def _is_closed(folder: str) -> bool:
    try:
        os.stat(os.path.join(folder, "."))
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


@cache
def _guess(name: str, *folders: str) -> str:
    """Suggest an entry of the folders. It must be a long name, as most short ones are programs."""
    entries: list[str] = []
    for folder in folders if len(name) > 4 else ():
        with suppress(OSError):
            entries += (one for one in os.listdir(folder) if abs(len(one) - len(name)) < 2)
    return did_you_mean(name, set(entries) - {name})
