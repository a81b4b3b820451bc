"""`Run` and `Outcome`, and the closed sets of words that describe them."""

from enum import StrEnum
from typing import Literal, NamedTuple, get_args

RunMode = Literal["incremental", "backfill"]
TriggeredBy = Literal["scheduler", "manual", "external"]
RunStatus = Literal["running", "success", "failed", "timeout", "interrupted"]

RUN_MODES: tuple[RunMode, ...] = get_args(RunMode)
TRIGGERED_BY: tuple[TriggeredBy, ...] = get_args(TriggeredBy)
RUN_STATUSES: tuple[RunStatus, ...] = get_args(RunStatus)

NO_TIMEOUT = 0
IN_SYSTEMD = "systemd"  # as the `process` of a watched timer's run, which has no runner
LEASE_LENGTH = 120  # of the run of a shared source, from its last renewal

Renewal = Literal["renewed", "told to stop", "refused"]


class Cause(StrEnum):
    """Why a source starts. The dispatcher names a unit's instance after it."""

    TICK = "tick"
    TRIGGER = "trigger"
    RETRY = "retry"
    AFTER = "after"
    WINDOW = "window"
    MANUAL = "manual"
    BOOT = "boot"
    DOWNSTREAM = "downstream"
    FILES = "files"

    @classmethod
    def of_instance(cls, instance: str | None) -> "Cause":
        """Return the cause for which that instance of a unit is started. The timer's has none."""
        if instance is None:
            return cls.TICK
        return cls(instance) if instance in list(cls) else cls.MANUAL


class Run(NamedTuple):
    """One attempt of a source's job. Times are UTC text, as they are stored."""

    id: int
    source: str
    mode: RunMode
    triggered_by: TriggeredBy
    started_at: str
    cause: Cause | None = None
    attempt: int = 1
    origin_at: str | None = None
    actor: str | None = None
    scheduled_for: str | None = None
    args: str | None = None  # as JSON
    window_start: str | None = None
    window_end: str | None = None
    timeout_seconds: int | None = None  # NO_TIMEOUT for none, and None for the source's own
    pool: str | None = None  # whose slot it took
    invocation_id: str | None = None
    instance: str | None = None
    process: str | None = None
    status: RunStatus = "running"
    finished_at: str | None = None
    exit_code: int | None = None
    error: str | None = None
    items_discovered: int | None = None
    items_failed: int | None = None
    records_loaded: int | None = None
    output: str | None = None
    warning: str | None = None
    cpu_seconds: float | None = None
    peak_memory_bytes: int | None = None
    found_dead: bool = False
    host: str | None = None  # in a cluster
    boot: str | None = None  # of that host, since `process` means nothing in another
    lease_until: str | None = None  # of a shared source's run, on the database's clock
    bytes_written: int | None = None
    unusual: str | None = None  # how it is far from the usual; `warning` ends with this too
    accepted: bool = False  # as the new usual
    local_date: str | None = None  # the date that its job is given
    rerun_of: int | None = None
    is_past: bool = False  # an incremental run for an earlier tick or date than the latest
    downstream: str | None = None  # the sources that are to follow it, with spaces between them
    range_of: str | None = None  # the source upstream for whose range it runs
    files_given: int | None = None  # by `watch`

    @property
    def is_regular(self) -> bool:
        """Whether its success brings the source up to date.

        That of a backfill does not, nor that of a run with arguments or for an earlier date.
        """
        return self.mode == "incremental" and not (self.args or self.is_past)

    @property
    def is_watched(self) -> bool:
        """Whether it is a watched timer's, which only the journal can end."""
        return self.process == IN_SYSTEMD

    @property
    def job_warning(self) -> str | None:
        """Its warning, less what the comparison with the usual has added."""
        return (self.warning or "").removesuffix(self.unusual or "").removesuffix("; ") or None


class Outcome(NamedTuple):
    """How a run ended."""

    status: RunStatus
    exit_code: int | None = None
    error: str | None = None
    items_discovered: int | None = None
    items_failed: int | None = None
    records_loaded: int | None = None
    output: str | None = None
    warning: str | None = None
    cpu_seconds: float | None = None
    peak_memory_bytes: int | None = None
    found_dead: bool = False  # closed by someone other than its runner
    was_stopped: bool = False  # by `stop` or Ctrl-C
    output_to_mail: str | None = None  # far more of it than `output`, for `mail_output`
    bytes_written: int | None = None
    unusual: str | None = None


VANISHED = Outcome(
    "interrupted",
    error="the runner ended without a word (killed, or the power failed)",
    found_dead=True,
)


class Failure(NamedTuple):
    """Why a class's reference failed, and when."""

    error: str
    at: float


class Progress(NamedTuple):
    """What a class has achieved, and is not yet on record."""

    state: str | None = None
    records_kept: int | None = None
    references: tuple[tuple[str, Failure | None], ...] = ()  # None for one to forget


class EarlierAttempts(NamedTuple):
    """What the earlier attempts of a series have loaded."""

    kept: int = 0  # the records that a class's saved progress keeps from being loaded again
    most: int = 0  # the largest count of any one of them
