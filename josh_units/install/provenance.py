"""Where the installed settings came from: for `show`, and for noticing a later edit.

No run depends on this, so it is no part of the plan.
"""

import json
from contextlib import suppress

from josh_units.config.loader import Config
from josh_units.store import settings
from josh_units.system import files
from josh_units.system.accounts import service_account
from josh_units.system.layout import FINGERPRINT_FILE, ORIGINS_FILE, Layout


def record(layout: Layout, config: Config) -> None:
    group = service_account().pw_gid if layout.is_live else -1
    notes: dict[str, dict[str, object]] = {
        FINGERPRINT_FILE: {"fingerprint": config.fingerprint},
        ORIGINS_FILE: {"origins": config.origins, "places": config.places},
    }
    for path, note in notes.items():
        values = {"format": settings.FORMAT, **note}
        with suppress(settings.Damaged):
            if settings.read_file(layout.at(path)) == values:
                continue
        files.write_atomically(layout.at(path), json.dumps(values) + "\n", 0o640, group)


def read_origins(layout: Layout, name: str) -> tuple[str | None, dict[str, str] | None]:
    """Where the source is declared, and the layer of each key that is set. 0.1 kept neither."""
    note = settings.read_file(layout.at(ORIGINS_FILE)) or {"origins": {}, "places": {}}
    return note["places"].get(name), note["origins"].get(name)
