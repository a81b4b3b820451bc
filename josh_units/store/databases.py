"""Operations on a database as a whole: creating, copying, comparing and checking it."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import zip_longest
from typing import Any

import sqlite_utils

from josh_units.errors import DatabaseUnusable
from josh_units.host.scope import Scope
from josh_units.host.settings import NoAccess, cluster_of
from josh_units.sql import sqlite
from josh_units.sql.connection import VERSION, require_not_newer
from josh_units.sql.sqlite import damaged, library_version
from josh_units.store import transfer
from josh_units.store.session import Database, Session, open_session

_RUNS = "SELECT id, source, started_at FROM ingestion_runs"


def sqlite_version() -> tuple[int, ...]:
    """Return the version of the SQLite library."""
    return library_version()


def version(scope: Scope, path: str) -> int:
    """Return the schema's version without migrating it, or 0 if none of our tables are there."""
    with open_session(scope, path, any_version=True) as db:
        return _checked_version(db, scope.at(path))


def create_or_migrate(scope: Scope, path: str) -> None:
    """Bring the file, which may be empty, to this release's schema."""
    with open_session(scope, path, any_version=True) as db:
        _checked_version(db, scope.at(path))
        db.sql.query("PRAGMA journal_mode = WAL")
        db.sql.migrate()


def is_blank(scope: Scope, path: str) -> bool:
    """Whether the file is missing or has no bytes, which can be told without opening it."""
    try:
        return not cluster_of(path) and os.path.getsize(scope.at(path)) == 0
    except (FileNotFoundError, NotADirectoryError):
        return True
    except PermissionError:
        raise NoAccess(scope.at(path)) from None


def has_records(scope: Scope, path: str) -> bool:
    """Whether the file is there and has our tables."""
    return not is_blank(scope, path) and version(scope, path) > 0


def copy(scope: Scope, old_path: str, new_path: str) -> None:
    """Copy the records to another file, in place of any there. Other programs' tables stay."""
    if is_blank(scope, new_path):
        with (
            open_session(scope, old_path, any_version=True) as old,
            open_session(scope, new_path, any_version=True) as new,
        ):
            _connection(old).backup(_connection(new))
        return
    create_or_migrate(scope, new_path)
    with (
        open_session(scope, old_path, any_version=True) as old,
        open_session(scope, new_path) as new,
        old.transaction(to_write=False),
        new.transaction(),
    ):
        transfer.replace(old, new)


def copy_file(scope: Scope, path: str, copy_path: str) -> None:
    """Copy the whole database to a new file in its folder."""
    with open_session(scope, path, any_version=True) as db:
        os.close(os.open(scope.at(copy_path), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o660))
        try:
            db.sql.write("VACUUM INTO ?", [scope.at(copy_path)])
        except BaseException:
            os.unlink(scope.at(copy_path))
            raise


def last_run_start(scope: Scope, path: str) -> str | None:
    """Return when the last run began, if there is one."""
    with open_session(scope, path, any_version=True) as db:
        start: str | None = db.sql.value("SELECT max(started_at) FROM ingestion_runs")
        return start


def continues(scope: Scope, path: str, earlier_path: str) -> bool:
    """Whether the database has the other's last run, if there is one, and later runs too."""
    with open_session(scope, earlier_path, any_version=True) as db:
        last = next(iter(db.sql.query(f"{_RUNS} ORDER BY id DESC LIMIT 1")), None)
    with open_session(scope, path, any_version=True) as db:
        later = db.sql.query(f"{_RUNS} WHERE id >= ? ORDER BY id LIMIT 2", [last[0] if last else 0])
    return len(later) == 2 and later[0] == last if last else bool(later)


def have_same_records(scope: Scope, path: str, other_path: str) -> bool:
    """Whether both files hold the very same records."""
    with (
        open_session(scope, path, any_version=True) as db,
        open_session(scope, other_path, any_version=True) as other,
    ):
        tables = _record_tables(db)
        return tables == _record_tables(other) and all(
            row == other_row
            for table in tables
            for row, other_row in zip_longest(
                transfer.read_rows(db, table), transfer.read_rows(other, table)
            )
        )


def is_current(scope: Scope, path: str) -> bool:
    """Whether the database has this release's schema."""
    return version(scope, path) == VERSION


@contextmanager
def write_locked(scope: Scope, path: str) -> Iterator[set[str]]:
    """Hold the write lock for a block, and yield the sources that are running."""
    with closing(Database(scope, path, any_version=True)) as database, ExitStack() as held:
        with database.use() as db:
            held.enter_context(db.transaction())
            running = db.coordinator.running_sources(only_here=False)
        yield running


def check_integrity(scope: Scope, path: str) -> None:
    """Raise DatabaseDamaged if SQLite finds fault with the file."""
    with open_session(scope, path) as db:
        if not db.coordinator.host and (verdict := db.sql.value("PRAGMA quick_check(1)")) != "ok":
            raise damaged(scope.at(path), " ".join(verdict.split()))


def _record_tables(db: Session) -> set[str]:
    """Return the tables of the records that the file has. An older schema lacks some."""
    return transfer.TABLES.keys() & sqlite_utils.Database(_connection(db)).table_names()


def _connection(db: Session) -> Any:
    assert isinstance(db.sql, sqlite.SqliteConnection)
    return db.sql.connection


def _checked_version(db: Session, path: str) -> int:
    """Return the schema's version, but refuse a file that a migration could only harm."""
    if (found := db.sql.stored_version()) or db.coordinator.host:
        require_not_newer(found, "of the cluster" if db.coordinator.host else path)
        return found
    tables = sqlite_utils.Database(_connection(db))
    for name in (*tables.table_names(), *tables.view_names()):
        if name.lower().startswith("ingestion_"):
            raise DatabaseUnusable(
                f"{path} has a table {name} that josh-units did not make",
                "Point [paths] database at a file of its own.",
            )
    return 0
