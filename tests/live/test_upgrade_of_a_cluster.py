"""The upgrade of a cluster of 0.3.0, host by host, in mid-run and with starts waiting."""

import json
from types import SimpleNamespace

import pytest

from josh_units import __version__
from tests.live import images
from tests.live.cluster import booted
from tests.live.test_upgrade_from_0_1 import APPLICATION, post
from tests.live.test_upgrade_with_a_queue import GATED, told_of
from tests.needs import need_root, wait_for

SHARED = """
[defaults]
shared = true
randomized_delay = "0s"
timezone = "UTC"
[alerts]
command = "test -e /root/reachable && tee -a /root/alerts"
[web]
listen = "127.0.0.1:8787"
[source]
on-a = { class = "app:Gated", python = "python3", working_directory = "/srv" }
on-b = { class = "app:Gated", python = "python3", working_directory = "/srv" }
chained = { command = "true", after = ["on-b"] }
triggered = { mode = "on-demand", command = "true", depends_on = ["on-b"] }
minutely = { schedule = "* * * * *", command = "true" }
zoned = { schedule = "30 2 29 2 *", timezone = "America/New_York", command = "true; true" }
resting = { schedule = "0 0 29 2 *", command = "true" }
planned = { mode = "on-demand", command = "true" }
deployed = { mode = "on-demand", command = "true" }
"""
OWN = """
mended-HOST = { shared = false, command = "test -e /srv/mended" }
only-HOST = { shared = false, mode = "on-demand", command = "true" }
"""
STANDING = ("state", "pause_reason", "muted_until", "planned_at")
SETTLED = ("zoned", "resting", "planned", "deployed", "mended-a", "mended-b")


@pytest.fixture(scope="module")
def cluster():
    """With 0.3.0."""
    if not images.has_commit(commit := images.RELEASES["0.3.0"]):
        pytest.skip("it needs the git history")
    need_root()
    with booted("ab", deb=images.released_package(commit)) as cluster:
        for name, host in cluster.hosts.items():
            host.write("/srv/app.py", APPLICATION + GATED)
            cluster.configure(name, SHARED + OWN.replace("HOST", name))
        yield cluster


@pytest.fixture(scope="module")
def before(cluster):
    """Leave both hosts in the midst of things, and give what they have stored."""
    tokens = {}
    for name, host in cluster.hosts.items():
        tokens[name] = host.out("josh-units token create deploy --source deployed")
        mended = f"josh-units run mended-{name}; josh-units health-pass"
        host.run(f"{mended}; touch /srv/mended; {mended}", check=False)
        host.run(f"josh-units run on-{name} --detach")
    wait_for(
        lambda: len(cluster.sql("SELECT * FROM ingestion_state WHERE state LIKE '%first%'")) == 2
    )
    cluster.hosts["a"].run("""set -e
        josh-units pause resting --reason 'upstream is down'
        josh-units mute planned --for 2d
        josh-units trigger planned --at '2099-01-05 09:00'
        josh-units trigger triggered
    """)
    wait_for(lambda: cluster.sql("SELECT * FROM ingestion_queue WHERE held_by = 'dependency'"))
    return SimpleNamespace(tokens=tokens, rows=rows(cluster), standing=standing(cluster, "a"))


@pytest.fixture(scope="module")
def between(cluster, before):
    """Upgrade the first host, let both old runs end, and give what was seen meanwhile."""
    a, b = cluster.hosts.values()
    upgrade(a)
    seen = SimpleNamespace(rows=rows(cluster), standing=standing(cluster, "a"))
    a.run("josh-units trigger only-b")
    seen.refusal = b.run("josh-units run deployed", check=False)
    [run] = cluster.runs("on-b")
    wait_for(lambda: cluster.runs("on-b")[0]["lease_until"] > run["lease_until"])
    for host in (a, b):
        host.run("touch /srv/go")
    for name in ("on-a", "chained", "triggered"):
        wait_for(lambda name=name: cluster.runs(name, "status = 'success'"), 120)
    wait_for(lambda: cluster.runs("minutely", f"id > {last_run_id(seen.rows)}"), 120, 1)
    seen.runs_of_b = cluster.runs("only-b")
    return seen


@pytest.fixture(scope="module", autouse=True)
def after(cluster, between):
    """Upgrade the second host, and let alerts through."""
    upgrade(cluster.hosts["b"])
    wait_for(lambda: cluster.runs("only-b", "status = 'success'"))
    for host in cluster.hosts.values():
        host.run("touch /root/reachable && josh-units health-pass")


def upgrade(host):
    said = host.dpkg("--install", images.package()).stderr
    assert "not refreshed" not in said, said


def rows(cluster):
    """Leave out what changes by itself: the leases, and a tick's run that has not ended."""
    runs = cluster.sql("SELECT * FROM ingestion_runs WHERE source != 'minutely' OR exit_code = 0")
    queue = "SELECT id, source, cause, queued_at FROM ingestion_queue WHERE source != 'minutely'"
    return {
        "runs": [run | {"lease_until": None} for run in runs],
        "state": cluster.sql("SELECT * FROM ingestion_state"),
        "queue": cluster.sql(queue),
    }


def last_run_id(found):
    return max(run["id"] for run in found["runs"])


def standing(cluster, name):
    health = cluster.hosts[name].json("josh-units status --json")
    return {r["source"]: [r[key] for key in STANDING] for r in health if r["source"] in SETTLED}


def outcomes(cluster, source):
    return [(run["status"], run["host"]) for run in cluster.runs(source)]


def test_every_row_is_kept(before, between):
    for table, old_rows in before.rows.items():
        assert old_rows
        for row in old_rows:
            assert any(row.items() <= new.items() for new in between.rows[table]), row


def test_every_pause_mute_and_plan_stands_throughout(cluster, before, between):
    assert before.standing["resting"][:2] == ["paused", "upstream is down"]
    assert all(before.standing["planned"][2:])
    assert between.standing == standing(cluster, "b") == before.standing


@pytest.mark.parametrize("name", "ab")
def test_an_old_runner_stores_its_result_and_its_last_checkpoint(cluster, name):
    assert outcomes(cluster, f"on-{name}") == [("success", name)]
    [row] = cluster.sql("SELECT state FROM ingestion_state WHERE source = ?", f"on-{name}")
    assert json.loads(row["state"]) == {"page": "last"}


@pytest.mark.parametrize("source", ["chained", "triggered"])
def test_the_upgraded_host_runs_what_has_waited_for_the_other(cluster, source):
    assert outcomes(cluster, source) == [("success", "a")]


def test_a_host_starts_nothing_until_it_is_upgraded_and_then_what_was_asked(cluster, between):
    assert between.refusal.returncode != 0
    assert "newer" in between.refusal.stderr
    assert between.runs_of_b == []
    assert outcomes(cluster, "only-b") == [("success", "b")]


def test_each_tick_has_run_once_and_none_is_a_skip(cluster):
    ticks = [run["scheduled_for"] for run in cluster.runs("minutely")]
    assert len(set(ticks)) == len(ticks)
    assert cluster.sql("SELECT * FROM ingestion_skips") == []


@pytest.mark.parametrize("name", "ab")
def test_a_hosts_token_and_undelivered_alerts_are_kept(cluster, before, name):
    host = cluster.hosts[name]
    assert told_of(host, f"mended-{name}") == ["failed", "ok"]
    assert post(host, "zoned", before.tokens[name]) == 403


@pytest.mark.parametrize("name", "ab")
def test_both_hosts_run_the_shared_sources_with_no_install(cluster, name):
    host = cluster.hosts[name]
    host.run("josh-units run deployed")
    assert {one["version"] for one in host.json("josh-units hosts --json")} == {__version__}
    assert host.out("josh-units doctor") == "No problems found."
