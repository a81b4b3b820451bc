"""What the report is made of."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

# For scripts that read the report; the guide lists them.
Kind = Literal[
    "anacron",
    "background",
    "cronie",
    "delay",
    "directory",
    "empty",
    "flock",
    "hidden-failure",
    "host",
    "idle-under-systemd",
    "left-out",
    "mail",
    "never-ran",
    "output",
    "overlap",
    "path",
    "percent",
    "reboot",
    "redirection",
    "remove",
    "saved-form",
    "schedule",
    "secret",
    "session",
    "systemd-test",
    "timezone",
    "typography",
    "user",
    "variable",
]

LEFT_OUT = "left out: "  # opens each note on a line that reaches no source


class Remark(NamedTuple):
    """Something that will differ from cron, not yet tied to a line."""

    kind: Kind
    message: str

    @property
    def pauses(self) -> bool:
        return self.kind in ("never-ran", "idle-under-systemd")


@dataclass(frozen=True)
class Note:
    """A remark in its place. One with no file is about the whole import."""

    kind: Kind
    message: str
    file: str | None = None
    line: int | None = None
    source: str | None = None

    @property
    def is_left_out(self) -> bool:
        return self.message.startswith(LEFT_OUT)

    def __str__(self) -> str:
        place = f"{self.file}, line {self.line}" if self.line else self.file
        return ": ".join(filter(None, (place, self.source, self.message)))


def never_ran(cause: str) -> Remark:
    """Return the remark that imports a job paused, because cron never ran it."""
    return Remark("never-ran", f"imported paused, since cron never ran it: {cause}")
