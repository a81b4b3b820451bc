"""Patterns such as `export-*`, which stand for several sources. Pure."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from fnmatch import translate

from josh_units.errors import BadInput
from josh_units.text.wording import quoted

PATTERN = r"[A-Za-z0-9_.*?!\[\]-]{1,100}"
_WILDCARD = re.compile(r"[*?\[]")


def is_pattern(word: str) -> bool:
    """Whether the word has a wildcard, which no name can have."""
    return bool(_WILDCARD.search(word))


def matches(pattern: str, sorted_names: Sequence[str]) -> list[str]:
    """Return the names that the pattern matches, as a shell would match files."""
    prefix = _WILDCARD.split(pattern)[0]
    # Each of thousands of generated sources may have a pattern of its own.
    first, end = (bisect_left(sorted_names, bound) for bound in (prefix, prefix + "~"))
    return list(filter(re.compile(translate(pattern)).match, sorted_names[first:end]))


def no_match(pattern: str, hint: str) -> BadInput:
    """Return the error for a pattern that matches nothing."""
    return BadInput(f"no source matches {quoted(pattern)}", hint)
