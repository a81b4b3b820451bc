"""The values that a start flows through: `Fire`, `Request`, and `Ticket`, `Queued` or `Skipped`."""

import json
import os
import re
from typing import Literal, NamedTuple, get_args

from josh_units.model.run import NO_TIMEOUT, Cause, Run, RunMode, TriggeredBy
from josh_units.model.source import Source
from josh_units.schedule.windows import Window
from josh_units.text.times import stored_time

SkipReason = Literal[
    "lock_held", "missed", "paused", "blocked", "blackout", "condition", "no_new_data"
]
SKIP_REASONS: tuple[SkipReason, ...] = get_args(SkipReason)

# What a start in the queue is waiting for.
Hold = Literal[
    "pause",
    "startup_delay",
    "retry",
    "blackout",
    "blocked",
    "upstream",
    "lock",
    "dependency",
    "stale",
    "pool",
    "fault",
]

HELD_BACK = "its only_if said no"
UNMET_CONDITION = "a condition of its service was not met"  # of a watched timer
_ON_STDERR = "it wrote to stderr: "  # in a skip's detail, before the last line of an only_if

# All that the file of a start by hand may say.
_BY_HAND_FIELDS = (
    *("mode", "triggered_by", "actor", "args", "timeout", "wait"),
    *("tick", "window", "local_date", "rerun_of", "downstream"),
)


def checked_date(stored: str | None) -> str | None:
    """Return a row's date, which reaches a job, unless it is anything else."""
    return stored if re.fullmatch("[0-9]{4}-[0-9]{2}-[0-9]{2}", stored or "") else None


def new_instance_of_command(mode: RunMode) -> str:
    """Make up a name for the instance that one call of `run` or `backfill` starts."""
    return f"{'backfill' if mode == 'backfill' else 'run'}-{os.urandom(4).hex()}"


def is_instance_of_command(instance: str | None) -> bool:
    """Whether `run` or `backfill` has made up that instance's name."""
    return bool(re.fullmatch("(run|backfill)-[0-9a-f]{8}", instance or ""))


class QueueEntry(NamedTuple):
    """A start in the queue. It says what was asked and when, and never what runs."""

    source: str
    cause: Cause
    queued_at: float
    id: int = 0
    actor: str | None = None
    triggered_by: TriggeredBy | None = None  # a retry's is that of its first attempt
    attempt: int = 1
    retry_of: int | None = None  # the run that failed, at `queued_at`
    scheduled_for: float | None = None
    woke_at: float | None = None  # when the host came back, for a tick that it had missed
    origin_at: float | None = None  # when the work began that has led to it
    instance: str | None = None  # of a start by hand, whose caller follows it by that name
    timeout_seconds: int | None = None  # of a start by hand
    held_by: Hold | None = None  # what it was last found to be waiting for
    held_detail: str | None = None
    held_at: float | None = None
    host: str | None = None  # of a start by hand in a cluster
    is_needed: bool = False  # of a chained run, which is then not skipped for want of new data
    # These are taken over from the run that has led to it, and mean what they do in `Run`.
    local_date: str | None = None
    downstream: str | None = None
    range_of: str | None = None
    mode: RunMode | None = None
    window_start: float | None = None
    window_end: float | None = None

    @classmethod
    def following(cls, run: Run, cause: Cause, now: float) -> "QueueEntry":
        """Build a start of the run's source that goes on with its work, for the same date."""
        entry = cls(
            run.source,
            cause,
            now,
            origin_at=stored_time(run.origin_at),
            local_date=run.local_date,
            downstream=run.downstream,
        )
        if cause != Cause.DOWNSTREAM:
            return entry
        return entry._replace(
            actor=run.actor,
            triggered_by="manual",
            range_of=run.range_of,
            mode=run.mode,
            window_start=stored_time(run.window_start) or None,
            window_end=stored_time(run.window_end) or None,
        )

    @property
    def is_regular(self) -> bool:
        """Whether it is to bring its source up to date, and not to load something of the past."""
        return self.cause not in (Cause.WINDOW, Cause.DOWNSTREAM)

    @property
    def tick(self) -> int | None:
        """The tick that it is for, if any."""
        return int(self.scheduled_for) if self.scheduled_for else None

    @property
    def unit_instance(self) -> str:
        """The instance that starts it. A row can name no other unit than its source's."""
        if self.cause == Cause.MANUAL and is_instance_of_command(self.instance):
            return str(self.instance)
        return self.cause


class Planned(NamedTuple):
    """A run that is asked for at a set time."""

    at: float
    source: str
    actor: str | None


class Request(NamedTuple):
    """One wish to start a source, whoever has it."""

    mode: RunMode = "incremental"
    triggered_by: TriggeredBy = "manual"
    actor: str | None = None
    args: tuple[str, ...] = ()
    timeout: int | None = None  # None for the source's own
    wait: bool = False  # for a held lock, in place of giving up
    cause: Cause = Cause.MANUAL
    tick: int | None = None
    attempt: int = 1
    origin_at: float | None = None
    window: Window | None = None
    woke_at: float | None = None
    entry: QueueEntry | None = None  # its place in the queue, if it has one
    local_date: str | None = None  # None for that of its window, its tick or its start
    rerun_of: int | None = None
    downstream: tuple[str, ...] = ()  # the sources that are to follow it, in order

    @property
    def fits_the_queue(self) -> bool:
        """Whether a row can hold it. Operators can write rows, so none may hold arguments."""
        return not (self.args or self.rerun_of) or self.entry is not None

    @classmethod
    def of_entry(cls, entry: QueueEntry) -> "Request":
        """Build the request that a queued start stands for."""
        is_external = entry.cause in (Cause.TRIGGER, Cause.FILES)
        usual: TriggeredBy = "external" if is_external else "scheduler"
        start, end = int(entry.window_start or 0), int(entry.window_end or 0)
        return cls(
            mode="backfill" if entry.cause == Cause.WINDOW else entry.mode or "incremental",
            window=(start, end) if start else None,
            local_date=checked_date(entry.local_date),
            downstream=tuple((entry.downstream or "").split()),
            triggered_by=entry.triggered_by or usual,
            actor=entry.actor,
            timeout=entry.timeout_seconds,
            cause=entry.cause,
            tick=entry.tick,
            attempt=entry.attempt,
            origin_at=entry.origin_at or entry.queued_at,
            woke_at=entry.woke_at,
            entry=entry,
        )

    @classmethod
    def from_json(cls, text: str, instance: str) -> "Request | None":
        """Read what `to_json` wrote. A bare `systemctl start` has an empty one.

        An instance of `run` or `backfill` that has lost its request gets None: it must not guess.
        """
        values = json.loads(text)
        if not values and is_instance_of_command(instance):
            return None
        return cls(**{"actor": "systemctl", **values})

    def to_json(self) -> str:
        """Write a start by hand as the text that its runner reads."""
        return json.dumps({field: getattr(self, field) for field in _BY_HAND_FIELDS})

    def time_limit(self, source: Source) -> int | None:
        """Return the seconds after which the run is ended, or None for never."""
        if self.timeout == NO_TIMEOUT:
            return None
        if self.timeout is not None:
            return self.timeout
        return source.timeout if self.mode == "incremental" else None


class Fire(NamedTuple):
    """One start of a source's unit."""

    cause: Cause
    at: float  # when its process began
    instance: str | None = None
    request: Request | None = None  # of a start by hand
    process: str | None = None  # None if the unit failed before there was a runner
    invocation_id: str | None = None

    @property
    def is_from_timer(self) -> bool:
        """Whether it is the timer's own unit, and not the instance of a queued tick."""
        return self.instance is None


class Skip(NamedTuple):
    """A stretch of ticks that did not run, all for one reason.

    A start that was no tick has 0 `ticks`, and its `detail` says what it was.
    """

    first: int
    last: int
    ticks: int
    reason: SkipReason
    detail: str | None = None

    @property
    def in_words(self) -> str:
        """Its reason and detail as a phrase."""
        if self.reason == "lock_held" and self.detail:
            return f"the source was {self.detail}"
        if self.detail and (self.reason == "missed" or self.detail.startswith(UNMET_CONDITION)):
            return self.detail
        cause = _SKIP_CAUSES[self.reason]
        return f"{cause}: {self.detail}" if self.detail else cause

    @property
    def warning(self) -> str | None:
        """The warning for a condition that said no but wrote to stderr, as a crash does."""
        line = self.reason == "condition" and (self.detail or "").partition(_ON_STDERR)[2]
        return f"its only_if may have crashed, since {_ON_STDERR}{line}" if line else None


_SKIP_CAUSES: dict[SkipReason, str] = {
    "lock_held": "another run held the lock (LockHeld)",
    "missed": "nothing woke the runner within the grace",
    "paused": "the source was paused",
    "blocked": "blocked by a dependency",
    "blackout": "it fell in a blackout",
    "condition": HELD_BACK,
    "no_new_data": "there was no new data upstream",
}


class Reply(NamedTuple):
    """What a source's `only_if` has said. One that is broken has an error."""

    is_yes: bool = False
    error: str | None = None
    last_line: str = ""  # of its stderr, or else of its stdout
    has_used_stderr: bool = False

    @property
    def detail(self) -> str | None:
        """What is kept of it with a skip."""
        opening = _ON_STDERR if self.has_used_stderr else "it wrote: "
        return opening + self.last_line if self.last_line else None


class Ticket(NamedTuple):
    """The decision that a start may run. Its row is open."""

    run: Run
    request: Request
    skips: tuple[Skip, ...] = ()  # of earlier ticks
    warning: str | None = None
    failure: str | None = None  # of its only_if, with which the run fails before its job begins
    asked_at: float = 0  # as `clock.since_boot` counts; its lease runs from no earlier time
    files: tuple[str, ...] = ()  # that its job is given


class Queued(NamedTuple):
    """The decision that a start waits in the queue."""

    hold: Hold
    detail: str | None = None
    skips: tuple[Skip, ...] = ()


class Skipped(NamedTuple):
    """The decision that nothing runs, and nothing waits."""

    skips: tuple[Skip, ...] = ()
    holder: str | None = None  # who has the lock, as a sentence, if that is why
    obstacle: str | None = None  # why this host of a cluster may not start the source

    @property
    def is_held_back(self) -> bool:
        """Whether the source's `only_if` has said no."""
        return any(skip.reason == "condition" for skip in self.skips)
