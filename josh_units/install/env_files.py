"""What is wrong in the sources' `env_file`s. `install` and `doctor` both ask."""

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from josh_units.errors import BadInput
from josh_units.host.env_file import UnsetVariable, read_env_file
from josh_units.model.source import Source, Syntax

_MAX_WARNINGS = 20
SET_BY_SYSTEMD = ("PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "INVOCATION_ID")


class Flaw(NamedTuple):
    """A mistake in an env_file, with the sources that it affects."""

    error: BadInput
    sources: list[str]
    fails_runs: bool = False


def flaws(sources: Iterable[Source]) -> Iterator[Flaw]:
    """Yield the mistakes in each file that we can read. A missing one is left to `preflight`."""
    readers: dict[tuple[str, Syntax | None, frozenset[str]], list[Source]] = {}
    for source in sources:
        if source.env_file and os.access(source.env_file, os.R_OK):
            outer = frozenset([*SET_BY_SYSTEMD, *dict(source.environment)])
            readers.setdefault((source.env_file, source.env_syntax, outer), []).append(source)
    for (path, syntax, outer), alike in readers.items():
        names = [source.name for source in alike]
        try:
            reading = read_env_file(path, syntax, dict.fromkeys(outer, ""))
        except BadInput as error:
            yield Flaw(error, names, fails_runs=True)
            continue
        yield from (Flaw(warning, names) for warning in reading.warnings[:_MAX_WARNINGS])
        if isinstance(reading.error, UnsetVariable):
            names = [source.name for source in alike if not _gets_more_from_its_unit(source)]
        if reading.error and names:
            yield Flaw(reading.error, names, fails_runs=True)


def _gets_more_from_its_unit(source: Source) -> bool:
    return any("Environment" in name or "Directory" in name for name, _ in source.service)
