"""What truly happened on the simulated host, and so what the product owes.

It knows the scenario, the model's locks and what each job was told. It imports nothing of the
product's. Times that end in `_at` are monotonic, and ticks are Unix times.
"""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.simulation.scenario import MINUTE, POOLS, Spec

NEVER = -math.inf


class Tick(NamedTuple):
    came_at: float
    spec: Spec
    was_paused: bool


@dataclass
class Job:
    run_id: int
    cause: str
    tick: int | None
    attempt: int
    began_at: float
    status: str = "running"
    was_given_up: bool = False  # its retry was held back


@dataclass
class Account:
    """One source's page of the ledger."""

    spec: Spec
    open_ticks: dict[int, Tick] = field(default_factory=dict)  # with neither a run nor a skip
    settled_ticks: set[int] = field(default_factory=set)
    owed: dict[str, float] = field(default_factory=dict)  # by cause: from when it may start
    # Starts that were asked for while one was owed. Each may become a run of its own.
    spare: Counter = field(default_factory=Counter)
    plans: set[int] = field(default_factory=set)
    held_back_since: float | None = None  # on the wall clock
    active_since: float = NEVER  # likewise: its install, or its last resume
    due: int | None = None  # the first tick since its work was last done
    job: Job | None = None  # until its runner has gone
    last_job: Job | None = None
    retry_yields_to_tick: bool = False  # by the schedule that it had when its last job failed
    has_succeeded: bool = False
    excused_since: float | None = None  # when it was first shown as queued, though stale
    lock_holder: object = None
    paused_until: float = NEVER  # on the wall clock
    # When each of these was last so.
    paused_at: float = NEVER
    locked_at: float = NEVER
    pool_full_at: float = NEVER
    blacked_out_at: float = NEVER
    upstream_busy_at: float = NEVER
    killed_at: float = NEVER
    locked_out_at: float = NEVER  # by another program
    reinstalled_at: float = NEVER

    @property
    def has_failed(self):
        return self.last_job is not None and self.last_job.status != "success"

    @property
    def may_retry(self):
        job = self.last_job
        is_series = self.has_failed and job.cause != "manual" and not job.was_given_up
        return is_series and job.attempt <= len(self.spec.retry)

    def owe(self, cause, at):
        self.spare[cause] += cause in self.owed
        self.owed.setdefault(cause, at)

    def pay(self, cause):
        if self.owed.pop(cause, None) is None and self.spare[cause]:
            self.spare[cause] -= 1


class Ledger:
    def __init__(self, machine, specs):
        self.machine = machine
        self.accounts = {
            name: Account(spec, active_since=machine.now()) for name, spec in specs.items()
        }
        self.latest_time = machine.now()  # which a clock that is set back has yet to reach again
        self.troubled_at = NEVER  # when the host was last down, locked or at the wrong time
        self.clock_stepped_at = NEVER
        self.is_troubled = self.is_unplugged = False
        self.counts = Counter()
        self.stored_status = None  # gives the status of a run's row

    def is_paused(self, account):
        return self.machine.now() < account.paused_until

    def jobs_in(self, pool):
        return sum(1 for one in self.accounts.values() if one.job and one.spec.pool == pool)

    def catch_up(self):
        """Enter the ticks that have come, and what stands in each source's way."""
        now, at = self.machine.now(), self.machine.monotonic
        first_minute = (int(self.latest_time) // MINUTE + 1) * MINUTE
        for minute in range(first_minute, int(now) + 1, MINUTE):
            self._enter_ticks(minute, at - (now - minute) if not self.is_troubled else at)
        if now < self.latest_time - 0.01:
            self.clock_stepped_at = self.troubled_at = at
        if self.is_troubled:
            self.troubled_at = at
        self.latest_time = max(self.latest_time, now)
        full = {pool for pool, slots in POOLS.items() if self.jobs_in(pool) >= slots}
        for account in self.accounts.values():
            for plan in [plan for plan in account.plans if plan <= now]:
                account.plans.remove(plan)
                account.owe("trigger", at)
            account.active_since = max(account.active_since, min(now, account.paused_until))
            if now < account.paused_until:
                account.paused_at = at
            if account.lock_holder:
                account.locked_at = at
            if account.spec.pool in full:
                account.pool_full_at = at
            if account.spec.blackout and account.spec.is_blacked_out(now):
                account.blacked_out_at = at
            if account.spec.after and self._is_held_by(account.spec.after):
                account.upstream_busy_at = at

    def take_lock(self, name, holder):
        account = self.accounts[name]
        account.lock_holder = account.lock_holder or holder
        if account.lock_holder is not holder:
            account.locked_at = self.machine.monotonic
        return account.lock_holder is holder

    def note_exit(self, name, process):
        account = self.accounts[name]
        if process.is_killed:
            account.killed_at = self.machine.monotonic
        self.release_lock(name, process)

    def release_lock(self, name, process):
        account = self.accounts[name]
        if account.lock_holder is not process:
            return
        account.lock_holder = None
        if job := account.job:
            account.job = None
            # A runner that is killed as its job ends may or may not have written the outcome.
            if process.is_killed and self.stored_status(job.run_id) in ("running", "interrupted"):
                job.status = "interrupted"
            self.end(account, job)

    def begin(self, account, job):
        self.counts["runs"] += 1
        self.counts[f"runs by {job.cause}"] += 1
        if job.cause == "tick":
            self.settle(account, job.tick)
        account.pay(job.cause)
        account.owed.pop("retry", None)
        account.due = account.excused_since = account.held_back_since = None

    def skip(self, account, cause, reason):
        """A start has been skipped. Its ticks, if it has any, are settled apart."""
        account.pay(cause)
        if cause == "retry":
            account.last_job.was_given_up = True
        if reason == "condition" and cause != "manual":
            # No limit counts from before that, even if the clock has been set back since.
            since = max(self.machine.now(), account.active_since)
            account.held_back_since = account.held_back_since or since
        if reason == "condition" and cause == "tick":
            account.due = None
            account.owed.pop("retry", None)  # none is made that this tick would have come before

    def note_boot(self):
        for account in self.accounts.values():
            if account.spec.at_boot:
                account.owe("boot", self.machine.monotonic)

    def end(self, account, job):
        at = self.machine.monotonic
        account.last_job, account.due = job, None
        if job.status == "success":
            account.has_succeeded = True
            for other in self.accounts.values():
                if account.spec.name in other.spec.after:
                    other.owed.setdefault("after", at)
        elif account.may_retry and not self.is_paused(account):
            spec, now = account.spec, self.machine.now()
            pause = spec.retry[job.attempt - 1]
            account.owed["retry"] = at + pause
            account.retry_yields_to_tick = bool(spec.period) and spec.tick_after(now) <= now + pause

    def settle(self, account, tick):
        del account.open_ticks[tick]
        account.settled_ticks.add(tick)

    def pause(self, account, until):
        account.paused_until = max(account.paused_until, until)
        account.owed.pop("retry", None)
        account.due = account.held_back_since = None

    def reinstall(self, spec):
        account = self.accounts[spec.name]
        if spec.period != account.spec.period:
            account.due = None
            if account.retry_yields_to_tick:  # so the failure has been told as final
                account.owed.pop("retry", None)
        if spec != account.spec:
            account.spec, account.reinstalled_at = spec, self.machine.monotonic

    def _enter_ticks(self, minute, at):
        for account in self.accounts.values():
            spec = account.spec
            is_blacked_out = spec.is_blacked_out(minute)
            # A blackout excuses a start that was still in time, and clears none that was late.
            if is_blacked_out and account.due and minute - account.due < 2 * spec.max_overrun:
                account.due = None
            if spec.has_tick(minute):
                is_paused = minute < account.paused_until
                account.open_ticks[minute] = Tick(at, spec, is_paused)
                self.counts["ticks"] += 1
                if not (account.due or is_paused or is_blacked_out):
                    account.due = minute

    def _is_held_by(self, names):
        """Whether a source upstream is failed, has yet to succeed, or has work that takes long."""
        at = self.machine.monotonic
        for one in map(self.accounts.get, names):
            is_slow = one.job and at - one.job.began_at > MINUTE
            oldest_tick = next(iter(one.open_ticks.values()), None)
            is_behind = one.owed or (oldest_tick and at - oldest_tick.came_at > MINUTE)
            if one.has_failed or not one.has_succeeded or is_slow or is_behind:
                return True
            if self._is_held_by(one.spec.after):
                return True
        return False
