"""Listing the files that match the patterns of `watch`. No file is opened.

A process of its own does that, since a call on a network mount may never return.
"""

import fnmatch
import gc
import marshal
import os
import re
import select
import signal
import stat
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from hashlib import blake2b
from typing import NamedTuple, NoReturn

from josh_units.host import clock, disks
from josh_units.model import files
from josh_units.model.files import Folder, has_wildcard, path_text, split_pattern
from josh_units.text.times import duration_text
from josh_units.text.wording import printable

STALL_TIMEOUT = 30  # for a file system that gives no answer

_HEARTBEAT = b"."  # which no answer begins with
_FILES_PER_HEARTBEAT = 200
_LONGEST_PATH = 2000  # bytes, of which PostgreSQL can index some 2,700
_MARSHAL_VERSION = 2  # the last in which equal values have equal bytes
_AS_FOLDER = os.O_RDONLY | os.O_DIRECTORY

_Parts = tuple[str, ...]  # what is left of a pattern, from some folder down


class Listing(NamedTuple):
    """What one scan has found."""

    began_at: float
    ended_at: float
    problem: str | None  # the first thing that it could not list or hand over
    encoded: bytes = marshal.dumps({})
    newest: int = 0  # the latest ctime of its files

    @property
    def digest(self) -> str:
        """A text that two listings share only if nothing has changed between them."""
        return _digest(self.newest, self.encoded)

    def added_since(self, digest: str) -> dict[str, Folder] | None:
        """Return only the further files, if those are all that sets it apart from that listing."""
        with suppress(ValueError):
            newest, before, added = int(digest.partition(" ")[0]), {}, {}
            for path, folder in self.folders().items():
                new = {name: one for name, one in folder.files.items() if one[2] > newest}
                for name in new:
                    del folder.files[name]
                before[path], added[path] = tuple(folder), folder._replace(files=new)
            if _digest(newest, marshal.dumps(before, _MARSHAL_VERSION)) == digest:
                return added
        return None

    def folders(self) -> dict[str, Folder]:
        """Decode the folders that could be listed, by their paths, which end with a slash."""
        return {path: Folder(*one) for path, one in marshal.loads(self.encoded).items()}


def _digest(newest: int, encoded: bytes) -> str:
    return f"{newest} {blake2b(encoded, digest_size=16).hexdigest()}"


class Scan:
    """A scan that is under way. It has a `listing` once `wait_for_any` has seen it end."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self.listing: Listing | None = None
        self._patterns, self._received = patterns, bytearray()
        self._began_at, self._heard_at = clock.now(), clock.monotonic()
        self._pipe, writer = os.pipe()
        # By way of a second fork, so that nobody need wait for it, and no job is charged for it.
        try:
            if (child := os.fork()) == 0:
                _scan_in_grandchild(patterns, writer)
            os.waitpid(child, 0)
        except OSError as error:
            os.write(writer, marshal.dumps((f"cannot start a scan ({error.strerror})",)))
        os.close(writer)

    def fileno(self) -> int:
        """Return the descriptor on which the answer comes."""
        return self._pipe

    def receive(self) -> None:
        """Take what has come of the answer."""
        self._heard_at = clock.monotonic()
        if chunk := os.read(self._pipe, 1 << 20):
            self._received += chunk
        else:
            self._end()

    def end_if_stalled(self) -> None:
        """Give up on a process that even its own alarm cannot end."""
        if self.listing is None and clock.monotonic() > self._heard_at + STALL_TIMEOUT + 1:
            self._end()

    def _end(self) -> None:
        os.close(self._pipe)
        try:
            answer = marshal.loads(self._received.lstrip(_HEARTBEAT))
        except (EOFError, ValueError):
            where = ", ".join(sorted({_shown(split_pattern(one)[0]) for one in self._patterns}))
            limit = duration_text(STALL_TIMEOUT)
            answer = (f"the scan of {where} ended early, or gave no answer for {limit}",)
        self.listing = Listing(self._began_at, clock.now(), *answer)


def wait_for_any(scans: Collection[Scan], seconds: float) -> None:
    """Wait that long for one of these scans to end."""
    limit, by_pipe, poll = clock.monotonic() + seconds, {}, select.poll()
    for scan in scans:
        by_pipe[scan.fileno()] = scan
        poll.register(scan, select.POLLIN)
    while scans and not any(scan.listing for scan in scans):
        for pipe, _ in (ready := poll.poll(max(limit - clock.monotonic(), 0) * 1000)):
            by_pipe[pipe].receive()
        if not ready or clock.monotonic() >= limit:
            break
    for scan in scans:
        scan.end_if_stalled()


def _scan_in_grandchild(patterns: Sequence[str], writer: int) -> NoReturn:
    try:
        if os.fork() == 0:
            gc.disable()  # which costs time, and might close what we inherit
            signal.set_wakeup_fd(-1)
            for number in (signal.SIGALRM, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
                signal.signal(number, signal.SIG_DFL)
            # If it hangs, it must not keep a lock or a caller's pipe open.
            for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - {writer}:
                os.closerange(descriptor, descriptor + 1)
            _scan(patterns, writer)
    finally:
        os._exit(0)


def _scan(patterns: Sequence[str], writer: int) -> None:
    def heartbeat() -> None:
        signal.alarm(0)
        os.write(writer, _HEARTBEAT)
        signal.alarm(STALL_TIMEOUT)

    heartbeat()
    walk = _Walk(heartbeat)
    try:
        walk.list_all(patterns)
    except _TooMany:
        walk.folders = {}
        walk.problem = (
            f"more than {files.MAX_FILES:,} files match watch, so none is handed over: "
            "move the old ones away"
        )
    except RecursionError:
        walk.problem = "the watched folders are nested too deeply to be listed"
    signal.alarm(0)
    encoded = marshal.dumps(walk.folders, _MARSHAL_VERSION)
    ctimes = (one[2] for _, _, found, _ in walk.folders.values() for one in found.values())
    with open(writer, "wb") as pipe:
        pipe.write(marshal.dumps((walk.problem, encoded, max(ctimes, default=0)), _MARSHAL_VERSION))


class _TooMany(Exception):
    pass


class _Walk:
    """One way through the folders that the patterns reach."""

    def __init__(self, heartbeat: Callable[[], None]) -> None:
        self.folders: dict[str, tuple[int, bool, dict[str, tuple[int, ...]], list[str]]] = {}
        self.problem: str | None = None
        self._heartbeat, self._count, self._local_devices = heartbeat, 0, disks.local_devices()

    def list_all(self, patterns: Iterable[str]) -> None:
        by_folder: dict[str, set[_Parts]] = {}
        for folder, parts in map(split_pattern, patterns):
            by_folder.setdefault(folder, set()).add(parts)
        for folder, wanted in by_folder.items():
            try:
                self._list(os.open(folder, _AS_FOLDER), os.path.join(folder, ""), wanted)
            except OSError as error:
                self._note(f"cannot list {_shown(folder)} ({error.strerror})")

    def _list(self, descriptor: int, path: str, wanted: set[_Parts]) -> None:
        """List an open folder and what the patterns reach below it, and close it."""
        try:
            self._heartbeat()
            wanted, names, own = _expanded(wanted), os.listdir(descriptor), os.fstat(descriptor)
            last_parts = [parts[0] for parts in wanted if len(parts) == 1]
            found = self._stat_files(descriptor, path, _matching(last_parts, names), last_parts)
            found |= self.folders[path][2] if path in self.folders else {}
            others = [name for name in names if name not in found] if names != [*found] else []
            self.folders[path] = own.st_ino, own.st_dev in self._local_devices, found, others
            below: dict[str, set[_Parts]] = {}
            for parts in (one for one in wanted if len(one) > 1):
                for name in _matching(parts[:1], others):
                    below.setdefault(name, set()).add(parts if parts[0] == "**" else parts[1:])
            for name in sorted(below):
                self._descend(descriptor, name, path, below[name])
        finally:
            os.close(descriptor)

    def _descend(self, outer: int, name: str, path: str, wanted: set[_Parts]) -> None:
        """Whoever delivers files could otherwise have root list any folder, by a link to it."""
        try:
            inner = os.open(name, _AS_FOLDER | os.O_NOFOLLOW, dir_fd=outer)
            self._list(inner, f"{path}{name}/", wanted)
        except NotADirectoryError:
            with suppress(OSError):
                if stat.S_ISDIR(os.stat(name, dir_fd=outer).st_mode):
                    self._note(f"{_shown(path + name)} is a link to a folder, and is not followed")
        except FileNotFoundError:
            pass
        except OSError as error:
            self._note(f"cannot list {_shown(path + name)} ({error.strerror})")

    def _stat_files(
        self, descriptor: int, path: str, names: list[str], last_parts: list[str]
    ) -> dict[str, tuple[int, ...]]:
        self._count += len(names)
        if self._count > files.MAX_FILES:
            raise _TooMany
        names, found = self._usable(path, names), dict[str, tuple[int, ...]]()
        for at in range(0, len(names), _FILES_PER_HEARTBEAT):
            self._heartbeat()
            for name in names[at : at + _FILES_PER_HEARTBEAT]:
                try:
                    one = os.lstat(name, dir_fd=descriptor)
                    if stat.S_ISREG(one.st_mode):
                        found[name] = _numbers(one)
                    elif stat.S_ISREG((one := os.stat(name, dir_fd=descriptor)).st_mode):
                        found[name] = *_numbers(one), one.st_ino
                    elif name in last_parts and stat.S_ISDIR(one.st_mode):
                        shown = _shown(path + name)
                        self._note(f"{shown} is a folder: to watch its files, write {shown}/*")
                except FileNotFoundError:  # it has just gone, or is a link to what is yet to come
                    pass
                except OSError as error:
                    self._note(f"cannot look at {_shown(path + name)} ({error.strerror})")
        return found

    def _usable(self, path: str, names: list[str]) -> list[str]:
        """Leave out the paths that a list with one to a line, or the database, cannot hold."""
        longest = len(path) + max(map(len, names), default=0)
        if not _has_line_break(path + "".join(names)) and longest * 4 <= _LONGEST_PATH:
            return names
        usable = []
        for name in names:
            if _has_line_break(path + name):
                self._note(f"{_shown(path + name)} has a line break in its name: rename it")
            elif len(path_text(path + name).encode()) > _LONGEST_PATH:
                self._note(f"the path {_shown(path + name)}... is too long: shorten it")
            else:
                usable.append(name)
        return usable

    def _note(self, problem: str) -> None:
        self.problem = self.problem or problem


def _numbers(file: os.stat_result) -> tuple[int, ...]:
    attributes = file.st_mode + file.st_uid + file.st_gid + file.st_nlink
    return file.st_size, file.st_mtime_ns, file.st_ctime_ns, attributes


def _expanded(wanted: set[_Parts]) -> set[_Parts]:
    """Add what each pattern is where its `**` stands for no folder at all."""
    found = set()
    for parts in wanted:
        parts = (*parts, "*") if parts[-1] == "**" else parts
        found.add(parts)
        while parts[0] == "**":
            found.add(parts := parts[1:])
    return found


def _matching(parts: Sequence[str], names: list[str]) -> list[str]:
    """Pick the names that match one of these. As in a shell, no wildcard matches a first dot."""
    options = (
        (r"(?!\.)" if has_wildcard(part[0]) else "") + fnmatch.translate(part) for part in parts
    )
    return list(filter(re.compile("|".join(options)).match, names)) if parts else []


def _has_line_break(text: str) -> bool:
    return "\n" in text or "\r" in text


def _shown(path: str) -> str:
    return printable(path_text(path).replace("\n", "\\n").replace("\r", "\\r"))[:300]
