"""Keeping a source from running for a moment."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from sqlite3 import Connection

from josh_units.errors import LockHeld
from josh_units.starts.held_lock import has_live_runner, lock_holder
from josh_units.store import settings
from josh_units.store.connection import Database
from josh_units.store.settings import Installed
from josh_units.system import layout as paths
from josh_units.system.files import open_plain_file, try_to_lock
from josh_units.system.layout import Layout


@contextmanager
def while_idle(layout: Layout, installed: Installed) -> Iterator[Connection]:
    """Give a transaction under the source's lock, or raise `LockHeld`."""
    name = installed.source.name
    path = layout.at(paths.lock_file(settings.read_host(layout).lock_dir, name))
    # On a host, a lock that root made here would be closed to the source's user.
    lock = open_plain_file(path, os.O_RDONLY | (0 if layout.is_live else os.O_CREAT))
    database = Database(layout, installed.database)
    try:
        # The database first: a tick that came while we waited for it would find the lock held.
        with database.transaction() as db:
            if not try_to_lock(lock) or has_live_runner(db, name):
                hint = f"Try again when it has ended, or end it with `josh-units stop {name}`."
                raise LockHeld(lock_holder(db, name), hint)
            yield db
    finally:
        os.close(lock)
        database.close()
