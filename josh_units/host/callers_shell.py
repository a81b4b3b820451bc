"""The shell that we were called from: its user, its PATH and its editor, through sudo too."""

import os
import shutil
import signal
import subprocess
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache
from pathlib import Path

from josh_units.host.accounts import Identity, caller, is_root, job_identity
from josh_units.host.processes import find_process
from josh_units.host.programs import DEFAULT_PATH


def search_path() -> str:
    """Return the caller's PATH, without its relative entries."""
    folders = _environment().get("PATH", DEFAULT_PATH).split(":")
    return ":".join(dict.fromkeys(filter(os.path.isabs, folders))) or DEFAULT_PATH


def as_caller() -> AbstractContextManager[None]:
    """Return a context in which root is the person who has called sudo."""
    return identity.acting() if (identity := sudo_caller()) else nullcontext()


def open_in_editor(file: Path, who: Identity | None) -> bool:
    """Run the caller's editor as `who`, or else as ourselves. Returns whether it succeeded."""
    environment = _environment()
    # `sudo EDITOR=x` sets it only in our own environment, and overrides the shell's.
    named = (one.get(name) for one in (os.environ, environment) for name in ("VISUAL", "EDITOR"))
    editor = next(filter(None, named), None) or shutil.which("editor") or "vi"
    before = signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is the editor's
    try:
        done = subprocess.run(
            ["/bin/sh", "-c", f'{editor} "$1"', "sh", file],
            env=environment,
            user=who.uid if who else None,
            group=who.gid if who else None,
            extra_groups=who.groups if who else None,
            check=False,
        )
    finally:
        signal.signal(signal.SIGINT, before)
    return done.returncode == 0


@cache
def sudo_caller() -> Identity | None:
    """Return who has called sudo, or None if we are the caller ourselves."""
    return job_identity(caller(), None, ()) if is_root() and caller() != "root" else None


@cache
def _environment() -> dict[str, str]:
    """sudo replaces PATH and drops EDITOR for its command, but its own process still has them."""
    process = find_process(os.getppid()) if sudo_caller() else None
    with suppress(OSError):
        while process:
            entries = os.fsdecode(Path(f"/proc/{process.pid}/environ").read_bytes()).split("\0")
            found = {name: value for name, _, value in (one.partition("=") for one in entries)}
            if any(found.get(key) != os.environ.get(key) for key in ("SUDO_COMMAND", "DOAS_USER")):
                return {name: value for name, value in found.items() if name}
            process = find_process(process.parent)
    return dict(os.environ)
