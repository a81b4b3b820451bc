"""The peer of a source: its own service, with a bare Python in place of flock and the runner."""

import re
from pathlib import Path

UNITS = Path("/run/systemd/system")


def service_of(number):
    return Path(f"/etc/systemd/system/josh-s{number}.service").read_text()


def write_service(number, code):
    """Write peerNUMBER.service, which has the user and the sandbox of the source sNUMBER."""
    start = f'ExecStart=/usr/bin/python3 -c "{code}"'
    text, replaced = re.subn(r"(?m)^ExecStart=.*", start, service_of(number))
    assert replaced == 1 and "ProtectSystem=strict" in text, text
    (UNITS / f"peer{number}.service").write_text(re.sub(r"(?m)^OnFailure=.*\n", "", text))
