"""Failed references as they are stored: with a placeholder for each secret in them.

A new key therefore mends the references that an old one has spoilt.
"""

import json
import re
from collections.abc import Collection, Mapping

from josh_units.guest.masking import PINNED_PLACEHOLDER, placeholder, placeholders

_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
# JSON reads this as "$", so a reference's own "${NAME}" is stored unchanged but is not filled in.
_DOLLAR = "\\u0024"


class References:
    """Translates between a reference's JSON text as the job knows it and as it is stored."""

    def __init__(self, variables: Mapping[str, str], remembered: Collection[str]) -> None:
        self._to_stored = {"${": _DOLLAR + "{"}
        self._to_real = {_DOLLAR + "{": "${"}
        self._to_real |= {_in_json(placeholder(n)): _in_json(v) for n, v in variables.items()}
        for shown, text in placeholders(variables):
            self._to_stored.setdefault(_in_json(text), _in_json(shown))
            self._to_real[_in_json(shown)] = _in_json(text)
        self._rows: dict[str, str] = {}
        self.changed_variables: set[str] = set()  # without whose old values some cannot be tried
        for text in remembered:
            lost = [
                one[1] for one in PINNED_PLACEHOLDER.finditer(text) if one[0] not in self._to_real
            ]
            self.changed_variables.update(lost)
            if not lost:
                self._rows[_translated(text, self._to_real)] = text
        # The new text of each row that would be stored otherwise today, by its old text.
        texts = {old: self.stored(real) for real, old in self._rows.items()}
        self.outdated = {old: new for old, new in texts.items() if old != new}
        self.on_record = {self.outdated.get(text, text) for text in remembered}

    @property
    def remembered(self) -> list[str]:
        return list(self._rows)

    def stored(self, reference: str) -> str:
        return _translated(reference, self._to_stored)


def _in_json(text: str) -> str:
    return json.dumps(text)[1:-1]


def _translated(text: str, table: dict[str, str]) -> str:
    """Replace within the strings of a JSON text, and never from the middle of an escape."""
    found = sorted((key for key in table if key in text), key=len, reverse=True)
    if not found:
        return text
    pattern = re.compile("|".join([*map(re.escape, found), r"\\u....|\\."]))
    return _JSON_STRING.sub(
        lambda string: f'"{pattern.sub(lambda one: table.get(one[0], one[0]), string[0][1:-1])}"',
        text,
    )
