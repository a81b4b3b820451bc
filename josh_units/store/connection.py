"""Opening the database: never creating it, never as root, and with failures in plain words."""

import os
import sqlite3
import threading

from josh_units.errors import JoshUnitsError
from josh_units.store.settings import NoAccess
from josh_units.system.accounts import ActingAs, is_root, service_account
from josh_units.system.layout import Layout

SCHEMA_VERSION = 1

_BUSY_SECONDS = 60
_UMASK_LOCK = threading.RLock()


class DatabaseUnusable(JoshUnitsError):
    pass


class _GroupMayWrite:
    """SQLite creates -wal and -shm under the umask, and gives them the database's mode a moment
    later. Another user who opens them in between silently gets a read-only connection.
    """

    def __enter__(self) -> None:
        _UMASK_LOCK.acquire()
        self._before = os.umask(0o007)

    def __exit__(self, *_: object) -> None:
        os.umask(self._before)
        _UMASK_LOCK.release()


class Database:
    """`with Database(layout, path) as db:` gives a connection that commits each statement.

    Root opens and closes it as the service account. In WAL mode those are the only times that
    SQLite goes by name in a folder that jobs can write.
    """

    def __init__(self, layout: Layout, path: str, *, any_version: bool = False) -> None:
        self._path = layout.at(path)
        self._any_version = any_version
        self._identity = owner_of_database(layout)

    def __enter__(self) -> sqlite3.Connection:
        with self._identity:
            try:
                self._db = _connect(self._path)
            except sqlite3.Error as error:
                raise self._explained(error) from None
        try:
            with self._identity, _GroupMayWrite():
                if not self._any_version:
                    _check_version(self._db, self._path)
                    self._db.execute("PRAGMA journal_mode = WAL")
                self._db.execute("SELECT 1 FROM sqlite_master LIMIT 1").fetchall()
        except (sqlite3.Error, JoshUnitsError) as error:
            self.__exit__(type(error), error, None)
            raise
        return self._db

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        with self._identity:
            self._db.close()
            if isinstance(error, sqlite3.Error):
                raise self._explained(error) from None

    def _explained(self, error: sqlite3.Error) -> JoshUnitsError:
        code, path = getattr(error, "sqlite_errorname", ""), self._path
        try:
            os.stat(path)
            disk = os.statvfs(path)
        except PermissionError:
            return NoAccess(path)
        except OSError:
            hint = "Restore it, or run `josh-units install` to start an empty one."
            return DatabaseUnusable(f"the database {path} is missing", hint)
        if code == "SQLITE_FULL" or disk.f_bavail == 0:
            return DatabaseUnusable(f"the disk that holds {path} is full", "Free some space.")
        if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            return damaged(path, str(error))
        if code.startswith("SQLITE_BUSY"):
            hint = "End the program that keeps a transaction open on it."
            return DatabaseUnusable(f"the database {path} stayed locked", hint)
        hint = "`josh-units doctor` checks its owner and mode."
        return DatabaseUnusable(f"the database {path} cannot be used ({error})", hint)


open_database = Database


def owner_of_database(layout: Layout) -> ActingAs:
    return ActingAs(service_account() if layout.is_live and is_root() else None)


def transaction(db: sqlite3.Connection) -> sqlite3.Connection:
    """For `with`. It takes the write lock first: upgrading a read later fails without waiting."""
    db.execute("BEGIN IMMEDIATE")
    return db


def stored_version(db: sqlite3.Connection) -> int:
    if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'ingestion_schema'").fetchall():
        return 0
    return int(db.execute("SELECT coalesce(max(version), 0) FROM ingestion_schema").fetchone()[0])


def damaged(path: str, how: str) -> DatabaseUnusable:
    return DatabaseUnusable(
        f"the database {path} is damaged ({how})",
        "Restore it, or move it aside and run `josh-units install`; it was left untouched.",
    )


def too_new(path: str, version: int) -> DatabaseUnusable:
    return DatabaseUnusable(
        f"the database {path} has schema version {version}, from a newer josh-units; "
        f"this one knows up to {SCHEMA_VERSION}",
        "Install the newer version again.",
    )


def _connect(path: str) -> sqlite3.Connection:
    escaped = path.replace("%", "%25").replace("?", "%3f").replace("#", "%23")
    db = sqlite3.connect(
        f"file://{escaped}?mode=rw", uri=True, timeout=_BUSY_SECONDS, isolation_level=None
    )
    db.row_factory = sqlite3.Row
    db.text_factory = lambda data: data.decode(errors="replace")
    return db


def _check_version(db: sqlite3.Connection, path: str) -> None:
    version = stored_version(db)
    if version > SCHEMA_VERSION:
        raise too_new(path, version)
    if version == 0:
        raise damaged(path, "its tables are gone")
    if version < SCHEMA_VERSION:
        hint = "Run `josh-units install --refresh` to migrate it."
        raise DatabaseUnusable(f"the database {path} is from an older josh-units", hint)
