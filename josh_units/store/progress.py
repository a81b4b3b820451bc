"""The state that a class carries from run to run, as JSON text."""

from sqlite3 import Connection


def read_state(db: Connection, name: str) -> str:
    row = db.execute("SELECT state FROM ingestion_state WHERE source = ?", [name]).fetchone()
    return str(row[0]) if row else "{}"


def write_state(db: Connection, name: str, state: str) -> None:
    db.execute("INSERT OR REPLACE INTO ingestion_state VALUES (?, ?)", [name, state])
