"""Cron text to a `Schedule`, with warnings for what is allowed but is probably a mistake.

croniter expands a range, and its quirks are kept from it here.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache

from josh_units.errors import BadInput
from josh_units.schedule import days as day_rules
from josh_units.schedule.ticks import DAY_NAMES, Days, Schedule
from josh_units.schedule.zone_names import find_zone
from josh_units.text.times import MINUTE, duration_text
from josh_units.text.wording import counted, did_you_mean, quoted

MONTH_NAMES = (
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
)

_TERM = re.compile(r"(?:(\*)|([a-z]+|[0-9]{1,9})(?:-([a-z]+|[0-9]{1,9}))?)(?:/([0-9]{1,9}))?")


class Dialect(StrEnum):
    """Whose reading of the two day fields applies."""

    CRON = "cron"
    CRONITER = "croniter"
    APSCHEDULER = "apscheduler"


@dataclass(frozen=True)
class Field:
    """One of cron's five fields, with its range and its names."""

    label: str
    low: int
    high: int
    cycle: int  # after how many values the field starts again
    open_end: int  # where `5/20` stops
    names: tuple[str, ...] = ()

    def mistake(self, cause: str, hint: str) -> BadInput:
        """Return an error that names this field."""
        return BadInput(f"{self.label} field: {cause}", hint)

    def number(self, word: str) -> int:
        """Read a number or a name such as `mon`. Raises `BadInput`."""
        if word.isdecimal():
            if not self.low <= int(word) <= self.high:
                raise self.mistake(f"{word} is out of range", f"Use {self.low} to {self.high}.")
            return int(word)
        for number, name in enumerate(self.names, self.low):
            if len(word) >= 3 and name.lower().startswith(word):
                return number
        hint = did_you_mean(word, [name[:3].lower() for name in self.names], self.forms)
        raise self.mistake(f"{quoted(word)} is not understood", hint)

    @property
    def forms(self) -> str:
        return f"Use *, a number from {self.low} to {self.high}, a list, a range or a step."


MINUTE_FIELD = Field("minute", 0, 59, 60, 59)
HOUR_FIELD = Field("hour", 0, 23, 24, 23)
DAY_FIELD = Field("day-of-month", 1, 31, 31, 31)
MONTH_FIELD = Field("month", 1, 12, 12, 12, MONTH_NAMES)
_CRON_WEEKDAY = Field("day-of-week", 0, 7, 7, 7, (DAY_NAMES[-1], *DAY_NAMES[:-1]))
WEEKDAY_FIELDS = {
    Dialect.CRON: _CRON_WEEKDAY,
    Dialect.CRONITER: replace(_CRON_WEEKDAY, open_end=6),
    Dialect.APSCHEDULER: Field("day-of-week", 0, 6, 7, 6, DAY_NAMES),
}


@dataclass(frozen=True)
class Term:
    """What stands between two commas."""

    values: tuple[int, ...]
    is_reversed: bool = False
    step_overshoots: bool = False


@cache
def read_term(field: Field, text: str) -> Term:
    """Expand one term of a field's list, such as `1-5/2`. Raises `BadInput`."""
    if re.fullmatch(r"h(\(.*\))?(/.*)?", text):
        raise field.mistake(
            "H (a hashed value) is not cron",
            "Pick a number; randomized_delay spreads the load.",
        )
    if not (match := _TERM.fullmatch(text)):
        raise field.mistake(f"{quoted(text)} is not understood", field.forms)
    star, first_word, last_word, step_text = match.groups()
    step = int(step_text or 1)
    if step == 0:
        raise field.mistake(f"{quoted(text)} has a step of 0", "Use a step of 1 or more.")
    first = field.low if star else field.number(first_word)
    if last_word:
        last = field.number(last_word)
    elif star or step_text:
        first = field.low if first > field.open_end else first
        last = field.open_end
    else:
        last = first
    if last < first:
        values: Iterable[int] = range(first, last + field.cycle + 1, step)
    else:
        values = _expand(first, last, step)
    folded = {(value - field.low) % field.cycle + field.low for value in values}
    return Term(tuple(sorted(folded)), last < first, bool(star) and step > field.cycle)


def _expand(first: int, last: int, step: int) -> Iterable[int]:
    if first == last:
        return (first,)  # croniter reads `5-5` as the whole field
    from croniter import croniter

    # Every field's numbers fit in the minutes, where no version treats 7 or a full range apart.
    minutes = croniter.expand(f"{first}-{last}/{step} * * * *")[0][0]
    return range(60) if minutes[0] == "*" else map(int, minutes)


DIALECTS = tuple(dialect.value for dialect in Dialect)
MAX_SCHEDULE_LENGTH = 1024
AT_BOOT = "@reboot"

_NICKNAMES = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * sun",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_PASTED = {
    **dict.fromkeys((*range(0x2010, 0x2016), 0x2212), "-"),  # dashes and the minus sign
    **dict.fromkeys((0x200B, 0x2060, 0xFEFF), ""),  # spaces of no width
}


@dataclass(frozen=True)
class Reading:
    """A parsed schedule, with what may be a mistake in its text."""

    schedule: Schedule
    warnings: tuple[str, ...] = ()
    has_numeric_weekday: bool = False
    long_minute_step: str | None = None  # the minute field, if it is just a step such as `*/90`


def every(seconds: int) -> Schedule:
    """Return the schedule of a fixed interval, which must be whole minutes."""
    if seconds < MINUTE or seconds % MINUTE:
        raise BadInput(
            f"{duration_text(seconds)} is not a whole number of minutes", 'Use "1m" or more.'
        )
    return Schedule(f"every {duration_text(seconds)}", "UTC", interval=seconds)


def is_at_boot(text: str) -> bool:
    """Whether the text is `@reboot`."""
    return _zone_prefix(text)[1].lower() == AT_BOOT


def union(schedules: Sequence[Schedule]) -> Schedule:
    """Return one schedule with the ticks of all of these."""
    first, *others = parts = tuple(dict.fromkeys(schedules))
    for other in (item for item in others if item.zone != first.zone):
        raise BadInput(
            f"{quoted(first.text)} is in {first.zone}, but {quoted(other.text)} in {other.zone}",
            "A source has one zone. Name it with the key timezone, or make two sources.",
        )
    text = "; ".join(part.text for part in parts)
    return Schedule(text, first.zone, parts=parts) if others else first


def zone_of(text: str, stated: str | None) -> str | None:
    """Return the zone that the text names, or else the one that was stated beside it."""
    own, _ = _zone_prefix(text)
    if own and stated not in (None, own):
        raise BadInput(f"the schedule names {own}, but timezone is {stated}", "Keep one.")
    return own or stated


def check_length(text: str) -> None:
    """Refuse a schedule that is longer than the limit."""
    if len(text) > MAX_SCHEDULE_LENGTH:
        raise BadInput(
            f"the schedule has {len(text):,} characters",
            f"The limit is {MAX_SCHEDULE_LENGTH:,}; use ranges and steps.",
        )


def without_pasted_characters(text: str) -> str:
    """Replace typographic spaces, dashes and digits with plain ones."""
    return " ".join(unicodedata.normalize("NFKC", text).translate(_PASTED).split())


def _zone_prefix(text: str) -> tuple[str | None, str]:
    """Return the zone that a leading `CRON_TZ=` or `TZ=` names, and the cleaned text after it."""
    check_length(text)
    clean = without_pasted_characters(text)
    if prefix := re.match(r"(?:CRON_)?TZ=(\S*) ?", clean, re.IGNORECASE):
        return find_zone(prefix[1].strip("'\"")), clean[prefix.end() :]
    return None, clean


@cache
def parse(text: str, zone: str, dialect: str = "cron") -> Reading:
    """Read a cron expression in one of `DIALECTS`, in `zone` unless it names its own."""
    own_zone, clean = _zone_prefix(text)
    return _Parser(Dialect(dialect)).read(clean, own_zone or zone)


def _five_fields(text: str) -> list[str]:
    if text == AT_BOOT:
        raise BadInput("@reboot names no time of day", "Only a source's schedule can take it.")
    if text.startswith("@every"):
        raise BadInput("@every is not cron", 'Use the key every = "15m" in place of schedule.')
    if text.startswith("@") and text not in _NICKNAMES:
        hint = did_you_mean(text, [*_NICKNAMES, AT_BOOT], f"Use one of {', '.join(_NICKNAMES)}.")
        raise BadInput(f"{quoted(text)} is not a known nickname", hint)
    if re.search("[\u2018-\u201f]", text):
        raise BadInput("the schedule has curly quotes in it", "Remove them.")
    parts = ["*" if part == "?" else part for part in _NICKNAMES.get(text, text).split()]
    if len(parts) == 5:
        return parts
    hint = "Write five: minute, hour, day-of-month, month and day-of-week."
    if ";" in text:
        hint = 'Give several schedules as a list, like ["0 8 * * 1-5", "30 12 * * 0"].'
    elif len(parts) in (6, 7):
        hint += " Libraries disagree on which further field is the seconds, so none is guessed."
    raise BadInput(f"{quoted(text)} has {counted(len(parts), 'field')}", hint)


class _Parser:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.weekday_field = WEEKDAY_FIELDS[dialect]
        self.warnings: list[str] = []

    def read(self, text: str, zone: str) -> Reading:
        minute, hour, day, month, weekday = _five_fields(text.lower())
        schedule = Schedule(
            text,
            zone,
            minutes=self.numbers(MINUTE_FIELD, minute),
            hours=self.numbers(HOUR_FIELD, hour),
            days=self.dates(day, month, weekday),
            follows_wall_clock=minute.startswith("*") or hour.startswith("*"),
        )
        if not schedule.days:
            raise BadInput(
                f"day-of-month field: {quoted(text)} never fires, as no date matches it",
                "Pick a day that the month has; L is the last.",
            )
        if minute == "*" and len(schedule.hours) < 24:
            self.warnings.append(
                f"a minute of * fires 60 times in each matching hour; for once, write 0 {hour}"
            )
        numeric = bool(re.search(r"(^|[,l-])[0-9]|^\*/([2-9]|[0-9]{2})", weekday))
        is_long_step = "," not in minute and read_term(MINUTE_FIELD, minute).step_overshoots
        return Reading(schedule, tuple(self.warnings), numeric, minute if is_long_step else None)

    def numbers(self, field: Field, text: str) -> tuple[int, ...]:
        values: set[int] = set()
        for part in text.split(","):
            term = read_term(field, part)
            values.update(term.values)
            if term.is_reversed:
                self.warnings.append(
                    f"the reversed range {part} wraps around here; Debian's cron never runs it"
                )
            if term.step_overshoots:
                self.warnings.append(step_warning(field, part))
        return tuple(sorted(values))

    def dates(self, day: str, month: str, weekday: str) -> tuple[Days, ...]:
        by_day = [days for part in day.split(",") for days in self.day_term(part)]
        months = Days(months=self.numbers(MONTH_FIELD, month))
        by_weekday = [self.weekday_term(part) for part in weekday.split(",")]
        if self.needs_both(day, weekday, by_weekday):
            members = day_rules.intersection(
                day_rules.simplified(by_day), day_rules.simplified(by_weekday)
            )
        else:
            members = by_day + by_weekday
            self.warnings.append(_either_day_warning(day, weekday))
        return day_rules.simplified(day_rules.intersection(members, [months]))

    def needs_both(self, day: str, weekday: str, by_weekday: list[Days]) -> bool:
        """Whether a date must match both day fields, and not just one of them."""
        if self.dialect is Dialect.CRONITER:
            is_positional = any(days.days for days in by_weekday)
            return is_positional or "*" in (*day.split(","), *weekday.split(","))
        return self.dialect is Dialect.APSCHEDULER or day.startswith("*") or weekday.startswith("*")

    def day_term(self, part: str) -> list[Days]:
        if part in ("l", "last"):
            return [Days(days=(-1,))]
        if part == "lw":
            return list(day_rules.LAST_WORKDAY)
        if nearest := re.fullmatch(r"([0-9]{1,9})w|w([0-9]{1,9})", part):
            return day_rules.workday_nearest(DAY_FIELD.number(nearest[1] or nearest[2]))
        return [Days(days=self.numbers(DAY_FIELD, re.sub(r"-l\b", "-31", part)))]

    def weekday_term(self, part: str) -> Days:
        field = self.weekday_field
        if last := re.fullmatch(r"([0-9]|[a-z]{3,})l|l([0-9]|[a-z]{3,})", part):
            return day_rules.last_weekday(self.from_monday(field.number(last[1] or last[2])))
        if nth := re.fullmatch(r"([0-9]|[a-z]+)#([0-9]{1,9})", part):
            if not 1 <= int(nth[2]) <= 5:
                raise field.mistake(f"#{nth[2]} is out of range", "Use #1 to #5.")
            return day_rules.nth_weekday(self.from_monday(field.number(nth[1])), int(nth[2]))
        if self.dialect is Dialect.APSCHEDULER and re.fullmatch(r"[a-z-]+/[0-9]+", part):
            raise field.mistake(f"APScheduler drops the step in {quoted(part)}", "List the days.")
        return Days(weekdays=tuple(sorted(map(self.from_monday, self.numbers(field, part)))))

    def from_monday(self, weekday: int) -> int:
        return weekday if self.dialect is Dialect.APSCHEDULER else (weekday - 1) % 7


def step_warning(field: Field, term: str) -> str:
    """Return the warning for a step that is larger than its field."""
    return (
        f"the step in {term} is larger than the {field.label} field, so it matches "
        f"only {field.low}; for a true interval use the key every"
    )


def _either_day_warning(day: str, weekday: str) -> str:
    warning = f"either day field may match: it fires on day {day} and also on weekday {weekday}"
    weeks = {"1-7": 1, "8-14": 2, "15-21": 3, "22-28": 4}
    if weekday.isalnum() and day in weeks:
        return f"{warning}; for that one weekday of the month, write * and {weekday}#{weeks[day]}"
    return warning
