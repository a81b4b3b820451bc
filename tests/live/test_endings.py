"""However a run ends, its processes are gone, its row is closed and its lock is free."""

import json
import subprocess

import pytest

from tests.live.clock import ended_run, wait_for_error
from tests.live.memory import little_memory
from tests.needs import wait_for

STUBBORN = "trap '' TERM; (env -i setsid sleep 1001 &); touch ready; sleep 1001"
GATED = "touch ready; until [ -e go ]; do sleep .5; done"
COMMANDS = {
    **dict.fromkeys(["stopped", "unit-stopped", "killed", "ctrl-c"], STUBBORN),
    **dict.fromkeys(["spared", "removed"], GATED),
    "hungry": f"{GATED}; exec python3 -c 'bytearray(b\"x\") * (300 << 20)'",
    "earlier": "true",
}
CONFIG = "".join(
    f"[source.{name}]\ncommand = {json.dumps(text)}\n" for name, text in COMMANDS.items()
)
CONFIG += f"""
[source.daemon]
command = "setsid sleep 1001 & echo started"
wait_for_children = "0s"
[source.timed-out]
command = {json.dumps(STUBBORN)}
timeout = "2s"
[source.pipeline]
class = "app:Slow"
python = "python3"
working_directory = "/srv"
"""
APPLICATION = """
    import time

    class Slow:
        def discover(self, context):
            return [0, 0, 1000]
        def fetch(self, seconds):
            time.sleep(seconds)
        def parse(self, raw):
            return ["a", "b", "c"]
        def load(self, records):
            pass
"""


@pytest.fixture(autouse=True)
def _installed(host):
    host.write("/srv/app.py", APPLICATION)
    host.ensure_configured(CONFIG)


def begin(host, name):
    """Gives its unit."""
    host.run(f"josh-units run {name} --detach")
    wait_for(host.path(f"/var/lib/josh-units/work/{name}/ready").exists)
    return f"josh-{name}@{host.runs(name)[-1]['instance']}.service"


def release(host, name):
    host.path(f"/var/lib/josh-units/work/{name}/go").touch()


def assert_all_gone(host, name, status):
    assert ended_run(host, name)["status"] == status
    busy = f"systemctl list-units -q --state=active,activating,deactivating 'josh-{name}@*'"
    wait_for(lambda: not host.out(busy))
    assert host.out("pgrep -xf 'sleep 1001'", check=False) == ""
    host.run(f"flock --nonblock /var/lib/josh-units/locks/ingest-{name}.lock true")


def test_a_timeout_ends_a_tree_that_ignores_term(host):
    assert host.run("josh-units run timed-out", check=False).returncode == 1
    assert_all_gone(host, "timed-out", "timeout")


def test_so_does_stop_and_until_then_the_lock_is_held(host):
    begin(host, "stopped")
    refused = host.run("josh-units run stopped", check=False)
    assert (refused.returncode, "(incremental, by root)" in refused.stderr) == (75, True)
    host.run("josh-units stop stopped")
    assert_all_gone(host, "stopped", "interrupted")


def test_so_does_ctrl_c(host):
    with subprocess.Popen(host.argv("echo $$ > /root/pid; exec josh-units run ctrl-c")) as run:
        wait_for(host.path("/var/lib/josh-units/work/ctrl-c/ready").exists)
        host.run("kill -INT $(cat /root/pid)")
    assert run.returncode == 1
    assert_all_gone(host, "ctrl-c", "interrupted")


def test_a_stopped_unit_is_gone_before_systemd_has_to_kill_it(host):
    unit = begin(host, "unit-stopped")
    host.run(f"systemctl stop {unit}")
    assert_all_gone(host, "unit-stopped", "interrupted")
    # The runner's own words: after TimeoutStopSec they would be the OnFailure unit's.
    assert ended_run(host, "unit-stopped")["error"] == "its unit was stopped before it could finish"
    assert host.show("josh-unit-stopped@x.service", "TimeoutStopUSec") == "28s"


def test_kill_9_leaves_no_row_running(host):
    host.run(f"kill -9 {host.show(begin(host, 'killed'), 'MainPID')}")
    assert_all_gone(host, "killed", "interrupted")
    wait_for_error(host, "killed", "signal: KILL")


def test_a_child_in_the_background_keeps_no_lock(host):
    assert host.out("josh-units run daemon && josh-units run daemon") == "started\nstarted"
    assert_all_gone(host, "daemon", "success")


def test_an_oom_kill_leaves_no_row_running(host):
    with little_memory(host, begin(host, "hungry")):
        release(host, "hungry")
        run = ended_run(host, "hungry")
    assert run["status"] in ("failed", "interrupted")
    wait_for_error(host, "hungry", "signal 9|oom-kill")


def test_systemctl_status_shows_the_stage_and_counts(host):
    host.run("josh-units run pipeline --detach")
    unit = f"josh-pipeline@{host.runs('pipeline')[0]['instance']}"
    wait_for(
        lambda: "fetch; 3 discovered, 0 failed, 6 loaded" in host.out(f"systemctl status {unit}")
    )
    host.run("josh-units stop pipeline")
    assert ended_run(host, "pipeline")["records_loaded"] == 6


def test_stopping_the_target_and_installing_leave_runs_alone(host):
    begin(host, "spared")
    removed = begin(host, "removed")
    host.run("systemctl stop josh-units.target")
    edited = CONFIG.replace("[source.removed]", "[source.new]").replace(
        "touch ready", "touch other"
    )
    assert host.configure(edited)["removed"] == ["removed"]
    release(host, "spared")
    assert ended_run(host, "spared")["status"] == "success"
    assert host.show(removed, "KillMode") == "mixed"
    host.run(f"kill -9 {host.show(removed, 'MainPID')}")
    wait_for_error(host, "removed", "signal: KILL")
    wait_for(
        lambda: not host.out("josh-units health-pass >&2; find /run/systemd/system -name 'josh*'")
    )


def test_a_full_disk_is_named_and_nothing_runs_unrecorded(host):
    host.run("josh-units run earlier")
    host.run("mkdir /data && mount -t tmpfs -o size=1M,mode=755 tmpfs /data")
    host.configure('[paths]\ndatabase = "/data/state.db"\n[source.a]\ncommand = "touch ran"')
    host.stop_health_timer()  # a pass would hold the log open, and in that there is still room
    host.run("cat /dev/zero > /data/ballast; systemctl start --wait josh-a@manual", check=False)
    wait_for(lambda: "the disk that holds /data/state.db is full" in host.journal("-t", "josh-a"))
    assert not host.path("/var/lib/josh-units/work/a/ran").exists()
    host.run("rm /data/ballast && josh-units run a")
    assert len(host.json("josh-units history earlier --json")) == 1
