"""The routes. No answer repeats an error's own text, which may name paths: that goes to the log."""

import json
import logging
import threading

from flask import Flask, Response, request
from werkzeug.exceptions import HTTPException

from josh_units.errors import JoshUnitsError
from josh_units.health.metrics import exposition
from josh_units.health.snapshot import read_health
from josh_units.starts.triggers import Paused, request_run
from josh_units.store import settings
from josh_units.store.tokens import Token
from josh_units.system.layout import Layout
from josh_units.web import tokens
from josh_units.web.background import BackgroundRuns
from josh_units.web.page import render_page
from josh_units.web.report import Report, as_json, make_report
from josh_units.web.sharing import Shared

_log = logging.getLogger(__name__)

_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}
_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def create_app(layout: Layout) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.url_map.merge_slashes = False  # or a redirect would answer before the token check
    page = Shared(lambda: render_page(_report(layout)).encode(errors="replace"))
    sources = Shared(lambda: as_json(_report(layout)))
    metrics = Shared(lambda: exposition(read_health(layout)))
    app.add_url_rule("/", "page", lambda: Response(page.get(), mimetype="text/html"))
    app.add_url_rule("/api/sources", "sources", lambda: _json(200, sources.get()))
    app.add_url_rule(
        "/metrics", "metrics", lambda: Response(metrics.get(), content_type=_METRICS_TYPE)
    )
    app.add_url_rule("/api/sources/<path:name>/run", "run", _Trigger(layout).run, methods=["POST"])
    app.register_error_handler(HTTPException, _refused)
    app.register_error_handler(JoshUnitsError, _unavailable)
    app.register_error_handler(OSError, _unavailable)
    app.after_request(_with_headers)
    return app


class _Trigger:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._background = None if layout.is_live else BackgroundRuns(layout)
        # Threads that meet at SQLite's write lock sleep; here they only queue.
        self._write_lock = threading.Lock()

    def run(self, name: str) -> Response:
        """Ask for a run. The body and the query are never read, so they cannot reach a job."""
        if (token := self._token()) is None:
            refusal = _error(401, "a valid token is needed, as `Authorization: Bearer TOKEN`")
            refusal.headers["WWW-Authenticate"] = 'Bearer realm="josh-units"'
            return refusal
        if name not in settings.source_names(self._layout):
            return _error(404, "there is no such source; /api/sources lists them")
        if not token.covers(name):
            return _error(403, f"this token is not for {name}")
        try:
            with self._write_lock:
                is_heard = request_run(self._layout, name, token.label)
        except Paused:
            return _error(409, f"{name} is paused, and so refuses triggers")
        if self._background:
            self._background.start(name)
        elif not is_heard:
            _log.warning("josh-units-trigger.socket is not listening; %s waits for it", name)
        return _json(202, {"source": name, "accepted": True})

    def _token(self) -> Token | None:
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        return tokens.identify(self._layout, secret.strip()) if scheme.lower() == "bearer" else None


def _report(layout: Layout) -> Report:
    snapshot = read_health(layout)
    return make_report(layout, snapshot, details=snapshot.host.dashboard_details)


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
    return _error(503, "josh-units cannot use its state; the server's log says why")


def _with_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response
