"""The settings in force: this host's files, or in a cluster what its hosts have published.

What is published decides when a source starts and how healthy it is. What a job runs is never
published. Neither that nor an address to mail is ever taken from the database.
"""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from josh_units.errors import BadInput
from josh_units.host import clock, settings
from josh_units.model.paths import is_source_name
from josh_units.model.source import Installed, Source
from josh_units.records import hosts
from josh_units.records.engine import Records
from josh_units.records.rows import parse_row, parse_rows
from josh_units.text.times import rough_duration, stored_time, to_utc_text

WITHHELD = ("(on its host)",)  # in place of a command


class Member(NamedTuple):
    """A host that declares a source."""

    source: str
    host: str
    is_shared: bool
    is_in_step: bool  # it has the settings in force
    published_by: str
    published_at: float


def find(db: Records, name: str) -> Installed | None:
    """Raises if this host's file is damaged."""
    if not is_source_name(name):
        return None
    if not db.host:
        return settings.find_source(db.scope, name)
    text = db.value("SELECT settings FROM ingestion_settings WHERE source = ?", name)
    return _published(name, text) if text else None


def find_sound(db: Records, name: str) -> Installed | None:
    with suppress(settings.Damaged):
        return find(db, name)
    return None


def published(db: Records) -> dict[str, Installed]:
    rows = db.execute("SELECT source, settings FROM ingestion_settings").fetchall()
    return {name: one for name, text in sorted(rows) if (one := _published(name, text))}


def members(db: Records, name: str | None = None) -> list[Member]:
    """Those of one source, or of all. Whoever published the settings has them, or newer ones."""
    query = f"""SELECT source, host, is_shared, m.digest = s.digest OR host = published_by,
                    published_by, published_at
                FROM ingestion_members AS m JOIN ingestion_settings AS s USING (source)
                {"WHERE source = ?" if name else ""}"""
    rows = db.execute(query, [name] if name else []).fetchall() if db.host else []
    found = parse_rows(Member, ([*row[:-1], stored_time(row[-1])] for row in rows))
    return sorted(
        one for one in found if is_source_name(one.source) and hosts.is_host_name(one.host)
    )


def obstacle(db: Records, source: Source) -> str | None:
    """Why this host may not start the source with these settings, if there is a reason."""
    if not db.host:
        return None
    query = """SELECT s.digest, m.digest, published_by, is_shared FROM ingestion_settings AS s
               JOIN ingestion_members AS m USING (source) WHERE source = ? AND host = ?"""
    if (row := db.execute(query, [source.name, db.host]).fetchone()) is None:
        return f"the cluster does not know it on {db.host}"
    in_force, declared, publisher, is_shared = row
    if publisher != db.host and in_force != (declared if source.is_redacted else digest(source)):
        return f"its settings on {db.host} differ from those that {publisher} has installed"
    return wrong_clock(db) if is_shared else None


def counted_for_all(db: Records, installed: Installed) -> Installed:
    """The ticks of a shared schedule count from the cluster's last, whenever this host got it."""
    in_force = find(db, installed.source.name) if installed.source.shared else None
    is_same = in_force and in_force.source.ticks_like(installed.source)
    return installed._replace(since=0) if is_same else installed


def wrong_clock(db: Records) -> str | None:
    if not hosts.has_wrong_clock(db):
        return None
    offset = hosts.clock_offset(db)
    way = "ahead of" if offset > 0 else "behind"
    return f"the clock of {db.host} is {rough_duration(abs(offset))} {way} the database's"


def publish(db: Records, installed: Mapping[str, Installed], *, is_refresh: bool = False) -> None:
    """Make these the sources of this host. A refresh leaves a shared source's settings alone."""
    everyone, at = members(db), to_utc_text(hosts.database_time(db))
    others = {one.source: one for one in everyone if one.host != db.host}
    withdraw(db, str(db.host), but_for=installed.keys())
    for name, one in installed.items():
        source = one.source
        if name in others and not (source.shared and others[name].is_shared):
            raise _taken(name, others[name].host)
        own = {"source": name, "digest": digest(source)}
        armed = {"host": db.host, "timer_armed": bool(source.timer_schedule)}
        db.upsert("ingestion_members", "source, host", own | armed)
        if not (is_refresh and name in others):
            text = json.dumps(settings.to_values(_without_job(one)))
            row = {"settings": text, "is_shared": source.shared, "published_at": at}
            db.upsert("ingestion_settings", "source", own | row | {"published_by": db.host})


def withdraw(db: Records, host: str, but_for: Collection[str] = ()) -> None:
    """Take the host's sources from it. Those that no other host declares are no more."""
    query = "SELECT source FROM ingestion_members WHERE host = ?"
    gone = [[name, host] for (name,) in db.execute(query, [host]).fetchall() if name not in but_for]
    db.execute_each("DELETE FROM ingestion_members WHERE source = ? AND host = ?", gone)
    db.execute(
        "DELETE FROM ingestion_settings WHERE source NOT IN (SELECT source FROM ingestion_members)"
    )


def rename(db: Records, old: str, new: str) -> None:
    """Any other host that declares the old name is out of step until it has the new one."""
    if (installed := find(db, old)) is None or find(db, new):
        return
    renamed = installed._replace(source=installed.source._replace(name=new))
    query = "UPDATE ingestion_settings SET source = ?, settings = ? WHERE source = ?"
    db.execute(query, [new, json.dumps(settings.to_values(renamed)), old])
    db.execute("DELETE FROM ingestion_members WHERE source = ? AND host != ?", [old, db.host])
    db.execute("UPDATE ingestion_members SET source = ? WHERE source = ?", [new, old])


def in_step(db: Records, sources: Collection[Source]) -> tuple[set[str], set[str]]:
    """Those of these that are in force as they are, and all that this host has declared."""
    query = """SELECT source, m.digest, s.digest FROM ingestion_members AS m
               JOIN ingestion_settings AS s USING (source) WHERE host = ?"""
    if not hosts.is_member(db):
        return set(), set()
    digests = {name: set(both) for name, *both in db.execute(query, [db.host])}
    return {one.name for one in sources if digests.get(one.name) == {digest(one)}}, set(digests)


def note_timers(db: Records, armed: Mapping[str, bool]) -> dict[str, bool]:
    """Store whether this host's timers are armed. Gives whether any host's is, for each source."""
    if not db.host:
        return dict(armed)
    query = """UPDATE ingestion_members SET timer_armed = ?1
               WHERE source = ?2 AND host = ?3 AND timer_armed != ?1"""
    db.execute_each(query, [(is_armed, name, db.host) for name, is_armed in armed.items()])
    query = """SELECT source, max(timer_armed) FROM ingestion_members AS m
               JOIN ingestion_settings AS s USING (source)
               WHERE m.digest = s.digest OR host = published_by GROUP BY source"""
    return {name: bool(is_armed) for name, is_armed in db.execute(query) if name in armed}


def digest(source: Source) -> str:
    """It leaves out what is at its default, so that a release with further keys gives the same."""
    from hashlib import sha256  # here, since a host that is in no cluster has no use for it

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


@lru_cache(maxsize=1024)
def _published(name: str, text: str) -> Installed | None:
    """Read a row's settings. Gives None unless they are that source's, and can be worked with."""
    with suppress(Exception):  # whatever a made-up schedule or zone may raise
        installed = settings.installed_of(json.loads(text))
        source = parse_row(Source, installed.source)
        if source and source.name == name and is_source_name(name):
            if source.schedule:
                source.schedule.iso(source.schedule.next_after(clock.now()))
            if source.blackout:
                source.blackout.end_after(clock.now())
            return _without_job(Installed(source, "", since=float(installed.since)))
    return None


def _taken(name: str, host: str) -> BadInput:
    return BadInput(
        f"the host {host} has a source {name} too",
        "If they are one job, set shared = true on both, first there. If not, rename one.",
    )
