"""What an import reads from the host: the files that were named, and its users and programs."""

import os
import re
import shutil
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from josh_units.config.text_files import MAX_FILE_BYTES, decode, read_bytes
from josh_units.errors import BadInput
from josh_units.host.accounts import caller, find_user
from josh_units.host.programs import DEFAULT_PATH
from josh_units.schedule.zone_names import host_zone
from josh_units.text.wording import printable

_SPOOL = Path("/var/spool/cron/crontabs")


@dataclass(frozen=True)
class File:
    """A crontab's text, and what is known of the file that it came from."""

    label: str  # for the report
    text: str
    path: Path | None = None  # absolute; None for standard input
    is_plain: bool = True  # saved as cron wants it: LF, and no byte-order mark
    is_in_place: bool = False  # where this host's cron reads it, so the host's facts apply to it
    flaw: str | None = None  # why cron ignores it, whatever it holds

    @property
    def is_leftover(self) -> bool:
        """Whether it is a backup in cron.d, which even cronie ignores."""
        if not self.path or self.path.parent.name != "cron.d":
            return False
        return self.path.name.endswith(("~", ".rpmsave", ".rpmorig", ".rpmnew"))


def read_files(names: Sequence[str]) -> Iterator[File]:
    """Read each named file once. A folder stands for the files in it, and `-` for stdin."""
    by_path = {os.path.abspath(name): name for given in names for name in _members(given)}
    for path, name in by_path.items():
        if name == "-":
            yield _file("standard input", sys.stdin.buffer.read(MAX_FILE_BYTES + 1), None)
        else:
            yield _file(printable(name), read_bytes(Path(name)), Path(path))


def _members(name: str) -> list[str]:
    if name == "-" or not os.path.isdir(name):
        return [name]
    paths = [
        os.path.join(name, entry) for entry in sorted(os.listdir(name)) if entry[0] not in ".#"
    ]
    return list(filter(os.path.isfile, paths))


def _file(label: str, data: bytes, path: Path | None) -> File:
    try:
        text = decode(data)
    except BadInput as error:
        raise error.within(label) from None
    is_plain = text.encode() == data
    if path is None:
        return File(label, text, is_plain=is_plain)
    is_in_place = path == Path("/etc/crontab") or path.parent in (Path("/etc/cron.d"), _SPOOL)
    # A copy has an owner and a mode of its own, which say nothing of the original's.
    flaw = _flaw_in_name(path) or (_flaw_in_mode(path) if is_in_place else None)
    return File(label, text, path, is_plain, is_in_place, flaw)


def _flaw_in_name(path: Path) -> str | None:
    if path.parent.name != "cron.d" or re.fullmatch("[A-Za-z0-9_-]+", path.name):
        return None
    what = "a dot" if "." in path.name else "more than letters, digits, _ and -"
    return f"it ignores a file in cron.d with {what} in its name"


def _flaw_in_mode(path: Path) -> str | None:
    status = path.stat()
    if status.st_nlink != 1:
        return "it ignores a file with a second hard link"
    if path.parent == _SPOOL:
        is_private = stat.S_IMODE(status.st_mode) == 0o600
        return None if is_private else "it ignores a user's crontab whose mode is not 0600"
    if status.st_uid != 0:
        return "it ignores a file that root does not own"
    if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        return "it ignores a file that its group or others may write"
    return None


@dataclass(frozen=True)
class Machine:
    """The facts about the host on which an import depends."""

    zone: str
    caller: str
    home_of: Callable[[str], str | None]  # None for a user that it does not have
    lacks: Callable[[str], bool]
    has_program: Callable[[str], bool]
    has_cronie: bool = False
    cron_path: str | None = None  # the PATH that its cron gives, if that is not Debian's


def this_machine(root: str) -> Machine:
    """Return this host's facts. Its zone and its kind of cron are read under `root`."""
    lookups = cache(_home_of), cache(_lacks), cache(_has_program)
    has_cronie = os.path.exists(f"{root}/usr/sbin/crond")
    return Machine(host_zone(root), caller(), *lookups, has_cronie, _ubuntu_path(root))


def _ubuntu_path(root: str) -> str | None:
    """Ubuntu's cron sets no PATH, so its jobs get the one in /etc/environment."""
    if not re.search(r"(?m)^ID(_LIKE)?=.*\bubuntu\b", _text_of(f"{root}/etc/os-release")):
        return None
    pattern = r"""(?m)^[ \t]*(?:export )?PATH=["']?([^"'#\n]+)"""
    paths = re.findall(pattern, _text_of(f"{root}/etc/environment"))
    return paths[-1].strip() if paths else DEFAULT_PATH


def _text_of(file: str) -> str:
    try:
        return Path(file).read_text("utf-8", "replace")
    except OSError:
        return ""


def _home_of(name: str) -> str | None:
    user = find_user(name)
    return user.pw_dir if user else None


def _lacks(path: str) -> bool:
    try:
        os.stat(path)
    except OSError as error:
        return not isinstance(error, PermissionError)  # hidden from us, but maybe not from the job
    return False


def _has_program(name: str) -> bool:
    return shutil.which(name, path=DEFAULT_PATH) is not None
