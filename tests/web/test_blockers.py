"""Who holds up whom, as the API gives it."""

import time

import pytest

from josh_units.text.times import DAY, HOUR, to_utc_text
from josh_units.web.report import with_root_causes

pytestmark = pytest.mark.both_engines


def source(name, *keys):
    return "\n".join([f"[source.{name}]", 'command = "true"', *keys, ""])


def add_run(site, name, status, age=HOUR, **columns):
    at = to_utc_text(time.time() - age)
    columns |= {"source": name, "status": status, "started_at": at}
    insert(site, "runs", **columns, finished_at=None if status == "running" else at)


def add_start(site, name, cause, held_by, detail):
    at = to_utc_text(time.time())
    hold = {"held_by": held_by, "held_detail": detail, "held_at": at}
    insert(site, "queue", source=name, cause=cause, queued_at=at, **hold)


def insert(site, table, **columns):
    marks = ", ".join("?" * len(columns))
    query = f"INSERT INTO ingestion_{table} ({', '.join(columns)}) VALUES ({marks})"
    site.sql(query, *columns.values())


def published(site):
    return {row["source"]: row for row in site.json("dashboard")}


def links(site):
    return {name: (row["held_up_by"], row["holds_up"]) for name, row in published(site).items()}


def test_a_failure_names_all_that_it_blocks_and_each_of_those_names_it(site):
    site.install(source("a") + source("b", 'after = ["a"]') + source("c", 'after = ["b"]'))
    add_run(site, "a", "failed")
    assert links(site) == {"a": ([], ["b", "c"]), "b": (["a"], ["c"]), "c": (["a", "b"], [])}
    site.cli("pause", "b")
    assert links(site) == dict.fromkeys("abc", ([], []))


@pytest.fixture
def skipped(site):
    keys = ('every = "7d"', 'depends_on = ["good", "bad"]', 'needs_success_within = "1d"')
    site.install(source("good") + source("bad") + source("report", *keys))
    add_run(site, "good", "success")
    add_run(site, "bad", "failed")
    at, detail = to_utc_text(int(time.time()) - 60), "no success of bad within 1d"
    insert(site, "skips", source="report", scheduled_for=at, reason="blocked", detail=detail)
    site.sql("UPDATE ingestion_sources SET next_due_at = ? WHERE name = 'report'", at)
    return site


def test_a_blocked_tick_names_only_the_dependency_at_fault(skipped):
    assert published(skipped)["report"]["reason"].endswith("blocked by bad")
    assert links(skipped) == {"bad": ([], ["report"]), "good": ([], []), "report": (["bad"], [])}


def test_a_dependency_that_has_succeeded_since_holds_up_nothing(skipped):
    add_run(skipped, "bad", "success", age=0)
    assert published(skipped)["report"]["reason"].endswith("blocked by bad")
    assert links(skipped) == dict.fromkeys(["bad", "good", "report"], ([], []))
    assert "bad succeeded since" in skipped.cli("dashboard").stdout


def test_only_a_source_with_a_job_is_not_waiting_and_the_state_stays(site):
    site.install(
        "[pool.db]\nslots = 1\n"
        + "".join(source(name, 'pool = "db"') for name in ("busy", "in-line", "idle"))
        + source("dependent", 'depends_on = ["in-line"]')
    )
    add_run(site, "busy", "running", age=60)
    add_start(site, "in-line", "trigger", "pool", "db")
    add_start(site, "dependent", "trigger", "dependency", "in-line")
    rows = published(site)
    assert {n: (r["state"], r["is_waiting"], r["held_up_by"]) for n, r in rows.items()} == {
        "busy": ("running", False, []),
        "in-line": ("running", True, ["busy"]),
        "dependent": ("running", True, ["busy", "in-line"]),
        "idle": ("new", False, []),
    }
    assert rows["dependent"]["reason"].endswith("waiting for in-line to finish")
    assert (rows["idle"]["pool"], rows["dependent"]["pool"]) == ("db", None)


def test_a_chained_run_names_all_that_it_waits_for_however_many(site):
    feeds = [f"feed-{number:02}" for number in range(12)]
    site.install("".join(map(source, feeds)) + source("merge", f"after = {feeds}"))
    for name in feeds:
        add_run(site, name, "success", age=DAY)
    for name in feeds[1:]:
        add_run(site, name, "running", age=60)
    add_start(site, "merge", "after", "upstream", "feed-01 and 10 more")
    merge = published(site)["merge"]
    assert (merge["is_waiting"], merge["held_up_by"]) == (True, feeds[1:])
    assert ">and 3 more</summary>" in site.cli("dashboard").stdout


def test_a_long_chain_names_its_head_but_not_every_link():
    chain = {f"s{n}": [f"s{n - 1}"] if n else [] for n in range(3000)}
    assert with_root_causes(chain)["s2999"] == ["s0", "s2998"]


def test_a_circle_of_waits_ends():
    circle = {"head": [], "a": ["b", "head"], "b": ["a"]}
    assert with_root_causes(circle) == circle | {"b": ["a", "head"]}
