"""Keeping secrets, colour codes and carriage returns out of what is stored. Pure.

The runner masks all that it stores. The driver masks a text before it shortens it, since half of
a secret would not be recognised later.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping

SHORTEST_SECRET = 8

_TERMINAL_CODE = re.compile(rb"\r|\x1b(?:\[[0-?]{0,64}[ -/]?[@-~]|\([0-~])")


def placeholder(name: str) -> str:
    return f"${{{name}}}"


def secrets_among(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if len(value) >= SHORTEST_SECRET}


def without_terminal_codes(data: bytes) -> bytes:
    return _TERMINAL_CODE.sub(b"", data) if b"\r" in data or b"\x1b" in data else data


class Mask:
    """Replaces each long value of these variables with `${NAME}`."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self.replacements: dict[bytes, bytes] = {}
        for name, value in secrets_among(variables).items():
            shown = _bytes(placeholder(name))
            # An exception or a log line often gives a value as Python or JSON would write it.
            for form in (value, repr(value)[1:-1], json.dumps(value)[1:-1]):
                self.replacements.setdefault(_bytes(form), shown)
            if len(plain := without_terminal_codes(_bytes(value))) >= SHORTEST_SECRET:
                self.replacements.setdefault(plain, shown)
            self.replacements.setdefault(shown, shown)  # so that masking twice changes nothing
        longest_first = sorted(self.replacements, key=len, reverse=True)
        self.pattern = re.compile(b"|".join(map(re.escape, longest_first)))

    def hide(self, data: bytes) -> bytes:
        if not self.replacements:
            return data
        return self.pattern.sub(lambda match: self.replacements[match[0]], data)

    def clean(self, text: str) -> str:
        """Return the text as it may be stored."""
        return self.hide(without_terminal_codes(_bytes(text))).decode(errors="replace")


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")
