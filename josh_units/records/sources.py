"""The rows of `ingestion_sources`, and the copies of settings that are kept with them.

`declared_mode` and `blackout` are there to tell a change. `pool` and `ingestion_links` are there so
that a start need not read every source's settings. `writing.py` keeps them all fresh.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Literal

from josh_units.model.paths import is_source_name
from josh_units.model.source import Source
from josh_units.model.standing import SourceRow
from josh_units.records import catalog, hosts
from josh_units.records.engine import DatabaseUnusable, Records
from josh_units.records.rows import parse_row
from josh_units.schedule.blackout import Blackout
from josh_units.text.times import stored_time, to_utc_text

_COLUMNS = ", ".join(SourceRow._fields)
_PAUSE = """name, declared_mode, previous_mode, mode_changed_at, paused_by, pause_reason,
    paused_until"""
_TimeColumn = Literal[
    "records_at", "chained_at", "next_due_at", "last_tick_at", "busy_until", "held_back_since"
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
    ("ingestion_links", "source"): ("upstream",),
    ("ingestion_links", "upstream"): ("source",),
}


def find(db: Records, name: str) -> SourceRow | None:
    row = db.execute(f"SELECT {_COLUMNS} FROM ingestion_sources WHERE name = ?", [name]).fetchone()
    return parse_row(SourceRow, row)


def require(db: Records, name: str) -> SourceRow:
    if row := find(db, name):
        return row
    raise DatabaseUnusable(f"the database has no row for {name}", "Run `josh-units install`.")


def names(db: Records) -> set[str]:
    rows = db.execute("SELECT name FROM ingestion_sources")
    return {name for (name,) in rows if is_source_name(name)}


def set_time(db: Records, name: str, column: _TimeColumn, time: float | None) -> None:
    text = None if time is None else to_utc_text(time)
    db.execute(f"UPDATE ingestion_sources SET {column} = ? WHERE name = ?", [text, name])
    db.touched.add(name)


def set_next_due(db: Records, source: Source, now: float) -> None:
    set_time(db, source.name, "next_due_at", _next_tick(db, source, now))


def set_timers_armed(db: Records, armed: Mapping[str, bool], now: float) -> None:
    query = """UPDATE ingestion_sources SET timer_armed = ?2, timer_changed_at = ?3
               WHERE name = ?1 AND timer_armed != ?2"""
    for name, is_armed in catalog.note_timers(db, armed).items():
        if db.execute(query, [name, is_armed, to_utc_text(now)]).rowcount:
            db.touched.add(name)


def end_timed_pauses(db: Records, now: float) -> None:
    """The schema's trigger dates each change of mode to when the pause ran out."""
    query = """UPDATE ingestion_sources SET schedule_mode = coalesce(previous_mode, 'manual')
               WHERE schedule_mode = 'paused' AND paused_until IS NOT NULL
                 AND julianday(paused_until) <= julianday(?) RETURNING name"""
    ended = db.execute(query, [to_utc_text(hosts.agreed_time(db, now))]).fetchall()
    db.touched.update(name for (name,) in ended)


def followers(db: Records, name: str) -> list[str]:
    """The sources that come straight after this one."""
    query = "SELECT source FROM ingestion_links WHERE upstream = ? ORDER BY source"
    return [source for (source,) in db.execute(query, [name])]


def downstream(db: Records, heads: Iterable[str]) -> list[str]:
    """All that comes after these sources, the nearest first."""
    found = dict.fromkeys(one for name in heads for one in followers(db, name))
    unread = list(found)
    for name in unread:
        unread += [one for one in followers(db, name) if one not in found]
        found.update(dict.fromkeys(unread[len(found) :]))
    return unread


def in_step(db: Records, sources: Iterable[Source]) -> set[str]:
    """Those that have a row, with copies that agree with these settings."""
    query = f"SELECT name, {', '.join(_copies(Source('')))} FROM ingestion_sources"
    stored = {name: copies for name, *copies in db.execute(query)}
    return {one.name for one in sources if stored.get(one.name) == list(_copies(one).values())}


def add_missing(db: Records, sources: Iterable[Source], now: float) -> None:
    """Add the rows of new sources, with any pause that one had when it was removed.

    Their ticks count from now, so that a new database does not repeat what the old one knew of.
    """
    known, at = names(db), to_utc_text(now)
    for source in (one for one in sources if one.name not in known):
        db.execute(
            f"""INSERT INTO ingestion_sources (schedule_mode, last_tick_at, timer_armed, {_PAUSE})
                SELECT 'paused', ?, ?, {_PAUSE} FROM ingestion_kept_pauses WHERE name = ?""",
            [at, bool(source.timer_schedule), source.name],
        )
        db.execute(
            """INSERT INTO ingestion_sources (name, schedule_mode, declared_mode,
                   previous_mode, timer_armed, last_tick_at, mode_changed_at)
               VALUES (?1, ?2, ?2, CASE WHEN ?2 = 'paused' THEN ?3 END, ?4, ?5, ?5)
               ON CONFLICT DO NOTHING""",
            [source.name, source.mode, source.unpaused_mode, bool(source.timer_schedule), at],
        )
        # Whatever still waits under the name is of the source that once had it.
        db.execute("DELETE FROM ingestion_queue WHERE source = ?", [source.name])
        db.touched.add(source.name)
    db.execute(
        "DELETE FROM ingestion_kept_pauses WHERE name IN (SELECT name FROM ingestion_sources)"
    )


def update(db: Records, source: Source, now: float) -> None:
    """Bring the source's row into step with its settings.

    The mode is set only when the declared one has changed, so a pause survives a deploy.
    """
    name, copies = source.name, _copies(source)
    db.execute(
        """UPDATE ingestion_sources SET schedule_mode = ?1, paused_until = NULL,
               timer_armed = iif(?1 = 'paused', timer_armed, ?3)
           WHERE name = ?2 AND coalesce(declared_mode, '') != ?1""",
        [source.mode, name, source.mode == "scheduled"],
    )
    if source.mode == "paused":
        # The mode to resume to must agree with whether it now has a timer.
        db.execute(
            """UPDATE ingestion_sources SET previous_mode = ?1
               WHERE name = ?2 AND schedule_mode = 'paused'
                 AND coalesce((previous_mode = 'scheduled') != (?1 = 'scheduled'), TRUE)""",
            [source.unpaused_mode, name],
        )
    if source.expect_records_every:
        db.execute(
            """UPDATE ingestion_sources SET records_at = coalesce((
                   SELECT finished_at FROM ingestion_runs WHERE source = name
                      AND mode = 'incremental' AND records_loaded > 0 ORDER BY id DESC LIMIT 1
               ), ?) WHERE name = ? AND expect_records_seconds IS NULL""",
            [to_utc_text(now), name],
        )
    # A new blackout excuses the time that an old one did, unless the source was late even so.
    db.execute(
        """UPDATE ingestion_sources SET blackout_since = CASE
               WHEN ?1 IS NULL THEN NULL
               WHEN (SELECT overdue FROM ingestion_health WHERE source = ?3) = 1 THEN ?2
               ELSE coalesce(blackout_since, ?2) END
           WHERE name = ?3 AND coalesce(blackout, '') != coalesce(?1, '')""",
        [copies["blackout"], to_utc_text(now), name],
    )
    db.execute("DELETE FROM ingestion_links WHERE source = ?", [name])
    db.execute_each(
        "INSERT INTO ingestion_links VALUES (?, ?)", [(name, up) for up in source.after]
    )
    assignments = ", ".join(f"{column} = :{column}" for column in copies)
    db.execute(
        f"UPDATE ingestion_sources SET {assignments} WHERE name = :name", copies | {"name": name}
    )
    db.touched.add(name)


def move_next_due(db: Records, source: Source, now: float) -> None:
    """Work out the next tick anew, since it may have moved. One that has passed stands."""
    row, schedule = find(db, source.name), source.timer_schedule
    due = stored_time(row.next_due_at) if row else 0
    if schedule and 0 < due <= now and schedule.latest(due) == due:
        return
    # With none, either a blackout has covered every tick, or a resume by SQL awaits its verdict.
    is_judged = """SELECT 1 FROM ingestion_verdicts JOIN ingestion_sources ON name = source
                   WHERE name = ? AND for_mode_changed_at = mode_changed_at
                     AND schedule_mode = 'scheduled'"""
    if (due or db.value(is_judged, source.name)) and due != (tick := _next_tick(db, source, now)):
        set_time(db, source.name, "next_due_at", tick)


def remove(db: Records, gone: Collection[str]) -> None:
    """Forget these sources and their queued starts. Runs, skips, state and pauses stay."""
    rows = [[name] for name in gone]
    db.execute_each(
        """DELETE FROM ingestion_kept_pauses WHERE name IN
           (SELECT name FROM ingestion_sources WHERE name = ? AND schedule_mode = 'paused')""",
        rows,
    )
    db.execute_each(
        f"""INSERT INTO ingestion_kept_pauses ({_PAUSE}) SELECT {_PAUSE}
            FROM ingestion_sources WHERE name = ? AND schedule_mode = 'paused'""",
        rows,
    )
    for table in ("queue", "planned", "links", "verdicts", "ranges"):
        db.execute_each(f"DELETE FROM ingestion_{table} WHERE source = ?", rows)
    db.execute_each("DELETE FROM ingestion_sources WHERE name = ?", rows)


def has_history(db: Records, name: str) -> bool:
    """Whether it has run or carries state. It reads every version of the schema."""
    query = """SELECT 1 FROM ingestion_runs WHERE source = ?1
               UNION ALL SELECT 1 FROM ingestion_state WHERE source = ?1 LIMIT 1"""
    return bool(db.value(query, name))


def is_renamed(db: Records, old: str, new: str) -> bool:
    query = "SELECT 1 FROM ingestion_sources WHERE name = ? AND renamed_from = ?"
    return bool(db.value(query, new, old))


def rename(db: Records, old: str, source: Source, now: float) -> None:
    """Give the source all that is known of the old name. Done twice, it keeps what it carried."""
    new = source.name
    if not (is_done := is_renamed(db, old, new)):
        # The row is made anew, with the pause that the old name had when it was removed.
        db.execute(
            """DELETE FROM ingestion_sources WHERE name = ?
               AND EXISTS (SELECT 1 FROM ingestion_kept_pauses WHERE name = ?)""",
            [new, old],
        )
    move_rows(db, old, new, keeps_new=is_done)
    add_missing(db, [source], now)
    db.execute("UPDATE ingestion_sources SET renamed_from = ? WHERE name = ?", [old, new])


def move_rows(db: Records, old: str, new: str, *, keeps_new: bool = False) -> None:
    """Give the old name's rows the new one. Where only one row can be, one of the two is lost."""
    for (table, column), rest_of_key in NAME_COLUMNS.items():
        if rest_of_key is not None:
            same = "".join(f" AND other.{one} = {table}.{one}" for one in rest_of_key)
            query = f"""DELETE FROM {table} WHERE {column} = ? AND EXISTS
                        (SELECT 1 FROM {table} AS other WHERE other.{column} = ?{same})"""
            db.execute(query, [old, new] if keeps_new else [new, old])
        db.execute(f"UPDATE {table} SET {column} = ? WHERE {column} = ?", [new, old])


def _next_tick(db: Records, source: Source, now: float) -> int | None:
    """In a cluster, a host whose clock is a little ahead may have claimed a tick already."""
    row = find(db, source.name) if db.host else None
    claimed = stored_time(row.last_tick_at) if row else 0
    return source.next_tick(claimed if 0 < claimed - now <= 2 * hosts.LARGEST_CLOCK_OFFSET else now)


def _copies(source: Source) -> dict[str, object]:
    return {
        "declared_mode": source.mode,
        "max_pause_seconds": source.max_pause,
        "expect_records_seconds": source.expect_records_every,
        "pool": source.pool,
        "upstream": " ".join(source.after) or None,
        "blackout": source.blackout and _blackout_text(source.blackout),
    }


def _blackout_text(blackout: Blackout) -> str:
    """A text that two blackouts share only if they cover the same times."""
    days = (repr(pattern.days) for pattern in blackout.patterns)  # they depend on the dialect
    return "\n".join([blackout.zone, *blackout.texts, *days])
