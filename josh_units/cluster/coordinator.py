"""`Coordinator`, the store's view of which hosts use it, and `SingleHost`, its simple case."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple

from josh_units.errors import DatabaseMoved, JoshUnitsError
from josh_units.host import settings
from josh_units.host.scope import Scope
from josh_units.host.settings import Range
from josh_units.model.paths import is_source_name
from josh_units.model.run import IN_SYSTEMD, Run
from josh_units.model.source import Installed, Source
from josh_units.sql.connection import Connection


class Starter(Enum):
    """Who is to start a queued run."""

    THIS_HOST = auto()
    ANOTHER_HOST = auto()
    NOBODY = auto()  # no host that could is alive


class ClusterView(NamedTuple):
    """How this host stands among the others. For a single host all of it is empty."""

    hosts: Mapping[str, list[str]]  # that declare each source
    obstacles: Mapping[str, str]  # why this host does not run a source of its own
    deploying: frozenset[str] = frozenset()  # sources that another host has just changed
    silent_hosts: tuple[str, ...] = ()
    id: str | None = None  # of the cluster


class Coordinator(ABC):
    """Every question whose answer depends on whether other hosts share the database."""

    host: str | None = None  # this host's name in its cluster
    clock_tolerance: float = 0  # by how much another host's clock may be ahead of ours

    def __init__(self, scope: Scope, sql: Connection) -> None:
        self.scope, self.sql = scope, sql

    @abstractmethod
    def schema_version(self) -> int:
        """Read the version of a database that has just been opened, and refuse an unfit one."""

    @abstractmethod
    def begin_write(self) -> None:
        """Begin a write transaction. The write lock is held once this returns."""

    @abstractmethod
    def clear_cache(self) -> None:
        """Forget what has been read, since another host may now change it."""

    @abstractmethod
    def source_names(self) -> list[str]:
        """List the sources that are in force."""

    @abstractmethod
    def settings_of(self, names: Collection[str]) -> dict[str, Installed | None]:
        """Read the settings in force of those of these sources that exist. None is for damage."""

    @abstractmethod
    def prefetch(self, names: Collection[str]) -> list[Source]:
        """Make ready to be asked about each of these sources, with no further round trip.

        Returns the settings that had to be read for that. A single host reads its files later.
        """

    @abstractmethod
    def have_settings_changed(self, path: str) -> bool:
        """Whether the rows' copies of settings are stale. Raises if the records have moved."""

    @abstractmethod
    def note_settings_copied(self) -> None:
        """Store that the rows' copies are of the settings in force."""

    @abstractmethod
    def publish(
        self, wanted: Mapping[str, Installed], *, is_refresh: bool = False
    ) -> dict[str, Source]:
        """Make these the sources of this host, and return all that are then in force."""

    @abstractmethod
    def rename(self, old: str, new: str) -> None:
        """Give a source's published settings its new name."""

    @abstractmethod
    def published_as_is(self, sources: Collection[Source], with_rows: set[str]) -> "Published":
        """Compare what this host has published with these sources."""

    @abstractmethod
    def other_hosts_of(self, names: Collection[str] | None = None) -> dict[str, list[str]]:
        """Name the other hosts that declare each of these sources, or each of all, if any do."""

    @abstractmethod
    def obstacles(self, sources: Collection[Source]) -> dict[str, str]:
        """Say why this host may not start each of these sources, where there is a reason."""

    @abstractmethod
    def with_shared_ticks(self, installed: Installed) -> Installed:
        """Have the ticks of a shared schedule count from the cluster's last, not this install."""

    @abstractmethod
    def merge_timers(self, armed: Mapping[str, bool]) -> dict[str, bool]:
        """Store whether this host's timers are armed, and return whether any host's is."""

    @abstractmethod
    def view(self, own: Collection[Source], armed: Mapping[str, bool]) -> ClusterView:
        """Read how this host, with these sources and timers, stands among the others."""

    @abstractmethod
    def has_wrong_clock(self) -> bool:
        """Whether this host's clock is too far from the database's to act for other hosts."""

    @abstractmethod
    def agreed_time(self, now: float) -> float:
        """Return the time by which to do what concerns other hosts too."""

    @abstractmethod
    def heartbeat(self) -> None:
        """Store that this host is alive."""

    @abstractmethod
    def starter_of(self, name: str, only_host: str | None) -> Starter:
        """Decide who starts a queued run of the source, which may be tied to one host."""

    @abstractmethod
    def is_this_host(self, host: str | None) -> bool:
        """Whether a row that names that host, or none, is for this one."""

    @abstractmethod
    def claim(self, run: Run, source: Source) -> Run:
        """Mark a new run as this host's, with a lease if other hosts could run the source."""

    @abstractmethod
    def is_here(self, run: Run) -> bool:
        """Whether this host can look for the run's process."""

    @abstractmethod
    def has_ended(self, run: Run) -> bool:
        """Whether the runner of an open run is gone. In doubt, it is not."""

    @abstractmethod
    def may_write(self, run: Run, open_runs: Iterable[Run]) -> bool:
        """Whether the run's own runner may still store its progress and its result."""

    @abstractmethod
    def running_sources(self, *, only_here: bool) -> set[str]:
        """Name the sources whose runner is alive. It reads every version of the schema."""

    @abstractmethod
    def share_range(self, asked: Range) -> None:
        """Let other hosts run the windows of a range whose row has just been added."""

    @abstractmethod
    def read_range(self, name: str, shared: str | None, host: str | None) -> Range | None:
        """Read what a range asked for, given its row's columns. Raises if that is damaged."""

    def find_settings(self, name: str) -> Installed | None:
        """Read one source's settings in force, or None if it has none that are sound."""
        return self.settings_of([name]).get(name)


class Published(NamedTuple):
    """How a host's sources compare with what it has published."""

    unchanged: set[str]
    declared: set[str]  # all that the database holds for this host


class SingleHost(Coordinator):
    """A host with a database of its own. The settings in force are its files."""

    def schema_version(self) -> int:
        return self.sql.stored_version()

    def begin_write(self) -> None:
        pass

    def clear_cache(self) -> None:
        pass

    def source_names(self) -> list[str]:
        return settings.source_names(self.scope)

    def settings_of(self, names: Collection[str]) -> dict[str, Installed | None]:
        found: dict[str, Installed | None] = {}
        for name in filter(is_source_name, names):
            try:
                if installed := settings.find_source(self.scope, name):
                    found[name] = installed
            except JoshUnitsError:
                found[name] = None
        return found

    def prefetch(self, names: Collection[str]) -> list[Source]:
        return []

    def have_settings_changed(self, path: str) -> bool:
        revision = settings.revision(self.scope)
        if revision in (None, self.sql.value("SELECT revision FROM ingestion_revision")):
            return False
        with suppress(settings.Damaged, settings.NotInstalled):
            if (new_path := settings.read_host(self.scope).records) != path:
                place = "the cluster" if settings.cluster_of(new_path) else new_path
                raise DatabaseMoved(f"the database has just moved to {place}", "Try again.")
        return True

    def note_settings_copied(self) -> None:
        row = {"id": 1, "revision": settings.revision(self.scope)}
        self.sql.upsert("ingestion_revision", "id", row)

    def publish(
        self, wanted: Mapping[str, Installed], *, is_refresh: bool = False
    ) -> dict[str, Source]:
        return {name: installed.source for name, installed in wanted.items()}

    def rename(self, old: str, new: str) -> None:
        pass

    def published_as_is(self, sources: Collection[Source], with_rows: set[str]) -> Published:
        return Published({source.name for source in sources}, with_rows)

    def other_hosts_of(self, names: Collection[str] | None = None) -> dict[str, list[str]]:
        return {}

    def obstacles(self, sources: Collection[Source]) -> dict[str, str]:
        return {}

    def with_shared_ticks(self, installed: Installed) -> Installed:
        return installed

    def merge_timers(self, armed: Mapping[str, bool]) -> dict[str, bool]:
        return dict(armed)

    def view(self, own: Collection[Source], armed: Mapping[str, bool]) -> ClusterView:
        return ClusterView({}, {})

    def has_wrong_clock(self) -> bool:
        return False

    def agreed_time(self, now: float) -> float:
        return now

    def heartbeat(self) -> None:
        pass

    def starter_of(self, name: str, only_host: str | None) -> Starter:
        return Starter.THIS_HOST

    def is_this_host(self, host: str | None) -> bool:
        return True

    def claim(self, run: Run, source: Source) -> Run:
        return run

    def is_here(self, run: Run) -> bool:
        return True

    def has_ended(self, run: Run) -> bool:
        return self.scope.manager.has_ended(run.process)

    def may_write(self, run: Run, open_runs: Iterable[Run]) -> bool:
        return True

    def running_sources(self, *, only_here: bool) -> set[str]:
        rows = self.sql.query("SELECT source, process FROM ingestion_runs WHERE status = 'running'")
        has_ended = self.scope.manager.has_ended
        return {name for name, one in rows if one != IN_SYSTEMD and not has_ended(one)}

    def share_range(self, asked: Range) -> None:
        pass

    def read_range(self, name: str, shared: str | None, host: str | None) -> Range | None:
        return settings.read_range(self.scope, name)
