"""The rows of `ingestion_told`: which alerts a cluster has sent, and which host is sending more."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from josh_units.model.rows import parse_row
from josh_units.sql.connection import Connection, marks
from josh_units.text.times import MINUTE, stored_time, to_utc_text

CLAIM_LASTS = 10 * MINUTE


class AlertState(NamedTuple):
    """What has been said of a shared source or of a host, as JSON."""

    told: str
    told_before: str | None  # what stands if `host` never delivers
    host: str
    claimed_at: str | None  # set while `host` has alerts to deliver

    def is_claimed_by_another(self, host: str, now: float) -> bool:
        """Whether another host is still within its time to deliver."""
        is_recent = now - stored_time(self.claimed_at) < CLAIM_LASTS
        return bool(self.claimed_at) and self.host != host and is_recent

    def as_seen_by(self, host: str) -> str | None:
        """Return what counts as told. What another host has claimed and not delivered does not."""
        return self.told_before if self.claimed_at and self.host != host else self.told


def read(sql: Connection) -> dict[str, AlertState]:
    """Read the state of every subject."""
    rows = sql.query(f"SELECT subject, {', '.join(AlertState._fields)} FROM ingestion_told")
    return {subject: row for subject, *rest in rows if (row := parse_row(AlertState, rest))}


def claim(
    sql: Connection,
    host: str,
    now: float,
    seen: Mapping[str, AlertState],
    news: Mapping[str, str],
    with_alerts: Collection[str],
) -> dict[str, str]:
    """Store the news of each subject that is still as it was `seen`, and claim those with alerts.

    Returns the subjects that another host has told of meanwhile, each with that host.
    """
    present, changed = read(sql), []
    lost: dict[str, str] = {}
    for subject, told in news.items():
        row, has_alerts = present.get(subject), subject in with_alerts
        if row != seen.get(subject):
            lost |= {subject: row.host} if row else {}
        elif row is None or has_alerts or row.claimed_at or row.told != told:
            before = (row.told_before if row.claimed_at else row.told) if row else None
            claimed = AlertState(told, before, host, to_utc_text(now))
            new = claimed if has_alerts else AlertState(told, None, host, None)
            changed.append({"subject": subject, **new._asdict()})
    sql.upsert("ingestion_told", "subject", *changed)
    return lost


def release(sql: Connection, host: str, but_for: Collection[str]) -> None:
    """Give up the host's claims, since their alerts have been delivered."""
    kept = f"AND subject NOT IN ({marks(but_for)})" if but_for else ""
    query = f"""UPDATE ingestion_told SET claimed_at = NULL, told_before = NULL
                WHERE host = ? AND claimed_at IS NOT NULL {kept}"""
    sql.write(query, [host, *but_for])
