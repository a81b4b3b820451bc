"""Checkpoints, remembered references and the verb `state`."""

import enum
import json
import random
import sqlite3
import sys
from collections import Counter
from contextlib import closing

import pytest

from josh_units.commands.follow import SILENT
from josh_units.commands.foreground import dispatch_in_foreground, is_unattended
from josh_units.guest.storable import reference_text
from tests.needs import wait_for

pytestmark = [pytest.mark.both_engines, pytest.mark.slow]

APPLICATION = """
import json, os, signal, time

def note(line):
    with open("log", "a") as file:
        print(line, file=file)

class Feed:
    '''Does as plan.json says. A step is named like "fetch 3".'''

    def __init__(self):
        self.plan = json.load(open("plan.json"))

    def step(self, name, number):
        step = f"{name} {number}"
        if step == self.plan.get("kill"):
            os.kill(os.getpid(), signal.SIGKILL)
        if step == self.plan.get("raise"):
            raise KeyboardInterrupt
        if step in self.plan.get("wait", ()):
            open(step, "w").close()
            while os.path.exists(step):
                time.sleep(0.02)

    def discover(self, context):
        self.session, self.context = "logged in", context
        for number in range(context.state.get("next", 0), self.plan["end"]):
            self.step("discover", number)
            yield number
            context.state["next"] = number + 1
            self.step("moved", number)
            if number % self.plan.get("every", 1) == 0:
                context.checkpoint()
                note(f"checkpoint {number}")
                self.step("saved", number)

    def fetch(self, number):
        assert self.session
        self.step("fetch", number)
        if number in self.plan.get("bad", ()):
            raise OSError("500 \\udc80")
        return number

    def parse(self, number):
        return [number]

    def load(self, records):
        note(f"load {records[0]}")
        self.step("loaded", records[0])

class Custom(Feed):
    pass
"""


class Feed:
    def __init__(self, site, limit=10, methods="", keys=""):
        self.site = site
        site.write("app.py", APPLICATION + methods)
        site.install(
            f'[source.a]\nclass = "app:Custom"\npython = "{sys.executable}"\n'
            f'working_directory = "."\nmax_failed_items = {limit}\n{keys}'
        )

    def plan(self, **plan):
        self.site.write("plan.json", json.dumps(plan))
        self.site.write("log", "")

    def run(self, verb="run", **plan):
        self.plan(**plan)
        self.site.cli(verb, "a", code=None)
        return self.site.runs("a")[-1]

    def log(self, kind="load"):
        lines = (self.site.folder / "log").read_text().splitlines()
        return [int(line.split()[1]) for line in lines if line.startswith(kind)]

    def saved(self):
        rows = self.site.sql("SELECT state FROM ingestion_state")
        failed = self.site.sql("SELECT reference FROM ingestion_failed_items")
        state = json.loads(rows[0]["state"]) if rows else {}
        return state.get("next", 0), sorted(json.loads(row["reference"]) for row in failed)


@pytest.mark.parametrize(("seed", "limit", "every"), [(1, 0, 1), (2, 3, 4), (3, 100, 3)])
def test_killed_at_random_it_loses_nothing_and_repeats_only_the_unsaved(site, seed, limit, every):
    chance, feed = random.Random(seed), Feed(site, limit)
    loads, unsaved, ends = Counter(), Counter(), Counter()
    for is_last in [False] * 11 + [True]:
        start, remembered = feed.saved()
        end = start + 14
        ahead = [*remembered, *range(start, end)]
        step = chance.choice(["fetch", "loaded", "loaded", "discover", "moved"])
        cut = {chance.choice(["kill", "kill", "raise"]): f"{step} {chance.choice(ahead)}"}
        plan = {} if is_last else {"bad": [n for n in ahead if chance.random() < 0.2], **cut}
        ends[feed.run(end=end, every=every, **plan)["status"]] += 1
        cursor, still_remembered = feed.saved()
        loads.update(feed.log())
        unsaved.update(n for n in feed.log() if n >= cursor or n in still_remembered)
        assert set(range(cursor)) <= {*loads, *still_remembered}
        assert len(still_remembered) <= limit
        assert len(feed.log()) == len(set(feed.log()))
        # Every checkpoint holds that was made before a failure which had to stop the state.
        lost = [n for n in plan.get("bad", ()) if n >= start and n not in still_remembered]
        kept = [n + 1 for n in feed.log("checkpoint") if n < min(lost, default=end)]
        assert cursor >= max(kept, default=start)
    assert ends["failed"] >= 6
    assert feed.saved() == (end, [])
    assert [n for n in range(end) if not 1 <= loads[n] <= 1 + unsaved[n]] == []


def test_a_bad_reference_is_remembered_until_it_loads(site):
    feed = Feed(site)
    row = feed.run(end=4, bad=[1, 2])
    assert (row["status"], row["items_failed"], feed.saved()) == ("success", 2, (4, [1, 2]))
    assert "2 failed references are remembered" in row["warning"]
    row = feed.run(end=4, bad=[2])  # `discover` ends without a yield
    assert (row["status"], feed.log(), feed.saved()) == ("success", [1], (4, [2]))
    [item] = site.json("state", "a")["failed"]
    assert (item["attempts"], item["run_id"], item["error"]) == (2, 2, "fetch: OSError: 500 ?")
    row = feed.run(end=5)
    assert (row["warning"], feed.log(), feed.saved()) == (None, [2, 4], (5, []))


def test_a_run_fails_if_every_new_reference_does_and_each_is_tried_once(site):
    feed = Feed(
        site, methods="    def discover(self, c): self.session = c.state['next'] = 9; return [1, 2]"
    )
    row = feed.run(bad=[1, 2])
    assert "2 of 2 references failed; no new one succeeded" in row["error"]
    assert feed.saved() == (0, [1, 2])
    row = feed.run(bad=[2])
    assert (row["status"], row["items_discovered"], row["items_failed"]) == ("success", 2, 1)
    assert (feed.log(), feed.saved()) == ([1], (9, [2]))


def test_a_reference_stays_new_until_a_run_has_succeeded(site):
    feed = Feed(site)
    assert [feed.run(end=2, bad=[0, 1])["status"] for _ in range(2)] == ["failed", "failed"]
    assert [feed.run(end=2, bad=[1])["status"] for _ in range(2)] == ["success", "success"]


@pytest.mark.parametrize(
    ("first", "second", "error"),
    [
        (
            {"every": 9, "kill": "fetch 4"},
            {"end": 4},
            "min_records is 5, but its attempts loaded 4",
        ),
        ({"kill": "fetch 4"}, {"end": 5}, None),
        ({"end": 4, "bad": [0]}, {"end": 5}, None),
    ],
)
def test_min_records_counts_no_row_of_a_series_twice(site, first, second, error):
    feed = Feed(site, keys='min_records = 5\nretry = "1h"\nmode = "on-demand"')
    assert feed.run("trigger", **{"end": 9} | first)["status"] == "failed"
    site.bring_retries_forward()
    feed.plan(**second)
    dispatch_in_foreground(site.scope, SILENT, is_unattended)
    assert [(row["attempt"], row["error"]) for row in site.runs("a")[1:]] == [(2, error)]


def test_the_state_stops_at_a_failure_past_the_limit(site):
    feed = Feed(site, limit=1)
    row = feed.run(end=6, bad=[1, 3])
    assert "cannot be remembered (max_failed_items is 1" in row["error"]
    assert (feed.log(), feed.saved()) == ([0, 2, 4, 5], (3, [1]))


def test_a_reference_that_json_would_change_fails_the_run_and_says_why(site):
    feed = Feed(site, methods="    def discover(self, c): return [(1, 2)]")
    assert "cannot be remembered (JSON does not return a tuple" in feed.run()["error"]
    assert feed.saved() == (0, [])


@pytest.mark.parametrize(
    "reference",
    [[(1,)], {1: 2}, b"", float("nan"), "x" * 4095, enum.IntEnum("Kind", "a").a, {"a": {1}}],
    ids=lambda reference: repr(reference)[:12],
)
def test_what_cannot_be_remembered(reference):
    with pytest.raises(ValueError, match="JSON"):
        reference_text(reference)


EARLY = """
    def discover(self, context):
        self.session, self.context = "logged in", context
        for number in range(context.state.get("next", 0), self.plan["end"]):
            context.state["next"] = number + 1
            {}
"""


LOGGED_IN = "    def discover(self, c):\n        self.session, self.context = 1, c\n        "
FROM_STATE = "range(c.state.get('next', 0), 6"
SAVING_LOAD = "\n    def load(self, records): super().load(records); self.context.checkpoint()"
AHEAD = {
    "before the yield": (EARLY.format("context.checkpoint(); yield number"), 3),
    "now and then": (
        EARLY.format("if number % 2: context.checkpoint()\n            yield number"),
        2,
    ),
    "before a page": (
        f"{LOGGED_IN}for n in {FROM_STATE}, 2):\n"
        "            c.state['next'] = n + 2; c.checkpoint()\n            yield from (n, n + 1)",
        2,
    ),
    "in load, within a page": (
        f"{LOGGED_IN}for n in {FROM_STATE}, 2):\n"
        f"            c.state['next'] = n + 2; yield from (n, n + 1){SAVING_LOAD}",
        2,
    ),
    "before a list": (
        f"{LOGGED_IN}r = list({FROM_STATE})); c.state['next'] = 6; c.checkpoint(); return r",
        0,
    ),
    "in load, within a list": (
        f"{LOGGED_IN}r = list({FROM_STATE})); c.state['next'] = 6; return r{SAVING_LOAD}",
        0,
    ),
    "in parse": (
        f"{LOGGED_IN}return list({FROM_STATE}))\n    def parse(self, n):\n"
        "        self.context.state['next'] = n + 1; self.context.checkpoint(); return [n]",
        3,
    ),
}


@pytest.mark.parametrize("shape", AHEAD)
def test_an_early_checkpoint_counts_only_once_its_references_are_done(site, shape):
    methods, cursor = AHEAD[shape]
    feed = Feed(site, methods=methods)
    feed.run(end=6, kill="loaded 3")
    assert feed.saved() == (cursor, [])
    row = feed.run(end=6)
    assert (row["status"], row["warning"], feed.log()) == ("success", None, [*range(cursor, 6)])


def test_a_checkpoint_in_a_retry_does_not_cover_the_reference_that_waits(site):
    load = "    def load(self, records): self.context.checkpoint()"
    feed = Feed(site, methods=EARLY.format("yield number") + load)
    assert feed.run(end=2, bad=[0])["status"] == "success"
    feed.run(end=4, kill="fetch 2")
    assert feed.saved() == (2, [])


def test_a_checkpoint_in_an_abandoned_discover_saves_nothing(site):
    body = "try: yield number\n            finally: context.checkpoint()"
    feed = Feed(site, methods=EARLY.format(body))
    feed.run(end=4, **{"raise": "fetch 2"})
    assert feed.saved() == (2, [])


def test_a_backfill_touches_neither_state_nor_failed_references(site):
    feed = Feed(site)
    feed.run(end=2, bad=[0])
    assert feed.run("backfill", end=5, bad=[3])["status"] == "failed"
    assert (feed.log(), feed.saved()) == ([2, 4], (2, [0]))


def test_a_checkpoint_is_written_in_mid_run_and_state_is_not_changed_under_it(site):
    feed = Feed(site)
    feed.plan(end=9, bad=[1], wait=["fetch 5"])
    run = site.start("run", "a")
    wait_for(lambda: feed.saved() == (5, [1]), every=0.05)
    assert site.json("state", "a")["state"] == {"next": 5}
    assert "has held the lock" in site.cli("state", "a", "--reset", code=75).stderr
    wait_for((site.folder / "fetch 5").exists)
    (site.folder / "fetch 5").unlink()
    run.communicate()
    assert feed.saved() == (9, [1])


@pytest.mark.sqlite
def test_a_locked_database_stalls_no_timeout_and_loses_no_checkpoint(site):
    feed = Feed(site, keys='timeout = "4s"')
    feed.plan(end=9, bad=[1], wait=["fetch 0", "fetch 5"])
    run = site.start("run", "a")
    wait_for((site.folder / "fetch 0").exists, every=0.02)
    with closing(sqlite3.connect(site.database, isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        (site.folder / "fetch 0").unlink()
        assert any(b"timed out" in line for line in run.stderr)
        assert feed.saved() == (0, [])
    run.communicate()
    assert (site.runs("a")[0]["status"], feed.saved()) == ("timeout", (5, [1]))


def test_state_is_shown_and_mended(site):
    feed = Feed(site)
    feed.run(end=4, bad=[1, 2, 3])
    site.sql("""UPDATE ingestion_failed_items SET reference = '"x"' WHERE reference = '3'""")
    assert "\n1\n  fetch: OSError: 500" in site.cli("state", "a").stdout
    for wrong in (["--set", "[]"], ["--set", "{"], ["--set", ""], ["--forget", 1, "--forget", 7]):
        site.cli("state", "a", *wrong, code=2)
    done = site.cli("state", "a", "--set", "-", "--forget", 2, "--forget", "x", input='{"next": 9}')
    assert 'The state was: {"next": 4}' in done.stderr
    assert feed.saved() == (9, [1])
    site.sql("UPDATE ingestion_state SET state = 'oops'")
    assert "`josh-units state a --set` or `--reset`" in feed.run(end=1)["error"]
    shown = site.json("state", "a", "--reset")
    assert shown == {"source": "a", "state": {}, "failed": [], "max_failed_items": 10}


def test_the_driver_hides_no_module_of_the_application(site):
    site.write("progress.py", APPLICATION)
    site.write("plan.json", '{"end": 2}')
    site.install(
        f'[source.a]\nclass = "progress:Feed"\npython = "{sys.executable}"\nworking_directory = "."'
    )
    assert site.json("run", "a")["records_loaded"] == 2
