"""The sources and runs of `history`, on PostgreSQL."""

import shutil
from contextlib import contextmanager
from tempfile import TemporaryDirectory

import tomlkit
from rows import cluster, history
from rows import measure as m

from josh_units.host.scope import scope_under
from josh_units.store.session import open_session

PAIRS = 3
NUMBERS = "SELECT generate_series(0, :runs - 1)"
BYTES_OF_A_RUN = 1000  # with its indexes and its share of the write-ahead log, and some to spare
TIME_TO_FILL = 1500


@contextmanager
def indexes_built_afterwards(db):
    """It is far quicker than keeping them up for each row."""
    query = "SELECT indexname, indexdef FROM pg_indexes WHERE indexname LIKE 'ingestion_runs_%'"
    indexes = dict(db.sql.query(f"{query} AND indexname != 'ingestion_runs_pkey'"))
    db.sql.query(f"DROP INDEX {', '.join(indexes)}")
    yield
    db.sql.query("SET maintenance_work_mem = '512MB'")
    db.sql.query("; ".join(indexes.values()))


def add_runs(db, sources, runs):
    db.sql.query(history.RUNS.format(numbers=NUMBERS), {"runs": runs, "sources": sources})


def prepare(root, sources, runs):
    text = tomlkit.dumps(history.tables_of(sources)) + cluster.new_cluster(f"runs_{runs}")
    cluster.install_under(root, text)
    with open_session(scope_under(root)) as db:
        db.sql.set_lock_timeout(TIME_TO_FILL)
        with indexes_built_afterwards(db):
            add_runs(db, sources, runs)
        db.sql.query(history.THE_REST)
        assert db.sql.value("SELECT count(*) FROM ingestion_runs") == runs
    cluster.as_superuser("VACUUM ANALYZE", f"runs_{runs}")  # or it would fall within a measurement


def run(pairs, shrink):
    sources, many, few = history.SOURCES // shrink, history.MANY // shrink, history.FEW // shrink
    cluster.start_server()
    needed = many * BYTES_OF_A_RUN
    assert shutil.disk_usage("/var/lib").free > needed, f"this needs {needed / 1e9} GB of disk"
    with TemporaryDirectory(dir="/var/tmp") as folder:
        roots = {runs: f"{folder}/{runs}" for runs in (many, few)}
        for runs, root in roots.items():
            prepare(root, sources, runs)
        cluster.checkpoint()
        times = [
            [m.seconds(["josh-units", "status", "--root", root]) for root in roots.values()]
            for _ in range(pairs)
        ]
    what = f"`status` on PostgreSQL, {sources:,} sources with {many:,} runs"
    m.report(what, f"with {few:,}", times, 1.3)
