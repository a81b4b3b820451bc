"""`Connection`: what the store asks of a database engine. All other SQL suits both engines.

A server may be far away, so the interface counts round trips. A write whose result nobody needs
travels with the next query or with the commit, and `query_all` sends several queries at once.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

from josh_units.errors import DatabaseUnusable

VERSION = 4  # of the schema
LOCK_TIMEOUT = 60  # how long a write waits for another, unless it says otherwise
_WITH_COMMON_SCRIPT = (4,)  # the versions of which a part suits both engines

Values = Sequence[Any] | Mapping[str, Any]
Rows = list[Any]


class Query(NamedTuple):
    sql: str
    values: Values = ()


class Connection(ABC):
    def __init__(self) -> None:
        self.is_in_transaction = False

    @abstractmethod
    def query_all(self, *queries: Query) -> list[Rows]:
        """Run the queries in one round trip, and return the rows of each."""

    @abstractmethod
    def write(self, sql: str, values: Values = ()) -> None:
        """Run a statement that returns nothing. In a transaction, an error may come later."""

    @abstractmethod
    def stream(self, sql: str, values: Values = ()) -> Iterator[Any]:
        """Yield the rows of a query. Within a transaction they are read as they are asked for."""

    @abstractmethod
    def columns(self, table: str) -> list[str]:
        """List the columns of a table."""

    @abstractmethod
    def insert_all(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        """Add any number of rows. New rows then get higher ids than these."""

    @abstractmethod
    def upsert(self, table: str, key: str, *rows: Mapping[str, object]) -> None:
        """Add each row, or update the one that has its key. All must have the same columns."""

    @abstractmethod
    def newest_rows(
        self, table: str, columns: str, bounds: Mapping[str, int], condition: str, limit: int
    ) -> Query:
        """Build a query for the last rows by id of each source in `bounds`, in no order.

        The condition may use that source's number as `asked.bound`.
        """

    @abstractmethod
    def set_lock_timeout(self, seconds: float) -> None:
        """Set how long each later write waits for another."""

    @abstractmethod
    def stored_version(self) -> int:
        """Return the version of the schema, or 0 if the database has none of our tables."""

    @abstractmethod
    def migrate(self) -> None:
        """Bring the database, which may be empty, to this release's schema in one transaction."""

    @abstractmethod
    def close(self) -> None:
        """Close the connection, which rolls back any open transaction."""

    @abstractmethod
    def _transaction(self, to_write: bool) -> AbstractContextManager[None]: ...

    @contextmanager
    def transaction(self, *, to_write: bool = True) -> Iterator[None]:
        """Run a block as the only writer or, to read, on one snapshot of the database.

        Within another transaction, the block is a part of that one.
        """
        if self.is_in_transaction:
            yield
            return
        with self._transaction(to_write):
            self.is_in_transaction = True
            try:
                yield
            finally:
                self.is_in_transaction = False

    def query(self, sql: str, values: Values = ()) -> Rows:
        """Run one query, and return its rows."""
        return self.query_all(Query(sql, values))[0]

    def value(self, sql: str, *values: object) -> Any:
        """Return the first column of the first row, or None if there is no row."""
        rows = self.query(sql, values)
        return rows[0][0] if rows else None


def marks(values: Collection[object]) -> str:
    """Return a `?` for each value, to stand within `IN (...)`."""
    return ", ".join("?" * len(values))


def with_asked(bounds: Mapping[str, int], sql: str) -> Query:
    """Build a query that can read the table `asked`, which has a `name` and its `bound`."""
    rows = ", ".join(f"(?, {bound:d})" for bound in bounds.values())
    return Query(f"WITH asked (name, bound) AS (VALUES {rows}) {sql}", list(bounds))


def on_conflict(key: str, columns: Iterable[str]) -> str:
    """Return the end of an `INSERT` that sets these columns of the row that has its key."""
    changes = ", ".join(f"{column} = excluded.{column}" for column in columns)
    return f"ON CONFLICT ({key}) DO UPDATE SET {changes}"


def scripts_of(version: int, prefix: str = "") -> list[str]:
    """Name the migrations that lead to a version: the engine's own, and then the common one."""
    common = [f"both-{version}.sql"] if version in _WITH_COMMON_SCRIPT else []
    return [f"{prefix}{version}.sql", *common]


def require_not_newer(version: int, name: str) -> None:
    """Refuse a database that a newer release has migrated."""
    if version > VERSION:
        raise DatabaseUnusable(
            f"the database {name} has schema version {version}, from a newer josh-units; "
            f"this one knows up to {VERSION}",
            "Install the newer version.",
        )
