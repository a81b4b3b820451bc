"""An address to listen on."""

import ipaddress
import re
from dataclasses import dataclass

from josh_units.config import kinds
from josh_units.errors import BadInput
from josh_units.text.wording import quoted

_HINT = 'Write an IP address and a port, like "127.0.0.1:8787" or "[::1]:8787".'


@dataclass(frozen=True)
class Address:
    ip: str
    port: int

    @property
    def is_ipv6(self) -> bool:
        return ":" in self.ip

    def __str__(self) -> str:
        return f"[{self.ip}]:{self.port}" if self.is_ipv6 else f"{self.ip}:{self.port}"


def read_address(value: object, *, lowest_port: int = 1) -> Address:
    """Read an IP address with a port.

    Both are needed: systemd looks up no names, and opens a bare port to the whole network.
    """
    text = str(value).strip()
    found = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|([0-9.]+|localhost)):([0-9]{1,9})", text)
    refusal = BadInput(f"{quoted(text)} is not an address to listen on", _HINT)
    if not found:
        raise refusal
    try:
        ip = ipaddress.ip_address(found[1] or found[2].replace("localhost", "127.0.0.1"))
    except ValueError:
        raise refusal from None
    if not lowest_port <= (port := int(found[3])) <= 65535:
        raise BadInput(f"there is no port {port}", "Use 1 to 65535.")
    return Address(str(ip), port)


LISTEN = kinds.plain(
    lambda value: str(read_address(value)), type="string", examples=["127.0.0.1:8787"]
)
