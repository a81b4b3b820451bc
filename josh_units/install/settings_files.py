"""Writing what goes with the installed settings: private parts, origins and ranges.

A source's settings are split into what operators may read and what only root may. The origins are
for `show` and for noticing a later edit. No run depends on them, so they are no part of the plan.
"""

import json
import os
import secrets
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from josh_units.config.loader import Config
from josh_units.config.redaction import REDACTED_FIELDS, for_operators
from josh_units.host import files, settings
from josh_units.host.scope import Scope
from josh_units.host.settings import Range
from josh_units.model import paths
from josh_units.model.paths import FINGERPRINT_FILE, OPERATORS, ORIGINS_FILE
from josh_units.model.source import SETTINGS_FORMAT, Installed


def with_private_id(new: Installed, before: Installed | None) -> Installed:
    """Return the settings with the id of their private file, which changes with its content.

    It is random, since a digest would let anyone who can read the unit try out passwords.
    """
    if not for_operators(new.source).is_redacted:
        return new
    kept = before.private_id if before and _private_text(before) == _private_text(new) else None
    return new._replace(private_id=kept or secrets.token_hex(8))


def public_part(installed: Installed) -> Installed:
    """Return the settings as operators may read them."""
    if installed.private_id is None:
        return installed
    return installed._replace(source=for_operators(installed.source))


def write_private_files(scope: Scope, sources: Collection[Installed]) -> None:
    """Write the private files of those of the sources that have one."""
    texts = {_file_name(one): _private_text(one) for one in sources if one.private_id}
    files.write_all_atomically(scope.at(paths.PRIVATE_DIR), texts, 0o600)


def remove_unused_private_files(scope: Scope, sources: Collection[Installed]) -> None:
    """Delete the private files that none of these sources names."""
    wanted = {_file_name(one) for one in sources if one.private_id}
    for file in Path(scope.at(paths.PRIVATE_DIR)).glob("*"):
        if file.name not in wanted:
            file.unlink()


def _file_name(installed: Installed) -> str:
    return Path(settings.private_file(installed.source.name, str(installed.private_id))).name


def _private_text(installed: Installed) -> str:
    values = {key: getattr(installed.source, key) for key in REDACTED_FIELDS}
    return json.dumps({"format": installed.format, **values}, indent=2) + "\n"


def write_origins(scope: Scope, config: Config) -> None:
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


def write_range(scope: Scope, asked: Range) -> None:
    """Store a source's range in a file that operators may read and only root may change."""
    file = settings.range_file(scope, asked.source)
    files.make_folder(os.path.dirname(file), 0o750, group=scope.group_id(OPERATORS))
    scope.write_for_operators(file, settings.range_to_json(asked))
