"""What a start asks for. It follows from the unit's instance and from root's request file."""

from __future__ import annotations

import os

from josh_units import quick_json
from josh_units.layout import BOOT_INSTANCE, REQUEST_VARIABLE, TRIGGER_INSTANCE
from josh_units.record import Record

CREDENTIAL = "josh-units-request"


class Request(Record):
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
    values = quick_json.loads(text or "{}")
    return Request(**{"actor": "systemctl", **values})
