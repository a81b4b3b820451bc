"""The promises, as checks of what the product does and records against the ledger."""

import math
from enum import Enum
from itertools import count, islice

from tests.simulation.ledger import Job
from tests.simulation.scenario import MAX_HELD_BACK, MINUTE, POOLS, STARTUP_DELAY

_SLACK = 3  # seconds, for a timer's accuracy and for starting a process
_DATABASE_WAIT = MINUTE
_LAUNCH_PAUSE = 16  # the longest between the dispatcher's tries to start one unit
# The longest grace and delay, and then the next health pass, which mends what a kill has left.
_PATIENCE = 13 * MINUTE
HEALTHY = ("retrying", "running", "paused", "new", "ok")


class Promise(Enum):
    EXACT = "a run starts when its schedule says, and never in a pause or a blackout"
    AT_MOST_ONCE = "nothing is doubled or overlaps, and no pool is overfull"
    ACCOUNTED_FOR = "every tick ends as a run, or as a skip with its true reason"
    OK_MEANS_DONE = "no source is healthy while its work is not getting done"
    NEW_DATA = "a chained run is skipped exactly when there is nothing new for it"
    FRESH_INPUTS = "only a start by hand runs on inputs that are too old, and others are blocked"
    ON_TIME = "a source is late for its deadline exactly when it is not up to date"
    MENDS = "nothing waits for ever"
    TELLS = "what breaks is told, and every alert is true and is sent once"
    TELLS_OF_MISSES = "every missed deadline is told, with its cause, and is warned of once"
    ONE_ALERT = "people hear of a failure once, from its cause, and a command hears of everything"
    USUAL = "an unusual run is told at most once a day, and a steady source never has one"
    PLAIN_SYSTEMD = "nothing stays in memory while idle"


class Broken(BaseException):
    """No `Exception`, which a runner would record as the failure of its run."""

    def __init__(self, promise, account, what):
        super().__init__(f"{promise.name} ({promise.value}): {account.spec.name} {what}")
        self.promise, self.account = promise, account


def check_start(ledger, account, job):
    """A job is about to begin."""
    spec, now = account.spec, ledger.machine.now()
    if account.job:
        raise Broken(Promise.AT_MOST_ONCE, account, f"began {job} during {account.job}")
    if spec.has_condition and ledger.is_unplugged:
        raise Broken(Promise.EXACT, account, f"began {job} against its only_if")
    if job.cause == "manual":  # which means now, whatever the pool, a pause or a blackout say
        return
    if spec.pool and ledger.jobs_in(spec.pool) >= POOLS[spec.pool]:
        raise Broken(Promise.AT_MOST_ONCE, account, f"began {job} in a full pool")
    if ledger.is_paused(account) or spec.is_blacked_out(now):
        raise Broken(Promise.EXACT, account, f"began {job} in a pause or a blackout")
    _check_cause(ledger, account, job)
    if job.cause == "tick":
        _check_punctual(ledger, account, job.tick)
    is_early = job.cause == "retry" and job.began_at < account.owed.get("retry", 0) - _SLACK
    if is_early and ledger.clock_stepped_at < account.last_job.began_at:
        raise Broken(Promise.EXACT, account, f"began {job} before its pause was over")


def check_run_without_job(ledger, account, run_id, cause, tick, attempt):
    """Only a runner that was killed before its job began may leave such a row."""
    job = Job(run_id, cause, tick, attempt, ledger.machine.monotonic, "interrupted")
    if ledger.machine.monotonic - account.killed_at > 3 * _DATABASE_WAIT:
        raise Broken(Promise.ACCOUNTED_FOR, account, f"has a row for {job}, which never began")
    if cause != "manual":
        _check_cause(ledger, account, job)
    return job


def check_outcome(account, job, stored):
    if stored != job.status:
        raise Broken(Promise.ACCOUNTED_FOR, account, f"has {job} on record as {stored}")


def check_skip(ledger, account, first, last, count, reason):
    """Give the ticks of a new stretch of skips."""
    minutes, skip = range(first, last + 1, MINUTE), f"{count} ticks {first}..{last} as {reason}"
    if account.settled_ticks.intersection(minutes):
        raise Broken(Promise.AT_MOST_ONCE, account, f"skipped {skip}, one for the second time")
    ticks = [minute for minute in minutes if minute in account.open_ticks]
    if len(ticks) != count:
        raise Broken(Promise.ACCOUNTED_FOR, account, f"skipped {skip}, but had {len(ticks)}")
    for tick in ticks:
        if not _is_true(ledger, account, tick, reason):
            raise Broken(Promise.ACCOUNTED_FOR, account, f"skipped {skip}, untrue of {tick}")
    return ticks


def check_skipped_start(ledger, account, cause, reason):
    """One that was no tick."""
    is_held_back = reason == "condition" and account.spec.has_condition and ledger.is_unplugged
    if not (is_held_back or ((cause, reason) == ("boot", "paused") and ledger.is_paused(account))):
        raise Broken(Promise.ACCOUNTED_FOR, account, f"skipped a start by {cause} as {reason}")


def check_nothing_is_left(ledger):
    """What nothing has been in the way of for long must have been seen to."""
    long_ago = ledger.machine.monotonic - _PATIENCE
    if ledger.troubled_at > long_ago:
        return
    for account in ledger.accounts.values():
        if account.killed_at > long_ago:
            continue
        busy_at = max(account.locked_at, account.pool_full_at)
        # The next tick would end a series, so a retry that is never made must be seen sooner.
        if (
            "retry" in account.owed
            and max(account.blacked_out_at, account.locked_out_at) < long_ago
        ):
            waited = ledger.machine.monotonic - max(account.owed["retry"], busy_at)
            if waited > MINUTE:
                raise Broken(Promise.MENDS, account, f"has waited {waited:.0f} s for its retry")
        if busy_at > long_ago:
            continue
        for tick, entry in account.open_ticks.items():
            if entry.came_at < long_ago:
                raise Broken(Promise.ACCOUNTED_FOR, account, f"has lost the tick {tick}")
        job = account.last_job
        if job and job.status == "interrupted" and ledger.stored_status(job.run_id) == "running":
            raise Broken(Promise.MENDS, account, f"still has {job} open")
        if max(account.paused_at, account.blacked_out_at) > long_ago:
            continue
        for cause, since in account.owed.items():
            if since < long_ago and (cause != "after" or account.upstream_busy_at < long_ago):
                raise Broken(Promise.MENDS, account, f"is still owed a run by {cause}")


def check_idle(ledger, dispatcher):
    """The dispatcher may stay only to start something, or for a start that is behind a run."""
    at = ledger.machine.monotonic
    if dispatcher is None or at - max(dispatcher.began, ledger.troubled_at) < MINUTE:
        return
    busiest = max(ledger.accounts.values(), key=lambda one: max(one.locked_at, one.killed_at))
    if at - max(busiest.locked_at, busiest.killed_at) > MINUTE:
        raise Broken(Promise.PLAIN_SYSTEMD, busiest, "ran last, and the dispatcher is still there")


def staleness(ledger, account):
    """Why the source must not be shown healthy, if there is a reason."""
    spec = account.spec
    if ledger.is_paused(account):
        return None
    if account.has_failed and not account.may_retry and not account.job:
        return f"its run {account.last_job.run_id} failed for good"
    if account.held_back_since and ledger.machine.now() > _held_back_too_long_at(account):
        return "it has been held back for too long"
    is_between_attempts = account.may_retry and not account.job
    if account.due is None or is_between_attempts:
        return None
    allowed = spec.delay + spec.grace
    if account.lock_holder or spec.pool or spec.after or spec.catch_up:
        allowed = max(allowed + MINUTE, spec.max_overrun)  # it may be running, or queued
    if ledger.machine.now() > account.due + allowed + _SLACK:
        return f"nothing was done for the tick {account.due}"
    return None


def _held_back_too_long_at(account):
    """The minutes of a blackout do not count."""
    minutes = count(math.ceil(account.held_back_since / MINUTE) * MINUTE, MINUTE)
    free = (minute for minute in minutes if not account.spec.is_blacked_out(minute))
    return next(islice(free, MAX_HELD_BACK // MINUTE, None)) + MINUTE


def check_health(ledger, rows):
    for row in rows:
        account = ledger.accounts[row.source]
        why = staleness(ledger, account)
        if row.state not in HEALTHY or not why:
            account.excused_since = None
        elif not (row.state == "running" and _is_about_to_start(ledger, account)):
            raise Broken(Promise.OK_MEANS_DONE, account, f"is {row.state}, though {why}")
        if (row.state == "paused") != ledger.is_paused(account):
            raise Broken(Promise.OK_MEANS_DONE, account, f"is {row.state}, against its pause")


def _is_about_to_start(ledger, account):
    """A late source counts as running once a start is queued, for a minute past its grace."""
    at, spec = ledger.machine.monotonic, account.spec
    # The boot pass follows an install too, and queues a tick whose fire that has cut off.
    disturbed_at = max(ledger.troubled_at, account.reinstalled_at)
    is_settling = at - disturbed_at <= STARTUP_DELAY + _LAUNCH_PAUSE
    is_let_in_by_pool = spec.pool and account.lock_holder
    has_tick = (spec.catch_up or is_settling or is_let_in_by_pool) and account.open_ticks
    is_queued = has_tick or account.owed.keys() & {"after", "boot"}
    if account.job or account.has_failed or not is_queued:
        return False
    # Each boot begins its startup_delay anew, and a chained start has a minute of its own.
    chained_at = account.owed.get("after", 0)
    account.excused_since = max(account.excused_since or at, ledger.troubled_at, chained_at)
    return at - account.excused_since <= spec.grace + MINUTE + _SLACK


def _check_cause(ledger, account, job):
    if job.cause == "tick":
        if job.tick in account.settled_ticks:
            raise Broken(Promise.AT_MOST_ONCE, account, f"began {job} for a settled tick")
        if job.tick not in account.open_ticks:
            raise Broken(Promise.EXACT, account, f"began {job} for no tick that has come")
    elif job.cause == "retry":
        last = account.last_job
        if not account.may_retry or (job.tick, job.attempt) != (last.tick, last.attempt + 1):
            raise Broken(Promise.AT_MOST_ONCE, account, f"began {job} after {last}")
    elif job.cause not in account.owed and not account.spare[job.cause]:
        raise Broken(Promise.AT_MOST_ONCE, account, f"began {job}, which nothing asked for")


def _check_punctual(ledger, account, tick):
    entry, at = account.open_ticks[tick], ledger.machine.monotonic
    spec, late = entry.spec, ledger.machine.now() - tick
    if entry.was_paused and ledger.clock_stepped_at < entry.came_at:
        raise Broken(Promise.EXACT, account, f"ran the tick {tick}, which fell in a pause")
    if spec.pool and account.pool_full_at >= entry.came_at - _SLACK:
        return
    # A runner that serves its startup_delay takes up a tick that comes meanwhile.
    if _was_disturbed(ledger, account, entry.came_at - STARTUP_DELAY):
        if spec.catch_up:
            return
        # The grace is measured at the fire, after which the runner may still have to wait.
        allowed = max(spec.delay, account.spec.delay) + spec.grace
        allowed += STARTUP_DELAY + 2 * _DATABASE_WAIT
        if spec.pool and at - entry.came_at > allowed:
            return  # it may have been in line behind other starts when the trouble began
    elif account.locked_at >= entry.came_at and spec.catch_up:
        return
    else:
        allowed = spec.delay
        # A start keeps its slot until the dispatcher next finds that another program has its lock.
        mates = [one for one in ledger.accounts.values() if one.spec.pool == spec.pool]
        if spec.pool and any(one.locked_out_at >= entry.came_at - _LAUNCH_PAUSE for one in mates):
            allowed += _LAUNCH_PAUSE
    if late > allowed + _SLACK:
        raise Broken(Promise.AT_MOST_ONCE, account, f"ran the tick {tick} {late:.0f} s late")


def _was_disturbed(ledger, account, since):
    return max(ledger.troubled_at, account.killed_at, account.reinstalled_at) >= since


def _is_true(ledger, account, tick, reason):
    entry = account.open_ticks[tick]
    spec, since = entry.spec, entry.came_at
    match reason:
        case "paused":
            return entry.was_paused or account.paused_at >= since
        case "blackout":
            return spec.is_blacked_out(tick) or account.blacked_out_at >= since
        case "lock_held":
            # An earlier start that is in line for a pool counts as holding the lock.
            has_earlier_start = account.owed or next(iter(account.open_ticks)) < tick
            return account.locked_at >= since or bool(spec.pool and has_earlier_start)
        case "condition":
            return spec.has_condition and ledger.is_unplugged
        case "missed":
            # After a step back its time comes again, and the pause may be over by then.
            was_paused = entry.was_paused and ledger.clock_stepped_at < since
            has_better_reason = was_paused or spec.is_blacked_out(tick)
            return _was_disturbed(ledger, account, since) and not has_better_reason
    return False
