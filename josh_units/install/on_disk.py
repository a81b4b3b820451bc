"""The unit files and links that are there now. Only files that open with our mark are ours."""

import os
from dataclasses import dataclass

from josh_units.system import layout as paths
from josh_units.system.layout import UNIT_MARK, Layout

_SUFFIXES = (".service", ".timer", ".socket", ".target")
_WANTS = (f"{paths.TARGET}.wants", "multi-user.target.wants")


@dataclass(frozen=True)
class OnDisk:
    ours: dict[str, str]
    foreign: set[str]  # an admin's own `josh-*` files, and masks
    links: set[str]


def read_units(layout: Layout, folder: str = paths.UNIT_DIR) -> OnDisk:
    root = layout.at(folder)
    ours, foreign = {}, set()
    for entry in _entries(root):
        text = ""
        if entry.is_file(follow_symlinks=False) and entry.name.endswith(_SUFFIXES):
            with open(entry, "rb") as file:
                text = file.read().decode(errors="replace")
        if text.startswith(UNIT_MARK):
            ours[entry.name] = text
        else:
            foreign.add(entry.name)
    links = {
        f"{wants}/{entry.name}"
        for wants in _WANTS
        for entry in _entries(f"{root}/{wants}")
        if entry.name in ours or (entry.name not in foreign and _is_made_by_us(entry))
    }
    return OnDisk(ours, foreign, links)


def unit_exists(layout: Layout, unit: str) -> bool:
    return os.path.isfile(layout.at(f"{paths.UNIT_DIR}/{unit}"))


def is_masked(layout: Layout, unit: str) -> bool:
    return os.path.realpath(layout.at(f"{paths.UNIT_DIR}/{unit}")) == os.devnull


def _is_made_by_us(entry: os.DirEntry[str]) -> bool:
    return entry.is_symlink() and os.readlink(entry) == f"../{entry.name}"


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return [entry for entry in os.scandir(folder) if entry.name.startswith("josh-")]
    except FileNotFoundError:
        return []
