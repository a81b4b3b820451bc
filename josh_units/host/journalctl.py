"""Reading the journal."""

import json
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from josh_units.host import clock
from josh_units.text.times import to_utc_text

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
