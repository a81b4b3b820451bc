"""The upgrade from the real package of 0.3.0, in mid-run and with every kind of start waiting.

Its runners must store their results, although the upgrade moves or deletes their modules.
"""

import json
import shutil
import time
from itertools import pairwise
from types import SimpleNamespace

import pytest

from josh_units.text.times import to_utc_text
from tests.live import images
from tests.live.clock import ended_run, zone_turning_at
from tests.live.host import CONFIG_FILE, Host
from tests.live.test_upgrade_from_0_1 import APPLICATION, post, saved_state
from tests.needs import need_root, wait_for

CONFIG = """
[defaults]
randomized_delay = "0s"
startup_delay = "0s"
timezone = "UTC"
[alerts]
command = "test -e /root/reachable && tee -a /root/alerts"
[web]
listen = "127.0.0.1:8787"
[source]
under-way = { class = "app:Gated", python = "python3", working_directory = "/srv", pool = "p" }
counter = { class = "app:Counter", python = "python3", working_directory = "/srv" }
second = { mode = "on-demand", command = "sleep .5", pool = "p" }
first = { mode = "on-demand", command = "sleep .5", pool = "p" }
range-in-line = { command = "sleep .5", pool = "p" }
range-under-way = { command = "until [ -e /srv/go ]; do sleep .5; done" }
flaky = { mode = "on-demand", command = "test $JOSH_ATTEMPT = 2", retry = "1h" }
chained = { command = "true", after = ["counter", "under-way"] }
held-up = { command = "true", after = ["counter"], depends_on = ["under-way"] }
triggered = { mode = "on-demand", command = "true", depends_on = ["under-way"] }
by-hand = { command = "true", depends_on = ["under-way"] }
deployed = { mode = "on-demand", command = "true" }
mended = { command = "test -e /srv/mended" }
resting = { schedule = "0 0 29 2 *", command = "true" }
planned = { mode = "on-demand", command = "true" }
between = { command = "true; true" }
script = { command = "WAIT; sleep .2 & echo $API_TOKEN | cat; wait", env_file = "/etc/a.env" }
failing = { mode = "on-demand", command = "WAIT; false | cat; echo on", retry = "1h" }
""".replace("WAIT", "touch ready; until [ -e /srv/go ]; do sleep .5; done")
GATED = """
    import os, time

    class Gated(Counter):
        def discover(self, context):
            for page in ("first", "last"):
                yield page
                context.state["page"] = page
                context.checkpoint()
        def fetch(self, item):
            while item == "last" and not os.path.exists("/srv/go"):
                print("at the gate", flush=True)
                time.sleep(0.5)
            return item
"""
TIMED = """
tick-in-line = { schedule = "ONCE", timezone = "Test/Soon", command = "sleep .5", pool = "p" }
ticked = { schedule = "ONCE", timezone = "Test/Soon", command = "true", depends_on = ["under-way"] }
both = { schedule = "ONCE", timezone = "Test/Soon", command = "true", depends_on = ["under-way"] }
"""
RANGE = "--from 2025-03-01 --to 2025-03-03 --detach"
LINE = ["first", "second", "range-in-line", "tick-in-line"]
DEPENDENTS = ["both", "by-hand", "held-up", "ticked", "triggered"]
KEPT = (
    *("ingestion_runs", "ingestion_skips", "ingestion_state", "ingestion_ranges"),
    "(SELECT id, source, cause, queued_at, attempt, retry_of FROM ingestion_queue)",
)


@pytest.fixture(scope="module")
def host(bare_host):
    """With 0.3.0."""
    if not images.has_commit(commit := images.RELEASES["0.3.0"]):
        pytest.skip("it needs the git history")
    need_root()
    bare_host.dpkg("--install", images.released_package(commit))
    bare_host.write("/srv/app.py", APPLICATION + GATED)
    bare_host.write("/etc/a.env", "API_TOKEN=s3cret-enough\n", 0o600)
    bare_host.configure(CONFIG)
    return bare_host


@pytest.fixture(scope="module")
def before(host):
    """Leave 0.3.0 in the midst of things, and give what it has stored."""
    token = host.out("josh-units token create deploy --source deployed")
    host.run("josh-units run mended; josh-units health-pass; touch /srv/mended")
    host.run("josh-units run mended && josh-units health-pass", check=False)
    host.run(f"""set -e
        josh-units pause resting --reason 'upstream is down'
        josh-units mute planned --for 2d
        josh-units trigger planned --at '2099-01-05 09:00'
        josh-units run under-way --detach
        josh-units run script --detach
        josh-units trigger failing
        josh-units run counter
        josh-units backfill range-under-way {RANGE}
        josh-units trigger flaky
        josh-units trigger triggered
        josh-units trigger first
        josh-units trigger second
        josh-units backfill range-in-line {RANGE}
    """)
    wait_for(lambda: line(host) == LINE[:3])
    tick = int(time.time()) + 10
    local = time.gmtime(tick + zone_turning_at(host, "Test/Soon", tick))
    config = CONFIG + TIMED.replace("ONCE", time.strftime("%M %H * * *", local))
    host.configure(config)
    host.stop_health_timer()  # its pass would make up for a wake-up that is lost
    host.run("josh-units run by-hand --detach")
    wait_for(lambda: line(host) == LINE)
    waiters = "SELECT source FROM ingestion_queue WHERE held_by = 'dependency' ORDER BY 1"
    wait_for(lambda: column(host, waiters) == DEPENDENTS)
    host.run("josh-units trigger both")
    holds = "SELECT held_by FROM ingestion_queue WHERE source IN ('chained', 'flaky') ORDER BY 1"
    assert column(host, holds) == ["retry", "upstream"]
    assert "at the gate" in host.journal("-t", "josh-under-way")
    assert saved_state(host, "under-way") == {"page": "first"}
    for name in ("script", "failing"):
        wait_for(host.path(f"/var/lib/josh-units/work/{name}/ready").exists)
    assert not host.path("/root/alerts").exists()
    host.run("josh-units backup /root/old.backup")
    return SimpleNamespace(token=token, tick=tick, config=config, **seen(host))


@pytest.fixture(scope="module")
def after(host, before):
    """Upgrade, and give what is stored while the old runs still last."""
    host.dpkg("--unpack", images.package())
    host.run("systemctl start josh-between@manual.service")  # an old unit with the new code
    ended_run(host, "between")
    said = host.run("dpkg --configure josh-units").stderr
    assert "not refreshed" not in said, said
    host.stop_health_timer()
    wait_for(lambda: host.show("josh-units-trigger.service", "ActiveState") == "inactive")
    alarm = host.show("josh-units-trigger.timer", "ActiveState")
    return SimpleNamespace(alarm=alarm, line=line(host), **seen(host))


@pytest.fixture(scope="module", autouse=True)
def _drained(host, after):
    """Let the old runs end, and wait until nothing but retries and the planned run is left."""
    host.run("touch /srv/go")
    left = """SELECT source FROM ingestion_queue WHERE cause != 'retry' AND source != 'planned'
              UNION SELECT source FROM ingestion_runs WHERE status = 'running'"""
    busy = "systemctl list-units --no-legend --state=running,activating 'josh-*' | grep -v web"
    wait_for(lambda: not column(host, left) and not host.out(busy, check=False))


def column(host, query):
    return [value for row in host.sql(query) for value in row.values()]


def line(host):
    query = "SELECT source FROM ingestion_queue WHERE held_by = 'pool' ORDER BY held_at, id"
    return column(host, query)


def seen(host):
    return {
        "tables": {table: host.sql(f"SELECT * FROM {table}") for table in KEPT},
        "health": {row["source"]: row for row in host.json("josh-units status --json")},
    }


def outcomes(host, source, *columns):
    return [tuple(run[key] for key in ("status", *columns)) for run in host.runs(source)]


def told_of(host, source):
    events = map(json.loads, host.path("/root/alerts").read_text().splitlines())
    return [event["state"] for event in events if event["source"] == source]


def test_every_row_is_kept_and_nothing_that_waits_begins(before, after):
    for table, rows in before.tables.items():
        for row in rows:
            assert any(row.items() <= new.items() for new in after.tables[table]), row
    assert len(after.tables["ingestion_runs"]) == len(before.tables["ingestion_runs"]) + 1
    assert after.line == LINE


def test_every_source_stands_as_it_did(before, after):
    def standing(health):
        keys = ("state", "pause_reason", "retry_at", "place_in_line", "range_windows")
        keys += ("muted_until", "planned_at")
        names = health.keys() - {"between"}
        return {name: [health[name][key] for key in keys] for name in names}

    assert standing(after.health) == standing(before.health)
    assert after.health["resting"]["pause_reason"] == "upstream is down"
    assert after.health["planned"]["muted_until"] < after.health["planned"]["planned_at"]


def test_an_old_unit_runs_before_the_package_is_configured(host):
    assert outcomes(host, "between") == [("success",)]


def test_an_old_runner_stores_the_result_and_the_last_checkpoint_of_its_class(host):
    assert outcomes(host, "under-way", "records_loaded") == [("success", 2)]
    assert saved_state(host, "under-way") == {"page": "last"}
    assert saved_state(host, "counter") == {"runs": 1}


def test_an_old_runner_stores_the_result_of_its_string_and_still_masks_secrets(host):
    assert outcomes(host, "script", "exit_code") == [("success", 0)]
    output = host.journal("-t", "josh-script")
    assert "${API_TOKEN}" in output
    assert "s3cret" not in output


def test_an_old_runner_stores_a_failure_and_queues_its_retry(host):
    assert outcomes(host, "failing", "exit_code") == [("failed", 1)]
    assert column(host, "SELECT cause FROM ingestion_queue WHERE source = 'failing'") == ["retry"]


def test_the_line_runs_in_its_order_and_one_at_a_time(host):
    runs = host.sql("SELECT * FROM ingestion_runs WHERE pool = 'p' OR source = 'under-way'")
    assert [run["source"] for run in runs] == ["under-way", *LINE, "range-in-line"]
    assert {run["status"] for run in runs} == {"success"}
    assert all(one["finished_at"] <= other["started_at"] for one, other in pairwise(runs))


@pytest.mark.parametrize("source", ["range-in-line", "range-under-way"])
def test_each_window_runs_once(host, source):
    days = [("success", f"2025-03-0{day}T00:00:00.000Z") for day in (1, 2)]
    assert outcomes(host, source, "window_start") == days
    assert host.sql(f"SELECT * FROM ingestion_ranges WHERE source = '{source}'") == []


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        *(("chained", "after"), ("held-up", "after"), ("ticked", "tick")),
        *(("triggered", "trigger"), ("by-hand", "manual")),
    ],
)
def test_what_waited_for_the_old_run_runs_once_after_it(host, source, cause):
    assert outcomes(host, source, "cause") == [("success", cause)]
    assert host.runs(source)[0]["started_at"] >= host.runs("under-way")[0]["finished_at"]


def test_a_tick_with_a_trigger_behind_it_runs_once(host):
    assert sorted(outcomes(host, "both", "cause")) == [("success", "tick"), ("success", "trigger")]


def test_the_runs_are_for_their_tick_and_no_tick_is_a_skip(host, before):
    ticks = "SELECT DISTINCT scheduled_for FROM ingestion_runs WHERE cause = 'tick'"
    assert column(host, ticks) == [to_utc_text(before.tick)]
    assert host.sql("SELECT * FROM ingestion_skips") == []


def test_no_old_runner_loses_its_hold_on_the_records(host):
    lines = host.journal("-u", "josh-*").splitlines()
    assert [line for line in lines if "cannot be used" in line or "Traceback" in line] == []


def test_the_retry_keeps_its_alarm_and_is_made_once(host, before, after):
    assert after.alarm == "active"
    host.configure(before.config.replace('2", retry = "1h"', '2", retry = "1s"'))
    wait_for(lambda: host.runs("flaky", "status = 'success'"))
    assert outcomes(host, "flaky", "attempt") == [("failed", 1), ("success", 2)]


def test_a_token_still_triggers_its_source_and_no_other(host, before):
    assert [post(host, name, before.token) for name in ("counter", "deployed")] == [403, 202]
    assert ended_run(host, "deployed")["actor"] == "deploy"


def test_undelivered_alerts_are_delivered_once_and_in_order(host):
    host.run("touch /root/reachable && josh-units health-pass")
    assert told_of(host, "mended") == ["failed", "ok"]


def test_its_backup_is_restored_on_a_new_host(host, before, suite):
    with Host(suite) as new:
        new.dpkg("--install", images.package())
        for file in ("/root/old.backup", "/srv/app.py", "/etc/a.env"):
            shutil.copy(host.path(file), new.path(file))
        new.write(CONFIG_FILE, CONFIG)
        new.run("touch /root/reachable; josh-units restore /root/old.backup && josh-units install")
        new.run("josh-units health-pass")

        found = seen(new)
        for table in ("ingestion_runs", "ingestion_state"):
            for row in before.tables[table]:
                is_kept = any(row.items() <= one.items() for one in found["tables"][table])
                assert is_kept or row["status"] == "running", row
        assert outcomes(new, "under-way") == [("interrupted",)]
        for name in ("resting", "planned"):
            for key in ("state", "pause_reason", "muted_until", "planned_at"):
                assert found["health"][name][key] == before.health[name][key]
        assert post(new, "deployed", before.token) == 202
        assert told_of(new, "mended") == ["failed", "ok"]
