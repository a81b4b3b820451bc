"""Keeping the rows of `ingestion_sources` in step with what is installed."""

from collections.abc import Collection, Iterable
from sqlite3 import Connection
from typing import Literal, NamedTuple

from josh_units.schedule.blackout import Blackout
from josh_units.source import Mode, Source
from josh_units.store import chains, ticks
from josh_units.text.times import to_utc_text

_PAUSE = """name, declared_mode, previous_mode, mode_changed_at, paused_by, pause_reason,
    paused_until"""


class SourceRow(NamedTuple):
    schedule_mode: Mode
    mode_changed_at: str
    timer_armed: bool
    next_due_at: str | None
    blackout_until: str | None
    rules: tuple[object, ...]  # the settings that the health view needs


def rows(db: Connection) -> dict[str, SourceRow]:
    columns = ", ".join([*SourceRow._fields[:-1], *_rules(Source(""))])
    return {
        name: SourceRow(mode, changed_at, bool(is_armed), next_due_at, until, tuple(rules))
        for name, mode, changed_at, is_armed, next_due_at, until, *rules in db.execute(
            f"SELECT name, {columns} FROM ingestion_sources"
        )
    }


def is_in_step(row: SourceRow | None, source: Source) -> bool:
    return row is not None and row.rules == tuple(_rules(source).values())


def add_missing(db: Connection, sources: Iterable[Source], now: float) -> None:
    """Add the rows of new sources, with any pause that one had when it was removed.

    Their ticks count from now, so that a new database does not repeat what the old one knew of.
    """
    sources = list(sources)
    db.executemany(
        f"""INSERT OR IGNORE INTO ingestion_sources (schedule_mode, last_tick_at, {_PAUSE})
            SELECT 'paused', ?, {_PAUSE} FROM ingestion_kept_pauses WHERE name = ?""",
        [(to_utc_text(now), source.name) for source in sources],
    )
    db.execute(
        "DELETE FROM ingestion_kept_pauses WHERE name IN (SELECT name FROM ingestion_sources)"
    )
    db.executemany(
        """INSERT OR IGNORE INTO ingestion_sources (name, schedule_mode, declared_mode,
               previous_mode, timer_armed, last_tick_at, mode_changed_at)
           VALUES (?1, ?2, ?2, CASE WHEN ?2 = 'paused' THEN ?3 END, ?4, ?5, ?5)""",
        [
            (one.name, one.mode, one.unpaused_mode, bool(one.timer_schedule), to_utc_text(now))
            for one in sources
        ],
    )


def update(db: Connection, source: Source, now: float) -> None:
    """Write the source's settings into its row.

    The mode is set only when the declared one has changed, so a pause survives a deploy.
    """
    db.execute(
        """UPDATE ingestion_sources SET schedule_mode = ?1, paused_until = NULL
           WHERE name = ?2 AND declared_mode IS NOT ?1""",
        [source.mode, source.name],
    )
    if source.mode == "paused":
        # The mode to resume to must agree with whether it now has a timer.
        db.execute(
            """UPDATE ingestion_sources SET previous_mode = ?1
               WHERE name = ?2 AND schedule_mode = 'paused'
                 AND (previous_mode = 'scheduled') IS NOT (?1 = 'scheduled')""",
            [source.unpaused_mode, source.name],
        )
    if source.expect_records_every:
        db.execute(
            """UPDATE ingestion_sources SET records_at = coalesce((
                   SELECT finished_at FROM ingestion_runs WHERE source = name
                      AND mode = 'incremental' AND records_loaded > 0 ORDER BY id DESC LIMIT 1
               ), strftime('%Y-%m-%dT%H:%M:%fZ', julianday()))
               WHERE name = ? AND expect_records_seconds IS NULL""",
            [source.name],
        )
    chains.set_links(db, source)
    _follow_new_blackout(db, source, now)
    rules = _rules(source)
    assignments = ", ".join(f"{column} = ?" for column in rules)
    db.execute(
        f"UPDATE ingestion_sources SET {assignments} WHERE name = ?", [*rules.values(), source.name]
    )


def start_schedule(db: Connection, source: Source, now: float) -> None:
    """Let the source's ticks count from now. A clock that was set back frees no tick that ran."""
    ticks.claim(db, source.name, max(now, ticks.history(db, source.name).last_tick))
    ticks.set_next_due(db, source.name, source.next_tick(now))


def move_next_due(db: Connection, source: Source, now: float) -> None:
    """Work out the next tick anew, since it may have moved. One that has passed stands."""
    tick = source.next_tick(now)
    db.execute(
        """UPDATE ingestion_sources SET next_due_at = ?
           WHERE name = ? AND (next_due_at > ? OR next_due_at IS NULL)""",
        [tick and to_utc_text(tick), source.name, to_utc_text(now)],
    )


def remove(db: Connection, names: Collection[str]) -> None:
    """Forget these sources and their queued starts. Runs, skips, state and pauses stay."""
    db.executemany(
        f"""INSERT OR REPLACE INTO ingestion_kept_pauses ({_PAUSE}) SELECT {_PAUSE}
            FROM ingestion_sources WHERE name = ? AND schedule_mode = 'paused'""",
        [[name] for name in names],
    )
    for table in ("ingestion_queue", "ingestion_links", "ingestion_extensions", "ingestion_ranges"):
        db.executemany(f"DELETE FROM {table} WHERE source = ?", [[name] for name in names])
    db.executemany("DELETE FROM ingestion_sources WHERE name = ?", [[name] for name in names])


def set_timers_armed(db: Connection, armed: dict[str, bool]) -> None:
    db.executemany(
        """UPDATE ingestion_sources
           SET timer_armed = ?2, timer_changed_at = strftime('%Y-%m-%dT%H:%M:%fZ', julianday())
           WHERE name = ?1 AND timer_armed != ?2""",
        armed.items(),
    )


def set_time(
    db: Connection, name: str, column: Literal["records_at", "chained_at"], now: float
) -> None:
    db.execute(
        f"UPDATE ingestion_sources SET {column} = ? WHERE name = ?", [to_utc_text(now), name]
    )


def _follow_new_blackout(db: Connection, source: Source, now: float) -> None:
    """Forget what the old blackout made of the times ahead. What has passed stands."""
    changed = db.execute(
        """UPDATE ingestion_sources SET blackout_until = NULL,
               blackout_since = iif(?1 IS NULL, NULL, coalesce(blackout_since, ?2))
           WHERE name = ?3 AND blackout IS NOT ?1""",
        [_rules(source)["blackout"], to_utc_text(now), source.name],
    )
    if changed.rowcount:
        query = "DELETE FROM ingestion_extensions WHERE source = ? AND due_at > ?"
        db.execute(query, [source.name, to_utc_text(now)])
        move_next_due(db, source, now)


def _rules(source: Source) -> dict[str, object]:
    return {
        "declared_mode": source.mode,
        "delay_seconds": source.randomized_delay,
        "grace_seconds": source.grace,
        "expect_every_seconds": source.expect_every,
        "max_pause_seconds": source.max_pause,
        "alert_after_failures": source.alert_after_failures,
        "timeout_seconds": source.timeout,
        "max_overrun_seconds": source.max_overrun,
        "is_max_overrun_set": source.is_max_overrun_set,
        "expect_records_seconds": source.expect_records_every,
        "max_attempts": len(source.retry) + 1,
        "pool": source.pool,
        "upstream": " ".join(source.after) or None,
        "blackout": source.blackout and _blackout_text(source.blackout),
    }


def _blackout_text(blackout: Blackout) -> str:
    """A text that two blackouts share only if they cover the same times."""
    days = (repr(pattern.days) for pattern in blackout.patterns)  # they depend on the dialect
    return "\n".join([blackout.zone, *blackout.texts, *days])
