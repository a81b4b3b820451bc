"""Giving all that the database knows of one source to another name."""

from sqlite3 import Connection

# Every table that holds a source's name, with the column. A test keeps the list whole.
NAME_COLUMNS = (
    ("ingestion_sources", "name"),
    ("ingestion_kept_pauses", "name"),
    ("ingestion_runs", "source"),
    ("ingestion_skips", "source"),
    ("ingestion_state", "source"),
    ("ingestion_failed_items", "source"),
    ("ingestion_queue", "source"),
    ("ingestion_ranges", "source"),
    ("ingestion_extensions", "source"),
    ("ingestion_links", "source"),
    ("ingestion_links", "upstream"),
)


def has_history(db: Connection, name: str) -> bool:
    """Whether it has run or carries state. It reads every version of the schema."""
    query = """SELECT 1 FROM ingestion_runs WHERE source = ?1
               UNION ALL SELECT 1 FROM ingestion_state WHERE source = ?1 LIMIT 1"""
    return bool(db.execute(query, [name]).fetchall())


def is_renamed(db: Connection, old: str, new: str) -> bool:
    query = "SELECT 1 FROM ingestion_sources WHERE name = ? AND renamed_from = ?"
    return bool(db.execute(query, [new, old]).fetchall())


def rename(db: Connection, old: str, new: str) -> None:
    """Do so inside a transaction. Done a second time, it keeps what it had carried over."""
    conflict = "IGNORE" if is_renamed(db, old, new) else "REPLACE"
    # The row is made anew, with the pause that the old name had when it was removed.
    db.execute(
        """DELETE FROM ingestion_sources WHERE name = ? AND ? = 'REPLACE'
           AND EXISTS (SELECT 1 FROM ingestion_kept_pauses WHERE name = ?)""",
        [new, conflict, old],
    )
    for table, column in NAME_COLUMNS:
        db.execute(f"UPDATE OR {conflict} {table} SET {column} = ? WHERE {column} = ?", [new, old])


def mark_renamed(db: Connection, old: str, new: str) -> None:
    """Note that the new name's history is the old one's, for an install that must start again."""
    db.execute("UPDATE ingestion_sources SET renamed_from = ? WHERE name = ?", [old, new])
