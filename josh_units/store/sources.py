"""The rows of `ingestion_sources`, and the copies of settings that are kept with them.

`declared_mode`, `blackout`, `ready_by` and `timer` are there to tell a change. `pool`, `needs`,
`has_watch` and `ingestion_links` are there so that nobody need read every source's settings.
`writing.py` keeps them all fresh.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal

from josh_units.errors import DatabaseUnusable
from josh_units.model.health import SourceRow
from josh_units.model.paths import is_source_name
from josh_units.model.run import IN_SYSTEMD
from josh_units.model.source import Source
from josh_units.schedule.blackout import Blackout
from josh_units.sql.connection import marks
from josh_units.store.session import Session
from josh_units.text.times import stored_time, to_utc_text

_PAUSE = """name, declared_mode, previous_mode, mode_changed_at, paused_by, pause_reason,
    paused_until"""
_DROP_SPENT_PAUSES = """DELETE FROM ingestion_kept_pauses
    WHERE name IN (SELECT name FROM ingestion_sources)"""
_TimeColumn = Literal[
    "records_at",
    "chained_at",
    "next_due_at",
    "last_tick_at",
    "busy_until",
    "held_back_since",
    "unchanged_at",
]
# Every table that holds a source's name, with the column. A test keeps the list whole. With each
# come the further columns that make a row unique, or None if any number of rows may be alike.
NAME_COLUMNS: dict[tuple[str, str], tuple[str, ...] | None] = {
    ("ingestion_sources", "name"): (),
    ("ingestion_kept_pauses", "name"): (),
    ("ingestion_runs", "source"): None,
    ("ingestion_skips", "source"): None,
    ("ingestion_state", "source"): (),
    ("ingestion_failed_items", "source"): ("reference",),
    ("ingestion_queue", "source"): ("cause",),
    ("ingestion_planned", "source"): ("run_at",),
    ("ingestion_notices", "source"): None,
    ("ingestion_ranges", "source"): (),
    ("ingestion_verdicts", "source"): (),
    ("ingestion_deadlines", "source"): ("due_at",),
    ("ingestion_files", "source"): ("path",),
    ("ingestion_links", "source"): ("upstream",),
    ("ingestion_links", "upstream"): ("source",),
}


def find(db: Session, name: str) -> SourceRow | None:
    """Return the source's row, if it has one."""
    return db.state(name).row


def require(db: Session, name: str) -> SourceRow:
    """Return the source's row. Raises if it has none."""
    if row := find(db, name):
        return row
    raise DatabaseUnusable(f"the database has no row for {name}", "Run `josh-units install`.")


def names(db: Session) -> set[str]:
    """Read the names of the sources that have a row."""
    rows = db.sql.query("SELECT name FROM ingestion_sources")
    return {name for (name,) in rows if is_source_name(name)}


def set_time(db: Session, name: str, column: _TimeColumn, time: float | None) -> None:
    """Set one of the times in the source's row."""
    set_columns(db, name, **{column: None if time is None else to_utc_text(time)})
    db.touched.add(name)


def set_columns(db: Session, name: str, **values: Any) -> None:
    """Set those of these columns of the source's row that differ. The mode is not for this."""
    state = db.state(name)
    if state.row and (row := state.row._replace(**values)) != state.row:
        assignments = ", ".join(f"{column} = :{column}" for column in values)
        query = f"UPDATE ingestion_sources SET {assignments} WHERE name = :name"
        db.sql.write(query, values | {"name": name})
        state.row = row


def set_next_due(db: Session, source: Source, now: float) -> None:
    """Store the source's next tick after now. That of a watched timer is systemd's to say."""
    if not source.timer:
        set_time(db, source.name, "next_due_at", _next_tick(db, source, now))


def set_timers_armed(db: Session, armed: Mapping[str, bool], since: float) -> None:
    """Store whether this host's timers are armed, and since when for those that have changed."""
    db.load(armed)
    for name, is_armed in db.coordinator.merge_timers(armed).items():
        if (row := find(db, name)) and row.timer_armed != is_armed:
            at = max(to_utc_text(since), row.timer_changed_at or "")
            set_columns(db, name, timer_armed=int(is_armed), timer_changed_at=at)
            db.touched.add(name)


def end_timed_pauses(db: Session, now: float) -> None:
    """End each pause that has run out. The schema's trigger dates the change of mode to then."""
    over = """WHERE schedule_mode = 'paused' AND paused_until IS NOT NULL
              AND julianday(paused_until) <= julianday(?)"""
    at = [to_utc_text(db.coordinator.agreed_time(now))]
    if ended := {
        name for (name,) in db.sql.query(f"SELECT name FROM ingestion_sources {over}", at)
    }:
        mode = "coalesce(previous_mode, 'manual')"
        db.sql.write(f"UPDATE ingestion_sources SET schedule_mode = {mode} {over}", at)
        db.forget(ended)
        db.touched.update(ended)


def followers(db: Session, name: str) -> list[str]:
    """Read the sources that come straight after this one."""
    query = "SELECT source FROM ingestion_links WHERE upstream = ? ORDER BY source"
    return [source for (source,) in db.sql.query(query, [name])]


def downstream(db: Session, heads: Collection[str]) -> list[str]:
    """Read all that comes after these sources, the nearest first."""
    query = f"""WITH RECURSIVE below (upstream, source) AS (
                    SELECT upstream, source FROM ingestion_links WHERE upstream IN ({marks(heads)})
                    UNION SELECT link.upstream, link.source
                    FROM below JOIN ingestion_links AS link ON link.upstream = below.source)
                SELECT upstream, source FROM below ORDER BY source"""
    next_of: dict[str, list[str]] = {}
    for upstream, source in db.sql.query(query, [*heads]):
        next_of.setdefault(upstream, []).append(source)
    found: dict[str, None] = {}
    level = list(heads)
    while level := [one for name in level for one in next_of.pop(name, ())]:
        found |= dict.fromkeys(level)
    return list(found)


def upstream(db: Session, tails: Collection[str]) -> set[str]:
    """Read all that these sources come after, at any distance."""
    query = f"""WITH RECURSIVE above (name) AS (
                    SELECT upstream FROM ingestion_links WHERE source IN ({marks(tails)})
                    UNION SELECT upstream FROM above JOIN ingestion_links ON source = name)
                SELECT name FROM above"""
    return {name for (name,) in db.sql.query(query, [*tails]) if is_source_name(name)}


def with_fresh_copies(db: Session, sources: Iterable[Source]) -> tuple[set[str], set[str]]:
    """Name those of these whose rows agree with their settings, and all that have a row."""
    stored = _read_copies(db)
    return {one.name for one in sources if stored.get(one.name) == _copies(one)}, set(stored)


def sync(db: Session, wanted: Mapping[str, Source], spared: Collection[str], now: float) -> None:
    """Remove, add and update rows, so that they are those of the wanted and the spared sources."""
    stored = _read_copies(db)
    _remove(db, stored.keys() - wanted.keys() - set(spared), now)
    _add(db, [source for name, source in wanted.items() if name not in stored], now)
    db.sql.write(_DROP_SPENT_PAUSES)
    stale = {name: one for name, one in wanted.items() if stored.get(name) != _copies(one)}
    for name, source in stale.items():
        _update(db, source, stored.get(name, {}), now)
    db.forget(stale)
    db.load(wanted)
    # With no next tick, a blackout has covered every one, or a resume by SQL awaits its verdict.
    query = """SELECT name FROM ingestion_verdicts JOIN ingestion_sources ON name = source
               WHERE for_mode_changed_at = mode_changed_at AND schedule_mode = 'scheduled'"""
    judged = {name for (name,) in db.sql.query(query)}
    for name, source in wanted.items():
        has_left_timer = name in stale and stored.get(name, {}).get("timer")
        if has_left_timer or name in judged or (row := find(db, name)) is None or row.next_due_at:
            _move_next_due(db, source, now)


def add_missing(db: Session, sources: Iterable[Source], now: float) -> None:
    """Add the rows of those of these sources that have none."""
    known = names(db)
    _add(db, [source for source in sources if source.name not in known], now)
    db.sql.write(_DROP_SPENT_PAUSES)


def _add(db: Session, sources: list[Source], now: float) -> None:
    """Add rows, with any pause that a source had when it was removed.

    Their ticks count from now, so that a new database does not repeat what the old one knew of.
    """
    if not sources:
        return
    new, at = [source.name for source in sources], to_utc_text(now)
    for has_timer in (False, True):
        if alike := [one.name for one in sources if one.has_timer == has_timer]:
            db.sql.write(
                f"""INSERT INTO ingestion_sources
                        (schedule_mode, last_tick_at, timer_armed, {_PAUSE})
                    SELECT 'paused', ?, ?, {_PAUSE} FROM ingestion_kept_pauses
                    WHERE name IN ({marks(alike)})""",
                [at, has_timer, *alike],
            )
    for source in sources:
        db.sql.write(
            """INSERT INTO ingestion_sources (name, schedule_mode, declared_mode,
                   previous_mode, timer_armed, last_tick_at, mode_changed_at)
               VALUES (?1, ?2, ?2, CASE WHEN ?2 = 'paused' THEN ?3 END, ?4, ?5, ?5)
               ON CONFLICT DO NOTHING""",
            [source.name, source.mode, source.unpaused_mode, source.has_timer, at],
        )
    # Whatever still waits under a name is of the source that once had it.
    db.sql.write(f"DELETE FROM ingestion_queue WHERE source IN ({marks(new)})", new)
    db.forget(set(new))
    db.touched.update(new)


def _update(db: Session, source: Source, before: Mapping[str, object], now: float) -> None:
    """Bring the source's row up to date. `before` holds the copies that it has, if known.

    The mode is set only when the declared one has changed, so a pause survives a deploy.
    """
    name, copies = source.name, _copies(source)
    changed = {key for key, value in copies.items() if before.get(key) != value}
    if "declared_mode" in changed:
        db.sql.write(
            """UPDATE ingestion_sources SET schedule_mode = ?1, paused_until = NULL,
                   timer_armed = iif(?1 = 'paused', timer_armed, ?3)
               WHERE name = ?2 AND coalesce(declared_mode, '') != ?1""",
            [source.mode, name, source.mode == "scheduled"],
        )
    if source.mode == "paused":
        # The mode to resume to must agree with whether it now has a timer.
        db.sql.write(
            """UPDATE ingestion_sources SET previous_mode = ?1
               WHERE name = ?2 AND schedule_mode = 'paused'
                 AND coalesce((previous_mode = 'scheduled') != (?1 = 'scheduled'), TRUE)""",
            [source.unpaused_mode, name],
        )
    if source.expect_records_every:
        db.sql.write(
            """UPDATE ingestion_sources SET records_at = coalesce((
                   SELECT finished_at FROM ingestion_runs WHERE source = name
                      AND mode = 'incremental' AND records_loaded > 0 ORDER BY id DESC LIMIT 1
               ), ?) WHERE name = ? AND expect_records_seconds IS NULL""",
            [to_utc_text(now), name],
        )
    if "blackout" in changed and not before.get("blackout"):  # which spares planning the view
        copies["blackout_since"] = to_utc_text(now)
    elif "blackout" in changed:
        # A new blackout excuses the time that an old one did, unless the source was late even so.
        db.sql.write(
            """UPDATE ingestion_sources SET blackout_since = CASE
                   WHEN ?1 IS NULL THEN NULL
                   WHEN (SELECT overdue FROM ingestion_health WHERE source = ?3) = 1 THEN ?2
                   ELSE coalesce(blackout_since, ?2) END
               WHERE name = ?3""",
            [copies["blackout"], to_utc_text(now), name],
        )
    if "ready_by" in changed:
        copies["ready_by_since"] = to_utc_text(now)
        query = "DELETE FROM ingestion_deadlines WHERE source = ? AND due_at > ?"
        db.sql.write(query, [name, copies["ready_by_since"]])
    if "timer" in changed:
        copies |= _watching_anew(source, now)
        _drop_watched_runs(db, [name])
    if "upstream" in changed:
        copies["unchanged_at"] = None  # a further input may have data that it has never seen
        db.sql.write("DELETE FROM ingestion_links WHERE source = ?", [name])
        for upstream in source.after:
            db.sql.write("INSERT INTO ingestion_links VALUES (?, ?)", [name, upstream])
    assignments = ", ".join(f"{column} = :{column}" for column in copies)
    query = f"UPDATE ingestion_sources SET {assignments} WHERE name = :name"
    db.sql.write(query, copies | {"name": name})


def _watching_anew(source: Source, now: float) -> dict[str, object]:
    """The columns of a source that begins to watch a timer, or another one, or none any more."""
    unread = ("journal_cursor", "journal_read_at", "timer_fault", "timer_next_at", "next_due_at")
    return dict.fromkeys((*unread, "held_back_since")) | {
        "watched_since": to_utc_text(now) if source.timer else None,
        "timer_armed": int(source.has_timer),
    }


def _drop_watched_runs(db: Session, gone: Collection[str]) -> None:
    """Delete the open runs of timers that are no longer watched, whose end nobody will read."""
    query = f"""DELETE FROM ingestion_runs
                WHERE status = 'running' AND process = ? AND source IN ({marks(gone)})"""
    db.sql.write(query, [IN_SYSTEMD, *gone])


def _move_next_due(db: Session, source: Source, now: float) -> None:
    """Work out the next tick anew, since it may have moved. One that has passed stands."""
    row, schedule = find(db, source.name), source.timer_schedule
    due = stored_time(row.next_due_at) if row else 0
    if not (schedule and 0 < due <= now and schedule.latest(due) == due):
        set_next_due(db, source, now)


def _remove(db: Session, gone: Collection[str], now: float) -> None:
    """Forget these sources and their queued starts. Runs, skips, state and pauses stay."""
    if not gone:
        return
    among, values = f"IN ({marks(gone)})", [*gone]
    paused = f"FROM ingestion_sources WHERE name {among} AND schedule_mode = 'paused'"
    db.sql.write(f"DELETE FROM ingestion_kept_pauses WHERE name IN (SELECT name {paused})", values)
    db.sql.write(f"INSERT INTO ingestion_kept_pauses ({_PAUSE}) SELECT {_PAUSE} {paused}", values)
    _drop_watched_runs(db, gone)
    for table in ("queue", "planned", "links", "verdicts", "ranges"):
        db.sql.write(f"DELETE FROM ingestion_{table} WHERE source {among}", values)
    is_unjudged = "at_fault IS NULL AND (ready_at IS NULL OR due_at > ?)"
    query = f"DELETE FROM ingestion_deadlines WHERE {is_unjudged} AND source {among}"
    db.sql.write(query, [to_utc_text(now), *values])
    db.sql.write(f"DELETE FROM ingestion_sources WHERE name {among}", values)
    db.forget(gone)


def has_history(db: Session, name: str) -> bool:
    """Whether it has run or carries state. It reads every version of the schema."""
    query = """SELECT 1 FROM ingestion_runs WHERE source = ?1
               UNION ALL SELECT 1 FROM ingestion_state WHERE source = ?1 LIMIT 1"""
    return bool(db.sql.value(query, name))


def is_renamed(db: Session, old: str, new: str) -> bool:
    """Whether the source `new` has taken over `old` already."""
    query = "SELECT 1 FROM ingestion_sources WHERE name = ? AND renamed_from = ?"
    return bool(db.sql.value(query, new, old))


def rename(db: Session, old: str, source: Source, now: float) -> None:
    """Give the source all that is known of the old name. Done twice, it keeps what it carried."""
    new = source.name
    if not (is_done := is_renamed(db, old, new)):
        # The row is made anew, with the pause that the old name had when it was removed.
        db.sql.write(
            """DELETE FROM ingestion_sources WHERE name = ?
               AND EXISTS (SELECT 1 FROM ingestion_kept_pauses WHERE name = ?)""",
            [new, old],
        )
    move_rows(db, old, new, keeps_new=is_done)
    add_missing(db, [source], now)
    db.sql.write("UPDATE ingestion_sources SET renamed_from = ? WHERE name = ?", [old, new])


def move_rows(db: Session, old: str, new: str, *, keeps_new: bool = False) -> None:
    """Give the old name's rows the new one. Where only one row can be, one of the two is lost."""
    for (table, column), rest_of_key in NAME_COLUMNS.items():
        if rest_of_key is not None:
            same = "".join(f" AND other.{one} = {table}.{one}" for one in rest_of_key)
            query = f"""DELETE FROM {table} WHERE {column} = ? AND EXISTS
                        (SELECT 1 FROM {table} AS other WHERE other.{column} = ?{same})"""
            db.sql.write(query, [old, new] if keeps_new else [new, old])
        db.sql.write(f"UPDATE {table} SET {column} = ? WHERE {column} = ?", [new, old])
    db.sql.write("UPDATE ingestion_queue SET range_of = ? WHERE range_of = ?", [new, old])
    query = "UPDATE ingestion_runs SET range_of = ? WHERE range_of = ? AND status = 'running'"
    db.sql.write(query, [new, old])
    db.forget([old, new])


def _next_tick(db: Session, source: Source, now: float) -> int | None:
    """Another host, whose clock is a little ahead, may have claimed a tick already."""
    claimed = stored_time(row.last_tick_at) if (row := find(db, source.name)) else 0
    return source.next_tick(claimed if 0 < claimed - now <= db.coordinator.clock_tolerance else now)


def _read_copies(db: Session) -> dict[str, dict[str, object]]:
    columns = list(_copies(Source("")))
    rows = db.sql.query(f"SELECT name, {', '.join(columns)} FROM ingestion_sources")
    return {n: dict(zip(columns, rest, strict=True)) for n, *rest in rows if is_source_name(n)}


def _copies(source: Source) -> dict[str, object]:
    return {
        "declared_mode": source.mode,
        "max_pause_seconds": source.max_pause,
        "expect_records_seconds": source.expect_records_every,
        "pool": source.pool,
        "upstream": " ".join(source.after) or None,
        "blackout": source.blackout and _blackout_text(source.blackout),
        "ready_by": source.ready_by and f"{source.ready_by.zone} {source.ready_by.text}",
        "needs": " ".join(source.inputs) or None if source.needs_success_within else None,
        "needs_seconds": source.needs_success_within,
        "has_watch": int(bool(source.watch)),
        "timer": source.timer,
    }


def _blackout_text(blackout: Blackout) -> str:
    """A text that two blackouts share only if they cover the same times."""
    days = (repr(pattern.days) for pattern in blackout.patterns)  # they depend on the dialect
    return "\n".join([blackout.zone, *blackout.texts, *days])
