"""Asking a source's `only_if`, as the job's user and among the host's real mounts.

A sandbox makes a mount point of each path that it may write. A sandboxed source therefore has a
unit for its condition, in which a second runner asks it and leaves the reply in a file.
"""

import json
import os
import signal
from contextlib import suppress

from josh_units.errors import BadInput
from josh_units.guest.masking import Mask
from josh_units.host import clock, files
from josh_units.host.scope import Scope
from josh_units.model import paths
from josh_units.model.source import Installed, Source
from josh_units.model.start import Reply
from josh_units.runner.rights import CannotStart, Rights, rights_of
from josh_units.runner.signals import Signals
from josh_units.runner.tree import signal_quietly
from josh_units.runner.variables import inherited, mask_of, read_variables
from josh_units.shell.scripts import hide_script

# The dispatcher gives a unit half a minute to take its start.
TIME_LIMIT = 20

_MEANS_NO = (1, 32)  # 32 is what mountpoint(1) says of a folder that is none
_KEPT_BYTES = 1 << 18  # enough to see the whole of a secret that ends in what is quoted
_LONGEST_QUOTE = 200


def ask(scope: Scope, installed: Installed, signals: Signals) -> Reply:
    """Ask the source's condition, in its own unit if the source has a sandbox."""
    source = installed.source
    if not (source.sandbox and paths.UNIT_VARIABLE in os.environ):
        return _evaluate(scope, installed, signals)
    unit = paths.condition_unit(source.name)
    with suppress(OSError, ValueError):
        if scope.manager.systemctl.attempt("start", unit).returncode == 0:
            return Reply(*json.loads(files.read_bytes(_reply_file(scope, source))))
    return Reply(error=f"only_if could not be asked; see `journalctl -u {unit}`")


def run_in_own_unit(scope: Scope, installed: Installed, signals: Signals) -> int:
    """Run the condition in its own unit, and leave the reply in a file. Return the exit code."""
    source = installed.source
    reply = _evaluate(scope, installed._replace(source=source.condition), signals)
    files.make_folder(scope.at(paths.REPLY_DIR), 0o700)
    files.write_atomically(_reply_file(scope, source), json.dumps(reply), 0o600)
    return 0


def _reply_file(scope: Scope, source: Source) -> str:
    return scope.at(f"{paths.REPLY_DIR}/{source.name}")


def _evaluate(scope: Scope, installed: Installed, signals: Signals) -> Reply:
    try:
        secrets = read_variables(scope, installed.source)
    except BadInput as error:
        return Reply(error=str(error))
    mask = mask_of(installed, secrets)
    try:
        pid, outputs = _start(scope, installed.source, secrets)
    except (BadInput, CannotStart) as error:
        return Reply(error=f"only_if: {mask.clean(str(error))}")
    code, written = _await_end(pid, outputs, signals)
    on_stdout, on_stderr = (_last_line(output, mask) for output in written)
    last_line = on_stderr or on_stdout
    if code == 0 or code in _MEANS_NO:
        return Reply(code == 0, last_line=last_line, has_used_stderr=bool(on_stderr))
    return Reply(error=f"only_if {_ending_in_words(code)}{f': {last_line}' if last_line else ''}")


def _last_line(output: bytes, mask: Mask) -> str:
    text = mask.clean(output.decode(errors="replace")).replace("\0", " ")
    return text.strip().rpartition("\n")[2][:_LONGEST_QUOTE]


def _ending_in_words(code: int | None) -> str:
    if code is None:
        return f"did not answer within {TIME_LIMIT}s"
    if code < 0:
        return f"was killed by signal {-code}"
    return f"exited with {code}, where 0 means yes and 1 means no"


def _start(scope: Scope, source: Source, secrets: dict[str, str]) -> tuple[int, list[int]]:
    """Start the condition. Return its pid, and the descriptors of its stdout and stderr."""
    rights = rights_of(scope, source)
    variables = inherited(source.service) | secrets | scope.environment_of(source)
    variables["JOSH_SOURCE"] = source.name
    command, script = hide_script(source.condition.command)
    argv, variables = [*map(os.fsencode, command)], variables | script
    environment = {os.fsencode(name): os.fsencode(value) for name, value in variables.items()}
    with rights.as_job():
        (stdout, its_stdout), (stderr, its_stderr) = os.pipe(), os.pipe()
    with open(os.devnull, "rb") as nothing, open(its_stdout, "wb"), open(its_stderr, "wb"):
        descriptors = {0: nothing.fileno(), 1: its_stdout, 2: its_stderr}
        folder = _folder(scope, source, rights)
        return rights.spawn(argv, folder, environment, descriptors), [stdout, stderr]


def _folder(scope: Scope, source: Source, rights: Rights) -> str:
    """Return the job's folder, or `/` if it is missing, as on the disk that is asked about."""
    with rights.as_job():
        return folder if os.path.isdir(folder := scope.directory_of(source)) else "/"


def _await_end(pid: int, outputs: list[int], signals: Signals) -> tuple[int | None, list[bytes]]:
    """Return its exit code, or None if it has not ended in time, and the end of each output."""
    limit, unread, code = clock.monotonic() + TIME_LIMIT, list(outputs), None
    written = dict.fromkeys(outputs, b"")
    while code is None and clock.monotonic() < limit and not signals.asked_to_end:
        ended, status = os.waitpid(pid, os.WNOHANG)
        code = os.waitstatus_to_exitcode(status) if ended else None
        for output in signals.wait(0 if ended else limit, unread):
            data = os.read(output, _KEPT_BYTES)
            written[output] = (written[output] + data)[-_KEPT_BYTES:]
            if not data:
                unread.remove(output)
    signal_quietly(-pid, signal.SIGKILL)  # with whatever it has left behind
    for output in outputs:
        os.close(output)
    return code, list(written.values())
