"""The clock on which a sentence gives its times."""

from datetime import datetime
from typing import NamedTuple, Protocol

from josh_units.text.times import HOUR, clamp_time


class Clock(Protocol):
    """It knows the present, and spells a moment when it is called."""

    @property
    def now(self) -> float: ...

    def __call__(self, moment: float) -> str: ...


class HostClock(NamedTuple):
    now: float

    def __call__(self, moment: float) -> str:
        """Spell a time in this host's zone, with its date if that is not plain."""
        moment = clamp_time(moment)
        form = "%H:%M %Z" if abs(moment - self.now) < 18 * HOUR else "%Y-%m-%d %H:%M %Z"
        return datetime.fromtimestamp(moment).astimezone().strftime(form)
