"""What is soaked: the system's scope, a user's, or a cluster of three hosts."""

import shutil
import time
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlite_utils import Database

from benchmarks.rows.proxy import Proxy
from josh_units.sql.postgres import _LOCK_KEY
from tests.live.cluster import URL_FILE, booted
from tests.live.host import DATABASE, Host, UsersHost
from tests.live.images import package
from tests.postgres import PORT
from tests.soak import plan

NAMES = ("system", "user", "cluster")

_LOCK_DATABASE = """
import sqlite3, sys, time
db = sqlite3.connect(sys.argv[1], timeout=60, isolation_level=None)
db.execute("BEGIN IMMEDIATE")
time.sleep(int(sys.argv[2]))
"""
_HOLD_WRITE_LOCK = """
    WITH held AS MATERIALIZED (SELECT pg_advisory_xact_lock(?)),
        slept AS MATERIALIZED (SELECT pg_sleep(?) FROM held)
    SELECT (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted) AS waiting
    FROM slept"""
_TIME_ROUND_TRIPS = """
import psycopg, sys, timeit
with psycopg.connect(open(sys.argv[1]).read(), autocommit=True, prepare_threshold=None) as db:
    print(timeit.repeat(lambda: db.execute("SELECT 1"), number=1, repeat=10))
"""
_TABLES = ("ingestion_runs", "ingestion_skips", "ingestion_queue", "ingestion_deadlines")


@contextmanager
def set_up(name, suite):
    if name == "cluster":
        with (
            TemporaryDirectory(prefix="josh-inbox-") as inbox,
            booted("abc", shared_folders={plan.INBOX: inbox}, syncs_disk=True) as cluster,
        ):
            yield SeveralHosts(cluster, Path(inbox))
    else:
        with (UsersHost if name == "user" else Host)(suite, syncs_disk=True) as host:
            host.dpkg("--install", package())
            yield OneHost(name, host)


class OneHost:
    def __init__(self, name, host):
        self.name, self.hosts, self.sql = name, [host], host.sql
        self._host, self.inbox = host, host.path(plan.INBOX)

    def install(self, revision):
        self._host.configure(plan.configuration(self.name, revision))

    def withhold_database(self, seconds):
        command = ["python3", "-c", _LOCK_DATABASE, DATABASE, str(seconds)]
        self._host.run(command, user="_josh-units" if self.name == "system" else None)

    def copy_database(self, file):
        for ending in ("", "-wal"):
            if self._host.path(DATABASE + ending).exists():
                shutil.copy(self._host.path(DATABASE + ending), f"{file}{ending}")


class SeveralHosts:
    """The hosts reach the database through a proxy that delays them. The soak's queries do not."""

    name = "cluster"

    def __init__(self, cluster, inbox):
        self.hosts, self.sql = list(cluster.hosts.values()), cluster.sql
        self._cluster, self.inbox = cluster, inbox
        inbox.chmod(0o755)
        # While the write lock is held, the runners of all sources on all hosts wait for it.
        cluster.server.sql("ALTER SYSTEM SET max_connections = 250")
        self.withhold_database(0)
        proxy = Proxy(PORT, cluster.server.sockets)
        proxy.round_trip, cluster.port = plan.ROUND_TRIP, proxy.port

    def install(self, revision):
        for name in self._cluster.hosts:
            self._cluster.configure(name, plan.configuration(self.name, revision))

    def withhold_database(self, seconds):
        self._cluster.server.stop()
        time.sleep(seconds)
        self._cluster.server.start()

    def hold_write_lock(self, seconds):
        """Gives the number of sessions that waited for it in the end."""
        return self.sql(_HOLD_WRITE_LOCK, _LOCK_KEY, seconds)[0]["waiting"]

    def time_round_trips(self, host):
        """The seconds that each of a few queries takes by the URL that the host's runners use."""
        return host.json(["python3", "-c", _TIME_ROUND_TRIPS, URL_FILE])

    def copy_database(self, file):
        with closing(Database(file)) as copy:
            for table in _TABLES:
                query = "SELECT column_name FROM information_schema.columns WHERE table_name = ?"
                copy[table].create({row["column_name"]: bytes for row in self.sql(query, table)})
                copy[table].insert_all(self.sql(f"SELECT * FROM {table}"))
