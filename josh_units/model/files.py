"""The files of `watch`: what a scan has found, and what is on record of each file."""

import re
from typing import Literal, NamedTuple

FileState = Literal["settling", "pending", "done"]

MAX_FILES = 200_000  # that the patterns of one source may match

_WILDCARD = re.compile(r"[*?[]")


class Folder(NamedTuple):
    """A folder that could be listed."""

    inode: int  # which tells a mounted disk from the bare folder below it
    has_our_clock: bool  # whether this host's clock dates its files
    # By name: the size, the mtime, the ctime, and a sum of the mode, the owners and the count of
    # links. A symbolic link has those of its target, and then that one's inode.
    files: dict[str, tuple[int, ...]]
    other_names: list[str]


class FileRow(NamedTuple):
    """A row of `ingestion_files`. Times are UTC text, as they are stored."""

    path: str  # as `path_text` writes it
    version: str  # which differs once the file has been written or replaced
    folder_inode: str
    state: FileState
    changed_at: str
    missing_since: str | None = None  # for a file that is not found, and not known to be gone


def split_pattern(pattern: str) -> tuple[str, tuple[str, ...]]:
    """Split a pattern into its deepest folder that has no wildcard, and the parts below that."""
    parts = [part for part in pattern.split("/") if part] or ["*"]
    first = next((at for at, part in enumerate(parts) if has_wildcard(part)), len(parts) - 1)
    return "/" + "/".join(parts[:first]), tuple(parts[first:])


def has_wildcard(part: str) -> bool:
    """Whether that part of a pattern can match more than one name."""
    return bool(_WILDCARD.search(part))


def path_text(path: str) -> str:
    """Write a path so that a database can hold it: a byte that is no UTF-8 becomes `\\xff`."""
    raw = path.replace("\\", "\\\\").encode(errors="surrogateescape")
    return raw.decode(errors="backslashreplace")


def version_text(numbers: tuple[int, ...]) -> str:
    """Write what `Folder.files` holds of a file as its `FileRow.version`."""
    return " ".join(map(str, numbers))


def is_same_content(version: str, numbers: tuple[int, ...]) -> bool:
    """Whether only the ctime has changed, and a chmod, a chown or a hard link accounts for that."""
    before, after = version.split(), version_text(numbers).split()
    return (before[:2], before[4:]) == (after[:2], after[4:]) and before[3:4] != after[3:4]
