"""What is particular to SQLite: connecting, the schema's migrations, and its errors in words."""

import os
import sqlite3
import stat
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from josh_units.errors import DatabaseDamaged, DatabaseLost, DatabaseUnusable, JoshUnitsError
from josh_units.host import clock
from josh_units.host.settings import NoAccess
from josh_units.sql.connection import (
    LOCK_TIMEOUT,
    VERSION,
    Connection,
    Query,
    Rows,
    Values,
    marks,
    on_conflict,
    require_not_newer,
    scripts_of,
    with_asked,
)
from josh_units.text.times import DAY, JULIAN_DAY_OF_1970

MIGRATIONS = os.path.join(os.path.dirname(__file__), "migrations")

_UMASK_LOCK = threading.Lock()
_MODES_TIMEOUT = 10


class SqliteConnection(Connection):
    """A connection to a SQLite file."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        super().__init__()
        self.connection = connection

    def query_all(self, *queries: Query) -> list[Rows]:
        return [self._execute(*query).fetchall() for query in queries]

    def write(self, sql: str, values: Values = ()) -> None:
        self._execute(sql, values)

    def stream(self, sql: str, values: Values = ()) -> Iterator[Any]:
        return self._execute(sql, values)

    def columns(self, table: str) -> list[str]:
        return [column[0] for column in self._execute(f"SELECT * FROM {table} LIMIT 0").description]

    def insert_all(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        query = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks(columns)})"
        self.connection.executemany(query, rows)

    def upsert(self, table: str, key: str, *rows: Mapping[str, object]) -> None:
        for row in rows:
            insert = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks(row)})"
            self._execute(f"{insert} {on_conflict(key, row)}", [*row.values()])

    def newest_rows(
        self, table: str, columns: str, bounds: Mapping[str, int], condition: str, limit: int
    ) -> Query:
        ids = f"""SELECT id FROM {table} WHERE source = asked.name AND {condition}
                  ORDER BY id DESC LIMIT {limit:d}"""
        return with_asked(
            bounds, f"SELECT {columns} FROM asked CROSS JOIN {table} ON id IN ({ids})"
        )

    def set_lock_timeout(self, seconds: float) -> None:
        self._execute(f"PRAGMA busy_timeout = {int(seconds * 1000)}")

    def stored_version(self) -> int:
        return stored_version(self.connection)

    def migrate(self) -> None:
        migrate(self.connection)

    def close(self) -> None:
        self.connection.close()

    @contextmanager
    def _transaction(self, to_write: bool) -> Iterator[None]:
        # One that writes takes the lock first, since upgrading a read fails without waiting.
        self._execute("BEGIN IMMEDIATE" if to_write else "BEGIN")
        with self.connection:
            yield

    def _execute(self, sql: str, values: Values = ()) -> sqlite3.Cursor:
        return self.connection.execute(sql, values)


def connect(path: str, *, any_version: bool) -> sqlite3.Connection:
    """Open the file, which must exist. Unless `any_version`, it must be ours and not newer."""
    for ending in ("", "-wal", "-shm", "-journal"):
        with suppress(OSError):
            if not stat.S_ISREG(os.lstat(path + ending).st_mode):
                raise _not_plain(path + ending)
    # Whoever opens it first makes -wal and -shm under their own umask, and gives them the
    # database's mode a moment later. In between, others cannot open them, or only to read.
    limit = clock.monotonic() + _MODES_TIMEOUT
    while os.access(path, os.W_OK, effective_ids=True) and clock.monotonic() < limit:
        try:
            return _open(path, any_version=any_version, to_write=True)
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN")):
                raise
        clock.sleep(0.02)
    return _open(path, any_version=any_version, to_write=False)


def _open(path: str, *, any_version: bool, to_write: bool) -> sqlite3.Connection:
    # SQLite 3.34 resolves no link among the folders, and later ones resolve them all.
    resolved = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
    # Only a URI can forbid SQLite to create the file. These characters have a meaning in one.
    escaped = resolved.replace("%", "%25").replace("?", "%3F").replace("#", "%23")
    uri = f"file://{escaped}?mode=rw"
    connection = sqlite3.connect(uri, timeout=LOCK_TIMEOUT, isolation_level=None, uri=True)
    connection.text_factory = lambda data: data.decode(errors="replace")
    connection.create_function("julianday", 0, _julian_day)
    try:
        with _group_may_write():
            _require_no_link_followed(connection, path, resolved)
            version = stored_version(connection)
            if not any_version:
                _require_known(version, path)
                connection.execute("PRAGMA journal_mode = WAL")
                connection.execute("PRAGMA synchronous = FULL")  # some builds of SQLite sync less
                stored_version(connection)  # the first read makes the -wal and -shm files
        if to_write and version:
            _require_writable(connection)
    except BaseException:
        connection.close()
        raise
    return connection


def _require_no_link_followed(connection: sqlite3.Connection, path: str, resolved: str) -> None:
    """Catch a link that took the file's place only for the moment in which it was opened.

    SQLite resolves the path once, and from then on follows no link, to -wal and -shm either.
    """
    expected = os.fsencode(resolved).decode(errors="replace")
    if connection.execute("PRAGMA database_list").fetchall()[0][2] != expected:
        raise _not_plain(path)


def _not_plain(path: str) -> DatabaseUnusable:
    return DatabaseUnusable(
        f"{path} is a link or a special file where a plain one belongs",
        "Remove it, and put back any file that was there. To move the database, "
        "set [paths] database.",
    )


def _require_writable(connection: sqlite3.Connection) -> None:
    """Ask for the write lock, without waiting. One that only reads is refused before it is busy."""
    connection.execute("PRAGMA busy_timeout = 0")
    try:
        connection.execute("BEGIN IMMEDIATE")
        connection.rollback()
    except sqlite3.OperationalError as error:
        if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
            raise
    connection.execute(f"PRAGMA busy_timeout = {LOCK_TIMEOUT * 1000}")


def open_private(path: str) -> SqliteConnection:
    """Open or create a file that only this process uses, and that is thrown away if it fails."""
    connection = sqlite3.connect(path, isolation_level=None)
    connection.create_function("julianday", 0, _julian_day)
    db = SqliteConnection(connection)
    with suppress(sqlite3.DatabaseError):  # whoever reads it will find that it is no database
        db.write("PRAGMA synchronous = OFF")
    return db


def _julian_day() -> float:
    """Return the time for SQL's `julianday()`, so that the schema follows our one clock."""
    return clock.now() / DAY + JULIAN_DAY_OF_1970


def stored_version(connection: sqlite3.Connection) -> int:
    """Return the schema version of this database, or 0 if it has none of our tables."""
    has_table = "SELECT 1 FROM sqlite_master WHERE name = 'ingestion_schema'"
    if not connection.execute(has_table).fetchall():
        return 0
    query = "SELECT coalesce(max(version), 0) FROM ingestion_schema"
    return int(connection.execute(query).fetchone()[0])


def _require_known(version: int, path: str) -> None:
    """Refuse a database that has lost its tables, or that a newer release has migrated."""
    if version == 0:
        raise damaged(path, "its tables are gone")
    require_not_newer(version, path)


def migrate(connection: sqlite3.Connection) -> None:
    """Bring the database, which may be empty, to this release's schema in one transaction."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        # Read under the write lock: of many who found it old, only the first has work to do.
        found = stored_version(connection)
        if found >= VERSION:
            return
        connection.execute(
            """CREATE TABLE IF NOT EXISTS ingestion_schema
               (version INTEGER PRIMARY KEY, applied_at TEXT)"""
        )
        for number in range(found + 1, VERSION + 1):
            for script in scripts_of(number):
                _run_script(connection, script)
            connection.execute(
                "INSERT INTO ingestion_schema VALUES (?, strftime('%Y-%m-%dT%H:%M:%fZ'))", [number]
            )
        _run_script(connection, "views.sql")


@contextmanager
def errors_in_words(path: str) -> Iterator[None]:
    """Turn SQLite's errors in a block into ours, with a hint."""
    try:
        yield
    except sqlite3.Error as error:
        raise _explain(error, path) from None


def damaged(path: str, how: str) -> DatabaseUnusable:
    """Build the error for a file that is no sound database of ours."""
    return DatabaseDamaged(
        f"the database {path} is damaged ({how})",
        "Use `josh-units restore`, or move it aside and run `josh-units install --start-empty`; "
        "it was left untouched.",
    )


def _explain(error: sqlite3.Error, path: str) -> JoshUnitsError:
    code = getattr(error, "sqlite_errorname", "")
    try:
        disk = os.statvfs(path)
    except PermissionError:
        return NoAccess(path)
    except OSError:
        return DatabaseLost(f"the database {path} is missing")
    if code == "SQLITE_FULL" or disk.f_bavail == 0:
        return DatabaseUnusable(f"the disk that holds {path} is full", "Free some space.")
    if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        return damaged(path, str(error))
    if code.startswith("SQLITE_BUSY"):
        hint = "End the program that keeps a transaction open on it."
        return DatabaseUnusable(f"the database {path} stayed locked", hint)
    hint = "`josh-units doctor` checks its owner and mode."
    return DatabaseUnusable(f"the database {path} cannot be used ({error})", hint)


def _run_script(connection: sqlite3.Connection, name: str) -> None:
    """Run it statement by statement, because `executescript` would commit."""
    statement = ""
    with open(os.path.join(MIGRATIONS, name), encoding="utf-8") as script:
        for line in script:
            statement += line
            if sqlite3.complete_statement(statement):
                connection.execute(statement)
                statement = ""


@contextmanager
def _group_may_write() -> Iterator[None]:
    """Make -wal and -shm open to the group from their first moment, for other programs' sake."""
    with _UMASK_LOCK:
        before = os.umask(0o007)
        try:
            yield
        finally:
            os.umask(before)


def library_version() -> tuple[int, ...]:
    """Return the version of the SQLite library."""
    return sqlite3.sqlite_version_info
