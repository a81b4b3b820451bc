"""Layers of settings to one `Source`, with the rules that span several keys. Pure."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from graphlib import CycleError, TopologicalSorter
from typing import Any

from josh_units.config.keys import INVALID, OF_A_WATCHED_TIMER
from josh_units.errors import BadInput
from josh_units.model import exit_status
from josh_units.model.source import Mode, Source
from josh_units.schedule.blackout import Blackout, Span
from josh_units.schedule.calendar import shortest_gap
from josh_units.schedule.parse import (
    MINUTE_FIELD,
    Reading,
    every,
    is_at_boot,
    parse,
    step_warning,
    union,
    without_pasted_characters,
    zone_of,
)
from josh_units.schedule.ticks import Schedule
from josh_units.schedule.words import days_in_words
from josh_units.shell.scripts import shell_text
from josh_units.text.times import DAY, HOUR, duration_text
from josh_units.text.wording import NameSuggester, quoted

DEFAULT_DELAY = 30

# No timeout of ours ends the run of a watched timer, so it is late when ours would have.
_OF_A_WATCHED_TIMER = {"sandbox": False, "timeout": None, "max_overrun": 6 * HOUR}

_ALTERNATIVES = (("schedule", "every"), ("command", "class", "registry", "missing"))


def merge_layers(lower: dict[str, Any], upper: dict[str, Any]) -> dict[str, Any]:
    """Merge two layers of settings. `upper` wins, but `environment` and `service` add up."""
    replaced = {key for group in _ALTERNATIVES if upper.keys() & group for key in group}
    settings = {key: value for key, value in lower.items() if key not in replaced} | upper
    for key in ("environment", "service"):
        if key in lower and key in upper and INVALID not in (lower[key], upper[key]):
            kept = [pair for pair in lower[key] if pair[0] not in dict(upper[key])]
            settings[key] = (*kept, *upper[key])
    return settings


@dataclass
class SourceBuilder:
    """Makes one `Source`. `own` holds the keys of its own table, which `settings` includes."""

    name: str
    settings: dict[str, Any]
    own: dict[str, Any]
    is_discovered: bool
    host_zone: Callable[[], str]
    now: float
    mistakes: list[BadInput] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    misleading: list[BadInput] = field(default_factory=list)  # mistakes, unless installed already

    def source(self) -> Source:
        """Build the source, which is of use only if `mistakes` stays empty."""
        is_watched = "timer" in self.settings
        self.mistakes += self._keys_for_a_runner() if is_watched else self._conflicts()
        given = {key: value for key, value in self.settings.items() if value is not INVALID}
        if is_watched:
            given = _OF_A_WATCHED_TIMER | {k: given[k] for k in OF_A_WATCHED_TIMER if k in given}
        self.warnings += _job_warnings(given, self.own)
        schedule = None
        try:
            schedule = self._schedule(given)
            given["at_boot"] = any(map(is_at_boot, given.get("schedule", ())))
            given["randomized_delay"] = self._delay(schedule, given.get("randomized_delay"))
        except BadInput as error:
            self.mistakes.append(error)
        for key, read in (("blackout", self._blackout), ("ready_by", self._ready_by)):
            try:
                given[key] = read(schedule, given) if given.get(key) else None
            except BadInput as error:
                self.mistakes.append(error.within(key))
                given[key] = None
        given |= {
            "schedule": schedule,
            "stated_zone": self._hidden_zone(schedule, given.get("timezone")),
            "timezone": schedule.zone if schedule else given.get("timezone", "UTC"),
            "follows_host_zone": self._follows_host_zone(schedule, given),
            "mode": _mode(schedule, given),
            "catch_up": given.get("catch_up", "every" in given),
            "is_max_overrun_set": "max_overrun" in given,
            "preset": "cron" if given.get("preset") == "cron" else None,
            "class_path": given.get("class"),
            "python": None if "command" in given else given.get("python"),
            "depends_on": self._others("depends_on", given),
            "after": self._others("after", given),
        }
        return Source(self.name, **{key: given[key] for key in Source._fields if key in given})

    def _keys_for_a_runner(self) -> Iterator[BadInput]:
        if self.is_discovered:
            yield BadInput("a discovered source cannot watch a timer", "Use another name for that.")
        for key in (key for key in self.own if key not in OF_A_WATCHED_TIMER):
            yield BadInput(
                f"{key} does not apply to a source with timer, which josh-units only watches",
                "Remove it. When and how the job runs is up to its own units.",
            )

    def _conflicts(self) -> Iterator[BadInput]:
        has, mode = self.settings.keys(), self.settings.get("mode")
        if {"schedule", "every"} <= has:
            yield BadInput("it has both schedule and every", "Keep one.")
        if {"command", "class"} <= has:
            yield BadInput("it has both command and class", "Keep one.")
        if not has & {"command", "class"}:
            yield BadInput("it has nothing to run", "Give it a command, or a class with python.")
        if "class" in has and "python" not in has:
            yield BadInput("class needs python", "Name the interpreter of the application.")
        if mode == "scheduled" and not has & {"schedule", "every"}:
            yield BadInput('mode is "scheduled", with no schedule', "Give it schedule or every.")
        has_inputs = self.settings.get("depends_on") or self.settings.get("after")
        if self.own.get("needs_success_within") and not has_inputs:
            problem = "needs_success_within needs depends_on or after"
            yield BadInput(problem, "Name the sources there.")
        is_unscheduled = not has & {"schedule", "every"} and mode is None
        is_chained = is_unscheduled and (self.settings.get("after") or self.settings.get("watch"))
        if self.own.get("retry_exit_codes") and not self.settings.get("retry"):
            yield BadInput("retry_exit_codes needs retry", 'Give the pauses, like ["1m", "10m"].')
        if self.own.get("depends_on") and is_unscheduled and not is_chained:
            self.warnings.append(
                "depends_on only orders runs, and nothing starts this source; to run it when "
                'those have new data, use after, or else set mode = "manual"'
            )
        if self.own.get("after_empty") and not self.settings.get("after"):
            self.warnings.append("after_empty has no effect without after")
        if "settle" in self.own and not self.settings.get("watch"):
            self.warnings.append("settle has no effect without watch")
        if self.own.get("max_held_back") and not self.settings.get("only_if"):
            self.warnings.append("max_held_back has no effect without only_if")
        if self.own.get("max_failed_items") and "command" in has:
            self.warnings.append("max_failed_items has no effect on a command, only on a class")
        is_expected = is_chained or (self.settings.get("watch") and mode != "manual")
        if self.own.get("expect_every") and mode not in ("on-demand", "paused") and not is_expected:
            self.warnings.append('expect_every has no effect unless mode is "on-demand"')

    @staticmethod
    def _hidden_zone(schedule: Schedule | None, stated: str | None) -> str | None:
        """Return the stated zone of a source whose `timezone` reads UTC whatever was stated."""
        is_hidden = schedule.interval if schedule else stated == "UTC"
        return stated if is_hidden else None

    def _others(self, key: str, given: dict[str, Any]) -> tuple[str, ...]:
        """Return the names under that key.

        One that is shared by many does not tie a source to itself.
        """
        return tuple(name for name in given.get(key, ()) if name != self.name or key in self.own)

    def _zone(self, schedule: Schedule | None, given: dict[str, Any]) -> str:
        """Return the zone in which the source's other times are read."""
        own_zone = schedule.zone if schedule and not schedule.interval else None
        return given.get("timezone") or own_zone or self.host_zone()

    def _ready_by(self, schedule: Schedule | None, given: dict[str, Any]) -> Schedule:
        zone, dialect = self._zone(schedule, given), given.get("dialect", "cron")
        readings = [read_deadline(text, zone, dialect) for text in given["ready_by"]]
        self.warnings += (f"ready_by: {text}" for one in readings for text in one.warnings)
        return union([reading.schedule for reading in readings])

    def _blackout(self, schedule: Schedule | None, given: dict[str, Any]) -> Blackout:
        zone = self._zone(schedule, given)
        blackout, warnings = read_blackout(given["blackout"], zone, given.get("dialect", "cron"))
        self.warnings += warnings
        if schedule and blackout.next_tick(schedule, self.now) is None:
            self.warnings.append("its blackout covers every tick, so it never runs by itself")
        return blackout

    def _schedule(self, given: dict[str, Any]) -> Schedule | None:
        key = "schedule" if "schedule" in given else "every"
        try:
            if key == "schedule":
                texts = [text for text in given[key] if not is_at_boot(text)]
                return union([self._read(text, given) for text in texts]) if texts else None
            return every(given[key]) if key in given else None
        except BadInput as error:
            raise error.within(key) from None

    def _read(self, text: str, given: dict[str, Any]) -> Schedule:
        stated = given.get("timezone") if "timezone" in self.own else None
        zone = zone_of(text, stated) or given.get("timezone") or self.host_zone()
        reading = parse(text, zone, given.get("dialect", "cron"))
        warnings, misleading = list(reading.warnings), []
        if step := reading.long_minute_step:
            warnings.remove(step_warning(MINUTE_FIELD, step))
            misleading.append(_long_step(step))
        is_unstated = self.is_discovered and "dialect" not in given and "schedule" not in self.own
        if is_unstated and reading.has_numeric_weekday:
            misleading += _both_readings(reading.schedule)
        self.warnings += [*warnings, *map(str, misleading)]
        if given.get("preset") != "cron":  # which asks for what cron does, however odd
            self.misleading += (error.within("schedule") for error in misleading)
        return reading.schedule

    def _delay(self, schedule: Schedule | None, asked: int | None) -> int:
        if schedule is None:
            return 0
        if asked is None:
            return shortest_gap(schedule, self.now, up_to=4 * DEFAULT_DELAY) // 4
        gap = shortest_gap(schedule, self.now, up_to=asked + 1)
        if asked >= gap:
            raise BadInput(
                f"randomized_delay: {duration_text(asked)} is not below the shortest gap between "
                f"two fires, {duration_text(gap)}",
                "Shorten it, or systemd would drop ticks.",
            )
        return asked

    @staticmethod
    def _follows_host_zone(schedule: Schedule | None, given: dict[str, Any]) -> bool:
        if schedule is None or schedule.interval or "timezone" in given:
            return False
        return not any(zone_of(text, None) for text in given["schedule"])


def _mode(schedule: Schedule | None, given: dict[str, Any]) -> Mode:
    """Return the source's mode. Only one with a timer is `scheduled`, and @reboot needs none."""
    stated: Mode | None = given.get("mode")
    if schedule or "timer" in given:
        return stated or "scheduled"
    if given.get("at_boot") and stated in (None, "scheduled"):
        return "on-demand"
    return stated or ("on-demand" if given.get("after") or given.get("watch") else "manual")


def _long_step(minute_field: str) -> BadInput:
    minutes = int(minute_field.removeprefix("*/"))
    return BadInput(
        f"the step in {minute_field} is larger than the minute field, so it fires on the hour",
        f'Write every = "{minutes}m" in place of schedule, or a minute of 0 if that was meant.',
    )


def _both_readings(schedule: Schedule) -> list[BadInput]:
    """Return the mistake if cron and APScheduler would fire on different days."""
    try:
        other = parse(schedule.text, schedule.zone, "apscheduler").schedule
    except BadInput:
        return []  # 7 is Sunday, and only in cron
    if other.days == schedule.days:
        return []
    problem = (
        f'"{schedule.text}" has a numeric weekday: cron fires '
        f"{days_in_words(schedule)}, but APScheduler {days_in_words(other)}"
    )
    return [BadInput(problem, 'State dialect = "cron", the default, or "apscheduler".')]


def _links(source: Source) -> list[tuple[str, str]]:
    return [(key, name) for key in ("depends_on", "after") for name in getattr(source, key)]


def unknown_dependencies(sources: dict[str, Source]) -> Iterator[tuple[str, BadInput]]:
    """Yield each source that names an unknown one, with the error."""
    suggester = NameSuggester(sources)
    for source in sources.values():
        for key, name in _links(source):
            if name not in sources:
                hint = suggester.did_you_mean(
                    name, "Declare it, or remove it here.", but=source.name
                )
                yield source.name, BadInput(f'{key}: there is no source "{name}"', hint)


def dependency_cycle(sources: dict[str, Source]) -> list[str]:
    """Return the names on a cycle, with the first again at the end, or an empty list."""
    try:
        graph = {name: (*source.depends_on, *source.after) for name, source in sources.items()}
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return []


def _job_warnings(given: dict[str, Any], own: dict[str, Any]) -> Iterator[str]:
    """Yield warnings of keys with no effect. `own` holds those of the source's own table."""
    command = given.get("command", ())
    has_shell = isinstance(command, str) or (given.get("preset") == "cron" and shell_text(command))
    if own.get("pipefail") is True and not has_shell:
        yield "pipefail has no effect unless command is a string"
    for word in exit_status.success_words(given.get("service", ())):
        if exit_status.code_of(word) is None:
            yield f"service.{exit_status.SETTING}: {quoted(word)} is ignored; use ok_exit_codes"


def read_deadline(text: str, zone: str, dialect: str) -> Reading:
    """Read one entry of `ready_by`, which is a time of day or a cron text."""
    text = without_pasted_characters(text).strip()
    if found := re.fullmatch("([01]?[0-9]|2[0-3]):([0-5][0-9])(:00)?", text):
        hour, minute = int(found[1]), int(found[2])
        daily = parse(f"{minute} {hour} * * *", zone)
        return replace(daily, schedule=daily.schedule._replace(text=f"{hour:02}:{minute:02}"))
    if is_at_boot(text) or ":" in text or not (text.startswith("@") or len(text.split()) > 2):
        hint = 'Write a time such as "07:00" or "19:30", or a cron text such as "0 7 * * mon-fri".'
        raise BadInput(f"{quoted(text)} is no time of day", hint)
    return parse(text, zone_of(text, None) or zone, dialect)


MAX_ENTRIES = 1000

_FORMS = 'Write "2027-12-25", "2027-12-24..2027-12-26" or "2027-03-01T22:00..2027-03-02T06:00".'


def read_blackout(texts: tuple[str, ...], zone: str, dialect: str) -> tuple[Blackout, list[str]]:
    """Return the blackout, and warnings of entries that are probably not what was meant."""
    if len(texts) > MAX_ENTRIES:
        raise BadInput(f"it has more than {MAX_ENTRIES:,} entries", "Join them into ranges.")
    patterns, ranges, warnings = [], [], []
    for text in map(without_pasted_characters, texts):
        if ".." in text or re.match(r"[0-9]{4}[-/.]|[0-9]+[/.][0-9]+[/.][0-9]", text):
            ranges.append(_range(text))
            continue
        if zone_of(text, None) not in (None, zone):
            raise BadInput(f"{quoted(text)} names a zone of its own", "Set the key timezone.")
        pattern = parse(text, zone, dialect).schedule
        patterns.append(pattern)
        if len(pattern.minutes) == 1:
            warnings.append(
                f"blackout: {quoted(text)} covers only {duration_text(60)} at a time; "
                "for whole hours, start it with *"
            )
    return Blackout(zone, texts, tuple(patterns), tuple(ranges)), warnings


def _range(text: str) -> Span:
    first, dots, last = (part.strip() for part in text.partition(".."))
    if not dots and not _is_date(first):
        raise BadInput(f"{quoted(text)} is no date and no range", _FORMS)
    last = last if dots else first
    start, end = _local_seconds(first), _local_seconds(last) + (DAY if _is_date(last) else 0)
    if end <= start:
        raise BadInput(
            f"{quoted(text)} does not end after it starts", "Put the earlier time first."
        )
    return start, end


def _is_date(text: str) -> bool:
    try:
        date.fromisoformat(text)
    except ValueError:
        return False
    return True


def _local_seconds(text: str) -> int:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise BadInput(f"{quoted(text)} is not a date or a time", _FORMS) from None
    if time.tzinfo:
        raise BadInput(f"{quoted(text)} names a zone of its own", "Set the key timezone.")
    return int(time.replace(tzinfo=UTC).timestamp())
