"""What is particular to PostgreSQL. Only a host in a cluster imports this.

It uses nothing that lasts for a session, so that PgBouncer may give each transaction another one.
"""

import os
import re
import socket
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from josh_units.errors import BadInput, DatabaseUnreachable, DatabaseUnusable, JoshUnitsError
from josh_units.host import clock
from josh_units.host.secret_files import read_database_url
from josh_units.sql.connection import (
    LOCK_TIMEOUT,
    VERSION,
    Connection,
    Query,
    Rows,
    Values,
    marks,
    on_conflict,
    with_asked,
)

TIME_FOR_A_CALL = 10

_OLDEST_SERVER = 13
_LOCK = int.from_bytes(b"josh-uni")  # the key of the one advisory lock
_LONGEST_IDLING = 15  # a host that freezes in a transaction holds up the others for so long
_TIME_FOR_BULK = 3600
_RESTART = 5  # how long whoever is not watching a job waits for a server that is restarting
_ROWS_AT_ONCE = 2000
_MARK = re.compile(r"\?([0-9]*)|(?<![:\w]):([a-z_]+)")

_BEGIN_TO_READ = Query("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
# A claim that the server has confirmed must outlast its crash, whatever its own setting is.
_BEGIN_TO_WRITE = Query(f"""
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '{_LONGEST_IDLING}s';
    SELECT set_config('synchronous_commit', 'on', true)
        WHERE current_setting('synchronous_commit') = 'off'""")
_TAKE_LOCK = Query(f"SELECT pg_advisory_xact_lock({_LOCK})")
_REFUSALS = {
    "password|SASL|authentication": "Check the user and the password in {}.",
    "certificate|SSL|encryption": "Check sslmode and sslrootcert in {}, and the certificate.",
    "pg_hba": "Let this host connect, in the server's pg_hba.conf.",
    "does not exist|no such": "Create it, or check the name in {}.",
    "permission denied": "Make the user in {} the owner of the database.",
    "read-only": "Name the primary server in {}, or add target_session_attrs=read-write.",
}
_HINTS = _REFUSALS | {"too many c|connection slots": "Raise its max_connections, or use PgBouncer."}


class PostgresConnection(Connection):
    def __init__(self, url_file: str, lock_timeout: float) -> None:
        super().__init__()
        self._lock_timeout, self._cursor_numbers = lock_timeout, count()
        self._connection = _connect(url_file, _RESTART if lock_timeout >= TIME_FOR_A_CALL else 0)
        self._pending: list[Query] = []  # to be sent before the next query

    def query_all(self, *queries: Query) -> list[Rows]:
        sent, self._pending = [*self._pending, *queries], []
        return self._send(sent)[-len(queries) :]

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
        statement = f"COPY {table} ({', '.join(columns)}) FROM STDIN"
        self.query("SELECT 1")  # which sends what is pending
        with self._cut_off_after(_TIME_FOR_BULK), self._connection.cursor().copy(statement) as copy:
            for row in rows:
                copy.write_row([_storable(value) for value in row])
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
        """Make the schema, or bring it up to date. Version 3 was the first on PostgreSQL."""
        with self.transaction():
            if (found := self.stored_version()) >= VERSION:
                return
            if not found:
                self._require_fit_server()
                self._run_script(_script("postgres.sql") + _script("cluster.sql"))
            self._run_script(_script("cluster_id.sql"))
            # In place, since dropping a view would fail on a user's own view of it.
            views = re.sub("DROP VIEW .*", "", _script("views.sql"))
            self._run_script(views.replace("CREATE VIEW", "CREATE OR REPLACE VIEW"))
            query = "INSERT INTO ingestion_schema VALUES (?, strftime('', julianday()))"
            self.write(query, [VERSION])

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def _transaction(self, to_write: bool) -> Iterator[None]:
        timeout = Query("SET LOCAL lock_timeout = ?", [max(int(self._lock_timeout * 1000), 1)])
        self._pending = [_BEGIN_TO_WRITE, timeout, _TAKE_LOCK] if to_write else [_BEGIN_TO_READ]
        try:
            yield
            self.query("COMMIT")
        except BaseException:
            self._pending = []
            with suppress(psycopg.Error):  # which would only hide why it is needed
                self.query("ROLLBACK")
            raise

    def _send(self, queries: list[Query]) -> list[Rows]:
        """Send the statements as one message, and return the rows of each."""
        cursor = psycopg.ClientCursor(self._connection)
        texts = (cursor.mogrify(_with_named_marks(sql), _named(values)) for sql, values in queries)
        # Only a caller that can wait has queries that may take long.
        is_slow = _TAKE_LOCK in queries or self._lock_timeout > TIME_FOR_A_CALL
        with self._cut_off_after(TIME_FOR_A_CALL + self._lock_timeout * is_slow):
            cursor.execute(";\n".join(texts))
        results = []
        while True:
            results.append(cursor.fetchall() if cursor.description else [])
            if not cursor.nextset():
                return results

    @contextmanager
    def _cut_off_after(self, seconds: float) -> Iterator[None]:
        """Break the connection if the block lasts that long. No setting of libpq's covers all."""
        with socket.socket(fileno=os.dup(self._connection.fileno())) as same:
            is_cut_off = threading.Event()

            def cut_off() -> None:
                is_cut_off.set()
                same.shutdown(socket.SHUT_RDWR)

            timer = threading.Timer(seconds, cut_off)
            timer.start()
            try:
                yield
            except psycopg.OperationalError:
                if not is_cut_off.is_set():
                    raise
                raise psycopg.OperationalError(f"no answer within {seconds:.0f}s") from None
            finally:
                timer.cancel()
                timer.join()

    def _run_script(self, script: str) -> None:
        with self._cut_off_after(LOCK_TIMEOUT):
            self._connection.execute(script)

    def _require_fit_server(self) -> None:
        if (version := self._connection.info.server_version // 10_000) < _OLDEST_SERVER:
            hint = f"Use PostgreSQL {_OLDEST_SERVER} or later."
            raise DatabaseUnusable(f"the cluster's server is PostgreSQL {version}", hint)
        if (encoding := self.value("SHOW server_encoding")) != "UTF8":
            hint = "Make one with `createdb --encoding UTF8 --template template0`."
            raise DatabaseUnusable(f"the cluster's database has the encoding {encoding}", hint)


@contextmanager
def errors_in_words(url_file: str) -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        raise _explain(error, url_file) from None


def _script(name: str) -> str:
    return Path(__file__).with_name("migrations").joinpath(name).read_text("utf-8")


def _explain(error: psycopg.Error, url_file: str) -> JoshUnitsError:
    cause = " ".join(str(error.diag.message_primary or error).split())
    cause = re.split(r" Is the server| Multiple connection attempts", cause)[0].rstrip(".")
    hints = (hint for words, hint in _HINTS.items() if re.search(words, cause))
    hint = next(hints, "Check the server, and the URL in {}.").format(url_file)
    # The second is of a standby, and the third of a transaction that was left idle.
    is_passing = isinstance(error, psycopg.OperationalError) or error.sqlstate in ("25006", "25P03")
    kind = DatabaseUnreachable if is_passing else DatabaseUnusable
    return kind(f"the cluster's database cannot be used ({cause})", hint)


def _connect(url_file: str, seconds: float) -> psycopg.Connection[Any]:
    """Try for that long, unless the server has answered with a refusal."""
    usual = {"connect_timeout": TIME_FOR_A_CALL, "application_name": "josh-units"}
    options: dict[str, Any] = usual | _options(url_file) | {"client_encoding": "UTF8"}
    limit = clock.monotonic() + seconds
    while True:
        try:
            return psycopg.connect(
                autocommit=True,
                prepare_threshold=None,
                cursor_factory=psycopg.ClientCursor,
                **options,
            )
        except psycopg.OperationalError as error:
            if clock.monotonic() >= limit or re.search("|".join(_REFUSALS), str(error)):
                raise
        clock.sleep(0.5)


def _options(url_file: str) -> dict[str, Any]:
    """No message quotes the URL, since any part of one that is malformed may be its password."""
    hint = "Write it like postgresql://USER:PASSWORD@HOST/DATABASE, and %-encode the password."
    refusal = BadInput(f"{url_file} holds no PostgreSQL URL", hint)
    url = read_database_url(url_file)
    is_whole = re.fullmatch(r"postgres(ql)?://([^@/?]*@)?[^@/?]*(/[^@/?]*)?(\?.*)?", url)
    try:
        options = conninfo_to_dict(url) if is_whole else {}
    except (psycopg.Error, ValueError):
        raise refusal from None
    if not options or not re.fullmatch("[0-9,]*", str(options.get("port", ""))):
        raise refusal
    return options


@lru_cache(maxsize=512)
def _with_named_marks(sql: str) -> str:
    """Spell `?`, `?1` and `:name` as psycopg does."""
    numbers = count(1)
    return _MARK.sub(lambda m: f"%({m[2] or m[1] or next(numbers)})s", sql.replace("%", "%%"))


def _named(values: Values) -> dict[str, object]:
    named = values.items() if isinstance(values, Mapping) else enumerate(values, 1)
    return {str(name): _storable(value) for name, value in named}


def _storable(value: object) -> object:
    """Flags are numbers, as in SQLite, and a text of PostgreSQL's cannot hold a NUL."""
    if isinstance(value, str):
        return value.replace("\0", "\ufffd")
    return int(value) if isinstance(value, bool) else value
