"""Root's side of a trigger: start `josh-NAME@trigger` once the source is free, and then exit."""

from collections.abc import Callable
from dataclasses import dataclass

from josh_units.store import runs, settings, triggers
from josh_units.store.connection import open_database
from josh_units.system import clock, doorbell, systemctl
from josh_units.system import layout as paths
from josh_units.system.layout import Layout
from josh_units.system.processes import has_ended

_POLL = 0.5
_PATIENCE = 30


@dataclass
class _Attempt:
    """A start can come to nothing: another program holds the lock, or the unit cannot start.

    After half a minute of that, the next try waits for a ring. Each health pass gives one.
    """

    next_at: float = 0
    pause: float = 1
    is_given_up: bool = False

    def go_on(self, name: str, say: Callable[[str], None]) -> None:
        if self.is_given_up or clock.monotonic() < self.next_at:
            return
        if self.pause > _PATIENCE:
            self.is_given_up = True
            say(f"{name} has not started; each health pass tries again. See: josh-units why {name}")
            return
        systemctl.attempt("start", "--no-block", paths.instance_unit(name, paths.TRIGGER_INSTANCE))
        self.next_at = clock.monotonic() + self.pause
        self.pause *= 2


def dispatch(layout: Layout, say: Callable[[str], None]) -> None:
    attempts: dict[tuple[str, str], _Attempt] = {}
    doorbell.answer(paths.TRIGGER_BELL)
    while waiting := _waiting(layout):
        attempts = {key: attempts.get(key) or _Attempt() for key, free in waiting.items() if free}
        for (name, _), attempt in attempts.items():
            attempt.go_on(name, say)
        if all(waiting.values()) and all(attempt.is_given_up for attempt in attempts.values()):
            return
        if doorbell.answer(paths.TRIGGER_BELL, wait=_POLL):
            attempts = {key: one for key, one in attempts.items() if not one.is_given_up}


def _waiting(layout: Layout) -> dict[tuple[str, str], bool]:
    """For each trigger, by its source and time, whether the source is free."""
    installed = set(settings.source_names(layout))  # a name from the database is not trusted
    with open_database(layout, settings.read_host(layout).database) as db:
        busy = {run["source"] for run in runs.all_running(db) if not has_ended(run["process"])}
        return {
            (row["name"], row["trigger_at"]): row["name"] not in busy and not row["waiting_for"]
            for row in triggers.pending(db)
            if row["name"] in installed
        }
