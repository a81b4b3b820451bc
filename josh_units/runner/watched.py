"""The runner's own scan of the watched folders, from which the list of its job's files is made."""

from josh_units.host.listing import Listing, Scan, wait_for_any
from josh_units.model.source import Source
from josh_units.runner.signals import Signals
from josh_units.store import Store

_POLL = 0.5


def scan(store: Store, source: Source, signals: Signals) -> Listing | None:
    """List the source's files, and record what is new. Returns None if the runner is stopped."""
    number, running = store.scan_number(source.name), Scan(source.watch)
    while running.listing is None:
        if signals.asked_to_end:
            return None
        wait_for_any([running], _POLL)
    # Only the sandbox may be hiding a folder, and the dispatcher would then find it back for ever.
    if not running.listing.problem:
        store.record_scan(source, running.listing, number, queues=False)
    return running.listing
