"""The judge passes a true record, and names each way in which one is doctored."""

import pytest

from tests.soak.evidence import Event, Evidence, Run, Skip, Verdict, read_ledger
from tests.soak.judge import breaches
from tests.soak.plan import Source

SOURCES = {"a": Source("a", pool="one"), "b": Source("b", minutes=2, pool="one")}
LEDGER = """\
start 61 a 1 1970-01-01T00:01:00.000Z 1 scheduler 11
success 125 a 1 1970-01-01T00:01:00.000Z 1 scheduler 11
start 127 b 2 1970-01-01T00:02:00.000Z 1 scheduler 12
success 130 b 2 1970-01-01T00:02:00.000Z 1 scheduler 12
start 181 a 3 1970-01-01T00:03:00.000Z 1 scheduler 13
success 182 a 3 1970-01-01T00:03:00.000Z 1 scheduler 13
"""
RUNS = [
    Run(1, "a", "tick", 1, "success", 60, 60.5, 125.5),
    Run(2, "b", "tick", 1, "success", 120, 126, 131),
    Run(3, "a", "tick", 1, "success", 180, 180.5, 183),
]
SKIP = Skip("a", "lock_held", None, 1, 120, 120)


@pytest.fixture
def judge(tmp_path):
    def judge(ledger=LEDGER, runs=RUNS, skips=(SKIP,), events=(), waiting=(), setup="system"):
        (tmp_path / "ledger").write_text(ledger)
        jobs = read_ledger(tmp_path / "ledger")
        events = [Event("soak", 30, 180, found=setup), *events]
        return "\n".join(breaches(Evidence(SOURCES, events, jobs, runs, skips, waiting, [])))

    return judge


def shown(state, at):
    row = {"source": "a", "state": state, "last_run_id": 3, "queued_cause": None}
    return Event("look", at, at + 1, found=[row])


def test_a_run_that_is_recorded_after_its_runners_death_needs_that_kill(judge):
    runs = [*RUNS[:2], RUNS[2]._replace(status="interrupted", ended=180.5)]
    record = {"ledger": LEDGER.partition("start 181")[0], "runs": runs}
    assert "its job says None" in judge(**record)
    assert "its job says" not in judge(**record, events=[Event("killed runner", 180, 180.1, "a")])


def test_a_true_record_passes(judge):
    assert judge(events=[shown("ok", 200), shown("late", 500)]) == ""


@pytest.mark.parametrize(
    ("doctored", "breach"),
    [
        ({"ledger": LEDGER + LEDGER.splitlines(keepends=True)[4]}, "run 3 was executed twice"),
        ({"ledger": LEDGER.replace("start 181", "start 124")}, "runs 1 and 3 overlapped"),
        ({"ledger": LEDGER.replace("start 127", "start 124")}, "run 2 overfilled the pool one"),
        ({"ledger": LEDGER.replace("success 182", "failed 182")}, "its job says failed"),
        ({"ledger": LEDGER.partition("start 181")[0]}, "run 3 is success, but its job says None"),
        ({"ledger": LEDGER.replace("00:03:00", "00:02:00")}, "run 3 has no row that matches"),
        ({"skips": []}, "the tick of 00:02:00 is lost"),
        ({"skips": [SKIP._replace(last=180, count=2)]}, "00:03:00 is on record 2 times"),
        ({"skips": [SKIP._replace(count=2)]}, "miscounts"),
        ({"skips": [SKIP._replace(reason="missed")]}, "as missed, untruly"),
        ({"skips": [SKIP._replace(reason="paused")]}, "as paused, untruly"),
        ({"skips": [SKIP._replace(reason="blackout")]}, "as blackout, untruly"),
        ({"skips": [SKIP._replace(reason="blocked")]}, "as blocked, untruly"),
        ({"skips": [SKIP._replace(detail="waiting for pool one")]}, "as lock_held, untruly"),
        ({"runs": [RUNS[0]._replace(ended=70), *RUNS[1:]]}, "as lock_held, untruly"),
        ({"runs": [*RUNS[:2], RUNS[2]._replace(status="running")]}, "run 3 is still running"),
        ({"runs": [*RUNS[:2], RUNS[2]._replace(attempt=2)]}, "run 3 is a retry of nothing"),
        ({"waiting": [("b", "tick")]}, "b: it still waits"),
        ({"events": [Event("pause in force", 170, 190, "a")]}, "run 3 began in a pause"),
        ({"events": [Event("trigger", 170, 171, "a")]}, "the trigger at 00:02:50 is lost"),
        ({"events": [shown("ok", 500)]}, "it had not run since 00:03:03"),
        ({"events": [Event("power cut", 190, 195), shown("running", 200)]}, "power had been cut"),
        ({"events": [Event("round trips", 50, 51, found=[0.031, 0.002])]}, "took only 0.002 s"),
    ],
)
def test_a_doctored_record_fails(judge, doctored, breach):
    assert breach in judge(**doctored)


@pytest.mark.parametrize(("until", "is_true"), [(185, True), (130, False)])
def test_a_held_write_lock_excuses_a_tick_only_if_the_next_overtook_it(judge, until, is_true):
    missed, held = SKIP._replace(reason="missed"), Event("held write lock", 115, until)
    assert ("untruly" not in judge(skips=[missed], events=[held], setup="cluster")) == is_true


@pytest.mark.parametrize("was_in_line", [True, False])
def test_a_tick_was_in_line_only_if_its_skip_is_stored_after_the_next_ones(judge, was_in_line):
    behind = Skip("a", "lock_held", "waiting for pool one", 1, 180, 180)
    found = judge(runs=RUNS[:2], skips=[behind, SKIP] if was_in_line else [SKIP, behind])
    assert ("00:03:00" not in found) == was_in_line, found


@pytest.mark.parametrize(
    ("next_cause", "events", "is_true"),
    [
        ("trigger", [Event("power cut", 170, 200)], True),
        ("manual", [Event("power cut", 170, 200)], False),
        ("trigger", [], False),
    ],
)
def test_a_tick_of_a_power_cut_may_lose_the_lock_to_a_start_in_line(
    judge, next_cause, events, is_true
):
    runs = [*RUNS[:2], Run(3, "a", next_cause, 1, "success", None, 260, 263)]
    found = judge(runs=runs, skips=[SKIP._replace(last=180, count=2)], events=events)
    assert ("00:03:00 was skipped as lock_held, untruly" not in found) == is_true, found


@pytest.mark.parametrize(("boot", "is_true"), [(230, True), (190, False)])
def test_a_tick_of_a_power_cut_may_meet_the_next_only_soon_after_the_boot(judge, boot, is_true):
    runs = [*RUNS[:2], Run(3, "a", "tick", 1, "success", 240, 260, 263)]
    events = [Event("power cut", 170, boot)]
    found = judge(runs=runs, skips=[SKIP._replace(last=180, count=2)], events=events)
    assert ("00:03:00 was skipped as lock_held, untruly" not in found) == is_true, found


def test_a_cluster_whose_delay_was_not_measured_fails():
    events = [Event("soak", 30, 180, found="cluster")]
    assert breaches(Evidence({}, events, [], [], [], [], [])) == ["The delay was never measured"]
    events.append(Event("round trips", 50, 51, found=[0.031]))
    assert breaches(Evidence({}, events, [], [], [], [], [])) == []


def ran(name, began, ended, status="success", *, by="scheduler", files=(), row_ends=None):
    """The lines of one job, and its row. Its start serves as its id."""
    about = f"{name} {began} - 1 {by} 11"
    lines = [f"start {began} {about}", *(f"given {began} {about} {file}" for file in files)]
    row = Run(began, name, "after", 1, status, None, began - 0.5, row_ends or ended + 0.5)
    return [*lines, f"{status} {ended} {about}"], row


@pytest.fixture
def judge_jobs(tmp_path):
    """Gives the breaches that speak of a subject, since these records leave the ticks out."""

    def judge_jobs(subject, sources, jobs, events=(), verdicts=(), setup="system"):
        (tmp_path / "ledger").write_text("".join(f"{one}\n" for lines, _ in jobs for one in lines))
        evidence = Evidence(
            sources={source.name: source for source in sources},
            events=[Event("soak", 90, 180, found=setup), *events],
            jobs=read_ledger(tmp_path / "ledger"),
            runs=[row for _, row in jobs],
            skips=[],
            waiting=[],
            verdicts=list(verdicts),
        )
        return [breach for breach in breaches(evidence) if subject in breach]

    return judge_jobs


TICKING = [Source("a", ready_every=3)]
CHAINED = [Source("up"), Source("a", minutes=0, after=("up",), ready_every=3)]
UNSCHEDULED = [Source("a", minutes=0, ready_every=1)]
MET, MISSED = Verdict("a", 180, True, False), Verdict("a", 180, False, True)


def paused(name, began, ended):
    return [Event("pause", began - 2, ended + 2, name), Event("pause in force", began, ended, name)]


@pytest.mark.parametrize(
    ("sources", "jobs", "events", "true"),
    [
        (TICKING, [ran("a", 125, 130)], [], MET),
        (TICKING, [ran("a", 125, 130, "failed")], [], MISSED),
        (TICKING, [ran("a", 115, 130)], [], MISSED),
        (TICKING, [ran("a", 125, 181)], [], MISSED),
        (TICKING, [ran("a", 125, 179, row_ends=181)], [], None),
        (TICKING, [ran("a", 125, 130, row_ends=181)], [], MET),
        (TICKING, [ran("a", 125, 150)], [Event("held write lock", 145, 185)], None),
        (TICKING, [ran("a", 125, 130)], [Event("held write lock", 145, 185)], MET),
        (TICKING, [ran("a", 125, 200, row_ends=130)], [], MISSED),
        (CHAINED, [ran("up", 125, 130), ran("a", 135, 140)], [], MET),
        (CHAINED, [ran("up", 125, 130, "failed"), ran("a", 135, 140)], [], MISSED),
        (CHAINED, [ran("a", 122, 140), ran("up", 125, 130)], [], MISSED),
        (CHAINED, [ran("a", 122, 140, by="manual")], [], MET),
        (CHAINED, [ran("a", 115, 140, by="manual")], [], MISSED),
        (CHAINED, [ran("a", 135, 140)], paused("up", 170, 190), MET),
        (CHAINED, [ran("a", 135, 140)], paused("up", 181, 190), None),
    ],
)
def test_only_the_true_verdict_passes(judge_jobs, sources, jobs, events, true):
    for verdict, word in [(MET, "met"), (MISSED, "missed")]:
        breach = f"a: the deadline of 00:03:00 was judged {word}, untruly"
        found = judge_jobs("deadline", sources, jobs, events, [verdict])
        assert found == ([] if true in (verdict, None) else [breach])


def test_only_in_a_cluster_may_a_chained_run_begin_while_its_input_runs(judge_jobs):
    during, before = ([ran("up", 125, 130), ran("a", began, 140)] for began in (127, 122))
    assert judge_jobs("deadline", CHAINED, during, [], [MET])
    assert not judge_jobs("deadline", CHAINED, during, [], [MET], "cluster")
    assert judge_jobs("deadline", CHAINED, before, [], [MET], "cluster")


def test_the_run_that_catches_up_does_not_meet_the_next_deadline(judge_jobs):
    def judge(jobs, verdict):
        return judge_jobs("deadline", UNSCHEDULED, jobs, [], [MISSED._replace(due=120), verdict])

    once, twice = [ran("a", 125, 130)], [ran("a", 125, 130), ran("a", 135, 140)]
    assert not judge(once, MISSED)
    assert not judge(twice, MET)
    assert judge(once, MET)
    assert judge(twice, MISSED)


@pytest.mark.parametrize(
    ("verdicts", "events", "breach"),
    [
        ([], [], "was judged 0 times"),
        ([MET._replace(is_met=False)], [], "was judged 0 times"),
        ([MET, MET], [], "was judged 2 times"),
        ([MET._replace(is_missed=True)], [], "was judged 2 times"),
        ([MET], paused("a", 170, 190), "was judged 1 times"),
        ([MET, MET._replace(due=120)], [], "00:02:00 is no deadline"),
        ([MET], [Event("verdicts", 185, 186, found=[list(MISSED)])], "has changed"),
        ([MET], [Event("verdicts", 185, 186, found=[list(MET)])], None),
        ([], paused("a", 170, 190), None),
    ],
)
def test_a_deadline_is_judged_once(judge_jobs, verdicts, events, breach):
    found = judge_jobs("deadline", TICKING, [ran("a", 125, 130)], events, verdicts)
    assert [breach in one for one in found] == ([True] if breach else [])


WATCHING = [Source("a", minutes=0, watches=True)]
WHOLE, HALF = ["1.csv whole"], ["1.csv half"]
WRITTEN, STALLED = Event("file", 90, 97, "a", "1.csv"), Event("file", 90, 126, "a", "1.csv")
LOADED, FAILED = ran("a", 125, 130, files=WHOLE), ran("a", 115, 120, "failed", files=WHOLE)
UNRECORDED = FAILED[0][:-1], FAILED[1]._replace(status="interrupted")


@pytest.mark.parametrize(
    ("written", "jobs", "breach"),
    [
        (WRITTEN, [LOADED], None),
        (WRITTEN, [FAILED, LOADED], None),
        (WRITTEN, [UNRECORDED, LOADED], None),
        (WRITTEN, [FAILED], None),
        (WRITTEN, [], "was given to no successful run"),
        (WRITTEN, [UNRECORDED], "was given to no successful run"),
        (WRITTEN, [ran("a", 115, 120, "failed")], "was given to no successful run"),
        (WRITTEN, [FAILED, ran("a", 125, 130)], "was given to no successful run"),
        (WRITTEN, [LOADED, ran("a", 145, 150, files=WHOLE)], "was given again, to run 145"),
        (WRITTEN, [ran("a", 93, 94, "failed", files=HALF), LOADED], "to run 93 half written"),
        (STALLED, [ran("a", 105, 110, files=HALF), ran("a", 145, 150, files=WHOLE)], None),
        (STALLED, [ran("a", 105, 110, files=HALF)], "was given to no successful run"),
        (STALLED, [ran("a", 145, 150, files=WHOLE), ran("a", 155, 160, files=WHOLE)], "again"),
    ],
)
def test_a_file_is_loaded_once_and_whole(judge_jobs, written, jobs, breach):
    found = judge_jobs("1.csv", WATCHING, jobs, [written])
    assert [breach in one for one in found] == ([True] if breach else [])
