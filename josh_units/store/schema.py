"""Making and migrating the schema. Only `install` does it: runners that tried would race."""

import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import sqlite_utils

from josh_units.store import connection
from josh_units.store.connection import (
    DatabaseUnusable,
    open_database,
    owner_of_database,
    stored_version,
    too_new,
    transaction,
)
from josh_units.system.layout import Layout

MIGRATIONS = Path(__file__).with_name("migrations")


def version(layout: Layout, path: str) -> int:
    """0 for a file without our tables. One that `migrate` could only harm is refused."""
    with open_database(layout, path, any_version=True) as db, owner_of_database(layout):
        return _our_version(db, layout.at(path))


def migrate(layout: Layout, path: str) -> None:
    """Bring the file, which may be empty, to this release's schema, in one transaction."""
    versions = range(1, connection.SCHEMA_VERSION + 1)
    scripts = {number: (MIGRATIONS / f"{number}.sql").read_text() for number in versions}
    with open_database(layout, path, any_version=True) as db, owner_of_database(layout):
        found = _our_version(db, layout.at(path))
        db.execute("PRAGMA journal_mode = WAL")
        tables = sqlite_utils.Database(db)
        with transaction(db):
            if found == 0:
                columns = {"version": int, "applied_at": str}
                db.execute(tables.create_table_sql("ingestion_schema", columns, pk="version"))
            for number in versions[found:]:
                for statement in _statements(scripts[number]):
                    db.execute(statement)
                db.execute(
                    "INSERT INTO ingestion_schema VALUES (?, strftime('%Y-%m-%dT%H:%M:%fZ'))",
                    [number],
                )


def copy(layout: Layout, old_path: str, new_path: str) -> None:
    """Carry history and modes over to an empty file."""
    if os.path.exists(layout.at(old_path)) and not os.path.getsize(layout.at(new_path)):
        with (
            open_database(layout, old_path, any_version=True) as old,
            open_database(layout, new_path, any_version=True) as new,
            owner_of_database(layout),
        ):
            old.backup(new)


def check_integrity(layout: Layout, path: str) -> None:
    with open_database(layout, path) as db:
        if (verdict := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise connection.damaged(layout.at(path), " ".join(verdict.split()))


def _our_version(db: sqlite3.Connection, path: str) -> int:
    version = stored_version(db)
    if version > connection.SCHEMA_VERSION:
        raise too_new(path, version)
    tables = sqlite_utils.Database(db)
    names = [*tables.table_names(), *tables.view_names()]
    foreign = [name for name in names if name.lower().startswith("ingestion_")]
    if foreign and version == 0:
        raise DatabaseUnusable(
            f"{path} has a table {foreign[0]} that josh-units did not make",
            "Point [paths] database at a file of its own.",
        )
    return version


def _statements(script: str) -> Iterator[str]:
    """One at a time, because `executescript` would commit."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
