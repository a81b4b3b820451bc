"""A source's deadlines, its unusual runs and what it holds up, in words. Pure."""

import re

from josh_units.health.snapshot import Clock
from josh_units.model import paths
from josh_units.model.health import Health
from josh_units.schedule.ticks import Days, Schedule
from josh_units.text.times import stored_time

_FIGURE = r"\d[\d,.]*|(\d+[dhms])+"
_WORDS = "loaded|records?|wrote|bytes?|[kMGTP]B|took|has|run|for|over|usually|to"
_UNUSUAL_WORD = re.compile(f"({_FIGURE}|{_WORDS})[,;]?", re.ASCII)
_LONGEST_UNUSUAL = 300


def unusual_in_public(row: Health) -> str | None:
    """Say how its run is unusual, in our own words only. SQL by hand can put any in the column."""
    if not row.unusual:
        return None
    words = row.unusual.split(" ")
    is_ours = len(row.unusual) <= _LONGEST_UNUSUAL and all(map(_UNUSUAL_WORD.fullmatch, words))
    return f"Unusual: {row.unusual}" if is_ours else "Its run is unusual"


def upstream_at_fault(row: Health) -> str | None:
    """Name the source that caused its latest miss, unless that is itself."""
    is_another = row.at_fault != row.source and paths.is_source_name(row.at_fault or "")
    return row.at_fault if is_another else None


def miss_in_words(row: Health, clock: Clock) -> str:
    """Say which deadline it missed last, and whose fault that was."""
    when = clock(stored_time(row.missed_at)) if row.missed_at else "its deadline"
    culprit = upstream_at_fault(row)
    return f"not ready by {when}" + (f" because of {culprit}" if culprit else "")


def record_in_words(row: Health, ready_by: Schedule | None) -> str | None:
    """Say how many deadlines it has met, such as "on time on 89 of the last 90 days"."""
    if not ready_by or not row.deadlines_judged:
        return None
    met, judged = row.deadlines_met or 0, row.deadlines_judged
    if judged == 1:
        return f"{'on time' if met else 'late'} for its only deadline so far"
    if _is_daily(ready_by):
        return f"on time on {met} of the last {judged} days"
    return f"on time for {met} of the last {judged} deadlines"


def deadline_facts(row: Health, ready_by: Schedule | None, clock: Clock) -> list[str]:
    """List its next deadline, its record, and any miss that it has since made up for."""
    facts = [
        row.ready_by_at and f"next deadline {clock(stored_time(row.ready_by_at))}",
        record_in_words(row, ready_by),
        row.missed_at and row.overdue_for != "ready_by" and f"was {miss_in_words(row, clock)}",
    ]
    return [fact for fact in facts if fact]


def held_up(row: Health) -> list[str]:
    """Name the sources that its failure blocks or will block, nearest first."""
    return [name for name in (row.holds_up or "").split(", ") if paths.is_source_name(name)]


def _is_daily(schedule: Schedule) -> bool:
    """Whether it has one tick on every day."""
    return schedule.days == (Days(),) and len(schedule.hours) * len(schedule.minutes) == 1
