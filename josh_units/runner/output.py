"""A job's output, masked wherever the reads have split it. Pure."""

import re

from josh_units.guest.masking import Mask, without_terminal_codes

TAIL_BYTES = 4096

_UNFINISHED_CODE = re.compile(rb"\x1b(?:\[[0-?]{0,64}[ -/]?|\()?\Z")
_LONGEST_CODE = 70


class Output:
    """Masks what is passed on, and keeps the end of it without terminal codes."""

    def __init__(self, mask: Mask) -> None:
        self.tail = b""
        # A colour code may lie inside a secret, which only shows once the code is gone.
        self._relayed, self._kept = _MaskedStream(mask), _MaskedStream(mask)
        self._unfinished_code = b""

    def take(self, data: bytes, *, is_last: bool = False) -> bytes:
        """Give what can be passed on now."""
        whole = self._unfinished_code + data
        code = _UNFINISHED_CODE.search(whole[-_LONGEST_CODE:])
        self._unfinished_code = code[0] if code else b""
        plain = without_terminal_codes(whole.removesuffix(self._unfinished_code))
        self.tail = (self.tail + self._kept.take(plain, is_last)[-TAIL_BYTES:])[-TAIL_BYTES:]
        return self._relayed.take(data, is_last)


class _MaskedStream:
    """Holds back the end of what it has read for as long as that may be the start of a secret."""

    def __init__(self, mask: Mask) -> None:
        self._mask, self._held = mask, b""

    def take(self, data: bytes, is_last: bool) -> bytes:
        if not self._mask.replacements:
            return data
        data = self._held + data
        pieces, done = [], 0
        cut = len(data) if is_last else self._start_of_unfinished(data, 0)
        for match in self._mask.pattern.finditer(data):
            if match.start() >= cut:
                break
            pieces += [data[done : match.start()], self._mask.replacements[match[0]]]
            done = match.end()
            if done > cut:
                cut = self._start_of_unfinished(data, done)
        self._held = data[cut:]
        return b"".join(pieces) + data[done:cut]

    def _start_of_unfinished(self, data: bytes, start: int) -> int:
        """Return the first place from which the rest begins a secret, or else the data's end."""
        first = len(data)
        for secret in self._mask.replacements:
            at = data.find(secret[:1], max(start, len(data) - len(secret) + 1), first)
            while at >= 0 and not secret.startswith(memoryview(data)[at:]):
                at = data.find(secret[:1], at + 1, first)
            if at >= 0:
                first = at
        return first
