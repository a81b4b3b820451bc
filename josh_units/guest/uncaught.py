"""The hooks that hear of exceptions which Python would only print, as in a thread or `atexit`."""

from __future__ import annotations

import logging
import sys
import threading
from typing import Any, Callable

# It is called in the thread that has failed, with one of the places below and the exception.
Listener = Callable[[str, BaseException], None]

THREAD = "a thread"
ATEXIT = "an atexit function"
FINALIZER = "a finalizer"
CALLBACK = "a task or a callback"

_LOST_IN_A_LOG = ("never retrieved", "Exception in callback", "exception calling callback")


def listen(listener: Listener) -> None:
    def tell(place: str, error: BaseException | None) -> None:
        if error is not None and (not isinstance(error, SystemExit) or error.code):
            listener(place, error)

    def on_unraisable(event: Any) -> None:
        tell(ATEXIT if "atexit" in (event.err_msg or "") else FINALIZER, event.exc_value)

    def on_log(record: logging.LogRecord) -> bool:
        error = record.exc_info[1] if record.exc_info else None
        if error is None or not any(words in str(record.msg) for words in _LOST_IN_A_LOG):
            return True
        tell(CALLBACK, error)
        return False

    threading.excepthook = lambda event: tell(THREAD, event.exc_value)
    sys.unraisablehook = on_unraisable
    sys.excepthook = lambda _, error, __: tell(FINALIZER, error)  # `weakref.finalize` calls it
    for name in ("asyncio", "concurrent.futures"):
        logging.getLogger(name).addFilter(on_log)


def listen_to_loop(loop: Any, listener: Listener) -> None:
    """Hear from this event loop directly, since the application may turn its logger off."""

    def on_error(loop: Any, event: dict[str, Any]) -> None:
        if event.get("exception") and event.keys() & {"future", "task", "handle"}:
            listener(CALLBACK, event["exception"])
        else:
            loop.default_exception_handler(event)

    loop.set_exception_handler(on_error)
