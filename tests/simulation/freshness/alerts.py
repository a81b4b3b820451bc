"""What each channel has been told, and the promises about alerts that are held against that."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise, takewhile
from statistics import median

from tests.simulation import deadlines
from tests.simulation.history import NEVER
from tests.simulation.promises import HEALTHY, Broken, Promise
from tests.simulation.scenario import HOUR, MINUTE

_COMMAND, _FOR_ALL = "command", ("webhook", "mail all@example.org")
_DAY = 24 * HOUR
# People who know that a source is behind are spared its further misses for this long.
_BETWEEN_MISSES = 6 * HOUR
_RUNS_FOR_A_HABIT = 8


@dataclass
class _Told:
    """What one channel knows of one source."""

    is_broken: bool = False
    failed_at: float = NEVER  # when it heard of a failure, if that is the last it heard
    misses: set[int] = field(default_factory=set)
    spared: set[int] = field(default_factory=set)  # the misses that came while one was open
    open_miss_at: float = NEVER  # when it last heard of one, with no recovery since
    risks: set[int] = field(default_factory=set)  # the deadlines that it was warned of
    unusual_at: float = NEVER
    explained_at: float = NEVER  # when it last knew of a cause of the source's block


class Alerts:
    def __init__(self, judge):
        self._judge, self._counts = judge, judge.counts
        self._told = defaultdict(_Told)  # by channel and source

    def check_event(self, channel, event):
        if (account := self._judge.accounts.get(event.source)) is None:
            raise AssertionError(f"The tool has a trouble of its own: {event.reason}")
        told = self._told[channel, event.source]
        if event.kind == "change":
            self._check_change(channel, account, told, event)
        if event.missed_at:
            self._check_miss(account, told, event)
        if event.ready_by_at:
            self._check_risk(account, told, event)
        elif event.kind == "warning":  # no job here has a warning of its own
            self._check_unusual(account, told, event)

    def check_health(self, row):
        account = self._judge.accounts[row.source]
        if row.unusual and (account.habit.is_steady or account.spec.unusual == "ignore"):
            raise Broken(Promise.USUAL, account, f"is {account.habit}, and {row.unusual}")
        followers = self._followers(account)
        if row.state == "failed" and not followers <= set((row.holds_up or "").split(", ")):
            raise Broken(Promise.ONE_ALERT, account, f"holds up {followers}, not {row.holds_up}")

    def check_failed_as_unusual(self, account, job, stored):
        if account.habit.is_steady or (account.spec.unusual, stored) != ("fail", "failed"):
            raise Broken(Promise.USUAL, account, f"has {job} on record as {stored}")
        self._counts["runs failed as unusual"] += 1

    def check_pass(self, rows):
        """After a pass, each channel knows of each trouble and each miss, or of its cause."""
        for row in rows:
            account = self._judge.accounts[row.source]
            self.check_miss_is_told(account)
            self._check_fall_is_told(account)
            for channel in self._channels(account):
                if row.state not in HEALTHY and not self._told[channel, row.source].is_broken:
                    self._check_silence(channel, account, row)

    def check_miss_is_told(self, account):
        """Of several misses with no pass between them, as in an outage, the last will do."""
        judge = self._judge
        missed = (one for one in reversed(account.deadlines) if judge.is_missed(account, one))
        if (last := next(missed, None)) is None:
            return
        for channel in self._channels(account):
            told = self._told[channel, account.name]
            if channel != _COMMAND and last.at - told.open_miss_at < _BETWEEN_MISSES:
                told.spared.add(last.at)
            if last.at not in told.misses | told.spared:
                raise Broken(Promise.TELLS_OF_MISSES, account, f"kept {last} from {channel}")

    def check_warned(self, account, deadline):
        """A source that needs over a minute for a run, and has begun none, is plainly too late."""
        judge, lately = self._judge, deadline.at - 2 * MINUTE
        is_idle = all(job.ended < lately for job in account.jobs if job.began < deadline.at)
        lengths = [job.ended - job.began for job in account.successes]
        is_slow = min(lengths, default=0) > MINUTE
        changes = (max(one.edited_at, one.paused_at) for one in judge.accounts.values())
        before = (one.at for one in account.deadlines[-2:-1])
        is_quiet = max(judge.troubled_at, *changes, *before) < deadline.at - 6 * MINUTE
        # While it is late for an earlier deadline, a warning would be no news.
        earlier = deadlines.judged(account)[-2:-1]
        is_late = any(judge.ready_at(account, one) > lately for one in earlier)
        if is_idle and is_slow and is_quiet and not is_late:
            self._counts["misses that had to be foreseen"] += 1
            if deadline.at not in self._told[_COMMAND, account.name].risks:
                raise Broken(Promise.TELLS_OF_MISSES, account, f"gave no warning of {deadline}")

    def _channels(self, account):
        own = [f"mail {account.spec.mail_to}"] if account.spec.mail_to else []
        return [_COMMAND, *_FOR_ALL, *own]

    def _followers(self, account):
        """Name those that come straight after it, unless a pause has taken them out."""
        others = (one for one in self._judge.accounts.values() if not self._judge.is_paused(one))
        return {one.name for one in others if account.name in one.spec.after}

    def _check_change(self, channel, account, told, event):
        # A failure is news of a source that was only blocked or late, or has succeeded since.
        is_new_failure = event.state == "failed" and told.failed_at <= account.fresh_at
        if event.is_healthy != told.is_broken and not is_new_failure:
            what = f"has told {channel} that it is {event.state}, which is no news there"
            raise Broken(Promise.TELLS, account, what)
        told.is_broken = not event.is_healthy
        told.failed_at = self._judge.now() if event.state == "failed" else NEVER
        if event.is_healthy:
            told.open_miss_at = NEVER
        self._counts[f"alerts of {event.state}"] += channel == _COMMAND
        was_ok = any(job.run_id < (event.run_id or 0) for job in account.successes)
        if event.previous_state == "new" and was_ok:
            raise Broken(Promise.TELLS, account, f"was ok, and not new, before run {event.run_id}")
        if event.state == "blocked" and channel in _FOR_ALL and not event.missed_at:
            if known := self._known_failures(channel, account, event):
                what = f"has told {channel} that it is blocked, which knows of {known}"
                raise Broken(Promise.ONE_ALERT, account, what)
            self._counts["blocks told for want of a known cause"] += 1

    def _known_failures(self, channel, account, event):
        """Name the failed sources that block it, of which the channel knows."""
        causes = [*self._judge.awaited(account), *map(self._judge.accounts.get, event.blocked_by)]
        failed = (one for one in causes if one.has_failed and not one.job)
        return [one.name for one in failed if self._told[channel, one.name].is_broken]

    def _check_silence(self, channel, account, row):
        """Only a block may go untold, and only to people who have heard of its cause.

        When that cause is over, the source has until its next tick to follow.
        """
        judge, told = self._judge, self._told[channel, account.name]
        if channel not in _FOR_ALL or row.state == "failed" or row.overdue_for == "ready_by":
            raise Broken(Promise.TELLS, account, f"is {row.state}, and has not told {channel}")
        suspects = judge.upstream(account, "inputs").values()
        if any(self._told[channel, one.name].is_broken or _is_retrying(one) for one in suspects):
            told.explained_at = judge.now()
            self._counts["blocks left to the alert of their cause"] += 1
        explained_at = max(
            self._told[channel, one.name].explained_at for one in (account, *suspects)
        )
        since = max(explained_at, judge.troubled_at if explained_at > NEVER else NEVER)
        period = max(one.spec.period or 0 for one in (account, *suspects))
        if judge.now() - since > period + 30 * MINUTE:
            what = f"is {row.state}, and {channel} knows of neither that nor a cause"
            raise Broken(Promise.TELLS, account, what)

    def _check_miss(self, account, told, event):
        at = _unix_time(event.missed_at)
        deadline = next((one for one in account.deadlines if one.at == at), None)
        if deadline is None or not self._judge.is_missed(account, deadline):
            raise Broken(Promise.ON_TIME, account, f"tells of a false miss at {at}: {deadline}")
        if event.kind == "deadline" and at in told.misses:
            raise Broken(Promise.TELLS_OF_MISSES, account, f"has told of {deadline} twice")
        deadlines.check_fault(self._judge, account, deadline, event.at_fault)
        self._counts["misses blamed on another"] += event.at_fault != account.name
        told.misses.add(at)
        told.open_miss_at = self._judge.now()

    def _check_risk(self, account, told, event):
        at = _unix_time(event.ready_by_at)
        if at in told.risks:
            raise Broken(Promise.TELLS_OF_MISSES, account, f"has warned of {at} twice")
        if not account.spec.has_deadline(at) or at < _unix_time(event.at):
            raise Broken(Promise.TELLS_OF_MISSES, account, f"warns of {at}, which is not to come")
        if self._judge.ready_at(account, self._judge.deadline(account, at)) < _unix_time(event.at):
            raise Broken(Promise.TELLS_OF_MISSES, account, f"warns of {at}, and is ready for it")
        told.risks.add(at)
        self._counts["warnings of a deadline"] += 1

    def _check_unusual(self, account, told, event):
        if account.habit.is_steady or account.spec.unusual == "ignore":
            raise Broken(Promise.USUAL, account, f"is {account.habit}, and {event.warning}")
        if (at := _unix_time(event.at)) - told.unusual_at < _DAY - 1:
            raise Broken(Promise.USUAL, account, f"warns again within a day: {event.warning}")
        told.unusual_at = at
        self._counts["warnings of an unusual run"] += 1

    def _check_fall_is_told(self, account):
        """Its first odd run must be told, if that has loaded a tenth after enough usual ones."""
        usual = list(takewhile(lambda job: not job.is_odd, account.successes))
        odd = account.successes[len(usual) : len(usual) + 1]
        if len(usual) < _RUNS_FOR_A_HABIT or not odd or odd[0].records != 100:
            return
        # A run that comes sooner than usual may rightly find less.
        *gaps, gap = (b.began - a.began for a, b in pairwise([*usual, *odd]))
        is_regular = usual[-1].cause == odd[0].cause == "tick" and 2 * gap > median(gaps)
        is_told = self._told[_COMMAND, account.name].unusual_at > NEVER
        if account.spec.unusual is None and is_regular and not is_told:
            raise Broken(Promise.USUAL, account, f"has not told of the fall in {odd[0]}")


def _is_retrying(account):
    """A run that a power cut has ended gets its retry after the boot, whatever ticks have come."""
    was_cut_off = account.spec.retry and account.jobs and account.jobs[-1].status == "interrupted"
    is_retry_running = account.job and account.job.cause == "retry"
    return "retry" in account.owed or was_cut_off or is_retry_running


def _unix_time(text):
    return int(datetime.fromisoformat(text).timestamp())
