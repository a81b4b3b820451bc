"""Starts that cannot go ahead at once."""

import subprocess

import pytest

from tests.live.clock import ended_run
from tests.needs import wait_for

CONFIG = """
    [source.hook]
    mode = "on-demand"
    command = "true"
    [source.online]
    command = "true"
"""
LOCK = "/var/lib/josh-units/locks/ingest-hook.lock"
SLOW_NETWORK = """
    [Unit]
    Before=network-online.target
    [Service]
    Type=oneshot
    ExecStart=sh -c 'until [ -e /root/online ]; do sleep .2; done'
    [Install]
    WantedBy=network-online.target
"""


@pytest.fixture(scope="module", autouse=True)
def _installed(host):
    host.configure(CONFIG)


def dispatcher(host):
    return host.show("josh-units-trigger.service", "ActiveState")


def test_a_trigger_outlasts_a_lock_that_another_program_holds(host):
    host.run(f"systemd-run --unit=holder flock {LOCK} sleep infinity")
    wait_for(lambda: host.run(f"flock --nonblock {LOCK} true", check=False).returncode)
    host.run("josh-units trigger hook")
    wait_for(lambda: dispatcher(host) != "inactive")
    wait_for(lambda: dispatcher(host) == "inactive", 150, every=1)
    assert host.runs("hook") == []
    host.run("systemctl stop holder && systemctl start josh-units-health")
    assert ended_run(host, "hook")["status"] == "success"
    assert [run["triggered_by"] for run in host.runs("hook")] == ["external"]


def test_ctrl_c_calls_off_a_run_that_waits_for_the_network(host):
    host.write("/etc/systemd/system/slow-network.service", SLOW_NETWORK)
    host.run("systemctl enable slow-network && systemctl stop network-online.target")
    command = host.argv("echo $$ > /root/pid; exec josh-units run online")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        wait_for(lambda: "josh-online@" in host.out("systemctl list-jobs"))
        host.run("kill -INT $(cat /root/pid)")
        said = run.communicate(timeout=60)[1]
    assert (run.returncode, "online did not start" in said) == (1, True)
    host.run("touch /root/online && systemctl start network-online.target")
    assert "josh-online@" not in host.out("systemctl list-jobs; systemctl list-units")
    assert host.runs("online") == []
