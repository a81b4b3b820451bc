"""`validate`: checking a configuration with no root, no systemd and nothing installed.

A finding is a mistake on every host, or a fault of this machine, which may not be the host that the
files are for, or something that could not be checked here.
"""

import errno
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from josh_units.config.loader import Config, load, once_per_template
from josh_units.errors import BadInput, Mistakes
from josh_units.host.accounts import job_identity
from josh_units.host.scope import Scope
from josh_units.install import checks, presence, render, secret_files, unit_files
from josh_units.model import paths
from josh_units.model.source import Installed
from josh_units.text.wording import some_of

_ON_THE_HOST = (
    "what each job's user may use, the alerts' channels, and what is installed already; "
    "`sudo josh-units install --dry-run` on the host checks those"
)


@dataclass
class Report:
    """What `validate` has found."""

    sources: list[str] = field(default_factory=list)
    mistakes: list[BadInput] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)


def main_file(named: Path) -> Path:
    """Return the main file of the configuration that a folder, or a file in conf.d, belongs to."""
    path, usual = Path(os.path.abspath(named)), os.path.basename(paths.CONFIG_FILE)
    if path.name != usual and not path.exists():  # or a conf.d beside it would pass for it
        raise BadInput(f"{path} does not exist", "Name the main file, or its folder.")
    folder = path if path.is_dir() else path.parent
    if folder.name == "conf.d":
        return folder.parent / usual
    return folder / usual if path.is_dir() else path


def validate(scope: Scope, file: Path, *, is_strict: bool) -> Report:
    """Check the file and its conf.d. If `is_strict`, this machine's faults are mistakes too."""
    report, faults = Report(), list[BadInput]()
    try:
        config = load(scope, file, import_classes=True, host_faults=faults)
    except BadInput as error:
        report.mistakes += error.mistakes if isinstance(error, Mistakes) else [error]
        report.not_checked.append("scripts, programs and users, until these mistakes are mended")
    else:
        if faults:
            report.not_checked.append("the classes and discovered sources that were not imported")
        elif not config.sources:
            report.mistakes.append(BadInput(f"{file} declares no sources", "Add a [source.NAME]."))
        faults += _check(scope, config, report)
    for fault in faults:
        if os.strerror(errno.EACCES) in fault.message:
            report.not_checked.append(fault.message)
        elif is_strict:
            report.mistakes.append(fault)
        else:
            report.warnings.append(f"on this machine only: {fault}")
    found = (once_per_template(report.warnings), once_per_template(report.not_checked))
    return Report(report.sources, once_per_template(report.mistakes), *found)


def _check(scope: Scope, config: Config, report: Report) -> list[BadInput]:
    """Add to the report what is sure of a configuration that loads, and return the faults."""
    report.sources = sorted(config.sources)
    report.mistakes += checks.mistakes_on_any_host(config)
    report.mistakes += (error for errors in config.misleading.values() for error in errors)
    report.warnings += config.warnings
    _verify_service_tables(scope, config, report)
    faults = [
        *_unknown_accounts(config),
        *secret_files.exposed_files(scope, config, skip_own_folder=True),
    ]
    for place, absence in presence.of_config(config):
        error = absence.error.within(place)
        if not absence.is_certain:
            report.warnings.append(str(error))
        elif absence.is_program and _is_beside(config, absence.path):
            report.mistakes.append(error)
        else:
            faults.append(error)
    for flaw in checks.env_file_flaws(config.sources.values()):
        if flaw.fails_runs:
            faults.append(flaw.error)
        else:
            report.warnings.append(str(flaw.error))
    report.not_checked += _beyond_reach(config)
    return faults


def _is_beside(config: Config, program: str) -> bool:
    """Whether the program would lie in a folder of the checkout, and so be missing on any host."""
    folder = Path(program).parent
    return folder.is_relative_to(Path(config.host.config).parent) and os.path.isdir(folder)


def _unknown_accounts(config: Config) -> Iterator[BadInput]:
    first_uses: dict[str, BadInput] = {}
    for name, source in config.sources.items():
        try:
            job_identity(source.user, None, source.service)
        except BadInput as error:
            first_uses.setdefault(error.message, error.within(config.places[name]))
    yield from first_uses.values()


def _verify_service_tables(scope: Scope, config: Config, report: Report) -> None:
    """Ask systemd-analyze about the `service` tables, which takes no running systemd."""
    units = {
        unit: render.source_units(scope, Installed(source, config.host.records), config.host)[unit]
        for name, source in config.sources.items()
        if source.service
        for unit in [paths.instance_unit(name)]
    }
    if units and not shutil.which("systemd-analyze"):
        report.not_checked.append("the values in service tables, as there is no systemd-analyze")
    try:
        report.not_checked += unit_files.verify(scope, units, units, config.places)
    except Mistakes as refusal:
        report.mistakes += refusal.mistakes


def _beyond_reach(config: Config) -> Iterator[str]:
    sources = config.sources
    if scripts := [name for name, source in sources.items() if isinstance(source.command, str)]:
        yield f"the programs after the first word of a script, in {some_of(scripts)}"
    if config.host.database_url_file:
        others = sorted({name for one in sources.values() for name in one.inputs} - sources.keys())
        yield "the cluster" + (f", in which {some_of(others)} must exist" if others else "")
    yield _ON_THE_HOST
