"""Notes of fires that could not write the database. They lie in /run, which a full disk spares."""

from contextlib import suppress

from josh_units.errors import JoshUnitsError
from josh_units.host.scope import Scope
from josh_units.model import paths


def note_unrecorded(scope: Scope, name: str, fired_at: float, cause: str) -> None:
    """Store a note of a fire that could write no record, for whoever accounts for its tick."""
    from josh_units.host import files  # here, since an ordinary fire has no use for it

    with suppress(OSError, JoshUnitsError):
        files.ensure_folder(scope.at(paths.UNRECORDED_DIR))
        files.write_atomically(scope.at(paths.unrecorded_file(name)), f"{fired_at} {cause}")


def why_unrecorded(scope: Scope, name: str, first: float, until: float) -> str | None:
    """Return what kept the last fire from the records, if it came in that time."""
    with suppress(OSError, ValueError), open(scope.at(paths.unrecorded_file(name)), "rb") as file:
        fired_at, cause = file.read(500).decode().split(" ", 1)
        if first <= float(fired_at) <= until:
            return f"its fire came, but {cause}"
    return None
