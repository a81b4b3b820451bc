"""Leases, which keep a shared source to one run, since no lock file reaches the other hosts."""

from josh_units.model.run import LEASE_LENGTH, Renewal, Run
from josh_units.sql.connection import Connection, Query
from josh_units.text.times import DAY, to_utc_text

# After a failover that has lost the row, its id may be another run's.
_OWN_RUN = """source = :source AND id = :id AND host = :host AND process = :process
    AND status = 'running' """
_RENEW = f"""
    UPDATE ingestion_runs
    SET lease_until = iif(lease_until IS NULL, NULL, strftime(:form, julianday() + :days))
    WHERE {_OWN_RUN}"""


def first_end(now: float) -> str:
    """Return the time at which the lease of a run that begins now runs out."""
    return to_utc_text(now + LEASE_LENGTH)


def renew(sql: Connection, run: Run) -> Renewal:
    """Lengthen the run's lease, without waiting for other writers. One with no lease only asks."""
    key = {"source": run.source, "id": run.id, "host": run.host, "process": run.process}
    _, rows = sql.query_all(
        Query(_RENEW, key | {"form": "%Y-%m-%dT%H:%M:%fZ", "days": LEASE_LENGTH / DAY}),
        Query(f"SELECT is_told_to_stop FROM ingestion_runs WHERE {_OWN_RUN}", key),
    )
    if not rows:
        return "refused"
    return "told to stop" if rows[0][0] else "renewed"
