"""A crontab's text to its variables and entries. What they mean is decided elsewhere."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from josh_units.errors import BadInput
from josh_units.guest.secrets import secrets_in_text

MAX_LINES = 100_000
MAX_LINE_LENGTH = 65_536

# Cron knows only the space and the tab. The others come with text pasted from a page.
BLANKS = " \t\u00a0\u2002\u2003\u2007\u2009\u202f\u3000"
_INVISIBLE = "\u200b\u2060\ufeff"

_ASSIGNMENT = re.compile(r"""("[^"=]*"|'[^'=]*'|(?!["'])[^\s=]*+)\s*+=\s*+(.*)""")
_FIELD = f"[^{BLANKS}]++"
_ENTRY = re.compile(f"(-?@{_FIELD}|{_FIELD}(?:[{BLANKS}]++{_FIELD}){{4}})([{BLANKS}]*+)(.*)")

_MAX_DESCRIPTION_LENGTH = 200
_RULER = re.compile(r"^[#=*_~-]{2,}+( |$)| [#=*_~-]{2,}+$")

_NOT_ABOUT_THE_JOB = re.compile(
    r"""
      (?: [0-9*][0-9*,/-]*\ ){2} (?: [0-9*a-z,/-]+\ ){2} ( [0-9*]|(mon|tue|wed|thu|fri|sat|sun)\b )
    | @[a-z]+\           # that, and this: a job that was commented out
    | \w+=               # a variable that was
    | (?: m|min|minute )\ (?: h|hr|hour )\ (?: dom|day|mday )  # the heading of the columns
    | \|                 # a diagram of them
    | \(Cron\ version    # the last line that crontab(1) puts at the top
    """,
    re.VERBOSE | re.IGNORECASE,
)


@dataclass(frozen=True)
class Variable:
    """A line that sets a variable."""

    number: int
    name: str
    value: str
    is_bare: bool  # nothing at all after the =


@dataclass(frozen=True)
class Entry:
    """A line that schedules a command."""

    number: int
    schedule: str
    rest: str  # the command, after the user in the system form
    description: str | None
    is_pasted: bool  # with characters in its schedule that cron would not know
    delay: int = 0  # in minutes; only an anacrontab has one


@dataclass(frozen=True)
class Unreadable:
    """A line that is neither a variable nor an entry."""

    number: int
    cause: str


Line = Variable | Entry | Unreadable


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line without its indent. Raises `BadInput` if the text passes a limit."""
    if text.count("\n") > MAX_LINES:
        raise BadInput(f"it has more than {MAX_LINES:,} lines", "Split it into several files.")
    if "\0" in text:
        number = text.count("\n", 0, text.index("\0")) + 1
        raise BadInput(f"line {number} holds a NUL", "A crontab is plain text.")
    for number, whole in enumerate(text.split("\n"), 1):
        if len(whole) > MAX_LINE_LENGTH:
            message = f"line {number} is longer than {MAX_LINE_LENGTH:,} characters"
            raise BadInput(message, "Move the text into a script.")
        yield number, whole.lstrip(BLANKS + _INVISIBLE)


def read_lines(text: str) -> Iterator[Line]:
    """Yield a crontab's lines. The comments above an entry become its description."""
    comments: list[str] = []
    for number, line in numbered_lines(text):
        if line.startswith("#"):
            comments.append(line)
            continue
        if line.strip():
            yield _variable(number, line) or _entry(number, line, comments)
        comments = []


def split_user(rest: str) -> tuple[str, str]:
    """Split what follows the schedule into the user and the command."""
    user, *command = re.split(f"[{BLANKS}]+", rest, maxsplit=1)
    return user, "".join(command)


def _variable(number: int, line: str) -> Variable | Unreadable | None:
    if not (match := _ASSIGNMENT.fullmatch(line)):
        return None
    name, value = _unquoted(match[1]), match[2].rstrip(" \t")
    if value.startswith(("'", '"')):
        if value.find(value[0], 1) != len(value) - 1:
            cause = "a quoted value must end at its closing quote, with not even a comment after it"
            return Unreadable(number, cause)
        # Cron trims the end even inside quotes, and then takes off a second pair.
        value = _unquoted(value[1:-1].rstrip(" \t"))
    return Variable(number, name, value, is_bare=not match[2])


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def _entry(number: int, line: str, comments: list[str]) -> Entry | Unreadable:
    if line.startswith("export "):
        return Unreadable(number, "a crontab has no export; write NAME=value")
    if line.startswith("\x1b["):
        return Unreadable(number, "it starts with a terminal's colour code")
    if line.startswith(("```", "~~~")):
        return Unreadable(number, "it is a Markdown code fence")
    if re.match(r"\[+(source|defaults|discover|alerts)\b", line):
        raise BadInput("this is a configuration, not a crontab", "Give it to `josh-units install`.")
    if not (match := _ENTRY.fullmatch(line)):
        return Unreadable(number, "it is neither NAME=value nor five time fields and a command")
    schedule, gap, rest = match.groups()
    is_pasted = not (schedule + gap).isascii()
    return Entry(number, schedule, rest, description_from(comments), is_pasted)


def description_from(comments: list[str]) -> str | None:
    """Return the last paragraph, on one line that a unit file can hold."""
    lines = [_plain(comment) for comment in reversed(comments[-20:])]
    while lines and not lines[0]:
        del lines[0]
    text = " ".join(reversed(list(takewhile(_is_prose, lines))))
    if secrets_in_text(text):
        return None  # `show` and the dashboard give the description
    if len(text) > _MAX_DESCRIPTION_LENGTH:
        text = text[: _MAX_DESCRIPTION_LENGTH - 3].rsplit(" ", 1)[0] + "..."
    return text.rstrip("\\ ") or None


def _plain(comment: str) -> str:
    text = comment.lstrip("#")[: 2 * _MAX_DESCRIPTION_LENGTH]
    # The joiners are part of emoji and of Persian words.
    kept = (char if char.isprintable() or char in "\u200c\u200d" else " " for char in text)
    return _RULER.sub("", " ".join("".join(kept).split()))


def _is_prose(line: str) -> bool:
    return bool(line) and not _NOT_ABOUT_THE_JOB.match(line)
