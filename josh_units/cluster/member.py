"""`ClusterMember`: the coordinator of a host that shares its database with others."""

import json
import os
from collections.abc import Collection, Iterable, Mapping

from josh_units.cluster import leases
from josh_units.cluster.coordinator import ClusterView, Coordinator, Published, Starter
from josh_units.cluster.hosts import LARGEST_CLOCK_OFFSET, Membership
from josh_units.cluster.published import PublishedSettings, digest
from josh_units.errors import DatabaseUnusable
from josh_units.host import settings
from josh_units.host.scope import Scope
from josh_units.host.settings import Range
from josh_units.model.rows import parse_rows
from josh_units.model.run import Run
from josh_units.model.source import Installed, Source
from josh_units.sql.connection import Connection, require_not_newer
from josh_units.text.times import MINUTE, rough_duration, stored_time

_TIME_FOR_A_DEPLOY = 15 * MINUTE


class ClusterMember(Coordinator):
    """The settings in force are those that the hosts have published."""

    host: str
    clock_tolerance = 2 * LARGEST_CLOCK_OFFSET

    def __init__(self, scope: Scope, sql: Connection, host: str) -> None:
        super().__init__(scope, sql)
        self.host = host
        self.membership = Membership(scope, sql, host)
        self.published = PublishedSettings(sql, self.membership)

    def schema_version(self) -> int:
        if not (version := self.sql.stored_version()):
            raise no_tables()
        require_not_newer(version, "of the cluster")
        return version

    def begin_write(self) -> None:
        self.membership.check_in()

    def clear_cache(self) -> None:
        self.membership.clear_cache()
        self.published.clear_cache()

    def source_names(self) -> list[str]:
        return list(self.published.settings())

    def settings_of(self, names: Collection[str]) -> dict[str, Installed | None]:
        return dict(self.published.settings(names))

    def prefetch(self, names: Collection[str]) -> list[Source]:
        return [one.source for one in self.published.settings(names).values()]

    def have_settings_changed(self, path: str) -> bool:
        return False  # they change in one transaction with their copies

    def note_settings_copied(self) -> None:
        pass

    def publish(
        self, wanted: Mapping[str, Installed], *, is_refresh: bool = False
    ) -> dict[str, Source]:
        self.published.publish(wanted, is_refresh=is_refresh)
        return {name: installed.source for name, installed in self.published.settings().items()}

    def rename(self, old: str, new: str) -> None:
        self.published.rename(old, new)

    def published_as_is(self, sources: Collection[Source], with_rows: set[str]) -> Published:
        if not self.membership.is_member():
            return Published(set(), set())
        own = {one.source: one for one in self.published.members() if one.host == self.host}
        unchanged = {
            source.name
            for source in sources
            if (one := own.get(source.name)) and one.digest == one.digest_in_force == digest(source)
        }
        return Published(unchanged, set(own))

    def other_hosts_of(self, names: Collection[str] | None = None) -> dict[str, list[str]]:
        hosts: dict[str, list[str]] = {}
        for member in self.published.members(names):
            if member.host != self.host:
                hosts.setdefault(member.source, []).append(member.host)
        return hosts

    def obstacles(self, sources: Collection[Source]) -> dict[str, str]:
        members = self.published.members([source.name for source in sources])
        own, found = {one.source: one for one in members if one.host == self.host}, {}
        for source in sources:
            if (member := own.get(source.name)) is None:
                found[source.name] = f"the cluster does not know it on {self.host}"
            elif not member.agrees_with(source):
                found[source.name] = (
                    f"its settings on {self.host} differ from those that "
                    f"{member.published_by} has installed"
                )
            elif member.is_shared and self.has_wrong_clock():
                offset = self.membership.clock_offset()
                gap = f"{rough_duration(abs(offset))} {'ahead of' if offset > 0 else 'behind'}"
                found[source.name] = f"the clock of {self.host} is {gap} the database's"
        return found

    def with_shared_ticks(self, installed: Installed) -> Installed:
        source = installed.source
        in_force = self.find_settings(source.name) if source.shared else None
        is_same = in_force and in_force.source.ticks_like(source)
        return installed._replace(since=0) if is_same else installed

    def merge_timers(self, armed: Mapping[str, bool]) -> dict[str, bool]:
        return self.published.merge_timers(armed)

    def view(self, own: Collection[Source], armed: Mapping[str, bool]) -> ClusterView:
        silent = tuple(self.membership.silent_hosts())
        hosts: dict[str, list[str]] = {}
        deploying, now = set(), self.membership.database_time()
        for member in self.published.members():
            hosts.setdefault(member.source, []).append(member.host)
            is_behind = member.host == self.host and not member.is_up_to_date
            if is_behind and now - stored_time(member.published_at) < _TIME_FOR_A_DEPLOY:
                deploying.add(member.source)
        unarmed = {
            source.name: f"its timer on {self.host} is not armed"
            for source in own
            if source.shared and source.timer_schedule and armed.get(source.name) is False
        }
        obstacles, cluster_id = unarmed | self.obstacles(own), self.membership.cluster_id()
        return ClusterView(hosts, obstacles, frozenset(deploying), silent, cluster_id)

    def has_wrong_clock(self) -> bool:
        return abs(self.membership.clock_offset()) > LARGEST_CLOCK_OFFSET

    def agreed_time(self, now: float) -> float:
        return self.membership.database_time() if self.has_wrong_clock() else now

    def heartbeat(self) -> None:
        self.membership.heartbeat()

    def starter_of(self, name: str, only_host: str | None) -> Starter:
        members = self.published.members([name])
        able = {one.host for one in members if one.is_up_to_date and only_host in (None, one.host)}
        # Root's files must agree, since a cluster's rows alone may have no unit started.
        if not os.path.exists(self.scope.at(settings.source_file(name))):
            able.discard(self.host)
        if not members and name not in self.published.settings([name]):
            return Starter.THIS_HOST  # which finds no such source, and drops the start
        if self.host in able:
            is_excluded = any(one.is_shared for one in members) and self.has_wrong_clock()
            return Starter.ANOTHER_HOST if is_excluded else Starter.THIS_HOST
        living = {one.name for one in self.membership.hosts()} - {*self.membership.silent_hosts()}
        return Starter.ANOTHER_HOST if able & living else Starter.NOBODY

    def is_this_host(self, host: str | None) -> bool:
        return host in (None, self.host)

    def claim(self, run: Run, source: Source) -> Run:
        lease = leases.first_end(self.membership.database_time()) if source.shared else None
        return run._replace(host=self.host, boot=self._boot, lease_until=lease)

    def is_here(self, run: Run) -> bool:
        return (run.host, run.boot) == (self.host, self._boot)

    def has_ended(self, run: Run) -> bool:
        if run.is_watched:
            return False
        if self.is_here(run):
            return self.scope.manager.has_ended(run.process)
        if run.lease_until:  # even under this host's name, which a clone may have too
            return stored_time(run.lease_until) < self.membership.database_time()
        return run.host == self.host

    def may_write(self, run: Run, open_runs: Iterable[Run]) -> bool:
        # After a failover that has lost the row, its id may be another run's.
        key = run.id, run.host, run.process
        return any((one.id, one.host, one.process) == key for one in open_runs)

    def running_sources(self, *, only_here: bool) -> set[str]:
        of_schema_3 = Run._fields[: Run._fields.index("lease_until") + 1]
        columns = ", ".join(name if name in of_schema_3 else "NULL" for name in Run._fields)
        query = f"SELECT {columns} FROM ingestion_runs WHERE status = 'running'"
        alive = (run for run in parse_rows(Run, self.sql.query(query)) if not self.has_ended(run))
        ours = (run for run in alive if not run.is_watched)
        return {run.source for run in ours if self.is_here(run) or not only_here}

    def share_range(self, asked: Range) -> None:
        """Arguments reach the job, so they stay in root's file, and tie the range to this host."""
        text = settings.range_to_json(asked._replace(args=()))
        query = "UPDATE ingestion_ranges SET asked = ?, host = ? WHERE source = ?"
        self.sql.write(query, [text, self.host if asked.args else None, asked.source])

    def read_range(self, name: str, shared: str | None, host: str | None) -> Range | None:
        if host:
            return settings.read_range(self.scope, name) if host == self.host else None
        try:
            return settings.range_of(name, json.loads(shared or ""))._replace(args=())
        except (TypeError, ValueError):
            raise settings.Damaged(f"the range of {name}") from None

    @property
    def _boot(self) -> str:
        return self.scope.manager.machine().boot


def no_tables() -> DatabaseUnusable:
    """Build the error for a cluster's database that is empty."""
    hint = "Check its URL. After a loss, run `josh-units restore` and then `josh-units install`."
    return DatabaseUnusable("the cluster's database has none of our tables", hint)
