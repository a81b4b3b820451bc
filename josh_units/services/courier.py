"""The courier: it sends the pings of runs and mails their output, so that no runner has to wait.

A runner wakes it, and so does each health pass while anything is left.
"""

from collections.abc import Callable

from josh_units.alerts.notices import DeliveryRound
from josh_units.host import files
from josh_units.host.manager import Service
from josh_units.host.scope import Scope
from josh_units.model import paths
from josh_units.store import Notice, Store


def deliver_notices(scope: Scope, log: Callable[[str], None]) -> None:
    """Try each notice that waits, and go on for as long as new ones arrive."""
    with files.exclusive(scope.at(paths.COURIER_LOCK)):
        scope.manager.drain(Service.COURIER)
        with Store(scope) as store:
            while DeliveryRound(store, log).run():
                pass


def retry_notices(store: Store, log: Callable[[str], None]) -> list[Notice]:
    """Wake the courier if it has work, or do that here if it does not listen. Return what waits."""
    waiting = store.waiting_notices()
    if not waiting or store.scope.manager.wake(Service.COURIER):
        return waiting
    store.close()  # deliveries may be slow
    deliver_notices(store.scope, log)
    return store.waiting_notices()
