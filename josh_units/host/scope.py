"""The three scopes: the system's, a user's own, and that of a folder under --root.

A scope knows where the files are, who owns them, and which service manager to ask. Each entry point
chooses one and hands it down, so that other code says what it wants and not where it runs.
Imports inside methods are of modules that a fire has no use for.
"""

import json
import os
import pwd
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Self

from josh_units.errors import BadInput, JoshUnitsError
from josh_units.host import accounts
from josh_units.host.accounts import find_group, find_user, is_root
from josh_units.host.manager import Manager, Systemd, UsersSystemd
from josh_units.model import paths
from josh_units.model.source import Source
from josh_units.schedule.zones import local_time

_FOLDERS_FILE = ".josh-units-folders.json"
_CONFIG_DIR = os.path.dirname(paths.CONFIG_FILE)
# A command of ours, up to its verb. import-crontab has a --user of its own.
_OUR_COMMAND = (
    r"(`|sudo )josh-units (?!import-crontab)(token \w+|(?!token)[a-z-]+)(?![\w-]| --user)"
)
_ROOTS_VERBS = (
    "run|rerun|backfill|stop|install|uninstall|add|edit|remove|alert-test|health-pass|logs"
    "|backup|restore|token|hosts --retire"
)
_ROOTS_PROGRAMS = "journalctl|systemctl|install|chgrp|adduser"

_LOCALTIME = "/etc/localtime"


class Scope:
    """What all scopes can do. By default the caller owns every file, and no account is made."""

    has_accounts = False  # whether root owns the files, and each job runs as its source's user
    user: str | None = None  # whose own scope it is
    location = ""  # where it is, to end a sentence with
    caveats: tuple[str, ...] = ()  # sentences for whoever expects a timer to fire
    sudo = ""  # what goes before a command that needs the owner of the files
    journal_unit_field = "UNIT"  # the field in which systemd's own entries name a unit
    journal_options: tuple[str, ...] = ("--system",)  # a user's source may have the same name

    def __init__(self, root: str, manager: Manager, places: paths.Places = ()) -> None:
        self.root = root  # the folder that --root names; units and settings never mention it
        self.manager, self._places = manager, places

    def with_manager(self, manager: Manager) -> Self:
        """Return a copy of this scope in which another manager starts the units."""
        from copy import copy

        scope = copy(self)
        scope.manager = manager
        return scope

    def at(self, path: str) -> str:
        """Return where this process finds what the system's scope has at that path."""
        return self.root.rstrip("/") + self.in_units(path)

    def in_units(self, path: str) -> str:
        """Return the path as a unit file must name it."""
        return paths.moved(path, self._places)

    def timezone(self) -> str:
        """Return the name of the host's time zone. Raises BadInput if it has none."""
        from josh_units.schedule.zone_names import host_zone

        return host_zone(self.root)

    def zone_of(self, source: Source) -> str:
        """Return the zone whose days and hours the source follows."""
        if source.calendar_zone:
            return source.calendar_zone
        files = [one for one in (self.at(_LOCALTIME), _LOCALTIME) if os.path.lexists(one)]
        if not files or os.path.realpath(files[0]).endswith("/UTC"):
            return "UTC"
        try:
            return self.timezone()
        except BadInput:  # a zone that has no name must not keep every job from running
            return "UTC"

    def local_date(self, source: Source, moment: float) -> str:
        """Return the date of that moment in the source's zone."""
        return local_time(self.zone_of(source), moment).date().isoformat()

    def default_host_name(self) -> str:
        """Return the name that it has in a cluster, unless the configuration gives one."""
        name = "@".join(filter(None, [self.user, os.uname().nodename]))
        return re.sub(r"[^\w.@-]", "-", name)

    @property
    def owner(self) -> str:
        """The user who runs our own services, and who gets the mail that has no other address."""
        return self.user or "root"

    @property
    def owner_uid(self) -> int:
        """The id of `owner`."""
        return 0

    @property
    def is_trial(self) -> bool:
        """Whether it is under --root, where nothing fires and the jobs' programs may be missing."""
        return bool(self.root)

    @property
    def can_switch_user(self) -> bool:
        """Whether this process can act as a source's user."""
        return self.has_accounts and is_root()

    @property
    def needs_sudo(self) -> bool:
        """Whether this process lacks the rights of the files' owner."""
        return self.has_accounts and not is_root()

    def require_rights(self, verb: str) -> None:
        """Refuse the verb unless this process has the rights of the files' owner."""
        if self.needs_sudo:
            hint = "Run it with sudo, or add --user for jobs of your own."
            raise JoshUnitsError(f"`{verb}` needs root", hint)

    def as_typed(self, advice: str) -> str:
        """Return the advice with its commands spelt as they work in this scope."""
        return advice

    def with_sudo(self, advice: str) -> str:
        """Return the advice with sudo before each command that the caller cannot run without."""
        return advice

    def how_to_begin(self) -> str:
        """Return the hint for someone who has no source yet."""
        return "Add a job with `josh-units add`, or configure some and run `josh-units install`."

    def user_id(self, name: str | None) -> int:
        """Return the owner to give a file of that user, or -1 to leave the owner as it is."""
        return -1

    def group_id(self, name: str | None) -> int:
        """Return the group to give a file of that group, or -1 to leave the group as it is."""
        return -1

    def write_for_operators(self, path: str, text: str) -> None:
        """Write a file, at a path that `at` gave, which operators may read and jobs may not."""
        from josh_units.host import files

        files.write_atomically(path, text, 0o640, self.group_id(paths.OPERATORS))

    def share_with_operators(self, file: str | os.PathLike[str]) -> None:
        """Let operators read a file that is the owner's alone."""

    def create_account(self, name: str) -> None:
        """Create that account of ours, unless it exists."""

    def create_groups(self, names: Sequence[str]) -> None:
        """Create those of these groups that do not exist."""

    def as_database_account(self) -> AbstractContextManager[None]:
        """Return a context in which this process may use the SQLite file."""
        return nullcontext()

    def create_lock_file(self, path: str) -> None:
        """Create a source's lock file if it is missing, as it may be where no boot pass runs."""
        from josh_units.host import files

        if not os.path.exists(path):
            files.touch(path)

    def save_folders(self) -> None:
        """Store which folders an install has chosen, where there is a choice."""

    def forget_folders(self) -> None:
        """Delete what `save_folders` stored."""

    def source_defaults(self) -> dict[str, object]:
        """Return the keys whose defaults differ in this scope."""
        return {}

    def user_of(self, source: Source) -> str:
        """Return the user whom the source's job runs as."""
        return self.user or source.user

    def is_sandboxed(self, source: Source) -> bool:
        """Whether the source's unit puts its job in a sandbox."""
        return self.has_accounts and source.sandbox

    def directory_of(self, source: Source) -> str:
        """Return the folder in which the source's job starts."""
        return source.working_directory or self.at(paths.work_dir(source.name))

    def environment_of(self, source: Source) -> dict[str, str]:
        """Return the variables that the source's process gets on top of those that it inherits."""
        # Or the last output of a Python job that hangs would die with it, in its buffer.
        return {"PYTHONUNBUFFERED": "1"} | dict(source.environment)


class SystemScope(Scope):
    """The host's own: root owns the files, operators may read them, and jobs have their users."""

    has_accounts = True
    sudo = "sudo "

    def __init__(self) -> None:
        super().__init__("", Systemd())

    def with_sudo(self, advice: str) -> str:
        person = find_user(accounts.caller())
        if person is None or person.pw_uid == 0:
            return advice
        is_operator = find_group(paths.OPERATORS) in os.getgrouplist(person.pw_name, person.pw_gid)
        ours = f"josh-units ({_ROOTS_VERBS})" if is_operator else "josh-units"
        return re.sub(rf"`({ours}|{_ROOTS_PROGRAMS})\b", r"`sudo \1", advice)

    def user_id(self, name: str | None) -> int:
        user = find_user(name) if name else None
        return user.pw_uid if user else -1

    def group_id(self, name: str | None) -> int:
        gid = find_group(name) if name else None
        return -1 if gid is None else gid

    def share_with_operators(self, file: str | os.PathLike[str]) -> None:
        os.chown(file, -1, self.group_id(paths.OPERATORS))
        os.chmod(file, 0o640)

    def create_account(self, name: str) -> None:
        from josh_units.host import sysusers

        sysusers.create_account(name)

    def create_groups(self, names: Sequence[str]) -> None:
        from josh_units.host import sysusers

        sysusers.create_groups(names)

    def as_database_account(self) -> AbstractContextManager[None]:
        # Operators can write the file's folder and rewrite its triggers, so root must not use it.
        return accounts.acting_as(accounts.service_account() if is_root() else None)

    def create_lock_file(self, path: str) -> None:
        """Leave that to install and the boot pass, which give the file its group."""

    def environment_of(self, source: Source) -> dict[str, str]:
        home = {"HOME": paths.work_dir(source.name)} if source.user == paths.ACCOUNT else {}
        return home | super().environment_of(source)


class UserScope(Scope):
    """A user's own: that user owns the files and runs every job, with no sandbox."""

    user: str
    journal_unit_field = "USER_UNIT"
    journal_options = ()

    def __init__(self, user: pwd.struct_passwd) -> None:
        self.user, self.location, self._uid = user.pw_name, f" for {user.pw_name}", user.pw_uid
        runtime = _own_folder("XDG_RUNTIME_DIR", f"/run/user/{user.pw_uid}")
        units = f"{user.pw_dir}/.config/systemd/user"
        self._folders_file = f"{units}/{_FOLDERS_FILE}"
        config = _own_folder("XDG_CONFIG_HOME", f"{user.pw_dir}/.config")
        state = _own_folder("XDG_STATE_HOME", f"{user.pw_dir}/.local/state")
        folders = {_CONFIG_DIR: f"{config}/josh-units", paths.STATE_DIR: f"{state}/josh-units"}
        # The install's choice holds for the units too, and for a shell that lacks those variables.
        with suppress(OSError, ValueError), open(self._folders_file, "rb") as file:
            folders = json.load(file)
        folders |= {
            paths.UNIT_DIR: units,
            paths.RUNTIME_UNIT_DIR: f"{runtime}/systemd/user",
            paths.RUNTIME_DIR: f"{runtime}/josh-units",
            paths.LOGIN_LINE: f"{runtime}/josh-units/unhealthy",
        }
        places = tuple(folders.items())
        super().__init__("", UsersSystemd(user.pw_name, runtime, places), places)

    @property
    def owner_uid(self) -> int:
        return self._uid

    def as_typed(self, advice: str) -> str:
        advice = re.sub(r"`(systemctl|journalctl) (?!--user|status user@)", r"`\1 --user ", advice)
        if _is_operator():  # who would otherwise reach the system's source of that name
            advice = re.sub(_OUR_COMMAND, r"\g<0> --user", advice)
        return advice.replace("sudo josh-units ", "josh-units ")

    def how_to_begin(self) -> str:
        return (
            "Add a job with `josh-units add`. The system's jobs need more rights. "
            + accounts.how_to_get_access()
        )

    def save_folders(self) -> None:
        from josh_units.host import files

        folders = {usual: self.at(usual) for usual in (_CONFIG_DIR, paths.STATE_DIR)}
        files.ensure_folder(self.at(paths.UNIT_DIR))
        files.write_atomically(self._folders_file, json.dumps(folders, indent=2) + "\n")

    def forget_folders(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._folders_file)

    def source_defaults(self) -> dict[str, object]:
        return {"user": self.user, "sandbox": False}


class FolderScope(Scope):
    """That of a folder under --root, for a trial or for an image of another host."""

    caveats = (f"{paths.NOTHING_FIRES}.",)

    def __init__(self, root: str) -> None:
        root = os.path.abspath(root)
        super().__init__(root, Manager(root))
        self.location = f" under {root}"


SYSTEM = SystemScope()


def scope_under(root: str) -> Scope:
    """Return that folder's scope, or the system's if none is named."""
    return FolderScope(root) if root else SYSTEM


def scope_of_caller(root: str) -> Scope:
    """Return the system's scope for root, operators and the system's jobs, or else the caller's."""
    chosen = os.environ.get(paths.SCOPE_VARIABLE)
    is_systems = chosen != "user" and (chosen or _is_operator() or "JOSH_SOURCE" in os.environ)
    return scope_under(root) if root or is_systems else users_scope()


def users_scope() -> Scope:
    """Return the caller's own scope. It needs no login session, and uses nothing of another's."""
    try:
        user = pwd.getpwuid(os.geteuid())
    except KeyError:
        hint = "Give it an account, or use --system or --root DIR."
        raise JoshUnitsError(f"the user id {os.geteuid()} has no name", hint) from None
    return UserScope(user)


def _is_operator() -> bool:
    return is_root() or find_group(paths.OPERATORS) in (os.getegid(), *os.getgroups())


def _own_folder(variable: str, usual: str) -> str:
    """Return the folder that the variable names, unless su or sudo has left another user's."""
    folder = existing = os.environ.get(variable, "")
    if not os.path.isabs(folder):
        return usual
    while not os.path.exists(existing):
        existing = os.path.dirname(existing)
    return os.path.normpath(folder) if os.stat(existing).st_uid == os.geteuid() else usual
