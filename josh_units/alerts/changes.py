"""Turning health into events: which changes are worth an alert, and what the alert says."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from josh_units.alerts import channels
from josh_units.alerts.causes import Causes
from josh_units.alerts.events import ITSELF, Event, EventState
from josh_units.alerts.outbox import OwnAlertState, Sender, SourceAlertState
from josh_units.health.freshness import miss_in_words
from josh_units.health.reasons import full_reason, range_in_words
from josh_units.health.self_check import UNWRITABLE_OUTBOX, Trouble
from josh_units.health.snapshot import Snapshot
from josh_units.model.health import UNHEALTHY, Health
from josh_units.model.run import Run
from josh_units.store import Details, Store
from josh_units.text.times import DAY, HOUR, clamp_time, stored_time, to_utc_text
from josh_units.text.wording import printable

_OUTPUT_LINES = 10
_LONGEST_OUTPUT = 1000
_LONGEST_ERROR = 500

# Sources that were alerted on in one pass get their reminders in one, too.
_REMINDER_SLACK = 120
_BETWEEN_UNUSUAL_RUNS = DAY
_BETWEEN_MISSES = 6 * HOUR  # of a source that has not caught up in between
_MAX_WARNINGS = 50
# What differs from run to run in the same warning: a figure that is no part of a name, a plural.
_INCIDENTAL = re.compile(r"(?<![^\s(])\d[\d,.]*[a-z%]{0,2}(?![^\s):])|\b(?:is|are)\b|s\b")


class _Pass(NamedTuple):
    """What the events of all sources in one pass are made from."""

    sender: Sender
    snapshot: Snapshot
    ended: Mapping[str, list[Run]]  # the runs that no pass has seen
    details: Mapping[str, Details]
    unusual: Mapping[str, Run]  # the run that each source's present warning is about
    causes: Causes
    destination: Callable[[str], str]  # of a channel


def post_source_changes(
    store: Store, sender: Sender, everything: Snapshot, others: Mapping[str, SourceAlertState]
) -> None:
    """Post what is new about each source, and reminders of what stays broken.

    `others` holds the alert states of the sources that are left to other hosts.
    """
    snapshot = everything.narrowed_to(everything.sources.keys() - others.keys())
    outbox, before = sender.outbox, sender.outbox.source_states
    outbox.source_states = states = {
        name: state for name, state in before.items() if name in snapshot.sources
    }
    mutes = {row.source: stored_time(row.muted_until) for row in snapshot.rows if row.muted_until}
    earlier_mutes = dict(outbox.muted)
    for name, installed in snapshot.sources.items():
        old = installed.source.renamed_from
        if old and old in before and old not in snapshot.sources:
            states[name] = before[old]
            earlier_mutes[name] = earlier_mutes.get(old, 0)
        if old and name in mutes and old not in snapshot.sources:
            mutes[old] = mutes[name]  # the events that wait still bear that name
    outbox.muted |= mutes
    ended, details = _read_runs(store, snapshot, states)
    causes, unusual = Causes(everything, others), _read_unusual(store, snapshot, states)
    destination = cache(partial(channels.destination, sender.alerts))
    this_pass = _Pass(sender, snapshot, ended, details, unusual, causes, destination)
    for row in causes.causes_first(snapshot.rows):
        name = row.source
        to = sender.recipients.of(snapshot.sources[name].source.mail_to)
        if name in mutes:  # the state is kept, to compare with at the mute's end
            states.setdefault(name, SourceAlertState(channels=to))
            held = {destination(channel) for channel in to if sender.is_waiting(channel, name)}
        else:
            changes = _SourceChanges(this_pass, row, to, states.get(name), earlier_mutes.get(name))
            states[name], held = changes.post(), set()
        causes.record(row, set(states[name].known_to) - held)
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
    # Nor is what a watched timer did before it became a source.
    since = {row.source: row.watched_since or "" for row in snapshot.rows}
    ended = {
        name: [
            run
            for run in runs
            if run.id <= last_outcomes[name] and (run.finished_at or "") >= since[name]
        ]
        for name, runs in found.items()
    }
    return ended, details


def _read_unusual(
    store: Store, snapshot: Snapshot, states: Mapping[str, SourceAlertState]
) -> dict[str, Run]:
    """Read the run that is open, or else the last, of each source that may warn of it now."""
    due = {
        row.source: (row, state)
        for row in snapshot.rows
        if row.unusual and not row.muted_until
        if _may_warn_of_unusual(state := states.get(row.source, SourceAlertState()), snapshot.now)
    }
    told = {
        name: _last_unusual_id(state, row)
        for name, (row, state) in due.items()
        if row.last_outcome == "success"
    }
    found = {
        name: run
        for name, runs in store.outcomes_after(told).items()
        for run in runs
        if run.is_regular
    }
    for name in (name for name, (row, _) in due.items() if row.last_status == "running"):
        found |= {run.source: run for run in store.open_runs(name) if run.unusual}
    return found


def _may_warn_of_unusual(state: SourceAlertState, now: float) -> bool:
    return abs(now - state.unusual_at) >= _BETWEEN_UNUSUAL_RUNS


def _last_unusual_id(state: SourceAlertState, row: Health) -> int:
    """After a restore, the ids of runs may begin again further back."""
    return state.unusual_run_id if 0 < state.unusual_run_id <= (row.last_run_id or 0) else 0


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
    """The events of one source in one pass.

    `muted_until` is the end of a mute that is over. Of what happened during that mute, only what
    is still wrong is posted. So it is for a channel that was not there before.
    """

    def __init__(
        self,
        this_pass: _Pass,
        row: Health,
        to: list[str],
        previous: SourceAlertState | None,
        muted_until: float | None,
    ) -> None:
        self._pass, self._row, self._to, self._now = this_pass, row, to, this_pass.snapshot.now
        self._source = this_pass.snapshot.sources[row.source].source
        self._details = this_pass.details.get(row.source)
        self._muted_until = muted_until or 0
        # Of a source that is new to the outbox, what is long over is no news.
        self._news_since = self._muted_until if previous else self._now - HOUR
        self._previous = previous = previous or SourceAlertState()
        self._next = replace(previous)
        self._unseen = this_pass.ended.get(row.source, [])
        self._ended = [
            run for run in self._unseen if stored_time(run.finished_at) >= self._muted_until
        ]
        self._old_channels = _among(to, previous.channels)
        # The state that the events so far have left, and the channels that hold it for unhealthy.
        self._state = previous.state
        self._open = set(_among(self._old_channels, previous.alerted))
        if previous.state not in UNHEALTHY:
            self._open.clear()
        self._after = settled_state(self._state_before(), row)
        self._withheld: set[str] = set()
        self._served: set[str] = set()  # the channels that have got its present state in this pass

    def post(self) -> SourceAlertState:
        """Post what has changed since the previous alert state, and return the new one."""
        self._post_unseen_failure()
        self._post_miss()
        self._post_change()
        self._post_job_warnings()
        self._post_reminder()
        self._post_unusual_run()
        self._post_risk()
        self._post_incomplete_range()
        row, is_unhealthy = self._row, self._after in UNHEALTHY
        # The channels of a shared source's other hosts may be the only ones that know.
        knowing = self._served | self._withheld if self._source.shared else self._to
        earlier = self._previous.known_to if self._source.shared else []
        return replace(
            self._next,
            state=self._after,
            at=self._now if self._served else self._next.at,
            outcome_run_id=row.last_outcome_run_id or 0,
            failures=row.failures,
            range_ended_at=row.range_ended_at,
            channels=self._to,
            alerted=sorted(self._open) if is_unhealthy and self._open != set(self._to) else None,
            known_to=sorted({*earlier, *map(self._pass.destination, knowing)})
            if is_unhealthy
            else [],
        )

    def _post_unseen_failure(self) -> None:
        tolerated, ended = self._source.alert_after_failures, self._ended
        failed = unseen_failure(self._unseen, self._previous.failures, tolerated)
        if not failed or failed not in ended or self._after in UNHEALTHY:
            return
        has_recovered = any(run.status == "success" and run.id > failed.id for run in ended)
        recovery = ", and the source has recovered since" if has_recovered else ""
        event = replace(
            self._event("failed", failed), reason=f"Run {failed.id} failed{recovery}", warning=None
        )
        self._send_state(event, self._for_whom_it_is_news("failed", self._old_channels))

    def _post_miss(self) -> None:
        """Post a deadline that was missed, whatever else is wrong, and even if it is made up."""
        row, missed_at = self._row, stored_time(self._row.missed_at)
        self._next.missed_at = row.missed_at or self._previous.missed_at
        is_new = missed_at > stored_time(self._previous.missed_at)
        if is_new and (self._is_behind or missed_at >= self._news_since):
            state = self._after if self._after in UNHEALTHY else "late"
            to = self._to if self._after in UNHEALTHY else self._old_channels
            event = self._with_miss(self._event(state))
            changed = self._for_whom_it_is_news(state, to)
            rest = [channel for channel in to if channel not in changed]
            is_due = is_reminder_due(self._previous.miss_alerted_at, _BETWEEN_MISSES, self._now)
            if is_due or not self._is_behind:
                self._next.miss_alerted_at = self._now
            else:
                rest = list(filter(channels.gets_every_event, rest))
            self._send_state(event, changed)
            self._send_state(replace(event, kind="deadline"), rest)
        if not self._is_behind:
            self._next.miss_alerted_at = 0

    def _post_change(self) -> None:
        self._withheld = self._withhold()
        to = [channel for channel in self._to if channel not in self._withheld]
        if changed := self._for_whom_it_is_news(self._after, to):
            self._send_state(self._event(self._after), changed)

    def _withhold(self) -> set[str]:
        """Choose the channels that get no alert of it, since that of its cause speaks for it."""
        row, previous = self._row, self._previous
        closed = {channel for channel in self._to if channel not in self._open}
        was_blocked = previous.state in UNHEALTHY and previous.alerted is not None
        if self._after not in UNHEALTHY or not (was_blocked or row.state == "blocked"):
            self._next.unexplained_since = 0
            return set()
        if not row.needs_attention:  # a run is under way, or its failure is tolerated
            return closed
        closed = set(filter(self._may_go_without, closed))
        explained = set(filter(self._is_explained_to, closed))
        since = clamp_time(min(previous.unexplained_since or self._now, self._now))
        may_wait = closed != explained and self._pass.causes.may_wait(row, since, was_blocked)
        self._next.unexplained_since = since if may_wait else 0
        return closed if may_wait else explained

    def _may_go_without(self, channel: str) -> bool:
        own = map(channels.mail_channel, self._source.mail_to)
        return not channels.gets_every_event(channel) and channel not in own

    def _is_explained_to(self, channel: str) -> bool:
        destination = self._pass.destination(channel)
        return self._pass.causes.is_explained_to(self._row, destination)

    def _post_job_warnings(self) -> None:
        """Post each run's new warning. An event about the state has had the last run's."""
        row, warnings = self._row, self._previous.warnings
        runs = [run for run in self._ended if run.is_regular]
        for run in runs[:-1] if warnings is not None else ():
            warnings, is_new = track_warning(warnings or {}, run.job_warning)
            if is_new:
                event = self._warning_of(run, "left a warning", run.job_warning)
                self._send(event, self._old_channels)
        self._next.warnings, is_new = track_warning(warnings or {}, row.job_warning)
        is_new &= warnings is not None
        to = [one for one in self._to if is_new or one not in self._old_channels]
        if row.job_warning and (to := [one for one in to if one not in self._served]):
            before = self._state_before(runs[-1] if runs else None)
            self._send(replace(self._event(self._after), kind="warning", previous_state=before), to)
            self._served.update(to)

    def _post_reminder(self) -> None:
        row, sender = self._row, self._pass.sender
        is_due = is_reminder_due(self._previous.at, sender.alerts.remind_every, self._now)
        if not row.needs_attention or not (self._muted_until or is_due):
            return
        self._next.at = self._now
        is_blocked = row.state == "blocked"
        to = [
            channel
            for channel in self._to
            if channel in self._open - self._served
            and (self._muted_until or channels.is_for_people(channel))
            and not sender.is_waiting(channel, row.source)
            and not (
                is_blocked and self._may_go_without(channel) and self._is_explained_to(channel)
            )
        ]
        self._send(replace(self._event(self._after), kind="reminder"), to)

    def _post_unusual_run(self) -> None:
        """Post the latest unusual run, unless it has been told of, or another was within a day."""
        row, previous = self._row, self._previous
        if self._source.unusual == "ignore" or not _may_warn_of_unusual(previous, self._now):
            return
        standing = self._pass.unusual.get(row.source)
        runs = [
            run
            for run in [*self._ended, *([standing] if standing else [])]
            if run.unusual and not run.accepted and run.status in ("success", "running")
            if run.id > _last_unusual_id(previous, row)
        ]
        if runs:
            run = max(runs, key=lambda run: run.id)
            self._send_early_warning(self._warning_of(run, "is unusual", run.unusual))
            self._next.unusual_run_id, self._next.unusual_at = run.id, self._now

    def _post_risk(self) -> None:
        """Post once for each deadline that it is out of reach."""
        row = self._row
        if row.at_risk and row.ready_by_at != self._previous.at_risk_of:
            text = str(row.at_risk)[:_LONGEST_ERROR]
            event = self._warning(f"{row.source} {text}", text, f"why {row.source}")
            event = replace(event, ready_by_at=row.ready_by_at)
            self._send_early_warning(event)
            self._next.at_risk_of = row.ready_by_at

    def _post_incomplete_range(self) -> None:
        row, state = self._row, self._after
        if row.range_ended_at and self._details and (asked := self._details.range):
            is_new = row.range_ended_at != self._previous.range_ended_at
            words, at = range_in_words(row) or "", to_utc_text(self._now)
            event = Event(asked.source, state, state, words, at, kind="range", warning=words)
            to = [one for one in self._to if is_new or one not in self._old_channels]
            self._send(replace(event, next_command=f"sudo {asked.command}"), to)

    @property
    def _is_behind(self) -> bool:
        """Whether it has missed a deadline, and has not caught up."""
        return self._row.overdue_for == "ready_by"

    def _for_whom_it_is_news(self, state: EventState, to: Iterable[str]) -> list[str]:
        return [one for one in to if is_news(self._state if one in self._open else "ok", state)]

    def _state_before(self, run: Run | None = None) -> EventState:
        """Return its state before that run, or else before now. No pass may have seen it ok."""
        # The success that ends a block wakes no pass, so its next failure may be seen first.
        if self._state in UNHEALTHY and not (run and self._state == "blocked"):
            return self._state
        successes = [one.id for one in self._unseen if one.status == "success"]
        was_ok = any(run is None or id_ < run.id for id_ in successes)
        if self._state == "new" and (success_at := self._row.last_success_at):
            was_ok |= run is None or success_at < run.started_at
        return "ok" if was_ok else self._state

    def _send(self, event: Event, to: Sequence[str]) -> None:
        self._pass.sender.post(event, to)

    def _send_early_warning(self, event: Event) -> None:
        """Nothing would resolve the incident of such a warning, so it pages nobody."""
        self._send(event, [channel for channel in self._to if not channels.is_pager(channel)])

    def _send_state(self, event: Event, to: Sequence[str]) -> None:
        if not to:
            return
        if event.kind == "change" and event.previous_state == event.state:
            # These channels have not heard of that state.
            event = replace(event, previous_state="ok" if event.last_success_at else "new")
        self._send(event, to)
        self._state = event.state
        self._open = self._open.difference(to) if event.is_healthy else self._open.union(to)
        if event.state == self._after:
            self._served.update(to)

    def _warning_of(self, run: Run, verb: str, text: str | None) -> Event:
        text, command = str(text)[:_LONGEST_ERROR], f"logs {run.source} --run {run.id}"
        return replace(self._warning(f"Run {run.id} {verb}: {text}", text, command), run_id=run.id)

    def _warning(self, reason: str, text: str, command: str) -> Event:
        return Event(
            self._row.source,
            self._after,
            self._after,
            reason,
            to_utc_text(self._now),
            kind="warning",
            warning=text,
            last_success_at=self._row.last_success_at,
            next_command=f"sudo josh-units {command}",
        )

    def _event(self, state: EventState, failed: Run | None = None) -> Event:
        # What is unusual or at risk has an event of its own.
        row = self._row._replace(warning=self._row.job_warning, unusual=None, at_risk=None)
        if state == "failed" and not failed and self._details:
            failed = self._details.decisive_run
        causes, before = self._pass.causes, self._state_before(failed)
        blockers = causes.blockers(row) if state in ("blocked", "late") else []
        reason = full_reason(row, self._pass.snapshot.clock)
        reason += (
            f" ({printable(row.last_error)})" if row.last_error and state == "misconfigured" else ""
        )
        reason += f" (on {failed.host})" if failed and failed.host else ""
        if state == "paused" and row.last_outcome not in (None, "success"):
            reason += "; it has not succeeded since it failed"
        event = Event(
            row.source,
            state,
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
            next_command=_next_command(row, state, blockers, failed),
            holds_up=causes.holds_up(row),
        )
        return self._with_miss(event) if self._is_behind and state in UNHEALTHY else event

    def _with_miss(self, event: Event) -> Event:
        """Add its last miss to the event, unless that has it already."""
        if event.missed_at:
            return event
        row, at_fault = self._row, self._pass.causes.at_fault(self._row)
        miss, reason = miss_in_words(row, self._pass.snapshot.clock), event.reason
        if self._after not in UNHEALTHY:
            reason = (
                f"It was {miss}{'' if self._after == 'paused' else ', and has caught up since'}"
            )
        elif miss not in reason:
            reason = f"It was {miss}. {reason}"
        command = f"sudo josh-units why {at_fault}"
        return replace(
            event, reason=reason, missed_at=row.missed_at, at_fault=at_fault, next_command=command
        )


def _among(to: list[str], names: Collection[str] | None) -> list[str]:
    """Return those of the channels that are among the names, for which None stands for all."""
    return [channel for channel in to if names is None or channels.is_among(channel, names)]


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
    """Whether it has gone from healthy to unhealthy or back, or from blocked to failed."""
    return (before in UNHEALTHY) != (after in UNHEALTHY) or (before, after) == ("blocked", "failed")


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
