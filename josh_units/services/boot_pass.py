"""The boot pass: queue the @reboot sources, and the ticks missed while the host was down."""

import os

from josh_units.host import settings
from josh_units.host.manager import Service
from josh_units.host.scope import Scope
from josh_units.install import folders
from josh_units.model.paths import BOOT_MARK
from josh_units.store import Store


def boot_pass(scope: Scope) -> None:
    """Queue the @reboot sources, and the missed ticks, since systemd replays none after a reboot.

    It runs whenever the target starts. But for the first time, it only wakes the dispatcher, whose
    alarm a stop of the target has taken away.
    """
    if not os.path.exists(scope.at(BOOT_MARK)):
        folders.prepare_runtime_folder(scope)
        _queue_missed_ticks(scope)
        scope.manager.wake(Service.HEALTH_PASS)
    with Store(scope) as store:
        queue_at_boot(store)
    scope.manager.wake(Service.DISPATCHER)


def queue_at_boot(store: Store) -> None:
    """Queue the @reboot sources, unless that has been done in this boot."""
    if folders.is_new_boot(scope := store.scope):
        sources = settings.read_sources(scope, skip_damaged=True)
        names = [name for name, installed in sources.items() if installed.source.starts_at_boot]
        store.queue_at_boot(names, lambda: folders.claim_boot(scope))


def _queue_missed_ticks(scope: Scope) -> None:
    sources = settings.read_sources(scope, skip_damaged=True)
    # Locks may lie on a tmpfs, and in an image all is still root's.
    folders.repair_for_runs(scope, [installed.source for installed in sources.values()])
    armed = scope.manager.armed_timers(sources)
    with Store(scope) as store:
        store.record_boot([installed for name, installed in sources.items() if armed.get(name)])
