"""The promises about deadlines, as checks of the record and of health against the history."""

import math
from statistics import median

from tests.simulation.history import NEVER
from tests.simulation.promises import Broken, Promise

KEPT = 90
_ROUNDING = 0.01
_RECORD = """SELECT unixepoch(due_at), coalesce(ready_at <= due_at, FALSE), at_fault
             FROM ingestion_deadlines WHERE source = ? AND unixepoch(due_at) <= ?"""


def read_record(query, account, until):
    """By deadline: whether the record has it as met, and whom it has at fault."""
    rows = query(_RECORD, account.name, until)
    return {at: (bool(is_met), at_fault) for at, is_met, at_fault in rows}


def judged(account):
    return [one for one in account.deadlines if one.is_judged][-KEPT:]


def check_record(history, account, record):
    """The record has the deadlines that were to be judged, each with its true verdict."""
    for deadline in account.deadlines[-KEPT:]:
        truth = not history.is_missed(account, deadline) if deadline.is_judged else None
        is_met, at_fault = record.get(deadline.at, (None, None))
        if is_met != truth:
            raise Broken(Promise.ON_TIME, account, f"has met={is_met} for {deadline}")
        if truth is False:
            check_fault(history, account, deadline, at_fault)
    if unknown := record.keys() - {one.at for one in account.deadlines}:
        raise Broken(Promise.ON_TIME, account, f"has had no deadlines at {sorted(unknown)}")


def check_fault(history, account, deadline, name):
    if name not in (culprits := at_fault(history, account, deadline)):
        what = f"blames {name} for {deadline}, and not one of {sorted(culprits)}"
        raise Broken(Promise.TELLS_OF_MISSES, account, what)


def at_fault(history, account, deadline, time_left=0):
    """Name those that may be blamed: what had not delivered, or was in the way, or came too late.

    Too late is after the deadline less the usual lengths of the runs that had to follow.
    """
    name, culprits = account.name, set()
    for holder in deadline.holders.get(name, ()):
        culprits |= {holder, *history.upstream(history.accounts[holder], "inputs")}
    time_left += _usual_length(account, deadline) + _ROUNDING
    before = [history.accounts[one] for one in account.spec.after]
    if not deadline.ticks:
        return culprits | _at_fault_with_no_ticks(history, account, deadline)
    times = {one.name: history.ready_at(one, deadline) for one in before}
    for one in (one for one in before if times[one.name] > deadline.at - time_left):
        culprits |= at_fault(history, one, deadline, time_left)
    is_fed = max(times.values(), default=NEVER) <= deadline.at
    has_missed_tick = history.covered_at(name, deadline.ticks.get(name, NEVER)) > deadline.at
    since = max(history.ticks_for(account, deadline), default=math.inf)
    was_asked = any(job.is_asked_for and since <= job.began <= deadline.at for job in account.jobs)
    is_own = is_fed or was_asked or (name in deadline.ticks and has_missed_tick)
    return culprits | ({name} if is_own else set())


def _at_fault_with_no_ticks(history, account, deadline):
    """It needs a start from somewhere. A source that has had one has no other to blame."""
    since = max((at for at in _deliveries(account) if at <= deadline.at), default=NEVER)
    before = [history.accounts[one] for one in account.spec.after]
    idle = [one for one in before if not any(since < at <= deadline.at for at in _deliveries(one))]
    has_tried = any(since < job.began <= deadline.at for job in account.jobs)
    has_tried |= account.name in deadline.owing
    is_own = has_tried or not before or idle != before or account.name not in deadline.holders
    culprits = (at_fault(history, one, deadline) for one in idle)
    return ({account.name} if is_own else set()).union(*culprits)


def _deliveries(account):
    return [*(job.ended for job in account.successes), *account.empty_skips]


def _usual_length(account, deadline):
    lengths = [job.ended - job.began for job in account.successes if job.ended <= deadline.at]
    return median(lengths[-9:] or [0])


def check_health(history, account, row):
    """It is late for its `ready_by` exactly while it has not made up for the latest deadline."""
    deadlines = judged(account) if account.spec.ready_by else []
    last = deadlines[-1] if deadlines else None
    is_behind = last is not None and history.ready_at(account, last) == math.inf
    is_shown = row.overdue_for == "ready_by"
    # Other settings may ask for other ticks from then on, and a pause ends the matter.
    edited_at = max(one.edited_at for one in (account, *history.upstream(account).values()))
    is_as_it_was = last is None or last.at > edited_at
    # Only the last skip of a source is on record, so those after it must follow that one too.
    skipped_at = [at for one in history.upstream(account).values() for at in one.empty_skips]
    is_chained = "after" in account.owed or (account.job and account.job.cause == "after")
    is_following = is_chained and last and max(skipped_at, default=NEVER) > last.at
    if is_shown and not is_behind and is_as_it_was and not is_following:
        raise Broken(Promise.ON_TIME, account, f"is late, though it has caught up with {last}")
    if is_behind and is_as_it_was and last.at > account.paused_at:
        history.counts["readings of a missed deadline"] += 1
        if not (is_shown and row.state in ("late", "failed")):
            what = f"is {row.state} (overdue for {row.overdue_for}), though it missed {last}"
            raise Broken(Promise.ON_TIME, account, what)
    met = sum(not history.is_missed(account, one) for one in deadlines)
    if deadlines and (row.deadlines_met, row.deadlines_judged) != (met, len(deadlines)):
        told = f"{row.deadlines_met} of {row.deadlines_judged}"
        raise Broken(Promise.ON_TIME, account, f"has met {met} of {len(deadlines)}, not {told}")
