"""Starting the runner as a child, under the same flock: for `--root` and the source's own user."""

import os
import subprocess
from collections.abc import Callable
from contextlib import suppress

from josh_units.commands.follow import Output, forwarded_signals
from josh_units.errors import BadInput, LockHeld
from josh_units.host import clock, settings
from josh_units.host.manager import Manager, Service
from josh_units.host.programs import runner_command
from josh_units.host.scope import Scope
from josh_units.model import paths
from josh_units.model.run import Cause
from josh_units.model.source import Installed
from josh_units.model.start import QueueEntry, Request
from josh_units.services.dispatcher import Dispatcher
from josh_units.store import Store


class ForegroundManager(Manager):
    """The manager under `--root` for one command: it starts a runner, and waits for it."""

    def __init__(self, scope: Scope, output: Output, on_signal: Callable[[int], None]) -> None:
        super().__init__(scope.root)
        self._scope, self._output, self._on_signal = scope, output, on_signal
        self.failed: set[str] = set()

    def start(self, name: str, instance: str) -> str | None:
        before = self._entries(name, instance)
        installed = settings.read_source(self._scope, name)
        process = spawn(self._scope, installed, instance, Request(), self._output)
        if wait(self._scope, process, self._on_signal) not in (0, LockHeld.exit_code):
            self.failed.add(name)
        is_untouched = any(entry in before for entry in self._entries(name, instance))
        return (
            f"The runner of {name} did not take its start"
            if is_untouched and name in self.failed
            else None
        )

    def await_start(self, seconds: float) -> bool:
        return False  # what it starts has ended by the time that `start` returns

    def _entries(self, name: str, instance: str) -> list[QueueEntry]:
        with Store(self._scope) as store:
            return [entry for entry in store.queued_starts(name) if entry.unit_instance == instance]


def dispatch_in_foreground(
    scope: Scope,
    output: Output,
    takes: Callable[[QueueEntry], bool],
    on_signal: Callable[[int], None] = lambda _: None,
    *,
    only_once: bool = False,
) -> set[str]:
    """Run the dispatcher here, if no service does. Return the sources whose runs failed."""
    if not scope.is_trial:
        return set()
    manager = ForegroundManager(scope, output, on_signal)
    dispatcher = Dispatcher(scope.with_manager(manager), lambda _: None, takes)
    if only_once:
        dispatcher.step()
    else:
        dispatcher.serve()
    return manager.failed


def has_work(store: Store) -> bool:
    """Whether a start is queued or due, and no service is there to see to it."""
    if not store.scope.is_trial:
        return False
    return bool(store.queued_starts()) or any(plan.at <= clock.now() for plan in store.plans())


def is_unattended(entry: QueueEntry) -> bool:
    """Whether any command may start the entry. A range or a manual start has its own follower."""
    return entry.cause not in (Cause.WINDOW, Cause.MANUAL) and not entry.range_of


def spawn(
    scope: Scope, installed: Installed, instance: str, request: Request, output: Output
) -> subprocess.Popen[bytes]:
    """Start the source's runner as a child, in a session of its own."""
    source = installed.source
    lock = scope.at(paths.lock_file(settings.read_host(scope).lock_dir, source.name))
    scope.create_lock_file(lock)
    if source.env_file:
        _require_access(source.env_file)
    not_inherited = (paths.REVISION_VARIABLE, *(["TMPDIR"] if source.sandbox else []))
    environment = {
        **{name: value for name, value in os.environ.items() if name not in not_inherited},
        paths.ROOT_VARIABLE: scope.root,
        paths.REQUEST_VARIABLE: request.to_json(),
    }
    return subprocess.Popen(
        [*runner_command(source.name, lock), instance],
        stdin=subprocess.DEVNULL,
        stdout=output.job or subprocess.DEVNULL,
        stderr=output.runner or subprocess.DEVNULL,
        env=environment,
        start_new_session=True,
    )


def _require_access(env_file: str) -> None:
    """Refuse a caller who may not read the file. All else that is wrong with it fails the run."""
    with suppress(OSError):
        try:
            os.close(os.open(env_file, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY))
        except PermissionError as error:
            hint = "Use sudo, or check its mode."
            raise BadInput(f"env_file {env_file}: {error.strerror}", hint) from None


def wait(scope: Scope, process: subprocess.Popen[bytes], on_signal: Callable[[int], None]) -> int:
    """Wait for a runner, passing signals on, and return its exit code. Close a killed one's run."""

    def forward(number: int) -> None:
        process.send_signal(number)
        on_signal(number)

    with forwarded_signals(forward):
        exit_code = process.wait()
    if exit_code < 0:
        with Store(scope) as store:
            store.close_dead_runs()
        scope.manager.wake(Service.DISPATCHER)
    return exit_code
