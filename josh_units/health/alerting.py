"""From health to events in the outbox."""

from dataclasses import replace
from sqlite3 import Connection

from josh_units.alerts import channels, news
from josh_units.alerts.events import ITSELF, Event, EventState
from josh_units.alerts.outbox import Told, ToldOfItself
from josh_units.alerts.sending import Sender
from josh_units.alerts.watch import UNWRITABLE_OUTBOX, Trouble
from josh_units.health.clocks import HostClock
from josh_units.health.reasons import full_reason
from josh_units.health.snapshot import Snapshot
from josh_units.health.waits import blockers_among, range_in_words
from josh_units.starts.admission import Fire
from josh_units.starts.facts import read_facts
from josh_units.starts.request import Request
from josh_units.store import ranges, runs
from josh_units.store.connection import open_database
from josh_units.store.health import UNHEALTHY, Health
from josh_units.store.runs import Run
from josh_units.system.layout import Layout
from josh_units.text.times import HOUR, to_utc_text

_OUTPUT_LINES = 10
_LONGEST_OUTPUT = 1000
_LONGEST_ERROR = 500


def note_sources(layout: Layout, sender: Sender, snapshot: Snapshot) -> None:
    """Post what is new about each source, and reminders of what stays broken."""
    outbox, shared = sender.outbox, channels.configured(sender.alerts)
    outbox.told = {name: told for name, told in outbox.told.items() if name in snapshot.sources}
    with open_database(layout, snapshot.host.database) as db:
        for row in snapshot.rows:
            own = (f"mail {address}" for address in snapshot.sources[row.source].source.mail_to)
            # With nobody to tell nothing counts as told, so a channel added later hears of it.
            if to := list(dict.fromkeys([*shared, *own])):
                _SourceNews(layout, db, sender, snapshot, row, to).post()


def note_itself(sender: Sender, state: EventState, troubles: list[Trouble], now: float) -> None:
    """Tell each channel that works how the tool itself is doing, if that has changed."""
    told, keys = sender.outbox.told_of_itself, {trouble.key for trouble in troubles}
    reason = " ".join(f"{one.problem}. {one.fix}" for one in troubles) or "All is in order again"
    event = Event(ITSELF, state, "ok", reason, to_utc_text(now))
    event = replace(event, next_command="sudo josh-units doctor" if troubles else None)
    configured, usual = channels.configured(sender.alerts), told.get("", ToldOfItself())
    sender.outbox.told_of_itself = {channel: told.get(channel, usual) for channel in configured}
    for channel in (one for one in configured if one not in sender.broken_channels()):
        before = sender.outbox.told_of_itself[channel]
        is_due = troubles and news.is_reminder_due(before.at, sender.alerts.remind_every, now)
        known = set(before.troubles) if before.state == state else set()
        # A full disk makes one step after another fail, and that is no further news.
        is_more = keys - known and UNWRITABLE_OUTBOX not in keys & known
        if before.state != state or is_more:
            sender.post(replace(event, previous_state=before.state), [channel])
        elif is_due and channels.is_for_people(channel):
            sender.post(replace(event, previous_state=state, kind="reminder"), [channel])
        else:
            continue
        sender.outbox.told_of_itself[channel] = ToldOfItself(state, sorted(keys | known), now)


class _SourceNews:
    def __init__(
        self,
        layout: Layout,
        db: Connection,
        sender: Sender,
        snapshot: Snapshot,
        row: Health,
        to: list[str],
    ) -> None:
        self._layout, self._db, self._sender, self._row, self._to = layout, db, sender, row, to
        self._source, self._now = snapshot.sources[row.source].source, snapshot.now

    def post(self) -> None:
        row, outbox = self._row, self._sender.outbox
        told = outbox.told.get(row.source) or Told(outcome_run_id=self._run_of_an_hour_ago())
        before, after, told_at = told.state, news.settled_state(told.state, row), self._now
        if before not in UNHEALTHY and after not in UNHEALTHY and (run := self._unseen(told)):
            reason = f"Run {run.id} failed, and the source has recovered since"
            self._send(replace(self._event(before, "failed", run), reason=reason, warning=None))
            before = "failed"
        if news.is_news(before, after):
            self._send(self._event(before, after))
        elif row.warning and not told.has_warning:
            self._send(replace(self._event(before, after), kind="warning"))
        elif after in UNHEALTHY and self._is_reminder_due(told):
            self._remind(replace(self._event(before, after), kind="reminder"))
        else:
            told_at = told.at
        if row.range_ended_at not in (None, told.range_ended_at):
            self._tell_of_holes(after)
        outbox.told[row.source] = Told(
            after,
            told_at,
            row.last_outcome_run_id or 0,
            row.failures,
            bool(row.warning),
            row.range_ended_at,
        )

    def _run_of_an_hour_ago(self) -> int:
        """Of a source that is new to the outbox, older failures are no news."""
        recent = runs.outcomes_after(self._db, self._row.source, 0)
        old = [run.id for run in recent if run.started_at < to_utc_text(self._now - HOUR)]
        return max(old, default=0)

    def _unseen(self, told: Told) -> Run | None:
        """A failure that came and went between two passes."""
        if told.outcome_run_id in (None, self._row.last_outcome_run_id):
            return None
        ended = runs.outcomes_after(self._db, self._row.source, told.outcome_run_id or 0)
        ended = [run for run in ended if run.id <= (self._row.last_outcome_run_id or 0)]
        return news.unseen_failure(ended, told.failures, self._source.alert_after_failures)

    def _is_reminder_due(self, told: Told) -> bool:
        is_due = news.is_reminder_due(told.at, self._sender.alerts.remind_every, self._now)
        return is_due and self._row.needs_attention

    def _remind(self, event: Event) -> None:
        waiting = {to for to, one in self._sender.outbox.pending if one.source == event.source}
        people = [to for to in self._to if channels.is_for_people(to) and to not in waiting]
        self._sender.post(event, people)

    def _tell_of_holes(self, state: EventState) -> None:
        if asked := ranges.read_range(self._layout, self._row.source):
            words, at = range_in_words(self._row) or "", to_utc_text(self._now)
            event = Event(asked.source, state, state, words, at, kind="range", warning=words)
            self._send(replace(event, next_command=f"sudo {asked.command}"))

    def _send(self, event: Event) -> None:
        self._sender.post(event, self._to)

    def _event(self, before: EventState, after: EventState, failed: Run | None = None) -> Event:
        row = self._row
        if after == "failed" and not failed:
            failed = runs.by_id(self._db, row.source, row.last_outcome_run_id or 0)
        blockers = self._blockers() if after == "blocked" else []
        return Event(
            row.source,
            after,
            before,
            full_reason(row, HostClock(self._now)),
            to_utc_text(self._now),
            error=str(failed.error)[:_LONGEST_ERROR] if failed and failed.error else None,
            warning=row.warning and str(row.warning)[:_LONGEST_ERROR],
            run_id=failed.id if failed else row.last_run_id,
            last_success_at=row.last_success_at,
            unhealthy_since=row.unhealthy_since,
            output=_last_lines(failed),
            blocked_by=blockers,
            next_command=_next_command(row, after, blockers, failed),
        )

    def _blockers(self) -> list[str]:
        source, fire = self._source, Fire(self._now, self._now)
        if chained := blockers_among(source.after, self._row):
            return chained
        facts = read_facts(self._db, self._layout, source, Request(), fire)
        return list(facts.stale_dependencies or facts.busy_dependencies or source.depends_on)


def _last_lines(run: Run | None) -> str | None:
    lines = str(run.output).rstrip().splitlines()[-_OUTPUT_LINES:] if run and run.output else []
    return "\n".join(lines)[-_LONGEST_OUTPUT:] or None


def _next_command(
    row: Health, state: EventState, blockers: list[str], failed: Run | None
) -> str | None:
    if failed and row.state != "failed":
        return f"sudo josh-units logs {row.source} --run {failed.id}"
    if state == "paused-too-long":
        return f"sudo josh-units resume {row.source}"
    if state == "misconfigured":
        return "sudo josh-units doctor"
    if state in UNHEALTHY or row.warning:
        return f"sudo josh-units why {blockers[0] if blockers else row.source}"
    return None
