"""Reading the failures that `checks.sh` reports from a script, and putting them into words."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_NOTE = r"(stop|part|pipe|background|substitution) ([0-9]{1,3}) ([0-9]{1,9}) ([^\t]*)\t?(.*)"
_LONGEST_NOTE = 4096  # what a pipe keeps whole
_LONGEST_NAME = 60
# What bash gives as the file of a function that the script itself defines.
_NO_FILES = ("", "environment", "main", "sh")

# For each kind: where it happened, and how a script says that it is no failure.
_WORDS = {
    "stop": ("", "`{} || true`, or ask with `if`"),
    "part": (", in a pipe,", "`{{ {} || true; }}`"),
    "pipe": (", in a pipe,", "`{{ {} || true; }}`"),
    "background": (", in the background,", "`{{ {} || true; }} &`"),
    "substitution": (", in a substitution,", "`{} || true` inside it"),
}


class Failure(NamedTuple):
    """A command of a script that has exited with a bad status."""

    kind: str
    code: int
    line: int
    command: str
    file: str = ""  # if it is in one that the script has sourced

    @property
    def fails_run(self) -> bool:
        """Whether the shell passes over it. The others only explain a script's exit code."""
        return self.kind not in ("stop", "part")


class FailureLog:
    """Keeps the first failure of each kind and code, so that a loop cannot make it grow."""

    def __init__(self) -> None:
        self._unread = b""
        self._first: dict[tuple[str, int], Failure] = {}

    def take(self, data: bytes) -> None:
        """Read more of the lines that `checks.sh` has written."""
        *lines, rest = (self._unread + data).split(b"\n")
        self._unread = rest[-_LONGEST_NOTE:]
        for line in lines:
            if found := re.fullmatch(_NOTE, line[:_LONGEST_NOTE].decode(errors="replace")):
                kind, code, number, command, file = found.groups()
                file = "" if file in _NO_FILES else file
                failure = Failure(kind, int(code), int(number), command, file)
                self._first.setdefault((kind, failure.code), failure)

    def failures(self) -> tuple[Failure, ...]:
        """Return the kept failures, in the order in which they came."""
        return tuple(self._first.values())


class Explanation(NamedTuple):
    """A failure in words, with the exit code to record."""

    code: int
    problem: str
    hint: str = ""  # what to write if it was meant


def explain(failure: Failure, noted: Sequence[Failure], script: str) -> Explanation:
    """Name the line and the program of a failure, but no argument, which may be a secret."""
    from josh_units.shell.grammar import commands_in, line_at, parse  # most runs need none

    # A failure is noted again by each subshell that it ends. The first note is nearest to it.
    origin = next(
        note for note in noted if note.code == failure.code and _may_lead_to(note, failure)
    )
    called = next(commands_in(parse(origin.command, is_bash=True).body), None)
    name = called.program if called else ""
    # After a function, bash names its `return`, and in a trap what ran before the trap.
    if name in ("return", "exit", "eval") or not re.fullmatch(
        r"[^\W_][\w.+-]*|[.\[$][\w\[{}]*", name
    ):
        name = ""
    name = name[:_LONGEST_NAME]
    ending = f"exited with status {failure.code}"
    place = f" at line {origin.line}" + (f" of {origin.file}" if origin.file else "")
    statements = parse(script, is_bash=True).body.statements
    if statements and failure.kind == "stop" and not origin.file:
        last = statements[-1].pipelines[-1].commands[-1]
        lines = range(line_at(script, last.start), line_at(script, last.end) + 1)
        if called and called.words == last.words and origin.line in lines:  # it fails in any shell
            return Explanation(failure.code, ending + (place if "\n" in script.strip() else ""))
    where, remedy = _WORDS[origin.kind if origin.kind == "part" else failure.kind]
    remedy = "`. FILE && :`" if origin.file else remedy.format(f"{name} ...".lstrip())
    problem = f"{name or 'a command'}{where} {ending}{place}"
    return Explanation(failure.code, problem, f"if that is meant, write {remedy}")


def _may_lead_to(earlier: Failure, failure: Failure) -> bool:
    return earlier == failure or not earlier.fails_run
