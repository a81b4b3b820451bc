"""The promises, checked against the evidence. Each check yields a sentence for each breach.

None of the product's code is used. No check asks for speed, so all hold on a loaded machine.
"""

import time
from collections import Counter, defaultdict
from itertools import pairwise
from statistics import median

from tests.soak import deadlines, files, reasons
from tests.soak.plan import DELAY, GRACE, POOLS, ROUND_TRIP

_KILLERS = {"interrupted": ["power cut", "lost host", "killed runner"], "failed": ["killed job"]}


def breaches(evidence):
    checks = [
        each_tick_is_one_run_or_one_skip,
        skips_are_true,
        no_tick_ran_that_was_barred,
        rows_agree_with_ledger,
        attempts_follow_failures,
        nothing_overlapped,
        no_pool_was_overfull,
        what_was_asked_for_ran,
        nothing_is_left,
        nothing_stale_looked_healthy,
        each_deadline_was_judged_once,
        verdicts_are_true,
        files.each_file_was_loaded,
        files.no_file_was_given_again,
        files.no_file_was_half_written,
        the_database_was_distant,
    ]
    return [breach for check in checks for breach in check(evidence)]


def summary(evidence):
    ticks = set(_ticks(evidence))
    ran = sum((run.source, run.tick) in ticks for run in evidence.runs if run.cause == "tick")
    skipped = Counter(s.reason for name, tick, s in _skipped(evidence) if (name, tick) in ticks)
    causes = Counter(run.cause for run in evidence.runs)
    statuses = Counter(run.status for run in evidence.runs)
    events = Counter(event.kind for event in evidence.events)
    lines = [
        f"{len(ticks)} ticks: {ran} ran, {skipped.total()} were skipped ({_listed(skipped)})",
        f"{len(evidence.runs)} runs ({_listed(causes)}; {_listed(statuses)})",
        _summary_of_deadlines(evidence),
        files.summary(evidence),
    ]
    if trips := [1000 * one for event in evidence.all_of("round trips") for one in event.found]:
        lines.append(
            f"{len(trips)} round trips to the database: {min(trips):.1f} ms at least, "
            f"{median(trips):.1f} ms in the median"
        )
    for hold in evidence.all_of("held write lock"):
        seconds = hold.ended - hold.began
        lines.append(f"The write lock was held for {seconds:.0f} s, with {hold.found} waiting")
    return "\n".join([*lines, f"Events: {_listed(events)}"])


def _summary_of_deadlines(evidence):
    due = set(_deadlines(evidence))
    verdicts = [one for one in evidence.verdicts if (one.source, one.due) in due]
    met, missed = sum(one.is_met for one in verdicts), sum(one.is_missed for one in verdicts)
    return f"{len(due)} deadlines: {met} met, {missed} missed, {len(due) - met - missed} not judged"


def each_tick_is_one_run_or_one_skip(evidence):
    records = Counter((run.source, run.tick) for run in evidence.runs if run.cause == "tick")
    records.update((name, tick) for name, tick, _ in _skipped(evidence))
    for name, tick in _ticks(evidence):
        if not records[name, tick]:
            yield f"{name}: the tick of {_clock(tick)} is lost"
    for (name, tick), count in records.items():
        if count > 1:
            yield f"{name}: the tick of {_clock(tick)} is on record {count} times"
        if tick not in evidence.sources[name].ticks(tick, tick):
            yield f"{name}: {_clock(tick)} is no tick"


def skips_are_true(evidence):
    for skip in evidence.skips:
        if skip.count != len(evidence.sources[skip.source].ticks(skip.first, skip.last)):
            yield f"{skip.source}: the skip from {_clock(skip.first)} miscounts its ticks"
    for name, tick, skip in _skipped(evidence):
        if not reasons.is_true(evidence, evidence.sources[name], tick, skip):
            yield f"{name}: the tick of {_clock(tick)} was skipped as {skip.reason}, untruly"


def no_tick_ran_that_was_barred(evidence):
    for run in (run for run in evidence.runs if run.cause != "manual"):
        source = evidence.sources[run.source]
        if source.is_blacked_out(run.began):
            yield f"{run.source}: run {run.id} began in a blackout"
        if evidence.during(["pause in force"], run.source, run.began, run.began):
            yield f"{run.source}: run {run.id} began in a pause"
        if run.cause == "tick" and run.began < run.tick:
            yield f"{run.source}: run {run.id} began before its tick"


def rows_agree_with_ledger(evidence):
    runs, jobs = {run.id: run for run in evidence.runs}, {}
    for job in evidence.jobs:
        run = runs.get(job.run_id)
        if jobs.setdefault(job.run_id, job) is not job:
            yield f"{job.source}: run {job.run_id} was executed twice"
        if not run or (run.source, run.tick, run.attempt) != (job.source, job.tick, job.attempt):
            yield f"{job.source}: the job of run {job.run_id} has no row that matches it"
    for run in evidence.runs:
        outcome = jobs[run.id].outcome if run.id in jobs else None
        was_killed = evidence.during(_KILLERS.get(run.status, []), run.source, run.began, run.ended)
        if run.status in _KILLERS and run.id not in jobs:  # its runner died before it had a row
            was_killed += evidence.during(["killed runner"], run.source, run.began - 60, run.ended)
        if run.status != outcome and not was_killed:
            yield f"{run.source}: run {run.id} is {run.status}, but its job says {outcome}"


def attempts_follow_failures(evidence):
    def was_paused_since(name, since):
        return evidence.during(["pause"], name, since, float("inf"))

    for name, source in evidence.sources.items():
        for before, run in pairwise([None, *evidence.runs_of[name], None]):
            is_retry_owed = (
                before
                and before.status != "success"
                and before.cause != "manual"
                and before.attempt <= source.retries
            )
            owed = (before.tick, before.attempt + 1) if is_retry_owed else None
            if run and run.attempt > 1 and (run.tick, run.attempt) != owed:
                yield f"{name}: run {run.id} is a retry of nothing"
            if is_retry_owed and not run and not was_paused_since(name, before.began):
                yield f"{name}: run {before.id} was never tried again"


def nothing_overlapped(evidence):
    for name, jobs in evidence.jobs_of.items():
        for before, job in pairwise(sorted(jobs, key=lambda job: job.began)):
            if job.began < before.last_seen:
                yield f"{name}: runs {before.run_id} and {job.run_id} overlapped"


def no_pool_was_overfull(evidence):
    """A run by hand may take a slot from a full pool, so those are left out."""
    members = defaultdict(list)
    for job in evidence.jobs:
        if (pool := evidence.sources[job.source].pool) and job.triggered_by != "manual":
            members[pool].append(job)
    for pool, jobs in members.items():
        for job in jobs:
            if sum(other.began <= job.began <= other.last_seen for other in jobs) > POOLS[pool]:
                yield f"{job.source}: run {job.run_id} overfilled the pool {pool}"


def what_was_asked_for_ran(evidence):
    def has_run(name, since, causes):
        return any(r.began >= since and r.cause in causes for r in evidence.runs_of[name])

    for kind, cause in [("trigger", "trigger"), ("run by hand", "manual")]:
        for event in evidence.all_of(kind):
            if not has_run(event.source, event.began, [cause]):
                yield f"{event.source}: the {kind} at {_clock(event.began)} is lost"
    for event in evidence.all_of("error"):
        yield f"A command failed at {_clock(event.began)}: {event.found}"
    for name, source in evidence.sources.items():
        upstream = [
            evidence.runs_of[other][-1] for other in source.after if evidence.runs_of[other]
        ]
        is_blocked = len(upstream) < len(source.after) or _is_blocked(evidence, name)
        for run in [] if is_blocked else upstream:
            if not has_run(name, run.began, ["after", "manual", "trigger"]):
                yield f"{name}: it did not follow run {run.id} of {run.source}"


def nothing_is_left(evidence):
    for run in evidence.runs:
        if run.status == "running":
            yield f"{run.source}: run {run.id} is still running"
    for name, what in evidence.waiting:
        if not (what == "after" and _is_blocked(evidence, name)):
            yield f"{name}: it still waits ({what})"


def nothing_stale_looked_healthy(evidence):
    for look in evidence.all_of("look"):
        for row in look.found:
            if fault := _fault_of_shown(evidence, look, row):
                yield f"{row['source']}: {row['state']} at {_clock(look.began)}, though {fault}"


def each_deadline_was_judged_once(evidence):
    """One in a pause is not judged at all. A verdict that was seen on the way must be the last."""
    counts = Counter()
    for name, due, is_met, is_missed in evidence.verdicts:
        counts[name, due] += is_met + is_missed
        if due not in evidence.sources[name].deadlines(due, due):
            yield f"{name}: {_clock(due)} is no deadline"
    for name, due in _deadlines(evidence):
        least = 0 if evidence.during(["pause"], name, due, due) else 1
        most = 0 if evidence.during(["pause in force"], name, due, due) else 1
        if not least <= counts[name, due] <= most:
            yield f"{name}: the deadline of {_clock(due)} was judged {counts[name, due]} times"
    seen = {tuple(verdict) for event in evidence.all_of("verdicts") for verdict in event.found}
    for name, due, is_met, is_missed in sorted(seen - set(evidence.verdicts)):
        if is_met or is_missed:
            yield f"{name}: the verdict on the deadline of {_clock(due)} has changed"


def verdicts_are_true(evidence):
    in_the_soak = set(_deadlines(evidence))
    for name, due, is_met, is_missed in evidence.verdicts:
        is_judged = (name, due) in in_the_soak and (is_met or is_missed)
        if is_judged and not deadlines.is_true(evidence, name, due, is_met):
            verdict = "met" if is_met else "missed"
            yield f"{name}: the deadline of {_clock(due)} was judged {verdict}, untruly"


def the_database_was_distant(evidence):
    measured = evidence.all_of("round trips")
    if evidence.is_of_cluster and not measured:
        yield "The delay was never measured"
    for event in measured:
        if min(event.found) < ROUND_TRIP:
            yield f"A round trip at {_clock(event.began)} took only {min(event.found):.3f} s"


def _fault_of_shown(evidence, look, row):
    source = evidence.sources[row["source"]]
    runs = [run for run in evidence.runs_of[source.name] if run.id <= (row["last_run_id"] or 0)]
    if any(job.began < look.began for job in evidence.jobs_of[source.name][len(runs) :]):
        return "a later job had begun"
    if row["state"] == "running" and not row["queued_cause"]:
        since = runs[-1].began if runs else 0
        if any(since < cut.began < look.began for cut in evidence.all_of("power cut")):
            return "the power had been cut since its run began"
    if row["state"] not in ("ok", "new"):
        return None
    if runs and runs[-1].status != "success":
        return f"run {runs[-1].id} had not succeeded"
    [soak] = evidence.all_of("soak")
    resumes = [e.ended for e in evidence.during(["pause"], source.name, 0, look.ended)]
    since = max(soak.began, *resumes, *(run.ended for run in runs[-1:]), 0)
    # A blackout puts the deadline off by its minute.
    owed = source.ticks(since + 1, look.began - DELAY - GRACE - 60 * source.has_blackout - 1)
    if any(not source.is_blacked_out(tick) for tick in owed):
        return f"it had not run since {_clock(since)}"
    return None


def _is_blocked(evidence, name):
    """Whether a source upstream of it, at any distance, ended the soak as a failure."""
    return any(
        any(run.status != "success" for run in evidence.runs_of[other][-1:])
        or _is_blocked(evidence, other)
        for other in evidence.sources[name].after
    )


def _ticks(evidence):
    [soak] = evidence.all_of("soak")
    for name, source in evidence.sources.items():
        for tick in source.ticks(soak.began, soak.ended):
            yield name, tick


def _deadlines(evidence):
    [soak] = evidence.all_of("soak")
    for name, source in evidence.sources.items():
        for due in source.deadlines(soak.began, soak.ended):
            yield name, due


def _skipped(evidence):
    for skip in evidence.skips:
        for tick in evidence.sources[skip.source].ticks(skip.first, skip.last):
            yield skip.source, tick, skip


def _clock(seconds):
    return time.strftime("%T", time.gmtime(seconds))


def _listed(counts):
    return ", ".join(f"{count} {name}" for name, count in counts.most_common())
