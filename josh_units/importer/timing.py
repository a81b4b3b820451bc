"""An entry's time fields as cron read them, which is not always as we would.

They may be a pasted Quartz expression, which has seconds first, and a `?`.
"""

import re
from dataclasses import dataclass

from josh_units.errors import BadInput
from josh_units.importer.notes import Remark, never_ran
from josh_units.schedule.parse import (
    DAY_FIELD,
    HOUR_FIELD,
    MINUTE_FIELD,
    MONTH_FIELD,
    WEEKDAY_FIELDS,
    Dialect,
    Field,
    is_at_boot,
    parse,
    without_pasted_characters,
)
from josh_units.text.wording import quoted

_LINE = re.compile(
    r"""
    (?P<second> [0-9*,/-]++ ) \s++ (?P<middle> (?: \S++\s++ ){4} )
    (?P<weekday> \? | (?: [0-9*,/\#l-] | sun|mon|tue|wed|thu|fri|sat )+ ) \s++
    (?: (?P<year> \* | [0-9]{4}[0-9,/-]*+ ) \s++ )?
    (?P<rest> .+ )
    """,
    re.VERBOSE | re.IGNORECASE,
)

FIELDS = (
    MINUTE_FIELD,
    HOUR_FIELD,
    DAY_FIELD,
    MONTH_FIELD,
    WEEKDAY_FIELDS[Dialect.CRON],
)
_DAY, _WEEKDAY = 2, 4
# No group is possessive, since Debian 12's Python matches those wrongly.
_TERM = r"(?:\*|[a-z0-9]++-[a-z0-9]++)(?:/[a-z0-9]++|(?!/))|[a-z0-9]++(?![-/])"
_LIST = re.compile(f"(?:{_TERM})(?:,(?:{_TERM}))*")


@dataclass(frozen=True)
class Quartz:
    """A line in Quartz's syntax, converted to cron's."""

    schedule: str  # in five fields
    rest: str
    remark: Remark


def read_quartz(line: str) -> Quartz | None:
    """Convert a line that begins with a Quartz expression. Return None for any other."""
    if not (match := _LINE.fullmatch(line)):
        return None
    minute, hour, day, month = match["middle"].split()
    if "?" not in (day, match["weekday"]):
        return None
    # Quartz counts weekdays from Sunday as 1, and a lone L is Saturday.
    weekday = re.sub("^[Ll]$", "7", match["weekday"])
    weekday = re.sub(r"(?<![/#0-9])[1-7](?![0-9])", lambda day: str(int(day[0]) - 1), weekday)
    minute, hour = (re.sub("^0/", "*/", word) for word in (minute, hour))
    schedule = " ".join((minute, hour, day, month, weekday)).replace("?", "*")
    cause = f"it is a Quartz line, whose five-field form is {quoted(schedule)}"
    if match["second"].strip("0"):
        cause += f", less its seconds, {quoted(match['second'])}"
    if match["year"] not in (None, "*"):
        cause += f", less its year, {quoted(match['year'])}"
    return Quartz(schedule, match["rest"], never_ran(cause))


@dataclass(frozen=True)
class Timing:
    """When an entry runs, and remarks on how cron read its fields."""

    schedule: str | None  # None if no date matches it, or if it has `days`
    remarks: tuple[Remark, ...] = ()
    refusal: str | None = None  # why cron gives up the whole file at this line
    days: int | None = None  # an interval, in place of a schedule


def read_timing(written: str) -> Timing:
    """Read an entry's time fields. Raises `BadInput` if neither cron nor we can."""
    text = without_pasted_characters(written)
    words = text.lower().split()
    if text.startswith("@") or len(words) != len(FIELDS):
        refusal = None if text.islower() else f"cron knows {quoted(text)} only in lower case"
        return Timing(_checked(text.lower()), refusal=refusal)
    lists = [_terms(field, word) for field, word in zip(FIELDS, words, strict=True)]
    for field, word, terms in zip(FIELDS, words, lists, strict=True):
        if not terms:
            refusal = f"cron cannot read {quoted(word)} in the {field.label} field"
            return Timing(_checked(" ".join(words)), refusal=refusal)
    schedule, remarks = _as_it_ran(words, lists)
    try:
        return Timing(_checked(schedule), remarks)
    except BadInput as error:
        return Timing(None, (never_ran(f"{error.message}; it has no schedule here"),))


def read_quartz_timing(schedule: str, seen_by_cron: str, *, names_user: bool) -> Timing:
    """Read the five-field form of a Quartz line, of which cron saw the first five fields."""
    words = seen_by_cron.lower().split()
    # Where lines name their users, cron takes the sixth field for one.
    is_bad_line = names_user or not all(map(_terms, FIELDS, words))
    refusal = "cron cannot read a Quartz line" if is_bad_line else None
    return Timing(_checked(schedule.lower()), refusal=refusal)


def _checked(schedule: str) -> str:
    if re.match("(cron_)?tz=", schedule):
        raise BadInput("a variable needs a line of its own")
    if not is_at_boot(schedule):
        parse(schedule, "UTC")
    return schedule


def _terms(field: Field, word: str) -> list[str]:
    """Split a field into the terms that cron reads, or none if cron refuses it.

    Cron skips whatever follows a list that it can read.
    """
    match = _LIST.match(word)
    if not match or word.startswith(",", match.end()):
        return []
    terms = match[0].split(",")
    for term in terms:
        span, _, step = term.partition("/")
        is_step_known = not step or (step.isdecimal() and int(step) > 0)
        if not is_step_known or (span != "*" and None in _ends(field, term)):
            return []
    return terms


def _ends(field: Field, term: str) -> list[int | None]:
    names = {name[:3].lower(): number for number, name in enumerate(field.names, field.low)}
    words = term.partition("/")[0].split("-")
    numbers = [int(word) if word.isdecimal() else names.get(word, -1) for word in words]
    return [number if field.low <= number <= field.high else None for number in numbers]


def _is_reversed(field: Field, term: str) -> bool:
    ends = _ends(field, term)
    return (ends[0] or 0) > (ends[-1] or 0)


def _as_it_ran(words: list[str], lists: list[list[str]]) -> tuple[str, tuple[Remark, ...]]:
    """Return the schedule that cron followed, with remarks if it is not the written one.

    To cron a reversed range matches nothing, while the rest of its list still counts.
    """
    kept = [
        ",".join(term for term in terms if not _is_reversed(field, term))
        for field, terms in zip(FIELDS, lists, strict=True)
    ]
    is_either_day_enough = not (words[_DAY].startswith("*") or words[_WEEKDAY].startswith("*"))
    if is_either_day_enough and (kept[_DAY] or kept[_WEEKDAY]):
        kept[_DAY], kept[_WEEKDAY] = kept[_DAY] or "*", kept[_WEEKDAY] or "*"
    if "" in kept:
        cause = f"the reversed range {quoted(words[kept.index('')])} matches nothing there"
        schedule = " ".join(",".join(terms) for terms in lists)
        return schedule, (never_ran(f"{cause}. Here it would wrap around"),)
    schedule = " ".join(kept)
    if kept == words:
        return schedule, ()
    message = (
        f"cron ran {quoted(' '.join(words))} as {quoted(schedule)}, and so it is imported: "
        "cron skips a reversed range, and what it does not know at a field's end"
    )
    return schedule, (Remark("schedule", message),)
