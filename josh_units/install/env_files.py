"""What is wrong in the sources' `env_file`s. `install` and `doctor` both ask."""

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from josh_units.errors import BadInput
from josh_units.source import Source
from josh_units.system.env_file import read_env_file
from josh_units.system.env_syntax import Syntax

_MAX_WARNINGS = 20


class Flaw(NamedTuple):
    error: BadInput
    sources: list[str]
    fails_runs: bool = False


def flaws(sources: Iterable[Source]) -> Iterator[Flaw]:
    """Check each file once. One that is missing is `preflight`'s, and one of root's is root's."""
    readers: dict[tuple[str, Syntax], list[str]] = {}
    for source in sources:
        if source.env_file and os.access(source.env_file, os.R_OK):
            readers.setdefault((source.env_file, source.env_syntax), []).append(source.name)
    for (path, syntax), names in readers.items():
        try:
            reading = read_env_file(path, syntax, {})
        except BadInput as error:
            yield Flaw(error, names)
            continue
        yield from (Flaw(warning, names) for warning in reading.warnings[:_MAX_WARNINGS])
        if reading.error:
            yield Flaw(reading.error, names, fails_runs=True)
