"""Writing the file of a source's range, which operators may read and only root may change."""

import os

from josh_units.host import files, settings
from josh_units.host.scope import Scope
from josh_units.host.settings import Range
from josh_units.model.paths import OPERATORS


def write_range(scope: Scope, asked: Range) -> None:
    """Store a source's range in a file that operators may read and only root may change."""
    file = settings.range_file(scope, asked.source)
    files.make_folder(os.path.dirname(file), 0o750, group=scope.group_id(OPERATORS))
    scope.write_for_operators(file, settings.range_to_json(asked))
