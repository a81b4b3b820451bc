"""Taking units away without touching a run."""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from josh_units.install.on_disk import read_units
from josh_units.system import files, systemctl
from josh_units.system import layout as paths
from josh_units.system.layout import Layout


def remove_units(
    layout: Layout, units: Collection[str], links: Collection[str], *, may_stop: bool
) -> None:
    folder = Path(layout.at(paths.UNIT_DIR))
    if units and systemctl.is_running(layout):
        _wind_down(folder, units, may_stop)
    for name in (*links, *units):
        (folder / name).unlink(missing_ok=True)
    with suppress(OSError):
        (folder / f"{paths.TARGET}.wants").rmdir()


def forget_retired(layout: Layout) -> None:
    """Delete the units that were kept for a run, once it has ended."""
    if retired := read_units(layout, paths.RUNTIME_UNIT_DIR).ours:
        busy = set(map(_file_of, systemctl.busy_units("josh-*.service")))
        for name in retired.keys() - busy:
            Path(layout.at(paths.RUNTIME_UNIT_DIR), name).unlink(missing_ok=True)
            systemctl.attempt("reset-failed", name)


def _wind_down(folder: Path, units: Collection[str], may_stop: bool) -> None:
    jobs = {name for name in units if name.endswith(".service") and paths.source_of_unit(name)}
    # A doorbell that outlived its unit file would leave a FIFO which systemd refuses to reopen.
    doorbells = {name for name in units if name.endswith(".socket") and name != paths.WEB_SOCKET}
    systemctl.stop(
        systemctl.states("josh-*").keys() & (set(units) - jobs if may_stop else doorbells)
    )
    states = systemctl.states("josh-*")
    failed = [name for name in units if states.get(name) == "failed"]
    if failed:
        systemctl.attempt("reset-failed", *failed)
    # At the next reload a running unit with no file would lose its KillMode and OnFailure.
    busy = jobs.intersection(_file_of(name) for name, state in states.items() if state != "failed")
    texts = {name: (folder / name).read_text(encoding="utf-8") for name in busy}
    files.write_all_atomically(paths.RUNTIME_UNIT_DIR, texts)


def _file_of(unit: str) -> str:
    return re.sub(r"@.*\.", "@.", unit)
