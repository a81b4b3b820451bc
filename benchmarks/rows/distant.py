"""300 shared sources that use every gate, on a PostgreSQL that is 30 ms away, under --root."""

from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import tomlkit
from rows import cluster, history, shared_history
from rows import measure as m
from rows.proxy import Proxy

from josh_units.host.scope import scope_under
from josh_units.store import Store
from josh_units.store.session import open_session

PAIRS, SOURCES, RUNS_OF_EACH = 5, 300, 100
ROUND_TRIP, LONGEST_HOLD = 0.03, 1
TRIGGER_ALL = """
DELETE FROM ingestion_queue;
INSERT INTO ingestion_queue (source, cause, queued_at)
SELECT name, 'trigger', strftime('', julianday()) FROM ingestion_sources
"""


def report_hold(proxy, what, action):
    proxy.holds.clear()
    action()
    longest = max(proxy.holds)
    target = f"{LONGEST_HOLD} s{'' if longest <= LONGEST_HOLD else ', **missed**'}"
    m.print_line(f"longest hold of the write lock by {what}", "", "", f"{longest:.2f} s", target)


def report_status(proxy, root, sources, pairs):
    def seconds_at(round_trip):
        proxy.round_trip = round_trip
        return m.seconds(["josh-units", "status", "--root", root])

    times = [(seconds_at(ROUND_TRIP), seconds_at(0)) for _ in range(pairs)]
    proxy.round_trip = ROUND_TRIP
    target = round(2 + 1 / median(near for _, near in times), 1)  # twice that time, and a second
    m.report(f"`status`, {sources} sources at 30 ms", "with no delay", times, target)


def review_queue(scope):
    """The dispatcher's one transaction. Under --root there is no systemd to start what is ready."""
    with Store(scope) as store:
        store.review_queue()


def measure(folder, proxy, database, pairs, sources):
    root, url_file = f"{folder}/root", Path(folder, "url")
    url_file.write_text(
        f"postgresql://josh:bench@127.0.0.1:{proxy.port}/{database}?sslmode=disable"
    )
    tables = history.tables_of(sources)
    tables["defaults"] = tables["defaults"] | {"shared": True, "min_records": 0}
    text = tomlkit.dumps(tables | {"cluster": {"database_url_file": str(url_file)}})
    scope, proxy.round_trip = scope_under(root), ROUND_TRIP
    report_hold(proxy, "a first install", lambda: cluster.install_under(root, text))
    with open_session(scope) as db:
        shared_history.add_runs(db, sources, sources * RUNS_OF_EACH)
        db.sql.query("ANALYZE")
    for what in ("a health pass with news of every source", "the next health pass"):
        report_hold(proxy, what, lambda: m.sh(f"josh-units health-pass --root {root}"))
    report_hold(proxy, "an unchanged install", lambda: cluster.install_under(root, text))
    report_hold(proxy, "a fire", lambda: m.sh(f"josh-units run --root {root} s5"))
    report_status(proxy, root, sources, pairs)
    with open_session(scope) as db:
        db.sql.query(TRIGGER_ALL)
    report_hold(proxy, f"the dispatcher, {sources} new entries", lambda: review_queue(scope))


def run(pairs, shrink):
    cluster.start_server()
    cluster.as_superuser("CREATE DATABASE distant OWNER josh")
    with TemporaryDirectory(dir="/var/tmp") as folder:
        measure(folder, Proxy(cluster.PORT), "distant", pairs, SOURCES // shrink)
