"""Taking a host's records into a cluster, and out of it again.

`cluster` is always the locator of the cluster's database, and `path` that of a SQLite file.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from typing import NamedTuple

from josh_units.cluster.member import no_tables
from josh_units.host.scope import Scope
from josh_units.host.settings import Range
from josh_units.model.source import Installed, Source
from josh_units.store import databases, ranges, runs, sources, ticks, transfer, upkeep
from josh_units.store.session import Session, open_session
from josh_units.store.writing import sync_with_settings, writing


class Preview(NamedTuple):
    """The cluster's sources, as they would be after an install."""

    sources: dict[str, Source]
    host_of: dict[str, str]  # one of the hosts that declare each


class Joined(NamedTuple):
    """What has become of the records that a host has brought along."""

    run_id_offset: int = 0  # by how much the ids of its runs have grown
    aliases: Mapping[str, str] = {}  # the new names of its history of other hosts' sources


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
        db.sql.migrate()
        db.cluster.membership.join()
        if path is None:
            return Joined()
        with open_session(scope, path, any_version=True) as own:
            return _merge(own, db, installed)


def other_hosts(scope: Scope, cluster: str) -> dict[str, list[str]]:
    """Return the other hosts that declare each source."""
    with open_session(scope, cluster) as db:
        return db.coordinator.other_hosts_of()


def leave(scope: Scope, cluster: str, path: str, names: Collection[str], aside: str | None) -> Left:
    """Replace the records at `path` with this host's part of the cluster's, and retire the host.

    `names` are the sources that it keeps. The file is first copied to `aside`, if that is given.
    """
    with open_session(scope, cluster) as db:
        # A host that was uninstalled or retired has left, and its records have stayed behind.
        if not (is_member := db.cluster.membership.is_member()):
            with open_session(scope, path, any_version=True) as new:
                if all(_has_last_run_of(new, db, name) for name in names):
                    return Left([], False)  # an install that was cut off has copied them
        asked = ranges.all_asked(db)
        if aside:
            databases.keep_copy(scope, path, aside)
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


def _merge(old: Session, db: Session, installed: Mapping[str, Installed]) -> Joined:
    """Add the records `old` to the cluster's. Of another host's source, the cluster's stand."""
    with writing(db) as now:
        declared = {member.source for member in db.cluster.published.members()}
        taken = set(db.coordinator.other_hosts_of())
        own, present = transfer.source_names(old), transfer.source_names(db)
        # What this host declares already, it has brought in an install that was cut off.
        transfer.erase(db, (own & declared) - taken)
        for name in sorted((own & present) - declared):
            if _has_last_run_of(old, db, name):  # which this host took along when it left
                transfer.erase(db, [name])
            else:
                sources.move_rows(db, name, _unused(f"{name}@earlier", own | present))
        aliases = {
            name: _unused(f"{name}@{db.cluster.host}", own | present) for name in own & taken
        }
        offset = transfer.append(old, db, aliases)
        for name in sources.names(old) & taken:
            ticks.claim(db, name, max(ticks.history(side, name).last_tick for side in (old, db)))
        db.cluster.published.publish({name: installed[name] for name in installed.keys() - taken})
        sync_with_settings(db, db.coordinator.agreed_time(now))
    return Joined(offset, aliases)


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
