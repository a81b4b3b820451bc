"""Which changes of health are news: one event on turning unhealthy, one on recovering. Pure."""

import socket
from dataclasses import asdict, dataclass

from josh_units.store.health import UNHEALTHY, Health
from josh_units.text.times import to_utc_text
from josh_units.text.wording import printable

# Stands for the source in events about the tool itself. No source can have this name.
ITSELF = "units"


@dataclass(frozen=True)
class Event:
    source: str
    state: str
    previous_state: str
    reason: str
    host: str
    at: str
    error: str | None = None
    warning: str | None = None

    @classmethod
    def now(cls, source: str, change: tuple[str, str], reason: str, now: float) -> "Event":
        """`change` is the state before and after."""
        return cls(source, change[1], change[0], reason, socket.gethostname(), to_utc_text(now))

    @property
    def headline(self) -> str:
        who = "josh-units" if self.source == ITSELF else self.source
        state = f"{self.state}, with a warning" if self.warning else self.state
        return printable(f"{who} on {self.host} is {state}")

    @property
    def text(self) -> str:
        return printable(
            f"{self.headline}: {self.reason}" + (f" ({self.error})" if self.error else "")
        )

    def payload(self) -> dict[str, object]:
        """`text` is what chat webhooks show."""
        return {**asdict(self), "healthy": self.state not in UNHEALTHY, "text": self.text}


def settled_state(before: str, row: Health) -> str:
    """The state to remember. A retry under way, or a failure that is tolerated, decides nothing."""
    is_retry = row.state in ("running", "retrying") and before in ("late", "blocked")
    return before if is_retry or row.is_tolerated else row.state


def is_news(before: str, after: str) -> bool:
    return (before in UNHEALTHY) != (after in UNHEALTHY)
