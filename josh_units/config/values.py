"""Reading single values as people type them, in the configuration and on the command line."""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from josh_units.errors import BadInput
from josh_units.model.paths import NAME_PATTERN, is_reserved
from josh_units.model.patterns import PATTERN, is_pattern
from josh_units.shell.scripts import MAX_ARGUMENT_BYTES
from josh_units.text.times import DAY, HOUR, MINUTE, WEEK, YEAR
from josh_units.text.wording import did_you_mean, listed, quoted

Word = TypeVar("Word", bound=str)

LONGEST_DURATION = 100 * YEAR
ITEM_PATTERN = "[A-Za-z0-9_.-]+"

_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), MINUTE),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), HOUR),
    **dict.fromkeys(("d", "day", "days"), DAY),
    **dict.fromkeys(("w", "week", "weeks"), WEEK),
}
_DURATION_PART = r"([0-9]{1,12}(?:\.[0-9]{1,6})?) ?([a-z]+) ?"


def text(value: object) -> str:
    """Return the value if it is a string that a program can be given, or refuse it."""
    if not isinstance(value, str):
        raise BadInput(f"it must be text, not {quoted(str(value))}", "Put it in double quotes.")
    if re.search("[\0\ud800-\udfff]", value):
        raise BadInput("it holds a NUL or a broken character", "No program can be given one.")
    return value


def argument(value: object) -> str:
    """Return text that fits into one argument of a program, or refuse it."""
    if len(text(value).encode()) > MAX_ARGUMENT_BYTES:
        raise BadInput("it is longer than Linux lets an argument be", "Put the text in a file.")
    return text(value)


def one_line(value: object) -> str:
    """Return text that a unit file can hold, or refuse it.

    systemd trims a value, and joins lines after a backslash.
    """
    line = text(value)
    for char in line:
        is_noncharacter = 0xFDD0 <= ord(char) <= 0xFDEF or ord(char) & 0xFFFE == 0xFFFE
        if unicodedata.category(char) == "Cc" or is_noncharacter:
            raise BadInput(
                f"a unit cannot hold the character {char!r}", "Keep it to one plain line."
            )
    if line != line.strip(" ") or line.endswith("\\"):
        raise BadInput(
            "a unit cannot hold a space at either end, or a backslash at the end", "Remove it."
        )
    if len(line) > 4000:
        raise BadInput("it is longer than 4,000 characters", "Shorten it.")
    return line


def path(value: object, base: Path) -> str:
    """Return an absolute path. A relative one counts from `base`."""
    if not one_line(value):
        raise BadInput("it is empty", "Name a path, or leave the key out.")
    if text(value).startswith("~"):
        raise BadInput("~ is not expanded", "Write the path in full.")
    return one_line(os.path.abspath(base / text(value)))


def source_name(value: object) -> str:
    """Return a valid name for a source, or refuse it."""
    name = text(value)
    if "{item}" in name:
        hint = 'It is filled in only under a heading like [source."a-{item}"], with for_each.'
        raise BadInput(f"{quoted(name)} has no item to fill in", hint)
    if not re.fullmatch(NAME_PATTERN, name):
        raise BadInput(
            f"{quoted(name)} cannot name a source",
            "Use 1 to 64 of A-Z a-z 0-9 _ . - and start with a letter or digit.",
        )
    if is_reserved(name):
        raise BadInput(f"{quoted(name)} is reserved for the tool's own units", "Pick another name.")
    return name


def name_or_pattern(value: object) -> str:
    """Return a source's name, or a pattern for several, or refuse it."""
    if not is_pattern(word := text(value)):
        return source_name(word)
    if not re.fullmatch(PATTERN, word):
        hint = "Use the characters of a name, with * ? or [...]. Several patterns go in a list."
        raise BadInput(f"{quoted(word)} is not a pattern for sources", hint)
    return word


def items(value: object) -> tuple[str, ...]:
    """Read the items of `for_each`, of which a whole number counts as its digits."""
    given = value if isinstance(value, list) else [value]
    if not given:
        raise BadInput("the list is empty", "Give it an item, or remove the table.")
    found: dict[str, None] = {}
    for item in (str(one) if type(one) is int else text(one) for one in given):
        if not re.fullmatch(ITEM_PATTERN, item):
            hint = 'Use only A-Z a-z 0-9 _ . - and give each its own quotes, like ["a", "b"].'
            raise BadInput(f"{quoted(item)} cannot be an item", hint)
        if item in found:
            raise BadInput(f"{quoted(item)} is listed twice", "Keep one.")
        found[item] = None
    return tuple(found)


def pool_name(value: object) -> str:
    """Return a valid name for a pool, or refuse it."""
    if not re.fullmatch(NAME_PATTERN, name := text(value)):
        hint = "Use 1 to 64 of A-Z a-z 0-9 _ . - and start with a letter or digit."
        raise BadInput(f"{quoted(name)} cannot name a pool", hint)
    return name


def normalize_keyword(keyword: str) -> str:
    """Return a keyword in lower case, with single spaces and letters of ordinary width."""
    return " ".join(unicodedata.normalize("NFKC", keyword[:200]).lower().split())


def duration(value: object) -> int:
    """Read a duration such as "1h30m" as whole seconds."""
    hint = 'Write it like "90s", "5m", "1h30m" or "7d".'
    words = normalize_keyword(str(value))
    if words == "0":
        return 0
    if re.fullmatch(r"[0-9.]+", words):
        raise BadInput(f"{quoted(words)} has no unit", hint)
    is_well_formed = len(words) < 100 and re.fullmatch(f"(?:{_DURATION_PART})+", words)
    parts = re.findall(_DURATION_PART, words) if is_well_formed else []
    if not parts or any(unit not in _UNITS for _, unit in parts):
        raise BadInput(f"{quoted(str(value))} is not a duration", hint)
    seconds = round(sum(float(count) * _UNITS[unit] for count, unit in parts), 6)
    if seconds % 1 or seconds > LONGEST_DURATION:
        raise BadInput(f"{quoted(words)} is not whole seconds, up to 100 years", hint)
    return int(seconds)


def limit(value: object) -> int | None:
    """Read a duration above 0, or "none" as None."""
    if normalize_keyword(str(value)) == "none":
        return None
    if (seconds := duration(value)) == 0:
        raise BadInput("a limit of 0 can never be met", 'For no limit write "none".')
    return seconds


def choice(value: object, choices: Sequence[Word]) -> Word:
    """Return the choice that the value names, whatever its case and separators."""
    word = re.sub(r"[\s_\u2010-\u2015]+", "-", normalize_keyword(text(value)))
    if word not in choices:
        hint = did_you_mean(word, choices, f"Use {listed(choices, 'or')}.")
        raise BadInput(f"{quoted(text(value))} is not one of the choices", hint)
    return choices[choices.index(word)]


def url(value: object) -> str:
    """Check an HTTP URL. The error does not repeat it, because it is a secret."""
    address = text(value).strip()
    try:
        parts = urlsplit(address)
        is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_usable = False
    if not is_usable or not re.fullmatch("[!-~]+", address):
        raise BadInput("it is not a URL", "Give one that starts with https:// or http://.")
    return address
