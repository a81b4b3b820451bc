"""`hosts`: how the hosts of a cluster are doing, and retiring one."""

from dataclasses import dataclass

from josh_units.host.scope import Scope
from josh_units.store import Hosts, Store
from josh_units.text.times import rough_duration, stored_time
from josh_units.text.wording import some_of


@dataclass(frozen=True)
class HostOverview:
    """A row of `josh-units hosts`."""

    host: str
    state: str  # alive, silent or retired
    seen_at: str
    silent_seconds: float
    version: str
    clock_offset_seconds: float
    sources: int
    running: list[str]
    runs_last_day: int
    note: str | None


def overview(scope: Scope) -> list[HostOverview]:
    """Describe each host that has ever joined."""
    with Store(scope) as store:
        cluster, activity = store.read_hosts(), store.read_activity()
    return [
        HostOverview(
            host.name,
            "retired" if host.retired_at else "silent" if host.is_silent(cluster.now) else "alive",
            host.seen_at,
            round(max(cluster.now - stored_time(host.seen_at), 0), 3),
            host.version,
            round(host.clock_offset, 3),
            sum(member.host == host.name for member in cluster.members),
            sorted(run.source for run in activity.running if run.host == host.name),
            activity.runs_last_day.get(host.name, 0),
            _note_on(cluster, host.name, host.clock_offset if host.has_wrong_clock else None),
        )
        for host in cluster.hosts
    ]


def retire(scope: Scope, name: str) -> list[str]:
    """Take another host out of the cluster, and return the sources that have gone with it."""
    scope.require_rights("hosts --retire")
    with Store(scope) as store:
        return store.retire_host(name)


def _note_on(cluster: Hosts, host: str, clock_error: float | None) -> str | None:
    notes = [f"its clock is off by {rough_duration(abs(clock_error))}"] if clock_error else []
    if behind := [m.source for m in cluster.members if m.host == host and not m.is_up_to_date]:
        notes.append(f"it has other settings for {some_of(behind)}")
    return "; ".join(notes) or None
