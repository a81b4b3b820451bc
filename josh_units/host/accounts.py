"""Who is asking, whom a job runs as, and acting for a moment as someone else."""

import grp
import os
import pwd
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NamedTuple

from josh_units.errors import BadInput, JoshUnitsError
from josh_units.host.service_table import Setting, values_of, words_of
from josh_units.model.paths import ACCOUNT, DATABASE_ACCOUNT, JOBS_GROUP, OPERATORS

ROOTS_GROUP = 0  # /proc shows it the processes that `ProtectProc=` hides from others


class Identity(NamedTuple):
    """The user and the groups that a process has."""

    uid: int
    gid: int
    groups: tuple[int, ...]

    @property
    def is_operator(self) -> bool:
        """Whether it may use the records."""
        return self.uid == 0 or find_group(OPERATORS) in (self.gid, *self.groups)

    @contextmanager
    def acting(self) -> Iterator[None]:
        """Take this identity for a block if we are root. Anyone else stays who they are.

        Start no program in it: the real user is still root, and a shell would go back to that.
        """
        if not is_root():
            yield
            return
        own_group, own_groups = os.getegid(), os.getgroups()
        os.setgroups(self.groups)
        os.setegid(self.gid)
        os.seteuid(self.uid)
        try:
            yield
        finally:
            os.seteuid(0)
            os.setegid(own_group)
            os.setgroups(own_groups)


@contextmanager
def own_rights() -> Iterator[None]:
    """Take our real identity back for a block, within `Identity.acting`."""
    uid, gid = os.geteuid(), os.getegid()
    os.seteuid(os.getuid())
    os.setegid(os.getgid())
    try:
        yield
    finally:
        os.setegid(gid)
        os.seteuid(uid)


def is_root() -> bool:
    """Whether this process has root's rights at the moment."""
    return os.geteuid() == 0


def caller() -> str:
    """Return the name of the person behind this process, through sudo too."""
    if is_root() and (name := os.environ.get("SUDO_USER") or os.environ.get("DOAS_USER")):
        return name
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return f"uid {os.getuid()}"


def how_to_get_access() -> str:
    """Return the hint on what a job, or else a person, must do to use the records."""
    if source := os.environ.get("JOSH_SOURCE"):
        return (
            f'A job has no access to josh-units. Give what should follow it after = ["{source}"], '
            f'or let it control every source with service.SupplementaryGroups = "{OPERATORS}".'
        )
    return f"Use sudo, or join the group: `sudo adduser $USER {OPERATORS}`, then log in anew."


def find_user(name: str) -> pwd.struct_passwd | None:
    """Look up a user, or return None if there is none of that name."""
    try:
        return pwd.getpwnam(name)
    except KeyError:
        return None


def find_group(name: str) -> int | None:
    """Look up a group's id, or return None if there is none of that name."""
    try:
        return grp.getgrnam(name).gr_gid
    except KeyError:
        return None


def user_of(name: str) -> pwd.struct_passwd:
    """Look up a user, or raise BadInput. `nobody` stands in for ours until install makes it."""
    is_ours = name in (ACCOUNT, DATABASE_ACCOUNT)
    if user := find_user(name) or (find_user("nobody") if is_ours else None):
        return user
    raise BadInput(
        f"the user {name} does not exist",
        f"Create it with `adduser --system {name}`, or name another.",
    )


def service_account() -> pwd.struct_passwd:
    """Return the account that root takes to use the database, with the operators' group."""
    if (operators := find_group(OPERATORS)) is None:
        raise JoshUnitsError(f"the group {OPERATORS} is missing", "Run `josh-units install`.")
    user = user_of(DATABASE_ACCOUNT)
    return pwd.struct_passwd((*user[:3], operators, *user[4:]))


def acting_as(user: pwd.struct_passwd | None) -> AbstractContextManager[None]:
    """Return a context in which root is that user, and can still see other runners."""
    return Identity(user.pw_uid, user.pw_gid, (ROOTS_GROUP,)).acting() if user else nullcontext()


def job_identity(name: str, own_group: str | None, settings: Sequence[Setting]) -> Identity:
    """Return whom a job of that user runs as, with these unit settings. Raises BadInput.

    It is in the operators' group only if `SupplementaryGroups` says so, whatever its user is in.
    """
    user, operators = user_of(name), find_group(OPERATORS)
    usual = user.pw_gid
    if name == ACCOUNT or usual == operators:
        usual = find_group(JOBS_GROUP) or user_of("nobody").pw_gid
    further = [*map(_group_id, words_of(settings, "SupplementaryGroups"))]
    chosen = next(reversed(values_of(settings, "Group")), own_group)
    gid = _group_id(chosen) if chosen else usual
    if gid == operators and gid not in further:
        gid = usual
    of_user = os.getgrouplist(user.pw_name, usual if name == ACCOUNT else gid)
    groups = [gid, *(one for one in of_user if one != operators), *further]
    return Identity(user.pw_uid, gid, tuple(dict.fromkeys(groups)))


def _group_id(name: str) -> int:
    gid = int(name) if name.isdecimal() else find_group(name)
    if gid is None:
        is_ours = name.startswith("_josh")
        hint = "Run `josh-units install`." if is_ours else "Create it, or name another."
        raise BadInput(f"the group {name} does not exist", hint)
    return gid
