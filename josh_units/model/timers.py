"""`Timer` and `UnitRun`: what systemd says of any timer, and of the runs of its service."""

from typing import Literal, NamedTuple

from josh_units.model.run import RunStatus

# `skipped` is for an unmet condition, and `unknown` for a run whose end nothing tells.
UnitStatus = Literal[RunStatus, "skipped", "unknown"]


class UnitRun(NamedTuple):
    """One start of a service, or one that systemd refused. Moments are Unix times."""

    service: str
    invocation_id: str  # a start that was refused has none, so its entry in the journal names it
    started_at: float
    finished_at: float | None = None  # None while it runs
    status: UnitStatus = "running"
    exit_code: int | None = None  # negative for a signal
    error: str | None = None  # or the condition that was not met
    boot: str | None = None
    is_timed: bool = True  # False where its start or its end is not known, and the other stands in

    @property
    def duration(self) -> float | None:
        """Its length in seconds, if it has ended and both of its times are known."""
        if self.finished_at is None or not self.is_timed:
            return None
        return max(self.finished_at - self.started_at, 0)


class Timer(NamedTuple):
    """A timer, and the service that it activates, as their manager sees them now."""

    unit: str
    service: str = ""
    description: str = ""
    load_state: str = "loaded"  # or not-found, masked, bad-setting, error
    file_state: str = ""  # as `systemctl is-enabled` says
    is_wanted: bool = False  # by timers.target, as a static timer is that its package has enabled
    active_state: str = "inactive"
    sub_state: str = "dead"  # or waiting, running, elapsed, failed
    result: str = "success"
    unmet_at: float | None = None  # when a condition of the timer itself kept it from being armed
    armed_at: float | None = None
    next_at: float | None = None  # with its random delay; there is none while the service runs
    last_trigger_at: float | None = None
    accuracy: float = 0
    random_delay: float = 0
    triggers: frozenset[str] = frozenset()  # such as OnCalendar and OnBootSec
    service_load_state: str = "loaded"
    service_active_state: str = "inactive"
    remains_after_exit: bool = False  # the service has ended, and stays active
    last_run: UnitRun | None = None  # the present or last one of this boot
    refusal: UnitRun | None = None  # a later start, with an unmet condition or assertion, and no id

    @property
    def is_loaded(self) -> bool:
        """Whether systemd has found its file, and can use it."""
        return self.load_state == "loaded"

    @property
    def is_enabled(self) -> bool:
        """Whether it has been enabled, and so is meant to be armed."""
        return self.is_wanted or self.file_state in ("enabled", "enabled-runtime")

    @property
    def is_armed(self) -> bool:
        """Whether it is active. It may still have no next time."""
        return self.active_state == "active"
