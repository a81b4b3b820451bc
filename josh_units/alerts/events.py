"""`Event`: one alert about a source or about the tool itself, and its texts. Pure."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Literal

from josh_units.model.health import UNHEALTHY, State
from josh_units.text.wording import counted, listed, printable, some_of

# Stands for the source in events about the tool itself. No source can have this name.
ITSELF = "units"
# Begins the source of an event about a host of the cluster.
HOST_PREFIX = "host:"

EventState = Literal[State, "test"]
Kind = Literal["change", "warning", "deadline", "range", "reminder"]

_MAX_EVENTS_IN_FULL = 10
_MAX_NAMES = 20
_ZERO_WIDTH_SPACE = "\u200b"
_ELLIPSIS = "..."

# The states that "is" does not fit.
_NEWS = {
    "failed": "has failed",
    "paused-too-long": "has been paused for too long",
    "new": "is waiting for its first run",
    "ok": "is OK again",
}
_LASTING = {"failed": "failing", "paused-too-long": "paused"}


@dataclass(frozen=True)
class Event:
    """One alert. Its fields are those of the JSON that webhooks and commands get."""

    source: str
    state: EventState
    previous_state: EventState
    reason: str
    at: str
    host: str = field(default_factory=lambda: os.uname().nodename)
    kind: Kind = "change"
    error: str | None = None
    warning: str | None = None
    run_id: int | None = None
    last_success_at: str | None = None
    unhealthy_since: str | None = None
    output: str | None = None  # its last lines
    blocked_by: list[str] = field(default_factory=list)
    next_command: str | None = None
    holds_up: list[str] = field(default_factory=list)
    ready_by_at: str | None = None  # the deadline that is out of reach
    missed_at: str | None = None  # the deadline that it has missed
    at_fault: str | None = None  # the source that caused that miss
    # If several hosts may alert of this subject: their cluster's id, and their names.
    cluster_id: str | None = None
    shared_by: list[str] = field(default_factory=list)

    @property
    def is_healthy(self) -> bool:
        return self.state not in UNHEALTHY


def headline(event: Event) -> str:
    """Say in a few words what has happened, and to which source."""
    who = "josh-units" if event.source == ITSELF else event.source
    if event.state == "test":
        return printable(f"a test alert from {who} on {event.host}")
    if event.kind == "range":
        return printable(f"the backfill of {who} on {event.host} has holes")
    if event.source.startswith(HOST_PREFIX):
        news = "is no longer missing" if event.is_healthy else "has gone silent"
        return printable(f"the host {event.source.removeprefix(HOST_PREFIX)} {news}")
    return printable(f"{who} on {event.host} {_predicate(event)}")


def _predicate(event: Event) -> str:
    if event.kind == "warning":
        return "will miss its deadline" if event.ready_by_at else "has a warning"
    if event.kind == "reminder":
        return f"is still {_LASTING.get(event.state, event.state)}"
    if event.missed_at:
        has_just_failed = event.kind == "change" and event.state == "failed"
        return f"has {'failed, and ' if has_just_failed else ''}missed its deadline"
    warned = ", with a warning" if event.warning and event.is_healthy else ""
    return _NEWS.get(event.state, f"is {event.state}") + warned


def _label(event: Event) -> str:
    """Say in a word or two what the event is about, for a list of many."""
    if event.kind == "reminder":
        return f"still {_LASTING.get(event.state, event.state)}"
    return "with a warning" if event.kind == "warning" and event.is_healthy else event.state


def summary(event: Event) -> str:
    """Describe the event in one line."""
    cause = f" ({event.error})" if event.error else ""
    return printable(f"{headline(event)}: {event.reason}{cause}")


def in_full(event: Event) -> str:
    """Describe the event in full, with its last output and the command to type next."""
    lines = [summary(event)]
    if event.blocked_by:
        lines.append(f"Blocked by: {', '.join(event.blocked_by)}")
    if event.holds_up:
        label = "Not yet caught up" if event.is_healthy else "Holds up"
        lines.append(f"{label}: {some_of(event.holds_up, _MAX_NAMES)}")
    if event.run_id:
        lines.append(f"Run: {event.run_id}")
    if event.source != ITSELF and not event.is_healthy:
        lines.append(f"Last success: {event.last_success_at or 'never'}")
    if event.output:
        lines += ["Its last output:", *(f"  {line}" for line in event.output.splitlines())]
    if event.next_command:
        lines.append(f"Next: {event.next_command}")
    return "\n".join(printable(line.expandtabs()) for line in lines)


def payload(event: Event, most_bytes: int | None = None) -> dict[str, object]:
    """Build the JSON that a program gets. Chats show `text`, which is escaped as Slack asks."""
    import html  # here, since most health passes send nothing

    text = without_mentions(html.escape(in_full(event), quote=False))
    text = shortened(text, most_bytes, text.rpartition("\n")[2] if event.next_command else "")
    fields = {k: v for k, v in asdict(event).items() if k not in ("cluster_id", "shared_by")}
    return {**fields, "healthy": event.is_healthy, "text": text}


def subject(events: Sequence[Event]) -> str:
    """Return the subject of one message about all these events."""
    if len(events) == 1:
        return headline(events[0])
    latest = {event.source: event for event in events}
    if len(latest) == 1:
        return f"{headline(events[-1])}, after {counted(len(events) - 1, 'earlier alert')}"
    labels = Counter(map(_label, latest.values()))
    counts = listed([f"{count:,} {label}" for label, count in labels.items()])
    return printable(f"{counted(len(latest), 'source')} on {events[0].host}: {counts}")


def body(events: Sequence[Event]) -> str:
    """Describe the events in order, as fully as their number allows."""
    first, rest = events[:_MAX_EVENTS_IN_FULL], events[_MAX_EVENTS_IN_FULL:]
    paragraphs = [f"{in_full(event)}\nAt: {event.at}" for event in first]
    return "\n\n".join([*paragraphs, "\n".join(map(summary, rest))]).rstrip() + "\n"


def chat_body(events: Sequence[Event], most_bytes: int) -> str:
    """Return a body for a chat, which mentions nobody and, if cut, still says what to type."""
    text = without_mentions(body(events))
    if len(events) > 1 and len(text.encode()) > most_bytes:
        text = without_mentions(", ".join(f"{event.source} {_label(event)}" for event in events))
        return shortened(f"{text}\nNext: josh-units status", most_bytes, "Next: josh-units status")
    command = events[0].next_command
    return shortened(text, most_bytes, without_mentions(f"Next: {command}") if command else "")


def shortened(text: str, most_bytes: int | None, last_line: str = "") -> str:
    """Cut a text that is too long, and then end it with `last_line` if there is room for that.

    Some services count characters, some UTF-16 units and some bytes. No count exceeds the bytes.
    """
    data = text.encode()
    if most_bytes is None or len(data) <= most_bytes:
        return text
    has_room = last_line and 3 * len(last_line.encode()) < most_bytes
    ending = f"{_ELLIPSIS}\n{last_line}" if has_room else _ELLIPSIS
    start = data[: max(most_bytes - len(ending.encode()), 0)].decode(errors="ignore")
    return (start + ending)[:most_bytes]


def without_details(event: Event) -> Event:
    """Remove all that a job or a person has written, for a channel that refuses that."""
    note = "The details are left out, since this channel did not take them"
    return replace(event, reason=note, error=None, output=None, warning=event.warning and note)


def without_mentions(text: str) -> str:
    """Break up what would ping people in a chat, such as `<!channel>` and `@everyone`."""
    return re.sub(r"(<(?=[!@#]|users/|at>)|(?<!\w)@(?=\w))", rf"\1{_ZERO_WIDTH_SPACE}", text)
