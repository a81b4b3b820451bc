"""The variables of a source's `env_file`, which go to the job and never into our environment."""

import os

from josh_units.source import Source
from josh_units.system import layout as paths
from josh_units.system.layout import Layout

_SET_BY_SYSTEMD_OR_US = (
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "PWD",
    "TMPDIR",
    "LANG",
    "LANGUAGE",
    "INVOCATION_ID",
    "JOURNAL_STREAM",
    "NOTIFY_SOCKET",
    "CREDENTIALS_DIRECTORY",
)
_THEIR_PREFIXES = ("JOSH_UNITS_", "LC_", "MEMORY_PRESSURE_", "SYSTEMD_", "TRIGGER_")


def read_variables(layout: Layout, source: Source) -> dict[str, str]:
    """Raises BadInput if the file cannot be read."""
    if not source.env_file:
        return {}
    copy = os.environ.get(paths.ENV_FILE_VARIABLE) or _credential()
    if not copy:
        return _read_by_systemd(source)
    from josh_units.system.env_file import read_env_file  # here, since most fires have no file

    outer = {**os.environ, **source.fixed_environment(layout)}
    reading = read_env_file(source.env_file, source.env_syntax, outer, copy=copy)
    if reading.error:
        raise reading.error
    return reading.values


def _credential() -> str | None:
    """Find the file in a unit where an empty `Environment=` has cleared our variable."""
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    path = f"{folder}/{paths.ENV_FILE_CREDENTIAL}"
    return path if folder and os.path.exists(path) else None


def _read_by_systemd(source: Source) -> dict[str, str]:
    """In a unit that 0.1 wrote, the file's variables are those of ours that nothing else set."""
    stated = " ".join(value for name, value in source.service if name == "Environment")
    stated_names = {word.lstrip("\"'").partition("=")[0] for word in stated.split()}
    return {
        name: value
        for name, value in os.environ.items()
        if name not in (*_SET_BY_SYSTEMD_OR_US, *stated_names)
        and not name.startswith(_THEIR_PREFIXES)
    }
