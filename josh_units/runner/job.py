"""Starting a source's command or class, and the inputs that it gets.

It starts as its user, in its own session, and without the lock.
"""

import json
import os
from typing import NamedTuple

from josh_units.errors import BadInput
from josh_units.guest import DRIVER
from josh_units.host.memory_file import open_memory_file
from josh_units.host.scope import Scope
from josh_units.model.run import EarlierAttempts, Run
from josh_units.model.source import Source
from josh_units.model.start import Request
from josh_units.runner.checkpoints import References
from josh_units.runner.job_files import JobFiles, list_file, records_file
from josh_units.runner.rights import CannotStart, Rights, rights_of
from josh_units.runner.tree import MARK_VARIABLE, ProcessTree
from josh_units.runner.variables import inherited
from josh_units.shell.scripts import hide_script, launch, shell_text
from josh_units.store import Store
from josh_units.text.times import stored_time

_GRACE = 5  # how long the threads and tasks that a run does not wait for may outlive its class


class JobInputs(NamedTuple):
    """The inputs of a job: its run, its variables and what earlier runs have left."""

    run: Run
    request: Request
    last_success_at: str | None
    state: str
    earlier: EarlierAttempts
    failed_references: References
    variables: dict[str, str]  # those that may be secrets
    new_references: list[str]  # of the failed ones, those that no successful run has followed
    files: tuple[str, ...] = ()  # of `watch`


def read_inputs(
    store: Store, source: Source, run: Run, request: Request, variables: dict[str, str]
) -> JobInputs:
    """Read a run's inputs from the store, and update references whose placeholders changed."""
    good, earlier, (state, failed) = store.read_earlier_work(run, is_class=not source.command)
    references = References(variables, [item.reference for item in failed])
    if outdated := references.outdated:
        store.reword_references(source.name, outdated)
    good_until = stored_time(good.finished_at) if good else 0
    new = {
        outdated.get(item.reference, item.reference)
        for item in failed
        if stored_time(item.first_failed_at) > good_until
    }
    still_new = [text for text in references.remembered if references.stored(text) in new]
    last_success_at = good.started_at if good else None
    return JobInputs(
        run, request, last_success_at, state, earlier, references, variables, still_new
    )


def run_variables(scope: Scope, source: Source, inputs: JobInputs) -> dict[str, str]:
    """Return the JOSH_* variables that describe a run to its job."""
    run = inputs.run
    window = {"JOSH_WINDOW_START": run.window_start or "", "JOSH_WINDOW_END": run.window_end or ""}
    return {
        "JOSH_SOURCE": source.name,
        "JOSH_RUN_ID": str(run.id),
        "JOSH_ATTEMPT": str(run.attempt),
        "JOSH_MODE": run.mode,
        "JOSH_TRIGGERED_BY": run.triggered_by,
        "JOSH_SCHEDULED_FOR": run.scheduled_for or "",
        "JOSH_TIMEZONE": scope.zone_of(source),
        "JOSH_LOCAL_DATE": run.local_date or "",
        "JOSH_LAST_SUCCESS_AT": inputs.last_success_at or "",
        "JOSH_RECORDS_FILE": records_file(scope, run),
        **({"JOSH_FILES": list_file(scope, source)} if source.watch else {}),
        **(window if run.window_start else {}),
    }


def driver_input(source: Source, inputs: JobInputs) -> str:
    """Return the JSON that the driver of a class reads."""
    run = inputs.run
    return json.dumps(
        {
            "name": source.name,
            "class": source.class_path,
            "registry": source.registry,
            "mode": run.mode,
            "is_partial": not run.is_regular,
            "args": inputs.request.args,
            "files": inputs.files,
            "run_id": run.id,
            "attempt": run.attempt,
            "window_start": run.window_start,
            "window_end": run.window_end,
            "last_success_at": inputs.last_success_at,
            "state": inputs.state,
            "failed_references": inputs.failed_references.remembered,
            "new_references": inputs.new_references,
            "grace": min(_GRACE, run.timeout_seconds / 4) if run.timeout_seconds else _GRACE,
            "variables": inputs.variables,
            "max_failed_items": source.max_failed_items,
        }
    )


# The driver's two descriptors, which it names too.
_INPUTS, _REPORTS = 3, 4


class Job(NamedTuple):
    """A started job: its main process, its pipes, its descendants and its files."""

    pid: int
    output: int
    reports: int | None  # from the driver of a class
    tree: ProcessTree
    files: JobFiles


def start(scope: Scope, source: Source, inputs: JobInputs, files: JobFiles) -> Job:
    """Start the source's command or class. Raises `CannotStart`."""
    try:
        rights, environment = rights_of(scope, source), _environment(scope, source, inputs)
    except BadInput as error:
        raise CannotStart(str(error)) from None
    if scope.is_sandboxed(source) and source.chosen_paths:
        _require_disks(source, rights)
    environment = files.prepare(rights, environment.get("HOME", "")) | environment
    if source.watch:
        files.write_list(inputs.files)
    argv, script_variables = hide_script(_argv(source, files))
    argv += inputs.request.args if source.command else ()
    environment |= script_variables
    # A pipe belongs to its maker, and only its owner can open it again as /dev/stdout.
    with rights.as_job():
        output, job_output = os.pipe()
        given, reports = {0: _input(source.stdin), 1: job_output, 2: job_output}, None
        if not source.command:
            given[_INPUTS] = _input(driver_input(source, inputs))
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


def _environment(scope: Scope, source: Source, inputs: JobInputs) -> dict[str, str]:
    return {
        **inherited(source.service),
        **inputs.variables,
        **scope.environment_of(source),
        **run_variables(scope, source, inputs),
        "JOSH_LOCK_HELD": "1",
        MARK_VARIABLE: inputs.run.process or "",
    }


def _input(text: str | None) -> int:
    if text is None:
        return os.open(os.devnull, os.O_RDONLY)
    descriptor = open_memory_file()
    with open(descriptor, "wb", closefd=False) as file:
        file.write(_bytes(text))
    os.lseek(descriptor, 0, os.SEEK_SET)
    return descriptor


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
