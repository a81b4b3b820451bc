"""The folders and files that runs need, with their owners and modes: checking and repairing."""

import grp
import os
import stat
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from josh_units.errors import StillRunning
from josh_units.host import files, sysusers
from josh_units.host.accounts import find_group, find_user
from josh_units.host.scope import Scope
from josh_units.host.settings import HostSettings, read_host, source_file
from josh_units.install import upgrade
from josh_units.install.upgrade import is_owned_by_jobs_account
from josh_units.model import paths
from josh_units.model.paths import ACCOUNT, OPERATORS
from josh_units.model.source import Source


@dataclass(frozen=True)
class ManagedPath:
    """A folder or file that runs need, with the owner and the mode that it should have."""

    path: str
    mode: int
    owner: str | None  # None for anyone
    group: str | None
    is_folder: bool = True
    is_optional: bool = False
    is_adoptable: bool = True  # False for what the operator made and may use otherwise
    is_secret: bool = False
    text: str | None = None  # of a file whose content is ours to say

    @property
    def is_job_folder(self) -> bool:
        return self.path.startswith((f"{paths.WORK_DIR}/", f"{paths.SCRATCH_DIR}/"))


@dataclass(frozen=True)
class Fault:
    """A way in which a path or an account is not as it should be."""

    entry: ManagedPath
    problem: str
    is_missing: bool = False
    group_to_make: str | None = None
    has_new_owner: bool = False  # of a job's folder, when its source has a new user

    def __str__(self) -> str:
        return f"{self.entry.path} {self.problem}"


_PASSWD = ManagedPath("/etc/passwd", 0o644, "root", None, is_folder=False)
# Units name a copy, since this path is long, and changes with the version of Python.
_START_SCRIPT = Path(__file__).parent.parent / "runner/start.sh"


def faults(scope: Scope, host: HostSettings, sources: Iterable[Source]) -> list[Fault]:
    """Return what is wrong with the accounts, folders and files that these sources need."""
    accounts, sources = _Accounts(scope), list(sources)
    found = (_fault(scope, entry, accounts) for entry in _managed_paths(scope, host, sources))
    return [*(_of_accounts(sources) if scope.has_accounts else ()), *filter(None, found)]


def repair(scope: Scope, found: Iterable[Fault]) -> None:
    """Create what is missing, and correct each owner and mode."""
    accounts, found = _Accounts(scope), list(found)
    scope.create_groups([fault.group_to_make for fault in found if fault.group_to_make])
    for fault in (fault for fault in found if not fault.group_to_make):
        entry, path = fault.entry, scope.at(fault.entry.path)
        if entry is _PASSWD:
            scope.create_account(ACCOUNT)
            upgrade.move_jobs_account()
            continue
        owner, group = accounts.uid(entry.owner), accounts.gid(entry.group)
        if entry.is_folder:
            if fault.has_new_owner:
                _change_owner(path, owner, group)
            files.make_folder(path, entry.mode, owner, group)
            continue
        if entry.text is not None:
            files.write_atomically(path, entry.text, entry.mode)
        # No other is ever replaced: a new file at a lock's path would admit a second run.
        file = files.open_plain_file(path, os.O_RDONLY | os.O_CREAT)
        try:
            os.fchown(file, owner, group)
            os.fchmod(file, entry.mode)
        finally:
            os.close(file)


def prepare_runtime_folder(scope: Scope) -> None:
    """Create what /run has lost in a reboot, and mark that the boot pass need not do so."""
    files.ensure_folder(scope.at(paths.UNRECORDED_DIR))
    files.touch(scope.at(paths.BOOT_MARK))


def is_new_boot(scope: Scope) -> bool:
    """Whether the @reboot sources are still to be started.

    The note is not in /run, where a user's folder does not last as long as the boot.
    """
    file, boot = Path(scope.at(paths.LAST_BOOT_FILE)), scope.manager.boot_id()
    return boot is not None and not (file.exists() and file.read_bytes() == boot.encode())


def claim_boot(scope: Scope) -> bool:
    """Store that the @reboot sources have had this boot. Returns False if that was stored."""
    if is_new := is_new_boot(scope):
        files.write_atomically(scope.at(paths.LAST_BOOT_FILE), scope.manager.boot_id() or "")
    return is_new


def repair_for_runs(scope: Scope, sources: Iterable[Source], *, only_locks: bool = False) -> bool:
    """Repair what runs need, outside an install. Returns whether anything was wrong.

    A database is never made.
    """
    host = read_host(scope)
    found = [
        fault
        for fault in faults(scope, host, sources)
        if not (fault.is_missing and fault.entry.path == host.database)
        and (not only_locks or (fault.is_missing and fault.entry.path.startswith(host.lock_dir)))
    ]
    repair(scope, found)
    return bool(found)


@contextmanager
def lock_sources_with_new_users(
    scope: Scope, host: HostSettings, found: Iterable[Fault]
) -> Iterator[None]:
    """Hold the lock of each source whose folders go to a new user, or refuse if it is running."""
    names = {os.path.basename(fault.entry.path) for fault in found if fault.has_new_owner}
    with ExitStack() as held:
        for name in sorted(names):
            lock = scope.at(paths.lock_file(host.lock_dir, name))
            if os.path.exists(lock) and not held.enter_context(files.lock_if_free(lock)):
                raise StillRunning(f"{name} cannot get a new user while it is running", name)
        yield


def can_adopt_folder(database: str) -> bool:
    """Whether the database's folder is missing, root's and empty, or the jobs' with only it."""
    folder, name = os.path.split(database)
    try:
        found, names = os.stat(folder), os.listdir(folder)
    except OSError:
        return True
    if is_owned_by_jobs_account(folder) and not folder.startswith(f"{paths.WORK_DIR}/"):
        return all(one.startswith(name) for one in names)
    return found.st_uid == 0 and not found.st_mode & 0o002 and not names


def _of_accounts(sources: list[Source]) -> Iterator[Fault]:
    if find_user(ACCOUNT):  # or else nothing has been installed yet
        if sysusers.lacks_core_accounts():
            yield Fault(_PASSWD, "lacks an account of josh-units", is_missing=True)
        if upgrade.is_jobs_account_an_operator():
            yield Fault(_PASSWD, f"puts the user {ACCOUNT} among the operators")
    known = {group.gr_name for group in grp.getgrall()}  # a search for each would be quadratic
    for source in sources:
        if (group := source.own_group) and group not in known and find_group(group) is None:
            entry = ManagedPath(paths.work_dir(source.name), 0o700, source.user, None)
            problem = f"is of a source whose group {group} does not exist"
            yield Fault(entry, problem, is_missing=True, group_to_make=group)


def _managed_paths(
    scope: Scope, host: HostSettings, sources: Iterable[Source]
) -> Iterator[ManagedPath]:
    yield ManagedPath(paths.STATE_DIR, 0o700 if scope.user else 0o755, "root", None)
    yield ManagedPath(paths.WORK_DIR, 0o755, "root", None)
    for folder in (paths.INSTALLED_DIR, paths.SOURCES_DIR, paths.STAGED_DIR):
        yield ManagedPath(folder, 0o750, "root", OPERATORS)
    yield ManagedPath(paths.PRIVATE_DIR, 0o700, "root", None)
    if not scope.user:
        yield ManagedPath(paths.MOUNT_POINTS_FILE, 0o600, "root", None, is_folder=False)
        script = _START_SCRIPT.read_text(encoding="utf-8")
        yield ManagedPath(paths.START_SCRIPT, 0o644, "root", None, is_folder=False, text=script)
    yield from map(_settings, (paths.HOST_FILE, paths.FINGERPRINT_FILE, paths.ORIGINS_FILE))
    yield ManagedPath(
        host.lock_dir, 0o755, "root", None, is_adoptable=host.lock_dir == paths.LOCK_DIR
    )
    if host.database_url_file:
        # The units name the folder. Whoever may use the records must be able to read the URL.
        yield next(_of_database(scope, host.database))
        if not scope.is_trial:
            mode = 0o600 if scope.user else 0o640
            yield replace(_settings(host.database_url_file), mode=mode, is_secret=True)
    else:
        yield from _of_database(scope, host.database)
    for source in sources:
        if source.timer:
            yield _settings(source_file(source.name))
            continue
        # Whoever can read a lock can hold it, and so pause the source.
        yield ManagedPath(
            paths.lock_file(host.lock_dir, source.name), 0o640, "root", OPERATORS, False
        )
        yield ManagedPath(paths.work_dir(source.name), 0o700, source.user, None)
        if source.sandbox:
            yield ManagedPath(paths.scratch_dir(source.name), 0o700, source.user, None)
        yield _settings(source_file(source.name))


def _of_database(scope: Scope, database: str) -> Iterator[ManagedPath]:
    folder = os.path.dirname(database)
    is_usual = folder == os.path.dirname(paths.DATABASE)
    is_free = is_usual or can_adopt_folder(scope.at(database))
    if not is_free and is_owned_by_jobs_account(scope.at(folder)):
        # Jobs keep other files in it, so it stays theirs, and `preflight` asks for a move.
        mode = stat.S_IMODE(os.stat(scope.at(folder)).st_mode)
        yield ManagedPath(folder, mode | 0o2070, None, OPERATORS)
    else:
        yield ManagedPath(folder, 0o2770, "root", OPERATORS, is_adoptable=is_free)
    for path in (database, f"{database}-wal", f"{database}-shm"):
        is_jobs, is_sqlites = is_owned_by_jobs_account(scope.at(path)), path != database
        owner = None if is_sqlites and not is_jobs else "root"
        yield ManagedPath(path, 0o660, owner, OPERATORS, False, is_sqlites, is_usual or is_jobs)


def _settings(path: str) -> ManagedPath:
    """A file of installed settings, which in an image made with --root is root's alone."""
    return ManagedPath(path, 0o640, "root", OPERATORS, is_folder=False, is_optional=True)


class _Accounts:
    """The scope's ids of users and groups, each looked up once."""

    def __init__(self, scope: Scope) -> None:
        self.uid, self.gid = cache(scope.user_id), cache(scope.group_id)


def _fault(scope: Scope, entry: ManagedPath, accounts: _Accounts) -> Fault | None:
    try:
        # A folder may be an admin's link to another disk; `files` decides whether to follow it.
        found = os.stat(scope.at(entry.path), follow_symlinks=entry.is_folder)
    except FileNotFoundError:
        return None if entry.is_optional else Fault(entry, "is missing", is_missing=True)
    except PermissionError:
        return None
    if not (problem := _problem(entry, found, accounts)):
        is_outdated = entry.text and Path(scope.at(entry.path)).read_bytes() != entry.text.encode()
        return Fault(entry, "was edited, or written by another version") if is_outdated else None
    is_of_other_user = accounts.uid(entry.owner) not in (-1, found.st_uid)
    return Fault(entry, problem, has_new_owner=is_of_other_user and entry.is_job_folder)


def _problem(entry: ManagedPath, found: os.stat_result, accounts: _Accounts) -> str | None:
    if not (stat.S_ISDIR if entry.is_folder else stat.S_ISREG)(found.st_mode):
        return f"is not a plain {'folder' if entry.is_folder else 'file'}"
    if not entry.is_adoptable:
        return None
    if accounts.uid(entry.owner) not in (-1, found.st_uid):
        return f"is not owned by {entry.owner}"
    if accounts.gid(entry.group) not in (-1, found.st_gid):
        return f"is not in the group {entry.group}"
    # A job may open up its own folder, and SQLite sets the mode of its own files.
    is_mode_free = (entry.is_optional and not entry.is_secret) or entry.is_job_folder
    mode = stat.S_IMODE(found.st_mode)
    return None if is_mode_free or mode == entry.mode else f"has mode {mode:o}, not {entry.mode:o}"


def _change_owner(folder: str, owner: int, group: int) -> None:
    """Give a source's files to its new user, but for those that also have a name elsewhere."""
    before = Path(folder).stat().st_uid
    names_inside = Counter(
        (found.st_dev, found.st_ino) for _, _, found in _contents(folder) if found.st_nlink > 1
    )
    for descriptor, name, found in _contents(folder):
        is_only_here = stat.S_ISDIR(found.st_mode) or found.st_nlink in (
            1,
            names_inside[found.st_dev, found.st_ino],
        )
        if found.st_uid == before and is_only_here:
            with suppress(FileNotFoundError):
                os.chown(name, owner, group, dir_fd=descriptor, follow_symlinks=False)


def _contents(folder: str) -> Iterator[tuple[int, str, os.stat_result]]:
    """All that lies below, as its folder's descriptor, name and status. No link is followed."""
    # With the slash it enters a work folder that root has linked to another disk.
    for _, folders, names, descriptor in os.fwalk(f"{folder}/"):
        for name in (*folders, *names):
            with suppress(FileNotFoundError):  # a run of the old user may still be at work
                yield descriptor, name, os.stat(name, dir_fd=descriptor, follow_symlinks=False)
