"""Taking a host's record into a cluster, and out of it again."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from typing import NamedTuple

from josh_units.model.source import Installed
from josh_units.store import runs, sources, ticks, transfer, upkeep
from josh_units.store.session import Session
from josh_units.store.writing import sync_with_settings, writing


class Brought(NamedTuple):
    shift: int  # by how much the ids of its runs have grown
    aliases: dict[str, str]  # the names under which its history of other hosts' sources now stands


class _Rehearsed(Exception):
    pass


@contextmanager
def rehearsing(db: Session) -> Iterator[None]:
    """Undo all that the block writes."""
    with suppress(_Rehearsed), db.transaction():
        yield
        raise _Rehearsed


def join(db: Session) -> None:
    """Make the schema if this host is the first, and enter it."""
    with db.transaction():
        db.sql.migrate()
        db.cluster.membership.join()


def bring(old: Session, db: Session, installed: Mapping[str, Installed]) -> Brought:
    """Join with the record `old`. Of a name that another host declares, the cluster's stands."""
    with db.transaction():
        join(db)
        with writing(db) as now:
            declared = {one.source for one in db.cluster.published.members()}
            taken = {
                one.source
                for one in db.cluster.published.members()
                if one.host != db.coordinator.host
            }
            own, present = transfer.names_in(old), transfer.names_in(db)
            # What this host declares already, it has brought in an install that was cut off.
            transfer.erase(db, (own & declared) - taken)
            for name in sorted((own & present) - declared):
                if _has_last_run_of(old, db, name):  # which this host took along when it left
                    transfer.erase(db, [name])
                else:
                    sources.move_rows(db, name, _unused(f"{name}@earlier", own | present))
            aliases = {
                one: _unused(f"{one}@{db.coordinator.host}", own | present) for one in own & taken
            }
            shift = transfer.append(old, db, aliases)
            for name in sources.names(old) & taken:
                last = (ticks.history(one, name).last_tick for one in (old, db))
                ticks.claim(db, name, max(last))
            free = {name: one for name, one in installed.items() if name not in taken}
            db.cluster.published.publish(free)
            sync_with_settings(db, db.coordinator.agreed_time(now))
    return Brought(shift, aliases)


def take_out(db: Session, new: Session) -> None:
    """Copy this host's record out, and leave."""
    with writing(db):
        copy_out(db, new)
        upkeep.retire(db, str(db.coordinator.host))


def copy_out(db: Session, new: Session) -> None:
    """Put all that is not only other hosts' in place of the record `new`."""
    with db.transaction(to_write=False), new.transaction():
        members = db.cluster.published.members()
        own = {one.source for one in members if one.host == db.coordinator.host}
        transfer.erase(new)
        transfer.copy(db, new, but_for={one.source for one in members} - own)


def is_copied_out(db: Session, new: Session, names: Iterable[str]) -> bool:
    return all(_has_last_run_of(new, db, name) for name in names)


def _has_last_run_of(old: Session, db: Session, name: str) -> bool:
    query = "SELECT 1 FROM ingestion_runs WHERE source = ? AND started_at = ?"
    return all(old.sql.value(query, name, run.started_at) for run in runs.recent(db, name, 1))


def _unused(name: str, used: set[str]) -> str:
    names = (name if number == 1 else f"{name}.{number}" for number in count(1))
    return next(one for one in names if one not in used)
