"""Starts that cannot go ahead at once."""

import subprocess
from contextlib import contextmanager

import pytest

from josh_units.system.layout import HEALTH_LOCK
from tests.live.clock import ended_run
from tests.needs import wait_for

CONFIG = """
    [source.hook]
    mode = "on-demand"
    command = "true"
    [source.retried]
    mode = "on-demand"
    command = "true"
    [source.busy]
    command = "until [ -e go ]; do sleep .5; done"
    [source.online]
    command = "true"
"""
LOCKS = "/var/lib/josh-units/locks"
SLOW_NETWORK = """
    [Unit]
    Before=network-online.target
    [Service]
    Type=oneshot
    ExecStart=sh -c 'until [ -e /root/online ]; do sleep .2; done'
    [Install]
    WantedBy=network-online.target
"""


@pytest.fixture(autouse=True)
def _installed(host):
    host.ensure_configured(CONFIG)
    host.stop_health_timer()


def dispatcher(host):
    return host.show("josh-units-trigger.service", "ActiveState")


@contextmanager
def held(host, lock):
    host.run(f"systemd-run --unit=holder flock {lock} sleep infinity")
    wait_for(lambda: host.run(f"flock --nonblock {lock} true", check=False).returncode)
    try:
        yield
    finally:
        host.run("systemctl stop holder")


def trigger_until_given_up(host, name):
    def times_given_up():
        return host.journal("-u", "josh-units-trigger").count(f"{name} has not started")

    before = times_given_up()
    host.run(f"josh-units trigger {name}")
    wait_for(lambda: times_given_up() > before, 150, every=1)


def test_a_trigger_outlasts_a_lock_that_another_program_holds(host):
    with held(host, f"{LOCKS}/ingest-hook.lock"):
        trigger_until_given_up(host, "hook")
        wait_for(lambda: dispatcher(host) == "inactive")
        assert host.runs("hook") == []
    host.run("josh-units health-pass")
    assert ended_run(host, "hook")["status"] == "success"
    assert [run["triggered_by"] for run in host.runs("hook")] == ["external"]


@pytest.fixture
def _trigger_behind_a_run(host):
    host.run("josh-units run busy --detach && josh-units trigger busy")
    yield
    host.run("touch /var/lib/josh-units/work/busy/go")
    wait_for(lambda: dispatcher(host) == "inactive")


@pytest.mark.usefixtures("_trigger_behind_a_run")
def test_it_is_tried_again_while_the_dispatcher_still_waits_for_another_source(host):
    with held(host, f"{LOCKS}/ingest-retried.lock"):
        trigger_until_given_up(host, "retried")
    assert (dispatcher(host), host.runs("retried")) == ("active", [])
    host.run("josh-units health-pass")
    wait_for(lambda: len(host.runs("retried", "status = 'success'")) == 1)


def test_install_arms_the_health_socket_though_a_pass_began_without_it(host):
    with held(host, HEALTH_LOCK):
        host.run("systemctl stop josh-units-health.socket")
        host.run("systemctl start --no-block josh-units-health")
        wait_for(lambda: host.show("josh-units-health.service", "ActiveState") == "activating")
        host.run("josh-units install")
        assert host.show("josh-units-health.socket", "ActiveState") == "active"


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
