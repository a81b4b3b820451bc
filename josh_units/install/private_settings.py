"""Splitting a source's installed settings into what operators may read and what only root may."""

import json
import secrets
from collections.abc import Collection
from pathlib import Path

from josh_units.config.redaction import REDACTED_FIELDS, for_operators
from josh_units.host import files, settings
from josh_units.host.scope import Scope
from josh_units.model import paths
from josh_units.model.source import Installed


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


def write(scope: Scope, sources: Collection[Installed]) -> None:
    """Write the private files of those of the sources that have one."""
    texts = {_file_name(one): _private_text(one) for one in sources if one.private_id}
    files.write_all_atomically(scope.at(paths.PRIVATE_DIR), texts, 0o600)


def remove_all_but(scope: Scope, sources: Collection[Installed]) -> None:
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
