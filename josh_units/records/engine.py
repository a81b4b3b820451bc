"""What the records ask of a database engine. All SQL but the engines' own suits both."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol

from josh_units.errors import JoshUnitsError
from josh_units.host.scope import Scope

VERSION = 4  # of the schema
PATIENCE = 60  # how long a write waits for another, unless it says otherwise
AFTER_A_LOSS = (
    "Restore it, or run `josh-units install --start-empty` "
    "to go on with no history, pauses or carried state."
)

Values = Sequence[Any] | Mapping[str, Any]


class DatabaseUnusable(JoshUnitsError):
    pass


class DatabaseDamaged(DatabaseUnusable):
    pass


class DatabaseMoved(DatabaseUnusable):
    pass


class DatabaseUnreachable(DatabaseUnusable):
    """A server that is not there for us now, and may be in a moment."""


class Cursor(Protocol):
    @property
    def rowcount(self) -> int: ...

    @property
    def description(self) -> Any: ...

    def fetchone(self) -> Any: ...

    def fetchall(self) -> list[Any]: ...

    def __iter__(self) -> Iterator[Any]: ...


class Records(ABC):
    """An open database. `path` is its file, or the locator of a cluster."""

    def __init__(self, scope: Scope, path: str, host: str | None = None) -> None:
        self.scope, self.path = scope, path
        self.host = host  # this host's name in its cluster, if it is in one
        self.touched: set[str] = set()  # the sources whose verdict this transaction outdates
        # The database's time when it was last asked, and the monotonic time of its reply.
        self.clock_reading = (0.0, 0.0)
        self.is_in_transaction = False

    @abstractmethod
    def execute(self, sql: str, values: Values = ()) -> Cursor: ...

    @abstractmethod
    def stream(self, sql: str, values: Values = ()) -> Iterator[Any]:
        """The rows of a query. Within a transaction they are read as they are asked for."""

    @abstractmethod
    def insert_all(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        """Add any number of rows. New rows then get higher ids than these."""

    @abstractmethod
    def set_patience(self, seconds: float) -> None: ...

    @abstractmethod
    def stored_version(self) -> int:
        """The version of its schema, or 0 if it has none of our tables."""

    @abstractmethod
    def migrate(self) -> None:
        """Bring the database, which may be empty, to this release's schema in one transaction."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _transaction(self, to_write: bool) -> AbstractContextManager[None]: ...

    @contextmanager
    def transaction(self, *, to_write: bool = True) -> Iterator[None]:
        """One that writes is the only writer, and one that reads sees a single moment.

        Within another, it is a part of that one.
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

    def execute_each(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        for row in rows:
            self.execute(sql, row)

    def value(self, sql: str, *values: object) -> Any:
        """The first column of the first row, or None if there is no row."""
        rows = self.execute(sql, values).fetchall()
        return rows[0][0] if rows else None

    def upsert(self, table: str, key: str, row: Mapping[str, object]) -> None:
        """Add the row, or set these columns of the one that has its key."""
        marks = ", ".join(f":{column}" for column in row)
        changes = ", ".join(f"{column} = excluded.{column}" for column in row)
        query = f"""INSERT INTO {table} ({", ".join(row)}) VALUES ({marks})
                    ON CONFLICT ({key}) DO UPDATE SET {changes}"""
        self.execute(query, row)


def require_not_newer(version: int, name: str) -> None:
    if version > VERSION:
        raise DatabaseUnusable(
            f"the database {name} has schema version {version}, from a newer josh-units; "
            f"this one knows up to {VERSION}",
            "Install the newer version.",
        )
