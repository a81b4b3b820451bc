"""The command line that runs a command, whether it is an argv, a string or a line from cron."""

import os
import re
import shlex
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

BASH, SH = "/bin/bash", "/bin/sh"

Command = str | tuple[str, ...]

_FUNCTIONS = os.path.join(os.path.dirname(__file__), "checks.sh")
_CRONS_SHELLS = ("sh", "dash", "bash")
_SHELLS_WITH_EVAL = (*_CRONS_SHELLS, "ash", "ksh", "mksh", "zsh")
MAX_ARGUMENT_BYTES = 128 * 1024 - 1  # Linux's limit for an argument or a variable, less its NUL
_CHARACTERS_PER_VARIABLE = 32_000  # of up to four bytes each


class ShellOptions(NamedTuple):
    """How a command's failures are found."""

    keeps_crons_flow: bool = False
    pipefail: bool | None = None
    ok_codes: tuple[int, ...] = ()


class Launch(NamedTuple):
    """The argv that runs a command, and the script file that it may need."""

    argv: list[str]
    file_text: str | None = None  # to be written to the script's file, which argv then names


def interpreter_of(script: str) -> list[str]:
    """Return the words of the script's `#!` line, or none if it has no such line."""
    first_line = script.lstrip().partition("\n")[0]
    return first_line[2:].split() if first_line.startswith("#!") else []


def program_of(command: Command) -> str:
    """Return the program that a command starts: its first word, its `#!` program or bash."""
    return (interpreter_of(command) or [BASH])[0] if isinstance(command, str) else command[0]


def shell_text(command: Command) -> str | None:
    """Return the text that a shell reads: a string, or what an argv gives to `sh -c`."""
    if isinstance(command, str):
        return None if interpreter_of(command) else command
    is_shell = command[1:2] == ("-c",) and os.path.basename(command[0]) in _CRONS_SHELLS
    return command[2] if is_shell and len(command) > 2 else None


def launch(command: Command, style: ShellOptions, script_file: str, notes_file: str) -> Launch:
    """Say how to run the command. Arguments for it go at the end of the argv.

    The argv may hold the script, so pass it through `hide_script`.
    """
    if not isinstance(command, str):
        if style.keeps_crons_flow and (text := shell_text(command)):
            return Launch(
                [*command[:2], _noting(text, command[0], style, notes_file), *command[3:]]
            )
        return Launch(list(command))
    if interpreter := interpreter_of(command):
        is_shell = re.fullmatch(r"\S*/(env )?(ba)?sh", " ".join(interpreter))
        if is_shell and style.pipefail:
            interpreter = [BASH, "-o", "pipefail"]
        return Launch([*interpreter, script_file], _without_indent(command))
    shell = shell_for(style)
    if style.keeps_crons_flow:
        return Launch([*shell, "-c", _noting(command, shell[0], style, notes_file), "sh"])
    return Launch([*shell, "-c", _strict(command, style, notes_file), "sh"])


def shell_for(style: ShellOptions) -> list[str]:
    """Return the shell, with its options, for a string that has no `#!` line."""
    if style.keeps_crons_flow:
        return [BASH, "-o", "pipefail"] if style.pipefail else [SH]
    return [BASH, "--norc", *([] if style.pipefail is False else ["-o", "pipefail"])]


def hide_script(argv: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Take the script out of `SHELL -c SCRIPT`, since every user can read a process's arguments.

    Returns the argv to run and the variables to add to its environment, which is private. The
    shell unsets them first. Any other argv is returned as it is.
    """
    at = _index_of_script(argv)
    if at is None or _is_program_call(argv[at]):
        return list(argv), {}
    text, size = argv[at], _CHARACTERS_PER_VARIABLE
    if "ERR" in text and "<<" not in text:
        text += "\nexit"  # or the script's ERR trap runs once more, for the `eval`
    pieces = {f"JOSH_SCRIPT_{n // size}": text[n : n + size] for n in range(0, len(text), size)}
    loader = f'eval "unset {" ".join(pieces)}; ${"$".join(pieces)}"'
    return [*argv[:at], loader, *argv[at + 1 :]], pieces


def _is_program_call(script: str) -> bool:
    """Whether it is just a program and its arguments, which `ps` shows in any case."""
    needs_shell = r"[;&|()<>`#\n]|^(\w+\+?=|(!|\.|source|eval|time)\s)"
    return not re.search(needs_shell, script.strip())


def _index_of_script(argv: Sequence[str]) -> int | None:
    if os.path.basename(argv[0]) not in _SHELLS_WITH_EVAL:
        return None
    has_script = False
    for at, (before, word) in enumerate(pairwise(argv), 1):
        if word.startswith(("-", "+")):
            has_script |= bool(re.fullmatch("-[a-zA-Z]*c[a-zA-Z]*", word))
        elif not re.fullmatch("[-+][a-zA-Z]*[oO]", before):  # as in -o pipefail
            return at if has_script else None
    return None


def _strict(script: str, style: ShellOptions, notes_file: str) -> str:
    if not re.search("[;&|(`\n]", script.strip()) and not re.match(r"\s*(\.|source)\s", script):
        return script  # one command, whose status says it all
    codes = " ".join(map(str, style.ok_codes))
    checked = _with_checks(script, style, is_bash=True)
    return f"{_preamble(notes_file)} _josh_strict {codes}; {checked}"


def _noting(script: str, shell: str, style: ShellOptions, notes_file: str) -> str:
    if not re.search("[&|]", script):
        return script
    checked = _with_checks(script, style, is_bash=os.path.realpath(shell).endswith("bash"))
    return script if checked == script else f"{_preamble(notes_file)} {checked}"


def _with_checks(script: str, style: ShellOptions, *, is_bash: bool) -> str:
    from josh_units.shell.checks import Checks, with_checks  # here, since most fires need none

    stops, of_pipes = not style.keeps_crons_flow, style.pipefail is not False
    return with_checks(script, Checks(is_bash, stops, of_pipes, not style.pipefail, style.ok_codes))


def _preamble(notes_file: str) -> str:
    return f"_josh_notes={shlex.quote(notes_file)}; . {shlex.quote(_FUNCTIONS)};"


def _without_indent(script: str) -> str:
    """Take the indent of the `#!` line off every line, as a TOML string often has one."""
    indent = script.removesuffix(script.lstrip()).rpartition("\n")[2]
    return re.sub(f"(?m)^{re.escape(indent)}", "", script.lstrip())
