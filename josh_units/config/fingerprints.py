"""Noticing an edit that is not installed, cheaply enough for every `status`."""

import os
import re
from hashlib import sha256
from pathlib import Path

from josh_units.errors import BadInput, JoshUnitsError
from josh_units.host import settings
from josh_units.host.old_formats import is_same_fingerprint
from josh_units.host.scope import Scope
from josh_units.model.paths import FINGERPRINT_FILE

_LONG_STRING = re.compile(rb"""('{3}|"{3}).*?\1""", re.DOTALL)


def config_files(main: Path, to_come: Path | None = None) -> list[Path]:
    """List `main` and conf.d/*.toml, without the leftovers of editors and of dpkg."""
    folder = main.parent / "conf.d"
    try:
        names = sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        if folder.is_symlink():
            problem = f"{folder} is a link to {folder.readlink()}, where there is no folder"
            raise BadInput(problem, "Mend the link, or delete it to drop its sources.") from None
        names = []
    except OSError as error:
        raise BadInput(f"{folder}: {error.strerror}", "Check its mode.") from None
    if to_come and to_come != main:
        names = sorted({*names, to_come.name})
    further = [
        folder / name for name in names if name.lower().endswith(".toml") and name[0] not in ".#~"
    ]
    return [main, *further] if os.path.lexists(main) or to_come == main or not further else further


def fingerprint(main: Path) -> str | None:
    """Return a digest of the files without their comment lines, or None if they cannot be read
    again.

    A second one follows for strings of several lines, in which a `#` or an indent is no comment.
    """
    try:
        files = config_files(main)
        if not all(file.is_file() for file in files):  # a pipe can be read only once
            return None
        texts = [file.read_bytes().splitlines() for file in files]
    except (OSError, BadInput):
        return None
    lines = (line.strip() for text in texts for line in text)
    kept = b"".join(line + b"\n" for line in lines if line[:1] not in b"#")
    strings = b"".join(m[0] for text in texts for m in _LONG_STRING.finditer(b"\n".join(text)))
    return sha256(kept).hexdigest() + sha256(strings).hexdigest()


def edited_file(scope: Scope) -> str | None:
    """Return the installed main file's path, if it or its conf.d has been edited since."""
    try:
        installed = (settings.read_file(scope.at(FINGERPRINT_FILE)) or {}).get("fingerprint")
        main = settings.read_host(scope).config
    except JoshUnitsError:
        return None  # the verb itself has more to say of that
    present = fingerprint(Path(main)) if installed else None
    return main if present and not is_same_fingerprint(str(installed), present) else None
