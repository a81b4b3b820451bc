"""Writing files whole or not at all, and never through a link that a job could have planted."""

import errno
import fcntl
import os
import re
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from josh_units.errors import JoshUnitsError
from josh_units.host.linux import O_PATH, O_TMPFILE

_TEMPORARY = ".josh-units-tmp"
_MAX_LINKS = 40
_OPEN_LINK = O_PATH | os.O_NOFOLLOW  # opens a link and not its target, and wakes no device
_MAX_SINGLE_SYNCS = 40


@contextmanager
def open_folder(path: str | Path) -> Iterator[int]:
    """Open the folder for a block. Root follows only links that nobody else could have made."""
    folder = _walk(os.path.abspath(path), _MAX_LINKS)
    try:
        yield folder
    finally:
        os.close(folder)


def open_plain_file(path: str | Path, flags: int, mode: int = 0o600) -> int:
    """Open a regular file that has one name, and so is the file that its path says."""
    with open_folder(Path(path).parent) as folder:
        try:
            file = os.open(
                Path(path).name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, mode, dir_fd=folder
            )
        except OSError as error:
            if error.errno == errno.ELOOP:
                raise _unsafe_link(path) from None
            raise OSError(error.errno, error.strerror, str(path)) from None
    found = os.fstat(file)
    if not stat.S_ISREG(found.st_mode) or found.st_nlink != 1:
        os.close(file)
        raise _unsafe_link(path)
    return file


def read_bytes(path: str | Path, most: int = -1) -> bytes:
    """Read a regular file, but through no link that could show it to a stranger.

    Root follows a link, hard or symbolic, only if root or the file's own owner has put it there.
    """
    owner, path = os.stat(path).st_uid, Path(path).absolute()
    for _ in range(_MAX_LINKS):
        with ExitStack() as opened:
            opened.callback(os.close, folder := _walk(str(path.parent), _MAX_LINKS, owner))
            opened.callback(os.close, entry := os.open(path.name, _OPEN_LINK, dir_fd=folder))
            found = os.fstat(entry)
            if stat.S_ISLNK(found.st_mode):
                path = path.parent / _follow(entry, folder, path, owner)
                continue
            if not stat.S_ISREG(found.st_mode):
                raise JoshUnitsError(f"{path} is not a regular file", "Name one that is.")
            if found.st_uid != owner or (found.st_nlink > 1 and not _is_trusted(folder, owner)):
                raise _unsafe_link(path)
            with open(f"/proc/self/fd/{entry}", "rb") as file:
                return file.read(most)
    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), str(path))


def write_atomically(path: str | Path, text: str, mode: int = 0o644, group: int = -1) -> None:
    """Replace the file with one that has this text, mode and group."""
    write_all_atomically(Path(path).parent, {Path(path).name: text}, mode, group)


def replace_text(path: str | Path, text: str) -> None:
    """Write a file atomically. One that is there keeps its mode, and its owners if we may."""
    try:
        found = os.lstat(path)
    except FileNotFoundError:
        found = None
    if found is None or not stat.S_ISREG(found.st_mode):
        return write_atomically(path, text)
    mode, group, is_root = found.st_mode & 0o777, found.st_gid, os.geteuid() == 0
    if not is_root and group not in (os.getegid(), *os.getgroups()):
        mode, group = mode & 0o707 | (mode & 0o007) << 3, -1  # our group gets what all others have
    owner = found.st_uid if is_root else -1
    return write_all_atomically(Path(path).parent, {Path(path).name: text}, mode, group, owner)


def write_all_atomically(
    folder_path: str | Path,
    texts: Mapping[str, str],
    mode: int = 0o644,
    group: int = -1,
    owner: int = -1,
) -> None:
    """Write files into one folder. All are on the disk before the first takes its name."""
    if not texts:
        return
    temporary = {name: f".{name}.{os.getpid()}{_TEMPORARY}" for name in texts}
    sync_each = len(texts) <= _MAX_SINGLE_SYNCS
    with open_folder(folder_path) as folder:
        try:
            for name, text in texts.items():
                with suppress(FileNotFoundError):
                    os.unlink(temporary[name], dir_fd=folder)
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                with open(os.open(temporary[name], flags, 0o600, dir_fd=folder), "wb") as file:
                    file.write(text.encode(errors="replace"))
                    file.flush()
                    os.fchown(file.fileno(), owner, group)
                    os.fchmod(file.fileno(), mode)
                    if sync_each:
                        os.fsync(file.fileno())
            if not sync_each:
                os.sync()
            for name in texts:
                os.rename(temporary[name], name, src_dir_fd=folder, dst_dir_fd=folder)
            _sync_folder(folder)
        except OSError as error:
            for leftover in temporary.values():
                with suppress(OSError):
                    os.unlink(leftover, dir_fd=folder)
            raise OSError(error.errno, error.strerror, f"{folder_path}/{name}") from None


def copy_atomically(content: BinaryIO, path: str | Path, mode: int) -> None:
    """Copy an open file to `path`, which gets its name once all of it is on the disk.

    Until then it has no name, so a kill leaves nothing. On a file system that lacks unnamed files,
    such as NFS, the next copy deletes what a killed one has left.
    """
    import shutil  # here, since a fire has no use for it

    name = Path(path).name
    temporary = f".{name}.{os.getpid()}{_TEMPORARY}"
    with open_folder(Path(path).parent) as folder:
        try:
            _remove_temporary_files(name, folder)
            try:
                descriptor = os.open(".", os.O_WRONLY | O_TMPFILE, mode, dir_fd=folder)
            except OSError:
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                descriptor = os.open(temporary, flags, mode, dir_fd=folder)
            with open(descriptor, "wb") as file:
                content.seek(0)
                shutil.copyfileobj(content, file)
                file.flush()
                os.fsync(descriptor)
                if not os.path.lexists(Path(path).with_name(temporary)):
                    os.link(f"/proc/self/fd/{descriptor}", temporary, dst_dir_fd=folder)
            os.rename(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
            _sync_folder(folder)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from None
        finally:
            with suppress(OSError):
                os.unlink(temporary, dir_fd=folder)


def _remove_temporary_files(name: str, folder: int) -> None:
    with suppress(OSError):
        for entry in os.listdir(f"/proc/self/fd/{folder}"):
            if re.fullmatch(rf"\.{re.escape(name)}\.[0-9]+{re.escape(_TEMPORARY)}", entry):
                os.unlink(entry, dir_fd=folder)


def write_output(path: str | Path, text: str) -> None:
    """Write where a user asks. A plain file is replaced whole; a link, FIFO or device stays."""
    path = Path(path)
    for _ in range(_MAX_LINKS):
        with open_folder(path.parent) as folder:
            try:
                found = os.lstat(path.name, dir_fd=folder)
            except FileNotFoundError:
                found = None
            if found is None or stat.S_ISREG(found.st_mode):
                return replace_text(path, text)
            if not stat.S_ISLNK(found.st_mode):
                return _write_into(path, folder, text, os.O_NOFOLLOW)
            if not (_is_trusted(folder) or _is_roots_sticky_link(found, folder)):
                raise JoshUnitsError(
                    f"{path} is a link in a folder that others can write",
                    "Root follows no such link; name the real path.",
                )
            real_folder = Path(os.path.realpath(path.parent))
            if real_folder.is_relative_to("/proc"):  # /dev/stdout leads to a descriptor, not a name
                return _write_into(path, folder, text, os.O_APPEND)
            path = real_folder / os.readlink(path.name, dir_fd=folder)
    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), str(path))


def _sync_folder(folder: int) -> None:
    """Put the folder's entries on the disk, without which a power cut could undo a rename."""
    with suppress(PermissionError):  # a folder that we may write but not read
        descriptor = os.open(".", os.O_RDONLY, dir_fd=folder)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def remove_leftovers(folder: str | Path) -> None:
    """Delete the temporary files of a writer that was killed."""
    for file in Path(folder).glob(f".*{_TEMPORARY}"):
        file.unlink(missing_ok=True)


def make_folder(path: str | Path, mode: int = 0o755, owner: int = -1, group: int = -1) -> None:
    """Create the folder, or set its owner and mode. Missing parents are created open to all."""
    path = Path(path)
    if not path.parent.is_dir():
        make_folder(path.parent)
    with open_folder(path.parent) as parent, suppress(FileExistsError):
        os.mkdir(path.name, 0o700, dir_fd=parent)
    with open_folder(path) as folder:
        os.chown(".", owner, group, dir_fd=folder)
        os.chmod(".", mode, dir_fd=folder)


def touch(path: str) -> None:
    """Create an empty file for its owner alone, with its folder, unless it exists."""
    ensure_folder(Path(path).parent)
    os.close(open_plain_file(path, os.O_RDONLY | os.O_CREAT))


def ensure_folder(path: str | Path) -> None:
    """Make the folder if it is missing, and otherwise leave it as it is."""
    if not os.path.isdir(path):
        make_folder(path)


@contextmanager
def exclusive(path: str, on_wait: Callable[[], None] = lambda: None) -> Iterator[bool]:
    """Hold a lock of the tool's own for a block. Yields whether another process had it first."""
    ensure_folder(Path(path).parent)
    with open(open_plain_file(path, os.O_RDONLY | os.O_CREAT), "rb") as lock:
        if waited := not try_to_lock(lock.fileno()):
            on_wait()
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield waited


def _write_into(path: Path, folder: int, text: str, flags: int) -> None:
    try:
        with open(
            os.open(path.name, os.O_WRONLY | os.O_NOCTTY | flags, dir_fd=folder), "wb"
        ) as file:
            file.write(text.encode(errors="replace"))
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def _is_roots_sticky_link(link: os.stat_result, folder: int) -> bool:
    """Whether root made the link in a folder such as /tmp, where nobody else can replace it."""
    found = os.fstat(folder)
    return link.st_uid == found.st_uid == 0 and bool(found.st_mode & stat.S_ISVTX)


@contextmanager
def lock_if_free(path: str) -> Iterator[bool]:
    """Hold a source's lock for a block, without waiting for it. Yields whether we have it."""
    with open(open_plain_file(path, os.O_RDONLY), "rb") as lock:
        yield try_to_lock(lock.fileno())


def try_to_lock(descriptor: int) -> bool:
    """Lock the open file without waiting. Returns whether that succeeded."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _walk(path: str, links_left: int, owner: int = 0) -> int:
    folder, reached = os.open("/", O_PATH), Path("/")
    for part in Path(path).parts[1:]:
        with ExitStack() as opened:
            opened.callback(os.close, folder)
            try:
                opened.callback(os.close, entry := os.open(part, _OPEN_LINK, dir_fd=folder))
                if not stat.S_ISLNK(os.fstat(entry).st_mode):
                    inner = os.open(part, _OPEN_LINK | os.O_DIRECTORY, dir_fd=folder)
                elif links_left:
                    target = _follow(entry, folder, reached / part, owner)
                    inner = _walk(str(reached / target), links_left - 1, owner)
                else:
                    raise _unsafe_link(reached / part)
            except OSError as error:
                raise OSError(error.errno, error.strerror, path) from None
        folder, reached = inner, reached / part
    return folder


def _follow(link: int, folder: int, path: Path, owner: int) -> str:
    """Give the link's target, if nobody but root and `owner` can have chosen it."""
    if not (_is_trusted(folder, owner) or os.fstat(link).st_uid == owner != 0):
        raise _unsafe_link(path)
    return os.readlink("", dir_fd=link)


def _is_trusted(folder: int, owner: int = 0) -> bool:
    found = os.fstat(folder)
    return os.geteuid() != 0 or (found.st_uid in (0, owner) and not found.st_mode & 0o022)


def _unsafe_link(path: str | Path) -> JoshUnitsError:
    return JoshUnitsError(
        f"{path} is a link or a special file where a plain one belongs",
        "Remove it, or name the real path.",
    )
