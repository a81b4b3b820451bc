"""From health to events, and from the outbox to the channels."""

from collections.abc import Callable
from dataclasses import replace

from josh_units.alerts.delivery import Undelivered, channels, deliver
from josh_units.alerts.events import ITSELF, Event, is_news, settled_state
from josh_units.alerts.outbox import Outbox
from josh_units.health.reasons import full_reason
from josh_units.health.snapshot import Snapshot
from josh_units.health.waits import range_in_words
from josh_units.store import ranges, runs, settings
from josh_units.store.connection import open_database
from josh_units.store.health import Health
from josh_units.system import layout as paths
from josh_units.system.layout import Layout


class Alerting:
    def __init__(
        self, layout: Layout, say: Callable[[str], None], fail: Callable[[str], None]
    ) -> None:
        self._layout, self._say, self._fail = layout, say, fail
        self.alerts = settings.read_alerts(layout)
        self._path = layout.at(paths.OUTBOX_FILE)
        self._outbox = Outbox.read(self._path)
        self._saved = self._outbox.copy()

    def note_sources(self, snapshot: Snapshot) -> None:
        states = self._outbox.states
        for name in states.keys() - snapshot.sources.keys() - {ITSELF}:
            del states[name]
        warned: set[str] = set()
        for row in snapshot.rows:
            # With nobody to tell nothing counts as told, so a channel added later hears of it.
            if to := channels(self.alerts, snapshot.sources[row.source].source.mail_to):
                before = states.get(row.source, "new")
                states[row.source] = after = settled_state(before, row)
                has_new_warning = row.warning and row.source not in self._outbox.warned
                if is_news(before, after) or has_new_warning:
                    reason = full_reason(row, snapshot.now)
                    event = Event.now(row.source, (before, after), reason, snapshot.now)
                    error = self._error(snapshot, row)
                    self._post(replace(event, error=error, warning=row.warning), to)
                self._note_range(row, snapshot.now, to)
                warned.update([row.source] if row.warning else [])
        self._outbox.warned = warned

    def _note_range(self, row: Health, now: float, to: list[str]) -> None:
        """Tell once of a range that has ended with holes."""
        told = self._outbox.ranges.pop(row.source, None)
        if row.range_ended_at and (asked := ranges.read_range(self._layout, row.source)):
            self._outbox.ranges[row.source] = row.range_ended_at
            if told != row.range_ended_at:
                warning = f"{range_in_words(row)}. Go on with: {asked.command}"
                event = Event.now(row.source, (row.state, row.state), warning, now)
                self._post(replace(event, warning=warning), to)

    def note_itself(self, state: str, reason: str, now: float) -> None:
        if to := channels(self.alerts):
            before, self._outbox.states[ITSELF] = self._outbox.states.get(ITSELF, "ok"), state
            if before != state:
                self._post(Event.now(ITSELF, (before, state), reason, now), to)

    def flush(self) -> None:
        """A channel stops at its first failure, so that a recovery never overtakes its alert."""
        self._save()
        failed = set()
        for channel, event in list(self._outbox.pending):
            if channel in failed:
                continue
            try:
                self._send(channel, event)
            except Undelivered as error:
                failed.add(channel)
                self._outbox.stuck.add(channel)
                self._fail(f"Alert by {channel} failed, and is kept for the next pass: {error}")
            else:
                self._outbox.stuck.discard(channel)
                self._outbox.pending.remove((channel, event))
            self._save()

    def _send(self, channel: str, event: Event) -> None:
        if channel.startswith("mail ") or channel in channels(self.alerts):
            deliver(self.alerts, channel, event)
        else:
            self._say(f"The {channel} is no longer configured, and never got: {event.text}")

    def _post(self, event: Event, to: list[str]) -> None:
        self._say(f"Alert: {event.text}")
        self._outbox.pending += [(channel, event) for channel in to]

    def _error(self, snapshot: Snapshot, row: Health) -> str | None:
        if row.state != "failed":
            return None
        with open_database(self._layout, snapshot.host.database) as db:
            run = runs.by_id(db, row.source, row.last_outcome_run_id or 0)
        return str(run.error)[:500] if run and run.error else None

    def _save(self) -> None:
        """On a full disk the alerts still go out, at the price of being repeated."""
        if self._outbox != self._saved:
            try:
                self._outbox.write(self._path)
            except OSError as error:
                self._fail(f"Cannot write {self._path}: {error.strerror}")
            self._saved = self._outbox.copy()
