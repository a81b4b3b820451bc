"""Comparing a run with its source's habit, while it runs and when it has ended."""

import math

from josh_units.errors import JoshUnitsError
from josh_units.host import clock
from josh_units.model.run import Outcome, Run
from josh_units.model.source import Source
from josh_units.rules.usual import LEAST_OVERRUN, Sample, with_verdict
from josh_units.runner.journal import WARNING, Journal
from josh_units.store import Store

_LOCK_TIMEOUT = 0.2  # nobody watches the job meanwhile
_LOOK_AGAIN_AFTER = 30


class Comparison:
    """Compares one run. Make it as the job starts. A short run reads nothing until its end."""

    def __init__(self, source: Source, run: Run, zone: str, store: Store, journal: Journal) -> None:
        self._source, self._run, self._zone = source, run, zone
        self._store, self._journal = store, journal
        self._is_wanted = run.is_regular and source.unusual != "ignore"
        self._began = clock.monotonic()
        self._look_after: float = LEAST_OVERRUN if self._is_wanted else math.inf

    @property
    def seconds(self) -> float:
        """How long the job has been running."""
        return clock.monotonic() - self._began

    def watch(self) -> float:
        """Tell, once, of a run that is far over its usual time. Returns the seconds to wait."""
        if (seconds := self.seconds) >= self._look_after:
            try:
                self._look_after = self._look(seconds)
            except JoshUnitsError:
                self._look_after = seconds + _LOOK_AGAIN_AFTER
            if self._run.host:  # a long job must not keep one of a server's few connections
                self._store.close()
        return self._look_after - seconds

    def judge(self, outcome: Outcome, records: int | None, seconds: float) -> Outcome:
        """Add what is unusual to a successful outcome. `records` are those of all its attempts.

        Raises JoshUnitsError if the habit cannot be read.
        """
        if not self._is_wanted or outcome.status != "success":
            return outcome
        sample = Sample(0, records, outcome.bytes_written, seconds, is_retry=self._run.attempt > 1)
        unusual = self._store.read_habit(self._run, self._zone).difference(sample)
        return with_verdict(outcome, unusual, fails=self._source.unusual == "fail")

    def _look(self, seconds: float) -> float:
        """Return the length of the run at which to look again."""
        with self._store.lock_timeout(_LOCK_TIMEOUT):
            habit = self._store.read_habit(self._run, self._zone)
            if unusual := habit.overrun(seconds):
                self._store.note_overrun(self._run, unusual)
                self._journal.log(f"Run {self._run.id} {unusual}", WARNING)
                return math.inf
        return habit.longest() + 1 if habit.longest() >= seconds else seconds * 1.2
