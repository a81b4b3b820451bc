"""The runs that `--downstream` adds to a backfill, or to the rerun of an earlier date.

They go one at a time. Each run names the sources that are still to follow, and its success queues
the first of those. In a range, the next window begins when the last of them has ended.
"""

from collections.abc import Sequence
from typing import NamedTuple

from josh_units.model.rows import parse_rows
from josh_units.model.run import Cause, Run
from josh_units.model.start import QueueEntry
from josh_units.store import queue, runs, ticks
from josh_units.store.session import Session
from josh_units.text.times import stored_time

_CAUSES = (Cause.DOWNSTREAM, Cause.AFTER, Cause.RETRY)
_STANDSTILLS = ("blocked", "stale", "pause", "blackout", "fault")  # which no command waits out
_LATER_RUNS = 200  # of one source, among which its own are looked for


class DownstreamStatus(NamedTuple):
    """What has followed from one run."""

    runs: list[Run]  # oldest first
    pending: list[str]  # the sources that are running, or about to


def queue_next(db: Session, run: Run, now: float) -> bool:
    """Queue the source that follows a successful run. Returns False if its place is taken."""
    name, *rest = str(run.downstream).split()
    if queue.find(db, name, Cause.DOWNSTREAM):
        why = f"for {run.local_date}, while another waited"
        ticks.skip_start(db, name, Cause.DOWNSTREAM, now, "lock_held", why)
        return False
    entry = QueueEntry.following(run, Cause.DOWNSTREAM, now)
    queue.add(db, entry._replace(source=name, downstream=" ".join(rest) or None))
    return True


def read_status(db: Session, run_id: int, names: Sequence[str]) -> DownstreamStatus:
    """Read which of these sources have run since that run on its behalf, and which are about to."""
    with db.transaction(to_write=False):
        first = runs.by_ids(db, [run_id], with_output=False)[run_id]
        db.load(names)
        columns, bounds = ", ".join(Run._fields), dict.fromkeys(names, run_id)
        query = db.sql.newest_rows(
            "ingestion_runs", columns, bounds, "id > asked.bound", _LATER_RUNS
        )
        later = sorted(parse_rows(Run, db.sql.query(*query)))
        # A chained run keeps the origin of the work that led to it, or an earlier one.
        ours = [
            run
            for run in later
            if run.cause in _CAUSES and (run.origin_at or "") <= (first.origin_at or "")
        ]
        pending = [run.source for run in ours if run.status == "running"]
        for entry in (entry for name in names for entry in queue.entries_of(db, name)):
            is_ours = entry.cause in _CAUSES and (entry.origin_at or 0) <= stored_time(
                first.origin_at
            )
            if is_ours and entry.held_by not in _STANDSTILLS:
                pending.append(entry.source)
    return DownstreamStatus(ours, pending)
