"""The files that last for one run: a job's script, list, count, shell's notes and TMPDIR.

They lie in the job's folders, so all that is done to them is done with the job's rights.
"""

import errno
import os
import re
import signal
import stat
from contextlib import suppress
from typing import NamedTuple

from josh_units.guest.masking import Mask
from josh_units.host import clock
from josh_units.host.scope import Scope
from josh_units.model.paths import scratch_dir, work_dir
from josh_units.model.run import EarlierAttempts, Run
from josh_units.model.source import Source
from josh_units.runner.rights import CannotStart, Rights
from josh_units.runner.tree import signal_quietly

_SHARED_MEMORY = "/dev/shm"
# Build tools leave folders that even their owner may not write.
_REMOVE = b'chmod -R u+rwX -- "$1"; rm -rf --one-file-system -- "$1"'
_REMOVE_TIMEOUT = 30  # what is left then is removed around the next run
_MAX_BYTES = 60
_READ_BYTES = 1 << 18  # enough to see the whole of a secret that begins in what is quoted


class RecordCount(NamedTuple):
    """What was found in the file. Both are None if the job did not write it."""

    records: int | None = None
    problem: str | None = None


class JobFiles:
    """The temporary files of one run. As a context manager, it removes them afterwards."""

    _rights: Rights

    def __init__(self, scope: Scope, source: Source, run: Run) -> None:
        own_folder = scope.at(work_dir(source.name))
        self.records = records_file(scope, run)
        self.script = f"{own_folder}/.josh-units-script"
        self._lists = [list_file(scope, source)] if source.watch else []
        self.notes: int | None = None  # the descriptor on which the script's checks report
        self._scratch = scope.at(scratch_dir(source.name)) if source.sandbox else None
        # Not in the working directory, where a FIFO would trouble a job that copies its files.
        folders = {self._scratch or own_folder} - {scope.directory_of(source)}
        self._fifos = [f"{folder}/.josh-units-notes" for folder in folders]
        self._is_prepared = False

    def __enter__(self) -> "JobFiles":
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_prepared:
            self._remove()
        if self.notes is not None:
            os.close(self.notes)

    def prepare(self, rights: Rights, home: str) -> dict[str, str]:
        """Make the TMPDIR, and a cache if the home's cannot be written. Return their variables."""
        self._rights, self._is_prepared = rights, True
        self._remove()  # what a runner that was killed has left
        with rights.as_job():
            if not (self._scratch and _may_write(self._scratch)):
                return {}
            folders = {"TMPDIR": f"{self._scratch}/tmp"}
            if not _may_write(f"{home}/.cache" if os.path.exists(f"{home}/.cache") else home):
                folders["XDG_CACHE_HOME"] = f"{self._scratch}/cache"
            for folder in folders.values():
                with suppress(OSError):  # as on a full disk, of which the job will tell
                    os.mkdir(folder, 0o700)
        return folders

    def write_script(self, text: bytes) -> None:
        """Create the script file of a command that has a `#!` line."""
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with self._rights.as_job(), open(os.open(self.script, flags, 0o700), "wb") as file:
            file.write(text)

    def write_list(self, paths: tuple[str, ...]) -> None:
        """Create the file that JOSH_FILES names. Raises `CannotStart`."""
        [name], flags = self._lists, os.O_WRONLY | os.O_CREAT | os.O_EXCL
        try:
            with self._rights.as_job(), open(os.open(name, flags, 0o600), "wb") as file:
                file.writelines(os.fsencode(path) + b"\n" for path in paths)
        except OSError as error:
            raise CannotStart(f"cannot write {name}: {error.strerror}") from None

    def take_count(self, mask: Mask) -> RecordCount:
        """Read and remove JOSH_RECORDS_FILE, with the job's rights."""
        with self._rights.as_job():
            return take_count(self.records, mask)

    def open_notes(self) -> str:
        """Make the FIFO for the script's notes, which takes no room on a disk. Returns its path."""
        self._fifos.append(f"{_SHARED_MEMORY}/.josh-units-notes-{os.urandom(8).hex()}")
        with self._rights.as_job():
            for path in self._fifos:
                with suppress(OSError):  # a disk can be too full even for a name
                    os.mkfifo(path, 0o600)
                    # As a writer too, so that it never reaches its end.
                    self.notes = os.open(path, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK)
                    return path
        raise CannotStart(f"cannot make any of {', '.join(self._fifos)}, so no failure would show")

    def _remove(self) -> None:
        with self._rights.as_job():
            for file in (self.records, self.script, *self._lists, *self._fifos):
                discard(file)
            if not self._scratch or _remove_if_empty(f"{self._scratch}/tmp"):
                return
        argv = [b"/bin/sh", b"-c", _REMOVE, b"sh", os.fsencode(f"{self._scratch}/tmp")]
        with open(os.devnull, "r+b") as null, suppress(CannotStart):
            silent = dict.fromkeys((0, 1, 2), null.fileno())
            _wait_or_kill(self._rights.spawn(argv, "/", {}, silent), _REMOVE_TIMEOUT)


def _wait_or_kill(leader: int, seconds: float) -> None:
    limit = clock.monotonic() + seconds
    while not os.waitpid(leader, os.WNOHANG)[0]:
        if clock.monotonic() >= limit:
            signal_quietly(-leader, signal.SIGKILL)
            return
        clock.sleep(0.005)


def _may_write(path: str) -> bool:
    return os.access(path, os.W_OK, effective_ids=True)


def _remove_if_empty(folder: str) -> bool:
    """Remove the folder if it is empty, and return whether it is gone."""
    with suppress(OSError):
        os.rmdir(folder)
    return not os.path.lexists(folder)


def records_file(scope: Scope, run: Run) -> str:
    """Return a path in the source's own folder, which any user and any sandbox may write."""
    return scope.at(f"{work_dir(run.source)}/.records-{run.id}")


def list_file(scope: Scope, source: Source) -> str:
    """Return the path of the file that lists a run's watched files."""
    return scope.at(f"{work_dir(source.name)}/.josh-units-files")


def take_count(path: str, mask: Mask) -> RecordCount:
    """Read the file and remove it."""
    try:
        return _read(path, mask)
    except FileNotFoundError:
        return RecordCount()
    except OSError as error:
        is_link = error.errno == errno.ELOOP
        return _bad("is a link" if is_link else f"cannot be read ({error.strerror})")
    finally:
        discard(path)


def records_of_series(source: Source, own: int | None, earlier: EarlierAttempts) -> int | None:
    """Return what a run and its earlier attempts have loaded, or None if it gave no count."""
    if own is None:
        return None
    # Nothing tells which rows a command has loaded twice, so its attempts cannot be added.
    return max(own, earlier.most) if source.command else own + earlier.kept


def shortfall(source: Source, count: RecordCount, earlier: EarlierAttempts) -> str | None:
    """Describe how a run and its earlier attempts fall short of `min_records`, or return None."""
    own = count.records or 0
    loaded = records_of_series(source, own, earlier) or 0
    if loaded >= (source.min_records or 0):
        return None
    wanted = f"min_records is {source.min_records}"
    if count.records is None and not loaded:
        return f"{wanted}, but {count.problem or 'no count is in JOSH_RECORDS_FILE'}"
    return f"{wanted}, but {'its attempts' if loaded > own else 'it'} loaded {loaded}"


def discard(path: str) -> None:
    """Remove a file, and ignore any error."""
    with suppress(OSError):
        os.unlink(path)


def _read(path: str, mask: Mask) -> RecordCount:
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY)
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            return _bad("is not a regular file")
        content = os.read(descriptor, _READ_BYTES)
    finally:
        os.close(descriptor)
    # SQLite's integers hold any 18 digits.
    if len(content) <= _MAX_BYTES and re.fullmatch(rb"[0-9]{1,18}", content.strip()):
        return RecordCount(int(content))
    return _bad(f"holds {mask.clean(content.decode(errors='replace'))[:_MAX_BYTES].strip()!r}")


def _bad(what: str) -> RecordCount:
    return RecordCount(
        problem=f"JOSH_RECORDS_FILE {what}; write one whole number to it, such as 42"
    )
