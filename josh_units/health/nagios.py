"""Health as a Nagios plugin's verdict. Pure."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from josh_units.health.freshness import held_up, miss_in_words
from josh_units.health.reasons import blocker_in_words, wait_in_words
from josh_units.health.self_check import Trouble
from josh_units.health.snapshot import Clock, HostClock
from josh_units.model.health import STATES, UNHEALTHY, Health
from josh_units.text.wording import counted, printable, some_of

OK, WARNING, CRITICAL, UNKNOWN = range(4)

_LABELS = ("OK", "WARNING", "CRITICAL", "UNKNOWN")


@dataclass(frozen=True)
class Verdict:
    """A plugin's exit code, its summary, and the counts for its performance data."""

    code: int
    summary: str
    counts: dict[str, int]

    @property
    def label(self) -> str:
        return _LABELS[self.code]

    @property
    def line(self) -> str:
        text = f"JOSH-UNITS {self.label} - {' '.join(self.summary.replace('|', '/').split())}"
        data = " ".join(f"{name.replace('-', '_')}={n};;;0" for name, n in self.counts.items())
        return f"{text} | {data}" if data else text


def verdict(
    rows: list[Health], now: float, drift: Iterable[str] = (), troubles: Sequence[Trouble] = ()
) -> Verdict:
    """Judge the sources, the drift of their timers and the tool's own troubles."""
    troubled = [row for row in rows if row.state in UNHEALTHY]
    states = Counter(row.state for row in rows)
    counts = {"sources": len(rows), "unhealthy": len(troubled)}
    counts.update((state, states[state]) for state in STATES)
    counts["warnings"] = sum(bool(row.warning) for row in rows)
    counts["unusual"] = sum(bool(row.unusual) for row in rows)
    counts["at_risk"] = sum(bool(row.at_risk) for row in rows)
    summary, clock = f"{counted(len(rows), 'source')} healthy", HostClock(now)
    if troubled:
        named = some_of([_trouble(row, clock) for row in troubled], 5)
        summary = f"{len(troubled)} of {counted(len(rows), 'source')} unhealthy: {named}"
    causes = list(drift)
    if warned := [f"{row.source} ({printable(str(row.warning))})" for row in rows if row.warning]:
        causes.append(f"{len(warned)} with a warning: {some_of(warned, 3)}")
    words = [(row.source, wait_in_words(row, clock)) for row in rows]
    waiting = [f"{name} ({wait})" for name, wait in words if wait]
    notes = [f"{len(waiting)} waiting: {some_of(waiting, 3)}"] if waiting else []
    code = max([CRITICAL if troubles else OK, WARNING if causes else OK, *map(_severity, troubled)])
    return Verdict(
        code,
        "; ".join([*(trouble.problem for trouble in troubles), summary, *causes, *notes]),
        counts,
    )


def _trouble(row: Health, clock: Clock) -> str:
    is_named = row.state == "blocked" and row.blocked_by
    remarks = [
        row.overdue_for == "ready_by" and miss_in_words(row, clock),
        row.holds_up and f"holds up {some_of(held_up(row), 3)}",
        row.muted_until and "muted",
    ]
    remark = "; ".join(text for text in remarks if text)
    state = blocker_in_words(row) if is_named else row.state
    return f"{row.source} {state}" + (f" ({remark})" if remark else "")


def _severity(row: Health) -> int:
    is_mild = row.is_tolerated or row.state in ("blocked", "paused-too-long")
    return WARNING if is_mild else CRITICAL
