"""The one routine that copies records between databases, whatever their engines.

A backup, a restore, a move, and joining and leaving a cluster all use it.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from josh_units.sql.connection import marks
from josh_units.store.session import Session
from josh_units.store.sources import NAME_COLUMNS

# Each table of the records, with the column that names a row's source.
TABLES = {table: column for table, column in NAME_COLUMNS if column != "upstream"}
# What only a cluster has, but for its id, which a copy must not pass on to another.
CLUSTER_TABLES = ("ingestion_hosts", "ingestion_settings", "ingestion_members", "ingestion_told")

_HISTORY = ("ingestion_runs", "ingestion_skips", "ingestion_state", "ingestion_failed_items")
# The columns that only give the order of the rows. A copy numbers them anew.
_ORDERS = {"ingestion_failed_items": "rowid", "ingestion_queue": "id"}
# The columns that hold an id, with the table that gives it out.
_IDS = {
    ("ingestion_runs", "id"): "ingestion_runs",
    ("ingestion_runs", "rerun_of"): "ingestion_runs",
    ("ingestion_skips", "id"): "ingestion_skips",
    ("ingestion_failed_items", "run_id"): "ingestion_runs",
    ("ingestion_files", "run_id"): "ingestion_runs",
    ("ingestion_notices", "run_id"): "ingestion_runs",
    ("ingestion_queue", "retry_of"): "ingestion_runs",
    ("ingestion_ranges", "run_id"): "ingestion_runs",
}

Row = dict[str, Any]


def source_names(db: Session) -> set[str]:
    """Return the name of every source of which anything is on record."""
    query = " UNION ".join(f"SELECT {column} FROM {table}" for table, column in TABLES.items())
    return {name for (name,) in db.sql.query(query)}


def erase(db: Session, names: Collection[str] | None = None) -> None:
    """Delete the records of these sources, or of all."""
    for table, column in TABLES.items():
        if names is None:
            db.sql.write(f"DELETE FROM {table}")
        elif names:
            db.sql.write(f"DELETE FROM {table} WHERE {column} IN ({marks(names)})", [*names])
    db.clear_cache()


def replace(old: Session, new: Session, but_for: Collection[str] = ()) -> None:
    """Replace the records of `new` with those of `old`, less those of the sources `but_for`."""
    erase(new)
    _copy(old, new, TABLES, lambda table, row: None if row[TABLES[table]] in but_for else row)


def copy_cluster(old: Session, new: Session) -> None:
    """Fill the empty tables of a cluster in `new` from those in `old`."""
    _copy(old, new, CLUSTER_TABLES, lambda _, row: row)


def append(
    old: Session, new: Session, aliases: Mapping[str, str], is_new: Callable[[str, Row], bool]
) -> int:
    """Add the records of `old` to those of `new`, and return by how much the runs' ids have grown.

    A row is added only if it `is_new` to its table. Of a source that has an alias only the history
    is added, under that name.
    """
    offsets = {
        table: new.sql.value(f"SELECT coalesce(max(id), 0) FROM {table}")
        for table in set(_IDS.values())
    }

    def renumber(table: str, row: Row) -> Row | None:
        name = row[TABLES[table]]
        if (name in aliases and table not in _HISTORY) or not is_new(table, row):
            return None
        for (holder, column), owner in _IDS.items():
            if holder == table and row.get(column):
                row[column] += offsets[owner]
        return row | {TABLES[table]: aliases.get(name, name)}

    _copy(old, new, TABLES, renumber)
    return int(offsets["ingestion_runs"])


def read_rows(db: Session, table: str, columns: Sequence[str] | None = None) -> Iterator[Row]:
    """Yield a table's rows as a copy takes them, with these columns or with all."""
    columns = columns or _copied_columns(db, table)
    order = f" ORDER BY {_ORDERS[table]}" if table in _ORDERS else ""
    for values in db.sql.stream(f"SELECT {', '.join(columns)} FROM {table}{order}"):
        yield dict(zip(columns, values, strict=True))


def _copy(
    old: Session, new: Session, tables: Collection[str], change: Callable[[str, Row], Row | None]
) -> None:
    """Add the rows of these tables as `change` returns them, in the columns that both have."""

    def changed_rows(table: str, columns: list[str]) -> Iterator[list[Any]]:
        for original in read_rows(old, table, columns):
            if row := change(table, original):
                # What comes from a host that was in no cluster is now this host's.
                if "host" in row and table != "ingestion_queue" and not row.get("asked"):
                    row["host"] = row["host"] or new.coordinator.host
                yield [row[column] for column in columns]

    for table in tables:
        wanted = _copied_columns(new, table)
        columns = [column for column in old.sql.columns(table) if column in wanted]
        new.sql.insert_all(table, columns, changed_rows(table, columns))
    new.clear_cache()


def _copied_columns(db: Session, table: str) -> list[str]:
    return [column for column in db.sql.columns(table) if column != _ORDERS.get(table)]
