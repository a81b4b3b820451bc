"""What truly became of each source's data, and so whether it was new, fresh and on time.

It imports nothing of the product's. All times are true Unix times.
"""

import math
from collections import Counter
from dataclasses import dataclass, field
from itertools import count

from tests.simulation.scenario import MINUTE, Spec

NEVER = -math.inf
_TIME_TO_JUDGE = 2  # the dispatcher wakes a second after a deadline


@dataclass(eq=False)
class Job:
    run_id: int
    cause: str
    began: float
    attempt: int = 1
    is_asked_for: bool = False  # its series was started by hand or by a trigger
    ended: float = math.inf
    status: str = "running"
    records: int | None = None
    is_odd: bool = False  # far from the habit of its source
    is_backfill: bool = False


@dataclass(eq=False)
class Deadline:
    at: int
    ticks: dict[str, int]  # to be covered, of the source and of those upstream
    is_judged: bool
    # Only a time, if that was before its `ready_by` was installed.
    previous: "Deadline | int" = field(repr=False)
    holders: dict[str, set[str]]  # by source: the inputs that were too old, failed or at work
    owing: set[str] = field(repr=False)  # the sources that had been started, and not yet succeeded


@dataclass
class Account:
    spec: Spec
    jobs: list[Job] = field(default_factory=list)
    empty_skips: list[float] = field(default_factory=list)  # of chained runs with no new data
    deadlines: list[Deadline] = field(default_factory=list)
    met_before_edit: Deadline | None = None  # the next, if it was up to date at the last edit
    paused_until: float = NEVER
    # When each of these was last so.
    paused_at: float = NEVER
    edited_at: float = NEVER

    @property
    def name(self):
        return self.spec.name

    @property
    def job(self):
        return self.jobs[-1] if self.jobs and self.jobs[-1].status == "running" else None

    @property
    def successes(self):
        return [job for job in self.jobs if job.status == "success" and not job.is_backfill]

    @property
    def last_ended(self):
        """Its last incremental run that is over."""
        ended = (job for job in reversed(self.jobs) if job.status != "running")
        return next((job for job in ended if not job.is_backfill), None)

    @property
    def has_failed(self):
        """A retry that is under way or to come makes up for nothing yet."""
        return self.last_ended is not None and self.last_ended.status != "success"

    @property
    def fresh_at(self):
        """When its data was last known to be current."""
        good = (j for j in reversed(self.jobs) if j.status == "success" and not j.is_backfill)
        return max([next((job.ended for job in good), NEVER), *self.empty_skips[-1:]])


class History:
    def __init__(self, specs, now, account=Account):
        self.accounts = {spec.name: account(spec) for spec in specs}
        self.counts, self.now = Counter(), now
        self._minute = int(now()) // MINUTE * MINUTE

    def new_minutes(self):
        """Give the minutes that have begun since the last call, and enter their deadlines."""
        while self._minute + MINUTE <= self.now():
            self._minute += MINUTE
            for account in self.accounts.values():
                if account.spec.has_deadline(self._minute):
                    account.deadlines.append(self.deadline(account, self._minute))
            yield self._minute

    def is_paused(self, account):
        return self.now() < account.paused_until

    def upstream(self, account, key="after"):
        """All that it comes after, or with "inputs" all that it waits for, near or far."""
        found = {}
        for name in getattr(account.spec, key):
            found |= {name: self.accounts[name]} | self.upstream(self.accounts[name], key)
        return found

    def new_data(self, account):
        """The runs upstream that did not report 0, and that no success of its own began after."""
        since = max((job.began for job in account.successes), default=NEVER)
        jobs = (job for name in account.spec.after for job in self.accounts[name].jobs)
        return [job for job in jobs if job.ended > since and job.records != 0]

    def old_inputs(self, account, slack=0):
        """Name the inputs that are older than `needs_success_within`, by more than the slack."""
        if not (within := account.spec.needs_success_within):
            return set()
        limit = self.now() - within - slack
        return {name for name in account.spec.inputs if self.accounts[name].fresh_at < limit}

    def deadline(self, account, at):
        """What a deadline at that time asks for, by the settings and pauses of now."""
        members = self.feeders(account, at)
        ticking = (one for one in members.values() if one.spec.period)
        ticks = {one.name: _tick_before(one.spec, at) for one in ticking}
        met = account.met_before_edit
        if met and met.at == at and _have_same_latest_tick(met.ticks, ticks):
            ticks = met.ticks
        before = next(filter(account.spec.has_deadline, count(at - MINUTE, -MINUTE)))
        last = next((one for one in account.deadlines[-1:] if one.at == before), before)
        since = max(ticks.values(), default=before)
        has_no_time = all(map(account.spec.is_blacked_out, range(since, at, MINUTE)))
        holders = {name: self.holders(one, at) for name, one in members.items()}
        is_judged = at >= account.paused_until and not has_no_time
        owing = {name for name, one in members.items() if self.owes_success(one)}
        return Deadline(at, ticks, is_judged, last, holders, owing)

    def note_edit(self):
        """Before any edit, remember each source that is up to date for its next deadline."""
        for account in (one for one in self.accounts.values() if one.spec.ready_by):
            at = next(filter(account.spec.has_deadline, count(self._minute + MINUTE, MINUTE)))
            deadline = self.deadline(account, at)
            is_met = self.ready_at(account, deadline) < math.inf
            account.met_before_edit = deadline if is_met else None

    def owes_success(self, account):
        return account.has_failed

    def feeders(self, account, at):
        """The source and all whose data can reach it. None passes through one that is paused."""
        found = {account.name: account} if at >= account.paused_until else {}
        for name in account.spec.after if found else ():
            found |= self.feeders(self.accounts[name], at)
        return found

    def ticks_for(self, account, deadline):
        """Those of the deadline's ticks that are the source's own, or upstream of it."""
        if account.name not in deadline.holders:  # it was paused
            return []
        own = [deadline.ticks[account.name]] if account.name in deadline.ticks else []
        before = map(self.accounts.get, account.spec.after)
        return own + [tick for one in before for tick in self.ticks_for(one, deadline)]

    def ready_at(self, account, deadline):
        """When the source was first up to date for the deadline, or infinity if it has not been."""
        if not deadline.ticks:
            return self._first_unused_delivery(account, deadline)
        if not (ticks := self.ticks_for(account, deadline)):
            return NEVER
        before = map(self.accounts.get, account.spec.after)
        fed_at = max((self.ready_at(one, deadline) for one in before), default=NEVER)
        own = deadline.ticks.get(account.name, NEVER)
        times = [
            job.ended
            for job in account.successes
            if job.began >= (max(ticks) if job.is_asked_for else max(own, fed_at))
        ]
        if fed_at > NEVER:
            own_at = self.covered_at(account.name, own) if own > NEVER else NEVER
            times += [max(at, own_at) for at in account.empty_skips if at >= fed_at]
        return min(times, default=math.inf)

    def is_missed(self, account, deadline):
        return deadline.is_judged and self.ready_at(account, deadline) > deadline.at

    def covered_at(self, name, tick):
        """When the first success ended that began at or after the tick."""
        ends = (job.ended for job in self.accounts[name].successes if job.began >= tick)
        return next(ends, math.inf)

    def holders(self, account, at):
        """Name the inputs that would keep the source from starting."""
        spec, found = account.spec, set()
        for other in map(self.accounts.get, spec.inputs):
            is_old = at + _TIME_TO_JUDGE - other.fresh_at > (spec.needs_success_within or math.inf)
            chain = self.feeders(other, at).values() if other.name in spec.after else []
            if is_old or other.job or any(one.has_failed for one in chain):
                found.add(other.name)
        return found

    def _first_unused_delivery(self, account, deadline):
        """The first since the previous deadline, but for the one that made up for missing that."""
        since, used = deadline.previous, None
        if isinstance(previous := deadline.previous, Deadline):
            since = previous.at
            if previous.is_judged and (at := self.ready_at(account, previous)) <= deadline.at:
                used = at
        times = (*(job.ended for job in account.successes), *account.empty_skips)
        return min((at for at in times if at > since and at != used), default=math.inf)


def _have_same_latest_tick(ticks, others):
    """Whether they are of the same sources, and the latest of each is at the same time."""
    latest = {max(one.values(), default=NEVER) for one in (ticks, others)}
    return ticks.keys() == others.keys() and len(latest) == 1


def _tick_before(spec, moment):
    minutes = count(moment - MINUTE, -MINUTE)
    return next(at for at in minutes if spec.has_tick(at) and not spec.is_blacked_out(at))
