"""Chained runs: queueing them, and skipping those for which there is no new data."""

from collections.abc import Collection
from typing import Any

from josh_units.model.run import Cause
from josh_units.model.start import QueueEntry, Skip
from josh_units.sql.connection import marks, with_asked
from josh_units.store import queue, sources, ticks
from josh_units.store.session import Session

# `asked.bound` is the follower's last success. A run with no count may have loaded anything. The
# search ends at the follower's last skip, so it does not grow with a long spell of empty runs.
_WITH_NEW_DATA = """
    SELECT DISTINCT asked.name FROM asked
    JOIN ingestion_sources AS follower ON follower.name = asked.name
    JOIN ingestion_links AS link ON link.source = asked.name
    LEFT JOIN ingestion_runs AS success ON success.source = asked.name AND success.id = asked.bound
    JOIN ingestion_runs AS run ON run.source = link.upstream AND run.id = (
        SELECT id FROM ingestion_runs WHERE source = link.upstream AND status != 'running'
            AND (coalesce(records_loaded, 1) != 0
                OR finished_at < coalesce(follower.unchanged_at, success.started_at))
        ORDER BY id DESC LIMIT 1)
    WHERE coalesce(run.records_loaded, 1) != 0
        AND (run.id > asked.bound OR run.finished_at > success.started_at)"""


def queue_followers(
    db: Session, chained: Collection[QueueEntry], *, only_after_empty: bool = False
) -> None:
    """Queue a copy of each of these entries for the sources that come after the entry's source."""
    by_upstream = {entry.source: entry for entry in chained}
    load_followers(db, by_upstream)
    links = sorted((name, one) for one in by_upstream for name in db.followers[one])
    if only_after_empty:
        found = db.coordinator.settings_of([name for name, _ in links])
        wanted = {name for name, one in found.items() if one and one.source.after_empty}
        links = [link for link in links if link[0] in wanted]
    for name, upstream in links:
        waiting = queue.add(db, entry := by_upstream[upstream]._replace(source=name))
        # What has been owed for long must wait for the work of today, too.
        if waiting.held_by in ("blocked", "stale", "pause", "blackout"):
            queue.update(db, waiting, queued_at=entry.queued_at)
        # Several runs upstream make one chained run, which is for the latest of their dates.
        merged: dict[str, Any] = {
            "is_needed": entry.is_needed or waiting.is_needed,
            "local_date": max(entry.local_date or "", waiting.local_date or "") or None,
            "downstream": entry.downstream or waiting.downstream,
        }
        if waiting._replace(**merged) != waiting:
            queue.update(db, waiting, **merged)


def load_followers(db: Session, names: Collection[str]) -> None:
    """Read all that come straight after these, so that `queue_followers` needs no round trip."""
    if missing := [name for name in names if name not in db.followers]:
        query = f"SELECT upstream, source FROM ingestion_links WHERE upstream IN ({marks(missing)})"
        db.followers |= {name: [] for name in missing}
        for upstream, name in db.sql.query(query, missing):
            db.followers[upstream].append(name)
    db.load([follower for name in names for follower in db.followers[name]])


def may_be_skipped(entry: QueueEntry | None) -> bool:
    """Whether it is a chained run that only empty runs have queued."""
    return entry is not None and entry.cause == Cause.AFTER and not entry.is_needed


def load_new_data(db: Session, names: Collection[str]) -> None:
    """Read in one round trip which of these have new data, so that `has_new_data` needs none."""
    if not (missing := [name for name in names if name not in db.has_new_data]):
        return
    db.load(missing)
    bounds = {name: good.id if (good := db.state(name).last_success) else 0 for name in missing}
    found = {name for (name,) in db.sql.query(*with_asked(bounds, _WITH_NEW_DATA))}
    db.has_new_data |= {name: name in found for name in missing}


def has_new_data(db: Session, name: str) -> bool:
    """Whether a source in its `after` may have loaded a record since its last success began."""
    load_new_data(db, [name])
    return db.has_new_data[name]


def skip_unchanged(db: Session, entries: Collection[QueueEntry], now: float) -> list[Skip]:
    """Record that these chained runs had no new data. Their own followers are asked in turn."""
    skips = []
    for name in (entry.source for entry in entries):
        sources.set_time(db, name, "chained_at", now)
        sources.set_time(db, name, "unchanged_at", now)
        skips.append(ticks.skip_start(db, name, Cause.AFTER, now, "no_new_data"))
    queue_followers(
        db,
        [
            QueueEntry(
                one.source, Cause.AFTER, now, origin_at=one.origin_at, local_date=one.local_date
            )
            for one in entries
        ],
    )
    return skips
