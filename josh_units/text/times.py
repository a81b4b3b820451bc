"""Moments and durations as text. In code a moment is a Unix time and a duration is seconds."""

from datetime import UTC, datetime

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
YEAR = 365 * DAY + DAY // 4
JULIAN_DAY_OF_1970 = 2440587.5
LATEST_TIME = 1e11  # in the year 5138, so that every zone can still spell it

_UNITS = (("d", DAY), ("h", HOUR), ("m", MINUTE), ("s", 1))


def to_utc_text(moment: float) -> str:
    """Return the text that SQLite's `strftime('%Y-%m-%dT%H:%M:%fZ')` writes."""
    text = datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds")
    return text.replace("+00:00", "Z")


def from_utc_text(text: str) -> float:
    """Return the moment of a stored time.

    One written by hand without a zone is UTC, as in SQLite.
    """
    moment = datetime.fromisoformat(text)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def stored_time(stored: object) -> float:
    """Return the Unix time of a column's value, or 0 if it is missing or an edit has spoiled it."""
    try:
        return 0 if stored is None else from_utc_text(str(stored))
    except (ValueError, OverflowError):
        return 0


def seconds_between(started_at: object, finished_at: object) -> float | None:
    """Return the length of a run, if both of its stored times are sound."""
    start, end = stored_time(started_at), stored_time(finished_at)
    return round(end - start, 3) if start and end else None


def clamp_time(moment: float) -> float:
    """Return the nearest moment that can be spelled. SQL by hand can put any time into a column."""
    return min(max(moment, 0), LATEST_TIME)


def duration_text(seconds: float) -> str:
    """Spell a duration to the second, as the configuration and systemd read it: `1h30m`."""
    rest, parts = round(seconds), []
    for unit, size in _UNITS:
        count, rest = divmod(rest, size)
        if count:
            parts.append(f"{count}{unit}")
    return "".join(parts) or "0s"


def rough_duration(seconds: float) -> str:
    """Spell a duration in one unit, rounded down: `27m`, `4d`."""
    for unit, size in _UNITS:
        if seconds >= size:
            return f"{int(seconds // size)}{unit}"
    return "0s"


def rough_wait(seconds: float) -> str:
    """Spell a wait in one unit, to the nearest, so that a new pause of 2h does not show 1h."""
    size = next((size for _, size in _UNITS if seconds >= size), 1)
    return rough_duration(round(seconds / size) * size)
