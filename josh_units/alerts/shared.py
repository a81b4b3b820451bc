"""Alerting once on what several hosts see: a shared source's health, and a host that is silent.

A pass reads the cluster's alert state, and then the health. It may send an alert only if no other
host has alerted on that subject in between. A source of one host is that host's alone. If it can
block the sources of other hosts, they are told where its alert has gone.
"""

import json
from contextlib import suppress
from dataclasses import fields, replace

from josh_units.alerts import changes
from josh_units.alerts.events import HOST_PREFIX, Event, EventState
from josh_units.alerts.outbox import Sender, SourceAlertState
from josh_units.health.snapshot import Snapshot
from josh_units.host.manager import Service
from josh_units.model.rows import type_check
from josh_units.store import Hosts, Store
from josh_units.text.times import to_utc_text
from josh_units.text.wording import some_of

# Begins the subject under which one host's source is made known. No host claims that.
_CAUSE_PREFIX = "cause:"


class LocalAlerts:
    """The alerts of a single host, which has nobody to agree with."""

    def __init__(self, store: Store, sender: Sender) -> None:
        self._store, self._sender = store, sender

    def post_changes(self, snapshot: Snapshot) -> None:
        """Post what is new. The snapshot must have been read after this object was made."""
        changes.post_source_changes(self._store, self._sender, snapshot, {})

    def release_claims(self) -> None:
        """Give up this host's claims on the subjects whose alerts it has delivered."""


def alerts_of(store: Store, sender: Sender) -> LocalAlerts:
    """Choose between the alerts of a single host and those of a cluster."""
    return SharedAlerts(store, sender) if store.host else LocalAlerts(store, sender)


class SharedAlerts(LocalAlerts):
    """The alerts of a host in a cluster, which claims each before it sends it."""

    def __init__(self, store: Store, sender: Sender) -> None:
        super().__init__(store, sender)
        (self._rows, now), host = store.read_alert_state(), str(store.host)
        self._claimed_elsewhere = {
            subject for subject, row in self._rows.items() if row.is_claimed_by_another(host, now)
        }
        self._stored = {subject: row.as_seen_by(host) for subject, row in self._rows.items()}
        for subject, row in self._rows.items():
            if row.host != host:  # it has taken over whatever this host still has waiting
                sender.withdraw(subject, row.host)

    def post_changes(self, snapshot: Snapshot) -> None:
        outbox = self._sender.outbox
        ours = {row.source for row in snapshot.rows if not row.obstacle} - snapshot.elsewhere
        shared = {name for name, installed in snapshot.sources.items() if installed.source.shared}
        ours = (ours - self._claimed_elsewhere) | (
            snapshot.sources.keys() - shared - snapshot.elsewhere
        )
        for name in ours & shared & self._stored.keys():
            outbox.source_states[name], outbox.muted[name] = _from_json(self._stored[name])
            if self._stored[name] is None:
                del outbox.source_states[name]
        known = {
            name: state.channels or []
            for name, state in outbox.source_states.items()
            if name in shared
        }
        self._sender.cluster_id = snapshot.cluster.id
        self._sender.shared_by |= {name: snapshot.cluster.hosts.get(name, []) for name in shared}
        others = {
            name: self._state_elsewhere(name if name in shared else _CAUSE_PREFIX + name)
            for name in snapshot.sources.keys() - ours
        }
        changes.post_source_changes(self._store, self._sender, snapshot, others)
        states = {}
        followers = (snapshot.sources[name].source for name in shared | snapshot.elsewhere)
        for name in {name for one in followers for name in one.inputs} & (ours - shared):
            state = outbox.source_states[name]
            made_known = SourceAlertState(state.state, known_to=state.known_to)
            states[_CAUSE_PREFIX + name] = _as_json(made_known, None)
        for name in ours & shared:
            # Hosts may have different channels, of which none is new for that reason.
            state = outbox.source_states[name]
            channels = sorted({*known.get(name, ()), *(state.channels or ())})
            states[name] = _as_json(replace(state, channels=channels), outbox.muted.get(name))
        self._claim(states | self._post_host_changes(self._store.read_hosts(), snapshot.now))

    def release_claims(self) -> None:
        self._store.release_alerts(but_for=_waiting_subjects(self._sender))

    def _state_elsewhere(self, subject: str) -> SourceAlertState:
        """An alert that is claimed counts, since its host or another will deliver it."""
        row = self._rows.get(subject)
        return _from_json(row.told if row else None)[0]

    def _post_host_changes(self, cluster: Hosts, now: float) -> dict[str, str]:
        states, present = {}, [host.name for host in cluster.hosts if not host.retired_at]
        for host in cluster.hosts:
            subject = f"{HOST_PREFIX}{host.name}"
            self._sender.shared_by[subject] = present
            before = _from_json(self._stored.get(subject))[0].state
            is_back = before == "failed" and not host.is_silent(cluster.now)
            if subject in self._claimed_elsewhere:
                continue
            if host.name in cluster.silent and before != "failed":
                reason = _silence_in_words(cluster, host.name, host.seen_at)
                self._post(subject, before, "failed", reason, now)
                before = "failed"
            elif is_back:
                reason = "It has been retired" if host.retired_at else "It is back"
                self._post(subject, before, "ok", reason, now)
                before = "ok"
            states[subject] = _as_json(SourceAlertState(before), None)
        return states

    def _post(
        self, subject: str, before: EventState, state: EventState, reason: str, now: float
    ) -> None:
        command = "sudo josh-units hosts" if state == "failed" else None
        event = Event(subject, state, before, reason, to_utc_text(now), next_command=command)
        self._sender.post(event, self._sender.recipients.of())

    def _claim(self, states: dict[str, str]) -> None:
        sender = self._sender
        withdrawn: list[bool] = []

        def save_outbox(alerted_elsewhere: dict[str, str]) -> None:
            withdrawn.extend(sender.withdraw(*pair) for pair in alerted_elsewhere.items())
            sender.save()  # first, since a claim with no alert behind it counts as delivered

        self._store.claim_alerts(self._rows, states, _waiting_subjects(sender), save_outbox)
        if any(withdrawn):  # the other host may have looked before it happened
            self._store.scope.manager.wake(Service.HEALTH_PASS)


def _waiting_subjects(sender: Sender) -> set[str]:
    return {event.source for _, event in sender.outbox.pending}


def _silence_in_words(cluster: Hosts, host: str, seen_at: str) -> str:
    stopped = [
        member.source for member in cluster.members if member.host == host and not member.is_shared
    ]
    its_own = f". Nothing runs {some_of(stopped)}" if stopped else ""
    return f"It has given no sign of life since {seen_at}{its_own}"


def _as_json(state: SourceAlertState, muted_until: float | None) -> str:
    return json.dumps([vars(state), muted_until or 0])


def _from_json(text: str | None) -> tuple[SourceAlertState, float]:
    """Parse an alert state and the end of its mute. What cannot be read counts as no alert yet."""
    with suppress(AttributeError, TypeError, ValueError, OverflowError, RecursionError):
        values, muted_until = json.loads(text or "[{}, 0]")
        checks = {field.name: type_check(field.type) for field in fields(SourceAlertState)}
        known = {
            key: value for key, value in values.items() if key in checks and checks[key](value)
        }
        return SourceAlertState(**known), float(muted_until)
    return SourceAlertState(), 0
