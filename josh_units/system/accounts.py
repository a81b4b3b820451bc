"""Who is asking, and acting for a moment as someone else."""

import os
import pwd
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from josh_units.errors import JoshUnitsError
from josh_units.system.layout import ACCOUNT


def is_root() -> bool:
    return os.geteuid() == 0


def require_root(verb: str) -> None:
    if not is_root():
        raise JoshUnitsError(
            f"`{verb}` needs root", "Run it with sudo, or try it without root under --root DIR."
        )


def caller() -> str:
    """The person behind this process, through sudo too."""
    if is_root() and (name := os.environ.get("SUDO_USER") or os.environ.get("DOAS_USER")):
        return name
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return f"uid {os.getuid()}"


def find_user(name: str) -> pwd.struct_passwd | None:
    try:
        return pwd.getpwnam(name)
    except KeyError:
        return None


def service_account() -> pwd.struct_passwd:
    if user := find_user(ACCOUNT):
        return user
    raise JoshUnitsError(f"the account {ACCOUNT} is missing", "Run `josh-units install`.")


def groups_of_job(user: pwd.struct_passwd) -> list[int]:
    """The groups that a unit gives its user."""
    ours = find_user(ACCOUNT)
    return os.getgrouplist(user.pw_name, user.pw_gid) + ([ours.pw_gid] if ours else [])


@contextmanager
def acting_as(user: pwd.struct_passwd | None, groups: Sequence[int] = ()) -> Iterator[None]:
    """Let root be that user for a block. Anyone else stays who they are."""
    if user is None or not is_root():
        yield
        return
    own_group, own_groups = os.getegid(), os.getgroups()
    os.setgroups(groups)
    os.setegid(user.pw_gid)
    os.seteuid(user.pw_uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(own_group)
        os.setgroups(own_groups)
