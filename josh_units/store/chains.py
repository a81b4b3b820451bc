"""The links that `after` makes between sources, and how those upstream of a source stand."""

from sqlite3 import Connection
from typing import NamedTuple

from josh_units.source import Source
from josh_units.text.times import stored_time


class Upstream(NamedTuple):
    """A source that is not paused, and that another comes after at some distance."""

    after: tuple[str, ...]
    is_broken: bool  # failed, or its last tick was blocked
    has_run: bool
    busy_since: float | None  # the origin of its oldest incremental run, wait or queued start


def set_links(db: Connection, source: Source) -> None:
    db.execute("DELETE FROM ingestion_links WHERE source = ?", [source.name])
    links = [(source.name, name) for name in source.after]
    db.executemany("INSERT INTO ingestion_links VALUES (?, ?)", links)


def downstream_of(db: Connection, name: str) -> list[str]:
    query = "SELECT source FROM ingestion_links WHERE upstream = ? ORDER BY source"
    return [source for (source,) in db.execute(query, [name])]


def read_upstream(db: Connection, names: tuple[str, ...]) -> dict[str, Upstream]:
    """These sources and all that they come after. A paused one ends the search."""
    found: dict[str, Upstream] = {}
    unread, seen = list(names), set(names)
    while unread:
        name = unread.pop()
        if upstream := _read(db, name):
            found[name] = upstream
            unread += set(upstream.after) - seen
            seen.update(upstream.after)
    return found


def _read(db: Connection, name: str) -> Upstream | None:
    query = """
        SELECT upstream, is_failed OR is_tick_blocked, last_success IS NOT NULL, (
            SELECT min(at) FROM (
                SELECT coalesce(origin_at, started_at) AS at FROM ingestion_runs
                WHERE source = ?1 AND status = 'running' AND mode = 'incremental'
                UNION ALL SELECT coalesce(origin_at, queued_at) FROM ingestion_queue
                WHERE source = ?1 AND cause != 'window'
                UNION ALL SELECT coalesce(waiting_since, '') WHERE waiting_for IS NOT NULL))
        FROM (
            SELECT *, (SELECT id FROM ingestion_runs WHERE source = ?1 AND status = 'success'
                       AND mode = 'incremental' ORDER BY id DESC LIMIT 1) AS last_success
            FROM ingestion_standing WHERE name = ?1 AND mode != 'paused')"""
    if (row := db.execute(query, [name]).fetchone()) is None:
        return None
    after, is_broken, has_run, since = row
    busy_since = None if since is None else stored_time(since)
    return Upstream(tuple((after or "").split()), bool(is_broken), bool(has_run), busy_since)
