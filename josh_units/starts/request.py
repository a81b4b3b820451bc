"""What a start asks for. It follows from the unit's instance and from root's request file."""

import json
import os
from typing import NamedTuple

from josh_units.system.layout import BOOT_INSTANCE, REQUEST_VARIABLE, TRIGGER_INSTANCE

CREDENTIAL = "josh-units-request"


class Request(NamedTuple):
    mode: str = "incremental"
    triggered_by: str = "manual"
    actor: str | None = None
    args: tuple[str, ...] = ()
    timeout: int | None = None  # None for the usual one, 0 for none

    def to_json(self) -> str:
        import json

        return json.dumps(self._asdict())


def is_tick(instance: str | None) -> bool:
    return instance in (None, BOOT_INSTANCE)


def read_request(instance: str | None) -> Request:
    if is_tick(instance):
        return Request(triggered_by="scheduler")
    if instance == TRIGGER_INSTANCE:
        return Request(triggered_by="external")
    text = os.environ.get(REQUEST_VARIABLE)
    if text is None and (folder := os.environ.get("CREDENTIALS_DIRECTORY")):
        with open(f"{folder}/{CREDENTIAL}", encoding="ascii") as file:
            text = file.read()
    values = json.loads(text or "{}")
    return Request(**{"actor": "systemctl", **values})
