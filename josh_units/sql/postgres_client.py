"""Reaching a PostgreSQL server: its URL, the connection, and one message with its reply.

It uses libpq's asynchronous calls, through `psycopg.pq`. Unlike psycopg's cursors, they let us give
up on a frozen server without a thread, which a unit at its `TasksMax` could not start.
"""

import math
import os
import re
import select
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
import psycopg.sql
from psycopg import pq
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.pq.abc import PGconn, PGresult

from josh_units.errors import BadInput
from josh_units.host import files
from josh_units.host.settings import NoAccess
from josh_units.sql.connection import Rows

Options = dict[str, str]  # libpq's connection parameters

_LARGEST_URL_FILE = 1 << 16
_NEXT_ADDRESS_AFTER = 0.5  # seconds of silence, after which the next address is tried as well
_ENVIRONMENT_LOCK = threading.Lock()
# Unless these are set, libpq looks for them in the home of whoever connects.
_FILE_OPTIONS = ("passfile", "sslcert", "sslkey", "sslrootcert", "sslcrl")
# The SQLSTATEs of errors that a later try may not meet. Those of class 25 are for a read-only
# server, and for a transaction that was idle or lasted too long.
_TRANSIENT = ("08", "28", "40", "53", "55", "57", "58", "25006", "25P03", "25P04")
# By the OID of the column's type. Any other type is read as text.
_PARSERS: dict[int, Callable[[bytes], Any]] = {
    16: lambda text: text == b"t",
    **dict.fromkeys((20, 21, 23), int),
    **dict.fromkeys((700, 701), float),
    1700: lambda text: int(text) if text.lstrip(b"-").isdigit() else float(text),
}


def read_options(url_file: str) -> Options:
    """Read the URL in the file. No error quotes it, since any part of it may be its password."""
    hint = "Write it like postgresql://USER:PASSWORD@HOST/DATABASE, and %-encode the password."
    refusal = BadInput(f"{url_file} holds no PostgreSQL URL", hint)
    url = _read_text(url_file)
    is_whole = re.fullmatch(r"postgres(ql)?://([^@/?]*@)?[^@/?]*(/[^@/?]*)?(\?.*)?", url)
    try:
        parsed = conninfo_to_dict(url) if is_whole else {}
    except (psycopg.Error, ValueError):
        raise refusal from None
    options = {name: str(value) for name, value in parsed.items()}
    if not (
        options
        and re.fullmatch("[0-9,]*", options.get("port", ""))
        and re.fullmatch("-?[0-9]+", options.get("connect_timeout", "0"))
    ):
        raise refusal
    if "service" in options:
        problem = f"the URL in {url_file} names a service, which each user could define differently"
        raise BadInput(problem, "Write that service's settings into the URL.")
    return options


def split_hosts(options: Options) -> list[Options]:
    """Return the options for each of the URL's hosts."""
    lists = {name: options.get(name, "").split(",") for name in ("host", "hostaddr", "port")}
    count = max(len(lists["host"]), len(lists["hostaddr"]))
    if any(len(items) not in (1, count) for items in lists.values()):
        raise psycopg.OperationalError("the URL has different numbers of hosts and ports")
    return [
        options | {name: items[number % len(items)] for name, items in lists.items()}
        for number in range(count)
    ]


def addresses_of(host: Options) -> list[str]:
    """Look up the IP addresses of one of `split_hosts`. A Unix socket has only the address ""."""
    if host["hostaddr"] or host["host"][:1] in ("", "/", "@"):
        return [host["hostaddr"]]
    try:
        found = socket.getaddrinfo(host["host"], None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise psycopg.OperationalError(f"cannot resolve {host['host']}: {error}") from None
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


class Client:
    """A connection to the first of the URL's servers that answers, or better to the primary."""

    def __init__(self, options: Options, timeout: float) -> None:
        unused = dict.fromkeys(_FILE_OPTIONS, "/nonexistent")
        if "sslcrldir" in options:  # which a missing file of that kind would turn off
            del unused["sslcrl"]
        options = {"application_name": "josh-units"} | unused | options
        given = int(options.get("connect_timeout", 0))
        self._connection = _connect(
            options | {"client_encoding": "UTF8"}, given if given > 0 else timeout
        )
        self._connection.nonblocking = 1
        self._escaping = pq.Escaping(self._connection)

    @property
    def server_version(self) -> int:
        """The server's major version."""
        return self._connection.server_version // 10_000

    @property
    def is_broken(self) -> bool:
        """Whether either side has ended the idle connection, to which a server says little else."""
        if self._connection.status != pq.ConnStatus.OK:
            return True
        return bool(_wait({self._connection.socket: select.POLLIN}, 0))

    def literal(self, value: object) -> str:
        """Spell a value in SQL."""
        if isinstance(value, str):
            return self._escaping.escape_literal(value.encode()).decode()
        if isinstance(value, int):
            return f" {value:d}"  # after a minus sign, another would begin a comment
        return "NULL" if value is None else psycopg.sql.quote(value)

    def execute(self, statements: str, timeout: float) -> list[Rows]:
        """Send one message, and return each statement's rows. Give up after that much silence."""
        connection, results = self._connection, []
        connection.send_query(statements.encode())
        while connection.flush():
            self._receive(select.POLLIN | select.POLLOUT, timeout)
        try:
            while True:
                while connection.is_busy():
                    self._receive(select.POLLIN, timeout)
                if (result := connection.get_result()) is None:
                    break
                results.append(result)
        finally:  # the server's own reason for ending the connection says more than that it did
            for result in results:
                _raise_if_failed(result)
        return [_rows_of(result) for result in results]

    def close(self) -> None:
        """Close the connection, without waiting for the server."""
        self._connection.finish()

    def _receive(self, events: int, timeout: float) -> None:
        if not _wait({self._connection.socket: events}, timeout):
            self.close()
            raise psycopg.OperationalError(f"no answer within {timeout:.0f}s")
        self._connection.consume_input()


def _connect(options: Options, timeout: float) -> PGconn:
    """Try each address in turn, and keep waiting for a silent one while the next is tried."""
    errors: list[str] = []
    untried = _candidates(options, errors)
    waiting: dict[PGconn, int] = {}  # the events that each connection waits for
    standbys: list[PGconn] = []
    try:
        while (candidate := next(untried, None)) or waiting:
            if candidate:
                with _without_libpq_variables():
                    started = pq.PGconn.connect_start(make_conninfo(**candidate).encode())
                if started.status == pq.ConnStatus.BAD:
                    errors.append(_failure_of(started))
                    continue
                waiting[started] = select.POLLOUT
            seconds = _NEXT_ADDRESS_AFTER if candidate else timeout
            while waiting and (ready := _wait({c.socket: e for c, e in waiting.items()}, seconds)):
                connection = next(c for c in waiting if c.socket in ready)
                status = connection.connect_poll()
                if status in (pq.PollingStatus.READING, pq.PollingStatus.WRITING):
                    is_reading = status == pq.PollingStatus.READING
                    waiting[connection] = select.POLLIN if is_reading else select.POLLOUT
                    continue
                del waiting[connection]
                if status != pq.PollingStatus.OK:
                    errors.append(_failure_of(connection))
                elif connection.parameter_status(b"in_hot_standby") == b"on":
                    standbys.append(connection)
                else:
                    return connection
            if waiting and not candidate:
                errors.append(f"no answer within {timeout:.0f}s")
                break
        if standbys:
            return standbys.pop(0)
        raise psycopg.OperationalError(f"connection failed: {'; '.join(dict.fromkeys(errors))}")
    finally:
        for connection in (*waiting, *standbys):
            connection.finish()


def _candidates(options: Options, errors: list[str]) -> Iterator[dict[str, Any]]:
    """Yield the options for each address. A name is looked up only when its turn has come."""
    for host in split_hosts(options):
        try:
            yield from (host | {"hostaddr": address} for address in addresses_of(host))
        except psycopg.OperationalError as error:
            errors.append(str(error))


def _failure_of(connection: PGconn) -> str:
    """Close a connection that could not be made, and return the reason."""
    message = connection.error_message.decode(errors="replace")
    connection.finish()
    return " ".join(re.sub(r"\s*Is the server .*", "", message).split())


@contextmanager
def _without_libpq_variables() -> Iterator[None]:
    """Hide the `PG*` variables, which a person's shell may have and the runner has not."""
    with _ENVIRONMENT_LOCK:
        hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("PG")}
        try:
            yield
        finally:
            os.environ.update(hidden)


def _wait(events: dict[int, int], seconds: float) -> set[int]:
    """Return the descriptors that have one of their events within that time."""
    poll = select.poll()
    for descriptor, wanted in events.items():
        poll.register(descriptor, wanted)
    return {descriptor for descriptor, _ in poll.poll(math.ceil(seconds * 1000))}


def _raise_if_failed(result: PGresult) -> None:
    if result.status == pq.ExecStatus.FATAL_ERROR:
        state = result.error_field(pq.DiagnosticField.SQLSTATE)  # none if libpq found the fault
        message = result.error_field(pq.DiagnosticField.MESSAGE_PRIMARY) or result.error_message
        is_transient = not state or state.decode().startswith(_TRANSIENT)
        kind = psycopg.OperationalError if is_transient else psycopg.DatabaseError
        raise kind(message.decode(errors="replace"))


def _rows_of(result: PGresult) -> Rows:
    parsers = [_PARSERS.get(result.ftype(column), bytes.decode) for column in range(result.nfields)]
    return [
        tuple(
            None if (text := result.get_value(row, column)) is None else parse(text)
            for column, parse in enumerate(parsers)
        )
        for row in range(result.ntuples)
    ]


def _read_text(url_file: str) -> str:
    try:
        return files.read_bytes(url_file, _LARGEST_URL_FILE).decode("utf-8-sig").strip()
    except PermissionError:
        raise NoAccess(url_file) from None
    except OSError as error:
        hint = "Put the URL of the cluster's PostgreSQL database in it."
        raise BadInput(f"database_url_file {url_file}: {error.strerror}", hint) from None
    except UnicodeDecodeError:
        raise BadInput(f"{url_file} is not UTF-8", "Save it as that.") from None
