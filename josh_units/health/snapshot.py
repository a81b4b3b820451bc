"""Reading health. It writes nothing, and so waits for no writer."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple, Protocol

from josh_units.host import clock, settings
from josh_units.host.scope import Scope
from josh_units.host.settings import HostSettings
from josh_units.model.source import Installed, Source
from josh_units.model.standing import STATES, Health
from josh_units.records import catalog, hosts, known, verdicts
from josh_units.records.database import open_records
from josh_units.records.engine import Records
from josh_units.text.times import HOUR, MINUTE, clamp_time, stored_time

_TIME_FOR_A_DEPLOY = 15 * MINUTE


class Clock(Protocol):
    """It knows the present, and spells a moment when it is called."""

    @property
    def now(self) -> float: ...

    def __call__(self, moment: float) -> str: ...


class HostClock(NamedTuple):
    now: float

    def __call__(self, moment: float) -> str:
        """Spell a time in this host's zone, with its date if that is not plain."""
        moment = clamp_time(moment)
        form = "%H:%M %Z" if abs(moment - self.now) < 18 * HOUR else "%Y-%m-%d %H:%M %Z"
        return datetime.fromtimestamp(moment).astimezone().strftime(form)


@dataclass(frozen=True)
class Snapshot:
    now: float
    host: HostSettings
    sources: dict[str, Installed]
    rows: list[Health]  # worst first
    # The rest is of a cluster.
    hosts: dict[str, list[str]] = field(default_factory=dict)  # that declare each source
    elsewhere: frozenset[str] = frozenset()  # the sources that only other hosts have
    deploying: frozenset[str] = frozenset()  # those that another host has just given new settings
    silent_hosts: tuple[str, ...] = ()
    user: str | None = None  # whose own sources these are, unless they are the system's

    @property
    def own_sources(self) -> list[Installed]:
        return [one for name, one in self.sources.items() if name not in self.elsewhere]

    def host_of(self, row: Health) -> str | None:
        """The one host that has the source, or else the one that ran it last."""
        declared_by = self.hosts.get(row.source, [])
        return declared_by[0] if len(declared_by) == 1 else row.last_host if self.hosts else None

    def narrowed_to(self, names: Collection[str]) -> "Snapshot":
        sources = {name: one for name, one in self.sources.items() if name in names}
        return replace(self, sources=sources, rows=[r for r in self.rows if r.source in names])

    @property
    def clock(self) -> HostClock:
        return HostClock(self.now)

    def next_fire(self, row: Health) -> int | None:
        """The next tick that will run: none in a blackout, or in a pause without an end."""
        source = self.sources[row.source].source
        if not row.timer_armed:
            return None
        if row.schedule_mode == "scheduled":
            return source.next_tick(self.now)
        return source.next_tick(stored_time(row.paused_until)) if row.paused_until else None

    def next_fire_time(self, row: Health) -> str | None:
        schedule, fire = self.sources[row.source].source.schedule, self.next_fire(row)
        return schedule.iso(fire) if schedule and fire else None


def read_health(scope: Scope, *names: str) -> Snapshot:
    """The health of the named sources, or of all."""
    return as_shown(scope, read_own_health(scope, *names))


def as_shown(scope: Scope, snapshot: Snapshot) -> Snapshot:
    """No source is shown as healthy while its user's next logout would stop it."""
    if not scope.manager.doubt():
        return snapshot
    rows = [
        row
        if row.needs_attention or row.state == "paused"
        else row._replace(state="misconfigured", lacks_lingering=True, is_block_tolerated=False)
        for row in snapshot.rows
    ]
    return replace(snapshot, rows=sorted(rows, key=_worst_first))


def read_own_health(scope: Scope, *names: str) -> Snapshot:
    """What each source's own records and timer say, whatever ails the manager."""
    host = settings.read_host(scope)
    named = known.sources(scope, names)
    sources = {name: installed for name, installed in named.items() if installed}
    own = sources.keys() & settings.source_names(scope)
    armed = scope.manager.armed_timers(own)
    with open_records(scope, host.records) as db:
        snapshot = Snapshot(clock.now(), host, sources, [])
        obstacles: dict[str, str] = {}
        if db.host:
            snapshot, obstacles = _in_cluster(db, snapshot, own, armed)
            armed = {name: one for name, one in armed.items() if not sources[name].source.shared}
        in_force = {name: one.source if one else Source(name) for name, one in named.items()}
        found = verdicts.read_health(db, in_force, armed, snapshot.now)
    for name in obstacles.keys() & found.keys():
        found[name] = found[name]._replace(state="misconfigured", obstacle=obstacles[name])
    broken = []
    for name, installed in named.items():
        if installed is None:
            row = found.pop(name, Health(name, "manual", "misconfigured"))
            broken.append(row._replace(state="misconfigured", has_damaged_settings=True))
            sources[name] = Installed(Source(name), host.database)
        elif name not in found:  # it can never run, and must not just vanish from sight
            broken.append(Health(name, installed.source.mode, "misconfigured"))
    rows = sorted(found.values(), key=_worst_first)
    return replace(snapshot, rows=[*broken, *rows], user=scope.user)


def _in_cluster(
    db: Records, snapshot: Snapshot, own: Collection[str], armed: dict[str, bool]
) -> tuple[Snapshot, dict[str, str]]:
    """Add what the cluster knows, and give what keeps this host from each source, if anything."""
    declared_by: dict[str, list[str]] = {}
    deploying, now = set(), hosts.database_time(db)
    for member in catalog.members(db):
        declared_by.setdefault(member.source, []).append(member.host)
        is_behind = member.host == db.host and not member.is_in_step
        if is_behind and now - member.published_at < _TIME_FOR_A_DEPLOY:
            deploying.add(member.source)
    obstacles = {}
    for name in own:
        source = snapshot.sources[name].source
        if obstacle := catalog.obstacle(db, source):
            obstacles[name] = obstacle
        elif source.shared and source.timer_schedule and armed.get(name) is False:
            obstacles[name] = f"its timer on {db.host} is not armed"
    elsewhere = frozenset(snapshot.sources.keys() - set(settings.source_names(db.scope)))
    facts = (declared_by, elsewhere, frozenset(deploying), tuple(hosts.silent(db)))
    return Snapshot(snapshot.now, snapshot.host, snapshot.sources, [], *facts), obstacles


def _worst_first(row: Health) -> tuple[int, str]:
    return STATES.index(row.state), row.source
