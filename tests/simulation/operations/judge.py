"""What the operator has asked for and the jobs have done, and the promises held against that."""

import math
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field

from josh_units.text.times import from_utc_text
from tests.simulation.promises import HEALTHY, Broken, Promise
from tests.simulation.scenario import MINUTE, STARTUP_DELAY, Spec

_SLACK = 2 * MINUTE


@dataclass
class Job:
    run_id: int
    is_window: bool
    began_at: float
    may_be_retried: bool
    status: str = "running"


@dataclass
class Past:
    """What the record and the outbox should know of a source. A restore takes both back."""

    jobs: dict[int, Job] = field(default_factory=dict)
    last: Job | None = None  # of those that are no window
    succeeded_at: float = -math.inf
    is_told_broken: bool = False
    is_told_failed: bool = False  # with no success since
    told_failures: set[int] = field(default_factory=set)

    def forget_alerts(self):
        self.is_told_broken, self.is_told_failed, self.told_failures = False, False, set()


@dataclass
class Account:
    spec: Spec
    is_installed: bool = True
    job: Job | None = None
    past: Past = field(default_factory=Past)
    ticks_run: set[int] = field(default_factory=set)
    open_ticks: set[int] = field(default_factory=set)  # with neither a run nor a skip
    windows: set[str] = field(default_factory=set)  # of its range, that have yet to succeed
    has_told_of_holes: bool = False
    is_stopped: bool = False  # and has begun no new series since
    is_paused: bool = False
    edited_at: float = -math.inf
    excused_at: float = -math.inf  # when it was last paused, blacked out, edited or busy


class Judge:
    def __init__(self, specs, now):
        self.accounts = {spec.name: Account(spec) for spec in specs}
        self.counts, self._now, self._minute = Counter(), now, int(now()) // MINUTE * MINUTE
        self.troubled_at = -math.inf

    def catch_up(self):
        while self._minute + MINUTE <= self._now():
            self._minute += MINUTE
            for account in self.accounts.values():
                if account.is_installed and account.spec.has_tick(self._minute):
                    account.open_ticks.add(self._minute)
                    self.counts["ticks"] += 1
        for account in self.accounts.values():
            if account.is_paused or account.spec.is_blacked_out(self._now()):
                account.excused_at = self._now()

    def begin(self, run):
        account, now = self.accounts[run.source], self._now()
        job = Job(run.id, bool(run.window_start), now, run.attempt <= len(account.spec.retry))
        if run.cause == "tick":
            if (tick := from_utc_text(run.scheduled_for)) in account.ticks_run:
                raise Broken(Promise.AT_MOST_ONCE, account, f"ran the tick {tick} twice")
            account.ticks_run.add(tick)
        if run.window_start and run.window_start not in account.windows:
            raise Broken(Promise.AT_MOST_ONCE, account, f"began {job}, of no range or done")
        if account.is_stopped and run.attempt > 1:
            raise Broken(Promise.EXACT, account, f"began {job}, a retry, after a stop")
        if not job.is_window:
            self._check_dependencies(account, job, run.cause)
        account.job = account.past.jobs[run.id] = job
        account.is_stopped = False
        self.counts.update(["runs", f"runs by {run.cause}"])

    def end(self, run, status):
        account, now = self.accounts[run.source], self._now()
        job, account.job, account.excused_at = account.job, None, now
        job.status = status
        if not job.is_window:
            account.past.last = job
        if status == "success" and job.is_window:
            account.windows.discard(run.window_start)
        elif status == "success":
            account.past.succeeded_at, account.past.is_told_failed = now, False

    def settle(self, name, first, last):
        """The record has a run or a skip for these ticks."""
        self.accounts[name].open_ticks.difference_update(range(first, last + 1, MINUTE))

    def pasts(self):
        return {name: deepcopy(account.past) for name, account in self.accounts.items()}

    def check_alert(self, event, queue):
        """It must be true, and be news."""
        account, past = self.accounts[event.source], self.accounts[event.source].past
        self.counts[f"alerts of {event.state if event.kind == 'change' else event.kind}"] += 1
        if event.kind == "range":
            if account.has_told_of_holes:
                raise Broken(Promise.TELLS, account, "has told of its holes twice")
            account.has_told_of_holes = True
        if event.kind != "change":
            return
        is_old_failure = event.state == "failed" and event.run_id in past.told_failures
        # A failure is news of a source that was only blocked or late, or has succeeded since.
        is_new_failure = event.state == "failed" and not past.is_told_failed
        if (event.is_healthy != past.is_told_broken and not is_new_failure) or is_old_failure:
            raise Broken(Promise.TELLS, account, f"has told again that it is {event.state}")
        if not self._is_true(account, event, queue):
            raise Broken(Promise.TELLS, account, f"is not {event.state} ({event.reason})")
        past.is_told_broken, past.is_told_failed = not event.is_healthy, event.state == "failed"
        if event.state == "failed":
            past.told_failures.add(event.run_id)
        elif event.state == "paused":  # a failure that outlasts the pause is news again
            past.told_failures.clear()

    def check_pass(self, states, queue):
        """After a pass, what is broken has been told, and what is stuck counts as broken."""
        for name in self.accounts.keys() - states.keys():  # only now is its removal noticed
            self.accounts[name].past.forget_alerts()
        for name, state in states.items():
            account = self.accounts[name]
            if state not in HEALTHY and not account.past.is_told_broken:
                raise Broken(Promise.TELLS, account, f"is {state}, and has not told of it")
        for name, cause, _ in (start for start in queue if start[1] != "window"):
            account = self.accounts[name]
            # While a newer start has time left, the source is rightly shown as on its way.
            waits_since = max(at for other, why, at in queue if other == name and why != "window")
            since = max(waits_since, account.excused_at, self.troubled_at + STARTUP_DELAY)
            allowed = account.spec.max_overrun + max(account.spec.retry, default=0) + _SLACK
            if self._now() - since > allowed and not account.job and not self._is_excused(account):
                self.counts["stuck starts"] += 1
                if states[name] in HEALTHY:
                    what = f"is {states[name]}, though its {cause} has waited since {since:.0f}"
                    raise Broken(Promise.OK_MEANS_DONE, account, what)

    def check_end(self, long_ago):
        for account in (one for one in self.accounts.values() if one.is_installed):
            if lost := sorted(tick for tick in account.open_ticks if tick < long_ago):
                raise Broken(Promise.ACCOUNTED_FOR, account, f"has lost the ticks {lost}")
            if account.windows and not account.has_told_of_holes:
                raise Broken(Promise.MENDS, account, f"has dropped {sorted(account.windows)}")

    def _is_excused(self, account):
        """A chained run waits for the work upstream, whose sources answer for that."""
        upstream = map(self.accounts.get, account.spec.after)
        return any(one.job or self._is_excused(one) for one in upstream)

    def _check_dependencies(self, account, job, cause):
        within = account.spec.needs_success_within
        for other in map(self.accounts.get, account.spec.depends_on):
            if other.job and not other.job.is_window:
                raise Broken(Promise.EXACT, account, f"began {job} beside {other.spec.name}")
        for name in account.spec.inputs if within and cause != "manual" else ():
            if self._now() - self.accounts[name].past.succeeded_at > within + 1:
                raise Broken(Promise.FRESH_INPUTS, account, f"began {job} on old {name}")

    def _is_behind(self, account, queue):
        """A tick has had its grace, or a start waits, or a run goes on for too long."""
        spec, now, last = account.spec, self._now(), account.past.last
        since = last.began_at if last else 0
        has_missed = spec.period and spec.tick_after(since) + spec.grace <= now
        is_slow = account.job and now - account.job.began_at >= spec.max_overrun
        is_waiting = any(name == spec.name for name, *_ in queue)
        return bool(has_missed or is_slow or is_waiting or account.edited_at > since)

    def _is_true(self, account, event, queue):
        spec, last = account.spec, account.past.last
        match event.state:
            case "failed":
                job = account.past.jobs.get(event.run_id)
                return job is None or job.status not in ("success", "running")
            case "late":
                return not account.is_paused and self._is_behind(account, queue)
            case "blocked":
                return bool(spec.after or spec.depends_on)
            case "paused":
                return account.is_paused
            case "ok":
                return last is not None and last.status == "success"
        return event.state in ("running", "retrying", "new")
