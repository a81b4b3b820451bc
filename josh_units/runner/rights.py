"""The line between the runner, which is root in a unit, and its job.

The runner touches a job's files and folders only inside `Rights.as_job`, and starts a process only
through `Rights.spawn`. Where the runner is not root, or under `--root`, the job runs as it does.
"""

import ctypes
import fcntl
import os
import select
import signal
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple, NoReturn

from josh_units.host import service_table
from josh_units.host.accounts import ROOTS_GROUP, Identity, job_identity
from josh_units.host.programs import DEFAULT_PATH, find_program
from josh_units.host.scope import Scope
from josh_units.model.source import Source
from josh_units.runner.variables import drop_ins

_PR_SET_KEEPCAPS, _PR_CAPBSET_READ, _PR_CAPBSET_DROP, _PR_SET_CHILD_SUBREAPER = 8, 23, 24, 36
_PR_CAP_AMBIENT, _AMBIENT_IS_SET, _AMBIENT_RAISE = 47, 1, 2
_CAPABILITY_VERSION_3 = 0x20080522
_LIBC = ctypes.CDLL(None, use_errno=True)
_EXEC_TIMEOUT = 1


class CannotStart(Exception):
    """The job could not be started. The message says why."""


class Rights(NamedTuple):
    """The identity with which a job runs, and the capabilities that it must not inherit."""

    identity: Identity | None = None  # None to stay who we are
    runner_capabilities: tuple[
        int, ...
    ] = ()  # the capabilities that the unit has for the runner's sake alone

    def as_job(self) -> AbstractContextManager[None]:
        """Return a context in which the runner has the job's rights, and no others."""
        return self.identity.acting() if self.identity else nullcontext()

    def to_see_processes(self) -> AbstractContextManager[None]:
        """Return a context for reading /proc, which hides a container's sandboxed job from root."""
        if self.identity is None:
            return nullcontext()
        return self.identity._replace(groups=(ROOTS_GROUP,)).acting()

    def spawn(
        self,
        argv: Sequence[bytes],
        directory: str,
        environment: Mapping[bytes, bytes],
        descriptors: Mapping[int, int],
    ) -> int:
        """Start a program in a session of its own, with just these descriptors. Return its pid.

        Any process of the job's user can stop the child before its exec. A child that is late
        therefore counts as started, and the caller's time limit applies to it.
        """
        error_pipe, writer = os.pipe()
        try:
            if (pid := os.fork()) == 0:
                self._become_job(argv, directory, environment, descriptors, writer)
        except OSError as error:
            os.close(error_pipe)
            raise CannotStart(f"cannot start {os.fsdecode(argv[0])}: {error.strerror}") from None
        finally:
            os.close(writer)
        with open(error_pipe, "rb", buffering=0) as file:
            has_answered = select.select([file], [], [], _EXEC_TIMEOUT)[0]
            message = file.read(select.PIPE_BUF) if has_answered else b""  # exec closes the pipe
        if message:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
            raise CannotStart(message.decode(errors="replace"))
        return pid

    def _become_job(
        self,
        argv: Sequence[bytes],
        directory: str,
        environment: Mapping[bytes, bytes],
        descriptors: Mapping[int, int],
        error_pipe: int,
    ) -> NoReturn:
        step = "cannot prepare the job's process"
        try:
            signal.set_wakeup_fd(-1)
            os.setsid()
            for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
                signal.signal(number, signal.SIG_DFL)
            error_pipe = _keep_only(descriptors, error_pipe)
            if self.identity:
                step = "cannot become the job's user"
                _drop_privileges(self.identity, self.runner_capabilities)
            step = f"cannot enter {directory}"
            os.chdir(directory)
            step = f"cannot start {os.fsdecode(argv[0])}"
            search_path = os.fsdecode(environment.get(b"PATH") or DEFAULT_PATH)
            program = find_program(os.fsdecode(argv[0]), search_path)
            os.execve(program, list(argv), {**environment, b"PWD": os.getcwdb()})
        except Exception as error:
            cause = getattr(error, "strerror", None) or error
            message = f"{step}: {cause}".encode(errors="replace")[: select.PIPE_BUF]
            signal.signal(signal.SIGPIPE, signal.SIG_IGN)
            try:
                os.write(error_pipe, message)
            except BrokenPipeError:  # the runner has stopped waiting, and reads the job's output
                os.write(2, message)
        finally:
            os._exit(127)


def rights_of(scope: Scope, source: Source) -> Rights:
    """Return the job's rights.

    Raises BadInput if a user or group is missing, or a setting cannot act on the job.
    """
    if not scope.can_switch_user:
        return Rights()
    settings = [*service_table.unit_settings(source), *drop_ins()]
    for name, value in settings:
        if error := service_table.objection(name, value):
            raise error
    runner_capabilities = (
        service_table.RUNNERS_CAPABILITIES[name]
        for name in service_table.missing_capabilities(settings)
    )
    return Rights(job_identity(source.user, source.own_group, settings), tuple(runner_capabilities))


def adopt_orphans() -> None:
    """Have the kernel hand our descendants' orphans to us, and not to PID 1."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def _keep_only(descriptors: Mapping[int, int], spare: int) -> int:
    """Place these, and close all others, the lock among them. Return the spare's new number."""
    above = max(2, *descriptors) + 1
    # Out of the way first, so that placing one descriptor cannot overwrite another.
    moved = {to: fcntl.fcntl(old, fcntl.F_DUPFD, above) for to, old in descriptors.items()}
    spare = fcntl.fcntl(spare, fcntl.F_DUPFD_CLOEXEC, above)
    for to, old in moved.items():
        os.dup2(old, to)
    for number in map(int, os.listdir("/proc/self/fd")):
        if number != spare and number not in descriptors:
            os.closerange(number, number + 1)  # which passes over the listing's own
    return spare


def _drop_privileges(identity: Identity, runner_capabilities: Sequence[int]) -> None:
    """Become what systemd would have made of the job, with only its `AmbientCapabilities=`."""
    ambient = [n for n in range(64) if _prctl(_PR_CAP_AMBIENT, _AMBIENT_IS_SET, n) == 1]
    ambient = [number for number in ambient if number not in runner_capabilities]
    for number in runner_capabilities:
        if _prctl(_PR_CAPBSET_READ, number):
            _require(_prctl(_PR_CAPBSET_DROP, number))
    os.setgroups(identity.groups)
    os.setresgid(identity.gid, identity.gid, identity.gid)
    _require(_prctl(_PR_SET_KEEPCAPS, 1))
    os.setresuid(identity.uid, identity.uid, identity.uid)
    # The effective, permitted and inheritable sets, first their low halves and then their high.
    header, sets = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
    _require(_LIBC.capget(header, sets))
    given = sum(1 << number for number in ambient)
    kept = given if identity.uid else ~sum(1 << number for number in runner_capabilities)
    for at, allowed in enumerate((kept, kept, given, kept >> 32, kept >> 32, given >> 32)):
        sets[at] &= allowed
    _require(_LIBC.capset(header, sets))
    for number in ambient:
        _require(_prctl(_PR_CAP_AMBIENT, _AMBIENT_RAISE, number))


def _prctl(option: int, first: int, second: int = 0) -> int:
    return int(_LIBC.prctl(option, *map(ctypes.c_ulong, (first, second, 0, 0))))


def _require(result: int) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
