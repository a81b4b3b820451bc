"""waitress, with what it lacks: deadlines for slow clients, threads for POSTs, an end when idle."""

import logging
import os
import signal
import socket
from contextlib import suppress
from typing import Any, cast
from wsgiref.types import WSGIApplication

from waitress import wasyncore
from waitress.channel import HTTPChannel
from waitress.server import BaseWSGIServer, create_server
from waitress.task import ThreadedTaskDispatcher

from josh_units.system import clock

MAX_HEADER_BYTES = 16 * 1024
MAX_BODY_BYTES = 64 * 1024
MAX_CONNECTIONS = 400
SECONDS_TO_ASK = 10
SECONDS_TO_READ = 60

_THREADS = 8
_SECONDS_TO_FINISH = 5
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
}


class _Connection(HTTPChannel):
    """A connection with deadlines, since waitress's timeout starts anew with every byte."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._waiting_since = self._answered_at = clock.monotonic()
        super().__init__(*arguments, **options)

    @property
    def is_busy(self) -> bool:
        return bool(self.requests or self.total_outbufs_len)

    def write_soon(self, data: bytes) -> int:
        self._waiting_since = clock.monotonic()
        if not self.total_outbufs_len:
            self._answered_at = self._waiting_since
        return super().write_soon(data)

    def close_if_slow(self, now: float) -> None:
        if self.is_busy:
            self._waiting_since = now
            if self.total_outbufs_len and now - self._answered_at > SECONDS_TO_READ:
                self.handle_close()
        elif now - self._waiting_since > SECONDS_TO_ASK:
            if self.request is not None and self.socket:
                with suppress(OSError):
                    self.socket.send(_TOO_SLOW)
            self.handle_close()


class _Lanes(ThreadedTaskDispatcher):
    """Gives POSTs threads of their own, since they may all be waiting for the database."""

    def __init__(self, others: ThreadedTaskDispatcher) -> None:
        super().__init__()
        self._others = others
        self.set_thread_count(_THREADS)

    def add_task(self, task: Any) -> None:
        # A request that could not be parsed has no method.
        if getattr(task.requests[0], "command", None) == "POST":
            super().add_task(task)
        else:
            self._others.add_task(task)


class Server:
    def __init__(self, app: WSGIApplication, listener: socket.socket) -> None:
        # A queue is how a burst is meant to be met, and not worth a line for each request.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        self._map: dict[int, Any] = {}
        settings = {**_SETTINGS, "sockets": [listener]}
        self._waitress = cast(BaseWSGIServer, create_server(app, self._map, **settings))
        self._waitress.channel_class = _Connection
        self._waitress.task_dispatcher = _Lanes(self._waitress.task_dispatcher)
        self._stop_requested = False
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._note_signal)

    def run(self, idle_seconds: float | None) -> None:
        """Serve until a signal comes, or until nobody has been connected for `idle_seconds`."""
        last_used = clock.monotonic()
        while not self._stop_requested:
            if self._poll():
                last_used = clock.monotonic()
            elif idle_seconds and clock.monotonic() - last_used > idle_seconds:
                break
        # Whoever connects from now on waits in systemd's socket for the next server.
        self._waitress.accepting = False
        limit = clock.monotonic() + _SECONDS_TO_FINISH
        while clock.monotonic() < limit and any(one.is_busy for one in self._connections()):
            self._poll()

    def _poll(self) -> bool:
        """Serve for up to half a second, and return whether anyone is connected."""
        wasyncore.loop(timeout=0.5, use_poll=True, map=self._map, count=1)
        connections, now = self._connections(), clock.monotonic()
        for connection in connections:
            connection.close_if_slow(now)
        return bool(connections)

    def _connections(self) -> list[_Connection]:
        return [one for one in list(self._map.values()) if isinstance(one, _Connection)]

    def _note_signal(self, *_: object) -> None:
        self._stop_requested = True


def socket_from_systemd() -> socket.socket | None:
    if os.environ.get("LISTEN_PID") != str(os.getpid()) or os.environ.get("LISTEN_FDS") == "0":
        return None
    listener = socket.socket(fileno=_FIRST_PASSED_DESCRIPTOR)
    listener.set_inheritable(False)
    return listener
