"""The operations that only a cluster has: listing and retiring hosts, and alerting once."""

from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, NamedTuple

from josh_units.cluster import alert_state
from josh_units.cluster.alert_state import AlertState
from josh_units.errors import BadInput
from josh_units.host.manager import Service
from josh_units.model.run import LEASE_LENGTH, Run
from josh_units.store import runs, sources, upkeep
from josh_units.store.session import Session
from josh_units.text.times import DAY, rough_duration, stored_time, to_utc_text
from josh_units.text.wording import did_you_mean, quoted

if TYPE_CHECKING:  # a single host has no use for them
    from josh_units.cluster.hosts import Host
    from josh_units.cluster.published import Member


class Hosts(NamedTuple):
    """The hosts of a cluster at one moment."""

    own_name: str
    now: float  # on the database's clock
    hosts: "list[Host]"
    silent: list[str]
    members: "list[Member]"


class Activity(NamedTuple):
    """What the hosts of a cluster run."""

    running: list[Run]
    runs_last_day: dict[str, int]  # by host


def read_hosts(db: Session) -> Hosts:
    """Read all hosts that have ever joined, and the sources that each declares."""
    membership = db.cluster.membership
    everyone, silent = membership.hosts(), membership.silent_hosts()
    members = db.cluster.published.members()
    return Hosts(membership.name, membership.database_time(), everyone, silent, members)


def read_activity(db: Session) -> Activity:
    """Read the open runs, and count each host's runs of the last day."""
    since = to_utc_text(db.cluster.membership.database_time() - DAY)
    query = "SELECT host, count(*) FROM ingestion_runs WHERE started_at >= ? GROUP BY host"
    return Activity(runs.all_running(db), dict(db.sql.query(query, [since])))


def retire_host(db: Session, name: str) -> list[str]:
    """Take another host out, once it has been silent for long. Returns the sources that went."""
    membership = db.cluster.membership
    with db.transaction():
        present = {one.name: one for one in membership.hosts() if not one.retired_at}
        if name not in present:
            hint = did_you_mean(name, present, "`josh-units hosts` lists them.")
            raise BadInput(f"there is no host {quoted(name)} to retire", hint)
        # By then the jobs of its shared sources have ended, even if it is only cut off.
        silence = membership.database_time() - stored_time(present[name].seen_at)
        if name == membership.name or silence < LEASE_LENGTH:
            hint = "Run `josh-units uninstall` on it, or switch it off and wait two minutes."
            raise BadInput(f"{name} was alive {rough_duration(silence)} ago", hint)
        before = sources.names(db)
        upkeep.retire(db, name)
        db.to_wake |= {Service.DISPATCHER, Service.HEALTH_PASS}
        return sorted(before - sources.names(db))


def read_alert_state(db: Session) -> tuple[dict[str, AlertState], float]:
    """Read what the cluster has told of each subject, and the time on the database's clock."""
    return alert_state.read(db.sql), db.cluster.membership.database_time()


def claim_alerts(
    db: Session,
    seen: Mapping[str, AlertState],
    news: Mapping[str, str],
    with_alerts: Collection[str],
    before_commit: Callable[[dict[str, str]], None],
) -> None:
    """Store the news, and claim the subjects for which this host has alerts to deliver.

    `before_commit` gets the subjects that another host has told of since they were `seen`.
    """
    with db.transaction():
        host, now = db.cluster.host, db.cluster.membership.database_time()
        before_commit(alert_state.claim(db.sql, host, now, seen, news, with_alerts))


def release_alerts(db: Session, but_for: Collection[str]) -> None:
    """Give up this host's claims on subjects whose alerts have been delivered."""
    with db.transaction():
        alert_state.release(db.sql, db.cluster.host, but_for)


def check_writable(db: Session) -> None:
    """Raise the error that a write would, as on a read-only server. It changes nothing."""
    db.sql.query("UPDATE ingestion_sources SET name = name WHERE FALSE")
