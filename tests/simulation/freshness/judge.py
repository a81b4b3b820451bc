"""The promises about new data and old inputs, held against each start, skip and reading."""

import math
from dataclasses import dataclass, field

from tests.simulation import history
from tests.simulation.deadlines import KEPT
from tests.simulation.history import NEVER, History
from tests.simulation.promises import HEALTHY, Broken, Promise
from tests.simulation.scenario import MINUTE

_ROUNDING = 0.01  # the record keeps milliseconds
_TIME_TO_START = MINUTE  # which is more than any random delay
_TIME_TO_MEND = 13 * MINUTE  # the longest pause before a retry, and then a health pass


@dataclass
class Account(history.Account):
    habit: object = None
    fails_until: float = NEVER
    owed: dict[str, float] = field(default_factory=dict)  # by cause: from when it may start
    open_ticks: set[int] = field(default_factory=set)  # with neither a run nor a skip
    is_owed_for_data: bool = False  # a run that did not report 0 has queued its chained run
    was_tick_blocked: bool = False  # and it has not run since
    # When each of these was last so.
    stale_at: float = NEVER
    held_at: float = NEVER  # by anything but old inputs
    fresh_inputs_at: float = NEVER

    @property
    def last_held(self):
        """A pause ends by itself, up to a minute after the step that last saw it."""
        return max(self.held_at, self.paused_until)


class Judge(History):
    def __init__(self, specs, now):
        super().__init__(specs, now, Account)
        self.troubled_at = NEVER  # when the host was last down, or a process was killed

    def catch_up(self):
        """Enter the ticks and deadlines that have come, and what stands in each source's way."""
        for minute in self.new_minutes():
            for account in self.accounts.values():
                if account.spec.has_tick(minute):
                    account.open_ticks.add(minute)
                    account.owed.pop("retry", None)  # the tick takes its place
                    self.counts["ticks"] += 1
        now = self.now()
        for account in self.accounts.values():
            if self.is_paused(account):
                account.paused_at = now
            if self.old_inputs(account, -_ROUNDING):
                account.stale_at = now
            else:
                account.fresh_inputs_at = now
            if self._is_held(account):
                account.held_at = now

    def note_boot(self, down_since):
        """A deadline in an outage is no source's fault. What now stands in its way may be named.

        Of very many, only the first and the latest are judged.
        """
        for account in self.accounts.values():
            for deadline in [one for one in account.deadlines if one.at > down_since][1:-KEPT]:
                deadline.is_judged = False
            for deadline in (one for one in account.deadlines if one.at > down_since - MINUTE):
                for name, holders in deadline.holders.items():
                    holders |= self.holders(self.accounts[name], self.now())

    def holders(self, account, at):
        """A dependency is also waited for while its own start is waiting.

        So is a source that it comes after, while old inputs block a start of that one.
        """
        needed = map(self.accounts.get, account.spec.depends_on)
        waiting = {one.name for one in needed if one.owed or one.open_ticks}
        before = map(self.accounts.get, account.spec.after if "after" in account.owed else ())
        blocked = {one.name for one in before if one.owed and self.old_inputs(one)}
        return super().holders(account, at) | waiting | blocked

    def owes_success(self, account):
        return bool(account.owed) or super().owes_success(account)

    def begin(self, account, job, tick, has_job):
        if account.job:
            raise Broken(Promise.AT_MOST_ONCE, account, f"began {job} during {account.job}")
        if job.cause == "tick":
            self._settle(account, tick)
        if not job.is_backfill:
            if has_job:
                self._check_start(account, job)
            account.owed.pop(job.cause, None)
            account.owed.pop("retry", None)
            account.was_tick_blocked = False
            account.is_owed_for_data &= job.cause != "after"
        account.jobs.append(job)
        self.counts.update(["runs", f"runs by {job.cause}"])

    def end(self, account, job, status, records):
        job.ended, job.status, job.records = self.now(), status, records
        if job.is_backfill:
            return
        may_retry = job.cause != "manual" and job.attempt <= len(account.spec.retry)
        if status == "success":
            self._owe_followers(account, has_data=records != 0)
        elif may_retry and not self.is_paused(account):
            due = self.now() + account.spec.retry[job.attempt - 1]
            if not (account.spec.period and account.spec.tick_after(self.now()) <= due):
                account.owed["retry"] = due

    def skip_ticks(self, account, first, last, count, reason):
        ticks = sorted(tick for tick in account.open_ticks if first <= tick <= last)
        if len(ticks) != count:
            what = f"skipped {count} ticks {first}..{last} as {reason}, but had {ticks}"
            raise Broken(Promise.ACCOUNTED_FOR, account, what)
        for tick in ticks:
            self._check_skipped_tick(account, tick, reason)
            self._settle(account, tick)
        account.was_tick_blocked |= reason == "blocked"
        self.counts[f"skips as {reason}"] += count

    def skip_start(self, account, reason):
        """Only a chained run may be skipped here, and only for want of new data."""
        new = [job for job in self.new_data(account) if job.status != "running"]
        is_due = new or account.is_owed_for_data or account.spec.after_empty
        if reason != "no_new_data" or "after" not in account.owed or is_due:
            what = f"skipped a start as {reason}, with new data from {new}"
            raise Broken(Promise.NEW_DATA, account, what)
        if old := self.old_inputs(account, _ROUNDING):
            what = f"counts as fresh by a skip, though {sorted(old)} are too old"
            raise Broken(Promise.FRESH_INPUTS, account, what)
        account.empty_skips.append(self.now())
        account.owed.pop("after", None)
        self._owe_followers(account, has_data=False)
        self.counts["skips as no_new_data"] += 1

    def check_nothing_is_left(self):
        """A start that nothing is in the way of must come, so that no new data is left lying."""
        if self.now() - self.troubled_at < _TIME_TO_MEND:
            return
        for account in self.accounts.values():
            for cause, since in self._waiting(account).items():
                since = max(since, account.last_held, account.stale_at, account.edited_at)
                if self.now() - since > _TIME_TO_START:
                    raise Broken(Promise.MENDS, account, f"is still owed a run by {cause}")

    def check_health(self, row):
        account = self.accounts[row.source]
        if row.state == "blocked" and not self.causes_of_block(account):
            raise Broken(Promise.FRESH_INPUTS, account, "is blocked by nothing")
        self._check_shown_as_blocked(account, row)
        starts = (job.began for job in account.jobs if job.cause in ("after", "trigger"))
        asked_at = max([*starts, *account.empty_skips], default=NEVER)
        if row.overdue_for == "trigger" and self.now() - asked_at < account.spec.expect_every:
            raise Broken(Promise.NEW_DATA, account, f"is overdue, though asked at {asked_at:.0f}")

    def check_end(self):
        """A tick may wait until the next one has fired, which is after a random delay."""
        for account in self.accounts.values():
            fired = (t for t in account.open_ticks if t + _TIME_TO_START < self.now())
            if lost := sorted(fired)[:-1]:
                raise Broken(Promise.ACCOUNTED_FOR, account, f"has lost the ticks {lost}")

    def causes_of_block(self, account):
        """Name the sources, near or far, that give it a reason to be blocked."""
        causes = self.old_inputs(account, -_ROUNDING)
        # A held start is let go by the dispatcher, which a pass may come just before.
        looked_at = (
            self.troubled_at if self.now() - self.troubled_at < _TIME_TO_MEND else self.now()
        )
        if account.was_tick_blocked or account.stale_at > looked_at - 1:
            causes |= set(account.spec.inputs)
        for other in map(self.accounts.get, account.spec.after):
            if other.has_failed or not other.successes or self.causes_of_block(other):
                causes.add(other.name)
        return causes.union(*(self.causes_of_block(self.accounts[name]) for name in causes))

    def awaited(self, account):
        """All that its chained run waits for: what it comes after, and what those wait for."""
        before = [
            one for one in map(self.accounts.get, account.spec.after) if not self.is_paused(one)
        ]
        return [
            *before,
            *(far for one in before if "after" in one.owed for far in self.awaited(one)),
        ]

    def _waiting(self, account):
        """The starts that it is owed, and since when. Only `catch_up` keeps a tick waiting."""
        has_tick = account.spec.catch_up and account.open_ticks
        return account.owed | ({"tick": max(account.open_ticks)} if has_tick else {})

    def _is_held(self, account):
        if account.job or self.is_paused(account) or account.spec.is_blacked_out(self.now()):
            return True
        needed = map(self.accounts.get, account.spec.depends_on)
        if any(one.job or one.owed or one.open_ticks for one in needed):
            return True
        for one in self.upstream(account).values():
            is_busy = one.job or one.owed or one.open_ticks
            if is_busy or one.has_failed or one.was_tick_blocked or one.fresh_at == NEVER:
                return True
        return False

    def _owe_followers(self, account, has_data):
        for other in self.accounts.values():
            if account.name in other.spec.after:
                other.owed.setdefault("after", self.now())
                other.is_owed_for_data |= has_data

    def _settle(self, account, tick):
        if tick not in account.open_ticks:
            raise Broken(Promise.AT_MOST_ONCE, account, f"has a second fate for the tick {tick}")
        account.open_ticks.remove(tick)

    def _check_start(self, account, job):
        if old := self.old_inputs(account, _ROUNDING):
            if job.cause != "manual":
                raise Broken(Promise.FRESH_INPUTS, account, f"began {job} on old {sorted(old)}")
            self.counts["runs by hand on old inputs"] += 1
        elif self._waiting(account).get(job.cause, math.inf) < account.stale_at:
            self.counts["starts that waited for their inputs"] += 1
        if job.cause == "after" and not (account.is_owed_for_data or self.new_data(account)):
            if not account.spec.after_empty:
                raise Broken(Promise.NEW_DATA, account, f"began {job} with no new data")
            self.counts["runs after_empty"] += 1

    def _check_skipped_tick(self, account, tick, reason):
        spec, now = account.spec, self.now()
        paused_at = max(account.paused_at, account.paused_until)
        is_disturbed = max(account.edited_at, paused_at, self.troubled_at) >= tick
        if reason == "blocked" and account.stale_at < tick:
            raise Broken(Promise.FRESH_INPUTS, account, f"had its inputs for the tick {tick}")
        if not spec.catch_up or is_disturbed:
            return
        if reason == "blocked" and now < spec.tick_after(tick):
            raise Broken(Promise.FRESH_INPUTS, account, f"gave the tick {tick} up before the next")
        if reason != "blocked" and max(account.fresh_inputs_at, account.held_at) < tick:
            raise Broken(Promise.ACCOUNTED_FOR, account, f"has the blocked {tick} as {reason}")

    def _check_shown_as_blocked(self, account, row):
        since = min(self._waiting(account).values(), default=math.inf)
        since = max(since, account.last_held, account.fresh_inputs_at, account.edited_at)
        old, now = self.old_inputs(account, _TIME_TO_START), self.now()
        if not old or now - since < _TIME_TO_START or now - self.troubled_at < _TIME_TO_MEND:
            return
        self.counts["readings of a held start"] += 1
        is_named = old <= set((row.blocked_by or "").split(", "))
        is_late = row.state == "late" and row.overdue_for != "ready_by"
        if row.state in HEALTHY or is_late or (row.state == "blocked" and not is_named):
            what = f"is {row.state} (by {row.blocked_by}), while it waits for {sorted(old)}"
            raise Broken(Promise.FRESH_INPUTS, account, what)
