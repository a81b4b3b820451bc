"""One TOML file to its tables, with the likely cause named when it is not TOML."""

import re
import tomllib
from pathlib import Path
from typing import Any

from josh_units.errors import BadInput

_CRONTAB_LINE = re.compile(
    r"^[ \t]*(@[a-z]+|[0-9*][^\s=]*([^\S\n]+[^\s=]+){4})[^\S\n]+[^\s=]", re.M
)
_MAX_DEPTH = 20
# tomllib's time and memory grow with the square of a key's parts.
_ENDLESS_KEY = re.compile(r"^[ \t\[]*+(?:[\w\"'-]++ *+\. *+){200}", re.M)


def parse_toml(path: Path, text: str) -> dict[str, Any]:
    too_much = BadInput(f"{path}: a value is too deeply nested or too long", "Remove it.")
    if _ENDLESS_KEY.search(text):
        raise too_much
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise _explained(path, text, str(error)) from None
    except (RecursionError, ValueError):
        raise too_much from None
    if not _is_within_limits(document, _MAX_DEPTH):
        raise too_much
    return document


def _is_within_limits(value: object, depth: int) -> bool:
    """Whether a value is shallow and small enough for Python to print in a message."""
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return depth > 0 and all(_is_within_limits(item, depth - 1) for item in items)
    return not isinstance(value, int) or value.bit_length() <= 1024


def _explained(path: Path, text: str, message: str) -> BadInput:
    place = re.search(r" \(at line (\d+), column \d+\)$", message)
    lines = text.rstrip("\n").split("\n")
    number = min(int(place[1]), len(lines)) if place else len(lines)
    line = lines[number - 1]
    cause, hint = message.partition(" (at ")[0], "The file must be TOML."
    if _CRONTAB_LINE.search(text[:65536]) and not re.search(r"^[ \t]*\[", text, re.M):
        cause = "this is a crontab, not TOML"
        hint = f"Convert it with `josh-units import-crontab {path}`."
    elif line.lstrip().startswith(("```", "~~~")):
        cause, hint = "a Markdown code fence", "Remove it, and the one that closes it."
    elif line.startswith(("<<<<<<<", "=======", ">>>>>>>")):
        cause, hint = "the mark of a merge conflict", "Finish the merge."
    elif "\ufeff" in line:
        cause, hint = "a byte-order mark, as where two files were joined", "Retype the line."
    elif re.search("[\u2018-\u201f]", line):
        cause, hint = "curly quotes", 'Type straight ones: ".'
    elif re.search("[\u00a0\u2007\u202f\u200b]", line):
        cause, hint = "a no-break space outside quotes", "Type a plain space."
    elif cause.startswith("Cannot declare"):
        cause, hint = f"{line.strip()[:80]} is declared twice", "Keep one, or rename the other."
    elif cause == "Invalid value":
        hint = "Put text and durations in double quotes; true and false are lower case."
    elif "\\" in cause:
        hint = "Double the backslash, or use 'single quotes'."
    return BadInput(f"{path}, line {number}: {cause}", hint)
