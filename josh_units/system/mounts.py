"""Which file system a path lies on."""

import os
import shutil
import subprocess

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


def network_file_system(path: str) -> str | None:
    """The type of the network file system that holds the path, or would. None for a local one."""
    if not shutil.which("findmnt"):
        return None
    path = os.path.realpath(path)
    while not os.path.exists(path):
        path = os.path.dirname(path)
    command = ["findmnt", "--noheadings", "--output=FSTYPE", "--target", path]
    types = subprocess.run(command, capture_output=True, text=True, check=False).stdout.split()
    # Of mounts on one folder, as with autofs, the last is on top.
    return types[-1] if types and types[-1] in _NETWORK_TYPES else None
