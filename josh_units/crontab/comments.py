"""The comment above a job, as its description."""

import re
from itertools import takewhile

from josh_units.crontab import secrets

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


def description_from(comments: list[str]) -> str | None:
    """The last paragraph, on one line that a unit file can hold."""
    lines = [_plain(comment) for comment in reversed(comments[-20:])]
    while lines and not lines[0]:
        del lines[0]
    text = " ".join(reversed(list(takewhile(_is_prose, lines))))
    if secrets.is_in_text(text):
        return None  # anyone can read a unit's description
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
