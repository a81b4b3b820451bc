"""The upgrade in place from the real package of 0.1.0, on a host where nothing runs."""

import json
import time

import pytest

from josh_units import __version__
from josh_units.sql.connection import VERSION as SCHEMA_VERSION
from tests.live import images
from tests.live.clock import ended_run, run_of_tick, zone_turning_at
from tests.needs import need_root, wait_for

CONFIG = """
[defaults]
randomized_delay = "0s"
startup_delay = "0s"
[alerts]
command = "test -e /root/reachable && tee -a /root/alerts"
[web]
listen = "127.0.0.1:8787"
[source.counter]
class = "app:Counter"
python = "python3"
working_directory = "/srv"
[source.hook]
mode = "on-demand"
command = "true"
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
[source.afterwards]
schedule = "TZ=Test/Later * * * * *"
command = "true"
"""
APPLICATION = """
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
def used(host, token):
    """Leave 0.1.0 with a trigger, alerts to deliver, a pause and a class's state."""
    host.run("""set -e
        josh-units run counter
        josh-units pause resting --reason 'upstream is down'
    """)
    # Once it has recovered, nothing but the outbox can tell of the failure.
    host.run("josh-units run mended; josh-units health-pass; touch /srv/mended")
    host.run("josh-units run mended && josh-units health-pass", check=False)
    assert [run["status"] for run in host.runs("mended")] == ["failed", "success"]
    assert not host.path("/root/alerts").exists()


@pytest.fixture(scope="module", autouse=True)
def first_tick(host, used):
    """Upgrade, and let alerts through. Gives the next tick of `afterwards`."""
    new_package = images.package()
    tick = int(time.time()) + 20
    zone_turning_at(host, "Test/Later", tick)
    host.configure(CONFIG + TIMED)
    host.stop_health_timer()
    host.run("systemctl stop josh-units-trigger.socket && josh-units trigger hook")
    assert (host.runs("hook"), schema(host)) == ([], 1)

    said = host.dpkg("--install", new_package).stderr

    assert "not refreshed" not in said, said
    tick = next_turn(tick)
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


def saved_state(host, source):
    [row] = host.sql(f"SELECT state FROM ingestion_state WHERE source = '{source}'")
    return json.loads(row["state"])


def post(host, name, token):
    command = ["curl", "-so", "/dev/null", "-w", "%{http_code}", "-X", "POST"]
    command += ["-H", f"Authorization: Bearer {token}"]
    return int(host.out([*command, f"http://127.0.0.1:8787/api/sources/{name}/run"]))


def test_the_database_is_migrated(host):
    assert schema(host) == SCHEMA_VERSION


def test_a_stored_trigger_starts_one_run(host):
    ended_run(host, "hook")
    wait_for(lambda: host.show("josh-units-trigger.service", "ActiveState") == "inactive")
    assert [(run["status"], run["triggered_by"]) for run in host.runs("hook")] == [
        ("success", "external")
    ]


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


def test_a_class_goes_on_from_its_saved_state(host):
    host.run("josh-units run counter")
    assert saved_state(host, "counter") == {"runs": 2}


def test_the_sources_units_are_rewritten_without_exec_stop_post(host):
    files = host.path("/etc/systemd/system").glob("josh-*.service")
    texts = {file.name: file.read_text() for file in files if "josh-units-" not in file.name}
    assert {"josh-afterwards.service", "josh-afterwards@.service"} <= set(texts)
    assert [name for name, text in texts.items() if "ExecStopPost=" in text] == []
    assert host.show("josh-afterwards.service", "ExecStopPost") == ""


def test_doctor_finds_no_problem(host):
    assert host.out("josh-units doctor") == "No problems found."


def test_a_timer_fires_afterwards(host, first_tick):
    run = finished_run_of_tick(host, "afterwards", first_tick)
    assert (run["status"], run["triggered_by"]) == ("success", "scheduler")
