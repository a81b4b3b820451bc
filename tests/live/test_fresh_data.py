"""Deadlines, and starts that wait for data. The health timer is off, so only the alarm tells."""

import json
import time

import pytest

from josh_units.text.times import DAY, from_utc_text, to_utc_text
from tests.live import jobs
from tests.live.clock import run_of_tick, zone_turning_at
from tests.needs import wait_for

DIGEST_TAKES = 15
EMPTY = """
[source.empty]
command = "echo 0 > $JOSH_RECORDS_FILE"
"""


@pytest.fixture(scope="module", params=["bookworm", "trixie-user"])
def suite(request):
    return request.param


def soon(host, seconds):
    """A moment that far ahead, and a zone and a time of day in which it is a whole minute."""
    moment = int(time.time()) + seconds
    zone = f"Test/At{moment}"
    return moment, zone, time.gmtime(moment + zone_turning_at(host, zone, moment))


def events(host, name):
    lines = host.path(f"{jobs.FOLDER}/alerts").read_text().splitlines()
    return [event for event in map(json.loads, lines) if event["source"] == name]


def told_late(host, name):
    return wait_for(lambda: [one for one in events(host, name) if one["state"] == "late"], 120)[0]


@pytest.fixture(scope="module")
def morning(host):
    """One deadline, at which `feed` is still running. Gives it, and all that was seen after it."""
    deadline, zone, wall = soon(host, 55)
    due = {"timezone": zone, "ready_by": time.strftime("%H:%M", wall)}
    tick, zone, wall = soon(host, 30)  # earlier, since it wakes the health pass too
    ticks = {"timezone": zone, "schedule": time.strftime("%M %H * * *", wall), "catch_up": True}
    sources = {
        "idle": due,
        "punctual": due,
        "feed": due,
        "digest": due | {"after": ["feed"]},
        "export": {"after": ["empty"]},
        "archive": {"after": ["empty"], "after_empty": True},
        "prices": {},
        "invoice": ticks | {"depends_on": ["prices"], "needs_success_within": "1h"},
    }
    jobs.set_up(host, sources, EMPTY)
    past = ", ".join(
        f"('digest', 'success', '{to_utc_text(at)}', '{to_utc_text(at + DIGEST_TAKES)}')"
        for at in range(deadline - 7 * DAY, deadline - DAY, DAY)
    )
    host.sql(f"INSERT INTO ingestion_runs (source, status, started_at, finished_at) VALUES {past}")
    host.run("systemctl start josh-units-health")  # which takes note of those runs
    jobs.mark(host, "feed.hold")
    host.run("for name in feed punctual empty; do josh-units trigger $name; done")
    jobs.wait_for_line(host, "start feed")
    assert time.time() < tick
    jobs.wait_for_hold(host, "invoice", "stale")
    for name in ("idle", "feed", "digest"):
        told_late(host, name)
    seen = {row["source"]: row for row in host.json("josh-units status --json")}
    told = {name: events(host, name) for name in sources}
    jobs.unmark(host, "feed.hold")
    host.run("josh-units run prices")
    run_of_tick(host, "invoice", tick, 60)
    wait_for(lambda: {jobs.status(host, name)["state"] for name in ("digest", "invoice")} == {"ok"})
    return deadline, seen, told


@pytest.mark.parametrize(
    ("name", "last_status", "at_fault"),
    [("idle", None, "idle"), ("feed", "running", "feed"), ("digest", "success", "feed")],
)
def test_a_miss_is_told_within_the_minute(morning, name, last_status, at_fault):
    deadline, seen, told = morning
    row, [alert] = seen[name], [event for event in told[name] if event["state"] == "late"]
    assert (row["state"], row["last_status"], row["at_fault"]) == ("late", last_status, at_fault)
    assert 0 <= from_utc_text(alert["at"]) - deadline < 60


def test_one_that_was_ready_is_not_told_of(morning):
    _, seen, told = morning
    assert (seen["punctual"]["state"], seen["punctual"]["deadlines_met"]) == ("ok", 1)
    assert told["punctual"] == []


def test_the_warning_comes_once_when_the_deadline_slips_out_of_reach(morning):
    deadline, _, told = morning
    warning, miss = told["digest"]
    assert "will miss" in warning["warning"]
    assert deadline - DIGEST_TAKES - 1 <= from_utc_text(warning["at"]) < deadline
    assert "because of feed" in miss["reason"]


def test_a_chain_is_skipped_for_no_new_data(host, morning):
    assert [skip["reason"] for skip in host.skips("export")] == ["no_new_data"]
    assert (host.runs("export"), morning[2]["export"]) == ([], [])
    assert jobs.attempts(host, "archive") == [(1, "success")]


def test_a_tick_that_waits_for_its_input_runs_when_that_comes(host, morning):
    row = morning[1]["invoice"]
    assert (row["state"], row["blocked_by"], row["last_run_at"]) == ("blocked", "prices", None)
    assert (jobs.attempts(host, "invoice"), host.skips("invoice")) == ([(1, "success")], [])


def test_a_deadline_is_kept_across_a_power_cut(host, morning):
    deadline, zone, wall = soon(host, 30)
    keys = f'timezone = "{zone}"\nready_by = "{time.strftime("%H:%M", wall)}"\ncommand = "true"'
    host.write("/etc/josh-units/conf.d/rebooted.toml", f"[source.rebooted]\n{keys}\n")
    host.run("josh-units install")
    host.cut_power()
    host.boot()
    host.stop_health_timer()
    assert time.time() < deadline
    assert 0 <= from_utc_text(told_late(host, "rebooted")["at"]) - deadline < 60
