"""What `install` and `doctor` do with the database as a whole: make, copy and check it."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import zip_longest
from typing import Any, Literal

import sqlite_utils

from josh_units.errors import DatabaseUnusable
from josh_units.host.scope import Scope
from josh_units.host.settings import NoAccess, cluster_of
from josh_units.sql import sqlite
from josh_units.sql.connection import VERSION, require_not_newer
from josh_units.sql.sqlite import damaged, library_version
from josh_units.store.session import Database, Session, open_session

_RUNS = "SELECT id, source, started_at FROM ingestion_runs"


def sqlite_version() -> tuple[int, ...]:
    """Return the version of the SQLite library."""
    return library_version()


def version(scope: Scope, path: str) -> int:
    """The file's schema version, or 0 if it has none of our tables. It migrates nothing."""
    with open_session(scope, path, any_version=True) as db:
        return _checked_version(db, scope.at(path))


def create_or_migrate(scope: Scope, path: str) -> None:
    """Give the file, which may be empty, this release's schema."""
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


def has_record(scope: Scope, path: str) -> bool:
    """Whether the file is there and has our tables."""
    return not is_blank(scope, path) and version(scope, path) > 0


def copy(scope: Scope, old_path: str, new_path: str) -> None:
    """Carry the record over, in place of any that is there. Other programs' tables stay."""
    if is_blank(scope, new_path):
        with (
            open_session(scope, old_path, any_version=True) as old,
            open_session(scope, new_path, any_version=True) as new,
        ):
            _connection(old).backup(_connection(new))
        return
    create_or_migrate(scope, new_path)
    with open_session(scope, new_path) as db:
        db.sql.write("ATTACH ? AS old", [scope.at(old_path)])
        with db.transaction(to_write=False):  # which would lock the old one too
            for table in _our_tables(db, "old"):
                _replace_table(db, table)


def keep_copy(scope: Scope, path: str, copy_path: str) -> None:
    """Copy the whole database to a new file in its folder."""
    with open_session(scope, path, any_version=True) as db:
        os.close(os.open(scope.at(copy_path), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o660))
        try:
            db.sql.write("VACUUM INTO ?", [scope.at(copy_path)])
        except BaseException:
            os.unlink(scope.at(copy_path))
            raise


def last_run_start(scope: Scope, path: str) -> str | None:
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


def same_record(scope: Scope, path: str, other_path: str) -> bool:
    """Whether both hold the very same rows in our tables."""
    with (
        open_session(scope, path, any_version=True) as db,
        open_session(scope, other_path, any_version=True) as other,
    ):
        tables = _our_tables(db, "main")
        return tables == _our_tables(other, "main") and all(
            row == other_row
            for query in (f"SELECT * FROM {_identifier(table)}" for table in tables)
            for row, other_row in zip_longest(db.sql.stream(query), other.sql.stream(query))
        )


def is_current(scope: Scope, path: str) -> bool:
    return version(scope, path) == VERSION


@contextmanager
def frozen(scope: Scope, path: str) -> Iterator[set[str]]:
    """Let nobody write the database for a block. Gives the sources that are running."""
    with closing(Database(scope, path, any_version=True)) as database, ExitStack() as held:
        with database.use() as db:
            held.enter_context(db.transaction())
            running = db.coordinator.running_sources(only_here=False)
        yield running


def check_integrity(scope: Scope, path: str) -> None:
    with open_session(scope, path) as db:
        if not db.coordinator.host and (verdict := db.sql.value("PRAGMA quick_check(1)")) != "ok":
            raise damaged(scope.at(path), " ".join(verdict.split()))


def _our_tables(db: Session, database: Literal["main", "old"]) -> list[str]:
    query = f"""SELECT name FROM {database}.sqlite_master
                WHERE type = 'table' AND name GLOB 'ingestion_*' ORDER BY name"""
    return [name for (name,) in db.sql.query(query)]


def _replace_table(db: Session, table: str) -> None:
    """Take it from the database `old`. Its triggers come after its rows, so that none fires."""
    query = """SELECT sql FROM old.sqlite_master WHERE tbl_name = ? AND sql IS NOT NULL
               ORDER BY type != 'table'"""
    create, *indexes_and_triggers = [sql for (sql,) in db.sql.query(query, [table])]
    name = _identifier(table)
    db.sql.write(f"DROP TABLE IF EXISTS main.{name}")
    db.sql.write(create)
    db.sql.write(f"INSERT INTO main.{name} SELECT * FROM old.{name}")
    for statement in indexes_and_triggers:
        db.sql.write(statement)


def _connection(db: Session) -> Any:
    assert isinstance(db.sql, sqlite.SqliteConnection)
    return db.sql.connection


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _checked_version(db: Session, path: str) -> int:
    """Refuse a file that a migration could only harm."""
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
