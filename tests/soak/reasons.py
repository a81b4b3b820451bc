"""Whether the reason of a skip is true, by what the soak did and what ran at the time.

A tick can be taken up until the next one comes, so a cause may lie anywhere in that span.
"""

from itertools import dropwhile

from tests.soak.plan import DELAY

# On a loaded machine a runner holds its lock for this long before and after its row says so.
SLACK = 10
# How long it takes to serve the starts that have gathered in an outage.
_BACKLOG = 40


def is_true(evidence, source, tick, skip):
    span = (tick, tick + source.period)
    if skip.reason == "paused":
        return bool(
            evidence.during(["pause"], source.name, tick, _taken_by(evidence, source, tick))
        )
    if skip.reason == "blackout":
        return source.is_blacked_out(tick)
    if source.is_blacked_out(tick):
        return False
    if skip.reason == "lock_held" and skip.detail:
        return bool(source.pool or source.depends_on) and _waited_its_turn(evidence, source, tick)
    if skip.reason == "lock_held":
        return (
            bool(evidence.during(["held lock"], source.name, *span))
            or _was_busy(evidence, source, tick)
            or _lost_the_lock_after_boot(evidence, source, tick)
        )
    if skip.reason == "blocked":
        return False  # no source here needs a recent success, and nobody stops a wait
    if evidence.during(["pause in force"], source.name, tick, tick):
        return False
    if evidence.is_of_cluster and _was_kept_from_database(evidence, until=span[1]):
        return True
    return _was_cut_short(evidence, source, *span) or _was_overloaded(evidence, tick)


def _taken_by(evidence, source, tick):
    """The latest time at which the gates can have seen it. Any wait in the queue puts that off."""
    if not (source.pool or source.depends_on or source.catch_up or _next_boot(evidence, tick)):
        return tick + source.period
    later = (run.began for run in evidence.runs_of[source.name] if run.began > tick + source.period)
    return min(later, default=float("inf"))


def _was_busy(evidence, source, tick):
    backlog = _BACKLOG if evidence.is_of_cluster else SLACK
    for run in evidence.runs_of[source.name]:
        if run.cause == "tick" and run.tick > tick:
            continue
        began, ended = run.tick if run.cause == "tick" else run.began - SLACK, run.ended + SLACK
        # A runner that waits for the database holds its lock meanwhile.
        for lock in evidence.during(["withheld database", "held write lock"], None, began, ended):
            began, ended = min(began, lock.began), max(ended, lock.ended + backlog)
        if began <= tick + source.period and ended >= tick:
            return True
    return False


def _waited_its_turn(evidence, source, tick):
    """Whether an earlier start was in line: the next to run, unless it was taken out.

    A pause can do that to any start. A tick that is taken out gets its skip only then.
    """
    later = (r for r in evidence.runs_of[source.name] if r.began > tick and r.cause != "manual")
    if (run := next(later, None)) and (run.cause != "tick" or run.tick < tick):
        return True
    skips = (skip for skip in evidence.skips if skip.source == source.name and skip.count)
    since = dropwhile(lambda skip: not skip.first <= tick <= skip.last, skips)  # in stored order
    if any(skip.last < tick for skip in since):
        return True
    return bool(evidence.during(["pause"], source.name, tick, _taken_by(evidence, source, tick)))


def _next_boot(evidence, tick):
    """If the power was off at the tick: when it came back, and the boot pass queued the tick."""
    return next((cut.ended for cut in evidence.during(["power cut"], None, tick, tick)), None)


def _lost_the_lock_after_boot(evidence, source, tick):
    """Whether its turn in the queue met an earlier start, or the runner of the next tick."""
    if not (boot := _next_boot(evidence, tick)):
        return False
    if (source.pool or source.depends_on) and _waited_its_turn(evidence, source, tick):
        return True
    next_tick, runs = tick + source.period, evidence.runs_of[source.name]
    return any(run.tick == next_tick and run.began <= boot + _BACKLOG for run in runs)


def _was_cut_short(evidence, source, first, last):
    return bool(evidence.during(["power cut", "killed runner"], source.name, first, last))


def _was_kept_from_database(evidence, until):
    kinds = ["withheld database", "held write lock"]
    return bool(evidence.during(kinds, None, until - _BACKLOG, until))


def _was_overloaded(evidence, tick):
    """Whether jobs with nothing to wait for began so late that a fire could miss its minute."""
    for name, jobs in evidence.jobs_of.items():
        fired = [job for job in jobs if job.tick and name.startswith("plain")]
        # A shared source draws its delay anew for each tick.
        delays = [] if evidence.is_of_cluster else [job.began - job.tick for job in fired]
        usual = min([DELAY, *delays])
        if any(0 <= job.began - tick <= 70 and job.began - job.tick > usual + 15 for job in fired):
            return True
    return False
