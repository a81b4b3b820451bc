"""The hosts of a cluster: who they are, their signs of life, and the database's clock."""

import re
from typing import NamedTuple

from josh_units import __version__
from josh_units.errors import JoshUnitsError, NotAMember
from josh_units.host import clock
from josh_units.host.scope import Scope
from josh_units.sql.connection import Connection, Query, Rows
from josh_units.sql.rows import parse_rows
from josh_units.text.times import DAY, JULIAN_DAY_OF_1970, MINUTE, stored_time, to_utc_text

SILENT_AFTER = 5 * MINUTE
LARGEST_CLOCK_OFFSET = MINUTE

_LONGEST_GAP = 2.5 * MINUTE  # between two signs of life, which come once a minute
_JOIN_AGAIN = "Run `josh-units install` to join again."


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

    @property
    def has_wrong_clock(self) -> bool:
        """Whether its clock was too far from the database's at its last sign of life."""
        return abs(self.clock_offset) > LARGEST_CLOCK_OFFSET

    def is_silent(self, database_time: float) -> bool:
        """Whether it has given no sign of life for long, and is not retired."""
        return not self.retired_at and database_time - stored_time(self.seen_at) > SILENT_AFTER


_SELECT = f"SELECT {', '.join(Host._fields)} FROM ingestion_hosts"
_CLOCK = Query("SELECT julianday()")


class Membership:
    """This host's place in `ingestion_hosts`, and its reading of the database's clock."""

    def __init__(self, scope: Scope, sql: Connection, name: str) -> None:
        self._scope, self._sql, self.name = scope, sql, name
        self._hosts: list[Host] | None = None
        self._clock_lead: float | None = None  # the database's time less our monotonic time

    def clear_cache(self) -> None:
        """Forget the hosts that have been read."""
        self._hosts = None

    def database_time(self) -> float:
        """Return the time on the database's clock, or a moment less."""
        if (lead := self._clock_lead) is None:
            lead = self._note_clock(self._sql.query(*_CLOCK))
        return clock.monotonic() + lead

    def clock_offset(self) -> float:
        """Return the seconds by which this host's clock is ahead of the database's."""
        return -self.database_time() + clock.now()

    def hosts(self) -> list[Host]:
        """List all that have ever joined, by name."""
        if self._hosts is None:
            self._hosts = self._read(Query(_SELECT))
        return self._hosts

    def silent_hosts(self) -> list[str]:
        """Name those that have long given no sign of life, though this host could give its own.

        After an outage of the database, the others get time to be heard again.
        """
        everyone, now = self.hosts(), self.database_time()
        own = next((one for one in everyone if one.name == self.name), None)
        if own is None or now - stored_time(own.seen_at) > _LONGEST_GAP:
            return []
        has_been_present = now - stored_time(own.present_since) > _LONGEST_GAP
        return [one.name for one in everyone if has_been_present and one.is_silent(now)]

    def require_member(self) -> Host:
        """Return this host's row. Raises NotAMember unless that is of this very machine."""
        found = self._read(Query(f"{_SELECT} WHERE name = ?", [self.name]))
        if not found or found[0].retired_at:
            fate = "has been retired from" if found else "is not known to"
            raise NotAMember(f"the host {self.name} {fate} its cluster", _JOIN_AGAIN)
        host, machine = found[0], self._scope.manager.machine()
        if host.machine_id != machine.id or machine.boot == host.previous_boot:
            raise NotAMember(
                f"another machine is in the cluster under the name {self.name}",
                "If one is a clone, give it a name and a machine id of its own. "
                "Then run `josh-units install` on both.",
            )
        return host

    def is_member(self) -> bool:
        """Whether the cluster knows this host as this very machine."""
        try:
            self.require_member()
        except NotAMember:
            return False
        return True

    def check_in(self) -> None:
        """Refuse a host that is no member, and store its boot if that is a new one."""
        if self.require_member().boot != (boot := self._scope.manager.machine().boot):
            self._update("previous_boot = boot, boot = ?", boot)

    def heartbeat(self) -> None:
        """Store a sign of life, with this host's version and the offset of its clock."""
        now = self.database_time()
        self._update(
            """seen_at = ?, version = ?, clock_offset = ?,
               present_since = iif(seen_at < ?, ?, present_since)""",
            *(to_utc_text(now), __version__, self.clock_offset()),
            *(to_utc_text(now - _LONGEST_GAP), to_utc_text(now)),
        )

    def join(self) -> None:
        """Enter this host, unless another has its name or its machine id."""
        others, machine = self._read(Query(_SELECT)), self._scope.manager.machine()
        at = to_utc_text(self.database_time())
        previous_boot, present_since = None, at
        for other in (one for one in others if not one.retired_at):
            if (other.name == self.name) != (other.machine_id == machine.id):
                raise _clash(self.name, other)
            if other.name == self.name:
                is_same_boot = other.boot == machine.boot
                previous_boot = other.previous_boot if is_same_boot else other.boot
                present_since = other.present_since if is_same_boot else at
        ids = (self.name, machine.id, machine.boot, previous_boot)
        host = Host(*ids, __version__, at, present_since, self.clock_offset(), None)
        self._sql.upsert("ingestion_hosts", "name", host._asdict())
        self.clear_cache()

    def mark_retired(self, name: str) -> None:
        """Store that the host of that name has left."""
        query = "UPDATE ingestion_hosts SET retired_at = ? WHERE name = ?"
        self._sql.write(query, [to_utc_text(self.database_time()), name])
        self.clear_cache()

    def _update(self, assignments: str, *values: object) -> None:
        query = f"UPDATE ingestion_hosts SET {assignments} WHERE name = ?"
        self._sql.write(query, [*values, self.name])
        self.clear_cache()

    def _read(self, query: Query) -> list[Host]:
        """Read hosts, and in the same round trip the clock."""
        rows, time = self._sql.query_all(query, _CLOCK)
        self._note_clock(time)
        return sorted(host for host in parse_rows(Host, rows) if is_host_name(host.name))

    def _note_clock(self, rows: Rows) -> float:
        self._clock_lead = float(rows[0][0] - JULIAN_DAY_OF_1970) * DAY - clock.monotonic()
        return self._clock_lead


def is_host_name(name: str) -> bool:
    """Whether `install` could have given a host that name."""
    return bool(re.fullmatch(r"[\w.@-]{1,200}", name))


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
