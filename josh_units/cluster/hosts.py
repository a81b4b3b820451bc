"""The hosts of a cluster: who they are, their heartbeats, and the database's clock.

A cluster has a random id, which each host remembers in a file when it joins. A host writes to no
database that has another id.
"""

import json
import re
from pathlib import Path
from typing import NamedTuple

from josh_units import __version__
from josh_units.errors import JoshUnitsError, NotAMember
from josh_units.host import clock, settings
from josh_units.host.scope import Scope
from josh_units.model.paths import INSTALLED_DIR
from josh_units.model.rows import parse_rows
from josh_units.model.source import SETTINGS_FORMAT
from josh_units.sql.connection import Connection, Query, Rows
from josh_units.text.times import DAY, JULIAN_DAY_OF_1970, MINUTE, stored_time, to_utc_text

SILENT_AFTER = 5 * MINUTE
LARGEST_CLOCK_OFFSET = MINUTE

_ID_FILE = f"{INSTALLED_DIR}/cluster.json"
_LONGEST_GAP = 2.5 * MINUTE  # between two heartbeats, which come once a minute
_JOIN_AGAIN = "Run `josh-units install` to join again."


class Host(NamedTuple):
    """A row of `ingestion_hosts`."""

    name: str
    machine_id: str  # empty while the host is awaited
    boot: str
    previous_boot: str | None
    version: str
    seen_at: str
    present_since: str
    clock_offset: float  # by how many seconds its clock is ahead of the database's
    retired_at: str | None

    @property
    def has_wrong_clock(self) -> bool:
        """Whether its clock was too far from the database's at its last heartbeat."""
        return abs(self.clock_offset) > LARGEST_CLOCK_OFFSET

    @property
    def is_awaited(self) -> bool:
        """Whether it has yet to join again, after the cluster was rebuilt from a backup."""
        return not (self.machine_id or self.retired_at)

    def is_silent(self, database_time: float) -> bool:
        """Whether it has sent no heartbeat for long, and is not retired."""
        return not self.retired_at and database_time - stored_time(self.seen_at) > SILENT_AFTER


_SELECT = f"SELECT {', '.join(Host._fields)} FROM ingestion_hosts"
_CLOCK = Query("SELECT julianday()")
_CLOCK_AND_ID = Query("SELECT julianday(), (SELECT min(id) FROM ingestion_cluster)")


class Membership:
    """This host's place in `ingestion_hosts`, and its reading of the database's clock."""

    def __init__(self, scope: Scope, sql: Connection, name: str) -> None:
        self._scope, self._sql, self.name = scope, sql, name
        self._hosts: list[Host] | None = None
        self._cluster_id: str | None = None  # as of the last reading of hosts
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
        """Name the hosts that have long sent no heartbeat, though this host could send its own.

        After an outage of the database, the others get time to be heard again.
        """
        everyone, now = self.hosts(), self.database_time()
        own = next((host for host in everyone if host.name == self.name), None)
        if own is None or now - stored_time(own.seen_at) > _LONGEST_GAP:
            return []
        has_been_present = now - stored_time(own.present_since) > _LONGEST_GAP
        return [host.name for host in everyone if has_been_present and host.is_silent(now)]

    def require_member(self) -> Host:
        """Return this host's row. Raises NotAMember unless that is of this very machine."""
        found = self._read(Query(f"{_SELECT} WHERE name = ?", [self.name]))
        if remembered_id(self._scope) not in (None, self._cluster_id):
            raise _other_cluster()
        if found and found[0].is_awaited:
            message = f"the host {self.name} has not joined its cluster since that was restored"
            raise NotAMember(message, _JOIN_AGAIN)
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

    def require_own_cluster(self) -> None:
        """Raise NotAMember unless this is the cluster that this host has joined last.

        If the host remembers no id, it is enough that the cluster has ever heard of it.
        """
        everyone, machine = self.hosts(), self._scope.manager.machine()
        if remembered := remembered_id(self._scope):
            is_own = remembered == self._cluster_id
        else:
            is_own = any(self.name == h.name or machine.id == h.machine_id for h in everyone)
        if not is_own:
            raise _other_cluster()

    def cluster_id(self) -> str | None:
        """Return the id of the cluster in this database."""
        self.hosts()
        return self._cluster_id

    def continue_remembered_cluster(self) -> None:
        """Give a new database the id that this host remembers, so that the others accept it."""
        if remembered := remembered_id(self._scope):
            self._sql.write("UPDATE ingestion_cluster SET id = ?", [remembered])
            self.clear_cache()

    def await_all(self) -> None:
        """Require every host to join again, which any machine may then do under its name."""
        self._sql.write("UPDATE ingestion_hosts SET machine_id = ''")
        self.clear_cache()

    def is_member(self) -> bool:
        """Whether the cluster knows this very machine, and the machine remembers the cluster."""
        try:
            self.require_member()
        except NotAMember:
            return False
        return remembered_id(self._scope) is not None

    def check_in(self) -> None:
        """Refuse a host that is no member, and store its boot if that is a new one."""
        if self.require_member().boot != (boot := self._scope.manager.machine().boot):
            self._update("previous_boot = boot, boot = ?", boot)

    def heartbeat(self) -> None:
        """Store a heartbeat, with this host's version and the offset of its clock."""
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
        for other in (host for host in others if not (host.retired_at or host.is_awaited)):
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
        """Read hosts, and in the same round trip the clock and the cluster's id."""
        rows, clock_and_id = self._sql.query_all(query, _CLOCK_AND_ID)
        self._note_clock(clock_and_id)
        self._cluster_id = clock_and_id[0][1]
        return sorted(host for host in parse_rows(Host, rows) if is_host_name(host.name))

    def _note_clock(self, rows: Rows) -> float:
        self._clock_lead = float(rows[0][0] - JULIAN_DAY_OF_1970) * DAY - clock.monotonic()
        return self._clock_lead


def is_host_name(name: str) -> bool:
    """Whether `install` could have given a host that name."""
    return bool(re.fullmatch(r"[\w.@-]{1,200}", name))


def remembered_id(scope: Scope) -> str | None:
    """Return the id of the cluster that this host has joined last, if it remembers one."""
    return (settings.read_file(scope.at(_ID_FILE)) or {}).get("id")


def remember_id(scope: Scope, cluster_id: str | None) -> None:
    """Store the id of this host's cluster. None forgets it."""
    if cluster_id is None:
        Path(scope.at(_ID_FILE)).unlink(missing_ok=True)
    else:
        text = json.dumps({"format": SETTINGS_FORMAT, "id": cluster_id}) + "\n"
        scope.write_for_operators(scope.at(_ID_FILE), text)


def _other_cluster() -> NotAMember:
    return NotAMember(
        "the URL in [cluster] database_url_file names another cluster than this host's",
        "Correct the URL. To join that cluster without this host's history, pauses and state, "
        "run `josh-units install --start-empty`.",
    )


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
