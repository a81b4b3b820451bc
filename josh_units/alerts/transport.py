"""Sending a message within a time limit: by HTTP, or to a program.

No error of this module holds a URL, since URLs are secrets. What only a delivery needs is imported
there, since most health passes send nothing.
"""

import os
import re
import signal
import subprocess
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import unquote, unquote_to_bytes, urlsplit

from josh_units.config import values
from josh_units.config.text_files import decode
from josh_units.errors import JoshUnitsError
from josh_units.host import clock
from josh_units.host.files import read_bytes
from josh_units.text.times import duration_text
from josh_units.text.wording import printable

_TEMPORARY_STATUSES = (
    HTTPStatus.REQUEST_TIMEOUT,
    HTTPStatus.TOO_EARLY,
    HTTPStatus.TOO_MANY_REQUESTS,
)
_SHOWN_OF_BODY = 200


class Undelivered(Exception):
    """A delivery has failed. It may work later: after `retry_after` seconds, if that is set."""

    def __init__(
        self, message: str, retry_after: float | None = None, status: int | None = None
    ) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.status = status  # of an HTTP answer that was no success


class Refused(Undelivered):
    """The other side will never take this message."""


class Throttled(Undelivered):
    """The other side has had too many messages of late."""


def within(seconds: int, send: Callable[[], None]) -> None:
    """Call `send`, but wait only so long. A socket's timeout does not bound a slow answer."""
    from concurrent.futures import Future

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


def run_program(
    argv: Sequence[str],
    stdin: bytes,
    timeout: int,
    output: int | None,
    variables: dict[str, str] | None = None,
) -> int:
    """Run a program, and return its exit code.

    What it leaves running may go on, as a mailer's delivery must.
    """
    try:
        process = subprocess.Popen(
            argv,
            stdin=subprocess.PIPE,
            stdout=output,
            env=os.environ | (variables or {}),
            start_new_session=True,
        )
    except OSError as error:
        raise Undelivered(f"cannot start {argv[0]}: {error.strerror}") from None
    try:
        process.communicate(stdin, timeout)
    except subprocess.TimeoutExpired:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        raise Undelivered(f"{argv[0]} did not end within {duration_text(timeout)}") from None
    return process.returncode


def read_secret_file(file: str) -> str:
    """Read a file of URLs, or raise `Undelivered`."""
    try:
        return decode(read_bytes(file))
    except OSError as error:
        raise Undelivered(f"{file}: {error.strerror}") from None
    except JoshUnitsError as error:
        raise Undelivered(f"{file}: {error.message}") from None


def read_url(url: str | None, file: str | None) -> str:
    """Return the URL, or else read it from the file."""
    try:
        return url or values.url(read_secret_file(file or ""))
    except JoshUnitsError as error:
        raise Undelivered(f"{file}: {error.message}") from None


def request(
    url: str, body: bytes | None, timeout: int, check: Callable[[bytes], None] | None = None
) -> None:
    """POST the JSON body, or GET if there is none. Anything but a success raises.

    `check` is given the start of an answer whose status is a success, and may raise too.
    """
    within(timeout, lambda: _request(url, body, timeout, check))


def _request(
    url: str, body: bytes | None, timeout: int, check: Callable[[bytes], None] | None
) -> None:
    import ssl

    import requests

    class Session(requests.Session):
        def rebuild_method(self, prepared_request: object, response: object) -> None:
            """Keep a POST one after a redirect, since a check may ignore any other method."""

    parts, trusted = urlsplit(url), ssl.get_default_verify_paths()
    kind = {"Content-Type": "application/json"} if body else {}
    # requests sends a login as Latin-1, so this way it keeps its bytes.
    user, password = (
        unquote_to_bytes(part or "").decode("latin-1") for part in (parts.username, parts.password)
    )
    try:
        with Session() as session:
            session.trust_env = False  # or a login in root's .netrc would be sent along
            answer = session.request(
                "GET" if body is None else "POST",
                url,
                data=body,
                headers={"User-Agent": "josh-units", **kind},
                auth=(user, password) if user or password else None,
                # A redirect drops the body, and so would succeed without its event.
                allow_redirects=not body,
                proxies=requests.utils.get_environ_proxies(url),
                verify=trusted.cafile or trusted.capath or True,  # the host's, and not certifi's
                timeout=timeout,
                stream=True,
            )
            with answer:
                if not 200 <= answer.status_code < 300:
                    text = answer.raw.read(8192, decode_content=True).decode(errors="replace")
                    wait = _seconds_to_wait(answer.headers.get("Retry-After", ""))
                    raise _failure_of_answer(answer.status_code, _without_url(text, url), wait)
                if check:
                    check(answer.raw.read(_SHOWN_OF_BODY, decode_content=True))
    except Undelivered:
        raise
    except Exception as error:  # whose own text may hold the URL
        raise Undelivered(_without_url(_first_cause(error), url)) from None


def _first_cause(error: BaseException) -> str:
    """Return the system's own words for an error, such as `Connection refused`."""
    while earlier := error.__cause__ or error.__context__:
        error = earlier
    return (error.strerror if isinstance(error, OSError) else None) or type(error).__name__


def _failure_of_answer(status: int, text: str, retry_after: float | None) -> Undelivered:
    start = printable(" ".join(text.split())[:_SHOWN_OF_BODY])
    message = f"the server answered {status}" + (f": {start}" if start else "")
    if 400 <= status < 500 and status not in _TEMPORARY_STATUSES:
        return Refused(message, status=status)
    failure = Throttled if status == HTTPStatus.TOO_MANY_REQUESTS else Undelivered
    return failure(message, retry_after, status)


def _without_url(text: str, url: str) -> str:
    """Blank out the parts of the URL that could be its secret, since servers repeat them."""
    parts = urlsplit(url)
    login = parts.netloc.rpartition("@")[0]
    words = re.split(r"[/:&=]", f"{login}/{parts.path}/{parts.query}")
    secrets = {form for word in words if len(word) > 3 for form in (word, unquote(word))}
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "...")
    return text


def _seconds_to_wait(retry_after: str) -> float | None:
    """Parse `Retry-After`, which holds either seconds or a date."""
    from email.utils import parsedate_to_datetime

    if retry_after.strip().isdecimal():
        return float(retry_after)
    try:
        return max(parsedate_to_datetime(retry_after).timestamp() - clock.now(), 0)
    except ValueError:
        return None
