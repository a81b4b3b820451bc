"""What is particular to a user's scope. Other modules repeat the main paths in it."""

import json

import pytest

from tests.live.clock import ended_run, next_minute, run_of_tick
from tests.needs import wait_for

CONFIG = """
    [web]
    listen = "127.0.0.1:8787"
    [source.same]
    command = "echo of $(id -un) in $PWD"
    [source.broken]
    command = "false"
    [source.counts]
    command = "seq 20"
    [source.minutely]
    schedule = "* * * * *"
    randomized_delay = "0s"
    startup_delay = "0s"
    command = "true"
"""
STATE = "/home/ann/.local/state/josh-units"


@pytest.fixture(scope="module", autouse=True)
def installed(host):
    return host.configure(CONFIG)


def mail(host):
    return host.as_root("cat /var/mail/root", check=False).stdout


def test_it_gives_user_units_a_journal_and_a_clean_bill(host, installed):
    assert (installed["warnings"], installed["alerts"]) == ([], ["mail ann"])
    assert "josh-minutely.timer" in host.out("systemctl list-timers")
    assert host.out("josh-units run same") == f"of ann in {STATE}/work/same"
    assert "of ann" in host.out("josh-units logs same")
    assert host.out("josh-units doctor") == "No problems found."
    assert host.out(f"stat -c %a {STATE}") == "700"


def test_logs_gives_the_last_lines_of_a_run(host):
    run, _ = (host.json("josh-units run counts --json")["id"] for _ in range(2))

    def lines(options):
        entries = host.json(f"josh-units logs counts --run {run} --json {options}")
        return [entry["message"] for entry in entries]

    wait_for(lambda: any(f"Run {run} succeeded" in line for line in lines("")))
    every = lines("")
    assert every.count("20") == 1
    assert [lines(f"-n {most}") for most in (0, 5, 99)] == [[], every[-5:], every]


def test_a_failure_is_mailed_to_her_with_commands_that_need_no_root(host):
    host.run("josh-units run broken", check=False)
    wait_for(lambda: "Next: josh-units why broken" in mail(host))
    assert ("To: ann" in mail(host), "sudo" in mail(host)) == (True, False)
    assert "sudo" not in host.out("josh-units why broken")


def test_the_page_is_served_and_a_token_triggers(host):
    token, before = host.out("josh-units token create hook"), len(host.runs("same"))
    assert "minutely" in host.out("curl -fsS http://127.0.0.1:8787/")
    url = "http://127.0.0.1:8787/api/sources/same/run"
    host.run(f"curl -fsS -X POST -H 'Authorization: Bearer {token}' {url}")
    wait_for(lambda: len(host.runs("same", "status = 'success'")) > before)


@pytest.mark.parametrize("key", ['user = "root"', "sandbox = true", "service.ProtectHome = true"])
def test_a_key_that_needs_root_is_refused_by_name(host, key):
    host.write("/srv/other.toml", f'[source.a]\ncommand = "true"\n{key}')
    done = host.run("josh-units install --config /srv/other.toml", check=False)
    assert (done.returncode, f"{key.split()[0]} needs root" in done.stderr) == (2, True)


def test_two_users_and_the_system_never_meet(host):
    host.as_root("useradd --create-home bob")
    host.let_linger("bob")
    host.write("/srv/who", '#!/bin/sh\necho of "$(id -un)"', 0o755)
    add = "cd /srv && josh-units add same -- ./who"
    host.as_root(f"{add} && XDG_RUNTIME_DIR=/run/user/1000 su bob -c '{add}'")
    ways = {"root": "{}", "bob": "sudo -u bob {}", "ann": "su ann -c '{}'"}
    for user, way in ways.items():
        assert f"of {user}" in host.as_root(way.format("josh-units run same")).stdout
    for user, way in ways.items():
        logs = host.as_root(way.format("josh-units logs same")).stdout
        assert {name for name in ways if f"of {name}" in logs} == {user}
    refusal = host.run("josh-units status --system", check=False).stderr
    assert "adduser $USER _josh-units" in refusal


def test_the_folders_that_xdg_named_hold_in_a_shell_without_them(host):
    host.as_root("useradd --create-home cy")
    host.let_linger("cy")
    folders = "cd ~cy; export XDG_STATE_HOME=~cy/s XDG_CONFIG_HOME=~cy/c"
    crontab = "echo '0 2 * * * echo from cron' | josh-units import-crontab --install -"
    host.run(f"{folders}; josh-units add one -- true && {crontab}", user="cy")
    names = [row["source"] for row in json.loads(host.out("josh-units status --json", user="cy"))]
    assert [host.out(f"josh-units run {name}", user="cy") for name in names] == ["from cron", ""]
    host.run("cd ~cy && test -e c/josh-units/conf.d/one.toml -a -e s/josh-units/db", user="cy")
    host.run("josh-units remove one && josh-units uninstall --yes", user="cy")


def test_it_fires_after_a_reboot_with_nobody_logged_in(host):
    host.cut_power()
    host.boot()
    run_of_tick(host, "minutely", next_minute())
    assert ended_run(host, "minutely")["status"] == "success"


def test_she_is_told_once_when_it_can_no_longer_start(host):
    library = "/usr/lib/python3/dist-packages/josh_units"
    host.as_root(f"mv {library} {library}.gone")
    try:
        for _ in range(2):
            host.run("systemctl start josh-units-health", check=False)
    finally:
        host.as_root(f"mv {library}.gone {library}")
    assert mail(host).count("josh-units cannot start") == 1
