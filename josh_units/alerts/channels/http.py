"""One HTTP request, for the webhook and the heartbeat."""

import re
import urllib.request
from base64 import b64encode
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from urllib.error import HTTPError, URLError
from urllib.parse import unquote, urlsplit

from josh_units.alerts.channels.failures import Refused, Undelivered, within
from josh_units.config import values
from josh_units.config.text import decode
from josh_units.errors import JoshUnitsError
from josh_units.system import clock
from josh_units.system.files import read_bytes
from josh_units.text.wording import printable

_NOT_FOR_GOOD = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_EARLY, HTTPStatus.TOO_MANY_REQUESTS)
_SHOWN_OF_BODY = 200


def read_secret_file(file: str) -> str:
    try:
        return decode(read_bytes(file))
    except OSError as error:
        raise Undelivered(f"{file}: {error.strerror}") from None
    except JoshUnitsError as error:
        raise Undelivered(f"{file}: {error.message}") from None


def read_url(url: str | None, file: str | None) -> str:
    try:
        return url or values.url(read_secret_file(file or ""))
    except JoshUnitsError as error:
        raise Undelivered(f"{file}: {error.message}") from None


def request(url: str, body: bytes | None, timeout: int) -> None:
    """POST the JSON body, or GET if there is none. Anything but a success raises."""
    within(timeout, lambda: _request(url, body, timeout))


class _NoRedirect(urllib.request.HTTPRedirectHandler):
    """urllib would follow with a GET, and report success for an event that it has dropped."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def _request(url: str, body: bytes | None, timeout: int) -> None:
    parts = urlsplit(url)
    login, _, address = parts.netloc.rpartition("@")
    message = urllib.request.Request(parts._replace(netloc=address).geturl(), body)
    message.add_header("User-Agent", "josh-units")
    if body:
        message.add_header("Content-Type", "application/json")
    if login:
        user, _, password = login.partition(":")
        basic = b64encode(f"{unquote(user)}:{unquote(password)}".encode()).decode()
        message.add_unredirected_header("Authorization", f"Basic {basic}")
    opener = urllib.request.build_opener(*([_NoRedirect] if body else []))
    try:
        opener.open(message, timeout=timeout).close()
    except HTTPError as error:
        raise _failure_of_answer(error, url) from None
    except Exception as error:  # whose own text may hold the URL
        cause = error.reason if isinstance(error, URLError) else error
        plain = cause.strerror if isinstance(cause, OSError) else None
        raise Undelivered(_without_url(plain or type(cause).__name__, url)) from None


def _failure_of_answer(answer: HTTPError, url: str) -> Undelivered:
    with answer:
        start = _without_url(answer.read(8192).decode(errors="replace"), url)
    start = printable(" ".join(start.split())[:_SHOWN_OF_BODY])
    message = f"the server answered {answer.code}" + (f": {start}" if start else "")
    if 400 <= answer.code < 500 and answer.code not in _NOT_FOR_GOOD:
        return Refused(message)
    return Undelivered(message, _seconds_to_wait(answer.headers.get("Retry-After", "")))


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
    """The header gives either seconds or a date."""
    if retry_after.strip().isdecimal():
        return float(retry_after)
    try:
        return max(parsedate_to_datetime(retry_after).timestamp() - clock.now(), 0)
    except ValueError:
        return None
