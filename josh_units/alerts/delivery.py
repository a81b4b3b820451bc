"""Sending an event by command, webhook or mail. No message here holds a URL: they are secrets."""

import json
import os
import signal
import subprocess
import threading
from base64 import b64encode
from collections.abc import Sequence
from contextlib import suppress
from email.message import EmailMessage
from urllib import request
from urllib.error import HTTPError, URLError
from urllib.parse import unquote, urlsplit

from josh_units.alerts.events import Event
from josh_units.config import values
from josh_units.config.text import decode
from josh_units.errors import JoshUnitsError
from josh_units.store.settings import Alerts
from josh_units.system.files import read_bytes
from josh_units.text.times import duration_text


class Undelivered(Exception):
    pass


def channels(alerts: Alerts, further_addresses: Sequence[str] = ()) -> list[str]:
    """`command`, `webhook`, and `mail ADDRESS` for each address."""
    return [
        *(["command"] if alerts.command else []),
        *(["webhook"] if alerts.webhook_url or alerts.webhook_url_file else []),
        *(f"mail {address}" for address in dict.fromkeys([*alerts.mail_to, *further_addresses])),
    ]


def deliver(alerts: Alerts, channel: str, event: Event, output: int | None = None) -> None:
    """`output` is the descriptor for what a program prints."""
    payload = json.dumps(event.payload()).encode() + b"\n"
    if channel == "command":
        _run(alerts.command, payload, alerts.timeout, output)
    elif channel == "webhook":
        _fetch(read_url(alerts.webhook_url, alerts.webhook_url_file), payload, alerts.timeout)
    else:
        address = channel.removeprefix("mail ")
        mail = _mail(event, alerts.mail_from, address)
        _run([alerts.sendmail, "-oi", address], mail, alerts.timeout, output)


def ping_heartbeat(alerts: Alerts) -> bool:
    """False if there is none."""
    if not (alerts.heartbeat_url or alerts.heartbeat_url_file):
        return False
    _fetch(read_url(alerts.heartbeat_url, alerts.heartbeat_url_file), None, alerts.timeout)
    return True


def read_url(url: str | None, file: str | None) -> str:
    try:
        return url or values.url(decode(read_bytes(file or "")))
    except OSError as error:
        raise Undelivered(f"{file}: {error.strerror}") from None
    except JoshUnitsError as error:
        raise Undelivered(f"{file}: {error.message}") from None


def _run(argv: Sequence[str], given: bytes, timeout: int, output: int | None) -> None:
    try:
        process = subprocess.Popen(
            argv, stdin=subprocess.PIPE, stdout=output, start_new_session=True
        )
    except OSError as error:
        raise Undelivered(f"cannot start {argv[0]}: {error.strerror}") from None
    try:
        process.communicate(given, timeout)
    except subprocess.TimeoutExpired:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        raise Undelivered(f"{argv[0]} did not end within {duration_text(timeout)}") from None
    if process.returncode:
        raise Undelivered(f"{argv[0]} exited with status {process.returncode}")


def _mail(event: Event, sender: str | None, address: str) -> bytes:
    message = EmailMessage()
    if sender:
        message["From"] = sender
    message["To"] = address
    message["Subject"] = f"[josh-units] {event.headline}"
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(f"{event.text}\n\nBefore: {event.previous_state}\nAt: {event.at}\n")
    return message.as_bytes()


def _fetch(url: str, payload: bytes | None, timeout: int) -> None:
    """In a thread, since a socket's timeout does not bound a server that answers drop by drop."""
    outcome: list[str | None] = []
    thread = threading.Thread(
        target=lambda: outcome.append(_failure_of(url, payload, timeout)), daemon=True
    )
    thread.start()
    thread.join(timeout)
    if not outcome:
        raise Undelivered(f"no answer within {duration_text(timeout)}")
    if outcome[0]:
        raise Undelivered(outcome[0])


class _NoRedirect(request.HTTPRedirectHandler):
    """urllib would follow with a GET, and report success for an event that it has dropped."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def _failure_of(url: str, payload: bytes | None, timeout: int) -> str | None:
    parts = urlsplit(url)
    login, _, address = parts.netloc.rpartition("@")
    message = request.Request(parts._replace(netloc=address).geturl(), payload)
    message.add_header("User-Agent", "josh-units")
    if payload:
        message.add_header("Content-Type", "application/json")
    if login:
        basic = b64encode(unquote(login).encode()).decode()
        message.add_unredirected_header("Authorization", f"Basic {basic}")
    opener = request.build_opener(_NoRedirect) if payload else request.build_opener()
    try:
        opener.open(message, timeout=timeout).close()
    except HTTPError as error:
        return f"the server answered {error.code}"
    except Exception as error:
        cause = error.reason if isinstance(error, URLError) else error
        is_plain = isinstance(cause, ConnectionError) and cause.strerror
        return str(getattr(cause, "strerror", "")) if is_plain else type(cause).__name__
    return None
