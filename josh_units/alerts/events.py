"""`Event`: one piece of news about a source, or about the tool itself."""

import socket
from dataclasses import dataclass, field
from typing import Literal

from josh_units.store.health import UNHEALTHY, State

# Stands for the source in events about the tool itself. No source can have this name.
ITSELF = "units"

EventState = Literal[State, "test"]
Kind = Literal["change", "warning", "range", "reminder"]


@dataclass(frozen=True)
class Event:
    source: str
    state: EventState
    previous_state: EventState
    reason: str
    at: str
    host: str = field(default_factory=socket.gethostname)
    kind: Kind = "change"
    error: str | None = None
    warning: str | None = None
    run_id: int | None = None
    last_success_at: str | None = None
    unhealthy_since: str | None = None
    output: str | None = None  # its last lines
    blocked_by: list[str] = field(default_factory=list)
    next_command: str | None = None

    @property
    def is_healthy(self) -> bool:
        return self.state not in UNHEALTHY
