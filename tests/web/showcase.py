"""A made-up host with a source in every state. Run as a module, it draws the docs' picture."""

import random
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from josh_units.schedule.zones import local_time
from josh_units.text.times import DAY, HOUR, MINUTE, to_utc_text
from tests.needs import PROJECT
from tests.site import Site
from tests.web.browser import Browser

# A history reads oldest first: . succeeded, s succeeded but slowly, x failed, t timed out,
# r running, m missed, l lock held, b blocked, p paused.
SOURCES = {
    # name: (state, schedule, usual gap, usual seconds, history)
    "committees": ("misconfigured", "0 2 * * *", DAY, 95, "." * 24),
    "crs-reports": ("failed", "30 7 * * *", DAY, 610, "." * 12 + "x" + "." * 8 + "txx"),
    "federal-register": ("late", "0 */2 * * *", 2 * HOUR, 48, "." * 17 + "m" + "." * 6),
    "bill-summaries": ("blocked", "0 8,14,20 * * *", 6 * HOUR, 200, "." * 23 + "b"),
    "search-index": ("blocked", None, DAY, 75, "." * 20),
    "lobbying": ("paused-too-long", "0 5 * * *", DAY, 1500, "." * 15 + "p"),
    "nominations": ("retrying", "{this_minute} * * * *", HOUR, 20, "." * 23 + "x"),
    "bills": ("running", "*/30 * * * *", 30 * MINUTE, 420, "." * 9 + "l" + "." * 13 + "r"),
    "amendments": ("running", None, DAY, 140, "." * 24),
    "hearings": ("paused", "15 6 * * 1-5", DAY, 33, "." * 23 + "p"),
    "treaties": ("new", "0 2 * * *", DAY, 0, ""),
    "district-maps": ("ok", None, 4 * DAY, 2900, "..x...."),
    "legislators": ("ok", "0 2 * * *", DAY, 12, "." * 7 + "t" + "." * 11 + "s" * 5),
    "roll-calls": ("ok", "0 2,8-18 * * *", HOUR, 4, "." * 6 + "x" + "." * 17),
}
STATES = {name: values[0] for name, values in SOURCES.items()}

_KEYS = {
    "bill-summaries": 'depends_on = ["crs-reports"]\nneeds_success_within = "2d"',
    "search-index": 'after = ["crs-reports"]',
    "nominations": 'retry = ["30m", "1h", "2h"]',
    "legislators": 'ready_by = "{far_hour}:00"',
    "bills": 'pool = "congress-api"',
    "amendments": 'pool = "congress-api"\nmode = "on-demand"',
}
_RUNS = {".": "success", "s": "success", "x": "failed", "t": "timeout", "r": "running"}
_SKIPS = {"m": "missed", "l": "lock_held", "b": "blocked", "p": "paused"}


def every_state(site, zone="America/New_York"):
    # So that no tick comes before the retry. It is never 0, which would join the pile-up at 02:00.
    this_minute = time.gmtime().tm_min or 59
    config = f'[defaults]\ntimezone = "{zone}"\n[pool.congress-api]\nslots = 1\n'
    for name, (_, schedule, *_) in SOURCES.items():
        config += f'[source.{name}]\ncommand = ["true"]\n'
        config += f'schedule = "{schedule}"\n' if schedule else ""
        config += _KEYS.get(name, "") + "\n"
    now, dice = time.time(), random.Random(1)
    deadline = (now // HOUR + 12) * HOUR  # which no test lives to see
    site.install(
        config.format(this_minute=this_minute, far_hour=f"{local_time(zone, deadline):%H}")
    )
    with closing(sqlite3.connect(site.database)) as db, db:
        for name, (state, schedule, gap, seconds, history) in SOURCES.items():
            age = {"late": 5 * HOUR, "running": 4 * MINUTE, "paused-too-long": 11 * DAY}.get(state)
            last = now - (age or (gap * 0.4 if schedule else gap + HOUR))
            _add_history(db, name, history, last, gap, seconds, dice)
        # However long a test takes, none turns late by itself.
        db.execute("UPDATE ingestion_sources SET next_due_at = ?", [to_utc_text(now + DAY)])
        db.execute(
            """INSERT INTO ingestion_queue (source, cause, queued_at, attempt, retry_of)
               SELECT source, 'retry', ?, 2, max(id) FROM ingestion_runs
               WHERE source = 'nominations'""",
            [to_utc_text(now)],
        )
        db.execute(
            """INSERT INTO ingestion_queue (source, cause, queued_at, held_by)
               VALUES ('bills', 'trigger', ?, 'lock')""",
            [to_utc_text(now - MINUTE)],
        )
        db.execute(
            """INSERT INTO ingestion_queue (source, cause, queued_at, held_at, held_by, held_detail)
               VALUES ('amendments', 'trigger', ?1, ?1, 'pool', 'congress-api')""",
            [to_utc_text(now - 2 * MINUTE)],
        )
        db.execute(
            """UPDATE ingestion_skips SET detail = 'no success of crs-reports within 2d'
               WHERE reason = 'blocked'"""
        )
        db.execute(
            """UPDATE ingestion_runs SET unusual = ?1, warning = ?1
               WHERE id = (SELECT max(id) FROM ingestion_runs WHERE source = 'roll-calls')""",
            ["loaded 100 records, usually 990 to 1,010"],
        )
        _add_deadlines(db, "legislators", deadline)
        armed_at = to_utc_text(now - 40 * MINUTE)
        _set(db, "committees", mode_changed_at=armed_at, timer_changed_at=armed_at)
        _set(db, "federal-register", next_due_at=to_utc_text(now - 3 * HOUR))
        _set(db, "bill-summaries", next_due_at=to_utc_text(now - 3 * HOUR))
        _set(db, "lobbying", schedule_mode="paused", mode_changed_at=to_utc_text(now - 12 * DAY))
        _set(db, "hearings", schedule_mode="paused", mode_changed_at=to_utc_text(now - DAY))
        _set(db, "federal-register", muted_until=to_utc_text(now + 2 * DAY))
        db.execute(
            "INSERT INTO ingestion_planned (source, run_at) VALUES ('treaties', ?)",
            [to_utc_text(now + 3 * DAY)],
        )
    (site.units / "josh-committees.timer").unlink()
    return site


def crowd(site, count):
    dice, now = random.Random(2), time.time()
    schedules = ["0 2 * * *", "*/15 * * * *", "0 * * * *"]
    schedules += [f"{dice.randrange(60)} {hour} * * *" for hour in range(24)]
    names = [f"feed-{number:04}" for number in range(count)]
    tables = (
        f'[source.{name}]\ncommand = ["true"]\nschedule = "{dice.choice(schedules)}"\n'
        for name in names
    )
    site.install('[defaults]\ntimezone = "UTC"\n' + "".join(tables))
    with closing(sqlite3.connect(site.database)) as db, db:
        for name in names:
            history = "".join(dice.choices(".xm", [96, 2, 2], k=30))
            _add_history(db, name, history, now - HOUR, HOUR, dice.randrange(1, 900), dice)
    return site


def _add_history(db, name, history, last, gap, seconds, dice):
    for index, sign in enumerate(history):
        at = last - gap * (len(history) - 1 - index)
        if sign in _SKIPS:
            db.execute(
                "INSERT INTO ingestion_skips (source, scheduled_for, reason) VALUES (?, ?, ?)",
                [name, to_utc_text(at), _SKIPS[sign]],
            )
            continue
        took = seconds * {"x": 0.3, "s": 5, "t": 30}.get(sign, 1) * dice.uniform(0.8, 1.2)
        db.execute(
            """INSERT INTO ingestion_runs (source, started_at, finished_at, status)
               VALUES (?, ?, ?, ?)""",
            [name, to_utc_text(at), None if sign == "r" else to_utc_text(at + took), _RUNS[sign]],
        )


def _add_deadlines(db, name, next_at):
    """One on each of the last 90 days, of which it has missed one."""
    for age in range(1, 91):
        due, is_missed = next_at - age * DAY, age == 17
        db.execute(
            "INSERT INTO ingestion_deadlines (source, due_at, ready_at, at_fault) VALUES (?,?,?,?)",
            [
                name,
                to_utc_text(due),
                to_utc_text(due + (HOUR if is_missed else -HOUR)),
                name if is_missed else None,
            ],
        )


def _set(db, name, **columns):
    assignments = ", ".join(f"{column} = ?" for column in columns)
    db.execute(
        f"UPDATE ingestion_sources SET {assignments} WHERE name = ?", [*columns.values(), name]
    )


if __name__ == "__main__":
    with TemporaryDirectory() as folder, Browser() as browser:
        page = Path(folder, "status.html")
        every_state(Site(Path(folder))).cli("dashboard", "--output", page)
        browser.open(page.as_uri(), width=1240)
        browser.screenshot(PROJECT / "docs/status-page.png")
