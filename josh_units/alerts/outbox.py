"""What has been told, and what is still to be delivered.

It is root's own file, not a table: no job can forge or drop an alert, and a damaged database can
itself be alerted on.
"""

import json
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from pathlib import Path

from josh_units.alerts.events import Event
from josh_units.system import files


@dataclass
class Outbox:
    states: dict[str, str] = field(default_factory=dict)
    pending: list[tuple[str, Event]] = field(default_factory=list)  # channel, event; oldest first
    stuck: set[str] = field(default_factory=set)  # the channels whose last delivery failed
    warned: set[str] = field(default_factory=set)  # the sources whose warning has been told
    ranges: dict[str, str] = field(default_factory=dict)  # the ends of those told to have holes

    @property
    def undelivered(self) -> list[tuple[str, Event]]:
        """Not those that a pass is sending for the first time just now."""
        return [(channel, event) for channel, event in self.pending if channel in self.stuck]

    def copy(self) -> "Outbox":
        return deepcopy(self)

    @classmethod
    def read(cls, path: str) -> "Outbox":
        try:
            values = json.loads(Path(path).read_bytes())
            pending = [(channel, Event(**event)) for channel, event in values["pending"]]
            stuck, warned = (set(values.get(key, ())) for key in ("stuck", "warned"))
            return cls(values["states"], pending, stuck, warned, values.get("ranges", {}))
        except FileNotFoundError:
            return cls()
        except (ValueError, KeyError, TypeError):
            Path(path).rename(f"{path}.damaged")  # so whatever is still unhealthy is told again
            return cls()

    def write(self, path: str) -> None:
        pending = [(channel, asdict(event)) for channel, event in self.pending]
        stuck = sorted(self.stuck)
        values = {"format": 1, "states": self.states, "pending": pending, "stuck": stuck}
        values |= {"warned": sorted(self.warned), "ranges": self.ranges}
        files.write_atomically(path, json.dumps(values), 0o600)
