"""The pinging API of Healthchecks, for the heartbeat and for a source's runs."""

import re
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from josh_units.alerts import transport
from josh_units.alerts.transport import Refused, Throttled, Undelivered

if TYPE_CHECKING:
    from uuid import UUID

# It changes nothing about a check, and only shows in its log.
LOG = "log"

_ENDS_IN_A_SIGNAL = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}(/\w+)/?$")


def read_check_url(file: str) -> str:
    """Read a check's URL from its file, or raise `Undelivered` if it is not a plain one."""
    url = transport.read_url(None, file)
    if found := _ENDS_IN_A_SIGNAL.search(urlsplit(url).path):
        raise Undelivered(f"{file}: the URL goes on after the check's id, with {found[2]}")
    return url


def beat(url: str, timeout: int) -> None:
    """Send the heartbeat by POST, or by GET if the server does not take that.

    A check that is set to POST answers a GET with `OK`, and ignores it. Uptime Kuma 1 has only GET.
    """
    try:
        transport.request(url, b"", timeout, _require_counted)
    except Undelivered as error:
        if error.status is None or isinstance(error, Throttled):
            raise
        transport.request(url, None, timeout, _require_counted)


def signal(url: str, word: str, timeout: int, rid: "UUID | None" = None) -> None:
    """Send `start`, `fail`, `log` or an exit code. By POST, which a check can insist on."""
    parts = urlsplit(url)
    query = "&".join(filter(None, [parts.query, f"rid={rid}" if rid else ""]))
    parts = parts._replace(path=f"{parts.path.rstrip('/')}/{word}", query=query)
    transport.request(parts.geturl(), b"", timeout, _require_counted)


def _require_counted(answer: bytes) -> None:
    """Raise if Healthchecks.io has thrown the ping away, although it answered 200."""
    if answer.strip() == b"OK (not found)":
        raise Refused("the service knows no check with that URL")
    if answer.strip() == b"OK (rate limited)":
        raise Throttled("the service has had too many pings, and ignored this one")
