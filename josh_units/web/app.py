"""The routes. No answer repeats an error's own text, which may name paths: that goes to the log."""

import json
import logging
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from flask import Flask, Response, request
from werkzeug.exceptions import HTTPException

from josh_units.commands.requests import request_run
from josh_units.errors import JoshUnitsError, OnlyWatched, Paused
from josh_units.health.metrics import exposition
from josh_units.health.snapshot import read_health
from josh_units.host import clock, settings
from josh_units.host.scope import Scope
from josh_units.host.tokens import Token
from josh_units.store import lookup
from josh_units.web import access
from josh_units.web.page import render_page, render_unavailable
from josh_units.web.report import as_json, read_report
from josh_units.web.watcher import start_watcher

T = TypeVar("T")

_log = logging.getLogger(__name__)

_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}
_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_CHALLENGE = 'Bearer realm="josh-units"'

SECONDS_BEHIND_A_WRITE = 10


class SingleFlight(Generic[T]):
    """Computes one value for all the callers that wait at the same time."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._lock = threading.Lock()
        self._begun = 0
        self._latest: tuple[int, T] | None = None

    def get(self) -> T:
        """Return a value whose computation began after this call did."""
        begun_before = self._begun
        with self._lock:
            if self._latest is None or self._latest[0] <= begun_before:
                self._begun += 1
                self._latest = (self._begun, self._make())
            return self._latest[1]


def create_app(scope: Scope) -> Flask:
    """Build the application: the page, /api/sources, /metrics and the trigger."""
    app = Flask(__name__, static_folder=None)
    app.url_map.merge_slashes = False  # or a redirect would answer before the token check
    page = SingleFlight(lambda: render_page(read_report(scope)).encode(errors="replace"))
    sources = SingleFlight(lambda: as_json(read_report(scope)))
    metrics = SingleFlight(lambda: exposition(read_health(scope)))
    app.add_url_rule("/", "page", lambda: Response(page.get(), mimetype="text/html"))
    app.add_url_rule("/api/sources", "sources", lambda: _json(200, sources.get()))
    app.add_url_rule(
        "/metrics", "metrics", lambda: Response(metrics.get(), content_type=_METRICS_TYPE)
    )
    app.add_url_rule("/api/sources/<path:name>/run", "run", _Trigger(scope).run, methods=["POST"])
    app.register_error_handler(HTTPException, _refused)
    app.register_error_handler(JoshUnitsError, _unavailable)
    app.register_error_handler(OSError, _unavailable)
    app.after_request(_with_headers)
    return app


class _WriteQueue:
    """One write at a time. Threads that meet at SQLite's write lock sleep; here they only queue.

    Behind a write that is stuck they give up, or they would come to hold every connection.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._held_since = math.inf

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Wait for the writes before this one, or raise if one of them is stuck."""
        while not self._lock.acquire(timeout=0.05):
            if clock.monotonic() - self._held_since > SECONDS_BEHIND_A_WRITE:
                raise JoshUnitsError("an earlier trigger is still waiting for the database")
        self._held_since = clock.monotonic()
        try:
            yield
        finally:
            self._held_since = math.inf
            self._lock.release()


class _Trigger:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._writes = _WriteQueue()

    def run(self, name: str) -> Response:
        """Ask for a run. The body and the query are never read, so they cannot reach a job."""
        if (token := self._token()) is None:
            refusal = _error(401, "a valid token is needed, as `Authorization: Bearer TOKEN`")
            refusal.headers["WWW-Authenticate"] = _CHALLENGE
            return refusal
        if name not in settings.source_names(self._scope) and name not in lookup.published(
            self._scope
        ):
            return _error(404, "there is no such source; /api/sources lists them")
        if not token.covers(name):
            refusal = _error(403, f"this token is not for {name}")
            challenge = f'{_CHALLENGE}, error="insufficient_scope", scope="{name}"'
            refusal.headers["WWW-Authenticate"] = challenge
            return refusal
        try:
            with self._writes.turn():
                is_listening = request_run(self._scope, name, token.label)
        except OnlyWatched:
            return _error(409, f"{name} only watches a timer, and so refuses triggers")
        except Paused:
            return _error(409, f"{name} is paused, and so refuses triggers")
        if self._scope.is_trial:
            start_watcher(self._scope, name)
        elif not is_listening:
            _log.warning("josh-units-trigger.socket is not listening; %s waits for it", name)
        return _json(202, {"source": name, "accepted": True})

    def _token(self) -> Token | None:
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        return access.identify(self._scope, secret.strip()) if scheme.lower() == "bearer" else None


def _json(status: int, value: object) -> Response:
    return Response(json.dumps(value) + "\n", status, mimetype="application/json")


def _error(status: int, message: str) -> Response:
    return _json(status, {"error": message})


def _refused(error: HTTPException) -> Response:
    response = _error(error.code or 500, error.name.lower())
    response.headers.extend((name, text) for name, text in error.get_headers() if name == "Allow")
    return response


def _unavailable(error: Exception) -> Response:
    _log.error("Cannot answer: %s", error)
    if request.accept_mimetypes.best_match(["application/json", "text/html"]) == "text/html":
        response = Response(render_unavailable(), 503, mimetype="text/html")
    else:
        response = _error(503, "josh-units cannot use its state; the server's log says why")
    response.headers["Retry-After"] = "30"
    return response


def _with_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response
