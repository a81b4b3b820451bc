"""Migrating a database of schema 1 with 5 million runs, beside one with 50,000."""

import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from rows import measure as m

from josh_units.sql import sqlite

PAIRS, MANY, FEW = 5, 5_000_000, 50_000
FILL = """
INSERT INTO ingestion_runs (source, status)
WITH RECURSIVE run(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM run WHERE n + 1 < ?)
SELECT 's' || (n % 1000), 'success' FROM run
"""


def make_old_database(file, runs):
    with closing(sqlite3.connect(file)) as db, db:
        db.execute("PRAGMA cache_size = -500000")
        db.executescript(Path(sqlite.MIGRATIONS, "1.sql").read_text())
        db.execute("CREATE TABLE ingestion_schema AS SELECT 1 AS version, '' AS applied_at")
        db.execute(FILL, [runs])


def milliseconds_to_migrate(file):
    copy = shutil.copy(file, f"{file}.copy")
    m.sh(f"sync {copy}")  # or the migration's commit would pay for writing the copy
    with closing(sqlite3.connect(copy, isolation_level=None)) as db:
        db.execute("PRAGMA journal_mode = WAL")
        began = time.perf_counter()
        sqlite.migrate(db)
        return (time.perf_counter() - began) * 1000


def run(pairs, shrink):
    many, few = MANY // shrink, FEW // shrink
    with TemporaryDirectory(dir="/var/tmp") as folder:
        files = {runs: f"{folder}/{runs}.db" for runs in (many, few)}
        for runs, file in files.items():
            make_old_database(file, runs)
        times = [[milliseconds_to_migrate(file) for file in files.values()] for _ in range(pairs)]
    m.report(f"migrating a database of 0.1 with {many:,} runs", f"with {few:,}", times, 1.3, "ms")
