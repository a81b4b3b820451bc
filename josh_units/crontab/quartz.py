"""A Quartz expression that was pasted into a crontab. It has seconds first, and a `?`."""

import re
from dataclasses import dataclass

from josh_units.crontab.notes import Remark, never_ran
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


@dataclass(frozen=True)
class Quartz:
    schedule: str  # in five fields
    rest: str
    remark: Remark


def read_quartz(line: str) -> Quartz | None:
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
