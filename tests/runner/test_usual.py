"""A run that is far from its source's habit, through the runner, the store and `accept`."""

import sys
import time

import pytest

from josh_units.commands.follow import SILENT
from josh_units.commands.foreground import dispatch_in_foreground, is_unattended
from josh_units.errors import DatabaseUnusable
from josh_units.host.manager import Service
from josh_units.model.run import Outcome, Run
from josh_units.model.source import Source
from josh_units.rules.usual import Sample
from josh_units.runner.comparison import Comparison
from josh_units.store import Store
from josh_units.text.times import DAY, HOUR, MINUTE, WEEK, to_utc_text
from tests.fakes import NOON
from tests.runner.test_commands import source

pytestmark = [pytest.mark.both_engines, pytest.mark.slow]

COUNT = "cat count > $JOSH_RECORDS_FILE"
FOLLOWER = '[source.b]\nafter = "a"\ncommand = "true"'
STEADY = (1000, 990, 1010, 1005, 995)
FALL = "loaded 100 records, usually 990 to 1,010"
FEED = """
import os

class Feed:
    def discover(self, context):
        first = context.state.get("next", 0)
        for number in range(first, int(open("count").read())):
            if number == 150 and os.path.exists("break"):
                os.unlink("break")
                raise OSError("gone")
            yield number
            context.state["next"] = number + 1
            if os.path.exists("break"):
                context.checkpoint()

    def fetch(self, number):
        return number

    def parse(self, number):
        return [number]

    def load(self, records):
        pass
"""


def add_runs(site, runs, name="a"):
    """Insert successes, each given as its start, its records and its seconds."""
    rows = ", ".join(
        f"('{name}', 'success', '{to_utc_text(at)}', '{to_utc_text(at + seconds)}', {records})"
        for at, records, seconds in runs
    )
    columns = "source, status, started_at, finished_at, records_loaded"
    site.sql(f"INSERT INTO ingestion_runs ({columns}) VALUES {rows}")


def with_habit(site, config, counts=STEADY):
    site.install(config)
    add_runs(site, [(time.time() - 20 + n, count, 0.1) for n, count in enumerate(counts)])


def load(site, count, verb="run"):
    (site.work("a") / "count").write_text(str(count))
    site.cli(verb, "a", code=None)
    return site.runs("a")[-1]


def health(site):
    return next(row for row in site.json("status") if row["source"] == "a")


def test_a_fall_and_then_an_empty_run_are_both_told(site):
    site.install(source(COUNT))
    assert [load(site, count)["warning"] for count in STEADY] == [None] * 5
    row = load(site, 100)
    assert (row["status"], row["warning"], row["unusual"]) == ("success", FALL, FALL)
    load(site, 0)
    assert health(site)["warning"] == "loaded 0 records, usually 990 to 1,010"
    assert load(site, 1000)["warning"] is None


def test_neither_a_backfill_nor_a_source_that_ignores_it_is_compared(site):
    with_habit(site, source(COUNT))
    assert load(site, 100, "backfill")["warning"] is None
    site.install(source(COUNT, 'unusual = "ignore"'))
    assert load(site, 100)["warning"] is None


def test_accept_ends_the_warning_and_the_new_level_is_guarded(site):
    with_habit(site, source(COUNT))
    run_id = load(site, 100)["id"]
    answer = {"source": "a", "run_id": run_id, "unusual": FALL, "had_failed": False}
    assert site.json("accept", "a") == answer
    assert health(site)["warning"] is None
    assert load(site, 100)["warning"] is None
    assert load(site, 0)["warning"] == "loaded 0 records, usually 100"


def test_failures_hold_the_chain_until_they_are_accepted(site):
    with_habit(site, source(COUNT, f'unusual = "fail"\n{FOLLOWER}'))
    assert {(row["status"], row["error"]) for row in (load(site, 100) for _ in range(5))} == {
        ("failed", FALL)
    }
    assert (site.states()["a"], site.runs("b")) == ("failed", [])
    assert "counts as a success" in site.cli("accept", "a").stdout
    assert (health(site)["state"], health(site)["warning"]) == ("ok", None)
    assert [run["status"] for run in site.runs("b")] == ["success"]
    assert load(site, 100)["status"] == "success"


def test_accept_needs_a_run_that_did_its_work(site):
    site.install(source("false"))
    assert "has no run" in site.cli("accept", "a", code=2).stderr
    assert "Did you mean" in site.cli("accept", "aa", code=2).stderr
    site.cli("run", "a", code=1)
    assert "did not succeed" in site.cli("accept", "a", code=2).stderr
    assert site.states()["a"] == "failed"


def feed(site, keys):
    config = f'[source.a]\nclass = "feed:Feed"\npython = "{sys.executable}"\n{keys}\n'
    site.write("feed.py", FEED)
    with_habit(site, f'{config}environment.PYTHONPATH = "{site.folder}"', [200] * 5)


def test_a_class_that_fails_for_being_unusual_keeps_its_earlier_state(site):
    feed(site, 'unusual = "fail"')
    assert load(site, 20)["error"] == "loaded 20 records, usually 200"
    assert site.json("state", "a")["state"] == {}


def test_the_attempts_of_a_class_are_added_up(site):
    feed(site, 'retry = ["1s"]')
    (site.work("a") / "count").write_text("200")
    (site.work("a") / "break").touch()
    site.cli("trigger", "a", code=1)
    site.bring_retries_forward()
    dispatch_in_foreground(site.scope, SILENT, is_unattended)
    last = site.runs("a")[-1]
    assert (last["attempt"], last["records_loaded"], last["warning"]) == (2, 50, None)


def test_bytes_are_those_of_the_job_and_its_children_alone(site):
    site.install(source("sh -c 'head -c $(cat count) /dev/zero > dump'; printf %5000s x"))
    for _ in range(5):  # what is printed counts once, though the runner writes it again
        assert 30_005_000 <= load(site, 30_000_000)["bytes_written"] < 30_005_100
    assert load(site, 20)["warning"] == "wrote 5 kB, usually 30 MB"


def habit_of(site, at, zone="UTC"):
    with Store(site.scope) as store:
        return store.read_habit(Run(10**6, "a", "incremental", "manual", to_utc_text(at)), zone)


def test_the_same_hour_of_earlier_weeks_is_found_among_other_runs(site):
    site.install(source("true"))
    hours = range(int(NOON - 7 * WEEK), int(NOON), HOUR)
    add_runs(site, [(at, 5000 if (NOON - at) % WEEK == 0 else 200, 1) for at in hours])
    add_runs(site, [(at, 7, 1) for at in hours], "other")
    habit = habit_of(site, NOON)
    assert habit.difference(Sample(0, 200)) == "loaded 200 records, usually 5,000"
    assert habit.difference(Sample(0, 5000)) is None


@pytest.mark.sqlite
def test_spoiled_rows_are_passed_over(site):
    with_habit(site, source(COUNT), [1000] * 4 + [*STEADY])
    changes = (
        "records_loaded = 'many', bytes_written = x'00'",
        "records_loaded = -20, bytes_written = 9e999",
        "started_at = 'never', finished_at = 3",
        "scheduled_for = '0001-01-01', finished_at = '9999-12-31'",
    )
    for run_id, change in enumerate(changes, 1):
        site.sql(f"UPDATE ingestion_runs SET {change} WHERE id = {run_id}")
    assert load(site, 100)["warning"] == FALL


def begin(site, systemd):
    site.install(source("true", 'schedule = "0 12 * * *"\ntimezone = "UTC"'))
    add_runs(site, [(NOON - n * DAY, 1000, (48 + n % 6) * MINUTE) for n in range(8, 0, -1)])
    systemd.clock.now = NOON
    run = systemd.fire("a", "by-hand")
    attempt = systemd.attempts["a"]
    return attempt, Comparison(Source("a"), run, "UTC", attempt.store, systemd.journal)


def test_a_run_far_over_its_time_is_told_while_it_runs(site, systemd, clock):
    _, comparison = begin(site, systemd)
    systemd.woken.clear()
    for _ in range(2):  # after a minute it reads the habit, and so knows when to look again
        seconds = comparison.watch()
        assert systemd.health()["a"].unusual is None
        clock.sleep(seconds + 1)
    assert comparison.watch() > DAY
    assert systemd.health()["a"].warning == "has run for over 2h30m, usually 48m to 53m"
    assert (systemd.states()["a"], systemd.woken) == ("running", [Service.HEALTH_PASS])
    systemd.end("a")


def test_a_habit_that_cannot_be_read_leaves_the_outcome(site, systemd, monkeypatch):
    attempt, comparison = begin(site, systemd)
    outcome = Outcome("success", records_loaded=3)
    assert attempt.compare(comparison, outcome, 3).unusual.startswith("loaded 3 records")

    def refuse(*_):
        raise DatabaseUnusable("it is damaged", "")

    monkeypatch.setattr(Store, "read_habit", refuse)
    assert attempt.compare(comparison, outcome, 3) == outcome
    systemd.end("a")
