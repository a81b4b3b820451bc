"""The variables that a unit's own `Environment=` and `EnvironmentFile=` settings state."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from josh_units.host.service_table import Setting, values_of, words_of

_LARGEST_FILE = 1_000_000


def assigned(settings: Sequence[Setting]) -> dict[str, str]:
    """Return the variables of `Environment=`."""
    stated = (word.replace("%%", "%").partition("=") for word in words_of(settings, "Environment"))
    return {name: value for name, is_set, value in stated if is_set}


def from_files(settings: Sequence[Setting]) -> dict[str, str]:
    """Return the variables of `EnvironmentFile=`. An unreadable file is left to systemd."""
    variables: dict[str, str] = {}
    for path in _files(settings):
        from josh_units.host.env_file import parse_env_file  # here, since most fires have none

        with suppress(OSError), open(os.open(path, os.O_NONBLOCK | os.O_NOCTTY), "rb") as file:
            variables |= parse_env_file(file.read(_LARGEST_FILE) or b"", "systemd", {}).values
    return variables


def possible_secrets(settings: Sequence[Setting]) -> dict[str, str]:
    """Return all variables of the files, and the assigned ones that are named as secrets."""
    if variables := assigned(settings):
        from josh_units.guest.secrets import named_secrets  # here, since most fires have none

        variables = named_secrets(variables)
    return variables | from_files(settings)


def _files(settings: Sequence[Setting]) -> Iterator[str]:
    for value in values_of(settings, "EnvironmentFile"):
        path = value.removeprefix("-").replace("%%", "%")
        if set(path) & set("*?["):
            from glob import glob  # here, since most fires have no pattern

            yield from sorted(glob(path))
        else:
            yield path
