"""What a scan changes in the record of a source's files, and which files a run is given."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from josh_units.model.files import FileRow, Folder, is_same_content, path_text, version_text
from josh_units.text.times import DAY, stored_time, to_utc_text

KEPT_WHILE_MISSING = 90 * DAY


class Sighting(NamedTuple):
    """When a scan took place, and how long the source's files must stay as they are."""

    began_at: float
    ended_at: float
    settle: int

    def finds_settled(self, changed_at: float) -> bool:
        """Whether a file that has been as the scan found it since then has settled."""
        return not self.settle or changed_at + self.settle <= self.began_at


class Changes(NamedTuple):
    """The rows to write anew, and the paths of those that change in each other way."""

    replaced: list[FileRow]
    settled: list[str]
    moved: dict[str, list[str]]  # by the inode that their folder has now
    returned: list[str]
    missing: list[str]
    forgotten: list[str]
    versions: dict[str, str]  # by path, of the files that have only had their attributes changed

    @property
    def has_arrivals(self) -> bool:
        """Whether a file has become pending."""
        return bool(self.settled) or any(row.state == "pending" for row in self.replaced)


def compare(
    rows: Iterable[FileRow], folders: Mapping[str, Folder], seen: Sighting, is_whole: bool
) -> Changes:
    """Set a listing against all the rows. It `is_whole` if nothing kept it from any folder."""
    known, changes = {row.path: row for row in rows}, Changes([], [], {}, [], [], [], {})
    for path, folder in folders.items():
        inode = str(folder.inode)
        for name, numbers in folder.files.items():
            text, version = path_text(path + name), version_text(numbers)
            row = known.pop(text, None)
            if row and row.state != "settling" and is_same_content(row.version, numbers):
                changes.versions[text] = version
            elif row is None or row.version != version:
                # Only our own clock says how long ago a change was. A link may lead to another's.
                is_dated = folder.has_our_clock and len(numbers) == 4
                at = min(numbers[2] / 1e9, seen.ended_at) if is_dated else seen.ended_at
                new = FileRow(text, version, inode, "settling", to_utc_text(at))
                is_settled = seen.finds_settled(at)
                changes.replaced.append(new._replace(state="pending") if is_settled else new)
                continue
            if row.folder_inode != inode:
                changes.moved.setdefault(inode, []).append(text)
            if row.missing_since:
                changes.returned.append(text)
            if row.state == "settling":
                _settle(row, seen, changes)
    _judge_absent(known.values(), folders, seen.began_at if is_whole else 0, changes)
    return changes


def without_done(
    done: set[str], folders: Mapping[str, Folder]
) -> tuple[list[FileRow], dict[str, Folder]]:
    """Take the files that are done and unchanged out of both sides, far faster than `compare`.

    `done` has the path, version and folder's inode of each row that is, on three lines. A link has
    a longer version, and so is left for `compare`.
    """
    rest, left = {}, done.copy()
    for path, folder in folders.items():
        opening, names = path_text(path), path_text("\n".join(folder.files)).split("\n")
        keys = [
            f"{opening}{name}\n{one[0]} {one[1]} {one[2]} {one[3]}\n{folder.inode}"
            if len(one) == 4
            else ""
            for name, one in zip(names, folder.files.values(), strict=False)
        ]
        pairs = zip(keys, folder.files.items(), strict=True)
        rest[path] = folder._replace(files=dict(file for key, file in pairs if key not in done))
        left.difference_update(keys)
    rows = (key.rsplit("\n", 2) for key in left)
    return [FileRow(path, version, inode, "done", "") for path, version, inode in rows], rest


def compare_added(
    missing: Iterable[FileRow],
    settling: Iterable[FileRow],
    added: Mapping[str, Folder],
    seen: Sighting,
    is_whole: bool,
) -> Changes:
    """Do as `compare` does for a listing that equals the last, but for the files `added`."""
    changes = compare(missing, added, seen, is_whole)
    for row in settling:
        _settle(row, seen, changes)
    return changes


def as_listed(versions: Mapping[str, str], folders: Mapping[str, Folder]) -> Iterator[str]:
    """Yield the listed files that have these versions. So no path comes from a row alone."""
    for path, folder in folders.items() if versions else ():
        for name, numbers in folder.files.items():
            if (version := versions.get(path_text(path + name))) and (
                version == version_text(numbers)
            ):
                yield path + name


def folder_of(text: str) -> str:
    """Return the folder of a stored path, with its slash."""
    return text[: text.rfind("/") + 1]


def _settle(row: FileRow, seen: Sighting, changes: Changes) -> None:
    changed_at = stored_time(row.changed_at)
    if seen.finds_settled(changed_at):
        changes.settled.append(row.path)
    elif changed_at > seen.ended_at + seen.settle:  # the clock has been set back
        now = to_utc_text(seen.ended_at)
        changes.replaced.append(row._replace(changed_at=now, missing_since=None))


def _judge_absent(
    rows: Iterable[FileRow], folders: Mapping[str, Folder], now: float, changes: Changes
) -> None:
    """A file is gone only if the very folder in which it lay no longer has its name."""
    if not (rows := list(rows)):
        return
    inodes = {path_text(path): str(folder.inode) for path, folder in folders.items()}
    present = {path_text(path + name) for path, one in folders.items() for name in one.other_names}
    for row in rows:
        is_gone = inodes.get(folder_of(row.path)) == row.folder_inode and row.path not in present
        if is_gone or 0 < stored_time(row.missing_since) < now - KEPT_WHILE_MISSING:
            changes.forgotten.append(row.path)
        elif not row.missing_since:
            changes.missing.append(row.path)
