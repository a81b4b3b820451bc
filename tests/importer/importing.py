"""An import on a made-up host, read back by the real loader."""

import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from josh_units.config.loader import load
from josh_units.host.scope import scope_under
from josh_units.importer.importer import Importer
from josh_units.importer.inputs import File, Machine

HOMES = {"root": "/root", "ann": "/home/ann", "mail": "/var/mail", "nobody": "/nonexistent"}
MACHINE = Machine(
    zone="Europe/Berlin",
    caller="ann",
    home_of=HOMES.get,
    lacks=lambda path: path.startswith("/nonexistent"),
    has_program=lambda name: name in ("echo", "curl", "mail"),
)


@dataclass
class Result:
    text: str
    sources: list
    notes: list

    @property
    def source(self):
        (only,) = self.sources
        return only

    @property
    def modes(self):
        return [source.mode for source in self.sources]

    def said(self, kind):
        """The messages of that kind, by line."""
        return {note.line: note.message for note in self.notes if note.kind == kind}


def imported(text, path=None, *, is_in_place=False, main="", machine=MACHINE, **options):
    """`main` is a config.toml, beside which the import lands in conf.d."""
    importer = Importer(machine, time.time(), **options)
    file = File(path or "tab", text, path and Path(path), is_in_place=is_in_place)
    output = importer.configuration([file])
    sources = loaded(output, main)
    return Result(output, [sources[one.source] for one in importer.sources], importer.notes)


def loaded(text, main=""):
    accounts = {user: SimpleNamespace(pw_dir=home) for user, home in HOMES.items()}
    with (
        tempfile.TemporaryDirectory() as folder,
        patch("josh_units.config.presets.find_user", accounts.get),
    ):
        Path(folder, "conf.d").mkdir()
        Path(folder, "conf.d/cron.toml").write_text(text, encoding="utf-8")
        Path(folder, "config.toml").write_text(main)
        return load(scope_under(folder), Path(folder, "config.toml")).sources


def job(command, above=""):
    return imported(f"{above}0 2 * * * {command}\n", user="ann")
