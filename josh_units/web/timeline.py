"""The next 24 hours: how many sources start together, and where they pile up. Pure."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from josh_units.schedule.blackout import Blackout
from josh_units.schedule.ticks import Schedule
from josh_units.schedule.zones import local_time
from josh_units.text.times import DAY, MINUTE
from josh_units.web.report import Report

SLOT = 15 * MINUTE

_MIN_PILE_SIZE = 3
_MAX_PILES_NAMED = 3
_HOURS_APART = 3


@dataclass(frozen=True)
class Slot:
    """A quarter of an hour, which is one bar of the chart."""

    start: int
    fires: int
    busiest_minute: int
    together: int  # the sources that start in that minute


@dataclass(frozen=True)
class PileUp:
    """Many sources that start in the same minute."""

    at: int
    names: list[str]


@dataclass(frozen=True)
class Timeline:
    """The chart of the coming day's starts."""

    slots: list[Slot]  # from the one that holds the present
    pile_size: int  # this many together are a pile-up
    worst: list[PileUp]

    @property
    def peak(self) -> int:
        return max(slot.together for slot in self.slots)

    @property
    def fires(self) -> int:
        return sum(slot.fires for slot in self.slots)

    def hours(self, zone: str) -> list[tuple[int, int]]:
        """Return the slots at which to label the axis, by index and start."""
        times = ((slot.start, local_time(zone, slot.start)) for slot in self.slots)
        return [
            (index, start)
            for index, (start, time) in enumerate(times)
            if time.minute == 0 and time.hour % _HOURS_APART == 0
        ]


def make_timeline(report: Report) -> Timeline:
    """Count the starts in each slot of the coming day, and find the worst pile-ups."""
    groups = _ticks_and_sources(report)
    together: Counter[int] = Counter()
    for ticks, names in groups:
        together.update(dict.fromkeys(ticks, len(names)))
    first = int(report.now) // SLOT * SLOT
    slots = [_slot(start, together) for start in range(first, first + DAY + SLOT, SLOT)]
    # On a busy host three at once is the normal state, so the bar rises with the peak.
    pile_size = max(_MIN_PILE_SIZE, max(together.values(), default=0) // 2 + 1)
    # An hourly pile-up is named once, to leave room for the others.
    first_met: dict[tuple[str, ...], int] = {}
    for slot in sorted(slots, key=lambda slot: -slot.together):
        if slot.together >= pile_size and len(first_met) < _MAX_PILES_NAMED:
            at = slot.busiest_minute
            met = sorted(name for ticks, names in groups if at in ticks for name in names)
            first_met.setdefault(tuple(met), at)
    worst = [PileUp(at, list(names)) for names, at in first_met.items()]
    return Timeline(slots, pile_size, worst)


def _ticks_and_sources(report: Report) -> list[tuple[set[int], list[str]]]:
    """Return the coming day's ticks of each schedule, with the sources that share it.

    A source's planned runs count as a schedule of its own, and so does a watched timer's next time.
    """
    sharing: dict[tuple[Schedule, Blackout | None, int], list[str]] = defaultdict(list)
    for entry in report.entries:
        if entry.schedule and entry.next_fire:
            sharing[entry.schedule, entry.blackout, entry.next_fire].append(entry.name)
    groups = []
    for (schedule, blackout, first), names in sharing.items():
        ticks = schedule.between(first - 1, report.now + DAY)
        groups.append(({tick for tick in ticks if not (blackout and blackout.covers(tick))}, names))
    for entry in report.entries:
        watched = [entry.next_fire] if entry.next_fire and not entry.schedule else []
        coming = (at for at in (*entry.plans, *watched) if at <= report.now + DAY)
        if minutes := {int(at) // MINUTE * MINUTE for at in coming}:
            own_ticks = (ticks for ticks, names in groups if entry.name in names)
            groups.append((minutes.difference(*own_ticks), [entry.name]))
    return groups


def _slot(start: int, together: Counter[int]) -> Slot:
    minutes = range(start, start + SLOT, MINUTE)
    busiest = max(minutes, key=lambda minute: together[minute])
    return Slot(start, sum(together[minute] for minute in minutes), busiest, together[busiest])
