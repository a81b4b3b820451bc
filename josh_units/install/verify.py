"""systemd's own check of the units, before any is put in place."""

import re
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from josh_units.errors import BadInput, Mistakes
from josh_units.host.scope import Scope
from josh_units.model.paths import REVISION_VARIABLE, source_of_unit

_UNIT_NAME = re.compile(r"josh-[\w.@-]+\.(?:service|timer|socket|target)")
_NAME_DELIMITERS = (("-", ".lock"), ("/", "@"), ("/", "\n"), ("-", "\n"), (" ", " "), (" ", "\n"))
_ALWAYS_VALID = re.compile(rf"^(#|BindReadOnlyPaths=).*\n|{REVISION_VARIABLE}=\w+", re.MULTILINE)


def verify(
    scope: Scope, changed: dict[str, str], every_unit: dict[str, str], places: dict[str, str]
) -> list[str]:
    """Raise what systemd has against our units, or return a warning if it could not say."""
    if not changed or not shutil.which("systemd-analyze"):
        return []
    chosen = list({_shape(name, text): name for name, text in changed.items()}.values())
    partners = [name.replace(".socket", ".service") for name in chosen]
    systemctl = scope.manager.systemctl
    with TemporaryDirectory() as folder:
        for name in {*chosen, *partners} & every_unit.keys():
            Path(folder, name).write_text(every_unit[name], encoding="utf-8")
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
