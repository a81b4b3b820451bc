"""The entries of a `blackout` key, read into a `Blackout`. Pure."""

import re
from datetime import UTC, date, datetime

from josh_units.errors import BadInput
from josh_units.schedule.blackout import Blackout, Span
from josh_units.schedule.parse import parse, without_pasted_characters, zone_of
from josh_units.text.times import DAY, duration_text
from josh_units.text.wording import quoted

MAX_ENTRIES = 1000

_FORMS = 'Write "2027-12-25", "2027-12-24..2027-12-26" or "2027-03-01T22:00..2027-03-02T06:00".'


def read_blackout(texts: tuple[str, ...], zone: str, dialect: str) -> tuple[Blackout, list[str]]:
    """Give the blackout, and warnings of entries that are probably not what was meant."""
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
