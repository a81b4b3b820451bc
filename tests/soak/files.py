"""The judge's checks of watched files: what the soak wrote, against what the jobs say they got."""

from tests.soak.plan import SETTLE


def each_file_was_loaded(evidence):
    for name, file in sorted(_written(evidence) - _loaded(evidence)):
        if not _waits_after_a_failure(evidence, name, file):
            yield f"{name}: {file} was given to no successful run"


def no_file_was_given_again(evidence):
    stalled = _stalled(evidence)
    for name, jobs in evidence.jobs_of.items():
        done, successes = set(), {run.id for _, run in evidence.successes_of(name)}
        for job in sorted(jobs, key=lambda job: job.began):
            for file in sorted(done & job.files.keys()):
                yield f"{name}: {file} was given again, to run {job.run_id}"
            if job.run_id in successes:
                # The second half of a stalled file may have come after the run was given it.
                done |= {f for f in job.files if job.began > stalled.get((name, f), 0) + SETTLE}


def no_file_was_half_written(evidence):
    stalled = _stalled(evidence)
    for job in evidence.jobs:
        for file, is_whole in job.files.items():
            if not is_whole and (job.source, file) not in stalled:
                yield f"{job.source}: {file} was given to run {job.run_id} half written"


def summary(evidence):
    written, loaded = _written(evidence), _loaded(evidence)
    given = sum(len(job.files) for job in evidence.jobs)
    return (
        f"{len(written)} files: {len(loaded)} loaded, {len(written - loaded)} left, "
        f"given {given} times in all; the soak stalled over {len(_stalled(evidence))}"
    )


def _written(evidence):
    return {(event.source, event.found) for event in evidence.all_of("file")}


def _loaded(evidence):
    return {
        (name, file)
        for name in evidence.sources
        for job, _ in evidence.successes_of(name)
        for file, is_whole in job.files.items()
        if is_whole
    }


def _stalled(evidence):
    """When each file was finished that a busy machine had kept half written until it settled."""
    return {
        (event.source, event.found): event.ended
        for event in evidence.all_of("file")
        if event.ended - event.began >= SETTLE
    }


def _waits_after_a_failure(evidence, name, file):
    """The files of a failed run start nothing, so those of a source's last run are left over."""
    failed = [run.id for run in evidence.runs_of[name][-1:] if run.status == "failed"]
    return any(job.run_id in failed and file in job.files for job in evidence.jobs_of[name])
