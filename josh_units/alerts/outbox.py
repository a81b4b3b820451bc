"""The outbox: the alert state, the events that wait, and their delivery to the channels.

It is root's own file, not a table: no job can forge or drop an alert, and a damaged database can
itself be alerted on.
"""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from josh_units.alerts import channels
from josh_units.alerts.events import ITSELF, Event, EventState, summary, without_details
from josh_units.alerts.transport import Refused, Undelivered
from josh_units.errors import JoshUnitsError
from josh_units.host import clock, files, old_formats
from josh_units.host.scope import Scope
from josh_units.host.settings import Alerts
from josh_units.model.paths import OUTBOX_FILE, SPARE_OUTBOX_FILE
from josh_units.text.times import HOUR, MINUTE, to_utc_text

BROKEN_AFTER = 15 * MINUTE

_DAMAGED = ".damaged"
_LONGEST_SHORT_WAIT = 30  # a `Retry-After` up to this is waited for within the pass
_ALL_SHORT_WAITS = 120
_LONGEST_RETRY_AFTER = 6 * HOUR
_MAX_SET_ASIDE = 20
_MAX_WAITING = 20  # of one source, for a channel that people read
# A save writes all that waits. So each delivery is saved at once only while few are left, and
# until then the deliveries of so many seconds are saved together.
_FEW_DELIVERIES = 20
_SECONDS_UNSAVED = 1

Log = Callable[[str], None]


@dataclass
class SourceAlertState:
    """What the alerts so far have said about one source. Its fields are stored keys."""

    state: EventState = "new"
    at: float = 0  # of the last alert or reminder
    outcome_run_id: int | None = None  # the last run whose outcome a pass has seen
    failures: int = 0  # in a row, up to that run
    # Those since its last run without any; see `track_warning`. None if they are not known.
    warnings: dict[str, int] | None = field(default_factory=dict)
    range_ended_at: str | None = None
    channels: list[str] | None = None  # that have been alerted; None if they are not known
    # Those of them that hold it for unhealthy, if the alert of its cause speaks for it to the rest.
    alerted: list[str] | None = None
    known_to: list[str] = field(default_factory=list)  # the destinations that know, either way
    unexplained_since: float = 0  # since when no cause's alert has spoken for it
    unusual_run_id: int = 0  # the last run that was told of as unusual
    unusual_at: float = 0  # and when
    at_risk_of: str | None = None  # the last deadline that was warned of
    missed_at: str | None = None  # the last missed deadline that a pass has seen
    miss_alerted_at: float = 0  # of the last alert of a miss, while it has not caught up


@dataclass
class OwnAlertState:
    """What one channel's alerts have said about the tool itself. Its fields are stored keys."""

    state: EventState = "ok"
    troubles: list[str] = field(default_factory=list)
    at: float = 0


@dataclass
class ChannelFailure:
    """A channel whose last delivery was not accepted."""

    since: float
    error: str
    was_refused: bool = False
    not_before: float = 0  # from `Retry-After`

    def is_broken(self, now: float) -> bool:
        """Whether the channel has refused an alert, or has been failing for long."""
        return self.was_refused or now - self.since >= BROKEN_AFTER


@dataclass
class Outbox:
    """The contents of outbox.json."""

    source_states: dict[str, SourceAlertState] = field(default_factory=dict)  # by source
    # by channel; "" for any
    own_states: dict[str, OwnAlertState] = field(default_factory=dict)
    pending: list[tuple[str, Event]] = field(default_factory=list)  # channel, event; oldest first
    set_aside: list[tuple[str, Event]] = field(default_factory=list)  # the last that were refused
    failing: dict[str, ChannelFailure] = field(default_factory=dict)  # by channel
    failed_steps: dict[str, int] = field(default_factory=dict)  # of the pass: times in a row
    muted: dict[str, float] = field(default_factory=dict)  # by source: until when, as last seen

    @property
    def undelivered(self) -> list[tuple[str, Event]]:
        """The events that wait, but not those that a pass is sending for the first time."""
        return [(channel, event) for channel, event in self.pending if channel in self.failing]


class DamagedOutbox(JoshUnitsError):
    """The outbox's file cannot be parsed."""

    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} is damaged, so alerts that waited in it may be lost",
            "Run `josh-units health-pass`, which tells anew of whatever is still unhealthy.",
        )
        self.path = path


def read_outbox(scope: Scope) -> Outbox:
    """Read the outbox, which is empty if it has no file. Raises `DamagedOutbox`."""
    path = Path(scope.at(SPARE_OUTBOX_FILE if is_kept_in_memory(scope) else OUTBOX_FILE))
    try:
        return parse_outbox(json.loads(path.read_bytes()), path.stat().st_mtime)
    except FileNotFoundError:
        return Outbox()
    except (ValueError, KeyError, TypeError, AttributeError):
        raise DamagedOutbox(path) from None


def damaged_copies(scope: Scope) -> list[str]:
    """List the files that are left of outboxes which a pass has found damaged."""
    copies = (scope.at(path) + _DAMAGED for path in (OUTBOX_FILE, SPARE_OUTBOX_FILE))
    return list(filter(os.path.exists, copies))


def _read_or_reset(scope: Scope, log: Log) -> Outbox:
    try:
        return read_outbox(scope)
    except DamagedOutbox as error:
        log(f"{error.message}; whatever is still unhealthy is told again")
        error.path.rename(f"{error.path}{_DAMAGED}")
        return Outbox()


def as_json(outbox: Outbox) -> str:
    """Return the text of outbox.json, whose keys every release must be able to read."""
    details = {name: dict(vars(state)) for name, state in outbox.source_states.items()}
    states = {name: values.pop("state") for name, values in details.items()}
    stored = {
        "format": 1,
        "told": details,
        "told_of_itself": outbox.own_states,
        "pending": outbox.pending,
        "set_aside": outbox.set_aside,
        "failing": outbox.failing,
        "failed_steps": outbox.failed_steps,
        "muted": outbox.muted,
        "states": states,
    }
    return json.dumps(stored, default=vars)


def write_outbox(scope: Scope, text: str) -> None:
    """Write it to the disk. If that fails it is kept in /run, and the error is raised."""
    try:
        files.write_atomically(scope.at(OUTBOX_FILE), text, 0o600)
    except OSError:
        files.write_atomically(scope.at(SPARE_OUTBOX_FILE), text, 0o600)
        raise
    if is_kept_in_memory(scope):
        os.unlink(scope.at(SPARE_OUTBOX_FILE))


def is_kept_in_memory(scope: Scope) -> bool:
    """Whether the outbox is in /run, since the disk could not be written."""
    return os.path.exists(scope.at(SPARE_OUTBOX_FILE))


def parse_outbox(values: dict[str, Any], written_at: float) -> Outbox:
    """Build the outbox from the values in its file, which any version may have written."""
    values = old_formats.outbox(values, written_at)

    def events(key: str) -> list[tuple[str, Event]]:
        return [(channel, Event(**event)) for channel, event in values.get(key, ())]

    states = values["states"]
    failing = {name: ChannelFailure(**stored) for name, stored in values["failing"].items()}
    return Outbox(
        {name: SourceAlertState(states[name], **stored) for name, stored in values["told"].items()},
        {name: OwnAlertState(**stored) for name, stored in values["told_of_itself"].items()},
        events("pending"),
        events("set_aside"),
        failing,
        dict(values.get("failed_steps", {})),
        dict(values.get("muted", {})),
    )


class Sender:
    """The outbox for the length of one pass. `fail` gets what went wrong, and `log` the rest.

    `alerts` is None if those settings cannot be read. Then all that waits goes on waiting.
    """

    def __init__(self, scope: Scope, alerts: Alerts | None, log: Log, fail: Log) -> None:
        self._scope, self._log, self._fail = scope, log, fail
        self.alerts, self.knows_channels = alerts or Alerts(), alerts is not None
        self.recipients = channels.recipients(scope, self.alerts)
        self.outbox = _read_or_reset(scope, log)
        self.cannot_write: str | None = None
        self.cluster_id: str | None = None
        self.shared_by: dict[str, list[str]] = {}  # the hosts that may alert of each shared subject
        self._saved = None if is_kept_in_memory(scope) else as_json(self.outbox)
        self._saved_at, self._began_at = clock.monotonic(), clock.now()
        self._given_up: set[str] = set()  # the channels that have failed in this pass
        self._refusing: set[str] = set()  # those that have refused an alert in it
        self._seconds_to_wait: float = _ALL_SHORT_WAITS
        self._done: set[tuple[str, int]] = set()  # channel, id of an event that is to leave
        self._remove_done()

    def post(self, event: Event, to: Sequence[str]) -> None:
        """Queue the event for each of these channels."""
        as_typed, command = self._scope.as_typed, event.next_command
        event = replace(
            event, reason=as_typed(event.reason), next_command=command and as_typed(command)
        )
        if hosts := self.shared_by.get(event.source):
            event = replace(event, cluster_id=self.cluster_id, shared_by=hosts)
        if to:
            self._log(f"Alert: {summary(event)}")
        for channel in to:
            self.outbox.pending.append((channel, event))
            waiting = self._waiting[channel, event.source]
            waiting.append(event)
            if channel in self.outbox.failing and channels.is_for_people(channel):
                for oldest in waiting[:-_MAX_WAITING]:
                    self._drop(channel, oldest, "too far behind")
                del waiting[:-_MAX_WAITING]

    def is_waiting(self, channel: str, source: str) -> bool:
        """Whether the channel has yet to get an event about that source."""
        return bool(self._waiting.get((channel, source)))

    def due(self) -> list[tuple[str, Event]]:
        """List what waits, but for the events that a mute holds back."""
        held = {name for name, until in self.outbox.muted.items() if until > self._began_at}
        return [
            (channel, event) for channel, event in self.outbox.pending if event.source not in held
        ]

    def withdraw(self, source: str, host: str) -> bool:
        """Leave the events about that source to another host, and return whether there were any."""
        events = [(to, event) for to, event in self.outbox.pending if event.source == source]
        for channel, event in events:
            self._log(f"Left to {host}: {summary(event)}")
            self._done.add((channel, id(event)))
        self._remove_done()
        return bool(events)

    def drop_removed_channels(self, addresses: Mapping[str, Sequence[str]]) -> None:
        """Drop the events whose channel is no longer configured.

        `addresses` holds each source's `mail_to`. The events of a removed source stay if another
        source has the same address.
        """
        outbox = self.outbox
        every = set(self.recipients.of_any([a for own in addresses.values() for a in own]))
        for channel, event in outbox.pending:
            own = addresses.get(event.source)
            if not channels.is_among(channel, every if own is None else self.recipients.of(own)):
                self._drop(channel, event, "gone")
        self._remove_done()
        in_use = every | {channel for channel, _ in outbox.pending}
        outbox.failing = {
            name: failure for name, failure in outbox.failing.items() if name in in_use
        }

    def flush(self, *, to_people: bool = True) -> None:
        """Deliver what waits. A channel stops at a failure, so no recovery overtakes its alert."""
        self.save()  # before anything is sent, so that a power cut loses no alert
        by_channel = defaultdict(list)
        for channel, event in self.due():
            by_channel[channel].append(event)
        # A channel is not tried while a mute holds all that it has, so it must not turn broken.
        muted_channels = {channel for channel, _ in self.outbox.pending} - by_channel.keys()
        for channel in muted_channels - self.broken_channels().keys():
            self.outbox.failing.pop(channel, None)
        deliveries: list[tuple[str, list[Event]]] = []
        for channel, events in by_channel.items():
            if not channels.is_for_people(channel):
                deliveries += [(channel, [event]) for event in events]
            elif to_people:
                deliveries.append((channel, events))
        for index, (channel, events) in enumerate(deliveries):
            if self._may_try(channel):
                self._try(channel, events)
                are_few_left = len(deliveries) - index <= _FEW_DELIVERIES
                if are_few_left or clock.monotonic() - self._saved_at >= _SECONDS_UNSAVED:
                    self.save()
        self.save()

    def probe_refusing_channels(self) -> None:
        """Send a notice by each channel that has refused an alert and has nothing else to send.

        One that takes it counts as working. Otherwise it would stay broken until the next alert.
        """
        reason = "This channel has refused alerts, and takes them again"
        notice = Event(ITSELF, "ok", "ok", reason, to_utc_text(clock.now()), kind="warning")
        command = self._scope.as_typed("sudo josh-units status")
        notice = replace(notice, warning=reason, next_command=command)
        busy = self._refusing | {channel for channel, _ in self.due()}
        for channel, failing in list(self.outbox.failing.items()):
            if failing.was_refused and channel not in busy and self._may_try(channel):
                try:
                    self._deliver(channel, [notice])
                except Undelivered as error:
                    self.record_delivery(channel, error)
                else:
                    self.record_delivery(channel, None)

    def record_delivery(self, channel: str, error: Undelivered | None) -> None:
        """Record how a delivery went. One that is accepted clears the channel's failure."""
        before, now = self.outbox.failing.pop(channel, None), clock.now()
        if error:
            was_refused = isinstance(error, Refused) or bool(before and before.was_refused)
            not_before = now + min(error.retry_after or 0, _LONGEST_RETRY_AFTER)
            since = before.since if before else now
            self.outbox.failing[channel] = ChannelFailure(
                since, str(error), was_refused, not_before
            )

    def broken_channels(self) -> dict[str, ChannelFailure]:
        """Return the failure of each channel that counts as broken."""
        return {
            name: failure
            for name, failure in self.outbox.failing.items()
            if failure.is_broken(clock.now())
        }

    def save(self, *, even_if_unchanged: bool = False) -> None:
        """Write the outbox if it has changed. An error is reported, and kept in `cannot_write`."""
        self._remove_done()
        if (text := as_json(self.outbox)) != self._saved or even_if_unchanged:
            try:
                write_outbox(self._scope, text)
                self.cannot_write = None
            except OSError as error:
                if self.cannot_write is None:
                    self._fail(f"Cannot write the outbox: {error}")
                self.cannot_write = error.strerror
        self._saved, self._saved_at = text, clock.monotonic()

    def _drop(self, channel: str, event: Event, why: str) -> None:
        self._log(f"{channel} is {why}, and never got: {summary(event)}")
        self._done.add((channel, id(event)))

    def _remove_done(self) -> None:
        """Remove the delivered and the dropped events all at once, and index the rest."""
        outbox = self.outbox
        outbox.pending = [
            (to, event) for to, event in outbox.pending if (to, id(event)) not in self._done
        ]
        self._done.clear()
        self._waiting: dict[tuple[str, str], list[Event]] = defaultdict(list)
        for channel, event in outbox.pending:
            self._waiting[channel, event.source].append(event)

    def _may_try(self, channel: str) -> bool:
        failing = self.outbox.failing.get(channel)
        is_too_soon = failing is not None and clock.now() < failing.not_before
        return self.knows_channels and channel not in self._given_up and not is_too_soon

    def _try(self, channel: str, events: list[Event]) -> None:
        try:
            self._deliver_whole_or_short(channel, events)
        except Refused as error:
            self._refusing.add(channel)
            self.record_delivery(channel, error)
            self._fail(f"Alert by {channel} was refused, and is set aside: {error}")
            refused = [(channel, event) for event in events]
            self.outbox.set_aside = [*self.outbox.set_aside, *refused][-_MAX_SET_ASIDE:]
        except Undelivered as error:
            self.record_delivery(channel, error)
            self._given_up.add(channel)
            self._fail(f"Alert by {channel} failed, and is kept for the next pass: {error}")
            return
        else:
            self.record_delivery(channel, None)
        self._done.update((channel, id(event)) for event in events)

    def _deliver_whole_or_short(self, channel: str, events: list[Event]) -> None:
        """If the channel refuses the events, try them without their details."""
        try:
            self._deliver(channel, events)
        except Undelivered as error:
            failing = self.outbox.failing.get(channel)
            is_broken = failing is not None and failing.is_broken(clock.now())
            may_be_refused = is_broken and not channels.reports_refusals(channel)
            if not (isinstance(error, Refused) or may_be_refused):
                raise
            self._deliver(channel, [without_details(event) for event in events])
            self._log(f"Alert by {channel} has gone without its details: {error}")

    def _deliver(self, channel: str, events: list[Event]) -> None:
        while True:
            try:
                return channels.deliver(self.alerts, channel, events)
            except Undelivered as error:
                wait = None if error.retry_after is None else max(error.retry_after, 1)
                if wait is None or wait > min(_LONGEST_SHORT_WAIT, self._seconds_to_wait):
                    raise
                self._seconds_to_wait -= wait
                clock.sleep(wait)
