"""`--output`, for the verbs that make one document."""

import sys
from pathlib import Path

from josh_units.errors import BadInput
from josh_units.system import files


def write_document(output: Path | None, text: str) -> None:
    if output is None or str(output) == "-":
        sys.stdout.buffer.write(text.encode(errors="replace"))  # UTF-8 whatever the locale
    elif output.is_dir():
        raise BadInput(f"--output: {output} is not a file", "Name one, or leave it out to print.")
    elif not output.parent.is_dir():
        raise BadInput(f"--output: there is no folder {output.parent}", "Create it first.")
    else:
        files.write_output(output, text)
