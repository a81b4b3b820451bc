"""`Request`: one wish to start a source, whoever has it."""

import json
from typing import NamedTuple

from josh_units.schedule.windows import Window
from josh_units.source import Source
from josh_units.store.kinds import QUEUED_CAUSES, Cause, QueuedCause, RunMode, TriggeredBy
from josh_units.store.queue import Entry
from josh_units.system.layout import BOOT_INSTANCE, is_instance_of_command

NO_TIMEOUT = 0

# All that the file of a start by hand may say.
_BY_HAND_FIELDS = ("mode", "triggered_by", "actor", "args", "timeout", "wait")


class Request(NamedTuple):
    mode: RunMode = "incremental"
    triggered_by: TriggeredBy = "manual"
    actor: str | None = None
    args: tuple[str, ...] = ()
    timeout: int | None = None  # None for the source's own
    wait: bool = False  # for a held lock, in place of giving up
    cause: Cause = "manual"
    tick: int | None = None
    attempt: int = 1
    origin_at: float | None = None  # when the work began that has led to it
    window: Window | None = None
    entry: Entry | None = None  # its place in the queue, if it has one

    def time_limit(self, source: Source) -> int | None:
        """The seconds after which the run is ended, or None for never."""
        if self.timeout == NO_TIMEOUT:
            return None
        if self.timeout is not None:
            return self.timeout
        return source.timeout if self.mode == "incremental" else None

    def to_json(self) -> str:
        return json.dumps({field: getattr(self, field) for field in _BY_HAND_FIELDS})


def by_hand(instance: str, text: str) -> Request | None:
    """The request that `to_json` wrote. A bare `systemctl start` has an empty one.

    An instance of `run` or `backfill` that has lost its request gets None: it must not guess.
    """
    values = json.loads(text)
    if not values and is_instance_of_command(instance):
        return None
    return Request(**{"actor": "systemctl", **values})


def of_tick(tick: int) -> Request:
    return Request(triggered_by="scheduler", cause="tick", tick=tick)


def of_entry(entry: Entry) -> Request:
    """The request that a row of the queue stands for. No row can make it count as by hand."""
    is_external = entry.cause == "trigger" or entry.triggered_by == "external"
    return Request(
        mode="backfill" if entry.cause == "window" else "incremental",
        triggered_by="external" if is_external else "scheduler",
        actor=entry.actor,
        cause=entry.cause,
        tick=entry.tick,
        attempt=entry.attempt,
        origin_at=entry.origin_at or entry.queued_at,
        entry=entry,
    )


def is_fire_of_tick(instance: str | None) -> bool:
    """Whether the unit is the timer's own service, or the boot pass's instance."""
    return instance in (None, BOOT_INSTANCE)


def queued_cause(instance: str | None) -> QueuedCause | None:
    """The cause that the dispatcher names an instance after, if this is such an instance."""
    return next((cause for cause in QUEUED_CAUSES if cause == instance), None)


def is_by_hand(instance: str | None) -> bool:
    return not is_fire_of_tick(instance) and queued_cause(instance) is None
