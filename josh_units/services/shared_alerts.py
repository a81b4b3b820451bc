"""Telling once of what several hosts see: a shared source's health, and a host that is silent.

A pass reads what the cluster has told, and then the health. It may send its news only if nobody has
told anything of that subject in between. A source of one host is told of by that host alone.
"""

import json
from contextlib import suppress
from dataclasses import fields, replace

from josh_units.alerts.events import Event, EventState
from josh_units.alerts.outbox import Sender, Told
from josh_units.health.snapshot import Snapshot
from josh_units.host.manager import Service
from josh_units.services import alerting
from josh_units.sql.rows import type_check
from josh_units.store import Hosts, Store
from josh_units.text.times import to_utc_text
from josh_units.text.wording import some_of


class LocalAlerts:
    """The alerts of a single host, which has nobody to agree with."""

    def __init__(self, store: Store, sender: Sender) -> None:
        self._store, self._sender = store, sender

    def note(self, snapshot: Snapshot) -> None:
        """Post what is new. The snapshot must have been read after this object was made."""
        alerting.note_sources(self._store, self._sender, snapshot)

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
        self._taken = {s for s, row in self._rows.items() if row.is_claimed_by_another(host, now)}
        self._standing = {subject: row.as_seen_by(host) for subject, row in self._rows.items()}
        for subject, row in self._rows.items():
            if row.host != host:  # it has taken over whatever this host still has waiting
                sender.withdraw(subject, row.host)

    def note(self, snapshot: Snapshot) -> None:
        outbox = self._sender.outbox
        ours = {row.source for row in snapshot.rows if not row.obstacle} - snapshot.elsewhere
        shared = {name for name, one in snapshot.sources.items() if one.source.shared}
        ours = (ours - self._taken) | (snapshot.sources.keys() - shared - snapshot.elsewhere)
        for name in ours & shared & self._standing.keys():
            outbox.told[name], outbox.muted[name] = _from_json(self._standing[name])
            if self._standing[name] is None:
                del outbox.told[name]
        known = {name: one.channels or [] for name, one in outbox.told.items() if name in shared}
        super().note(snapshot.narrowed_to(ours))
        news = {}
        for name in ours & shared:
            # Hosts may have different channels, of which none is new for that reason.
            one = outbox.told[name]
            channels = sorted({*known.get(name, ()), *(one.channels or ())})
            news[name] = _as_json(replace(one, channels=channels), outbox.muted.get(name))
        self._claim(news | self._news_of_hosts(self._store.read_hosts(), snapshot.now))

    def release_claims(self) -> None:
        self._store.release_alerts(but_for=_waiting_subjects(self._sender))

    def _news_of_hosts(self, cluster: Hosts, now: float) -> dict[str, str]:
        news = {}
        for host in cluster.hosts:
            subject = f"host:{host.name}"
            before = _from_json(self._standing.get(subject))[0].state
            is_back = before == "failed" and not host.is_silent(cluster.now)
            if subject in self._taken:
                continue
            if host.name in cluster.silent and before != "failed":
                reason = _silence_in_words(cluster, host.name, host.seen_at)
                self._post(subject, before, "failed", reason, now)
                before = "failed"
            elif is_back:
                reason = "It has been retired" if host.retired_at else "It is back"
                self._post(subject, before, "ok", reason, now)
                before = "ok"
            news[subject] = _as_json(Told(before), None)
        return news

    def _post(
        self, subject: str, before: EventState, state: EventState, reason: str, now: float
    ) -> None:
        command = "sudo josh-units hosts" if state == "failed" else None
        event = Event(subject, state, before, reason, to_utc_text(now), next_command=command)
        self._sender.post(event, self._sender.recipients.of())

    def _claim(self, news: dict[str, str]) -> None:
        sender = self._sender
        withdrawn: list[bool] = []

        def save_outbox(told_elsewhere: dict[str, str]) -> None:
            withdrawn.extend(sender.withdraw(*one) for one in told_elsewhere.items())
            sender.save()  # first, since a claim with no alert behind it counts as delivered

        self._store.claim_alerts(self._rows, news, _waiting_subjects(sender), save_outbox)
        if any(withdrawn):  # the other host may have looked before it happened
            self._store.scope.manager.wake(Service.HEALTH_PASS)


def _waiting_subjects(sender: Sender) -> set[str]:
    return {event.source for _, event in sender.outbox.pending}


def _silence_in_words(cluster: Hosts, host: str, seen_at: str) -> str:
    stopped = [one.source for one in cluster.members if one.host == host and not one.is_shared]
    its_own = f". Nothing runs {some_of(stopped)}" if stopped else ""
    return f"It has given no sign of life since {seen_at}{its_own}"


def _as_json(one: Told, muted_until: float | None) -> str:
    return json.dumps([vars(one), muted_until or 0])


def _from_json(text: str | None) -> tuple[Told, float]:
    """What cannot be read counts as untold."""
    with suppress(AttributeError, TypeError, ValueError, OverflowError, RecursionError):
        values, muted_until = json.loads(text or "[{}, 0]")
        checks = {field.name: type_check(field.type) for field in fields(Told)}
        known = {key: one for key, one in values.items() if key in checks and checks[key](one)}
        return Told(**known), float(muted_until)
    return Told(), 0
