"""Reading the journal."""

import json
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from josh_units.errors import JoshUnitsError
from josh_units.host import clock
from josh_units.text.times import to_utc_text
from josh_units.text.wording import printable

_PLAIN_OUTPUT = "6"


@dataclass(frozen=True)
class JournalEntry:
    """One line of the journal."""

    cursor: str
    at: float
    message: bytes
    is_from_job: bool  # the runner and systemd give their own lines another priority

    def as_json(self) -> dict[str, str]:
        """Return the line as `logs --json` shows it."""
        return {"at": to_utc_text(self.at), "message": self.message.decode(errors="replace")}


def entries(arguments: Sequence[str]) -> Iterator[JournalEntry]:
    """Yield the lines that journalctl shows for these arguments."""
    command = [
        "journalctl",
        "--quiet",
        "--all",
        "--output=json",
        "--output-fields=MESSAGE,PRIORITY",
    ]
    with subprocess.Popen(
        [*command, *arguments], stdout=subprocess.PIPE, start_new_session=True
    ) as reader:
        for row in map(json.loads, reader.stdout or ()):
            message = row.get("MESSAGE") or ""
            yield JournalEntry(
                row["__CURSOR"],
                int(row["__REALTIME_TIMESTAMP"]) / 1e6,
                message.encode() if isinstance(message, str) else bytes(message),
                row.get("PRIORITY") == _PLAIN_OUTPUT,
            )


def wait_until_written() -> None:
    """Wait until journald has written all that it has been sent."""
    if subprocess.run(["journalctl", "--sync"], capture_output=True, check=False).returncode:
        clock.sleep(0.3)  # only root may ask


def fields_of(arguments: Sequence[str], fields: Sequence[str], most: int) -> list[dict[str, str]]:
    """Return these fields of the first entries that journalctl shows, and then read no further.

    Each has its cursor, time and boot too. Raises an error if the journal cannot be read.
    """
    command = ["journalctl", "--quiet", "--all", "--no-pager", "--output=json"]
    command += [f"--output-fields={','.join(fields)}", *arguments]
    with (
        tempfile.TemporaryFile() as complaints,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=complaints, start_new_session=True
        ) as reader,
    ):
        # `--lines` would count from the end on one systemd, and from the start on another.
        rows = [json.loads(line) for line in islice(reader.stdout or (), most)]
        if len(rows) == most:
            reader.kill()
        elif reader.wait():
            complaints.seek(0)
            if said := " ".join(complaints.read().decode(errors="replace").split()):
                raise JoshUnitsError(f"the journal cannot be read: {printable(said.rstrip('.'))}")
    return [{name: _text_of(value) for name, value in row.items()} for row in rows]


def _text_of(value: object) -> str:
    """A field that is not printable comes as a list of bytes, and a repeated one as a list."""
    if not isinstance(value, list):
        return str(value or "")
    if all(isinstance(one, int) for one in value):
        return bytes(value).decode(errors="replace")
    return _text_of(value[0])
