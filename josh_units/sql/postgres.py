"""`PostgresConnection`: the store's SQL on PostgreSQL. Only a host in a cluster imports this.

It uses nothing that lasts for a session, so that PgBouncer may give each transaction another one.
"""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import count, islice
from pathlib import Path
from typing import Any

import psycopg

from josh_units.errors import DatabaseUnreachable, DatabaseUnusable
from josh_units.host import clock
from josh_units.sql.connection import (
    VERSION,
    Connection,
    Query,
    Rows,
    Values,
    marks,
    on_conflict,
    scripts_of,
    with_asked,
)
from josh_units.sql.postgres_client import Client, addresses_of, read_options, split_hosts

TIME_FOR_A_CALL = 10  # seconds for a connection or a statement, beyond the wait for the write lock
PLACEHOLDER = re.compile(r"\?([0-9]*)|(?<![:\w]):([a-z_]+)")  # `?`, `?1` or `:name`

_OLDEST_SERVER = 13
_FIRST_VERSION = 3  # of the schema on PostgreSQL
_LOCK_KEY = int.from_bytes(b"josh-uni")  # of the one advisory lock
_IDLE_TIMEOUT = 15  # a host that freezes in a transaction holds up the others for so long
_RESTART_TIMEOUT = 5  # how long whoever is not watching a job waits for a server that is restarting
_ROWS_AT_ONCE = 2000

_BEGIN_TO_READ = Query("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
_BEGIN_TO_WRITE = Query("BEGIN ISOLATION LEVEL READ COMMITTED")
_TAKE_LOCK = Query(f"SELECT pg_advisory_xact_lock({_LOCK_KEY})")
# For one transaction, these replace the settings of the server and the role. A claim or a renewal
# that the server has confirmed must outlast its crash. Before 17 there is no transaction_timeout.
# Compiling a query about many sources would take a hundred times as long as running it.
_SETTINGS = """
    SELECT set_config('statement_timeout', ?, true), set_config('lock_timeout', ?, true),
        set_config('idle_in_transaction_session_timeout', ?, true), set_config('jit', 'off', true),
        CASE WHEN current_setting('transaction_timeout', true) != '0'
            THEN set_config('transaction_timeout', '0', true) END,
        CASE WHEN current_setting('synchronous_commit') = 'off'
            THEN set_config('synchronous_commit', 'on', true) END"""
# The first pattern that matches gives the hint. An error of pg_hba.conf names the encryption too.
_REFUSALS = {
    "password|SASL|authentication": "Check the user and the password in {}.",
    "pg_hba": "Let this host connect, in the server's pg_hba.conf.",
    "certificate|SSL|encryption": "Check sslmode and sslrootcert in {}, and the certificate.",
    "does not exist|no such": "Create it, or check the name in {}.",
    "permission denied": "Make the user in {} the owner of the database.",
    "read-only": "Name the primary server in {}, or turn off its default_transaction_read_only.",
}
_HINTS = _REFUSALS | {
    "too many c|connection slots": "Raise its max_connections, or use PgBouncer.",
    "(lock|statement) timeout": "Look in pg_stat_activity for a session that holds a lock.",
}


class PostgresConnection(Connection):
    """A connection to the database whose URL is in the file."""

    def __init__(self, url_file: str, lock_timeout: float) -> None:
        super().__init__()
        self._lock_timeout, self._cursor_numbers = lock_timeout, count()
        self._options = read_options(url_file)
        self._client = self._connect()
        self._pending: list[Query] = []  # to be sent before the next query

    def query_all(self, *queries: Query) -> list[Rows]:
        if not self.is_in_transaction:  # so the message is a transaction of its own
            self._reconnect_if_broken()
            self._pending = [self._settings(to_write=False)]
        return self._send_with_pending(*queries)[-len(queries) :]

    def write(self, sql: str, values: Values = ()) -> None:
        if self.is_in_transaction:
            self._pending.append(Query(sql, values))
        else:
            self.query(sql, values)

    def stream(self, sql: str, values: Values = ()) -> Iterator[Any]:
        if not self.is_in_transaction:
            yield from self.query(sql, values)
            return
        cursor = f"rows_{next(self._cursor_numbers)}"
        self.write(f"DECLARE {cursor} NO SCROLL CURSOR FOR {sql}", values)
        while rows := self.query(f"FETCH {_ROWS_AT_ONCE} FROM {cursor}"):
            yield from rows

    def columns(self, table: str) -> list[str]:
        query = """SELECT attname::text FROM pg_attribute
                   WHERE attrelid = to_regclass(?) AND attnum > 0 AND NOT attisdropped"""
        return [name for (name,) in self.query(query, [table])]

    def upsert(self, table: str, key: str, *rows: Mapping[str, object]) -> None:
        if rows:
            tuples = ", ".join([f"({marks(rows[0])})"] * len(rows))
            insert = f"INSERT INTO {table} ({', '.join(rows[0])}) VALUES {tuples}"
            values = [row[column] for row in rows for column in rows[0]]
            self.write(f"{insert} {on_conflict(key, rows[0])}", values)

    def newest_rows(
        self, table: str, columns: str, bounds: Mapping[str, int], condition: str, limit: int
    ) -> Query:
        rows = f"""SELECT {columns} FROM {table} WHERE source = asked.name AND {condition}
                   ORDER BY id DESC LIMIT {limit:d}"""
        return with_asked(bounds, f"SELECT newest.* FROM asked, LATERAL ({rows}) AS newest")

    def insert_all(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        names, remaining = ", ".join(columns), iter(rows)
        records = f"json_populate_recordset(NULL::{table}, ?)"
        while batch := list(islice(remaining, _ROWS_AT_ONCE)):
            objects = [dict(zip(columns, map(_storable, row), strict=True)) for row in batch]
            text = json.dumps(objects, ensure_ascii=False)
            self.query(f"INSERT INTO {table} ({names}) SELECT {names} FROM {records}", [text])
        if "id" in columns:
            sequence = f"pg_get_serial_sequence('{table}', 'id')"
            highest = f"greatest(max(id), pg_sequence_last_value({sequence}), 1)"
            self.write(f"SELECT setval({sequence}, {highest}) FROM {table}")
            self.write(f"ANALYZE {table}")

    def set_lock_timeout(self, seconds: float) -> None:
        self._lock_timeout = seconds

    def stored_version(self) -> int:
        if not self.value("SELECT to_regclass('ingestion_schema')"):
            return 0
        return int(self.value("SELECT coalesce(max(version), 0) FROM ingestion_schema"))

    def migrate(self) -> None:
        with self.transaction():
            if (found := self.stored_version()) >= VERSION:
                return
            if not found:
                self._require_supported_server()
                self.write(_script("postgres.sql") + _script("cluster.sql"))
            for number in range((found or _FIRST_VERSION) + 1, VERSION + 1):
                self.write("".join(map(_script, scripts_of(number, "postgres-"))))
            # In place, since dropping a view would fail on a user's own view of it.
            views = re.sub("DROP VIEW .*", "", _script("views.sql"))
            self.write(views.replace("CREATE VIEW", "CREATE OR REPLACE VIEW"))
            query = "INSERT INTO ingestion_schema VALUES (?, strftime('', julianday()))"
            self.write(query, [VERSION])

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def _transaction(self, to_write: bool) -> Iterator[None]:
        self._reconnect_if_broken()
        settings = self._settings(to_write)
        self._pending = (
            [_BEGIN_TO_WRITE, settings, _TAKE_LOCK] if to_write else [_BEGIN_TO_READ, settings]
        )
        try:
            yield
            self._send_with_pending(Query("COMMIT"))
        except BaseException:
            self._pending = []
            with suppress(psycopg.Error):  # which would only hide why it is needed
                self._send([Query("ROLLBACK")])
            raise

    def _settings(self, to_write: bool) -> Query:
        """Build the query that has the server end each wait before we would give up on it.

        A backend whose client has left goes on waiting, and keeps one of the server's connections.
        """
        statement = self._lock_timeout + 0.8 * TIME_FOR_A_CALL
        lock, idle = (max(self._lock_timeout, 0.001), _IDLE_TIMEOUT) if to_write else (0, 0)
        return Query(_SETTINGS, [f"{seconds * 1000:.0f}ms" for seconds in (statement, lock, idle)])

    def _send_with_pending(self, *queries: Query) -> list[Rows]:
        pending, self._pending = self._pending, []
        return self._send([*pending, *queries])

    def _send(self, queries: list[Query]) -> list[Rows]:
        """Send the statements as one message, and return the rows of each."""
        message = ";\n".join(self._with_literals(*query) for query in queries)
        return self._client.execute(message, self._lock_timeout + TIME_FOR_A_CALL)

    def _with_literals(self, sql: str, values: Values) -> str:
        """Put the values into the text, since a message of several statements takes none apart."""
        numbers = count(1)

        def literal(mark: re.Match[str]) -> str:
            if isinstance(values, Mapping):
                return self._client.literal(_storable(values[mark[2]]))
            return self._client.literal(_storable(values[int(mark[1] or next(numbers)) - 1]))

        return PLACEHOLDER.sub(literal, sql) if values else sql

    def _connect(self) -> Client:
        """Connect. A caller that can wait tries for some seconds, unless the server refuses it."""
        can_wait = self._lock_timeout >= TIME_FOR_A_CALL
        limit = clock.monotonic() + (_RESTART_TIMEOUT if can_wait else 0)
        while True:
            try:
                return Client(self._options, TIME_FOR_A_CALL)
            except psycopg.OperationalError as error:
                if clock.monotonic() >= limit or re.search("|".join(_REFUSALS), str(error)):
                    raise
            clock.sleep(0.5)

    def _reconnect_if_broken(self) -> None:
        """Replace a connection that the server has ended, as after its idle_session_timeout."""
        if self._client.is_broken:
            self._client.close()
            self._client = self._connect()

    def _require_supported_server(self) -> None:
        if (version := self._client.server_version) < _OLDEST_SERVER:
            hint = f"Use PostgreSQL {_OLDEST_SERVER} or later."
            raise DatabaseUnusable(f"the cluster's server is PostgreSQL {version}", hint)
        if (encoding := self.value("SHOW server_encoding")) != "UTF8":
            hint = "Make one with `createdb --encoding UTF8 --template template0`."
            raise DatabaseUnusable(f"the cluster's database has the encoding {encoding}", hint)


def server_addresses(url_file: str) -> list[list[str]]:
    """Look up the IP addresses of each host in the URL. A Unix socket has only the address ""."""
    with errors_in_words(url_file):
        return [addresses_of(host) for host in split_hosts(read_options(url_file))]


@contextmanager
def errors_in_words(url_file: str) -> Iterator[None]:
    """Turn psycopg's errors in a block into ours, with a hint."""
    try:
        yield
    except psycopg.Error as error:
        cause = " ".join(str(error).split()).rstrip(".")
        hints = (hint for words, hint in _HINTS.items() if re.search(words, cause))
        hint = next(hints, "Check the server, and the URL in {}.").format(url_file)
        is_transient = isinstance(error, psycopg.OperationalError)
        kind = DatabaseUnreachable if is_transient else DatabaseUnusable
        raise kind(f"the cluster's database cannot be used ({cause})", hint) from None


def _script(name: str) -> str:
    return Path(__file__).with_name("migrations").joinpath(name).read_text("utf-8")


def _storable(value: object) -> object:
    """Convert what SQLite can hold and PostgreSQL's columns cannot: a NUL, a blob or a flag."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        return value.replace("\0", "\ufffd")
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)  # JSON has no such number
    return int(value) if isinstance(value, bool) else value
