"""Hosts that are set up otherwise: with no D-Bus, with a policy-rc.d, or with needrestart."""

import subprocess

import pytest

from tests.live import images
from tests.live.host import DATABASE
from tests.needs import wait_for

CONFIG = """
    [source.echo]
    command = ["echo", "said"]
    [source.failing]
    command = "exit 3"
    [source.long]
    command = "sleep 600"
    [source.hook]
    mode = "on-demand"
    command = "true"
    [source.held]
    mode = "on-demand"
    command = "until [ -e go ]; do sleep .2; done"
    [source.yearly]
    schedule = "@yearly"
    command = "true"
    [web]
    listen = "127.0.0.1:8787"
"""


@pytest.fixture(scope="module", autouse=True)
def _without_dbus(host):
    host.run("systemctl mask --now dbus.socket dbus.service; rm -f /run/dbus/system_bus_socket")
    assert host.run("busctl list", check=False).returncode


@pytest.fixture(autouse=True)
def _installed(host, _without_dbus):
    host.configure(CONFIG)


@pytest.fixture
def forbidding(host):
    host.write("/usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n", 0o755)
    yield
    host.path("/usr/sbin/policy-rc.d").unlink()


def wait_until_running(host):
    return wait_for(lambda: host.runs("long", "status = 'running'"))[0]["id"]


def test_run_and_backfill(host):
    assert host.out("josh-units run echo") == "said"
    assert host.out("josh-units backfill echo -- more") == "said more"
    assert host.json("josh-units run failing --json", check=False)["exit_code"] == 3
    assert host.out("josh-units doctor") == "No problems found."


def test_a_held_lock_and_stop(host):
    host.run("josh-units run long --detach")
    run = wait_until_running(host)
    assert host.run("josh-units run long", check=False).returncode == 75
    assert host.json("josh-units stop long --json")["stopped"] is True
    assert host.runs("long", f"id = {run}")[0]["status"] == "interrupted"


def test_ctrl_c(host):
    command = host.argv("echo $$; exec josh-units run long")
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as verb:
        pid, run = int(verb.stdout.readline()), wait_until_running(host)
        host.run(f"kill -INT {pid}")
        assert verb.wait(60) == 1
    assert host.runs("long", f"id = {run}")[0]["status"] == "interrupted"


def test_a_trigger(host):
    host.run("josh-units trigger hook")
    wait_for(lambda: host.runs("hook", "status = 'success'"))


def test_the_dispatchers_timer(host):
    host.stop_health_timer()
    go = "touch /var/lib/josh-units/work/held/go"
    host.run("josh-units run held --detach && josh-units trigger held")
    host.run(f"josh-units pause held --for 10s && {go}")
    wait_for(lambda: host.runs("held", "status = 'success' AND cause = 'trigger'"))
    assert "Started josh-units-trigger.timer" in host.journal("-u", "josh-units-trigger.timer")


def test_an_upgrade_starts_no_database_in_place_of_a_lost_one(host, request):
    host.run(f"josh-units pause yearly; systemctl stop 'josh-units-*'; mv {DATABASE}* /root")
    request.addfinalizer(lambda: host.run(f"mv /root/state.db* {DATABASE.rpartition('/')[0]}"))
    said = host.run("dpkg-reconfigure josh-units").stderr
    assert "is missing" in said
    assert not host.path(DATABASE).exists()


def test_a_policy_keeps_an_upgrade_from_restarting_anything(host, forbidding, request):
    # The server ends by itself when nobody asks, which on a slow host is before dpkg has ended.
    asking = "while sleep 5; do curl -s http://127.0.0.1:8787/ > /dev/null; done"
    host.run(["systemd-run", "--unit=reader", "sh", "-c", asking])
    request.addfinalizer(lambda: host.run("systemctl stop reader"))
    host.run("curl -sf http://127.0.0.1:8787/")
    server = host.show("josh-units-web.service", "MainPID")
    unit = host.path("/etc/systemd/system/josh-units-web.service")
    text = unit.read_text()
    unit.write_text(text + "# of an older version\n")
    assert "policy-rc.d" in host.dpkg("--install", images.package()).stderr
    assert unit.read_text() == text
    assert host.show("josh-units-web.service", "MainPID") == server != "0"
    assert host.json("josh-units status yearly --json")[0]["timer_armed"]


def test_a_policy_keeps_the_package_from_stopping_and_starting(host, forbidding):
    host.run("dpkg --remove josh-units")
    assert not host.path("/etc/systemd/system/josh-yearly.timer").exists()
    state = host.show("josh-units.target", "ActiveState")
    host.run("systemctl stop 'josh-*.timer'")
    host.dpkg("--install", images.package())
    assert state == "active"
    assert host.path("/etc/systemd/system/josh-yearly.timer").exists()
    assert host.out("systemctl list-units --state=active --no-legend 'josh-*.timer'") == ""
    host.run("josh-units install && curl -sf http://127.0.0.1:8787/")
    assert host.out("josh-units doctor") == "No problems found."


def test_needrestart_is_told_to_leave_jobs_alone(host):
    """The file is Perl, and needrestart matches each unit's name against the keys."""
    script = """our %nrconf; do "/etc/needrestart/conf.d/josh-units.conf";
        my $rules = $nrconf{override_rc};
        for my $unit (@ARGV) { print "$unit\\n" if grep { $unit =~ /$_/ && !$rules->{$_} } keys %$rules }"""  # noqa: E501
    jobs = ["josh-a.service", "josh-a@backfill-0123abcd.service", "josh-unitsx.service"]
    others = ["josh-units-web.service", "cron.service"]
    assert host.out(["perl", "-e", script, *jobs, *others]).split() == jobs
