"""Taking a host's records into a cluster, and out of it again.

`cluster` is always the locator of the cluster's database, and `path` that of a SQLite file.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from typing import NamedTuple

from josh_units.cluster.hosts import remember_id, remembered_id
from josh_units.cluster.member import no_tables
from josh_units.host.scope import Scope
from josh_units.host.settings import Range
from josh_units.model.source import Installed, Source
from josh_units.sql.connection import marks
from josh_units.store import databases, ranges, runs, sources, ticks, transfer, upkeep
from josh_units.store.session import Session, open_session
from josh_units.store.writing import sync_with_settings, writing

# The columns that tell a run or a skip of a source from its others, in any copy of the records.
_EVENT_KEYS = {
    "ingestion_runs": ("started_at", "host"),
    "ingestion_skips": ("scheduled_for", "reason"),
}


class _Event(NamedTuple):
    """A run or a skip. All but the first field are the same in every copy of it."""

    source: str
    name_without_alias: str
    table: str
    key: tuple[str, ...]


class Preview(NamedTuple):
    """The cluster's sources, as they would be after an install."""

    sources: dict[str, Source]
    host_of: dict[str, str]  # one of the hosts that declare each


class Joined(NamedTuple):
    """What has become of the records that a host has brought along."""

    run_id_offset: int  # by how much the ids of its runs have grown
    aliases: dict[str, str]  # the new names of its history of other hosts' sources
    has_changed_cluster: bool  # whether its records have stayed behind in another


class Left(NamedTuple):
    """What a host has taken along from its cluster."""

    ranges: list[Range]
    has_set_aside: bool  # the earlier records of its SQLite file


def preview(
    scope: Scope,
    cluster: str,
    wanted: Mapping[str, Installed],
    *,
    must_be_own: bool,
    is_refresh: bool,
) -> Preview:
    """Join and publish these sources in a dry run, which raises whatever the real one would.

    With `must_be_own`, the database must be that of the cluster which this host is in already.
    """
    with open_session(scope, cluster, any_version=True) as db, _rolled_back(db):
        if must_be_own and not db.sql.stored_version():
            raise no_tables()
        db.sql.migrate()
        if must_be_own:
            db.cluster.membership.require_own_cluster()
        if is_refresh:
            db.cluster.membership.require_member()  # an upgrade must not revive a retired host
        db.cluster.membership.join()
        in_force = db.coordinator.publish(wanted, is_refresh=is_refresh)
        host_of = {member.source: member.host for member in db.cluster.published.members()}
    return Preview(in_force, host_of)


def join(
    scope: Scope, cluster: str, path: str | None, installed: Mapping[str, Installed]
) -> Joined:
    """Enter this host into the cluster, with any records at `path` and the sources they are of.

    The first host creates the tables. The file must have today's schema, and nobody may write it.
    """
    with open_session(scope, cluster, any_version=True) as db, db.transaction():
        membership, is_first = db.cluster.membership, not db.sql.stored_version()
        db.sql.migrate()
        if is_first and path:  # a host that still remembers a cluster has restored its records
            membership.continue_remembered_cluster()
        membership.join()
        has_changed = remembered_id(scope) not in (None, membership.cluster_id())
        remember_id(scope, membership.cluster_id())
        if path is None:
            return Joined(0, {}, has_changed)
        with open_session(scope, path, any_version=True) as own:
            return Joined(*_merge(own, db, installed), has_changed_cluster=False)


def overridden_sources(
    scope: Scope, cluster: str, wanted: Mapping[str, Source], installed: Collection[str]
) -> list[str]:
    """Name the sources for which installing these would undo what another host has installed."""
    with open_session(scope, cluster, any_version=True) as db:
        has_tables = db.sql.stored_version()
        return db.cluster.published.overridden_by(wanted, installed) if has_tables else []


def other_hosts(scope: Scope, cluster: str) -> dict[str, list[str]]:
    """Return the other hosts that declare each source. Raises if it is not this host's cluster."""
    with open_session(scope, cluster) as db:
        db.cluster.membership.require_own_cluster()
        return db.coordinator.other_hosts_of()


def forget_cluster(scope: Scope) -> None:
    """Forget the id of the cluster that this host has left."""
    remember_id(scope, None)


def leave(scope: Scope, cluster: str, path: str, names: Collection[str], aside: str | None) -> Left:
    """Replace the records at `path` with this host's part of the cluster's, and retire the host.

    `names` are the sources that it keeps. The file is first copied to `aside`, if that is given.
    """
    with open_session(scope, cluster) as db:
        db.cluster.membership.require_own_cluster()
        remember_id(scope, db.cluster.membership.cluster_id())
        # A host that was uninstalled or retired has left, and its records have stayed behind.
        if not (is_member := db.cluster.membership.is_member()):
            with open_session(scope, path, any_version=True) as new:
                if all(_has_last_run_of(new, db, name) for name in names):
                    return Left([], False)  # an install that was cut off has copied them
        asked = ranges.all_asked(db)
        if aside:
            databases.copy_file(scope, path, aside)
        with open_session(scope, path, any_version=True) as new:
            if is_member:
                with writing(db):
                    _copy_out(db, new)
                    upkeep.retire(db, db.cluster.host)
            else:
                _copy_out(db, new)
    return Left(asked, bool(aside))


class _RollBack(Exception):
    pass


@contextmanager
def _rolled_back(db: Session) -> Iterator[None]:
    """Undo all that the block writes."""
    with suppress(_RollBack), db.transaction():
        yield
        raise _RollBack


def _merge(
    old: Session, db: Session, installed: Mapping[str, Installed]
) -> tuple[int, dict[str, str]]:
    """Add the records `old` to the cluster's, and return the offset of their ids and the aliases.

    Of another host's source, the cluster's state and pause stand. No run or skip that the cluster
    has already is added again, as those would be that this host took along when it left.
    """
    with writing(db) as now:
        declared = {member.source for member in db.cluster.published.members()}
        taken = set(db.coordinator.other_hosts_of())
        own, present = transfer.source_names(old), transfer.source_names(db)
        undeclared = (own & present) - declared
        continued = {name for name in undeclared if _has_last_run_of(old, db, name)}
        # What this host declares already, it has brought in an install that was cut off.
        transfer.erase(db, continued | ((own & declared) - taken))
        known = _common_events(old, db, own, present)
        # Of a source that the host only took along, the cluster's records may lack nothing.
        not_its_own = own & (taken | (undeclared - continued - installed.keys()))
        stale = _with_only_known_events(old, known, not_its_own, db.cluster.host)
        for name in sorted(undeclared - continued - stale):
            sources.move_rows(db, name, _unused(f"{name}@earlier", own | present))
        aliases = {
            name: _unused(f"{name}@{db.cluster.host}", own | present)
            for name in (own & taken) - stale
        }

        def is_new(table: str, row: transfer.Row) -> bool:
            is_known = table in _EVENT_KEYS and _event(table, row, db.cluster.host) in known
            return not (is_known or row[transfer.TABLES[table]] in stale)

        offset = transfer.append(old, db, aliases, is_new)
        for name in sources.names(old) & taken:
            ticks.claim(db, name, max(ticks.history(side, name).last_tick for side in (old, db)))
        free = installed.keys() - taken
        db.cluster.published.publish({name: installed[name] for name in free})
        sync_with_settings(db, db.coordinator.agreed_time(now))
    return offset, aliases


def _common_events(old: Session, db: Session, own: set[str], present: set[str]) -> set[_Event]:
    """Return the runs and skips of `old` that the cluster has too, under their name or an alias."""
    host, stems = db.cluster.host, set(map(_without_alias, own))
    related = [name for name in present if _without_alias(name) in stems]
    theirs = {event[1:] for event in _read_events(db, related, host)}
    common: set[_Event] = set()
    with_runs = set()
    for event in _read_events(old, own if theirs else (), host):
        if event.table == "ingestion_runs":
            with_runs.add(event.source)
        if event[1:] in theirs:
            common.add(event)
    # Two sources with one name and no run in common have only chanced to skip the same tick.
    unrelated = with_runs - {event.source for event in common if event.table == "ingestion_runs"}
    return {event for event in common if event.source not in unrelated}


def _with_only_known_events(
    old: Session, known: set[_Event], names: set[str], host: str
) -> set[str]:
    """Pick the sources that have runs or skips in `old`, all of which are known."""
    with_news = {event.source for event in _read_events(old, names, host) if event not in known}
    return (names & {event.source for event in known}) - with_news


def _read_events(db: Session, names: Collection[str], host: str) -> Iterator[_Event]:
    for table, key in _EVENT_KEYS.items() if names else ():
        columns = ("source", *key)
        query = f"SELECT {', '.join(columns)} FROM {table} WHERE source IN ({marks(names)})"
        for values in db.sql.stream(query, [*names]):
            yield _event(table, dict(zip(columns, values, strict=True)), host)


def _event(table: str, row: transfer.Row, host: str) -> _Event:
    """Identify a row. A run that was made outside a cluster counts as that host's."""
    row = row | {"host": row.get("host") or host}
    key = tuple(row[column] for column in _EVENT_KEYS[table])
    return _Event(row["source"], _without_alias(row["source"]), table, key)


def _without_alias(name: str) -> str:
    return name.partition("@")[0]


def _copy_out(db: Session, new: Session) -> None:
    """Replace the records `new` with the cluster's, less the sources that only other hosts have."""
    with db.transaction(to_write=False), new.transaction():
        members = db.cluster.published.members()
        own = {member.source for member in members if member.host == db.cluster.host}
        transfer.replace(db, new, but_for={member.source for member in members} - own)


def _has_last_run_of(copy: Session, db: Session, name: str) -> bool:
    """Whether `copy` has the last run of the source in `db`, if there is one."""
    query = "SELECT 1 FROM ingestion_runs WHERE source = ? AND started_at = ?"
    return all(copy.sql.value(query, name, run.started_at) for run in runs.recent(db, name, 1))


def _unused(name: str, used: set[str]) -> str:
    """Return the name, with a number if it is used."""
    names = (name if number == 1 else f"{name}.{number}" for number in count(1))
    return next(candidate for candidate in names if candidate not in used)
