"""A user's own jobs, by each way of becoming that user, with lingering and without."""

import json
import shlex
from pathlib import Path

import pytest

from tests.live.logins import over_ssh, start_sshd
from tests.needs import wait_for

# They keep the variables of root's own session, as far as each program lets them.
WAYS = {
    "sudo": "sudo -u {user} sh -c {command}",
    "sudo-e": "sudo -E -u {user} sh -c {command}",
    "su": "su {user} -c {command}",
    "su-login": "su - {user} -c {command}",
}
WATCHED = """
    [alerts]
    webhook_url = "http://127.0.0.1:8025/hook"
    heartbeat_url = "http://127.0.0.1:8025/beat"
    [web]
    listen = "127.0.0.1:8787"
"""


@pytest.fixture(scope="module", autouse=True)
def _sshd_and_cron(host):
    start_sshd(host)
    host.apt_get("install", "cron", "dbus-user-session")
    host.run("chmod 1777 /var/mail && journalctl --flush")


def new_user(host, name, *, lingers=True):
    host.run(f"useradd --create-home {name}")
    if lingers:
        over_ssh(host, "root", f"loginctl enable-linger {name}")
    return name


@pytest.mark.parametrize("way", [*WAYS, "ssh"])
def test_every_step_works(host, way):
    user = new_user(host, f"by-{way}")

    def says(arguments):
        command = f"cd ~{user} && josh-units {arguments}"
        if way == "ssh":
            return over_ssh(host, user, command).stdout
        line = WAYS[way].format(user=user, command=shlex.quote(command))
        return over_ssh(host, "root", line).stdout

    says("add who --schedule '0 0 29 2 *' -- 'echo I am $(id -un)'")
    says("run who")
    wait_for(lambda: f"I am {user}" in says("logs who"))
    says("trigger who")
    wait_for(
        lambda: [run["status"] for run in json.loads(says("history --json"))] == 2 * ["success"]
    )
    assert says("doctor") == "No problems found.\n"
    assert "josh-who.timer" in over_ssh(host, user, "systemctl --user list-timers").stdout
    says("remove who")
    assert host.out(f"find /home/{user} ! -user {user}") == ""


def test_with_no_session_and_no_lingering_it_names_roots_command(host):
    user = new_user(host, "absent", lingers=False)
    done = host.run("cd /; josh-units add one --every 1h -- true", user=user, check=False)
    assert (done.returncode, "`loginctl enable-linger absent`" in done.stderr) == (1, True)


def test_without_lingering_it_is_unhealthy_everywhere_and_still_tells_of_a_failure(host):
    def as_dee(command):
        return over_ssh(host, "dee", command, check=False)

    def sent():
        as_dee("systemctl --user start josh-units-health")
        lines = host.out("cat /run/mock/requests", check=False).splitlines()
        return [json.loads(line) for line in lines]

    def health():
        [row] = json.loads(as_dee("josh-units status --json").stdout)
        served = host.out("curl -fsS 127.0.0.1:8787/ 127.0.0.1:8787/metrics")
        return {
            "status": row["state"] in ("new", "ok"),
            "check": as_dee("josh-units check").returncode == 0,
            "doctor": as_dee("josh-units doctor").returncode == 0,
            "page": "No source needs attention" in served,
            "metrics": 'source_healthy{source="one",user="dee"} 1' in served,
            "heartbeat": any(request["path"] == "/beat" for request in sent()),
        }

    host.write("/root/mocks.py", Path(__file__).with_name("mock_servers.py").read_text())
    host.run("systemd-run python3 /root/mocks.py")
    wait_for(lambda: host.run("test -d /run/mock", check=False).returncode == 0)
    new_user(host, "dee", lingers=False)
    host.write("/home/dee/.config/josh-units/config.toml", WATCHED)
    host.run("chown -R dee: /home/dee")
    # A login that lasts.
    host.run("systemd-run --uid=dee --property=PAMName=login sleep infinity")
    wait_for(lambda: host.out("systemctl is-active user@$(id -u dee)", check=False) == "active")
    command = "`loginctl enable-linger dee`"
    added = as_dee("josh-units add one -- test ! -e broken")
    assert (added.returncode, command in added.stderr) == (0, True), added.stderr
    assert not any((found := health()).values()), found
    assert as_dee("josh-units doctor").stdout.count(command) == 1
    assert command in as_dee("josh-units why one").stdout
    as_dee("touch broken; josh-units run one")
    wait_for(lambda: any("exited with status 1" in request["body"] for request in sent()))
    as_dee("rm broken; josh-units run one")
    over_ssh(host, "root", command.strip("`"))
    wait_for(lambda: all(health().values()))


def test_doctor_finds_a_job_that_is_still_in_her_own_crontab(host):
    user = new_user(host, "eve")
    over_ssh(host, user, "echo '0 2 1 1 * echo twice' | crontab")
    moved = over_ssh(host, user, "crontab -l | josh-units import-crontab --install -")
    assert "with `crontab -e`" in moved.stderr
    found = over_ssh(host, user, "josh-units doctor", check=False).stdout
    assert "is still in your crontab, line 1, so it runs twice" in found
    assert "Remove that line with `crontab -e`.\n1 problem found." in found
    assert over_ssh(host, user, "crontab -r; josh-units doctor").stdout == "No problems found.\n"


def test_who_may_linger_does_and_an_operator_is_given_commands_for_their_own_scope(host):
    added = over_ssh(host, "root", "josh-units add --user mine -- false")
    assert (added.stderr, host.path("/var/lib/systemd/linger/root").exists()) == ("", True)
    assert "Try it  josh-units run --user mine" in added.stdout
    failure = over_ssh(host, "root", "josh-units run --user mine", check=False).stderr
    assert "`josh-units why --user mine`" in failure
    wait_for(lambda: "josh-units why --user mine" in host.out("cat /var/mail/root", check=False))
