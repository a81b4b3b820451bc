"""Which file system a path lies on, and whether a disk should be mounted there and is not.

The sandbox makes each writable path a mount point of its own, so a job that asks `mountpoint` about
one is always told yes. So the runner checks the mount before it starts the job.
"""

import json
import os
import re
import shlex
from collections.abc import Collection, Iterable
from contextlib import suppress

from josh_units.errors import BadInput
from josh_units.model import paths

_MOUNTS = "/proc/self/mountinfo"
_USUAL_PARENTS = ("/mnt", "/media")
_LOCAL_TYPES = {"ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "zfs", "tmpfs", "overlay"}
_NETWORK_TYPES = {
    "nfs",
    "nfs4",
    "cifs",
    "smb3",
    "9p",
    "afs",
    "ceph",
    "lustre",
    "gpfs",
    "beegfs",
    "gfs2",
    "ocfs2",
    "vboxsf",
    "fuse.sshfs",
    "fuse.glusterfs",
    "fuse.ceph-fuse",
    "fuse.rclone",
    "fuse.s3fs",
    "fuse.gcsfuse",
    "fuse.juicefs",
}


def absent_disk(path: str, seen: Collection[str] = ()) -> BadInput | None:
    """Return an error if a folder at or above the path should have a disk on it and has none.

    A disk is expected where fstab or a mount unit names one. It is also expected at an empty folder
    that lies directly under /mnt or /media, or that has been `seen` with a disk on it.
    """
    real = os.path.realpath(path)
    for point in sorted(_declared_mount_points()):
        if f"{real}/".startswith(f"{point}/") and not _is_mounted_on_host(point):
            return BadInput(f"no disk is mounted on {point}", "Mount it.")
    is_likely = real in seen or os.path.dirname(real) in _USUAL_PARENTS
    if is_likely and not _is_mounted_on_host(real) and _is_empty(real):
        hint = f"Mount it. If no disk belongs there, run `touch {shlex.quote(real + '/.keep')}`."
        return BadInput(f"no disk is mounted on {real}", hint)
    return None


def seen_mount_points() -> set[str]:
    """Return the jobs' paths that have had a disk on them, at an install or before a run."""
    seen = set()
    with suppress(OSError), open(paths.MOUNT_POINTS_FILE, "rb") as file:
        for line in file:
            with suppress(ValueError):  # a line that a full disk has cut short
                seen.add(str(json.loads(line)))
    return seen


def remember_mount_points(real_paths: Iterable[str]) -> None:
    """Store those of the paths that have a disk on them now."""
    if new := list(filter(_is_mounted_on_host, {*real_paths} - seen_mount_points())):
        # In place, since the sandboxes of running jobs have this very file mounted.
        with suppress(OSError), open(paths.MOUNT_POINTS_FILE, "a", encoding="ascii") as file:
            file.write("".join(f"\n{json.dumps(path)}" for path in new))


def is_on_absent_disk(path: str) -> bool:
    """Whether a missing path lies where a disk is expected, or where people mount them."""
    return path.startswith(("/mnt/", "/media/", "/run/media/")) or bool(absent_disk(path))


def may_be_on_absent_disk(path: str) -> bool:
    """Whether it is on an absent disk, or in an empty folder, which may be a mount point."""
    nearest = path
    while not os.path.exists(nearest) and nearest:
        nearest = os.path.dirname(nearest)
    return (nearest not in ("/srv", "/opt") and _is_empty(nearest)) or is_on_absent_disk(path)


def _is_empty(folder: str) -> bool:
    with suppress(OSError), os.scandir(folder) as entries:
        return next(entries, None) is None
    return False


def _declared_mount_points() -> set[str]:
    points = [fields[1] for fields in _table("/etc/fstab") if len(fields) > 2]
    with suppress(OSError):
        units = [
            one.path for one in os.scandir("/etc/systemd/system") if one.name.endswith(".mount")
        ]
        points += [row[0][6:] for unit in units for row in _table(unit) if row[0][:6] == "Where="]
    return {os.path.realpath(point) for point in points if point.startswith("/")} - {"/"}


def _is_mounted_on_host(point: str) -> bool:
    """A mount of a folder onto itself is the sandbox's."""
    # Each mount point, with the device and the folder on it that it shows. A later one is on top.
    mounts = {row[4]: (row[2], row[3]) for row in _table(_MOUNTS)}
    if point not in mounts:
        return False
    outer = os.path.dirname(point)
    while outer not in mounts and outer != "/":
        outer = os.path.dirname(outer)
    device, folder = mounts.get(outer, ("", "/"))
    return mounts[point] != (device, os.path.join(folder, os.path.relpath(point, outer)))


def _table(path: str) -> list[list[str]]:
    """The rows of a file in which blanks part the fields, and `\\040` is a blank within one."""
    try:
        with open(path, encoding="utf-8", errors="surrogateescape") as file:
            rows = [line.split() for line in file if line.strip()[:1] not in ("", "#")]
    except OSError:
        return []
    return [[_unescaped(field) if "\\" in field else field for field in row] for row in rows]


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field)


def network_file_system(path: str) -> str | None:
    """Return the type of the network file system that holds the path, or None if local."""
    folder = os.path.realpath(path)  # first, since that may make autofs mount it
    # Of mounts on one folder, the last is on top.
    types = {row[4]: _type_of(row) for row in _table(_MOUNTS)}
    while folder not in types and folder != "/":
        folder = os.path.dirname(folder)
    return types[folder] if types.get(folder) in _NETWORK_TYPES else None


def local_devices() -> set[int]:
    """Return the devices whose files are sure to be dated by this host's own clock."""
    rows = (row for row in _table(_MOUNTS) if _type_of(row) in _LOCAL_TYPES)
    return {os.makedev(*map(int, row[2].split(":"))) for row in rows}


def may_hang(path: str) -> bool:
    """Whether the path lies on or below a mount that depends on a server, or will by fstab.

    It reads the tables, and follows no link that lies on such a mount.
    """
    mounts = [(row[4], _type_of(row)) for row in _table(_MOUNTS)]
    mounts += [(row[1].rstrip("/"), row[2]) for row in _table("/etc/fstab") if len(row) > 2]
    remote = {
        point
        for point, kind in mounts
        if kind in _NETWORK_TYPES or kind == "autofs" or kind.partition(".")[0] == "fuse"
    }
    real, parts, links = "/", path.split("/"), 0
    while parts and real not in remote and links < 40:
        real = os.path.normpath(os.path.join(real, parts.pop(0)))
        if real not in remote and os.path.islink(real):
            target, links = os.path.join(os.path.dirname(real), os.readlink(real)), links + 1
            real, parts = "/", [*target.split("/"), *parts]
    return real in remote


def _type_of(mount: list[str]) -> str:
    return mount[mount.index("-") + 1]
