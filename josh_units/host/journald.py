"""Writing entries to the journal that count for a source's service, whichever unit sends them.

`journalctl -u` and `systemctl status` show an entry that names the unit as its object. A stream
cannot carry that field, so these go by journald's native protocol, one datagram each.
"""

import os
import re

from josh_units.host.scope import Scope
from josh_units.model import paths

INFO = 6

_SOCKET = "/run/systemd/journal/socket"
_LONGEST_LINE = 48 * 1024  # at which journald breaks a line of a stream


def is_stream(descriptor: int) -> bool:
    """Whether systemd has connected the descriptor to the journal."""
    stream = os.fstat(descriptor)
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"


def connect() -> int | None:
    """Return a descriptor of which each write is an entry, or None if journald is away."""
    import socket  # here, since most fires write to their stream

    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as connection:
            connection.connect(_SOCKET)
            return connection.detach()
    except OSError:
        return None


class Entries:
    """Makes the entries of one source."""

    def __init__(self, scope: Scope, name: str, tag: str, own_unit: str | None = None) -> None:
        field = scope.journal_unit_field
        fields = [f"SYSLOG_IDENTIFIER={tag}", f"OBJECT_SYSTEMD_{field}={paths.service_unit(name)}"]
        # journald cannot find the unit of a sender that has ended.
        fields += [f"{field}={own_unit}"] if own_unit else []
        self._fields = "".join(f"{one}\n" for one in fields).encode()
        self._unfinished = b""

    def of(self, data: bytes, level: int = INFO) -> list[bytes]:
        """Return an entry for each line that the data ends. The rest waits for its end."""
        *lines, rest = re.split(b"[\n\0]", self._unfinished + data)
        whole = len(rest) - len(rest) % _LONGEST_LINE
        lines.append(rest[:whole])
        self._unfinished = rest[whole:]
        return [
            b"%bPRIORITY=%d\nMESSAGE=%b\n" % (self._fields, level, line[at : at + _LONGEST_LINE])
            for line in map(bytes.rstrip, lines)
            for at in range(0, len(line), _LONGEST_LINE)
        ]
