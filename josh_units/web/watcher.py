"""Under `--root` there is no systemd to start a triggered run, so a process of our own does.

    python -m josh_units.web.watcher ROOT NAME

It is started before the trigger is answered, and outlives the server. A source has one at a time:
the one that holds the watch file, which it is given as its standard input.
"""

import fcntl
import logging
import os
import subprocess
import sys
import threading
from contextlib import suppress

from josh_units.commands.follow import Output
from josh_units.commands.foreground import dispatch_in_foreground, is_unattended
from josh_units.errors import JoshUnitsError
from josh_units.host import clock, files, settings
from josh_units.host.programs import module_command
from josh_units.host.scope import Scope, scope_under
from josh_units.model import paths
from josh_units.model.run import Cause
from josh_units.model.start import QueueEntry
from josh_units.store import Store

_log = logging.getLogger(__name__)

_POLL_SECONDS = 1
_SECONDS_AFTER_AN_ERROR = 30


def start_watcher(scope: Scope, name: str) -> None:
    """Start a process that runs the source's stored trigger, unless there is one."""
    path = f"{_lock_file(scope, name)}.watch"
    with open(files.open_plain_file(path, os.O_RDONLY | os.O_CREAT), "rb") as watch:
        if files.try_to_lock(watch.fileno()):
            command = [*module_command(__name__), scope.root, name]
            process = subprocess.Popen(command, stdin=watch, stdout=2, start_new_session=True)
            threading.Thread(target=process.wait, daemon=True).start()


def resume_triggers(scope: Scope) -> None:
    """Start a watcher for each trigger that a reboot, say, has left without one."""
    with suppress(JoshUnitsError, OSError):  # the first request reports a broken installation
        with Store(scope) as store:
            waiting = {
                entry.source for entry in store.queued_starts() if entry.cause == Cause.TRIGGER
            }
        for name in waiting.intersection(settings.source_names(scope)):
            start_watcher(scope, name)


def _watch(scope: Scope, name: str, watch: int) -> None:
    # The last look comes after letting go, as a trigger stored just before starts no watcher.
    while _trigger(scope, name) and files.try_to_lock(watch):
        while trigger := _trigger(scope, name):
            clock.sleep(_try_to_run(scope, trigger))
        fcntl.flock(watch, fcntl.LOCK_UN)


def _try_to_run(scope: Scope, trigger: QueueEntry) -> float:
    """Run what is ready, and return the seconds to wait before looking again."""
    name = trigger.source
    try:
        if scope.manager.is_locked(_lock_file(scope, name)):
            return _POLL_SECONDS
        failed = dispatch_in_foreground(scope, Output(2, 2), is_unattended)
    except (JoshUnitsError, OSError) as error:
        _log.error("Cannot run %s yet: %s", name, error)
        return _SECONDS_AFTER_AN_ERROR
    left = _trigger(scope, name)
    if left is None or left.queued_at != trigger.queued_at:
        return 0
    return _SECONDS_AFTER_AN_ERROR if name in failed else _POLL_SECONDS


def _trigger(scope: Scope, name: str) -> QueueEntry | None:
    with Store(scope, settings.read_source(scope, name).database) as store:
        return next(
            (entry for entry in store.queued_starts(name) if entry.cause == Cause.TRIGGER), None
        )


def _lock_file(scope: Scope, name: str) -> str:
    return scope.at(paths.lock_file(settings.read_host(scope).lock_dir, name))


if __name__ == "__main__":
    root, source = sys.argv[1:]
    try:
        _watch(scope_under(root), source, sys.stdin.fileno())
    except (JoshUnitsError, OSError) as failure:
        sys.exit(f"Cannot run {source}: {failure}")
