"""Measures what the comparison with the usual costs, with a long history and with 50 runs.

Standard output is the table, in Markdown. It works under --root, with one source that has them all.
"""

import argparse
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from josh_units.rules.usual import Sample
from josh_units.store import Store
from tests import postgres
from tests.site import Site

FEW, PAIRS = 50, 15
CONFIG = '[source.a]\ncommand = "echo 1000 > $JOSH_RECORDS_FILE"\ntimezone = "America/New_York"'
A_RUN_EACH_MINUTE = """
    WITH RECURSIVE number (n) AS (SELECT {runs} UNION ALL SELECT n - 1 FROM number WHERE n > 1)
    INSERT INTO ingestion_runs
        (source, status, triggered_by, started_at, finished_at, records_loaded, bytes_written)
    SELECT 'a', 'success', 'scheduler', at, at, 1000, 5 FROM (
        SELECT strftime('%Y-%m-%dT%H:%M:%fZ', (SELECT julianday()) - CAST(n AS FLOAT) / 1440) AS at
        FROM number) AS times"""


def with_history(folder, runs, server):
    site = Site(folder)
    if server:
        site.join(server, server.new_database(), "here")
    site.install(CONFIG)
    site.sql(A_RUN_EACH_MINUTE.format(runs=runs))
    if server:
        site.sql("ANALYZE ingestion_runs")
    return site


def whole_run(site):
    began = time.perf_counter()
    site.cli("run", "a", env={})
    return time.perf_counter() - began


def comparison(site):
    """The connection is open, as a runner's is, but has not yet read the history."""
    with Store(site.scope) as store:
        [run] = store.recent_runs("a", 1)
        began = time.perf_counter()
        store.read_habit(run, "America/New_York").difference(Sample(0, 1000, 5, 0.1))
        return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.usual_cost", description=__doc__)
    parser.add_argument("--runs", type=int, default=5_000_000, metavar="N")
    parser.add_argument("--postgres", action="store_true", help="start a server, and use that")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        server = stack.enter_context(postgres.Server()) if arguments.postgres else None
        sites = [with_history(folder / str(n), n, server) for n in (arguments.runs, FEW)]
        print(f"| what | ratio | with {arguments.runs:,} runs, with {FEW} |\n|---|---|---|")
        for name, measure in (("the comparison", comparison), ("all of `run`", whole_run)):
            pairs = [[measure(site) * 1000 for site in sites] for _ in range(PAIRS)]
            many, few = map(median, zip(*pairs, strict=True))
            print(f"| {name} | {median(a / b for a, b in pairs):.2f} | {many:.1f}, {few:.1f} ms |")


if __name__ == "__main__":
    main()
