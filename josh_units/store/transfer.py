"""Copying the record from one database to another, whatever their engines."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from josh_units.sql.connection import marks
from josh_units.store.session import Session
from josh_units.store.sources import NAME_COLUMNS

# Each table of the record, with the column that names a row's source.
_TABLES = {table: column for table, column in NAME_COLUMNS if column != "upstream"}
_HISTORY = ("ingestion_runs", "ingestion_skips", "ingestion_state", "ingestion_failed_items")
_ORDERS = {"ingestion_failed_items": "rowid", "ingestion_queue": "id"}
# The columns that hold an id, with the table that gives it out.
_IDS = {
    ("ingestion_runs", "id"): "ingestion_runs",
    ("ingestion_skips", "id"): "ingestion_skips",
    ("ingestion_failed_items", "run_id"): "ingestion_runs",
    ("ingestion_notices", "run_id"): "ingestion_runs",
    ("ingestion_queue", "retry_of"): "ingestion_runs",
    ("ingestion_ranges", "run_id"): "ingestion_runs",
}

Row = dict[str, Any]


def names_in(db: Session) -> set[str]:
    """Every name of a source of which anything is on record."""
    queries = (f"SELECT DISTINCT {column} FROM {table}" for table, column in _TABLES.items())
    return {name for query in queries for (name,) in db.sql.query(query)}


def erase(db: Session, names: Collection[str] | None = None) -> None:
    """Delete the record of these sources, or of all."""
    for table, column in _TABLES.items():
        if names is None:
            db.sql.write(f"DELETE FROM {table}")
        elif names:
            db.sql.write(f"DELETE FROM {table} WHERE {column} IN ({marks(names)})", [*names])
    db.clear_cache()


def copy(old: Session, new: Session, but_for: Collection[str] = ()) -> None:
    """Copy the record into one that is empty."""
    _copy(old, new, lambda table, row: None if row[_TABLES[table]] in but_for else row)


def append(old: Session, new: Session, aliases: Mapping[str, str]) -> int:
    """Add the record to another, and give by how much the ids of its runs have grown.

    Of a source that has an alias only the history is added, under that name.
    """
    shifts = {
        one: new.sql.value(f"SELECT coalesce(max(id), 0) FROM {one}") for one in _IDS.values()
    }

    def changed(table: str, row: Row) -> Row | None:
        name = row[_TABLES[table]]
        if name in aliases and table not in _HISTORY:
            return None
        for (holder, column), giver in _IDS.items():
            if holder == table and row[column]:
                row[column] += shifts[giver]
        return row | {_TABLES[table]: aliases.get(name, name)}

    _copy(old, new, changed)
    return int(shifts["ingestion_runs"])


def _copy(old: Session, new: Session, change: Callable[[str, Row], Row | None]) -> None:
    for table in _TABLES:
        # Rows that only need their order are numbered anew.
        wanted = set(new.sql.columns(table)) - {_ORDERS.get(table)}
        columns = [one for one in old.sql.columns(table) if one in wanted]
        new.sql.insert_all(table, columns, _rows(old, new, table, columns, change))
    new.clear_cache()


def _rows(
    old: Session,
    new: Session,
    table: str,
    columns: Sequence[str],
    change: Callable[[str, Row], Row | None],
) -> Iterator[list[Any]]:
    order = f" ORDER BY {_ORDERS[table]}" if table in _ORDERS else ""
    for values in old.sql.stream(f"SELECT {', '.join(columns)} FROM {table}{order}"):
        if row := change(table, dict(zip(columns, values, strict=True))):
            # What comes from a host that was in no cluster is now this host's.
            if "host" in row and table != "ingestion_queue" and not row.get("asked"):
                row["host"] = row["host"] or new.coordinator.host
            yield [row[column] for column in columns]
