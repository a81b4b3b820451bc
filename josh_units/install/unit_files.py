"""Reading, verifying and removing unit files, without touching a run.

Only files that open with our mark are ours.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from josh_units.errors import BadInput, Mistakes
from josh_units.host import files
from josh_units.host.scope import Scope
from josh_units.model import paths
from josh_units.model.paths import UNIT_MARK, source_of_unit

_SUFFIXES = (".service", ".timer", ".path", ".socket", ".target")
_WANTS = (f"{paths.TARGET}.wants", "multi-user.target.wants", "default.target.wants")
_UNIT_NAME = re.compile(r"josh-[\w.@-]+\.(?:service|timer|path|socket|target)")
_NAME_DELIMITERS = (
    ("-", ".lock"),
    ("-", ".service"),
    ("/", "\n"),
    ("-", "\n"),
    (" ", " "),
    (" ", "\n"),
)
_ALWAYS_VALID = re.compile(r"^(#|BindReadOnlyPaths=).*\n|REVISION=\w+", re.MULTILINE)


@dataclass(frozen=True)
class UnitsOnDisk:
    """The `josh-*` files and links in a folder of units."""

    ours: dict[str, str]
    foreign: set[str]  # an admin's own `josh-*` files, and masks
    links: set[str]


def read_units(scope: Scope, folder: str = paths.UNIT_DIR) -> UnitsOnDisk:
    """Read the units in the folder, and tell ours from an admin's own."""
    root = scope.at(folder)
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
    return UnitsOnDisk(ours, foreign, links)


def is_masked(scope: Scope, unit: str) -> bool:
    """Whether `systemctl mask` has put a link in the unit's place."""
    return os.path.realpath(scope.at(f"{paths.UNIT_DIR}/{unit}")) == os.devnull


def _is_made_by_us(entry: os.DirEntry[str]) -> bool:
    return entry.is_symlink() and os.readlink(entry) == f"../{entry.name}"


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return [entry for entry in os.scandir(folder) if entry.name.startswith("josh-")]
    except FileNotFoundError:
        return []


def remove_units(
    scope: Scope, units: Collection[str], links: Collection[str], *, may_stop: bool
) -> None:
    """Stop and delete these units and links. A running job keeps a copy of its unit in /run."""
    folder = Path(scope.at(paths.UNIT_DIR))
    if units and scope.manager.is_running:
        _stop_before_removal(scope, folder, units, may_stop)
    for name in (*links, *units):
        (folder / name).unlink(missing_ok=True)
    with suppress(OSError):
        (folder / f"{paths.TARGET}.wants").rmdir()


def forget_retired(scope: Scope) -> None:
    """Delete the units that were kept for a run, once it has ended."""
    if retired := read_units(scope, paths.RUNTIME_UNIT_DIR).ours:
        busy = set(map(_file_of, scope.manager.systemctl.busy_units("josh-*.service")))
        for name in retired.keys() - busy:
            Path(scope.at(paths.RUNTIME_UNIT_DIR), name).unlink(missing_ok=True)
            scope.manager.systemctl.attempt("reset-failed", name.replace("@.", "@*."))


def _stop_before_removal(
    scope: Scope, folder: Path, units: Collection[str], may_stop: bool
) -> None:
    jobs = {name for name in units if name.endswith(".service") and paths.source_of_unit(name)}
    # A socket that outlived its unit file would leave a FIFO which systemd refuses to reopen.
    wake_sockets = {name for name in units if name.endswith(".socket") and name != paths.WEB_SOCKET}
    scope.manager.systemctl.stop(
        scope.manager.systemctl.states("josh-*").keys()
        & (set(units) - jobs if may_stop else wake_sockets)
    )
    states = scope.manager.systemctl.states("josh-*")
    failed = [
        name
        for name, state in states.items()
        if state == "failed" and (name in units or _file_of(name) in units)
    ]
    if failed:
        scope.manager.systemctl.attempt("reset-failed", *failed)
    # At the next reload a running unit with no file would lose its KillMode and OnFailure.
    busy = jobs.intersection(_file_of(name) for name, state in states.items() if state != "failed")
    texts = {name: (folder / name).read_text(encoding="utf-8") for name in busy}
    files.ensure_folder(scope.at(paths.RUNTIME_UNIT_DIR))
    files.write_all_atomically(scope.at(paths.RUNTIME_UNIT_DIR), texts)


def _file_of(unit: str) -> str:
    return re.sub(r"@.*\.", "@.", unit)


def verify(
    scope: Scope, changed: dict[str, str], every_unit: dict[str, str], places: dict[str, str]
) -> list[str]:
    """Raise what systemd has against our units, or return a warning if it could not say."""
    from tempfile import TemporaryDirectory  # here, since each health pass imports this module

    if not changed or not shutil.which("systemd-analyze"):
        return []
    chosen = list({_shape(name, text): name for name, text in changed.items()}.values())
    partners = [name.replace(".socket", ".service") for name in chosen]
    systemctl = scope.manager.systemctl
    with TemporaryDirectory() as folder:
        for name in {*chosen, *partners} & every_unit.keys():
            Path(folder, name).write_text(_without_boot_id(every_unit[name]), encoding="utf-8")
        search_path = f"{folder}:/lib/systemd/{systemctl.kind}"
        done = subprocess.run(
            # Without `--recursive-errors` it exits 0 on lines that it ignores.
            [
                "systemd-analyze",
                *systemctl.options,
                "verify",
                "--man=no",
                "--recursive-errors=no",
                *chosen,
            ],
            cwd=folder,
            env=systemctl.environment | {"SYSTEMD_UNIT_PATH": search_path},
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
    if done.returncode == 0:
        return []
    complaints = {}
    for line in done.stderr.replace(f"{folder}/", "").splitlines():
        if unit := _UNIT_NAME.match(line):
            place = places.get(source_of_unit(unit[0]) or "", unit[0])
            said = re.sub(r"^[:\d ]+|,? [iI]gnoring\.?$|\.$", "", line[unit.end() :])
            hint = "Check its service table against systemd.exec(5)."
            complaints[place, said] = BadInput(f"{place}: systemd refuses its unit: {said}", hint)
    if complaints:
        raise Mistakes(list(complaints.values()))
    return [f"systemd-analyze could not verify the units: {' '.join(done.stderr.split())[:200]}"]


def _shape(name: str, text: str) -> tuple[str, str]:
    """What is left of a unit without its source's name. Units of one shape are checked once."""
    source = source_of_unit(name)
    settings, _, own = text.partition("# From the source's service table.")
    for before, after in _NAME_DELIMITERS if source else ():
        settings = settings.replace(f"{before}{source}{after}", before + after)
    return name.rpartition(".")[2], _ALWAYS_VALID.sub("", settings) + own


def _without_boot_id(text: str) -> str:
    """Fill `%b` in, which systemd cannot do in a chroot that has no /proc."""
    return re.sub("%.", lambda found: "0" if found[0] == "%b" else found[0], text)
