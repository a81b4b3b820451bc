"""What can be installed, but may not work as its author expects."""

import re
from collections.abc import Iterator

from josh_units.config.loader import Config
from josh_units.errors import JoshUnitsError
from josh_units.system.layout import Layout
from josh_units.system.mounts import network_file_system
from josh_units.text.wording import quoted
from josh_units.units import render

_TMP_PATH = re.compile(r"""(?<![\w./~})-])(?:/var)?/tmp(?![\w.-])[^\s'";|&<>)]*""")


def private_tmp(config: Config) -> Iterator[str]:
    """A warning for each source that names a path in /tmp, where it will find a private one."""
    for name, source in config.sources.items():
        values = [value for variable, value in source.environment if variable != "TMPDIR"]
        found = _TMP_PATH.search(" ".join([*source.command, *values]))
        if found and render.has_private_tmp(source, config.host):
            yield (
                f"{config.places[name]}: it names {quoted(found[0])}, but the sandbox gives each "
                'run an empty /tmp and /var/tmp of its own. To share them, set writable = ["/tmp"].'
            )


def network_database(layout: Layout, database: str) -> Iterator[JoshUnitsError]:
    if kind := network_file_system(layout.at(database)):
        yield JoshUnitsError(
            f"the database {layout.at(database)} is on a network file system ({kind}), "
            "where SQLite's WAL mode can corrupt it",
            "Point [paths] database at a local disk, and run `josh-units install`.",
        )
