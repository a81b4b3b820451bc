"""Creating our accounts and groups. The .deb has made the accounts already; pip has not."""

import subprocess
from collections.abc import Sequence

from josh_units.errors import JoshUnitsError
from josh_units.host.accounts import find_group, find_user
from josh_units.model.paths import (
    ACCOUNT,
    DATABASE_ACCOUNT,
    JOBS_GROUP,
    OPERATORS,
    STATE_DIR,
    WEB_ACCOUNT,
)

# Above those of people, since the 900 ids of the system would not do for 10,000 sources.
_GROUP_IDS = "40000-59999"
_CORE_ACCOUNTS = f"""
g {OPERATORS} -
g {JOBS_GROUP} -
u {ACCOUNT} -:{JOBS_GROUP} "josh-units jobs" {STATE_DIR}
u {DATABASE_ACCOUNT} - "josh-units database" {STATE_DIR}
"""


def create_account(name: str) -> None:
    """Create the web server's account, or the jobs' with all that goes with it, if missing."""
    if name == WEB_ACCOUNT:
        if not find_user(name):
            _sysusers(f'u {name} - "josh-units web server" {STATE_DIR}\n')
    elif lacks_core_accounts():
        _sysusers(_CORE_ACCOUNTS)


def lacks_core_accounts() -> bool:
    """Whether a user or group is missing that every install needs."""
    users, groups = (ACCOUNT, DATABASE_ACCOUNT), (OPERATORS, JOBS_GROUP)
    return not (all(map(find_user, users)) and all(map(find_group, groups)))


def create_groups(names: Sequence[str]) -> None:
    """Create those of these groups that do not exist."""
    if missing := [name for name in names if find_group(name) is None]:
        _sysusers(f"r - {_GROUP_IDS}\n" + "".join(f"g {name} -\n" for name in missing))


def set_primary_group(user: str, group: str) -> None:
    """Change the user's group in /etc/passwd."""
    _run(["/usr/sbin/usermod", "--gid", group, user])


def _sysusers(lines: str) -> None:
    _run(["systemd-sysusers", "-"], lines)


def _run(command: list[str], lines: str = "") -> None:
    done = subprocess.run(command, input=lines, capture_output=True, text=True, check=False)
    if done.returncode:
        complaint = done.stderr.strip().rpartition("\n")[2].rstrip(".")
        raise JoshUnitsError(
            f"{command[0]} cannot set up the accounts of josh-units: {complaint}",
            "Check that /etc/passwd and /etc/group can be written, and install again.",
        )
