"""Turning health into events: which changes are worth an alert, and what the alert says."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from josh_units.alerts import channels
from josh_units.alerts.events import ITSELF, Event, EventState
from josh_units.alerts.outbox import OwnAlertState, Sender, SourceAlertState
from josh_units.health.reasons import blockers_among, full_reason, range_in_words
from josh_units.health.self_check import UNWRITABLE_OUTBOX, Trouble
from josh_units.health.snapshot import HostClock, Snapshot
from josh_units.model.health import UNHEALTHY, Health
from josh_units.model.run import Run
from josh_units.store import Details, Store
from josh_units.text.times import HOUR, stored_time, to_utc_text

_OUTPUT_LINES = 10
_LONGEST_OUTPUT = 1000
_LONGEST_ERROR = 500

# Sources that were alerted on in one pass get their reminders in one, too.
_REMINDER_SLACK = 120
_MAX_WARNINGS = 50
# What differs from run to run in the same warning: a figure that is no part of a name, a plural.
_INCIDENTAL = re.compile(r"(?<![^\s(])\d[\d,.]*[a-z%]{0,2}(?![^\s):])|\b(?:is|are)\b|s\b")


def post_source_changes(store: Store, sender: Sender, snapshot: Snapshot) -> None:
    """Post what is new about each source, and reminders of what stays broken."""
    outbox, before = sender.outbox, sender.outbox.source_states
    outbox.source_states = {
        name: state for name, state in before.items() if name in snapshot.sources
    }
    mutes = {row.source: stored_time(row.muted_until) for row in snapshot.rows if row.muted_until}
    earlier_mutes = dict(outbox.muted)
    for name, installed in snapshot.sources.items():
        old = installed.source.renamed_from
        if old and old in before and old not in snapshot.sources:
            outbox.source_states[name] = before[old]
            earlier_mutes[name] = earlier_mutes.get(old, 0)
        if old and name in mutes and old not in snapshot.sources:
            mutes[old] = mutes[name]  # the events that wait still bear that name
    outbox.muted |= mutes
    ended, details = _read_runs(store, snapshot, outbox.source_states)
    for row in snapshot.rows:
        to = sender.recipients.of(snapshot.sources[row.source].source.mail_to)
        state = outbox.source_states.get(row.source)
        if row.source in mutes:  # the state is kept, to compare with at the mute's end
            outbox.source_states[row.source] = state or SourceAlertState(channels=to)
            continue
        known = to if state is None or state.channels is None else state.channels
        # A channel that was not there before is alerted to what is still wrong.
        if added := [channel for channel in to if not channels.is_among(channel, known)]:
            blank = SourceAlertState(outcome_run_id=row.last_outcome_run_id)
            _SourceChanges(sender, snapshot, row, added, details.get(row.source), []).post(blank)
        rest = [channel for channel in to if channel not in added]
        changes = _SourceChanges(
            sender, snapshot, row, rest, details.get(row.source), ended.get(row.source, [])
        )
        state = changes.post(state, earlier_mutes.get(row.source, 0))
        outbox.source_states[row.source] = replace(state, channels=to)
    outbox.muted = mutes


def _read_runs(
    store: Store, snapshot: Snapshot, states: Mapping[str, SourceAlertState]
) -> tuple[dict[str, list[Run]], dict[str, Details]]:
    """Read the runs whose outcomes no pass has seen, and the details of sources in trouble."""
    last_outcomes = {row.source: row.last_outcome_run_id or 0 for row in snapshot.rows}
    seen = {name: state.outcome_run_id for name, state in states.items() if name in last_outcomes}
    behind = {
        name: id_ for name, id_ in seen.items() if id_ is not None and id_ != last_outcomes[name]
    }
    new = {name: 0 for name, last in last_outcomes.items() if last and name not in states}
    troubled = [
        row for row in snapshot.rows if row.state not in ("ok", "new") or row.range_ended_at
    ]
    known = {name: installed.source for name, installed in snapshot.sources.items()}
    # Of a source that is new to the outbox, older failures are no news.
    found = store.outcomes_after(behind) | store.outcomes_after(new, snapshot.now - HOUR)
    details = store.read_details(known, troubled, snapshot.now) if troubled else {}
    ended = {
        name: [run for run in runs if run.id <= last_outcomes[name]] for name, runs in found.items()
    }
    return ended, details


def post_own_changes(
    sender: Sender, state: EventState, troubles: list[Trouble], now: float
) -> None:
    """Post the tool's own state to each channel that works, if that state has changed."""
    by_channel, keys = sender.outbox.own_states, {trouble.key for trouble in troubles}
    reason = (
        " ".join(f"{trouble.problem}. {trouble.fix}" for trouble in troubles)
        or "All is in order again"
    )
    event = Event(ITSELF, state, "ok", reason, to_utc_text(now))
    event = replace(event, next_command="sudo josh-units doctor" if troubles else None)
    configured, usual = sender.recipients.of(), by_channel.get("", OwnAlertState())
    sender.outbox.own_states = {channel: by_channel.get(channel, usual) for channel in configured}
    for channel in (name for name in configured if name not in sender.broken_channels()):
        before = sender.outbox.own_states[channel]
        is_due = troubles and is_reminder_due(before.at, sender.alerts.remind_every, now)
        known = set(before.troubles) if before.state == state else set()
        # A full disk makes one step after another fail, and that is no further news.
        is_more = keys - known and UNWRITABLE_OUTBOX not in keys & known
        if before.state != state or is_more:
            sender.post(replace(event, previous_state=before.state), [channel])
        elif is_due and channels.is_for_people(channel):
            sender.post(replace(event, previous_state=state, kind="reminder"), [channel])
        else:
            continue
        sender.outbox.own_states[channel] = OwnAlertState(state, sorted(keys | known), now)


class _SourceChanges:
    """The events of one source in one pass. `ended` holds the runs that no pass has seen."""

    def __init__(
        self,
        sender: Sender,
        snapshot: Snapshot,
        row: Health,
        to: list[str],
        details: Details | None,
        ended: list[Run],
    ) -> None:
        self._sender, self._row, self._to = sender, row, to
        self._details, self._ended = details, ended
        self._source, self._now = snapshot.sources[row.source].source, snapshot.now

    def post(self, previous: SourceAlertState | None, muted_until: float = 0) -> SourceAlertState:
        """Post what has changed since the previous alert state, and return the new one.

        `muted_until` is the end of a mute that is over. Of what happened during that mute, only
        what is still wrong is posted.
        """
        row = self._row
        previous = previous or SourceAlertState()
        before, after, alerted_at = previous.state, settled_state(previous.state, row), self._now
        ended = self._ended
        missed = unseen_failure(ended, previous.failures, self._source.alert_after_failures)
        ended = [run for run in ended if stored_time(run.finished_at) >= muted_until]
        if missed and missed in ended and before not in UNHEALTHY and after not in UNHEALTHY:
            has_recovered = any(run.status == "success" and run.id > missed.id for run in ended)
            recovery = ", and the source has recovered since" if has_recovered else ""
            event = self._event(before, "failed", missed)
            self._send(replace(event, reason=f"Run {missed.id} failed{recovery}", warning=None))
            before = "failed"
        if is_change := is_news(before, after):
            self._send(self._event(before, after))
        warnings, is_warning_new = self._post_earlier_warnings(previous, ended, after)
        if is_change:
            pass  # that event has the warning too
        elif is_warning_new:
            self._send(replace(self._event(before, after), kind="warning"))
        elif muted_until and row.needs_attention:
            self._remind(before, after, self._to)
        elif after in UNHEALTHY and self._is_reminder_due(previous):
            self._remind(before, after, filter(channels.is_for_people, self._to))
        else:
            alerted_at = previous.at
        if row.range_ended_at not in (None, previous.range_ended_at):
            self._post_incomplete_range(after)
        last_outcome = row.last_outcome_run_id or 0
        return SourceAlertState(
            after, alerted_at, last_outcome, row.failures, warnings, row.range_ended_at
        )

    def _post_earlier_warnings(
        self, previous: SourceAlertState, ended: list[Run], state: EventState
    ) -> tuple[dict[str, int], bool]:
        """Post the new warnings of all runs but the last. Return `track_warning` of the last."""
        warnings = previous.warnings
        if warnings is None:
            return track_warning({}, self._row.warning)[0], False
        for run in [run for run in ended if run.mode == "incremental"][:-1]:
            warnings, is_new = track_warning(warnings, run.warning)
            if is_new:
                text, name = str(run.warning)[:_LONGEST_ERROR], run.source
                reason, at = f"Run {run.id} left a warning: {text}", to_utc_text(self._now)
                event = Event(name, state, state, reason, at, kind="warning", warning=text)
                command = f"sudo josh-units logs {name} --run {run.id}"
                success = self._row.last_success_at
                self._send(
                    replace(event, run_id=run.id, last_success_at=success, next_command=command)
                )
        return track_warning(warnings, self._row.warning)

    def _is_reminder_due(self, previous: SourceAlertState) -> bool:
        is_due = is_reminder_due(previous.at, self._sender.alerts.remind_every, self._now)
        return is_due and self._row.needs_attention

    def _remind(self, before: EventState, after: EventState, names: Iterable[str]) -> None:
        sender, event = self._sender, replace(self._event(before, after), kind="reminder")
        sender.post(event, [to for to in names if not sender.is_waiting(to, event.source)])

    def _post_incomplete_range(self, state: EventState) -> None:
        if self._details and (asked := self._details.range):
            words, at = range_in_words(self._row) or "", to_utc_text(self._now)
            event = Event(asked.source, state, state, words, at, kind="range", warning=words)
            self._send(replace(event, next_command=f"sudo {asked.command}"))

    def _send(self, event: Event) -> None:
        self._sender.post(event, self._to)

    def _event(self, before: EventState, after: EventState, failed: Run | None = None) -> Event:
        row = self._row
        if after == "failed" and not failed and self._details:
            failed = self._details.decisive_run
        blockers = self._blockers() if after == "blocked" else []
        reason = full_reason(row, HostClock(self._now))
        reason += f" (on {failed.host})" if failed and failed.host else ""
        if after == "paused" and row.last_outcome not in (None, "success"):
            reason += "; it has not succeeded since it failed"
        return Event(
            row.source,
            after,
            before,
            reason,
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
        source = self._source
        chained = blockers_among(source.after, self._row)
        stale = self._details.stale_dependencies if self._details else ()
        return chained or list(stale or source.depends_on)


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


def settled_state(before: EventState, row: Health) -> EventState:
    """Return the state to remember. A run under way, or a tolerated failure, decides nothing."""
    is_undecided = row.state in ("running", "retrying") and before in ("late", "blocked")
    return before if is_undecided or row.is_tolerated else row.state


def is_news(before: EventState, after: EventState) -> bool:
    """Whether the source has gone from healthy to unhealthy, or back."""
    return (before in UNHEALTHY) != (after in UNHEALTHY)


def is_reminder_due(alerted_at: float, remind_every: int | None, now: float) -> bool:
    """Whether `remind_every` has nearly passed since the last alert."""
    if remind_every is None:
        return False
    return now - alerted_at >= remind_every - min(_REMINDER_SLACK, remind_every / 10)


def track_warning(reported: dict[str, int], warning: str | None) -> tuple[dict[str, int], bool]:
    """Add a run's warning to those reported. Return them all, and whether it is new.

    It is, if a clause says something new, or begins with a higher count than it has had.
    """
    if not warning:
        return {}, False
    after = dict(reported)
    for clause in str(warning).split("; "):
        gist, count = _INCIDENTAL.sub("", clause)[:200], re.match(r"\d{1,9}(?= )", clause)
        after[gist] = max(after.pop(gist, 0), int(count[0]) if count else 0)
    return dict(list(after.items())[-_MAX_WARNINGS:]), after != reported


def unseen_failure(ended: Sequence[Run], failures_before: int, tolerated: int) -> Run | None:
    """Find the last of these runs that made `tolerated` or more failures in a row."""
    found, in_a_row = None, failures_before
    for run in ended:
        in_a_row = 0 if run.status == "success" else in_a_row + 1
        if in_a_row >= tolerated:
            found = run
    return found
