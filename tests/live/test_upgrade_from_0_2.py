"""The upgrade in place from the real package of 0.2.0, on a host where nothing runs."""

import pytest

from tests.live import images
from tests.live.host import CONFIG_FILE
from tests.needs import need_root, wait_for

CONFIG = """
[alerts]
webhook_url = "http://127.0.0.1:9/hush"
[source.piped]
command = "false | cat"
[source.lenient]
command = "false | cat"
pipefail = false
sandbox = false
wait_for_children = "0s"
[source.imported]
preset = "cron"
command = ["/bin/sh", "-c", "false | cat; echo on"]
[source.with-file]
command = ["printenv", "LIMIT"]
env_file = "/etc/a.env"
[source.as-systemd]
command = ["printenv", "LIMIT"]
env_file = "/etc/b.env"
env_syntax = "systemd"
[source.flaky]
mode = "on-demand"
command = ["/usr/bin/env", "sh", "-c", "test $JOSH_ATTEMPT = 2"]
retry = "1h"
sandbox = false
"""


@pytest.fixture(scope="module")
def host(bare_host):
    if not images.has_commit(commit := images.RELEASES["0.2.0"]):
        pytest.skip("it needs the git history")
    need_root()
    bare_host.dpkg("--install", images.released_package(commit))
    for file in ("/etc/a.env", "/etc/b.env"):
        bare_host.write(file, "LIMIT=5 #\n", 0o600)
    bare_host.configure(CONFIG)
    for name in ("piped", "imported"):
        bare_host.run(f"josh-units run {name}")
    bare_host.run("josh-units trigger flaky")
    wait_for(lambda: bare_host.sql("SELECT 1 FROM ingestion_queue WHERE cause = 'retry'"))
    wait_for(lambda: not bare_host.out("systemctl list-units --no-legend 'josh-flaky@*'"))
    return bare_host


@pytest.fixture(scope="module", autouse=True)
def said(host):
    """What the package says while it is upgraded."""
    return host.dpkg("--install", images.package()).stderr


def named(said, words):
    [line] = [line for line in said.splitlines() if words in line]
    return line.rpartition(": ")[2].split(", ")


def test_it_names_the_sources_that_each_change_affects_once(host, said):
    assert named(said, "stops at its first failure") == ["lenient", "piped"]
    assert named(said, "a failed pipe now fails") == ["imported"]
    assert named(said, "other values for LIMIT") == ["with-file"]
    assert named(said, "/tmp and /var/tmp") == ["as-systemd", "piped", "with-file"]
    assert host.run("josh-units install --refresh").stderr == ""


def test_the_new_defaults_apply_with_no_install_and_a_key_that_was_set_keeps_its_meaning(host):
    host.run("! josh-units run piped && josh-units run lenient")
    assert host.out("! josh-units run imported") == "on"
    assert host.out("josh-units run with-file; josh-units run as-systemd") == "5\n5 #"


def test_the_settings_are_those_that_a_new_install_would_write(host):
    assert host.json("josh-units install --dry-run --json")["updated"] == []


def test_a_file_with_a_webhook_is_closed(host):
    assert host.out(f"stat -c %a {CONFIG_FILE}") == "600"


def test_a_stored_retry_is_made_once(host):
    host.configure(CONFIG.replace('retry = "1h"', 'retry = "1s"'))
    wait_for(lambda: host.runs("flaky", "status = 'success'"))
    assert [(run["status"], run["attempt"]) for run in host.runs("flaky")] == [
        ("failed", 1),
        ("success", 2),
    ]
