"""Opening the records: never creating them, never as root, and migrating them if they are older."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple, cast

from josh_units.cluster.coordinator import Coordinator, SingleHost
from josh_units.errors import BadInput, DatabaseUnreachable, DatabaseUnusable
from josh_units.host import settings
from josh_units.host.manager import Service
from josh_units.host.scope import Scope
from josh_units.sql import sqlite
from josh_units.sql.connection import LOCK_TIMEOUT, VERSION, Connection
from josh_units.store.state import SourceState, read_states

if TYPE_CHECKING:
    from josh_units.cluster.member import ClusterMember


class Place(NamedTuple):
    """Where an entry stands in the line for a pool. The lower one goes first."""

    held_at: float
    id: int


class Session:
    """An open database, with what the present operation has read and what it has yet to do."""

    def __init__(self, scope: Scope, path: str, coordinator: Coordinator) -> None:
        self.scope, self.path = scope, path  # the file, or the locator of a cluster
        self.coordinator, self.sql = coordinator, coordinator.sql
        self.touched: set[str] = set()  # the sources whose stored verdict is out of date
        self.to_wake: set[Service] = set()  # once the operation has been committed
        self.clear_cache()

    def clear_cache(self) -> None:
        """Forget all that has been read, so that it is read again."""
        self._states: dict[str, SourceState] = {}
        self.lines: dict[str, dict[tuple[str, str], Place]] | None = None  # by pool, then entry
        self.running_in_pools: dict[str, int] | None = None
        self.has_new_data: dict[str, bool] = {}  # by follower
        self.followers: dict[str, list[str]] = {}
        self.coordinator.clear_cache()

    def load(self, names: Collection[str]) -> None:
        """Read these sources' states in one round trip, so that `state` needs none."""
        if missing := [name for name in dict.fromkeys(names) if name not in self._states]:
            self._states |= read_states(self.sql, missing)

    def state(self, name: str) -> SourceState:
        """Return the source's state, which is read unless it has been."""
        self.load([name])
        return self._states[name]

    def cached_state(self, name: str) -> SourceState:
        """Return the state for a writer to change. If none has been read, that has no effect."""
        return self._states.get(name) or SourceState()

    def forget(self, names: Collection[str]) -> None:
        """Have these sources read again, after a write whose effect only the database knows."""
        self._states = {name: one for name, one in self._states.items() if name not in names}
        self.lines = self.running_in_pools = None
        self.followers = {}

    @contextmanager
    def transaction(self, *, to_write: bool = True) -> Iterator[None]:
        """Run a block as `Connection.transaction` does, trusting nothing that was read before."""
        if not self.sql.is_in_transaction:
            self.clear_cache()
        with self.sql.transaction(to_write=to_write):
            yield

    @property
    def cluster(self) -> "ClusterMember":
        """The coordinator, for what only a cluster can do. Raises BadInput on a single host."""
        if isinstance(self.coordinator, SingleHost):
            hint = "Set [cluster] database_url_file, and run `josh-units install`."
            raise BadInput("this host is in no cluster", hint)
        return cast("ClusterMember", self.coordinator)


class Database:
    """A database that is opened at its first use, and stays open until it is closed.

    This is where one host or a cluster is chosen. With `any_version`, the schema is neither
    checked nor migrated.
    """

    def __init__(self, scope: Scope, path: str | None = None, *, any_version: bool = False) -> None:
        self.scope, self.any_version = scope, any_version
        self.path = path or settings.read_host(scope).records
        self.locator = settings.cluster_of(self.path)
        self._session: Session | None = None

    @contextmanager
    def use(self, lock_timeout: float = LOCK_TIMEOUT) -> Iterator[Session]:
        """Give the session for one operation, which waits that long for the write lock."""
        try:
            with self._as_database_account(), self._explaining_errors():
                db = self._session = self._session or self._open(lock_timeout)
                db.sql.set_lock_timeout(lock_timeout)
                db.clear_cache()
                db.touched, db.to_wake = set(), set()
                yield db
        except DatabaseUnreachable:
            self.close()  # so that the next use connects anew
            raise

    def close(self) -> None:
        """Close the connection, if there is one. A further use opens another."""
        if self._session:
            with self._as_database_account():
                self._session.sql.close()
            self._session = None

    def _as_database_account(self) -> AbstractContextManager[None]:
        """Operators can write SQLite's folder and rewrite its triggers, so root must not use it."""
        return nullcontext() if self.locator else self.scope.as_database_account()

    def _explaining_errors(self) -> AbstractContextManager[None]:
        if self.locator:
            errors: AbstractContextManager[None] = _postgres().errors_in_words(
                self.locator.url_file
            )
            return errors
        return sqlite.errors_in_words(self.scope.at(self.path))

    def _open(self, lock_timeout: float) -> Session:
        sql = self._connect(lock_timeout)
        try:
            db = Session(self.scope, self.path, self._coordinator(sql))
            if not self.any_version and db.coordinator.schema_version() < VERSION:
                _migrate(db)
        except BaseException:
            sql.close()
            raise
        return db

    def _connect(self, lock_timeout: float) -> Connection:
        if self.locator:
            sql: Connection = _postgres().PostgresConnection(self.locator.url_file, lock_timeout)
            return sql
        file = self.scope.at(self.path)
        return sqlite.SqliteConnection(sqlite.connect(file, any_version=self.any_version))

    def _coordinator(self, sql: Connection) -> Coordinator:
        if not self.locator:
            return SingleHost(self.scope, sql)
        from josh_units.cluster.member import ClusterMember  # here, since most hosts are in none

        return ClusterMember(self.scope, sql, self.locator.host)


@contextmanager
def open_session(
    scope: Scope, path: str | None = None, *, any_version: bool = False
) -> Iterator[Session]:
    """Open the records for one block: those in use, unless `path` names others."""
    with closing(Database(scope, path, any_version=any_version)) as database, database.use() as db:
        yield db


def server_addresses(url_file: str) -> list[list[str]]:
    """Look up the IP addresses of each of a cluster's servers. A Unix socket's address is ""."""
    addresses: list[list[str]] = _postgres().server_addresses(url_file)
    return addresses


def _migrate(db: Session) -> None:
    from josh_units.store.writing import writing  # here, since that module builds on this one

    db.sql.migrate()
    with writing(db):
        pass  # which fills in what follows from the settings


def _postgres() -> ModuleType:
    try:
        from josh_units.sql import postgres
    except ImportError:
        raise DatabaseUnusable(
            "a cluster needs psycopg 3 and libpq",
            "Install the package python3-psycopg, or with pip the extra `postgres` and libpq5.",
        ) from None
    return postgres
