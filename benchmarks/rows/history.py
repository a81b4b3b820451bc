"""1,000 sources that use every gate, with 5 million runs and with 50,000, under --root."""

import sqlite3
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import tomlkit
from rows import measure as m

from josh_units.host.processes import this_process

PAIRS, SOURCES, MANY, FEW = 7, 1000, 5_000_000, 50_000
DEFAULTS = {
    "timezone": m.ZONE,
    "retry": ["1d", "2d"],
    "retry_exit_codes": [1],
    "ok_exit_codes": [24],
    "pipefail": True,
    "wait_for_children": "5s",
    "min_records": 1,
    "expect_records_every": "7d",
    "max_failed_items": 100,
    "max_overrun": "2h",
    "blackout": ["* 3 * * sun"],
}
# The sources run in turn for a year. Of each one's 25 runs, one fails for good, one fails and is
# retried, and three are windows of a range. The last run of every fiftieth source has failed.
RUNS = """
WITH RECURSIVE number(n) AS ({numbers}),
run AS MATERIALIZED (
    SELECT n % :sources AS s, n / :sources % 25 AS turn,
        n / :sources % 25 IN (0, 5)
            OR n >= :runs - :sources AND n % :sources % 50 = 0 AS has_failed,
        strftime('%Y-%m-%dT%H:%M:%fZ',
            (SELECT julianday()) - CAST(365 AS FLOAT) * (:runs - n) / :runs) AS at
    FROM number
)
INSERT INTO ingestion_runs (source, triggered_by, status, started_at, finished_at, mode, cause,
    attempt, retried, window_start, window_end, records_loaded, cpu_seconds, peak_memory_bytes)
SELECT 's' || s, 'scheduler', iif(has_failed, 'failed', 'success'), at, at,
    iif(turn > 9 AND turn < 13, 'backfill', 'incremental'),
    CASE WHEN turn = 6 THEN 'retry' WHEN turn > 9 AND turn < 13 THEN 'window'
        WHEN s % 5 IN (1, 2) THEN 'after' ELSE 'tick' END,
    iif(turn = 6, 2, 1), iif(turn = 5, 1, 0),
    iif(turn > 9 AND turn < 13, at, NULL), iif(turn > 9 AND turn < 13, at, NULL), 10, 0.1, 10000000
FROM run
"""
NUMBERS = "SELECT 0 UNION ALL SELECT n + 1 FROM number WHERE n + 1 < :runs"
# A skip for every hundredth run; and for one source in ten each, a place in a pool's line, a retry
# that waits, and a range that has ended.
THE_REST = """
INSERT INTO ingestion_skips (source, scheduled_for, last_scheduled_for, reason)
SELECT source, started_at, started_at, 'blackout' FROM ingestion_runs WHERE id % 101 = 0;

CREATE TEMP TABLE source AS
SELECT name, pool, substr(name, length(name)) AS digit,
    strftime('%Y-%m-%dT%H:%M:%fZ', julianday()) AS now,
    (SELECT max(id) FROM ingestion_runs WHERE source = name) AS last_id
FROM ingestion_sources;

-- With no new data from upstream, a chained start would be skipped.
UPDATE ingestion_runs SET finished_at = (SELECT max(now) FROM source)
WHERE id IN (SELECT last_id FROM source WHERE digit = '5');
INSERT INTO ingestion_queue (source, cause, queued_at, origin_at, held_by, held_detail, held_at)
SELECT name, 'after', now, now, 'pool', pool, now FROM source WHERE digit = '6';

UPDATE ingestion_runs SET status = 'failed'
WHERE id IN (SELECT last_id FROM source WHERE digit = '3');
INSERT INTO ingestion_queue (source, cause, queued_at, attempt, retry_of, held_by)
SELECT name, 'retry', now, 2, last_id, 'retry'
FROM source WHERE digit = '3';

INSERT INTO ingestion_ranges
    (source, asked_at, total, planned, succeeded, position, failures_in_a_row, ended_at)
SELECT name, now, 3, 3, 3, 3, 0, now FROM source WHERE digit = '4';
"""
# Two runs that fill the pool p0, and last as long as we do. Otherwise the health pass, which under
# --root also runs the queue, would empty that pool's line.
OPEN_RUNS = """
INSERT INTO ingestion_runs (source, triggered_by, cause, pool, process)
VALUES ('s8', 'scheduler', 'tick', 'p0', :process), ('s18', 'scheduler', 'tick', 'p0', :process)
"""
VERBS = {"status": "`status`", "check": "`check`", "health-pass": "the health pass"}


def source(number):
    """Of each five, three are a chain, one depends on its head, and one is in a blackout now."""
    table = {"command": "/usr/bin/true", "pool": f"p{number % 2}"}
    if number % 5 in (1, 2):
        return table | {"after": [f"s{number - 1}"]}
    table["schedule"] = f"{number % 60} 12 29 2 *"  # so that no tick passes between two readings
    if number % 5 == 3:
        table["depends_on"] = [f"s{number - 3}"]
    if number % 5 == 4:
        table["blackout"] = [f"{date.today() - timedelta(1)}..{date.today() + timedelta(1)}"]
    return table


def tables_of(sources):
    return {
        "defaults": DEFAULTS,
        "pool": {f"p{number}": {"slots": 2} for number in range(2)},
        "source": {f"s{number}": source(number) for number in range(sources)},
    }


def prepare(root, config, sources, runs):
    m.sh(f"josh-units install --root {root} --config {config}")
    with closing(sqlite3.connect(root + m.DATABASE)) as db:
        db.executescript("PRAGMA cache_size = -1000000; PRAGMA journal_mode = OFF")
        db.execute(RUNS.format(numbers=NUMBERS), {"runs": runs, "sources": sources})
        db.execute(OPEN_RUNS, {"process": this_process().identity})
        db.executescript(THE_REST)
    m.sh(f"josh-units health-pass --root {root}")  # the first one has every state to note
    with closing(sqlite3.connect(root + m.DATABASE)) as db:
        states = {state for (state,) in db.execute("SELECT state FROM ingestion_health")}
        (queued,) = db.execute("SELECT count(*) FROM ingestion_queue").fetchone()
    assert queued >= 2 * (sources // 10), queued
    assert states == {"ok", "failed", "blocked", "retrying", "running"}, states


def run(pairs, shrink):
    sources, many, few = SOURCES // shrink, MANY // shrink, FEW // shrink
    with TemporaryDirectory(dir="/var/tmp") as folder:
        config = Path(folder, "config.toml")
        config.write_text(tomlkit.dumps(tables_of(sources)))
        roots = {runs: f"{folder}/{runs}" for runs in (many, few)}
        for runs, root in roots.items():
            prepare(root, config, sources, runs)
        for verb, name in VERBS.items():
            ok = (2,) if verb == "check" else (0,)  # some sources have failed
            times = [
                [m.seconds(["josh-units", verb, "--root", root], ok) for root in roots.values()]
                for _ in range(pairs)
            ]
            m.report(f"{name}, {sources:,} sources with {many:,} runs", f"with {few:,}", times, 1.3)
