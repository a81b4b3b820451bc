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

from josh_units.errors import BadInput, JoshUnitsError
from josh_units.host import clock
from josh_units.host.scope import Scope
from josh_units.host.secret_files import read_database_url
from josh_units.records.engine import (
    PATIENCE,
    VERSION,
    DatabaseUnreachable,
    DatabaseUnusable,
    Records,
    Values,
)

TIME_FOR_A_CALL = 10

_OLDEST_SERVER = 13
_LOCK = int.from_bytes(b"josh-uni")  # the key of the one advisory lock
_LONGEST_IDLING = 15  # a host that freezes in a transaction holds up the others for so long
_TIME_FOR_BULK = 3600
_RESTART = 5  # how long whoever is not watching a job waits for a server that is restarting
_ROWS_AT_ONCE = 2000
_MARK = re.compile(r"\?([0-9]*)|(?<![:\w]):([a-z_]+)")

# A claim that the server has confirmed must outlast its crash, whatever its own setting is.
_BEGIN_TO_WRITE = f"""
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL lock_timeout = ?;
    SET LOCAL idle_in_transaction_session_timeout = '{_LONGEST_IDLING}s';
    SELECT set_config('synchronous_commit', 'on', true)
        WHERE current_setting('synchronous_commit') = 'off';
    SELECT pg_advisory_xact_lock({_LOCK})"""
_REFUSALS = {
    "password|SASL|authentication": "Check the user and the password in {}.",
    "certificate|SSL|encryption": "Check sslmode and sslrootcert in {}, and the certificate.",
    "pg_hba": "Let this host connect, in the server's pg_hba.conf.",
    "does not exist|no such": "Create it, or check the name in {}.",
    "permission denied": "Make the user in {} the owner of the database.",
    "read-only": "Name the primary server in {}, or add target_session_attrs=read-write.",
}
_HINTS = _REFUSALS | {"too many c|connection slots": "Raise its max_connections, or use PgBouncer."}


class PostgresRecords(Records):
    def __init__(self, scope: Scope, path: str, host: str, url_file: str, patience: float) -> None:
        super().__init__(scope, path, host)
        self._patience, self._cursor_numbers = patience, count()
        self._connection = _connect(url_file, _RESTART if patience >= TIME_FOR_A_CALL else 0)

    def execute(self, sql: str, values: Values = ()) -> psycopg.Cursor[Any]:
        named = values.items() if isinstance(values, Mapping) else enumerate(values, 1)
        given = {str(name): _storable(value) for name, value in named}
        # Only a patient caller has queries that may take long.
        is_slow = sql is _BEGIN_TO_WRITE or self._patience > TIME_FOR_A_CALL
        with self._cut_off_after(TIME_FOR_A_CALL + self._patience * is_slow):
            return self._connection.execute(_with_named_marks(sql), given)

    def stream(self, sql: str, values: Values = ()) -> Iterator[Any]:
        if not self.is_in_transaction:
            yield from self.execute(sql, values)
            return
        cursor = f"rows_{next(self._cursor_numbers)}"
        self.execute(f"DECLARE {cursor} NO SCROLL CURSOR FOR {sql}", values)
        while rows := self.execute(f"FETCH {_ROWS_AT_ONCE} FROM {cursor}").fetchall():
            yield from rows

    def insert_all(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        statement = f"COPY {table} ({', '.join(columns)}) FROM STDIN"
        with self._cut_off_after(_TIME_FOR_BULK), self._connection.cursor().copy(statement) as copy:
            for row in rows:
                copy.write_row([_storable(value) for value in row])
        if "id" in columns:
            sequence = f"pg_get_serial_sequence('{table}', 'id')"
            highest = f"greatest(max(id), pg_sequence_last_value({sequence}), 1)"
            self.execute(f"SELECT setval({sequence}, {highest}) FROM {table}")
            self.execute(f"ANALYZE {table}")

    def set_patience(self, seconds: float) -> None:
        self._patience = seconds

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
            # In place, since dropping a view would fail on a user's own view of it.
            views = re.sub("DROP VIEW .*", "", _script("views.sql"))
            self._run_script(views.replace("CREATE VIEW", "CREATE OR REPLACE VIEW"))
            query = "INSERT INTO ingestion_schema VALUES (?, strftime('', julianday()))"
            self.execute(query, [VERSION])

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def _transaction(self, to_write: bool) -> Iterator[None]:
        try:
            if to_write:
                self.execute(_BEGIN_TO_WRITE, [max(int(self._patience * 1000), 1)])
            else:
                self.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            yield
        except BaseException:
            with suppress(psycopg.Error):  # which would only hide why it is needed
                self.execute("ROLLBACK")
            raise
        self.execute("COMMIT")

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
        with self._cut_off_after(PATIENCE):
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


def _storable(value: object) -> object:
    """Flags are numbers, as in SQLite, and a text of PostgreSQL's cannot hold a NUL."""
    if isinstance(value, str):
        return value.replace("\0", "\ufffd")
    return int(value) if isinstance(value, bool) else value
