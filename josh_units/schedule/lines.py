"""`OnCalendar=` lines as values, which are installed with their source."""

from typing import NamedTuple


class Line(NamedTuple):
    """The value of one `OnCalendar=`, and why it is there if that is not plain."""

    text: str
    comment: str = ""


class Calendar(NamedTuple):
    """A timer's lines and what they rest on."""

    lines: tuple[Line, ...]
    made_at: int
    zone_rules: str  # a digest of the zone's offsets from `made_at` on
    good_until: int | None = None  # None when the lines hold for good
