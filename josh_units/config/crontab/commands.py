"""What can be seen in a job's command: cron's `%`, the shell's words, and habits.

A habit is something that a command does for cron's sake, and that means something else under
systemd. It takes only a little of the shell's grammar to see those, and to name a job.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from josh_units.config.crontab.notes import Remark
from josh_units.shell.checks import is_question
from josh_units.shell.grammar import Statement, parse

_COMMAND = re.compile(r"(?:[^\\%]|\\.?)*")

# Cron runs no longer command, so no more is worth a look.
MAX_READ = 1000

_TOKEN = re.compile(
    r"""
      (?P<comment> \#.* )
    | (?P<redirection> (?: [0-9]?[<>]{1,2}&? | &>>? ) \s* [^\s;&|()]* )
    | (?P<operator> && | \|\| | \|& | [;&|()`] )
    | (?P<word> (?: '[^']*+' | "(?:[^"\\]|\\.)*" | \\. | [^\s;&|()<>`] )+ )
    """,
    re.VERBOSE,
)

_SYSTEMD_MARK = "/run/systemd/system"
_SYSTEMD_TEST = re.compile(
    rf"(?P<negations>(?:! (?:test |\[\[? )?)*)-[de] {_SYSTEMD_MARK}/?(?= )[^;&|]*+"
    r"(?P<operator>&&|\|\||; then) (?P<rest>.*)"
)
_DETACHERS = {"setsid", "screen", "tmux", "daemonize"}
_PREPARATIONS = ("", ".", "source", "export", "set", "umask", "ulimit", "sleep", "echo", "date")
_DOES_NOTHING = re.compile(r"(\{ )?(exit( [0-9]+)?|true|:)( ;|$)")


def split_input(text: str, *, is_cronies: bool = False) -> tuple[str, str | None]:
    """The command as the shell gets it, and its input if there is a bare `%`.

    Debian's cron makes one backslash of two, and cronie leaves them.
    """
    found = _COMMAND.match(text)
    end = found.end() if found else 0
    escapes = {r"\%": "%"} if is_cronies else {r"\%": "%", "\\\\": "\\"}
    command = re.sub(r"\\.", lambda pair: escapes.get(pair[0], pair[0]), text[:end])
    if end < len(text):
        return command, _input(text[end + 1 :])
    trimmed = command.rstrip(" \t")
    return (command if trimmed.endswith("\\") else trimmed), None


def _input(text: str) -> str:
    r"""Unlike in the command, `\\` stays two, and its second backslash still escapes a `%`."""
    lines = re.sub(r"\\?%", lambda match: "\n" if match[0] == "%" else "%", text)
    # Cron adds a newline after the last character that is no backslash, unless that is one.
    return lines + "\n" if lines.rstrip("\\")[-1:] not in ("", "\n") else lines


class Token(NamedTuple):
    text: str
    start: int
    is_operator: bool


def tokens(command: str) -> list[Token]:
    """Words, less their quotes, and operators. Comments and redirections are left out."""
    return [
        Token(re.sub(r"""["'\\]""", "", match[0]), match.start(), bool(match["operator"]))
        for match in _TOKEN.finditer(command[:MAX_READ])
        if match["operator"] or match["word"]
    ]


def has_bash_redirection(command: str) -> bool:
    matches = _TOKEN.finditer(command[:MAX_READ])
    return any((match["redirection"] or "").startswith("&>") for match in matches)


def simple_commands(command: str) -> list[list[str]]:
    commands: list[list[str]] = [[]]
    for token in tokens(command):
        if token.is_operator:
            commands.append([])
        else:
            commands[-1].append(token.text)
    return list(filter(None, commands))


def without_trailing_ampersand(command: str) -> tuple[str, list[Remark]]:
    """Put a job in the foreground that is wholly in the background, and say so."""
    pieces = tokens(command)
    if len(command) > MAX_READ or not pieces or _ampersands(pieces) != pieces[-1:]:
        return command, []
    before, after = command[: pieces[-1].start], command[pieces[-1].start + 1 :]
    remark = Remark("background", "the trailing & is dropped, since the run waits for the job")
    return before.rstrip(" \t") + after, [remark]


def _ampersands(tokens: list[Token]) -> list[Token]:
    return [token for token in tokens if token.is_operator and token.text == "&"]


def remarks_on_flow(command: str) -> Iterator[Remark]:
    """Point out what the run will wait for, and what its status will not show."""
    pieces = tokens(command)
    words = {_basename(token.text) for token in pieces}
    if words & _DETACHERS or (_ampersands(pieces) and "wait" not in words):
        yield Remark(
            "background",
            "the run waits for what it leaves in the background, and fails if that is still there "
            "at the next tick; to keep a server running, give it a systemd service of its own",
        )
    statements = parse(command[:MAX_READ], is_bash=True).body.statements
    if any(map(_handles_failure, statements)) and not re.search(
        r"\b(exit [1-9$]|false\b)", command
    ):
        yield Remark(
            "hidden-failure",
            "after || a failure of the job shows as ok; remove that part, since a failure now "
            "raises an alert, or write job || { handler; exit 1; }",
        )
    elif (
        any(_is_work(one) and one.ampersand_at is None for one in statements[:-1])
        and "$?" not in command
    ):
        yield Remark(
            "hidden-failure",
            "only the last command decides the run, so a failure before a ; shows as ok; "
            "write && in its place",
        )


def _handles_failure(statement: Statement) -> bool:
    return any(one.operator == "||" and not is_question(one) for one in statement.pipelines)


def _is_work(statement: Statement) -> bool:
    last = statement.pipelines[-1]
    return not is_question(last) and last.commands[-1].program not in _PREPARATIONS


def remarks_on(command: str) -> Iterator[Remark]:
    words = [token.text for token in tokens(command)]
    if _idles_under_systemd(" ".join(words)):
        yield Remark(
            "idle-under-systemd",
            f"imported paused, since it does nothing when {_SYSTEMD_MARK} exists: it would "
            "succeed while idle, or without that test double its package's own timer",
        )
    elif _SYSTEMD_MARK in command:
        yield Remark("systemd-test", f"it looks at {_SYSTEMD_MARK}; check that it does any work")
    if "flock" in map(_basename, words):
        yield Remark(
            "flock",
            "it keeps its own flock, though runs no longer overlap, and a flock that gives up "
            "counts as a failed run; remove it unless another job shares that lock",
        )
    yield from remarks_on_typography(command)


def remarks_on_redirection(command: str, shell_path: str) -> Iterator[Remark]:
    if _basename(shell_path) in ("sh", "dash") and has_bash_redirection(command):
        yield Remark(
            "redirection",
            "under Debian's /bin/sh, &> and &>> put the job in the background and redirect "
            "nothing, as under cron; write >FILE 2>&1 or >>FILE 2>&1",
        )


def remarks_on_typography(text: str) -> Iterator[Remark]:
    """Point out pasted quotes, spaces and dashes. They are kept, since they may be meant."""
    for pattern, what in (
        ("(^|[ =])[\u2018-\u201f]", "curly quotes, which do not quote"),
        ("[\u00a0\u2007\u202f]", "a no-break space, which does not separate words"),
        (" [\u2010-\u2015\u2212]+[A-Za-z]", "a typographic dash, which starts no option"),
    ):
        if re.search(pattern, text):
            yield Remark("typography", f"it has {what}; retype it if it was pasted")


def _idles_under_systemd(spaced_words: str) -> bool:
    if not (test := _SYSTEMD_TEST.search(spaced_words)):
        return False
    is_true = test["negations"].count("!") % 2 == 0
    if is_true == (test["operator"] != "||"):  # what follows the test is run
        return _DOES_NOTHING.match(test["rest"]) is not None
    return test["operator"] == "||" or not re.search("; (else|elif) ", f"; {test['rest']}")


def _basename(word: str) -> str:
    return word.rpartition("/")[2]
