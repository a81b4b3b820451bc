"""An anacrontab, whose lines hold a period, a delay in minutes, a name and a command."""

import re
from collections.abc import Iterator

from josh_units.crontab.comments import description_from
from josh_units.crontab.files import File
from josh_units.crontab.lines import BLANKS, Entry, Line, Unreadable, Variable, numbered_lines
from josh_units.crontab.notes import Remark
from josh_units.crontab.timing import Timing
from josh_units.errors import BadInput
from josh_units.text.wording import quoted

_GAP = f"[{BLANKS}]++"
_JOB = re.compile(rf"([0-9]{{1,4}}|@\w++){_GAP}([0-9]{{1,4}}){_GAP}([^\s/]++){_GAP}(.+)")
_ASSIGNMENT = re.compile(r"([^\s=]++)\s*+=(.*)")
_CRON_ENTRY = re.compile(r"-?(?:[0-9*~]\S*+\s++){2}[0-9*~?LW,/-]++\s|-?@\w++\s++(?![0-9]+\s)")

_DATES = {"1": "* * *", "7": "* * sun", "@monthly": "1 * *", "@yearly": "1 1 *"}
_SYNONYMS = {"@daily": "1", "@weekly": "7", "@annually": "@yearly"}
_DEBIANS_START = 7 * 60 + 30  # anacron.timer first fires at 07:30
_LAST_MINUTE = 24 * 60 - 1


def is_anacrontab(file: File) -> bool:
    """Whether no line is a crontab's entry, and its name or a line is an anacrontab's."""
    lines = [line for _, line in numbered_lines(file.text)]
    if file.path and file.path.name == "anacrontab":
        return True
    return any(map(_JOB.fullmatch, lines)) and not any(map(_CRON_ENTRY.match, lines))


def read_lines(text: str) -> Iterator[Line]:
    comments: list[str] = []
    for number, line in _joined(text):
        if line.startswith("#"):
            comments.append(line)
            continue
        if match := _ASSIGNMENT.fullmatch(line):
            # Unlike cron, anacron keeps a value's quotes and spaces.
            yield Variable(number, match[1], match[2], is_bare=False)
        elif match := _JOB.fullmatch(line):
            period, delay, name, command = match.groups()
            description = description_from(comments) or description_from([name])
            yield Entry(number, period, command, description, is_pasted=False, delay=int(delay))
        elif line.strip():
            yield Unreadable(number, "it is neither NAME=value nor period, delay, name and command")
        comments = []


def read_period(entry: Entry, variables: dict[str, str]) -> Timing:
    """Pick fixed times for a job that anacron ran a period after its last run."""
    period = _SYNONYMS.get(entry.schedule.lower(), entry.schedule.lower().lstrip("0"))
    caution = "anacron counted from its last run, so the first gap here may be shorter"
    if period in _DATES:
        hours = re.match(r"([01]?[0-9]|2[0-3])-", variables.get("START_HOURS_RANGE", ""))
        start = int(hours[1]) * 60 if hours else _DEBIANS_START
        hour, minute = divmod(min(start + entry.delay, _LAST_MINUTE), 60)
        schedule = f"{minute} {hour} {_DATES[period]}"
        message = f"its period becomes {quoted(schedule)}, with catch_up; {caution}"
        return Timing(schedule, (Remark("anacron", message),))
    if not period.isdecimal():
        hint = "Use a number of days from 1, or @monthly."
        raise BadInput(f"{quoted(entry.schedule)} is no period", hint)
    message = f"it runs every {period} days at 00:00 UTC, with catch_up; {caution}"
    return Timing(None, (Remark("anacron", message),), days=int(period))


def _joined(text: str) -> Iterator[tuple[int, str]]:
    """Join each line that ends in a backslash to the next, under the first one's number."""
    parts: list[str] = []
    written = [*text.split("\n"), ""]
    for number, line in [*numbered_lines(text), (len(written), "")]:
        parts.append((written[number - 1] if parts else line).removesuffix("\\"))
        if not line.endswith("\\"):
            yield number - len(parts) + 1, "".join(parts)
            parts = []
