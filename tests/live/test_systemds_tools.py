"""What `systemctl` and `journalctl` say of our jobs, and a container's drop-in for all services."""

import re

import pytest

from tests.live.clock import ended_run
from tests.needs import wait_for

_FLAKY = 'command = "echo output of $JOSH_RUN_ID.; test -e mended"'
CONFIG = f"""
[source.timed]
schedule = "0 0 29 2 *"
command = "echo output of $JOSH_RUN_ID."
[source.chained]
after = ["timed"]
command = "echo output of $JOSH_RUN_ID."
[source.retried]
mode = "on-demand"
retry = ["1s"]
command = "echo output of $JOSH_RUN_ID.; test $JOSH_ATTEMPT = 2"
[source.odd]
command = '''printf '<3>one\\ntw'; sleep .3; printf 'o\\0three\\n'; seq 3000; printf last'''
[source.unstartable]
command = "true"
[source.by-hand]
schedule = "0 0 29 2 *"
{_FLAKY}
[source.triggered]
mode = "on-demand"
{_FLAKY}
[source.skipping]
mode = "on-demand"
only_if = "test ! -e /var/tmp/skip"
command = "false"
[source.often]
command = "false"
[source.echo]
command = ["echo"]
"""
# As LXC's generator writes it for a privileged container, which has all that any other gets.
LXC_SETTINGS = (
    *("ProcSubset=all", "ProtectProc=default", "ProtectControlGroups=no"),
    *("ProtectKernelTunables=no", "NoNewPrivileges=no", "LoadCredential=", "PrivateNetwork=no"),
    *("ProtectHome=no", "ProtectSystem=no", "PrivateDevices=no", "PrivateTmp=no"),
    *("ProtectKernelLogs=no", "ProtectKernelModules=no", "ReadWritePaths=", "ReadOnlyPaths="),
)


@pytest.fixture(scope="module", autouse=True)
def _installed(host):
    host.configure(CONFIG)
    host.stop_health_timer()


def failed_units(host, source):
    units = [line.split()[0] for line in host.out("systemctl --failed -lq --plain").splitlines()]
    return [unit for unit in units if re.match(f"josh-{source}[.@]", unit)]


def status(host, source):
    return host.run(f"systemctl status --full --lines=50 josh-{source}", check=False)


def test_every_run_shows_under_the_sources_name(host):
    host.run("josh-units run timed; josh-units trigger retried")
    wait_for(lambda: all(host.runs(one, "status = 'success'") for one in ("chained", "retried")))
    for source, count in (("timed", 1), ("chained", 1), ("retried", 2)):
        lines = [f"output of {run['id']}." for run in host.runs(source)]
        journal, shown = host.journal("-u", f"josh-{source}"), status(host, source)
        assert (len(lines), shown.returncode) == (count, 3)  # 4 is for an unknown unit
        assert re.findall(r"(?m)^output of \d+\.", journal) == lines
        assert re.findall(r"(?m)\]: (output of \d+\.)", shown.stdout) == lines
        logs = host.out(f"josh-units logs {source}")
        assert all(line in logs for line in lines)


def test_output_keeps_its_lines(host):
    lines = ["<3>one", "two", "three", *map(str, range(1, 3001)), "last"]
    assert host.out("josh-units run odd").splitlines() == lines
    assert host.journal("-u", "josh-odd", "--priority=6..6", "-t", "josh-odd").split() == lines


def test_a_unit_that_cannot_start_shows_there_too(host):
    folder = "/home/ann/.config/systemd/user" if host.actor == "ann" else "/etc/systemd/system"
    host.run(f"""mkdir {folder}/josh-unstartable@.service.d && cd $_
        printf '[Service]\\nWorkingDirectory=/none\\n' > a.conf; systemctl daemon-reload
        ! josh-units run unstartable""")
    run = ended_run(host, "unstartable")
    assert f"Run {run['id']} of unstartable: failed" in host.journal("-u", "josh-unstartable")
    host.run("josh-units health-pass")
    assert len(failed_units(host, "unstartable")) == 1


@pytest.mark.parametrize(("source", "verb"), [("by-hand", "run"), ("triggered", "trigger")])
def test_a_failed_instance_is_listed_until_its_source_succeeds(host, source, verb):
    mended = f"/var/lib/josh-units/work/{source}/mended"
    host.run(f"josh-units {verb} {source}", check=False)
    [unit] = wait_for(lambda: failed_units(host, source))
    host.run(f"touch {mended}; josh-units backfill {source}; josh-units health-pass")
    assert failed_units(host, source) == [unit]
    assert "not running" in host.out(f"josh-units stop {source} 2>&1")
    host.run(f"systemctl start josh-{source}@manual")
    wait_for(lambda: not failed_units(host, source))


def test_a_start_that_runs_nothing_leaves_the_failure_listed(host):
    unit = "josh-skipping@trigger.service"
    host.run("josh-units trigger skipping")
    wait_for(lambda: failed_units(host, "skipping"))
    host.run("touch /var/tmp/skip; josh-units trigger skipping")
    wait_for(lambda: host.skips("skipping") and host.show(unit, "MainPID") == "0")
    wait_for(lambda: host.show(unit, "ActiveState") in ("failed", "inactive"))
    assert (failed_units(host, "skipping"), len(host.runs("skipping"))) == ([unit], 1)


def test_only_the_newest_are_kept_and_they_go_with_their_source(host):
    host.run("for n in 1 2 3 4 5 6 7; do josh-units run often; done", check=False)
    newest = [f"josh-often@{run['instance']}.service" for run in host.runs("often")[-5:]]
    assert failed_units(host, "often") == sorted(newest)
    host.configure(CONFIG.replace('[source.often]\ncommand = "false"\n', ""))
    assert failed_units(host, "often") == []


def test_the_unit_can_be_read(host):
    for unit in ("josh-timed.service", "josh-timed@.service", "josh-chained.service"):
        text = host.out(f"HOME=~{host.actor} systemctl cat {unit}")
        [line] = re.findall(r"(?m)^ExecStart=.*", text)
        assert (len(line) <= 200, "flock" in line, "base64" in line) == (True, True, False)
        assert re.search(r"josh-units show (timed|chained)", text)


@pytest.mark.system
def test_under_the_drop_in_of_lxc(host, request):
    file = "/run/systemd/system/service.d/zzz-lxc-service.conf"
    ours = "/etc/systemd/system/josh-.service.d/zzz-lxc-service.conf"
    request.addfinalizer(lambda: host.run(f"rm -f {file} {ours}; systemctl daemon-reload"))
    write = f"install -D -m 644 /dev/stdin {file}; systemctl daemon-reload"
    host.run(write, input="\n".join(["[Service]", *LXC_SETTINGS, ""]))
    run = host.json("josh-units run echo --json")
    assert host.json(f"josh-units rerun {run['id']} --json")["status"] == "success"
    assert host.out("josh-units backfill echo -- a b") == "a b"
    said = " ".join(host.out("josh-units doctor", check=False).split())
    for words in (f"{file} weakens the sandbox", "ProtectSystem=no", "ProtectProc=default", ours):
        assert words in said
    host.run(f"install -D -m 644 /dev/null {ours}; systemctl daemon-reload")
    assert host.show("josh-echo@x.service", "ProtectSystem") == "strict"
    assert "weakens" not in host.out("josh-units doctor", check=False)
