"""Bringing what an earlier version stored up to date.

A refresh rewrites the installed settings and the units from what `host/old_formats.py` reads, and
gives each file today's owner and mode. The steps that go beyond that are here.
"""

import os
from contextlib import suppress

from josh_units.host import settings, sysusers
from josh_units.host.accounts import find_group, find_user
from josh_units.host.scope import Scope
from josh_units.model.paths import ACCOUNT, HOST_FILE, JOBS_GROUP, OPERATORS


def migrate_history(scope: Scope) -> bool:
    """Migrate the database that `uninstall` kept. Returns whether there was a need to."""
    from josh_units.store import databases  # here, since the health pass uses only the rest

    if not os.path.exists(scope.at(HOST_FILE)):
        return False
    path = settings.read_host(scope).records
    if not databases.has_records(scope, path) or databases.is_current(scope, path):
        return False
    databases.create_or_migrate(scope, path)
    return True


def is_jobs_account_an_operator() -> bool:
    """Whether the jobs' user still has the operators' group, as it had in 0.1 and 0.2."""
    user = find_user(ACCOUNT)
    return user is not None and user.pw_gid == find_group(OPERATORS)


def move_jobs_account() -> None:
    """Give the jobs' user a group of its own, if it has the operators'.

    Leaving the group out of a job is not enough: `sg` gives back the one in /etc/passwd.
    """
    if is_jobs_account_an_operator():
        sysusers.set_primary_group(ACCOUNT, JOBS_GROUP)


def is_owned_by_jobs_account(path: str) -> bool:
    """Whether the path belongs to the jobs' user, as the database of 0.1 and 0.2 did."""
    with suppress(OSError):
        return bool((user := find_user(ACCOUNT)) and os.stat(path).st_uid == user.pw_uid)
    return False
