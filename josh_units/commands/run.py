"""`run` and `backfill`: start the runner, wait, and read the outcome from the database."""

import json
import math
import os
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Literal

from josh_units.commands import foreground
from josh_units.commands.follow import SILENT, Follower, Output, forwarded_signals
from josh_units.errors import BadInput, JoshUnitsError, LockHeld
from josh_units.guest.secrets import named_secrets
from josh_units.health.logs import can_read_journal
from josh_units.host import clock, files, unit_variables
from josh_units.host.accounts import find_user, is_root
from josh_units.host.env_file import SET_BY_SYSTEMD, read_env_file
from josh_units.host.programs import module_command
from josh_units.host.scope import Scope
from josh_units.install import folders
from josh_units.model import paths
from josh_units.model.arguments import Arguments, conceal
from josh_units.model.run import Run, RunMode, RunStatus, TriggeredBy
from josh_units.model.source import Installed
from josh_units.model.start import Request, is_instance_of_command, new_instance_of_command
from josh_units.services import failed_list
from josh_units.store import StartStatus, Store, lookup
from josh_units.text.times import DAY
from josh_units.text.wording import printable_lines

_POLL = 0.25
_DETACH_TIMEOUT = 10
_UNIT_STATE_DIR = "/run/systemd/units"


@dataclass(frozen=True)
class RunResult:
    """A row of `ingestion_runs`. With the status `skipped` there is none, and `error` says why."""

    source: str
    status: RunStatus | Literal["skipped"]
    id: int | None = None
    mode: RunMode | None = None
    triggered_by: TriggeredBy | None = None
    actor: str | None = None
    started_at: str | None = None
    finished_at: str | None = None
    exit_code: int | None = None
    error: str | None = None
    items_discovered: int | None = None
    items_failed: int | None = None
    records_loaded: int | None = None
    warning: str | None = None

    @classmethod
    def of(cls, run: Run) -> "RunResult":
        """Make the result from a stored run."""
        return cls(**{field.name: getattr(run, field.name) for field in fields(cls)})


def run(
    scope: Scope, name: str, request: Request, output: Output, *, detach: bool = False
) -> RunResult:
    """Run the source once. Detached, return when the run is on record or in the queue."""
    installed = lookup.source_here(scope, name)
    request = request._replace(args=conceal_secrets(scope, name, request.args))
    note_arguments(scope, name, request.args)
    start = ManualStart(scope, name, new_instance_of_command(request.mode))
    if _runs_as_a_child(scope, installed):
        has_ended = start.as_a_child(installed, request, output, detach=detach)
    else:
        scope.require_rights("run")
        scope.manager.require_running()
        folders.repair_for_runs(scope, [installed.source], only_locks=True)
        has_ended = start.through_systemd(request, output, detach=detach)
        # The health pass would do so too, but only after the caller has looked.
        with suppress(JoshUnitsError), Store(scope) as store:
            failed_list.update(store, name)
    status = start.status()
    if found := status.run:
        if scope.user and output.job and found.output and not can_read_journal(scope):
            os.write(output.job, f"{printable_lines(found.output)}\n".encode())
        return RunResult.of(found)
    if not has_ended:
        return RunResult(name, "running")
    if status.refusal:
        return RunResult(name, "skipped", error=status.refusal)
    if start.has_waited:
        raise JoshUnitsError(f"{name} was stopped before its run began")
    raise JoshUnitsError(
        f"{name} did not start",
        f"See `josh-units doctor` and `journalctl -t {paths.log_name(name)}`.",
    )


class ManualStart:
    """One instance of a source's unit, from its start to the end of its run."""

    def __init__(self, scope: Scope, name: str, instance: str) -> None:
        self._scope, self._name, self.instance = scope, name, instance
        self.has_waited = False  # in the queue
        self._final_status: StartStatus | None = None
        self._earlier_id: int | None = None  # no run up to this one is ours

    def status(self) -> StartStatus:
        """Read whether it has a run, waits in the queue, or was refused."""
        with Store(self._scope) as store:
            return self._read_status(store)

    def _read_status(self, store: Store) -> StartStatus:
        if self._final_status:
            return self._final_status
        # The first read mostly finds the run. Later ones must not search the whole history again.
        newest = [] if self._earlier_id is None else store.recent_runs(self._name, 1)
        status = store.start_status(self._name, self.instance, self._earlier_id or 0)
        if status.run is None:
            self._earlier_id = newest[0].id if newest else 0
        self.has_waited |= status.is_queued
        if status.run and status.run.status != "running" and not status.is_queued:
            self._final_status = status
        return status

    def through_systemd(self, request: Request, output: Output, *, detach: bool) -> bool:
        """Start the unit and follow it. Return whether it has ended.

        It polls, because `systemctl start --wait` needs D-Bus.
        """
        unit = paths.instance_unit(self._name, self.instance)
        request_file = self._scope.at(paths.request_file(self._name, self.instance))
        files.make_folder(os.path.dirname(request_file), 0o700)
        _remove_old_requests(Path(request_file).parent)
        if self._scope.can_switch_user:
            _remove_log_fields_of_ended_runs(self._name)
        files.write_atomically(request_file, request.to_json(), 0o600)
        follower = Follower(self._scope, unit, output, clock.now())
        detach_at = _detach_at(request)
        received: list[int] = []

        def end(number: int) -> None:
            received.append(number)
            stop_unit(self._scope, unit, at_once=number == signal.SIGINT)

        with forwarded_signals(end):
            done = self._scope.manager.systemctl.attempt("start", unit)
            start_error = done.stderr.encode() if done.returncode else None
            while is_active := self._is_active(unit, is_cancelled=bool(received)):
                if detach and (self._is_under_way() or clock.monotonic() > detach_at):
                    break
                if not detach:
                    follower.catch_up()
                clock.sleep(_POLL)
        if not is_active or self._is_under_way():  # or else its runner may have yet to read it
            Path(request_file).unlink(missing_ok=True)
        # Detached, nothing is shown but the reason why the unit did not start.
        if not is_active and (start_error is not None or not detach):
            follower.finish(start_error)
        return not is_active

    def as_a_child(
        self, installed: Installed, request: Request, output: Output, *, detach: bool
    ) -> bool:
        """Start the runner as a child and follow it. Return whether it has ended."""
        scope = self._scope
        process = foreground.spawn(
            scope, installed, self.instance, request, SILENT if detach else output
        )
        if not detach:
            if foreground.wait(scope, process, lambda _: None) != LockHeld.exit_code:
                self.wait_for_turn(output)
            return True
        limit = _detach_at(request)
        while process.poll() is None and clock.monotonic() < limit and not self._is_under_way():
            clock.sleep(0.05)
        if scope.is_trial and (request.downstream or self._is_queued()):
            run_in_background("see-through", "--root", scope.root, self._name, self.instance)
        return process.poll() is not None and not self._is_queued()

    def wait_for_turn(self, output: Output) -> None:
        """Wait for its turn in the queue, if it is there, and run what it has made ready."""
        scope, received = self._scope, list[int]()
        with forwarded_signals(received.append):
            while not received:
                with Store(scope) as store:
                    if not self._is_pending(self._read_status(store)):
                        has_more_to_run = foreground.has_work(store)
                        break
                foreground.dispatch_in_foreground(
                    scope, output, lambda entry: entry.instance == self.instance
                )
                clock.sleep(_POLL if self._is_pending(self.status()) else 0)
        if received:
            self._withdraw()
        elif has_more_to_run:
            foreground.dispatch_in_foreground(scope, output, foreground.is_unattended)

    def _is_active(self, unit: str, *, is_cancelled: bool) -> bool:
        if is_cancelled:
            self._withdraw()
        # If the unit fails, its run is on record only once its `OnFailure=` unit has ended too.
        is_busy = partial(self._scope.manager.systemctl.busy_units, unit, paths.failure_unit(unit))
        # It may join the queue as its unit ends, and leave the queue as its unit starts again.
        return bool(is_busy() or self._is_queued() or is_busy())

    def _is_under_way(self) -> bool:
        status = self.status()
        return status.is_queued or status.run is not None

    def _is_pending(self, status: StartStatus) -> bool:
        """Whether it waits in the queue, or its runner is still at work."""
        run, is_queued, _ = status
        is_open = run is not None and run.status == "running"
        return is_queued or bool(run and is_open and self._scope.manager.is_alive(run.process))

    def _is_queued(self) -> bool:
        return self.status().is_queued

    def _withdraw(self) -> None:
        with Store(self._scope) as store:
            self.has_waited |= store.withdraw(self._name, self.instance)


def conceal_secrets(scope: Scope, name: str, args: Arguments) -> Arguments:
    """Put placeholders for the source's secrets in the arguments. Its runner fills them in."""
    if not args:
        return args
    source = lookup.source_here(scope, name).source
    variables = unit_variables.possible_secrets(source.service)
    if source.env_file:
        outer = dict.fromkeys(SET_BY_SYSTEMD, "") | variables | scope.environment_of(source)
        try:
            variables |= read_env_file(source.env_file, source.env_syntax, outer).values
        except BadInput:
            if not scope.needs_sudo:  # whoever needs it can start no run, and so stores nothing
                raise
    return conceal(args, variables | named_secrets(dict(source.environment)))


def note_arguments(scope: Scope, name: str, args: Arguments) -> None:
    """Remember that root has given these arguments, since operators can change those in a row."""
    if args and scope.can_switch_user:
        files.make_folder(scope.at(paths.ARGUMENTS_DIR), 0o700)
        _mark_of_arguments(scope, name, args).touch(0o600)


def are_arguments_trusted(scope: Scope, name: str, args: Arguments) -> bool:
    """Whether arguments from a row may reach the job. Only root has more rights than the rows."""
    return not (args and scope.can_switch_user) or _mark_of_arguments(scope, name, args).exists()


def _mark_of_arguments(scope: Scope, name: str, args: Arguments) -> Path:
    digest = sha256(json.dumps([name, *args]).encode()).hexdigest()
    return Path(scope.at(paths.ARGUMENTS_DIR), digest)


def run_in_background(*arguments: str) -> None:
    """Start our own command line in a new session, and do not wait for it."""
    subprocess.Popen(
        [*module_command("josh_units"), *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def stop_unit(scope: Scope, unit: str, *, at_once: bool) -> None:
    """Stop the unit, or cancel its start. An INT makes the runner end the job at once."""
    if at_once:
        scope.manager.systemctl.attempt("kill", "--kill-whom=main", "--signal=INT", unit)
    scope.manager.systemctl.attempt("stop", "--no-block", unit)


def _detach_at(request: Request) -> float:
    """Return when to stop waiting for a start that has been neither admitted nor refused.

    Only one that waits its turn outside the queue can stay so for long.
    """
    may_wait_unseen = request.wait or not request.fits_the_queue
    return clock.monotonic() + _DETACH_TIMEOUT if may_wait_unseen else math.inf


def _remove_old_requests(folder: Path) -> None:
    """Remove those that a caller has left, as it detached or was killed."""
    for file in folder.iterdir():
        with suppress(FileNotFoundError):
            if file.stat().st_mtime < clock.now() - DAY:
                file.unlink()


def _remove_log_fields_of_ended_runs(name: str) -> None:
    """systemd leaves a file behind for each unit that had `LogExtraFields=`, and ours are many."""
    for file in Path(_UNIT_STATE_DIR).glob(f"log-extra-fields:{paths.instance_unit(name, '*')}"):
        unit = file.name.partition(":")[2]
        is_running = os.path.lexists(f"{_UNIT_STATE_DIR}/invocation:{unit}")
        if is_instance_of_command(paths.instance_of_unit(unit)) and not is_running:
            file.unlink(missing_ok=True)


def _runs_as_a_child(scope: Scope, installed: Installed) -> bool:
    user = find_user(installed.source.user)
    is_its_user = user is not None and user.pw_uid == os.geteuid() and not is_root()
    may_run_it = is_its_user and not installed.source.is_redacted
    return (may_run_it and scope.has_accounts) or scope.is_trial
