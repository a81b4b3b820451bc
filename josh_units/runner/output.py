"""A job's output: masked wherever the reads have split it, and what is kept of its end. Pure."""

import re
from typing import NamedTuple

from josh_units.guest.masking import BYTES_BEFORE_A_WORD, Mask, without_terminal_codes
from josh_units.text.wording import counted

TAIL_BYTES = 4096
MAILED_BYTES = 1_000_000

_SEARCHED_BYTES = 1 << 18  # for the cause of a failure, which progress may have buried
_UNFINISHED_CODE = rb"(?:\r|\x1b(?:\[[0-?]{0,64}[ -/]?|\(|\][^\a\x1b\n]{0,500}\x1b?)?)\Z"
_LONGEST_CODE = 510
_LINES_OF_CAUSE = 3
_LONGEST_LINE = 300
_NEAR = 10  # lines
_ERROR_WORDS = (
    r"(?i)error\b|exception\b|\b(fatal|fail(ed|ure|s)?|cannot|can't|could not|couldn't|unable to"
    r"|denied|refused|not (found|permitted|exist)|no such|no space|timed out|invalid|killed|panic"
    r"|aborted|read-only file|quota exceeded|out of memory|unreachable|unbound variable)\b"
)
_NO_ERROR_WORDS = r"(?i)\b(0|no|without) (errors?|fail\w*)\b|\b(errors?|fail\w*)\W{1,3}0\b"


class CapturedOutput(NamedTuple):
    """What is kept of the output."""

    tail: str = ""
    searched: str = ""  # more of it, with each drawing of a progress line as a line of its own
    to_mail: str = ""  # all of it, or else both its ends

    @property
    def cause(self) -> str:
        """The last lines that speak of trouble, or else simply the last lines."""
        lines = [line for line in self.searched.split("\n") if line.strip()]
        # An indented line is the quoted code of a traceback, or a detail of the line above.
        error_lines = [
            n for n, line in enumerate(lines) if not line[0].isspace() and _is_error_line(line)
        ]
        chosen = [lines[n] for n in error_lines if n > error_lines[-1] - _NEAR]
        last_lines = [line for line in self.tail.split("\n") if line.strip()]
        if not chosen:
            chosen = last_lines
        elif error_lines[-1] < len(lines) - _NEAR:
            chosen = [*chosen, *last_lines[-1:]]  # the job went on, so it may have been harmless
        shown = list(dict.fromkeys(line.strip() for line in chosen))[-_LINES_OF_CAUSE:]
        return " | ".join(_shortened(line, _LONGEST_LINE * 4 // (len(shown) + 2)) for line in shown)


class Output:
    """Takes terminal codes and then secrets out of the output, and keeps the end of it.

    A colour code may lie inside a secret, which only shows once the code is gone.
    """

    def __init__(self, mask: Mask, *, is_mailed: bool = False) -> None:
        self._end = bytearray()
        self._to_mail = _HeadAndTail() if is_mailed else None
        self._masked = _MaskedStream(mask)
        self._unfinished_code = b""

    def take(self, data: bytes, *, is_last: bool = False) -> bytes:
        """Add a piece of output, and return the masked bytes that can be passed on now."""
        whole = self._unfinished_code + data
        code = None if is_last else re.search(_UNFINISHED_CODE, whole[-_LONGEST_CODE:])
        self._unfinished_code = code[0] if code else b""
        plain = without_terminal_codes(whole.removesuffix(self._unfinished_code))
        masked = self._masked.take(plain, is_last)
        if self._to_mail:
            self._to_mail.take(masked)
        self._end += masked
        del self._end[:-_SEARCHED_BYTES]
        return masked

    def captured(self) -> CapturedOutput:
        """Return what has been kept of the output."""
        # Of a line that was drawn again and again, a terminal shows the last.
        lines = bytes(self._end).split(b"\n")
        shown = b"\n".join(line.rstrip(b"\r").rpartition(b"\r")[2] for line in lines)
        tail = shown[-TAIL_BYTES:]
        if len(shown) > TAIL_BYTES and 0 <= (newline := tail.find(b"\n")) < TAIL_BYTES // 2:
            tail = tail[newline + 1 :]
        searched = _text(bytes(self._end).replace(b"\r", b"\n"))
        return CapturedOutput(_text(tail), searched, self._to_mail.text() if self._to_mail else "")


class _HeadAndTail:
    """Keeps `MAILED_BYTES`. A report says what it is at its start, and how it went at its end."""

    def __init__(self) -> None:
        self._start, self._end, self._left_out = bytearray(), bytearray(), 0

    def take(self, data: bytes) -> None:
        room = MAILED_BYTES // 2 - len(self._start)
        self._start += data[:room]
        self._end += data[room:]
        excess = max(len(self._end) - MAILED_BYTES // 2, 0)
        self._left_out += excess
        del self._end[:excess]

    def text(self) -> str:
        note = f"\n[Cut here: josh-units left out {counted(self._left_out, 'byte')}.]\n"
        return _text(bytes(self._start + (note.encode() if self._left_out else b"") + self._end))


def _is_error_line(line: str) -> bool:
    return bool(re.search(_ERROR_WORDS, re.sub(_NO_ERROR_WORDS, "", line)))


def _shortened(line: str, most: int) -> str:
    """Keep both ends: one says who is speaking, and the other what has gone wrong."""
    return line if len(line) <= most else f"{line[: most // 2]}...{line[-most // 2 :]}"


def _text(data: bytes) -> str:
    return data.decode(errors="replace").replace("\0", "\ufffd")


class _MaskedStream:
    """Holds back the end of what it has read for as long as that may be the start of a secret."""

    def __init__(self, mask: Mask) -> None:
        self._mask, self._held = mask, b""
        self._before = b""  # the last bytes passed on, which tell whether a word begins

    def take(self, data: bytes, is_last: bool) -> bytes:
        if not self._mask.replacements:
            return data
        data, done = self._before + self._held + data, len(self._before)
        pieces = []
        cut = len(data) if is_last else self._mask.start_of_unfinished(data, done)
        for at, secret in self._mask.find(data, done):
            if at >= cut:
                break
            pieces += [data[done:at], self._mask.replacements[secret]]
            done = at + len(secret)
            if done > cut:
                cut = self._mask.start_of_unfinished(data, done)
        self._before, self._held = data[:cut][-BYTES_BEFORE_A_WORD:], data[cut:]
        return b"".join(pieces) + data[done:cut]
