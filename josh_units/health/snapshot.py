"""Reading health. It writes nothing, and so waits for no writer."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple, Protocol

from josh_units.errors import JoshUnitsError
from josh_units.host import settings
from josh_units.host.scope import Scope
from josh_units.host.settings import HostSettings
from josh_units.model.health import STATES, Health
from josh_units.model.source import Installed, Source
from josh_units.rules.health import without_lingering
from josh_units.schedule.zones import local_time
from josh_units.store import ClusterView, Store, lookup
from josh_units.text.times import HOUR, clamp_time, stored_time


class Clock(Protocol):
    """Holds the present time, and formats a moment when it is called."""

    @property
    def now(self) -> float: ...

    def __call__(self, moment: float) -> str: ...


class HostClock(NamedTuple):
    """A `Clock` in this host's zone."""

    now: float

    def __call__(self, moment: float) -> str:
        """Spell a time in this host's zone, with its date if that is not plain."""
        moment = clamp_time(moment)
        form = "%H:%M %Z" if abs(moment - self.now) < 18 * HOUR else "%Y-%m-%d %H:%M %Z"
        return datetime.fromtimestamp(moment).astimezone().strftime(form)


@dataclass(frozen=True)
class Snapshot:
    """The settings and the health of some sources at one moment."""

    now: float
    host: HostSettings
    sources: dict[str, Installed]
    rows: list[Health]  # worst first
    cluster: ClusterView = field(default_factory=lambda: ClusterView({}, {}))
    elsewhere: frozenset[str] = frozenset()  # the sources that only other hosts have
    user: str | None = None  # whose own sources these are, unless they are the system's

    @property
    def own_sources(self) -> list[Installed]:
        return [installed for name, installed in self.sources.items() if name not in self.elsewhere]

    def host_of(self, row: Health) -> str | None:
        """Name the one host that has the source, or else the one that ran it last."""
        declared_by = self.cluster.hosts.get(row.source, [])
        if len(declared_by) == 1:
            return declared_by[0]
        return row.last_host if self.cluster.hosts else None

    def narrowed_to(self, names: Collection[str]) -> "Snapshot":
        """Return a snapshot of only these sources."""
        sources = {name: installed for name, installed in self.sources.items() if name in names}
        return replace(self, sources=sources, rows=[r for r in self.rows if r.source in names])

    @property
    def clock(self) -> HostClock:
        return HostClock(self.now)

    def next_fire(self, row: Health) -> int | None:
        """Return the next tick that will run: none in a blackout, or in a pause without an end."""
        source = self.sources[row.source].source
        if not row.timer_armed:
            return None
        if source.timer:
            fire = int(clamp_time(stored_time(row.timer_next_at)))
            return fire if fire > self.now else None
        if row.schedule_mode == "scheduled":
            return source.next_tick(self.now)
        return source.next_tick(stored_time(row.paused_until)) if row.paused_until else None

    def next_fire_time(self, row: Health) -> str | None:
        """Return `next_fire` as ISO text in the source's zone."""
        source, fire = self.sources[row.source].source, self.next_fire(row)
        if fire and source.timer:  # whose zone is the host's, unless it states one
            zone = source.calendar_zone
            moment = local_time(zone, fire) if zone else datetime.fromtimestamp(fire).astimezone()
            return moment.isoformat()
        return source.schedule.iso(fire) if source.schedule and fire else None


def read_health(scope: Scope, *names: str) -> Snapshot:
    """Read the health of these names and patterns, or of all, on a connection of its own."""
    with Store(scope) as store:
        return read_snapshot(store, *lookup.expand_patterns(scope, names, store.published_sources))


def read_snapshot(store: Store, *names: str) -> Snapshot:
    """Read the health of the named sources, or of all, as it is shown to people."""
    return with_linger_check(store.scope, read_raw_snapshot(store, *names))


def with_linger_check(scope: Scope, snapshot: Snapshot) -> Snapshot:
    """Show no source as healthy while its user's next logout would stop it."""
    if not scope.manager.linger_warning():
        return snapshot
    return replace(snapshot, rows=sorted(map(without_lingering, snapshot.rows), key=_worst_first))


def read_raw_snapshot(store: Store, *names: str) -> Snapshot:
    """Read what each source's own records and timer say, without the check for lingering."""
    scope = store.scope
    host, own = settings.read_host(scope), set(settings.source_names(scope))
    named = lookup.sources(scope, names, store.published_sources)
    sound = [installed.source for name in own if (installed := named.get(name))]
    armed = scope.manager.armed_timers([source.name for source in sound if not source.timer])
    faults = _faults_of_watched(scope, [source for source in sound if source.timer])
    armed |= {name: fault is None for name, fault in faults.items()}
    now, rows, cluster = store.read_health(named, own & named.keys(), armed)
    for place, row in enumerate(rows):
        if row.state == "misconfigured" and (fault := faults.get(row.source)):
            rows[place] = row._replace(last_error=fault)
    sources = {name: named[name] or Installed(Source(name), host.database) for name in named}
    rows.sort(key=_worst_first)
    return Snapshot(now, host, sources, rows, cluster, frozenset(named.keys() - own), scope.user)


def _faults_of_watched(scope: Scope, watching: list[Source]) -> dict[str, str | None]:
    """Say of each watched timer why it will not fire, or None, as far as that can be found out."""
    if not watching:
        return {}
    from josh_units.host import watched_timers  # here, since most hosts watch none

    with suppress(JoshUnitsError):  # without D-Bus only root can ask; the last health pass has
        if watched_timers.can_read(scope):
            faults = watched_timers.faults_of(scope, watched_timers.timers_of(scope, watching))
            return {source.name: faults.get(source.name) for source in watching}
    return {}


def _worst_first(row: Health) -> tuple[int, str]:
    """Sort by state. A source that can never run comes first, so that it is not overlooked."""
    is_broken = row.has_damaged_settings or row.mode_changed_at is None
    return -1 if is_broken else STATES.index(row.state), row.source
