"""Keeping the rows of `ingestion_sources` in step with what is installed."""

from collections.abc import Collection, Iterable
from sqlite3 import Connection, Row

from josh_units.source import Source
from josh_units.store import ticks
from josh_units.text.times import to_utc_text

Rows = dict[str, Row]


def rows(db: Connection) -> Rows:
    return {row["name"]: row for row in db.execute("SELECT * FROM ingestion_sources")}


def is_in_step(row: Row | None, source: Source) -> bool:
    return row is not None and all(row[key] == value for key, value in _rules(source).items())


def add_missing(db: Connection, sources: Iterable[Source]) -> None:
    """Their ticks count from now: a new database must not run again what the old one knew of."""
    db.executemany(
        """INSERT OR IGNORE INTO ingestion_sources
           (name, schedule_mode, declared_mode, previous_mode, timer_armed, last_tick_at)
           VALUES (?1, ?2, ?2, CASE WHEN ?2 = 'paused' THEN ?3 END, ?4,
                   strftime('%Y-%m-%dT%H:%M:%fZ', 'now'))""",
        [(s.name, s.mode, s.unpaused_mode, s.timer_schedule is not None) for s in sources],
    )


def update(db: Connection, source: Source) -> None:
    """The mode is set only when the declared one has changed, so a pause survives a deploy."""
    db.execute(
        """UPDATE ingestion_sources SET schedule_mode = ?1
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
    rules = _rules(source)
    assignments = ", ".join(f"{column} = ?" for column in rules)
    db.execute(
        f"UPDATE ingestion_sources SET {assignments} WHERE name = ?", [*rules.values(), source.name]
    )


def start_schedule(db: Connection, source: Source, now: float) -> None:
    """Ticks count from now."""
    schedule = source.timer_schedule
    ticks.claim(db, source.name, now)
    ticks.set_next_due(db, source.name, schedule.next_after(now) if schedule else None)


def follow_new_zone_rules(db: Connection, source: Source, now: float) -> None:
    """The next tick may have moved. A deadline that has passed stands."""
    if schedule := source.timer_schedule:
        db.execute(
            "UPDATE ingestion_sources SET next_due_at = ? WHERE name = ? AND next_due_at > ?",
            [to_utc_text(schedule.next_after(now)), source.name, to_utc_text(now)],
        )


def remove(db: Connection, names: Collection[str]) -> None:
    """Their runs, skips and carried state stay."""
    db.executemany("DELETE FROM ingestion_sources WHERE name = ?", [[name] for name in names])


def set_timers_armed(db: Connection, armed: dict[str, bool]) -> None:
    db.executemany(
        "UPDATE ingestion_sources SET timer_armed = ?2 WHERE name = ?1 AND timer_armed != ?2",
        armed.items(),
    )


def _rules(source: Source) -> dict[str, object]:
    return {
        "declared_mode": source.mode,
        "delay_seconds": source.randomized_delay,
        "grace_seconds": source.grace,
        "expect_every_seconds": source.expect_every,
        "max_pause_seconds": source.max_pause,
        "alert_after_failures": source.alert_after_failures,
    }
