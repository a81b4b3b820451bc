"""The page's small figures, as words and coordinates. Pure."""

from dataclasses import dataclass
from typing import Literal

from josh_units.store.recent import Event
from josh_units.text.times import HOUR, duration_text
from josh_units.text.wording import counted
from josh_units.web.report import RECENT

Shape = Literal["good", "bad", "busy", "skip"]  # classes in page.css

SPARK_WIDTH, SPARK_HEIGHT = 96, 26

_MARGIN = 3  # room for the dot
_RUNS: dict[str, tuple[Shape, str]] = {
    "success": ("good", "succeeded"),
    "running": ("busy", "running"),
    "failed": ("bad", "failed"),
    "timeout": ("bad", "timed out"),
    "interrupted": ("bad", "interrupted"),
}
_SKIPS = {
    "lock_held": "lock held",
    "missed": "missed",
    "paused": "paused",
    "blocked": "blocked",
    "blackout": "blackout",
}


@dataclass(frozen=True)
class Spark:
    points: list[tuple[int, int]]

    @property
    def line(self) -> str:
        return " ".join(f"{x},{y}" for x, y in self.points)

    @property
    def area(self) -> str:
        return f"{self.points[0][0]},{SPARK_HEIGHT} {self.line} {self.points[-1][0]},{SPARK_HEIGHT}"


def spark(durations: list[float]) -> Spark:
    """Plot durations, newest at the right. The scale starts at 0, or noise would look big."""
    step = (SPARK_WIDTH - 2 * _MARGIN) / (RECENT - 1)
    scale = (SPARK_HEIGHT - 2 * _MARGIN) / (max(durations) or 1)
    left = SPARK_WIDTH - _MARGIN - step * (len(durations) - 1)
    return Spark(
        [
            (round(left + step * index), round(SPARK_HEIGHT - _MARGIN - scale * seconds))
            for index, seconds in enumerate(durations)
        ]
    )


def ending(status: str | None) -> str:
    return _run(status)[1]


def shape(event: Event) -> Shape:
    return "skip" if event.is_skip else _run(event.outcome)[0]


def in_words(event: Event) -> str:
    if event.is_skip:
        return f"{counted(event.ticks, 'tick')} skipped ({_SKIPS.get(event.outcome, 'unknown')})"
    text = ("backfill " if event.is_backfill else "") + _run(event.outcome)[1]
    return text if event.seconds is None else f"{text}, {took(event.seconds)}"


def tally(events: list[Event]) -> str:
    """Count the events by their shape, in words for a screen reader."""
    shapes = [shape(event) for event in events]
    words: dict[Shape, str] = {
        "good": "succeeded",
        "bad": "failed",
        "skip": "skipped",
        "busy": "running",
    }
    return ", ".join(f"{shapes.count(key)} {word}" for key, word in words.items() if key in shapes)


def took(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f}s"
    return duration_text(seconds if seconds < HOUR else seconds // 60 * 60)


def _run(status: str | None) -> tuple[Shape, str]:
    """Return the shape and the word for a run's status."""
    return _RUNS.get(status or "", _RUNS["failed"])
