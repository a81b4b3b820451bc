"""What `install` and `doctor` do with the database as a whole: make, copy and check it."""

import os
from sqlite3 import Connection

import sqlite_utils

from josh_units.store import schema
from josh_units.store.connection import open_database
from josh_units.store.failures import DatabaseUnusable, damaged
from josh_units.system.layout import Layout


def version(layout: Layout, path: str) -> int:
    """The file's schema version, or 0 if it has none of our tables. It migrates nothing."""
    with open_database(layout, path, any_version=True) as db:
        return _checked_version(db, layout.at(path))


def create_or_migrate(layout: Layout, path: str) -> None:
    """Give the file, which may be empty, this release's schema."""
    with open_database(layout, path, any_version=True) as db:
        _checked_version(db, layout.at(path))
        db.execute("PRAGMA journal_mode = WAL")
        schema.migrate(db)


def copy(layout: Layout, old_path: str, new_path: str) -> None:
    """Carry history and modes over to an empty file."""
    if os.path.exists(layout.at(old_path)) and not os.path.getsize(layout.at(new_path)):
        with (
            open_database(layout, old_path, any_version=True) as old,
            open_database(layout, new_path, any_version=True) as new,
        ):
            old.backup(new)


def check_integrity(layout: Layout, path: str) -> None:
    with open_database(layout, path) as db:
        if (verdict := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise damaged(layout.at(path), " ".join(verdict.split()))


def _checked_version(db: Connection, path: str) -> int:
    """Refuse a file that a migration could only harm."""
    if found := schema.stored_version(db):
        schema.require_known(found, path)
        return found
    tables = sqlite_utils.Database(db)
    for name in (*tables.table_names(), *tables.view_names()):
        if name.lower().startswith("ingestion_"):
            raise DatabaseUnusable(
                f"{path} has a table {name} that josh-units did not make",
                "Point [paths] database at a file of its own.",
            )
    return 0
