"""Just enough of the shell's grammar to name a job and to see its habits."""

import re
from typing import NamedTuple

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
