"""Where the installed settings came from: for `show`, and for noticing a later edit.

No run depends on this, so it is no part of the plan.
"""

import json
from contextlib import suppress

from josh_units.config.loader import Config
from josh_units.host import settings
from josh_units.host.scope import Scope
from josh_units.model.paths import FINGERPRINT_FILE, ORIGINS_FILE
from josh_units.model.source import SETTINGS_FORMAT


def record(scope: Scope, config: Config) -> None:
    """Store the configuration's fingerprint and the origin of each key, if they have changed."""
    notes: dict[str, dict[str, object]] = {
        FINGERPRINT_FILE: {"fingerprint": config.fingerprint},
        ORIGINS_FILE: {"origins": config.origins, "places": config.places},
    }
    for path, note in notes.items():
        values = {"format": SETTINGS_FORMAT, **note}
        with suppress(settings.Damaged):
            if settings.read_file(scope.at(path)) == values:
                continue
        scope.write_for_operators(scope.at(path), json.dumps(values) + "\n")


def read_origins(scope: Scope, name: str) -> tuple[str | None, dict[str, str] | None]:
    """Return where the source is declared, and the layer of each key that is set, if known."""
    note = settings.read_file(scope.at(ORIGINS_FILE)) or {"origins": {}, "places": {}}
    return note["places"].get(name), note["origins"].get(name)
