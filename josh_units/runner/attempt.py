"""One attempt of a job, from its ticket to its closed row."""

import math
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from josh_units.errors import BadInput, DatabaseUnreachable, JoshUnitsError, NotAMember, RunClosed
from josh_units.guest.masking import Mask
from josh_units.host import clock
from josh_units.host.manager import Service
from josh_units.host.scope import Scope
from josh_units.model.run import Cause, Outcome, Progress, Run
from josh_units.model.source import Installed, Source
from josh_units.model.start import Ticket
from josh_units.rules.admission import latest_fire
from josh_units.runner import job
from josh_units.runner.checkpoints import Checkpoints
from josh_units.runner.comparison import Comparison
from josh_units.runner.job import JobInputs, read_inputs
from josh_units.runner.job_files import JobFiles, records_of_series
from josh_units.runner.journal import ERROR, NOTICE, WARNING, Journal
from josh_units.runner.lease import Lease
from josh_units.runner.outcome import judge, summary
from josh_units.runner.rights import CannotStart
from josh_units.runner.signals import Signals
from josh_units.runner.supervise import Supervisor
from josh_units.runner.tree import Usage
from josh_units.runner.variables import mask_of, read_variables
from josh_units.store import FinishResult, Store
from josh_units.text.times import to_utc_text

_READ_TIMEOUT = 60  # well within a lease
_WRITE_TIMEOUT = 10  # short enough to renew the lease between two tries
_MID_RUN_TIMEOUT = 0.2  # for the write lock, since nobody watches the job meanwhile

_Result = TypeVar("_Result")
RunJob = Callable[["Attempt"], tuple[Outcome, Progress]]


class Attempt:
    """A run that has been admitted, with all that its runner needs to see it through."""

    def __init__(
        self,
        scope: Scope,
        installed: Installed,
        ticket: Ticket,
        store: Store,
        journal: Journal,
        signals: Signals,
    ) -> None:
        self.scope, self.installed, self.source = scope, installed, installed.source
        self.ticket, self.run = ticket, ticket.run
        self.store, self.journal, self.signals = store, journal, signals
        store.allow_newer_schema()  # another host's upgrade must not end a run that has begun
        self.time_limit = ticket.request.time_limit(self.source)
        self.deadline = clock.monotonic() + (self.time_limit or math.inf)
        self.lease = Lease(self.run, ticket.asked_at, store, journal, signals)
        self.mask = Mask({})  # until the job's variables have been read
        self._next_tick, self._has_given_up = math.inf, False

    def execute(self, run_job: RunJob) -> bool:
        """Run the job and record its outcome. Returns whether it succeeded.

        Any exception is the run's failure, since a row left open would pass for a killed runner's.
        """
        began = clock.monotonic()
        try:
            return self._conclude(*self._begin(run_job), began)
        except Exception as error:
            if self._has_given_up:
                raise
            from josh_units.runner import crash  # here, since most fires have none

            outcome = Outcome("failed", error=crash.report(error, self.journal, self.mask.clean))
            return self._conclude(outcome, Progress(), began)

    def _begin(self, run_job: RunJob) -> tuple[Outcome, Progress]:
        run, tick = self.run, self.ticket.request.tick
        if run.instance is None and tick and self.source.schedule:
            self._next_tick = self.source.schedule.next_after(tick)
        if self.ticket.warning:
            self.journal.log(f"Running as asked, though there is {self.ticket.warning}", WARNING)
        self.journal.log(f"Run {run.id} started ({_describe_start(run)})")
        self.journal.status(f"Run {run.id}: running ({_describe_start(run)})")
        if failure := self.ticket.failure:
            return Outcome("failed", error=failure), Progress()
        return run_job(self)

    def _conclude(self, outcome: Outcome, progress: Progress, began: float) -> bool:
        run = self.run
        self.lease.keep_after_job()
        if self.lease.loss and outcome.status != "success":
            outcome = outcome._replace(
                status="interrupted", error=self.lease.loss, was_stopped=False
            )
        succeeded = outcome.status == "success"
        level = NOTICE if succeeded else ERROR
        self.journal.log(summary(run.id, outcome, clock.monotonic() - began), level)
        if retry_at := self._finish(outcome, progress).retry_at:
            self.journal.log(f"Attempt {run.attempt + 1} follows at {to_utc_text(retry_at)}")
        return succeeded

    def read(self, query: Callable[[Store], _Result]) -> _Result:
        """Ask the store before the job starts, and wait if its server is restarting."""
        while True:
            try:
                return query(self.store)
            except DatabaseUnreachable:
                is_too_late = clock.since_boot() > self.ticket.asked_at + _READ_TIMEOUT
                if is_too_late or not self.signals.sleep(1):
                    raise

    def compare(self, comparison: Comparison, outcome: Outcome, records: int | None) -> Outcome:
        """Add what is unusual to the outcome, which stays as it is if the habit cannot be read.

        Where that may fail the run, it waits for a server that is away, as the outcome would.
        """
        seconds = comparison.seconds
        while True:
            try:
                with self.store.lock_timeout(_WRITE_TIMEOUT):
                    return comparison.judge(outcome, records, seconds)
            except JoshUnitsError as error:
                waits = self.source.unusual == "fail" and isinstance(error, DatabaseUnreachable)
                if not (waits and self.signals.sleep(1)):
                    self.journal.log(f"Not compared with the usual: {error.message}", WARNING)
                    return outcome
            self.lease.keep_after_job()

    def skip_passing_ticks(self) -> float:
        """Record the ticks that this run is in the way of. Returns the seconds until the next.

        systemd keeps their fire until the timer's service ends, and by then a kill or a power cut
        may have hidden why they did not run.
        """
        now, schedule = clock.now(), self.source.schedule
        if schedule and now >= latest_fire(self.source, self._next_tick):
            passed = now - latest_fire(self.source, 0)
            # Otherwise the fire that systemd has kept records them.
            with suppress(JoshUnitsError), self.store.lock_timeout(_MID_RUN_TIMEOUT):
                self.journal.log_skipped(self.store.skip_passing_ticks(self.source.name, passed))
            self._next_tick = schedule.next_after(passed)
        return latest_fire(self.source, self._next_tick) - now

    def _finish(self, outcome: Outcome, progress: Progress) -> FinishResult:
        """Write the outcome, however long the database stays locked or the disk full."""
        ended_at, is_logged, in_journal = clock.now(), False, self.journal.is_journald
        self.signals.stop_at = None  # a `stop` that ended the job is no reason to lose its outcome
        while True:
            try:
                with self.store.lock_timeout(_WRITE_TIMEOUT):
                    return self.store.finish(
                        self.run, outcome, progress, ended_at, is_output_in_journal=in_journal
                    )
            except (RunClosed, NotAMember) as error:
                self.journal.log(f"The outcome is refused: {error}", ERROR)
                return FinishResult()
            except JoshUnitsError as error:
                if self.signals.stop_at:
                    self._has_given_up = True
                    raise
                if not is_logged:
                    self.journal.log(f"Keeping the outcome until it can be written: {error}", ERROR)
                    self.journal.status(
                        f"Run {self.run.id}: waiting for the database", at_once=True
                    )
                    self.scope.manager.wake(Service.HEALTH_PASS)
                is_logged = True
                clock.sleep(1)
                self.lease.keep_after_job()


def run_job(attempt: Attempt) -> tuple[Outcome, Progress]:
    """Start the source's command or class, watch it to its end, and judge that."""
    scope, source, run = attempt.scope, attempt.source, attempt.run
    request = attempt.ticket.request
    try:
        variables = read_variables(scope, source)
        if request.args:
            from josh_units.model.arguments import reveal  # here, since most fires have none

            request = request._replace(args=reveal(request.args, variables))
    except BadInput as error:
        return Outcome("failed", error=str(error)), Progress()
    mask = attempt.mask = mask_of(attempt.installed, variables)
    usage = Usage()
    inputs = attempt.read(lambda store: read_inputs(store, source, run, request, variables))
    inputs = inputs._replace(files=attempt.ticket.files)
    checkpoints = Checkpoints(run, attempt.store, attempt.journal, mask, inputs.failed_references)
    comparison = Comparison(source, run, scope.zone_of(source), attempt.store, attempt.journal)
    with JobFiles(scope, source, run) as files:
        try:
            attempt.lease.keep()
            if attempt.lease.loss:  # while all the above took its time
                return Outcome("interrupted"), Progress()
            started = job.start(scope, source, inputs, files)
        except CannotStart as error:
            return Outcome("failed", error=mask.clean(str(error))), Progress()

        def while_running() -> float:
            if attempt.lease.has_run_out:  # as after a suspend, with no time left to obey TERM
                started.tree.send(signal.SIGKILL)
            seconds = attempt.lease.keep()
            return seconds and min(
                seconds,
                attempt.skip_passing_ticks(),
                usage.sample(started.tree),
                comparison.watch(),
            )

        try:
            ending = Supervisor(
                started, source, run, attempt.journal, attempt.signals, checkpoints, mask
            ).watch(attempt.deadline, while_running)
        except Exception:
            started.tree.kill(started.pid)  # or the job would outlive its run and its lock
            raise
        attempt.lease.keep_after_job()
    if run.args:  # it may do only a part of the work
        source = source._replace(min_records=None)
    outcome = judge(ending, source, run.mode, attempt.time_limit, inputs.earlier, mask.clean)
    warnings = (outcome.warning, _untried_references_warning(source, inputs))
    outcome = outcome._replace(
        warning="; ".join(filter(None, warnings)) or None,
        cpu_seconds=usage.cpu_seconds,
        peak_memory_bytes=usage.peak_memory_bytes,
        bytes_written=usage.bytes_written,
        was_stopped=attempt.signals.stop_at is not None,
    )
    held_on_failure = checkpoints.held
    if outcome.status == "success" and (state := ending.report.get("state")):
        checkpoints.take(b"state " + str(state).encode(errors="replace"))
    if outcome.status == "success" and checkpoints.refusal:
        outcome = outcome._replace(status="failed", error=checkpoints.refusal)
    records = records_of_series(source, outcome.records_loaded, inputs.earlier)
    outcome = attempt.compare(comparison, outcome, records)
    return outcome, checkpoints.held if outcome.status == "success" else held_on_failure


def _untried_references_warning(source: Source, inputs: JobInputs) -> str | None:
    if not (names := sorted(inputs.failed_references.changed_variables)):
        return None
    return (
        f"failed references that hold an earlier value of {', '.join(names)} are not tried; "
        f"restore that value, or see `josh-units state {source.name}`"
    )


def _describe_start(run: Run) -> str:
    """Say why the run has started, for the journal."""
    cause = f"by {run.actor}" if run.actor else "after new data upstream"
    if run.cause == Cause.BOOT:
        cause = "at boot"
    if run.cause == Cause.FILES or (run.files_given and not run.actor):
        cause = f"for {run.files_given} file{'' if run.files_given == 1 else 's'}"
    if run.scheduled_for:
        cause = f"for {run.scheduled_for}"
    if run.rerun_of:
        cause += f", a rerun of {run.rerun_of}"
    if run.cause == Cause.DOWNSTREAM:
        cause += f", downstream for {run.local_date}"
    attempt = f", attempt {run.attempt}" if run.attempt > 1 else ""
    return f"{run.mode}, {run.triggered_by}, {cause}{attempt}"
