"""The ways in which a delivery can fail, and giving up on one that takes too long."""

import threading
from collections.abc import Callable
from concurrent.futures import Future

from josh_units.text.times import duration_text


class Undelivered(Exception):
    """It may work another time: after `retry_after` seconds, if the other side has said."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Refused(Undelivered):
    """The other side will never take this message."""


def within(seconds: int, send: Callable[[], None]) -> None:
    """Call `send`, but wait only so long. A socket's timeout does not bound a slow answer."""
    outcome: Future[None] = Future()

    def call() -> None:
        try:
            send()
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    try:
        outcome.result(seconds)
    except TimeoutError:
        raise Undelivered(f"no answer within {duration_text(seconds)}") from None
