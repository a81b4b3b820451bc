"""Reading a text file however it was saved."""

import codecs
import re
from pathlib import Path

from josh_units.errors import BadInput

LARGEST_FILE = 16 << 20

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path) -> str:
    data = read_bytes(path)
    try:
        return decode(data)
    except BadInput as error:
        raise error.within(str(path)) from None


def read_bytes(path: Path) -> bytes:
    """No more than it takes for `decode` to see that the file is too large."""
    try:
        with path.open("rb") as file:
            return file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}", "Check the path and its mode.") from None


def decode(data: bytes) -> str:
    """UTF-8 or UTF-16 with any line endings. An 8-bit encoding is not guessed."""
    if len(data) > LARGEST_FILE:
        raise BadInput(f"it is larger than {LARGEST_FILE >> 20} MB", "Split it into several files.")
    encoding = _encoding(data)
    try:
        text = data.decode(encoding).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        name = encoding[:6].rstrip("-").upper()
        raise BadInput(f"line {line} is not {name}", "Save the file as UTF-8.") from None
    if text.startswith("{\\rtf"):
        raise BadInput("it was saved as rich text", "Save it as plain text.")
    # Converting twice leaves CR CR LF, which is one line's end. Without the LF it is two.
    return re.sub(r"(?<!\r)\r++\n", "\n", text).replace("\r", "\n")


def _encoding(data: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    if data[:2].count(0) == 1:
        return "utf-16-le" if data[0] else "utf-16-be"
    return "utf-8"
