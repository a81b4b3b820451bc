"""The way from a host to the cluster's database, for which SQLite stands in.

All hosts share one connection. They can because none sleeps inside a transaction, and because the
real database has one writer at a time too.
"""

import sqlite3
from contextlib import contextmanager
from pathlib import Path

from josh_units.errors import DatabaseUnreachable
from josh_units.sql import sqlite
from josh_units.text.times import DAY, JULIAN_DAY_OF_1970

_TIME_FOR_A_CALL = 10


def new_database(true_time):
    connection = sqlite3.connect(":memory:", isolation_level=None, cached_statements=512)
    connection.create_function("julianday", 0, lambda: true_time() / DAY + JULIAN_DAY_OF_1970)
    sqlite.migrate(connection)
    connection.executescript(Path(sqlite.MIGRATIONS, "cluster.sql").read_text())
    connection.execute("CREATE TABLE ingestion_cluster AS SELECT 'simulated' AS id")
    return connection


class Link:
    def __init__(self, machine):
        self.machine = machine
        self.cuts = []  # whether each swallows calls, and does not refuse them
        self.commits_to_spoil = []  # whether each arrives, so that only its reply is lost

    def require_open(self, may_hang):
        if self.cuts:
            if may_hang and any(self.cuts) and self.machine.current:
                self.machine.sleep(_TIME_FOR_A_CALL)
            raise DatabaseUnreachable("the network is cut")


class LinkedConnection(sqlite.SqliteConnection):
    def __init__(self, connection, link):
        super().__init__(connection)
        self._link = link

    def _execute(self, sql, values=()):
        self._link.require_open(may_hang=not self.connection.in_transaction)
        self._link.machine.count_statement()
        return self.connection.execute(sql, values)

    def set_lock_timeout(self, seconds):
        """Nobody ever waits for the lock."""

    def migrate(self):
        """It has its tables from the start."""

    def close(self):
        """Stay open for the next process."""

    @contextmanager
    def _transaction(self, to_write):
        spoiled, arrives = self._link.commits_to_spoil, None
        with super()._transaction(to_write):
            before = self.connection.total_changes
            yield
            has_written = self.connection.total_changes > before
            if spoiled and has_written and not (arrives := spoiled.pop()):
                raise DatabaseUnreachable("the commit was lost")
        if arrives:
            raise DatabaseUnreachable("the reply to the commit was lost")
