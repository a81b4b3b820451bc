"""1,000 sources with 5 million runs beside the same with 50,000, under --root."""

import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from rows import measure as m

# A year of runs in turn, one in twenty failed, and each source's last a success.
FILL = """
WITH RECURSIVE run(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM run WHERE n + 1 < ?1)
INSERT INTO ingestion_runs (source, triggered_by, status, started_at, finished_at)
SELECT 's' || (n % 1000), 'scheduler', iif(n / 1000 % 20 = 0, 'failed', 'success'), at, at
FROM (
    SELECT n, strftime('%Y-%m-%dT%H:%M:%fZ', julianday('now') - 365.0 * (?1 - n) / ?1) AS at
    FROM run
)
"""

with TemporaryDirectory(dir="/var/tmp") as folder:
    config = Path(folder, "config.toml")
    config.write_text(m.configuration(f"{m.daily(n)[:-5]} 29 2 *" for n in range(1000)))
    roots = {count: f"{folder}/{count}" for count in (5_000_000, 50_000)}
    for count, root in roots.items():
        m.sh(f"josh-units install --root {root} --config {config}")
        with closing(sqlite3.connect(f"{root}/var/lib/josh-units/db/state.db")) as db, db:
            db.execute("PRAGMA cache_size = -500000")
            db.execute(FILL, [count])
    for verb in ("status", "check", "health-pass"):
        pairs = [
            [m.seconds(["josh-units", verb, "--root", root]) for root in roots.values()]
            for _ in range(7)
        ]
        m.report(f"{verb}, 5 million runs / 50,000", pairs, 1.3)
