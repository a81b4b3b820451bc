"""The settings that the hosts of a cluster have published, and which host declares which source.

What is published decides when a source starts and how healthy it is. What a job runs is never
published. Neither that nor an address to mail is ever taken from the database.
"""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple

from josh_units.cluster.hosts import Membership, is_host_name
from josh_units.errors import BadInput
from josh_units.host import clock, settings
from josh_units.model.paths import is_source_name
from josh_units.model.rows import parse_row, parse_rows
from josh_units.model.source import TIMER_PATTERN, Installed, Source
from josh_units.sql.connection import Connection, Query, marks
from josh_units.text.times import to_utc_text

WITHHELD = ("(on its host)",)  # in place of a command

_SETTINGS = "SELECT source, settings FROM ingestion_settings"
_MEMBERS = """SELECT source, host, m.digest, timer_armed, s.digest, is_shared, published_by,
                  published_at
              FROM ingestion_members AS m JOIN ingestion_settings AS s USING (source)"""


class Member(NamedTuple):
    """A host that declares a source."""

    source: str
    host: str
    digest: str  # of that host's settings
    timer_armed: bool
    digest_in_force: str
    is_shared: bool
    published_by: str
    published_at: str

    @property
    def is_up_to_date(self) -> bool:
        """Whether it has the settings in force. Whoever published those has them, or newer ones."""
        return self.digest == self.digest_in_force or self.host == self.published_by

    def agrees_with(self, source: Source) -> bool:
        """Whether the host may run the source with these settings from its files."""
        if self.host == self.published_by:
            return True
        return self.digest_in_force == (self.digest if source.is_redacted else digest(source))


class PublishedSettings:
    """The tables `ingestion_settings` and `ingestion_members`, each source read at most once."""

    def __init__(self, sql: Connection, membership: Membership) -> None:
        self._sql, self._membership, self._host = sql, membership, membership.name
        self.clear_cache()

    def clear_cache(self) -> None:
        """Forget what has been read."""
        self._texts: dict[str, str] = {}
        self._members: dict[str, list[Member]] = {}  # it has a key for each name that was read
        self._has_read_all = False

    def settings(self, names: Collection[str] | None = None) -> dict[str, Installed]:
        """Return the sound settings of these sources, or of all, by name."""
        texts = ((name, self._texts.get(name)) for name in self._load(names))
        return {name: parsed for name, text in texts if text and (parsed := _parse(name, text))}

    def members(self, names: Collection[str] | None = None) -> list[Member]:
        """List the hosts of these sources, or of all, by source and then by host."""
        return [member for name in self._load(names) for member in self._members.get(name, ())]

    def publish(self, installed: Mapping[str, Installed], *, is_refresh: bool = False) -> None:
        """Make these the sources of this host. A refresh leaves a shared one's settings alone."""
        self._take_over_from_awaited_hosts(installed)
        others = {member.source: member for member in self.members() if member.host != self._host}
        at = to_utc_text(self._membership.database_time())
        memberships, texts = [], []
        for name, wanted in installed.items():
            source = wanted.source
            if name in others and not (source.shared and others[name].is_shared):
                raise _taken(name, others[name].host)
            own = {"source": name, "digest": digest(source)}
            memberships.append(own | {"host": self._host, "timer_armed": source.has_timer})
            if not (is_refresh and name in others):
                text = json.dumps(settings.to_values(_without_job(wanted)))
                row = {"settings": text, "is_shared": source.shared, "published_at": at}
                texts.append(own | row | {"published_by": self._host})
        self.withdraw(self._host, but_for=installed.keys())
        self._sql.upsert("ingestion_members", "source, host", *memberships)
        self._sql.upsert("ingestion_settings", "source", *texts)

    def withdraw(self, host: str, but_for: Collection[str] = ()) -> None:
        """Take the host's sources from it. Those that no other host declares are no more."""
        kept = f"AND source NOT IN ({marks(but_for)})" if but_for else ""
        self._sql.write(f"DELETE FROM ingestion_members WHERE host = ? {kept}", [host, *but_for])
        self._sql.write(
            """DELETE FROM ingestion_settings AS s
               WHERE NOT EXISTS (SELECT 1 FROM ingestion_members WHERE source = s.source)"""
        )
        self.clear_cache()

    def rename(self, old: str, new: str) -> None:
        """Rename a source. Any other host that declares it is out of date until it does so too."""
        found = self.settings([old, new])
        if old not in found or new in found:
            return
        renamed = found[old]._replace(source=found[old].source._replace(name=new))
        query = "UPDATE ingestion_settings SET source = ?, settings = ? WHERE source = ?"
        self._sql.write(query, [new, json.dumps(settings.to_values(renamed)), old])
        query = "DELETE FROM ingestion_members WHERE source = ? AND host != ?"
        self._sql.write(query, [old, self._host])
        self._sql.write("UPDATE ingestion_members SET source = ? WHERE source = ?", [new, old])
        self.clear_cache()

    def merge_timers(self, armed: Mapping[str, bool]) -> dict[str, bool]:
        """Store whether this host's timers are armed, and return whether any host's is."""
        query = "UPDATE ingestion_members SET timer_armed = ? WHERE source = ? AND host = ?"
        merged: dict[str, bool] = {}
        for member in self.members(armed):
            name, is_armed = member.source, bool(member.timer_armed)
            if member.host == self._host and is_armed != armed[name]:
                self._sql.write(query, [is_armed := armed[name], name, self._host])
                members = self._members[name]
                members[members.index(member)] = member._replace(timer_armed=is_armed)
            if member.is_up_to_date:
                merged[name] = merged.get(name, False) or is_armed
        return merged

    def overridden_by(self, wanted: Mapping[str, Source], installed: Collection[str]) -> list[str]:
        """Name the sources for which publishing these would undo what another host has installed.

        Those are the shared ones whose settings in force this host neither has nor wants, and those
        of its `installed` ones that another host has renamed.
        """
        own = {member.source: member for member in self.members() if member.host == self._host}
        differing = {
            member.source
            for member in self.members(wanted)
            if member.host != self._host
            and member.digest_in_force != digest(wanted[member.source])
            and not (member.source in own and own[member.source].is_up_to_date)
        }
        old_names = {published.source.renamed_from for published in self.settings().values()}
        renamed = {name for name in installed if name in old_names and name not in own}
        return sorted(differing | (renamed & wanted.keys()))

    def _take_over_from_awaited_hosts(self, installed: Mapping[str, Installed]) -> None:
        """Take these sources from hosts that may never return, unless both can share them."""
        awaited = {host.name for host in self._membership.hosts() if host.is_awaited}
        for member in self.members(installed) if awaited else ():
            is_shared = member.is_shared and installed[member.source].source.shared
            if member.host in awaited and not is_shared:
                query = "DELETE FROM ingestion_members WHERE source = ? AND host = ?"
                self._sql.write(query, [member.source, member.host])
                self.clear_cache()

    def _load(self, names: Collection[str] | None) -> list[str]:
        """Read those that have not been read yet. Returns the names, in order."""
        missing = [name for name in names or () if name not in self._members]
        if not self._has_read_all and (missing or names is None):
            where = f" WHERE source IN ({marks(missing)})" if missing else ""
            queries = (Query(select + where, missing) for select in (_SETTINGS, _MEMBERS))
            texts, members = self._sql.query_all(*queries)
            self._texts |= dict(texts)
            self._members |= {name: [] for name in missing or self._texts}
            for member in sorted(parse_rows(Member, members)):
                if is_source_name(member.source) and is_host_name(member.host):
                    self._members.setdefault(member.source, []).append(member)
            self._has_read_all = names is None
        return sorted(self._texts if names is None else names)


def digest(source: Source) -> str:
    """Hash the settings that are not at their default, so that further keys change nothing."""
    usual = settings.to_values(Installed(Source(""), ""))
    values = settings.to_values(Installed(source._replace(follows_host_zone=False), ""))
    stated = {key: value for key, value in values.items() if value != usual[key]}
    return sha256(json.dumps(stated, sort_keys=True).encode()).hexdigest()


def _without_job(installed: Installed) -> Installed:
    source = installed.source._replace(
        command=installed.source.command and WITHHELD,
        only_if=installed.source.only_if and WITHHELD,
        environment=(),
        description=None if installed.source.preset == "cron" else installed.source.description,
        stdin=None,
        service=(),
    )
    return Installed(source, "", since=0 if source.shared else installed.since)


@lru_cache(maxsize=16_384)
def _parse(name: str, text: str) -> Installed | None:
    """Parse a row's settings, or return None unless they are that source's and are usable."""
    with suppress(Exception):  # whatever a made-up schedule or zone may raise
        installed = settings.installed_of(json.loads(text))
        source = parse_row(Source, installed.source)
        if source and source.timer and not re.fullmatch(TIMER_PATTERN, source.timer):
            return None
        if source and source.name == name and is_source_name(name):
            for schedule in filter(None, [source.schedule, source.ready_by]):
                schedule.iso(schedule.next_after(clock.now()))
            if source.blackout:
                source.blackout.end_after(clock.now())
            return _without_job(Installed(source, "", since=float(installed.since)))
    return None


def _taken(name: str, host: str) -> BadInput:
    return BadInput(
        f"the host {host} has a source {name} too",
        "If they are one job, set shared = true on both, first there. If not, rename one.",
    )
