"""One TOML file to its tables, with the likely cause named when it is not TOML."""

import re
import tomllib
from pathlib import Path
from typing import Any

from josh_units.config.text import read_text
from josh_units.errors import BadInput

_CRONTAB_LINE = re.compile(r"^[ \t]*(@[a-z]+|[0-9*][^\s=]*([ \t]+[^\s=]+){4})[ \t]+[^\s=]", re.M)


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise _explained(path, text, str(error)) from None
    except (RecursionError, ValueError):
        raise BadInput(f"{path}: a value is too deeply nested or too long", "Remove it.") from None


def _explained(path: Path, text: str, message: str) -> BadInput:
    place = re.search(r" \(at line (\d+), column \d+\)$", message)
    lines = text.rstrip("\n").split("\n")
    number = min(int(place[1]), len(lines)) if place else len(lines)
    line = lines[number - 1]
    cause, hint = message.partition(" (at ")[0], "The file must be TOML."
    if _CRONTAB_LINE.search(text[:65536]) and not re.search(r"^[ \t]*\[", text, re.M):
        cause = "this is a crontab, not TOML"
        hint = f"Convert it with `josh-units import-crontab {path}`."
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
