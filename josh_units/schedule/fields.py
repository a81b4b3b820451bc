"""One cron field to its numbers. croniter expands; its quirks are kept from it here."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache

from josh_units.errors import BadInput
from josh_units.text.wording import did_you_mean, quoted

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
DAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")

_TERM = re.compile(r"(?:(\*)|([a-z]+|[0-9]{1,9})(?:-([a-z]+|[0-9]{1,9}))?)(?:/([0-9]{1,9}))?")


class Dialect(StrEnum):
    """Whose reading of the two day fields applies."""

    CRON = "cron"
    CRONITER = "croniter"
    APSCHEDULER = "apscheduler"


@dataclass(frozen=True)
class Field:
    label: str
    low: int
    high: int
    cycle: int  # after how many values the field starts again
    open_end: int  # where `5/20` stops
    names: tuple[str, ...] = ()

    def mistake(self, cause: str, hint: str) -> BadInput:
        return BadInput(f"{self.label} field: {cause}", hint)

    def number(self, word: str) -> int:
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
