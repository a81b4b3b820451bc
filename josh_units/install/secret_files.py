"""Keeping secrets private: in the configuration, its env_files and URL files, and out of units."""

import grp
import os
import re
import shlex
import stat
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from josh_units.config.documents import read_document
from josh_units.config.fingerprints import config_files
from josh_units.config.keys import INVALID
from josh_units.config.loader import Config
from josh_units.config.redaction import REDACTED_FIELDS, without_secrets
from josh_units.errors import BadInput
from josh_units.guest.secrets import Secret, named_secrets, secrets_among, secrets_in_text
from josh_units.host import unit_variables
from josh_units.host.accounts import Identity, find_group, job_identity
from josh_units.host.env_file import SET_BY_SYSTEMD, read_env_file
from josh_units.host.scope import Scope
from josh_units.host.service_table import Setting, values_of
from josh_units.model import paths
from josh_units.model.paths import OPERATORS
from josh_units.model.source import Source

_URL_KEYS = ("webhook_url_file", "heartbeat_url_file", "apprise_file")
_LEFTOVER = re.compile(r"(~|\.(bak|orig|old|save|dpkg-old|dpkg-bak))$")


class SecretFile(NamedTuple):
    """An env_file or URL file, with the key that names it."""

    key: str
    path: str
    source: Source | None = None  # the first that names it, if it is an env_file

    def __str__(self) -> str:
        return f"{self.key} {self.path}"


class _JobUser(NamedTuple):
    name: str
    identity: Identity
    own_groups: set[str | None]  # of its sources


def restrict_own_files(scope: Scope, config: Config) -> Iterator[str]:
    """Close the files in our own folder that are open to all. Yields a warning for each."""
    for file in _files(scope, config):
        mode = stat.S_IMODE(os.stat(file.path).st_mode)
        if mode & 0o006 and _is_in_own_folder(scope, file.path):
            try:
                os.chmod(file.path, mode & 0o700)
                yield f"{file} was open to every user, so now only its owner can read it"
            except OSError as error:
                yield f"{file} stays open to every user ({error.strerror})"


def exposed_files(
    scope: Scope, config: Config, *, skip_own_folder: bool = False
) -> Iterator[BadInput]:
    """Yield each way in which a stranger could read a secret, or choose what root reads.

    `skip_own_folder` passes over the modes that `restrict_own_files` is about to correct.
    """
    found = _files(scope, config)
    users = _job_users(config) if found and scope.can_switch_user else []
    for file in found:
        if not (skip_own_folder and _is_in_own_folder(scope, file.path)):
            fix = f"Run `chmod 600 {shlex.quote(file.path)}`."
            if _is_open_to_all(file.path, stat.S_IWOTH):
                yield BadInput(f"every user can write the {file}", fix)
            elif _is_open_to_all(file.path, stat.S_IROTH) and (what := _certain_secret(file)):
                yield BadInput(f"every user can read {what} in the {file}", fix)
        for user in users:
            if folder := _folder_to_swap_in(file.path, user):
                yield BadInput(
                    f"a job of {user.name} could put another file in place of the {file}, "
                    f"since it can write {folder}",
                    f"Move the file to {_own_folder(scope)}, or if it is for that user alone, "
                    f"run `chown {user.name} {shlex.quote(file.path)}`.",
                )
                break


def possible_exposures(scope: Scope, config: Config) -> Iterator[str]:
    """Yield a warning for each open file whose values are secrets only by their looks."""
    for file in _files(scope, config):
        is_open = _is_open_to_all(file.path, stat.S_IROTH)
        if is_open and not _is_in_own_folder(scope, file.path) and (secrets := _secrets(file)):
            fix = f"If that is a secret, run `chmod 600 {shlex.quote(file.path)}`."
            yield f"every user can read {secrets[0].label} in the {file}. {fix}"


def _files(scope: Scope, config: Config) -> list[SecretFile]:
    """Each file once, if it exists. Under `--root` none is judged, as it is another host's."""
    named = [SecretFile(key, getattr(config.alerts, key)) for key in _URL_KEYS]
    for source in config.sources.values():
        named.append(SecretFile("ping_url_file", source.ping_url_file or ""))
        named.append(SecretFile("env_file", source.env_file or "", source))
    first_uses = {file.path: file for file in reversed(named) if file.path and not scope.is_trial}
    return [file for file in reversed(first_uses.values()) if os.path.isfile(file.path)]


def _own_folder(scope: Scope) -> str:
    return os.path.dirname(scope.at(paths.CONFIG_FILE))


def _is_in_own_folder(scope: Scope, path: str) -> bool:
    return Path(path).resolve().is_relative_to(Path(_own_folder(scope)).resolve())


def _is_open_to_all(path: str, access: int) -> bool:
    real = Path(path).resolve()
    can_be_reached = all(folder.stat().st_mode & stat.S_IXOTH for folder in real.parents)
    return can_be_reached and bool(real.stat().st_mode & access)


def _certain_secret(file: SecretFile) -> str | None:
    if file.source is None:
        return "the URL"
    return next((secret.label for secret in _secrets(file) if secret.is_named), None)


def _secrets(file: SecretFile) -> list[Secret]:
    """Those of an `env_file`. One that cannot be read is reported by another check."""
    if file.source is None:
        return []
    outer = dict.fromkeys([*SET_BY_SYSTEMD, *dict(file.source.environment)], "")
    with suppress(BadInput):
        return secrets_among(read_env_file(file.path, file.source.env_syntax, outer).values)
    return []


def _job_users(config: Config) -> list[_JobUser]:
    """Whom the jobs run as, other than root. A missing user is for `preflight` to complain of."""
    own_groups = defaultdict(set)
    for source in config.sources.values():
        settings = tuple(one for one in source.service if one[0].endswith(("Group", "Groups")))
        own_groups[source.user, settings].add(source.own_group)
    users = []
    for (name, settings), groups in own_groups.items():
        with suppress(BadInput):
            users.append(_JobUser(name, job_identity(name, None, settings), groups))
    return [user for user in users if user.identity.uid]


def _folder_to_swap_in(path: str, user: _JobUser) -> Path | None:
    """A folder on the way to the file that the user can change, unless the file is its own."""
    if os.stat(path).st_uid == user.identity.uid:
        return None
    ways = (Path(path), Path(path).resolve())
    steps = (step for way in ways for step in (way, *way.parents))
    return next((step.parent for step in steps if _can_replace(step, user)), None)


def _can_replace(entry: Path, user: _JobUser) -> bool:
    folder, identity = entry.parent.stat(), user.identity
    if folder.st_uid == identity.uid:
        return True
    if folder.st_mode & stat.S_ISVTX and entry.lstat().st_uid != identity.uid:
        return False
    with suppress(KeyError):
        if grp.getgrgid(folder.st_gid).gr_name in user.own_groups:
            identity = identity._replace(groups=(*identity.groups, folder.st_gid))
    with identity.acting():
        return os.access(entry.parent, os.W_OK, effective_ids=True)


def restrict_config_files(scope: Scope, main: str) -> list[str]:
    """Close the configuration's files with secrets to all others, and the rest of ours to jobs.

    Returns warnings of the files that operators can no longer read, or that jobs still can.
    """
    warnings = []
    with suppress(OSError, BadInput):  # an upgrade must not stop at a configuration that has gone
        for file in filter(Path.is_file, _with_leftovers(Path(main))):
            try:
                if reason := _close(file, is_ours(scope, file)):
                    warnings.append(f"{file} holds {reason}, so now only its owner can read it")
            except OSError as error:
                warnings.append(f"any job can read {file}, which stays open ({error.strerror})")
    return warnings


def is_ours(scope: Scope, file: Path) -> bool:
    """Whether a configuration file really lies in our folder, and in no git checkout there."""
    usual, real = Path(_own_folder(scope)), file.resolve()
    own = usual.parent.resolve() / usual.name  # if that is a link, it leads to another's folder
    inside = [folder for folder in real.parents if folder.is_relative_to(own)]
    return bool(inside) and not any(os.path.lexists(folder / ".git") for folder in inside)


def holds_secret(file: Path, text: str | None = None) -> bool:
    """Whether a configuration file, or `text` in its place, is for its owner alone."""
    return any(_private_parts(file, text))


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


def _close(file: Path, may_close_to_jobs: bool) -> str | None:
    """Gives the reason, if it has been closed to operators as well."""
    found = file.stat()
    mode = stat.S_IMODE(found.st_mode)
    if mode & 0o077 and (reason := next(_private_parts(file), None)):
        os.chmod(file, mode & 0o700)
        return reason
    if not may_close_to_jobs:
        return None
    # A group that may edit the file keeps it.
    if mode & 0o004 and not (found.st_gid and mode & 0o020):
        os.chmod(file, mode & 0o700 | 0o040)
        os.chown(file, -1, find_group(OPERATORS) or -1)
    elif mode & 0o007:
        os.chmod(file, mode & 0o770)
    return None


def _private_parts(file: Path, text: str | None = None) -> Iterator[str]:
    documents = read_document(file, text)
    alerts = documents.tables["alerts"]
    yield from (f"a {key}" for key in ("webhook_url", "heartbeat_url") if key in alerts)
    tables = [*(table for _, table in documents.source_tables), *documents.discoveries]
    for settings in (alerts, documents.tables["defaults"], *(table.settings for table in tables)):
        if settings.get("preset") == "cron":
            yield "lines of a crontab"
        if _has_secret(settings):
            yield "what looks like a secret"


def _has_secret(settings: dict[str, Any]) -> bool:
    keys = (*REDACTED_FIELDS, "service")
    source = Source("", **{k: v for k, v in settings.items() if k in keys and v is not INVALID})
    return without_secrets(source).is_redacted or bool(_settings_with_secrets(source.service))
