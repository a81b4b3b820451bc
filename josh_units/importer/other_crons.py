"""What anacron, cronie and the BSDs' crons read, and Debian's cron does not.

The lines of an anacrontab hold a period, a delay in minutes, a name and a command.
"""

import re
from collections.abc import Iterator
from hashlib import sha256

from josh_units.errors import BadInput
from josh_units.importer.entries import (
    BLANKS,
    Entry,
    Line,
    Unreadable,
    Variable,
    description_from,
    numbered_lines,
)
from josh_units.importer.inputs import File
from josh_units.importer.notes import Remark
from josh_units.importer.timing import FIELDS, Timing
from josh_units.schedule import parse
from josh_units.schedule.parse import Field
from josh_units.text.wording import quoted

_GAP = f"[{BLANKS}]++"
_JOB = re.compile(rf"([0-9]{{1,4}}|@\w++){_GAP}([0-9]{{1,4}}){_GAP}([^\s/]++){_GAP}(.+)")
_ASSIGNMENT = re.compile(r"([^\s=]++)\s*+=(.*)")
_CRON_ENTRY = re.compile(r"-?(?:[0-9*~]\S*+\s++){2}[0-9*~?LW,/-]++\s|-?@\w++\s++(?![0-9]+\s)")

_DATES = {"1": "* * *", "7": "* * sun", "@monthly": "1 * *", "@yearly": "1 1 *"}
_SYNONYMS = {"@daily": "1", "@weekly": "7", "@annually": "@yearly"}
_DEBIANS_START = 7 * 60 + 30  # anacron.timer first fires at 07:30
_LAST_MINUTE = 24 * 60 - 1

CRONIES_PATH = "/usr/bin:/bin:/usr/sbin:/sbin"

# -n mails only after a failure, -q logs nothing, and -s keeps runs from overlapping.
_FLAGS = re.compile(r"(?:-[nqs]{1,3}[ \t]+)*")
_RANDOM = re.compile(r"([0-9a-z]*)~([0-9a-z]*)(?:/([1-9][0-9]?))?")
# Where `~` has no end: a day that every month has, and Sunday only once.
_HIGHEST = {parse.DAY_FIELD.label: 28, FIELDS[-1].label: 6}


def is_anacrontab(file: File) -> bool:
    """Whether no line is a crontab's entry, and its name or a line is an anacrontab's."""
    lines = [line for _, line in numbered_lines(file.text)]
    if file.path and file.path.name == "anacrontab":
        return True
    return any(map(_JOB.fullmatch, lines)) and not any(map(_CRON_ENTRY.match, lines))


def read_anacrontab(text: str) -> Iterator[Line]:
    """Yield an anacrontab's lines."""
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


def split_flags(command: str) -> tuple[str, str]:
    """Return the flags before a command, and the command."""
    rest = _FLAGS.sub("", command, count=1)
    return command.removesuffix(rest).strip(), rest


def has_random_field(schedule: str) -> bool:
    """Whether the schedule has one of cronie's `~` ranges."""
    return any(_RANDOM.fullmatch(term) for term in re.split(r"[\s,]", schedule.lower()))


def with_values_picked(schedule: str, job: str) -> str:
    """Put one value in place of each `~` range. The same `job` always gets the same values."""
    words = schedule.lower().split()
    if len(words) != len(FIELDS):
        return schedule
    seed = " ".join((*words, job))
    return " ".join(
        ",".join(_picked(field, term, seed) for term in word.split(","))
        for field, word in zip(FIELDS, words, strict=True)
    )


def _picked(field: Field, term: str, seed: str) -> str:
    if not (match := _RANDOM.fullmatch(term)):
        return term
    low = field.number(match[1]) if match[1] else field.low
    high = field.number(match[2]) if match[2] else max(low, _HIGHEST.get(field.label, field.high))
    if low > high:
        raise BadInput(f"the range {quoted(term)} is reversed", "Put the lower end first.")
    digest = sha256(f"{field.label} {term} {seed}".encode(errors="backslashreplace")).digest()
    choices = range(low, high + 1)[: int(match[3]) if match[3] else None]
    value = choices[int.from_bytes(digest) % len(choices)]
    return f"{value}-{high}/{match[3]}" if match[3] else str(value)
