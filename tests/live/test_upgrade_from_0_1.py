"""The upgrade in place from the real package of 0.1.0, on a host that is in the midst of things."""

import json
import time
from types import SimpleNamespace

import pytest

from josh_units import __version__
from josh_units.sql.connection import VERSION as SCHEMA_VERSION
from tests.live import images
from tests.live.clock import ended_run, run_of_tick, wait_until, zone_turning_at
from tests.needs import need_root, wait_for

CONFIG = """
[defaults]
randomized_delay = "0s"
startup_delay = "0s"
[alerts]
command = "test -e /root/reachable && tee -a /root/alerts"
[web]
listen = "127.0.0.1:8787"
[source.under-way]
class = "app:Gated"
python = "python3"
working_directory = "/srv"
[source.counter]
class = "app:Counter"
python = "python3"
working_directory = "/srv"
[source.hook]
mode = "on-demand"
command = "until [ -e go ]; do sleep .5; done"
[source.deployed]
mode = "on-demand"
command = "true"
[source.mended]
command = "test -e /srv/mended"
[source.resting]
schedule = "0 0 29 2 *"
command = "true"
"""
TIMED = """
[source.between]
schedule = "TZ=Test/Soon * * * * *"
command = "true"
[source.afterwards]
schedule = "TZ=Test/Later * * * * *"
command = "true"
[source.dependent]
schedule = "TZ=Test/First ONCE * * *"
command = "true"
depends_on = ["under-way"]
"""
APPLICATION = """
    import os, time

    class Counter:
        def discover(self, context):
            context.state["runs"] = context.state.get("runs", 0) + 1
            return ["page"]
        def fetch(self, item):
            return item
        def parse(self, raw):
            return [raw]
        def load(self, records):
            pass

    class Gated(Counter):
        def fetch(self, item):
            print("at the gate", flush=True)
            while not os.path.exists("/srv/go"):
                time.sleep(0.5)
            return item
"""


@pytest.fixture(scope="module")
def old_package():
    if not images.has_commit(images.RELEASES["0.1.0"]):
        pytest.skip("it needs the git history")
    need_root()
    return images.released_package(images.RELEASES["0.1.0"])


@pytest.fixture(scope="module")
def host(old_package, bare_host):
    """With 0.1.0."""
    bare_host.dpkg("--install", old_package)
    assert bare_host.out("josh-units --version") == "josh-units 0.1.0"
    bare_host.write("/srv/app.py", APPLICATION)
    bare_host.configure(CONFIG)
    return bare_host


@pytest.fixture(scope="module")
def token(host):
    """Its server is left running."""
    secret = host.out("josh-units token create deploy --source deployed")
    assert post(host, "hook", secret) == 403
    return secret


@pytest.fixture(scope="module")
def busy(host, token):
    """Leave 0.1.0 with runs under way, a trigger, alerts to deliver, a pause and carried state."""
    host.run("""set -e
        josh-units run under-way --detach
        josh-units run hook --detach
        josh-units trigger hook
        josh-units run counter
        josh-units pause resting --reason 'upstream is down'
    """)
    wait_for(lambda: "at the gate" in host.journal("-t", "josh-under-way"))
    # Once it has recovered, nothing but the outbox can tell of the failure.
    host.run("josh-units run mended; josh-units health-pass; touch /srv/mended")
    host.run("josh-units run mended && josh-units health-pass", check=False)
    assert [run["status"] for run in host.runs("mended")] == ["failed", "success"]
    assert not host.path("/root/alerts").exists()


@pytest.fixture(scope="module")
def unpacked(host, busy):
    """What a tick did with 0.1.0's units and the new code, before the package was configured."""
    new_package = images.package()
    first = int(time.time()) + 10
    soon, local = first + 6, time.gmtime(first + zone_turning_at(host, "Test/First", first))
    zone_turning_at(host, "Test/Soon", soon)
    zone_turning_at(host, "Test/Later", soon + 10)
    host.configure(CONFIG + TIMED.replace("ONCE", time.strftime("%M %H", local)))
    host.stop_health_timer()  # or its pass might be the first to open the database
    wait_for(lambda: host.sql("SELECT 1 FROM ingestion_sources WHERE waiting_tick IS NOT NULL"))
    seen = SimpleNamespace(schema_before=schema(host), later=soon + 10)

    host.dpkg("--unpack", new_package)

    seen.tick = next_turn(soon)
    wait_until(seen.tick)
    seen.run = finished_run_of_tick(host, "between", seen.tick)
    seen.schema_after = schema(host)
    return seen


@pytest.fixture(scope="module", autouse=True)
def first_tick(host, unpacked):
    """Finish the upgrade and mend the alerts' channel. Gives the next tick of `afterwards`."""
    said = host.run("dpkg --configure josh-units").stderr
    assert "not refreshed" not in said, said
    tick = next_turn(unpacked.later)
    assert host.out("josh-units --version") == f"josh-units {__version__}"
    host.run("touch /root/reachable && josh-units health-pass")
    return tick


def next_turn(moment):
    """That moment, or if a busy machine has let it pass, the same second of a later minute."""
    while moment <= time.time():
        moment += 60
    return moment


def finished_run_of_tick(host, source, tick):
    run_id = run_of_tick(host, source, tick)["id"]
    return wait_for(lambda: host.runs(source, f"id = {run_id} AND status != 'running'"))[0]


def schema(host):
    return host.sql("SELECT max(version) AS version FROM ingestion_schema")[0]["version"]


def carried_state(host, source):
    [row] = host.sql(f"SELECT state FROM ingestion_state WHERE source = '{source}'")
    return json.loads(row["state"])


def post(host, name, token):
    command = ["curl", "-so", "/dev/null", "-w", "%{http_code}", "-X", "POST"]
    command += ["-H", f"Authorization: Bearer {token}"]
    return int(host.out([*command, f"http://127.0.0.1:8787/api/sources/{name}/run"]))


def test_a_tick_before_the_package_is_configured_runs_and_migrates(unpacked):
    assert (unpacked.run["status"], unpacked.run["triggered_by"]) == ("success", "scheduler")
    assert (unpacked.schema_before, unpacked.schema_after) == (1, SCHEMA_VERSION)
    assert SCHEMA_VERSION >= 2


def test_an_old_run_ends_on_record_and_the_tick_that_waited_for_it_runs_once(host):
    assert [run["status"] for run in host.runs("under-way")] == ["running"]
    host.run("touch /srv/go")
    run = ended_run(host, "under-way")
    assert (run["status"], run["records_loaded"]) == ("success", 1)
    assert run["finished_at"] is not None
    assert carried_state(host, "under-way") == {"runs": 1}
    assert ended_run(host, "dependent")["started_at"] >= run["finished_at"]
    wait_for(lambda: not host.sql("SELECT 1 FROM ingestion_queue WHERE source = 'dependent'"))
    assert [run["status"] for run in host.runs("dependent")] == ["success"]
    assert host.skips("dependent") == []


def test_a_waiting_trigger_starts_one_run_when_the_source_is_free(host):
    assert [run["status"] for run in host.runs("hook")] == ["running"]
    host.run("touch /var/lib/josh-units/work/hook/go")
    wait_for(lambda: len(host.runs("hook", "status = 'success'")) >= 2)
    wait_for(lambda: host.show("josh-units-trigger.service", "ActiveState") == "inactive")
    runs = [(run["triggered_by"], run["actor"]) for run in host.runs("hook")]
    assert runs == [("manual", "root"), ("external", "root")]


def test_undelivered_alerts_are_delivered_once_and_in_order(host):
    events = map(json.loads, host.path("/root/alerts").read_text().splitlines())
    assert [event["state"] for event in events if event["source"] == "mended"] == ["failed", "ok"]


def test_a_token_still_triggers_its_source_and_no_other(host, token):
    assert [post(host, name, token) for name in ("counter", "deployed")] == [403, 202]
    run = ended_run(host, "deployed")
    assert (run["status"], run["actor"]) == ("success", "deploy")


def test_a_pause_still_holds(host):
    [row] = host.json("josh-units status resting --json")
    assert (row["state"], row["pause_reason"]) == ("paused", "upstream is down")


def test_a_class_goes_on_from_its_carried_state(host):
    host.run("josh-units run counter")
    assert carried_state(host, "counter") == {"runs": 2}


def test_the_sources_units_are_rewritten_without_exec_stop_post(host):
    files = host.path("/etc/systemd/system").glob("josh-*.service")
    texts = {file.name: file.read_text() for file in files if "josh-units-" not in file.name}
    assert {"josh-between.service", "josh-between@.service"} <= set(texts)
    assert [name for name, text in texts.items() if "ExecStopPost=" in text] == []
    assert host.show("josh-between.service", "ExecStopPost") == ""


def test_doctor_finds_no_problem(host):
    assert host.out("josh-units doctor") == "No problems found."


def test_a_timer_fires_afterwards(host, first_tick):
    run = finished_run_of_tick(host, "afterwards", first_tick)
    assert (run["status"], run["triggered_by"]) == ("success", "scheduler")
