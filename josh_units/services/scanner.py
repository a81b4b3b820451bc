"""The dispatcher's scans of watched folders, which go on beside its other work."""

import math
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from josh_units.errors import DatabaseMoved
from josh_units.host import clock, settings
from josh_units.host.listing import Listing, Scan, wait_for_any
from josh_units.host.scope import Scope
from josh_units.model.paths import is_source_name
from josh_units.model.source import Source
from josh_units.store import Store, WakeUp

_SCANS_AT_ONCE = 32
# Between two scans of one source, twice the time that the first took, within these bounds.
_SHORTEST_REST, _LONGEST_REST = 1, 10


class _Running(NamedTuple):
    source: Source
    number: int
    scan: Scan


class Scanner:
    """Scans each source at first, again after each wake-up, and when a file may have settled."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._due: dict[str, float] = {}  # when each source is to be scanned next
        self._rests_until: dict[str, float] = {}  # of those whose first scan has ended
        self._running: dict[str, _Running] = {}

    @property
    def is_busy(self) -> bool:
        """Whether a scan is under way."""
        return bool(self._running)

    @property
    def wake_up(self) -> WakeUp | None:
        """When the next scan is to begin."""
        times = (WakeUp(self._begins_at(name), name) for name in self._due)
        return min((one for one in times if one.at < math.inf), default=None)

    def watch(self, names: Collection[str]) -> None:
        """Make these the sources to scan."""
        self._due = {name: self._due.get(name, 0) for name in names}

    def has_scanned(self, name: str) -> bool:
        """Whether the source's first scan has ended, or it needs none."""
        return name in self._rests_until or name not in self._due

    def scan_all_again(self) -> None:
        """Have every source scanned once more, since a wake-up does not say for which it is."""
        self._due = dict.fromkeys(self._due, 0)

    def advance(self, seconds: float) -> bool:
        """Begin the scans that are due, and wait that long for one. Returns whether any ended."""
        scanned = len(self._rests_until)
        with Store(self._scope) as store:
            for name in [one for one in self._due if self._begins_at(one) <= clock.now()]:
                if len(self._running) < _SCANS_AT_ONCE:
                    self._begin(store, name)
            wait_for_any([one.scan for one in self._running.values()], seconds)
            ended = [(one, one.scan.listing) for one in self._running.values() if one.scan.listing]
            for running, listing in ended:
                self._record(store, running, listing)
        return bool(ended) or len(self._rests_until) > scanned

    def _begins_at(self, name: str) -> float:
        if name in self._running:
            return math.inf
        return max(self._due[name], self._rests_until.get(name, 0))

    def _begin(self, store: Store, name: str) -> None:
        """The name is from a row. What to list is only ever taken from this host's own settings."""
        self._due[name], installed = math.inf, None
        with suppress(settings.Damaged):  # of which the health pass tells
            installed = settings.find_source(self._scope, name) if is_source_name(name) else None
        if installed and installed.source.watch:
            number = store.scan_number(name)
            self._running[name] = _Running(installed.source, number, Scan(installed.source.watch))
        else:
            self._rests_until[name] = 0

    def _record(self, store: Store, running: _Running, listing: Listing) -> None:
        name = running.source.name
        try:
            result = store.record_scan(running.source, listing, running.number)
            again_at = 0 if result.is_outdated else result.settles_at or math.inf
        except DatabaseMoved:
            again_at = 0
        del self._running[name]
        took = clock.now() - listing.began_at
        self._rests_until[name] = clock.now() + min(max(2 * took, _SHORTEST_REST), _LONGEST_REST)
        if name in self._due:
            self._due[name] = min(self._due[name], again_at)
