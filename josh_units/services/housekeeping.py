"""What the boot pass and each health pass tidy: missed ticks, dead runs, locks and old history."""

import os

from josh_units.host import clock, settings
from josh_units.host.manager import Service
from josh_units.host.scope import Scope
from josh_units.install import folders
from josh_units.model.paths import BOOT_MARK
from josh_units.store import Store
from josh_units.text.times import MINUTE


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
    folders.mend_for_runs(scope, [installed.source for installed in sources.values()])
    armed = scope.manager.armed_timers(sources)
    with Store(scope) as store:
        store.record_boot([installed for name, installed in sources.items() if armed.get(name)])


def bring_records_up_to_date(scope: Scope) -> None:
    with Store(scope) as store:
        record_pass(store)


def record_pass(store: Store) -> None:
    """Store missed ticks, timers and verdicts, which also shows that the database is writable."""
    scope, manager = store.scope, store.scope.manager
    installed = settings.read_sources(scope, skip_damaged=True)
    armed, damaged = manager.armed_timers(installed), {*settings.source_names(scope)} - {*installed}
    if manager.uptime() > MINUTE:
        queue_at_boot(store)  # the boot pass may have failed
    store.record_pass(installed, damaged, armed, manager.uptime())


def keep_house(scope: Scope) -> None:
    with Store(scope) as store:
        clean_up(store)


def clean_up(store: Store) -> None:
    """Make lost lock files anew, and prune old history."""
    scope = store.scope
    sources = settings.read_sources(scope, skip_damaged=True).values()
    folders.mend_for_runs(scope, [installed.source for installed in sources], only_locks=True)
    if seconds := settings.read_host(scope).retention:
        store.prune(clock.now() - seconds)
