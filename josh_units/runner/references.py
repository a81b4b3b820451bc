"""Failed references as they are stored: with `${NAME}` for a secret, which the job gets back."""

import json
import re
from collections.abc import Iterable, Mapping

from josh_units.guest.masking import placeholder, secrets_among

_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
# JSON reads this as "$", so a reference's own "${NAME}" is stored unchanged but is not filled in.
_DOLLAR = "\\u0024"


class References:
    """Translates between a reference's JSON text as the job knows it and as it is stored."""

    def __init__(self, variables: Mapping[str, str], remembered: Iterable[str]) -> None:
        self._to_stored: dict[str, str] = {}
        self._to_real: dict[str, str] = {}
        for name, value in variables.items():
            shown = _in_json(placeholder(name))
            self._to_stored[shown] = _DOLLAR + shown[1:]
            self._to_real |= {shown: _in_json(value), _DOLLAR + shown[1:]: shown}
        for name, value in secrets_among(variables).items():
            self._to_stored.setdefault(_in_json(value), _in_json(placeholder(name)))
        # A row keeps its text, even if the variables have changed since it was written.
        self._rows = {_translated(text, self._to_real): text for text in remembered}

    @property
    def remembered(self) -> list[str]:
        return list(self._rows)

    def stored(self, reference: str) -> str:
        return self._rows.get(reference) or _translated(reference, self._to_stored)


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
