"""Failed references as they are stored: with a placeholder for each secret in them.

A secret that is named as one is stored as `${NAME}`, and gets the variable's present value back, so
that a new key mends the references that an old one has spoilt. Any other masked value may be part
of what the reference names. It is stored as `${NAME#DIGEST}`, and only that very value comes back.
"""

import json
import re
from collections.abc import Collection, Iterable, Mapping

from josh_units.guest.masking import placeholder

_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_PINNED = re.compile(r"\$\{([^{}#]+)#[0-9a-f]{4}\}")
# JSON reads this as "$", so a reference's own "${NAME}" is stored unchanged but is not filled in.
_DOLLAR = "\\u0024"


class References:
    """Translates between a reference's JSON text as the job knows it and as it is stored."""

    def __init__(self, variables: Mapping[str, str], remembered: Collection[str]) -> None:
        self._to_stored = {"${": _DOLLAR + "{"}
        self._to_real = {_DOLLAR + "{": "${"}
        self._to_real |= {_in_json(placeholder(n)): _in_json(v) for n, v in variables.items()}
        for shown, text in _placeholders(variables) if variables else ():
            self._to_stored.setdefault(_in_json(text), _in_json(shown))
            self._to_real[_in_json(shown)] = _in_json(text)
        self._rows: dict[str, str] = {}
        self.changed_variables: set[str] = set()  # without whose old values some cannot be tried
        for text in remembered:
            lost = [one[1] for one in _PINNED.finditer(text) if one[0] not in self._to_real]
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


def _placeholders(variables: Mapping[str, str]) -> Iterable[tuple[str, str]]:
    """Yield each placeholder with the text that it stands for."""
    # Here, since most fires have no variables.
    from hashlib import sha256
    from urllib.parse import quote

    from josh_units.guest.secrets import secrets_among, spellings

    labels = set()
    for label, value, is_named in secrets_among(variables):
        is_first = label not in labels  # a password in a URL comes encoded, and then decoded
        labels.add(label)
        # A short value or a number turns up by chance too, as a PIN may in a date.
        if is_first and is_named and len(value) >= 6 and not value.isdecimal():
            yield placeholder(label), value
            yield placeholder(f"{label}|url"), quote(value, "", errors="replace")
            yield placeholder(f"{label}|path"), quote(value, errors="replace")
        for text in spellings(value):
            # Four digits tell a change, and too little of the value to find it by.
            digest = sha256(text.encode(errors="replace")).hexdigest()[:4]
            yield placeholder(f"{label}#{digest}"), text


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
