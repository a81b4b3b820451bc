"""Keeping secrets and terminal codes out of what is stored or shown. Pure.

The runner masks all that it stores. The driver masks a text before it shortens it, since half of
a secret would not be recognised later.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby

# A shorter secret is masked only as a whole word, since it would turn up within others by chance.
_SHORTEST_WITHIN_WORDS = 6
BYTES_BEFORE_A_WORD = 16
_WORD_BREAK = rb"(?:\A|[^A-Za-z0-9]|%[0-9A-Fa-f]{2}|\\[nrt])\Z"
PINNED_PLACEHOLDER = r"\$\{([^{}#]+)#[0-9a-f]{4}\}"
_OPENING = 6  # bytes
# Colours and movements, character sets, titles and links, and an escape that begins none of those.
_TERMINAL_CODE = (
    rb"\r(?=\n)|\x1b(?:\[[0-?]{0,64}[ -/]?[@-~]|\([0-~]|\][^\a\x1b\n]{0,500}(?:\a|\x1b\\))?"
)


def placeholder(name: str) -> str:
    """Return `${NAME}`."""
    return f"${{{name}}}"


def placeholders(variables: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yield each placeholder that can be filled in again, with the text that it stands for.

    A secret that is named as one is `${NAME}`, and gets the variable's present value back. Any
    other may be part of what a text names. It is `${NAME#DIGEST}`, for that very value alone.
    """
    if not variables:
        return
    # Here, since most fires have no variables.
    from hashlib import sha256
    from urllib.parse import quote

    from .secrets import secrets_among, spellings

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


def without_terminal_codes(data: bytes) -> bytes:
    """Remove every escape sequence, and the carriage return before a line feed."""
    return re.sub(_TERMINAL_CODE, b"", data) if b"\r" in data or b"\x1b" in data else data


class Mask:
    """Replaces each secret with `${NAME}`.

    The secrets are those among the variables, and those written out in the named texts.
    """

    def __init__(
        self, variables: Mapping[str, str], texts: Mapping[str, str] | None = None
    ) -> None:
        self.replacements: dict[bytes, bytes] = {}
        if variables or texts:
            # Here, since most fires have none.
            from .secrets import secrets_among, secrets_in_text, spellings

            secrets = secrets_among(variables)
            for name, text in (texts or {}).items():
                secrets += [s._replace(label=f"{name}.{s.label}") for s in secrets_in_text(text)]
            for secret in secrets:
                shown = _bytes(placeholder(secret.label))
                for text in spellings(secret.value):
                    self.replacements.setdefault(_bytes(text), shown)
                if plain := without_terminal_codes(_bytes(secret.value)):
                    self.replacements.setdefault(plain, shown)
                self.replacements.setdefault(shown, shown)  # so that masking twice changes nothing
        # One pattern of whole secrets would be tried secret by secret at each byte. So the pattern
        # finds only their openings, and the rest is looked up.
        self._in_order = sorted(self.replacements)
        self._lengths: dict[bytes, set[int]] = {}
        for item in self._in_order:
            self._lengths.setdefault(item[:_OPENING], set()).add(len(item))
        self._openings = re.compile(_any_of(self._lengths) or b"(?!)")
        self._longest = max(map(len, self._in_order), default=0)

    def find(self, data: bytes, start: int = 0) -> Iterator[tuple[int, bytes]]:
        """Yield each secret with its place. Of those at one place, the longest counts."""
        while opening := self._openings.search(data, start):
            at = opening.start()
            heads = [data[at : at + size] for size in range(1, _OPENING + 1)]
            lengths = {length for head in heads for length in self._lengths.get(head, ())}
            texts = (data[at : at + length] for length in sorted(lengths, reverse=True))
            found = (
                text for text in texts if text in self.replacements and _counts(text, data, at)
            )
            if secret := next(found, b""):
                yield at, secret
            start = at + (len(secret) or 1)

    def start_of_unfinished(self, data: bytes, start: int) -> int:
        """Return the first place from which the rest begins a secret, or else the data's end."""
        at = max(start, len(data) - self._longest)
        while at < len(data):
            opening = self._openings.search(data, at)
            at = max(at, min(opening.start() if opening else len(data), len(data) - _OPENING))
            place = bisect_left(self._in_order, data[at:])
            if any(text.startswith(data[at:]) for text in self._in_order[place : place + 1]):
                return at
            at += 1
        return len(data)

    def hide(self, data: bytes) -> bytes:
        """Replace each secret in the data with its placeholder."""
        pieces, done = [], 0
        for at, secret in self.find(data):
            pieces += [data[done:at], self.replacements[secret]]
            done = at + len(secret)
        return b"".join(pieces) + data[done:]

    def clean(self, text: str) -> str:
        """Return the text as it may be stored."""
        hidden = self.hide(without_terminal_codes(_bytes(text)))
        return hidden.decode(errors="replace").replace("\r", "\n")


def _any_of(in_order: Iterable[bytes]) -> bytes:
    """Return a pattern that matches where one of these texts begins, and branches byte by byte."""
    branches = []
    for first, texts in groupby(in_order, key=lambda text: text[:1]):
        if not first:
            return b""
        branches.append(re.escape(first) + _any_of(text[1:] for text in texts))
    return b"(?:%s)" % b"|".join(branches) if len(branches) > 1 else b"".join(branches)


def _counts(secret: bytes, data: bytes, at: int) -> bool:
    if len(secret) >= _SHORTEST_WITHIN_WORDS or not secret.isalnum():
        return True
    before, end = data[max(at - BYTES_BEFORE_A_WORD, 0) : at], at + len(secret)
    return bool(re.search(_WORD_BREAK, before)) and not data[end : end + 1].isalnum()


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")
