"""What the web server needs of its host, and withdrawing a published status page."""

import errno
import os
import socket
import sys
from importlib.util import find_spec

from josh_units.config.kinds import Address, read_address
from josh_units.errors import BadInput, JoshUnitsError
from josh_units.host import files
from josh_units.host.scope import Scope
from josh_units.host.settings import HostSettings
from josh_units.model import paths
from josh_units.text.wording import listed

_PLACEHOLDER = """<!doctype html>
<meta http-equiv="refresh" content="60">
<title>josh-units</title>
<p>This status page was withdrawn when its settings changed.</p>
"""


def require_libraries(needed_by: str) -> None:
    """Raise BadInput unless Flask and waitress are installed."""
    if missing := [name for name in ("Flask", "waitress") if not find_spec(name.lower())]:
        raise BadInput(
            f"{needed_by} needs {listed(missing)}, which {sys.prefix} lacks",
            "Install josh-units there with its web extra: `pip install '.[web]'` in its source.",
        )


def listen_on(address: Address) -> socket.socket:
    """Return a socket that listens on the address. Raises BadInput."""
    family = socket.AF_INET6 if address.is_ipv6 else socket.AF_INET
    try:
        # Like systemd's, an IPv6 socket takes IPv4 too.
        return socket.create_server(
            (address.ip, address.port), family=family, dualstack_ipv6=address.ip == "::"
        )
    except (OSError, ValueError) as error:
        raise _refusal(address, getattr(error, "errno", None)) from error


def require_free_address(scope: Scope, host: HostSettings) -> None:
    """Raise BadInput if the web server's socket could not be opened.

    systemd would say only that the socket failed, and only after everything was written.
    """
    if not (host.listen and scope.manager.is_running):
        return
    address = read_address(host.listen)
    try:
        listen_on(address).close()
    except BadInput as error:
        code = getattr(error.__cause__, "errno", None)
        # systemd may take a low port, though the caller of a dry run may not.
        if code != errno.EACCES and not (
            code == errno.EADDRINUSE and _is_ours(scope, address.port)
        ):
            raise error.within(f"{host.config}: [web] listen") from None


def _is_ours(scope: Scope, port: int) -> bool:
    unit = scope.manager.systemctl.show(paths.WEB_SOCKET, "ActiveState", "Listen")
    return unit["ActiveState"] == "active" and f":{port} " in unit.get("Listen", "")


def _refusal(address: Address, code: int | None) -> BadInput:
    if code == errno.EADDRINUSE:
        hint = f"Pick another port, or stop what `ss -ltnp 'sport = {address.port}'` shows."
        return BadInput(f"{address} is in use by another program", hint)
    if code == errno.EACCES:
        return BadInput(f"no permission to listen on {address}", "Pick a port above 1023.")
    hint = "Use 127.0.0.1, or one that `ip address` shows."
    return BadInput(f"{address.ip} is not an address of this host", hint)


def withdraw_details(scope: Scope, old: HostSettings | None, new: HostSettings) -> list[str]:
    """Replace the old page with a placeholder, as no health pass may. Returns warnings."""
    if not (old and old.dashboard_file and old.dashboard_details):
        return []
    file = scope.at(old.dashboard_file)
    is_still_wanted = new.dashboard_details and new.dashboard_file == old.dashboard_file
    if is_still_wanted or not os.path.isfile(file):
        return []
    try:
        files.replace_text(file, _PLACEHOLDER)
    except (OSError, JoshUnitsError) as error:
        return [f"{file} still shows the details, so delete it ({error})"]
    return []
