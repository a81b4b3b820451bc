"""waitress, with what it lacks: deadlines for slow clients, and an end when idle.

Its own timeout starts anew with every byte. So we time the sockets that it is given, and the calls
that it makes of the application.
"""

import errno
import logging
import os
import signal
import socket
import threading
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import waitress
from werkzeug.wsgi import ClosingIterator

from josh_units.errors import JoshUnitsError
from josh_units.host import clock

MAX_HEADER_BYTES = 16 * 1024
MAX_BODY_BYTES = 64 * 1024
MAX_CONNECTIONS = 400
SECONDS_TO_ASK = 10
SECONDS_TO_READ = 60

_THREADS = 64  # triggers that wait for the database must leave some for the page
_SECONDS_TO_FINISH = 5
_POLL_SECONDS = 0.2
_FIRST_PASSED_DESCRIPTOR = 3
_TOO_SLOW = b"HTTP/1.1 408 Request Timeout\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"
_SETTINGS: dict[str, Any] = {
    "ident": "josh-units",
    "threads": _THREADS,
    "backlog": 4096,
    "connection_limit": MAX_CONNECTIONS,
    # waitress refuses a size that reaches its limit.
    "max_request_header_size": MAX_HEADER_BYTES + 1,
    "max_request_body_size": MAX_BODY_BYTES + 1,
    "clear_untrusted_proxy_headers": True,
    "log_socket_errors": False,
    "asyncore_use_poll": True,
}


class _Connection(socket.socket):
    """A client's socket, which knows whose turn it is."""

    def __init__(self, fileno: int, peer: tuple[str, ...]) -> None:
        super().__init__(fileno=fileno)
        self.peer = peer
        self.is_asking = self.has_unread_answer = False
        self._answered_at = self._caught_up_at = clock.monotonic()

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        self.is_asking = True
        return super().recv(size, flags)

    def send(self, data: Any, flags: int = 0, /) -> int:
        self.is_asking, self.has_unread_answer = False, True
        self._answered_at = clock.monotonic()
        sent = super().send(data, flags)
        self.has_unread_answer = sent < len(data)
        return sent

    def cut_off_if_slow(self, now: float, *, waits_for_us: bool) -> None:
        """Shut the socket down if the client takes too long to ask, or to read the answer."""
        if not self.has_unread_answer:
            self._caught_up_at = now
        if self.has_unread_answer or waits_for_us:
            self._answered_at = now
        is_slow_to_ask = now - self._answered_at > SECONDS_TO_ASK
        if is_slow_to_ask or now - self._caught_up_at > SECONDS_TO_READ:
            with suppress(OSError):
                if is_slow_to_ask and self.is_asking:
                    self.send(_TOO_SLOW)
                self.shutdown(socket.SHUT_RDWR)  # and waitress closes it


class _Listener(socket.socket):
    def __init__(self, fileno: int) -> None:
        super().__init__(fileno=fileno)
        self.connections: set[_Connection] = set()
        self.is_closing = False

    def accept(self) -> tuple[socket.socket, Any]:
        if self.is_closing:  # whoever comes now waits in systemd's socket for the next server
            clock.sleep(0.01)
            raise BlockingIOError(errno.EAGAIN, "closing")
        plain, address = super().accept()
        connection = _Connection(plain.detach(), tuple(map(str, address[:2])))
        self.connections.add(connection)
        return connection, address


class Server:
    """Serves an application on a socket that is already listening."""

    def __init__(self, app: WSGIApplication, listener: socket.socket) -> None:
        # A queue is how a burst is meant to be met, and not worth a line for each request.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        self._app, self._listener = app, _Listener(listener.detach())
        self._served: list[tuple[str, ...]] = []  # the peers whose requests have a thread
        self._stop_requested = False
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._note_signal)

    def run(self, idle_seconds: float | None) -> None:
        """Serve until a signal comes, or until nobody has been connected for `idle_seconds`."""
        settings = {**_SETTINGS, "sockets": [self._listener]}
        serve = threading.Thread(
            target=waitress.serve, args=[self._answer], kwargs=settings, daemon=True
        )
        serve.start()
        last_used = clock.monotonic()
        while not self._stop_requested:
            if not serve.is_alive():
                raise JoshUnitsError("the web server has failed")
            if self._poll_connections():
                last_used = clock.monotonic()
            elif idle_seconds and clock.monotonic() - last_used > idle_seconds:
                break
        self._listener.is_closing = True
        limit = clock.monotonic() + _SECONDS_TO_FINISH
        while clock.monotonic() < limit:
            is_busy = any(
                connection.is_asking or connection.has_unread_answer
                for connection in self._poll_connections()
            )
            if not (is_busy or self._served):
                break

    def _answer(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        peer = environ["REMOTE_ADDR"], environ["REMOTE_PORT"]
        self._served.append(peer)
        try:
            with closing(ClosingIterator(self._app(environ, start_response))) as body:
                yield from body
        finally:
            self._served.remove(peer)

    def _poll_connections(self) -> list[_Connection]:
        """Wait a moment, cut off slow clients, and return the connections that there have been."""
        clock.sleep(_POLL_SECONDS)
        connections, now = list(self._listener.connections), clock.monotonic()
        # With every thread taken, a whole request may be waiting for one.
        is_full, served = len(self._served) >= _THREADS, set(self._served)
        for connection in connections:
            if connection.fileno() == -1:
                self._listener.connections.remove(connection)
            else:
                connection.cut_off_if_slow(now, waits_for_us=is_full or connection.peer in served)
        return connections

    def _note_signal(self, *_: object) -> None:
        self._stop_requested = True


def socket_from_systemd() -> socket.socket | None:
    """Return the listening socket that systemd has passed, if it has."""
    if os.environ.get("LISTEN_PID") != str(os.getpid()) or os.environ.get("LISTEN_FDS") == "0":
        return None
    listener = socket.socket(fileno=_FIRST_PASSED_DESCRIPTOR)
    listener.set_inheritable(False)
    return listener
