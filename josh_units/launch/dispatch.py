"""Root's side of a trigger: start `josh-NAME@trigger` once the source is free, and then exit."""

import time
from dataclasses import dataclass

from josh_units import doorbell, settings
from josh_units import layout as paths
from josh_units.layout import Layout
from josh_units.processes import has_ended
from josh_units.store import runs, triggers
from josh_units.store.connection import Database
from josh_units.units import systemctl

_POLL = 0.5
_LAST_PAUSE = 32


@dataclass
class _Attempt:
    """A start can come to nothing: another program holds the lock, or the unit cannot start.

    After half a minute of that, the next try is left to the health pass.
    """

    next_at: float = 0
    pause: float = 1


def dispatch(layout: Layout) -> None:
    attempts: dict[tuple[str, str], _Attempt] = {}
    doorbell.answer(paths.TRIGGER_BELL)
    while waiting := _waiting(layout):
        attempts = {key: attempts.get(key) or _Attempt() for key, free in waiting.items() if free}
        hopeful = {key[0]: a for key, a in attempts.items() if a.pause <= _LAST_PAUSE}
        if all(waiting.values()) and not hopeful:
            return
        due = {name: a for name, a in hopeful.items() if a.next_at <= time.monotonic()}
        for name, attempt in due.items():
            unit = paths.instance_unit(name, paths.TRIGGER_INSTANCE)
            systemctl.attempt("start", "--no-block", unit)
            attempt.next_at = time.monotonic() + attempt.pause
            attempt.pause *= 2
        doorbell.answer(paths.TRIGGER_BELL, wait=_POLL)


def _waiting(layout: Layout) -> dict[tuple[str, str], bool]:
    """For each trigger, by its source and time, whether the source is free."""
    installed = set(settings.source_names(layout))  # a name from the database is not trusted
    with Database(layout, settings.read_host(layout).database) as db:
        busy = {run["source"] for run in runs.all_running(db) if not has_ended(run["process"])}
        return {
            (row["name"], row["trigger_at"]): row["name"] not in busy and not row["waiting_for"]
            for row in triggers.pending(db)
            if row["name"] in installed
        }
