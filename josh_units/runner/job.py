"""Starting a source's command or class: as its user, in its own session, and without the lock."""

import os
from typing import NamedTuple

from josh_units.errors import BadInput
from josh_units.guest import DRIVER
from josh_units.host.scope import Scope
from josh_units.model.source import Source
from josh_units.runner.job_files import JobFiles
from josh_units.runner.orders import Orders, driver_input, run_variables
from josh_units.runner.rights import CannotStart, Rights, rights_of
from josh_units.runner.tree import MARK_VARIABLE, ProcessTree
from josh_units.runner.variables import inherited
from josh_units.shell.scripts import hide_script, launch, shell_text

__all__ = ["CannotStart", "Job", "start"]

# The driver's two descriptors, which it names too.
_ORDERS, _REPORTS = 3, 4


class Job(NamedTuple):
    """A started job: its main process, its pipes, its descendants and its files."""

    pid: int
    output: int
    reports: int | None  # from the driver of a class
    tree: ProcessTree
    files: JobFiles


def start(scope: Scope, source: Source, orders: Orders, files: JobFiles) -> Job:
    """Start the source's command or class. Raises `CannotStart`."""
    try:
        rights, environment = rights_of(scope, source), _environment(scope, source, orders)
    except BadInput as error:
        raise CannotStart(str(error)) from None
    if scope.is_sandboxed(source) and source.chosen_paths:
        _require_disks(source, rights)
    environment = files.prepare(rights, environment.get("HOME", "")) | environment
    argv, script_variables = hide_script(_argv(source, files))
    argv += orders.request.args if source.command else ()
    environment |= script_variables
    # A pipe belongs to its maker, and only its owner can open it again as /dev/stdout.
    with rights.as_job():
        output, job_output = os.pipe()
        given, reports = {0: _input(source.stdin), 1: job_output, 2: job_output}, None
        if not source.command:
            given[_ORDERS] = _input(driver_input(source, orders))
            reports, given[_REPORTS] = os.pipe()
    tree = ProcessTree(rights)
    encoded = {_bytes(name): _bytes(value) for name, value in environment.items()}
    try:
        pid = rights.spawn([*map(_bytes, argv)], scope.directory_of(source), encoded, given)
    finally:
        for descriptor in set(given.values()):
            os.close(descriptor)
    return Job(pid, output, reports, tree, files)


def _require_disks(source: Source, rights: Rights) -> None:
    from josh_units.host import disks  # here, since most sources write only their own folder

    with rights.as_job():
        real_paths = [*map(os.path.realpath, source.chosen_paths)]
    seen = disks.seen_mount_points()
    for path in real_paths:
        if error := disks.absent_disk(path, seen):
            raise CannotStart(f"{error.message}, so the job was not started. {error.hint}")
    disks.remember_mount_points(real_paths)


def _argv(source: Source, files: JobFiles) -> list[str]:
    if not source.command:
        return [source.program, DRIVER, "run"]
    notes = files.open_notes() if shell_text(source.command) else os.devnull
    argv, text = launch(source.command, source.shell_style, files.script, notes)
    if text is not None:
        try:
            files.write_script(_bytes(text))
        except OSError as error:
            raise CannotStart(f"cannot write {files.script}: {error.strerror}") from None
    return argv


def _environment(scope: Scope, source: Source, orders: Orders) -> dict[str, str]:
    return {
        **inherited(source.service),
        **orders.variables,
        **scope.environment_of(source),
        **run_variables(scope, source, orders),
        "JOSH_LOCK_HELD": "1",
        MARK_VARIABLE: orders.run.process or "",
    }


def _input(text: str | None) -> int:
    if text is None:
        return os.open(os.devnull, os.O_RDONLY)
    descriptor = os.memfd_create("josh-units")
    with open(descriptor, "wb", closefd=False) as file:
        file.write(_bytes(text))
    os.lseek(descriptor, 0, os.SEEK_SET)
    return descriptor


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
