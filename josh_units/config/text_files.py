"""Reading a text file however it was saved."""

import json
import re
from pathlib import Path

from josh_units.errors import BadInput

MAX_FILE_BYTES = 16 << 20


def read_text(path: Path) -> str:
    """Read and decode a file. Raises `BadInput`, which names the file."""
    data = read_bytes(path)
    try:
        return decode(data)
    except BadInput as error:
        raise error.within(str(path)) from None


def read_bytes(path: Path) -> bytes:
    """Read a file, up to one byte more than `decode` accepts."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}", "Check the path and its mode.") from None


def decode(data: bytes) -> str:
    """Return UTF-8, UTF-16 or UTF-32 as text whose lines end in LF."""
    if len(data) > MAX_FILE_BYTES:
        raise BadInput(
            f"it is larger than {MAX_FILE_BYTES >> 20} MB", "Split it into several files."
        )
    try:
        text = data.decode(json.detect_encoding(data)).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding).count("\n") + 1
        message = f"line {line} is not {error.encoding.upper()}"
        raise BadInput(message, "Save the file as UTF-8.") from None
    if text.startswith("{\\rtf"):
        raise BadInput("it was saved as rich text", "Save it as plain text.")
    # Converting twice leaves CR CR LF, which is one line's end. Without the LF it is two.
    return re.sub(r"(?<!\r)\r++\n", "\n", text).replace("\r", "\n")
