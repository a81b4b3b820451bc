"""Opening the database: never creating it, never as root, and migrating it if it is older."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager

from josh_units.store import failures, schema
from josh_units.system import clock
from josh_units.system.accounts import acting_as, is_root, service_account
from josh_units.system.layout import Layout
from josh_units.text.times import DAY

_BUSY_SECONDS = 60
_JULIAN_DAY_OF_1970 = 2440587.5
_UMASK_LOCK = threading.Lock()


class Database:
    """A connection that stays open between uses, as the runner's does while its job runs.

    With `any_version` the schema is neither checked nor migrated.
    """

    def __init__(self, layout: Layout, path: str, *, any_version: bool = False) -> None:
        self._path = layout.at(path)
        self._any_version = any_version
        self._account = service_account() if layout.is_live and is_root() else None
        self._db: sqlite3.Connection | None = None

    @contextmanager
    def use(self, patience: float = _BUSY_SECONDS) -> Iterator[sqlite3.Connection]:
        """Give the connection, which waits `patience` seconds for a lock.

        Root is the service account for the whole block, because jobs can write the database's
        folder and rewrite its views and triggers.
        """
        with acting_as(self._account):
            try:
                self._db = self._db or self._open()
                self._db.execute(f"PRAGMA busy_timeout = {int(patience * 1000)}")
                yield self._db
            except sqlite3.Error as error:
                raise failures.explain(error, self._path) from None

    @contextmanager
    def transaction(self, patience: float = _BUSY_SECONDS) -> Iterator[sqlite3.Connection]:
        with self.use(patience) as db, transaction(db):
            yield db

    def close(self) -> None:
        if self._db:
            with acting_as(self._account):
                self._db.close()
            self._db = None

    def _open(self) -> sqlite3.Connection:
        # SQLite would create it. A URI can forbid that, but every fire would import urllib for it.
        if not os.path.exists(self._path):
            raise sqlite3.OperationalError("unable to open database file")
        db = sqlite3.connect(self._path, timeout=_BUSY_SECONDS, isolation_level=None)
        db.text_factory = lambda data: data.decode(errors="replace")
        # The schema asks for the time as `julianday()`, so that it follows the one clock.
        db.create_function("julianday", 0, lambda: clock.now() / DAY + _JULIAN_DAY_OF_1970)
        try:
            with _group_may_write():
                version = schema.stored_version(db)
                if not self._any_version:
                    schema.require_known(version, self._path)
                    db.execute("PRAGMA journal_mode = WAL")
                    db.execute("PRAGMA synchronous = FULL")  # some builds of SQLite sync less
                    schema.stored_version(db)  # the first read makes the -wal and -shm files
            if not self._any_version and version < schema.VERSION:
                schema.migrate(db)
        except BaseException:
            db.close()
            raise
        return db


@contextmanager
def open_database(
    layout: Layout, path: str, *, any_version: bool = False
) -> Iterator[sqlite3.Connection]:
    """Give a connection for one block. Outside a transaction it commits each statement."""
    with closing(Database(layout, path, any_version=any_version)) as database, database.use() as db:
        yield db


def transaction(db: sqlite3.Connection) -> sqlite3.Connection:
    """Begin a transaction, for `with`.

    It takes the write lock first, because upgrading a read later fails without waiting.
    """
    db.execute("BEGIN IMMEDIATE")
    return db


@contextmanager
def _group_may_write() -> Iterator[None]:
    """Keep new files open to the group.

    SQLite creates -wal and -shm under the umask, and gives them the database's mode a moment
    later. Another user who opens them in between silently gets a read-only connection.
    """
    with _UMASK_LOCK:
        before = os.umask(0o007)
        try:
            yield
        finally:
            os.umask(before)
