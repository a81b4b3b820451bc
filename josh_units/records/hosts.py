"""The hosts of a cluster: who they are, their signs of life, and the database's clock."""

import re
from typing import NamedTuple

from josh_units import __version__
from josh_units.errors import JoshUnitsError
from josh_units.host import clock
from josh_units.records.engine import DatabaseUnusable, Records
from josh_units.records.rows import parse_row, parse_rows
from josh_units.text.times import DAY, JULIAN_DAY_OF_1970, MINUTE, stored_time, to_utc_text

SILENT_AFTER = 5 * MINUTE
LARGEST_CLOCK_OFFSET = MINUTE

_LONGEST_GAP = 2.5 * MINUTE  # between two signs of life, which come once a minute
_JOIN_AGAIN = "Run `josh-units install` to join again."


class NotAMember(DatabaseUnusable):
    pass


class Host(NamedTuple):
    name: str
    machine_id: str
    boot: str
    previous_boot: str | None
    version: str
    seen_at: str
    present_since: str
    clock_offset: float  # by how many seconds its clock is ahead of the database's
    retired_at: str | None

    def is_silent(self, database_time: float) -> bool:
        return not self.retired_at and database_time - stored_time(self.seen_at) > SILENT_AFTER


_SELECT = f"SELECT {', '.join(Host._fields)} FROM ingestion_hosts"


def is_host_name(name: str) -> bool:
    """Whether `install` could have given a host that name."""
    return bool(re.fullmatch(r"[\w.@-]{1,200}", name))


def read_clock(db: Records) -> None:
    day = db.value("SELECT julianday()")
    db.clock_reading = (day - JULIAN_DAY_OF_1970) * DAY, clock.monotonic()


def database_time(db: Records) -> float:
    """The time on the database's clock. It is never ahead of that."""
    time, read_at = db.clock_reading
    return time + clock.monotonic() - read_at


def clock_offset(db: Records) -> float:
    return clock.now() - database_time(db) if db.host else 0


def has_wrong_clock(db: Records) -> bool:
    return abs(clock_offset(db)) > LARGEST_CLOCK_OFFSET


def agreed_time(db: Records, now: float) -> float:
    """The time by which to do what concerns other hosts too."""
    return database_time(db) if has_wrong_clock(db) else now


def listed(db: Records) -> list[Host]:
    """All that have ever joined, by name."""
    found = parse_rows(Host, db.execute(_SELECT)) if db.host else []
    return sorted(host for host in found if is_host_name(host.name))


def silent(db: Records) -> list[str]:
    """Those that have given no sign of life for long, though this host could have given its own.

    After an outage of the database, the others get time to be heard again.
    """
    everyone, now = listed(db), database_time(db)
    own = next((one for one in everyone if one.name == db.host), None)
    if own is None or now - stored_time(own.seen_at) > _LONGEST_GAP:
        return []
    has_been_present = now - stored_time(own.present_since) > _LONGEST_GAP
    return [one.name for one in everyone if has_been_present and one.is_silent(now)]


def find(db: Records, name: str | None) -> Host | None:
    row = db.execute(f"{_SELECT} WHERE name = ?", [name]).fetchone()
    return parse_row(Host, row)


def require_member(db: Records) -> Host:
    """Refuse a host that the cluster does not know as this very machine."""
    host, machine = find(db, db.host), db.scope.manager.machine()
    if host is None or host.retired_at:
        fate = "has been retired from" if host else "is not known to"
        raise NotAMember(f"the host {db.host} {fate} its cluster", _JOIN_AGAIN)
    if host.machine_id != machine.id or machine.boot == host.previous_boot:
        raise NotAMember(
            f"another machine is in the cluster under the name {db.host}",
            "If one is a clone, give it a name and a machine id of its own. "
            "Then run `josh-units install` on both.",
        )
    return host


def is_member(db: Records) -> bool:
    try:
        require_member(db)
    except NotAMember:
        return False
    return True


def check_in(db: Records) -> None:
    """Begin a transaction that writes."""
    read_clock(db)
    if require_member(db).boot != (boot := db.scope.manager.machine().boot):
        query = "UPDATE ingestion_hosts SET previous_boot = boot, boot = ? WHERE name = ?"
        db.execute(query, [boot, db.host])


def note_life(db: Records) -> None:
    now = database_time(db)
    db.execute(
        """UPDATE ingestion_hosts SET seen_at = ?1, version = ?2, clock_offset = ?3,
               present_since = iif(seen_at < ?4, ?1, present_since) WHERE name = ?5""",
        [to_utc_text(now), __version__, clock_offset(db), to_utc_text(now - _LONGEST_GAP), db.host],
    )


def join(db: Records) -> None:
    """Enter this host, unless another has its name or its machine id."""
    read_clock(db)
    name, machine, at = str(db.host), db.scope.manager.machine(), to_utc_text(database_time(db))
    previous_boot, present_since = None, at
    for other in (one for one in listed(db) if not one.retired_at):
        if (other.name == name) != (other.machine_id == machine.id):
            raise _clash(name, other)
        if other.name == name:
            is_same_boot = other.boot == machine.boot
            previous_boot = other.previous_boot if is_same_boot else other.boot
            present_since = other.present_since if is_same_boot else at
    ids = (name, machine.id, machine.boot, previous_boot)
    host = Host(*ids, __version__, at, present_since, clock_offset(db), None)
    db.upsert("ingestion_hosts", "name", host._asdict())


def mark_retired(db: Records, name: str) -> None:
    query = "UPDATE ingestion_hosts SET retired_at = ? WHERE name = ?"
    db.execute(query, [to_utc_text(database_time(db)), name])


def _clash(name: str, other: Host) -> JoshUnitsError:
    retire = f"`josh-units hosts --retire {other.name}` on another host"
    if other.name == name:
        return JoshUnitsError(
            f"another machine is in the cluster under the name {name}",
            f"Set [cluster] host_name. If this one replaces it, first run {retire}.",
        )
    return JoshUnitsError(
        f"this machine has the same machine id as the host {other.name}",
        "If it is a clone, empty /etc/machine-id and reboot. "
        f'If it has only been renamed, set [cluster] host_name = "{other.name}".',
    )
