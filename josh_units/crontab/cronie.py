"""What cronie and the BSDs' crons read, and Debian's does not."""

import re
from hashlib import sha256

from josh_units.crontab.timing import FIELDS
from josh_units.errors import BadInput
from josh_units.schedule import fields
from josh_units.schedule.fields import Field
from josh_units.text.wording import quoted

PATH = "/usr/bin:/bin:/usr/sbin:/sbin"

# -n mails only after a failure, -q logs nothing, and -s keeps runs from overlapping.
_FLAGS = re.compile(r"(?:-[nqs]{1,3}[ \t]+)*")
_RANDOM = re.compile(r"([0-9a-z]*)~([0-9a-z]*)(?:/([1-9][0-9]?))?")
# Where `~` has no end: a day that every month has, and Sunday only once.
_HIGHEST = {fields.DAY_FIELD.label: 28, FIELDS[-1].label: 6}


def split_flags(command: str) -> tuple[str, str]:
    """Return the flags before a command, and the command."""
    rest = _FLAGS.sub("", command, count=1)
    return command.removesuffix(rest).strip(), rest


def has_random_field(schedule: str) -> bool:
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
