"""Three hosts. One loses its power, one is cut off, and the runner of the third is frozen.

It all happens at once, since each must wait for a lease to run out.
"""

import time

import pytest

from josh_units.text.times import from_utc_text
from tests.live.cluster import booted
from tests.needs import wait_for

# The first attempt never ends, and notes each second that it has lived.
CONFIG = """
[defaults]
shared = true
retry = ["1s"]
[source.unplugged]
command = "while [ $JOSH_ATTEMPT = 1 ]; do date +%s >> lived; sleep 1; done"
[source.cut-off]
command = "while [ $JOSH_ATTEMPT = 1 ]; do date +%s >> lived; sleep 1; done"
[source.frozen]
command = "while [ $JOSH_ATTEMPT = 1 ]; do date +%s >> lived; sleep 1; done"
[source.minutely]
schedule = "* * * * *"
randomized_delay = "0s"
retry = "none"
command = "true"
[source.crowded]
command = ["/usr/bin/python3", "/opt/crowd.py"]
service.TasksMax = 10
[source.pages]
class = "pages:Pages"
python = "/usr/bin/python3"
environment = { PYTHONPATH = "/opt" }
"""
PAGES = """
import os
import time


class Pages:
    def discover(self, context):
        for page in range(context.state.get("next", 0), 4):
            yield page
            context.state["next"] = page + 1
            context.checkpoint()

    def fetch(self, page):
        while page == 2 and os.environ["JOSH_ATTEMPT"] == "1":
            time.sleep(1)
        return page

    def parse(self, page):
        return [page]

    def load(self, records):
        return len(records)
"""
# It uses up its unit's tasks for longer than the time between two renewals, and counts its threads.
# The loop has an end, because on cgroup v1 a container enforces no limit.
CROWD = """
import contextlib, os, pathlib, threading, time

with contextlib.suppress(RuntimeError):
    for _ in range(20):
        threading.Thread(target=time.sleep, args=[25]).start()
pathlib.Path(os.environ["JOSH_RECORDS_FILE"]).write_text(str(threading.active_count()))
"""
VICTIMS = {"unplugged": "a", "pages": "a", "cut-off": "b", "frozen": "c"}


@pytest.fixture(scope="module")
def cluster():
    with booted("abc") as cluster:
        for name, host in cluster.hosts.items():
            host.write("/opt/pages.py", PAGES)
            host.write("/opt/crowd.py", CROWD)
            cluster.configure(name, CONFIG)
        wait_for(lambda: cluster.runs("minutely", "status = 'success'"), 120, 1)
        start_on(cluster, "c", "crowded")
        for source, name in VICTIMS.items():
            start_on(cluster, name, source)
        wait_for(lambda: cluster.sql("SELECT * FROM ingestion_state WHERE state LIKE '%2%'"))
        a, b, c = cluster.hosts.values()
        wait_for(lambda: lived(b, "cut-off") and lived(c, "frozen"))
        a.cut_power()
        b.run("mount -t tmpfs nothing /run/postgresql")
        c.run("systemctl kill --kill-whom=main --signal=STOP josh-frozen@trigger.service")
        cluster.trouble_at = time.time()
        for source in VICTIMS:
            wait_for(lambda name=source: cluster.runs(name, "status = 'success'"), 330, 2)
        b.run("umount /run/postgresql")
        wait_for(lambda: "The outcome is refused" in b.out("journalctl -t josh-cut-off"), 90)
        yield cluster


def start_on(cluster, name, source):
    """A start by hand is never retried, and any host could take a trigger that is not tied."""
    cluster.sql(
        """INSERT INTO ingestion_queue (source, cause, queued_at, host)
           VALUES (?, 'trigger', strftime('', julianday()), ?)""",
        source,
        name,
    )
    cluster.hosts[name].run("systemctl start josh-units-trigger.service")
    wait_for(lambda: cluster.runs(source), 120)


def lived(host, source):
    file = host.path(f"/var/lib/josh-units/work/{source}/lived")
    return [int(line) for line in file.read_text().split()] if file.exists() else []


@pytest.mark.parametrize("source", ["unplugged", "cut-off"])
def test_the_run_is_closed_after_its_lease_and_retried_on_another_host(cluster, source):
    first, second = cluster.runs(source)
    assert (first["host"], first["status"], second["host"]) == (VICTIMS[source], "interrupted", "c")
    assert "did not renew its lease" in first["error"]
    assert first["finished_at"] >= first["lease_until"]


@pytest.mark.parametrize("source", ["cut-off", "frozen"])
def test_the_job_has_ended_before_its_lease_and_before_the_next_began(cluster, source):
    first, second = cluster.runs(source)
    last_sign = lived(cluster.hosts[VICTIMS[source]], source)[-1]
    assert cluster.trouble_at < last_sign < from_utc_text(first["lease_until"])
    assert last_sign < from_utc_text(second["started_at"])


def test_a_job_at_its_tasks_max_does_not_harm_its_runner(cluster):
    [run] = wait_for(lambda: cluster.runs("crowded", "status <> 'running'"))
    assert run["status"] == "success"
    assert from_utc_text(run["lease_until"]) > from_utc_text(run["started_at"]) + 130
    if run["records_loaded"] > 20:
        pytest.skip("this machine's containers do not enforce TasksMax")


def test_a_class_goes_on_from_its_checkpoint_on_another_host(cluster):
    second = cluster.runs("pages")[1]
    assert (second["host"], second["records_loaded"]) == ("c", 2)


def test_each_tick_has_run_once_and_they_have_gone_on(cluster):
    def ticks():
        return [from_utc_text(run["scheduled_for"]) for run in cluster.runs("minutely")]

    wait_for(lambda: max(ticks()) > cluster.trouble_at + 60, 240, 2)
    assert len(set(found := ticks())) == len(found)
