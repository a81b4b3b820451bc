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
from josh_units.host.scope import Scope
from josh_units.records import catalog, hosts, told
from josh_units.records.database import open_records
from josh_units.records.engine import Records
from josh_units.records.rows import type_check
from josh_units.services import alerting
from josh_units.text.times import to_utc_text
from josh_units.text.wording import some_of


class SharedAlerts:
    def __init__(self, scope: Scope, sender: Sender) -> None:
        self._scope, self._sender = scope, sender
        with open_records(scope) as db:
            self._rows = told.read(db)
            self._taken = {s for s, row in self._rows.items() if told.is_claimed_elsewhere(db, row)}
            self._standing = {s: told.as_it_stands(db, row) for s, row in self._rows.items()}
            for subject, row in self._rows.items():
                if row.host != db.host:  # it has taken over whatever this host still has waiting
                    sender.withdraw(subject, row.host)

    def note(self, snapshot: Snapshot) -> None:
        """Post what is new, and claim it. The snapshot must be younger than this object."""
        outbox = self._sender.outbox
        ours = {row.source for row in snapshot.rows if not row.obstacle} - snapshot.elsewhere
        shared = {name for name, one in snapshot.sources.items() if one.source.shared}
        ours = (ours - self._taken) | (snapshot.sources.keys() - shared - snapshot.elsewhere)
        for name in ours & shared & self._standing.keys():
            outbox.told[name], outbox.muted[name] = _from_json(self._standing[name])
            if self._standing[name] is None:
                del outbox.told[name]
        known = {name: one.channels or [] for name, one in outbox.told.items() if name in shared}
        alerting.note_sources(self._scope, self._sender, snapshot.narrowed_to(ours))
        news = {}
        for name in ours & shared:
            # Hosts may have different channels, of which none is new for that reason.
            one = outbox.told[name]
            channels = sorted({*known.get(name, ()), *(one.channels or ())})
            news[name] = _as_json(replace(one, channels=channels), outbox.muted.get(name))
        with open_records(self._scope) as db:
            self._claim(db, news | self._news_of_hosts(db, snapshot.now))

    def _news_of_hosts(self, db: Records, now: float) -> dict[str, str]:
        silent, news = hosts.silent(db), {}
        for host in hosts.listed(db):
            subject = f"host:{host.name}"
            before = _from_json(self._standing.get(subject))[0].state
            is_back = before == "failed" and not host.is_silent(hosts.database_time(db))
            if subject in self._taken:
                continue
            if host.name in silent and before != "failed":
                self._post(subject, before, "failed", _silence_in_words(db, host), now)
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

    def _claim(self, db: Records, news: dict[str, str]) -> None:
        sender, has_lost_news = self._sender, False
        with db.transaction():
            rows, waiting = told.read(db), {event.source for _, event in sender.outbox.pending}
            for subject, text in news.items():
                if (row := rows.get(subject)) == self._rows.get(subject):
                    told.store(db, subject, row, text, has_alerts=subject in waiting)
                elif row:
                    has_lost_news |= sender.withdraw(subject, row.host)
            sender.save()  # first, since a claim with no alert behind it counts as delivered
        if has_lost_news:  # the other host may have looked before it happened
            self._scope.manager.wake_health_pass()


def release_claims(scope: Scope, sender: Sender) -> None:
    with open_records(scope) as db, db.transaction():
        told.release(db, but_for={event.source for _, event in sender.outbox.pending})


def _silence_in_words(db: Records, host: hosts.Host) -> str:
    members = catalog.members(db)
    stopped = [one.source for one in members if one.host == host.name and not one.is_shared]
    its_own = f". Nothing runs {some_of(stopped)}" if stopped else ""
    return f"It has given no sign of life since {host.seen_at}{its_own}"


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
