"""What the page's templates call: its sentences, and its small figures as coordinates. Pure."""

import json
import shlex
from contextlib import suppress
from dataclasses import dataclass
from statistics import median
from typing import Literal, NamedTuple

from josh_units.health.freshness import deadline_facts, unusual_in_public
from josh_units.health.reasons import capitalized, failed_attempts_in_words, full_reason, reason
from josh_units.model.health import MAX_COUNTED_FAILURES, UNHEALTHY
from josh_units.schedule.zones import local_time
from josh_units.store import Event
from josh_units.text.times import DAY, HOUR, YEAR, clamp_time, duration_text, rough_duration
from josh_units.text.wording import capped, counted, printable
from josh_units.web.report import RECENT, SourceEntry, shortened

Shape = Literal["good", "bad", "busy", "skip"]  # classes in page.css
Point = tuple[int, int]

SPARK_WIDTH, SPARK_HEIGHT = 96, 26

_MARGIN = 3  # room for the dot
_RUNS: dict[str, tuple[Shape, str]] = {
    "success": ("good", "succeeded"),
    "running": ("busy", "running"),
    "failed": ("bad", "failed"),
    "timeout": ("bad", "timed out"),
    "interrupted": ("bad", "interrupted"),
}
_SKIPS = {
    "lock_held": "lock held",
    "missed": "missed",
    "paused": "paused",
    "blocked": "blocked",
    "blackout": "blackout",
    "condition": "only_if said no",
    "no_new_data": "no new data",
}


@dataclass(frozen=True)
class Spark:
    """A sparkline of durations. Successes make the line, and failures stand apart from it."""

    points: list[Point]
    failures: list[Point]
    off_scale: list[Point]  # successes that are drawn lower than they are
    usual: float | None  # the median of the successes

    @property
    def line(self) -> str:
        return " ".join(f"{x},{y}" for x, y in self.points)

    @property
    def area(self) -> str:
        return f"{self.points[0][0]},{SPARK_HEIGHT} {self.line} {self.points[-1][0]},{SPARK_HEIGHT}"


def spark(runs: list[Event]) -> Spark:
    """Plot durations, newest at the right. The scale starts at 0, or noise would look big."""
    durations = [run.seconds or 0 for run in runs]
    good = [run.seconds or 0 for run in runs if shape(run) == "good"]
    top = min(max(durations), _highest_to_scale(good or durations)) or max(durations) or 1
    step = (SPARK_WIDTH - 2 * _MARGIN) / (RECENT - 1)
    left = SPARK_WIDTH - _MARGIN - step * (len(runs) - 1)
    found = Spark([], [], [], median(good) if good else None)
    for index, (run, seconds) in enumerate(zip(runs, durations, strict=True)):
        height = (SPARK_HEIGHT - 2 * _MARGIN) * min(seconds / top, 1)
        point = round(left + step * index), round(SPARK_HEIGHT - _MARGIN - height)
        (found.points if shape(run) == "good" else found.failures).append(point)
        if shape(run) == "good" and seconds > top:
            found.off_scale.append(point)
    return found


def _highest_to_scale(durations: list[float]) -> float:
    """Return twice the longest duration, but for one or two that would flatten the others."""
    outliers = min(2, (len(durations) - 1) // 2)
    return 2 * sorted(durations)[-1 - outliers]


def ending(status: str | None) -> str:
    """Return the word for a run's status."""
    return _run(status)[1]


def shape(event: Event) -> Shape:
    """Return the CSS class of a run or a skip."""
    return "skip" if event.is_skip else _run(event.outcome)[0]


def in_words(event: Event) -> str:
    """Describe a run or a skip for its tooltip."""
    if event.is_skip:
        what = counted(event.ticks, "tick") if event.ticks else "1 start"  # a trigger, say
        return f"{what} skipped ({_SKIPS.get(event.outcome, 'unknown')})"
    text = ("backfill " if event.is_backfill else "") + _run(event.outcome)[1]
    text += "" if event.seconds is None else f", {took(event.seconds)}"
    text += f", attempt {event.attempt}" if event.attempt else ""
    return f"{text}, unusual" if event.is_unusual else text


def run_details(event: Event) -> str:
    """Say which run it is and what it was given, with its error below. A plain run gets ""."""
    run = event.details
    if run is None or not (run.error or run.args or run.rerun_of or run.earlier_date):
        return ""
    text = f"Run {run.id}"
    if run.rerun_of:
        text += f", a rerun of {run.rerun_of}"
    if run.earlier_date:
        text += f", for {printable(run.earlier_date[:10])}"
    if run.args:
        text += f", with {printable(shortened(_arguments(run.args)) or '')}"
    if run.error:
        text = "\n".join([text, *map(printable, (shortened(run.error) or "").splitlines())])
    return text


def _arguments(stored: str) -> str:
    """Spell a run's arguments as they were typed. SQL by hand can put any text in the column."""
    with suppress(ValueError, TypeError, RecursionError):
        if isinstance(words := json.loads(stored), list):
            return shlex.join(words)
    return stored


def tally(events: list[Event]) -> str:
    """Count the events by their shape, in words for a screen reader."""
    shapes = [shape(event) for event in events]
    words: dict[Shape, str] = {
        "good": "succeeded",
        "bad": "failed",
        "skip": "skipped",
        "busy": "running",
    }
    return ", ".join(f"{shapes.count(key)} {word}" for key, word in words.items() if key in shapes)


def took(seconds: float) -> str:
    """Format a duration, more roughly the longer it is."""
    if seconds < 10:
        return f"{seconds:.1f}s"
    return duration_text(seconds if seconds < HOUR else seconds // 60 * 60)


def _run(status: str | None) -> tuple[Shape, str]:
    """Return the shape and the word for a run's status."""
    return _RUNS.get(status or "", _RUNS["failed"])


@dataclass(frozen=True)
class PageClock:
    """Formats times in the zone that the page goes by."""

    zone: str
    now: float

    def __call__(self, moment: float, form: str = "") -> str:
        """Spell a time with as much of its date as it takes to tell which day is meant."""
        away = abs(moment - self.now)
        day = "%a" if away < 6 * DAY else "%-d %b" if away <= YEAR / 2 else "%-d %b %Y"
        return local_time(self.zone, clamp_time(moment)).strftime(form or f"{day} %H:%M")

    def with_age(self, moment: float) -> str:
        """Format a time, with how long ago it was."""
        return f"{self(moment)} ({rough_duration(self.now - moment)} ago)"


class Verdict(NamedTuple):
    """The headline of the page."""

    tone: Literal["failed", "tolerated", "ok"]  # classes in page.css
    headline: str
    remark: str = ""


def verdict(entries: list[SourceEntry]) -> Verdict:
    """Sum up how many sources need attention."""
    troubled = sum(entry.health.needs_attention for entry in entries)
    tolerated = sum(entry.health.is_tolerated and entry.state == "failed" for entry in entries)
    total = counted(len(entries), "source")
    failing = f"{'is' if tolerated == 1 else 'are'} failing, too few times to alert"
    if troubled:
        headline = f"{troubled:,} of {total} {'needs' if troubled == 1 else 'need'} attention"
        return Verdict("failed", headline, f"{tolerated:,} more {failing}" if tolerated else "")
    if tolerated:
        return Verdict("tolerated", f"{tolerated:,} of {total} {failing}")
    at_risk = sum(bool(entry.health.at_risk) for entry in entries)
    if at_risk:
        return Verdict("tolerated", f"{at_risk:,} of {total} will miss a deadline")
    return Verdict("ok", "No source needs attention")


def starts(entry: SourceEntry, clock: PageClock) -> str:
    """Describe the source's schedule, with a zone only if that is not the page's."""
    is_on_this_clock = entry.schedule and entry.schedule.zone == clock.zone
    words = entry.schedule_in_words
    return words.replace(f", {clock.zone}", "") if is_on_this_clock else words


def summary(entry: SourceEntry, clock: PageClock) -> str:
    """Return the reason, with the last run where the reason is about something else."""
    row = entry.named._replace(failures=0, failed_attempts=0)  # `trouble` gives the counts
    text = (full_reason if entry.details else reason)(row, clock)
    if entry.last_run_at and (entry.mode == "paused" or entry.state == "misconfigured"):
        last = "OK" if entry.last_status == "success" else ending(entry.last_status)
        return f"{text}; last run {rough_duration(clock.now - entry.last_run_at)} ago, {last}"
    return text


def trouble(entry: SourceEntry, clock: PageClock) -> list[str]:
    """Say since when a source is unhealthy, how often it has failed, and its last success."""
    if entry.state not in UNHEALTHY:
        return []
    count = capped(entry.failures, MAX_COUNTED_FAILURES)
    failures = {0: "No failures", 1: "1 failure"}.get(entry.failures, f"{count} failures in a row")
    if attempts := failed_attempts_in_words(entry.health):
        failures += f" ({attempts})"
    if entry.health.is_tolerated and entry.state == "failed":
        failures += f", alerts at {entry.health.alert_after_failures:,}"
    since, success = entry.unhealthy_since, entry.last_success_at
    return [
        *([f"Since {clock.with_age(since)}"] if since else []),
        failures,
        f"Last success {clock.with_age(success)}" if success else "No success on record",
    ]


def notes(entry: SourceEntry, clock: PageClock) -> list[str]:
    """List what the reason leaves out, whatever the state."""
    found = [f"A trigger is waiting, since {clock(entry.trigger_at)}"] if entry.trigger_at else []
    if entry.state == "blocked" and entry.recovered_dependencies:
        found.append(f"{', '.join(entry.recovered_dependencies)} succeeded since")
    has_job_warning = entry.health.job_warning not in (None, entry.health.files_problem)
    if has_job_warning and entry.state != "ok" and not entry.details:
        found.append("Its last run left a warning")
    return found


def warnings(entry: SourceEntry) -> list[str]:
    """List the warnings that are in our own words. With details, the reason has all of them."""
    if entry.details:
        return []
    of_files = entry.health.files_problem and "not all of its watched files can be listed"
    found = [of_files, unusual_in_public(entry.named), entry.named.at_risk]
    return [capitalized(text) for text in found if text]


def deadlines(entry: SourceEntry, clock: PageClock) -> list[str]:
    """List its next deadline, and how it has done with the earlier ones."""
    return [capitalized(fact) for fact in deadline_facts(entry.named, entry.ready_by, clock)]


def related_names(entry: SourceEntry) -> list[str]:
    """List the names beside its own by which the filter finds the source."""
    return [*filter(None, [entry.pool]), *entry.held_up_by, *entry.holds_up]
