"""Keeping the configuration's secrets private: in its own files, and out of the public units."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from josh_units.config.documents import Documents
from josh_units.config.edits import config_files
from josh_units.config.keys import INVALID
from josh_units.config.loader import Config
from josh_units.config.redaction import REDACTED_FIELDS, without_secrets
from josh_units.errors import BadInput
from josh_units.guest.secrets import named_secrets, secrets_in_text
from josh_units.host import unit_variables
from josh_units.host.accounts import find_group
from josh_units.host.scope import Scope
from josh_units.host.service_table import Setting, values_of
from josh_units.model.paths import OPERATORS
from josh_units.model.source import Source

_LEFTOVER = re.compile(r"(~|\.(bak|orig|old|save|dpkg-old|dpkg-bak))$")


def restrict_config_files(main: str) -> list[str]:
    """Close the configuration's files to jobs, and those with secrets to operators too.

    Returns warnings of the files that operators can no longer read, or that jobs still can.
    """
    warnings = []
    with suppress(OSError, BadInput):  # an upgrade must not stop at a configuration that has gone
        for file in filter(Path.is_file, _with_leftovers(Path(main))):
            try:
                if reason := _close(file):
                    warnings.append(f"{file} holds {reason}, so now only its owner can read it")
            except OSError as error:
                warnings.append(f"any job can read {file}, which stays open ({error.strerror})")
    return warnings


def share_unless_secret(scope: Scope, file: Path) -> None:
    """Let operators read a configuration file that we have just made, unless it holds a secret."""
    if not any(_private_parts(file)):
        scope.share_with_operators(file)


def secrets_in_units(config: Config) -> Iterator[BadInput]:
    """Yield each secret that would stand in a unit, which every user can read."""
    for name, source in config.sources.items():
        keys = [f"service.{key}" for key in _settings_with_secrets(source.service)]
        if source.preset != "cron" and secrets_in_text(source.description or ""):
            keys.append("description")
        for key in keys:
            problem = f"{key} holds what looks like a secret, and every user can read a unit"
            yield BadInput(f"{config.places[name]}: {problem}", "Move it to an env_file.")


def _settings_with_secrets(service: Sequence[Setting]) -> list[str]:
    credentials = dict(one.partition(":")[::2] for one in values_of(service, "SetCredential"))
    variables = {"Environment": unit_variables.assigned(service), "SetCredential": credentials}
    found = [key for key, values in variables.items() if named_secrets(values)]
    return list(dict.fromkeys([*found, *(key for key, text in service if secrets_in_text(text))]))


def _with_leftovers(main: Path) -> list[Path]:
    """The configuration's files, and the copies that editors and dpkg have made of them."""
    files = config_files(main)
    names = {file.name for file in files}
    beside = (one for folder in {file.parent for file in files} for one in folder.iterdir())
    leftovers = (one for one in beside if _LEFTOVER.sub("", one.name) in names)
    return [*files, *(one for one in leftovers if one.name not in names and not one.is_symlink())]


def _close(file: Path) -> str | None:
    """Gives the reason, if it has been closed to operators as well."""
    found = file.stat()
    mode = stat.S_IMODE(found.st_mode)
    if mode & 0o077 and (reason := next(_private_parts(file), None)):
        os.chmod(file, mode & 0o700)
        return reason
    # A group that may edit the file keeps it.
    if mode & 0o004 and not (found.st_gid and mode & 0o020):
        os.chmod(file, mode & 0o700 | 0o040)
        os.chown(file, -1, find_group(OPERATORS) or -1)
    elif mode & 0o007:
        os.chmod(file, mode & 0o770)
    return None


def _private_parts(file: Path) -> Iterator[str]:
    documents = Documents()
    documents.add(file)
    alerts = documents.tables["alerts"]
    yield from (f"a {key}" for key in ("webhook_url", "heartbeat_url") if key in alerts)
    tables = [*documents.sources.values(), *documents.discoveries]
    for settings in (alerts, documents.tables["defaults"], *(table.settings for table in tables)):
        if settings.get("preset") == "cron":
            yield "lines of a crontab"
        if _has_secret(settings):
            yield "what looks like a secret"


def _has_secret(settings: dict[str, Any]) -> bool:
    keys = (*REDACTED_FIELDS, "service")
    source = Source("", **{k: v for k, v in settings.items() if k in keys and v is not INVALID})
    return without_secrets(source).is_redacted or bool(_settings_with_secrets(source.service))
