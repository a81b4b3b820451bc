"""Pruning changes no verdict, and what it keeps is bounded."""

import json
import random
import shutil

import pytest

from josh_units.health.snapshot import read_health
from josh_units.host import settings
from josh_units.model.health import MAX_COUNTED_FAILURES
from josh_units.services.health_pass import HealthPass
from josh_units.store import ranges, retention, runs
from josh_units.store.session import open_session
from josh_units.text.times import DAY, HOUR, stored_time, to_utc_text
from tests.fakes import NOON
from tests.needs import repeat
from tests.site import Site

pytestmark = [pytest.mark.both_engines, pytest.mark.slow]

CONFIG = """
    [source.timed]
    schedule = "0 0 29 2 *"
    command = "true"
    alert_after_failures = 3
    retry = ["99d", "99d", "99d"]
    [source.by-hand]
    command = "true"
    alert_after_failures = 2
    [source.asked]
    after = "timed"
    expect_every = "3d"
    command = "true"
    [history]
    retention = "{retention}"
    [alerts]
    command = "cat >> {folder}/events"
"""
NAMES = ("timed", "by-hand", "asked")
ARGUMENTS = ((), ("--all",))


def insert(db, table, **row):
    marks = ", ".join("?" * len(row))
    query = f"INSERT INTO ingestion_{table} ({', '.join(row)}) VALUES ({marks})"
    db.sql.write(query, [*row.values()])
    return db.sql.value(f"SELECT max(id) FROM ingestion_{table}")


def add_run(db, dice, name, now):
    """A run of any kind, which may take up the retry that waits and may leave one."""
    kind = dice.choice(["incremental"] * 3 + ["backfill", "window"])
    row = {
        "source": name,
        "mode": "incremental" if kind == "incremental" else "backfill",
        "status": dice.choice(["success", "success", "failed", "failed", "timeout"]),
        "triggered_by": dice.choice(["scheduler", "manual", "external"]),
        "started_at": to_utc_text(now),
        "finished_at": to_utc_text(now + 1),
        "records_loaded": dice.choice([None, 0, 5]),
        "warning": dice.choice([None, None, "few rows", "slow"]),
    }
    if kind == "window":
        end, args = NOON + dice.choice([-2, -1, 9]) * DAY, dice.choice(ARGUMENTS)
        row["window_start"], row["window_end"] = to_utc_text(end - DAY), to_utc_text(end)
        row["args"] = json.dumps(args) if args else None
    if kind == "incremental":
        waiting = "FROM ingestion_queue WHERE source = ?"
        for earlier, row["attempt"] in db.sql.query(f"SELECT retry_of, attempt {waiting}", [name]):
            runs.mark_retried(db, name, earlier)
        db.sql.write(f"DELETE {waiting}", [name])
    run = insert(db, "runs", **row)
    if kind == "incremental" and row["status"] != "success" and dice.random() < 0.4:
        times = {"queued_at": to_utc_text(now)}
        attempt = row.get("attempt", 1) + 1
        insert(db, "queue", source=name, cause="retry", retry_of=run, attempt=attempt, **times)


def happen(db, dice, now):
    name, lot = dice.choice(NAMES), dice.random()
    if lot < 0.8:
        add_run(db, dice, name, now)
    elif lot < 0.9:
        ticks = dict.fromkeys(["scheduled_for", "last_scheduled_for"], to_utc_text(now))
        insert(db, "skips", source="timed", reason=dice.choice(["blocked", "missed"]), **ticks)
        db.sql.query("UPDATE ingestion_sources SET next_due_at = ?", [to_utc_text(now)])
    else:
        mode = dice.choice(["paused", "manual", "on-demand", "scheduled"])
        db.sql.query("UPDATE ingestion_sources SET schedule_mode = ? WHERE name = ?", [mode, name])


def done_windows(db, name, args):
    """Those with a good run that began after they had ended."""
    query = """SELECT window_end FROM ingestion_runs WHERE source = ? AND args IS ?
               AND status = 'success' AND started_at >= window_end"""
    ends = {stored_time(end) for (end,) in db.sql.query(query, [name, args and json.dumps(args)])}
    asked = settings.Range(name, "", "", "", args or ())
    return {window for window in ranges.succeeded_windows(db, asked) if window[1] in ends}


def verdicts(db):
    found = [read_health(db.scope).rows]
    for name in NAMES:
        found += [done_windows(db, name, args or None) for args in ARGUMENTS]
        found.append(db.state(name).last_success)
    return found


def story(site, clock, seed, kept_for):
    clock.now, dice = NOON, random.Random(seed)
    shutil.rmtree(site.root, ignore_errors=True)
    events = site.write("events", "")
    site.install(CONFIG.format(retention=kept_for, folder=site.folder))
    seen = []
    for _ in range(25):
        with open_session(site.scope) as db:
            for _ in range(dice.randint(1, 8)):
                happen(db, dice, clock.now)
                clock.sleep(dice.choice([2, HOUR, DAY / 2]))
        clock.sleep(dice.choice([2, 2 * HOUR]))
        HealthPass(site.scope, lambda _: None).run()
        with open_session(site.scope) as db:
            seen.append((verdicts(db), events.read_text().splitlines()))
    return seen, len(site.sql("SELECT id FROM ingestion_runs"))


@pytest.mark.parametrize("seed", [0, 1, repeat(2), repeat(3)])
def test_health_alerts_and_done_windows_are_as_without_pruning(tmp_path, clock, seed):
    whole, all_runs = story(Site(tmp_path), clock, seed, "400d")
    pruned, kept_runs = story(Site(tmp_path), clock, seed, "1h")
    for step, other in zip(pruned, whole, strict=True):
        assert step == other
    assert whole[-1][1]
    assert kept_runs < all_runs * 0.7


@pytest.mark.parametrize("status", ["failed", "success"])
def test_what_is_kept_is_bounded(site, status):
    site.install('[source.a]\ncommand = "true"')
    with open_session(site.scope) as db:
        db.sql.query("BEGIN")
        for number in range(3000):
            row = {"source": "a", "status": status, "started_at": to_utc_text(DAY + number)}
            insert(db, "runs", **row)
            window = {"window_start": to_utc_text(0), "window_end": to_utc_text(DAY)}
            insert(db, "runs", mode="backfill", **row, **window)
        db.sql.query("COMMIT")
        before = read_health(db.scope).rows
        left = 6000 - retention.prune(db, NOON)
        assert read_health(db.scope).rows == before
    assert left <= (MAX_COUNTED_FAILURES + 3 if status == "failed" else 2)
