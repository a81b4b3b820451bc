"""The package's life on a running host, from its first install to its purge."""

import re

from josh_units import __version__
from josh_units.sql.connection import VERSION as SCHEMA_VERSION
from tests.live import images
from tests.needs import PROJECT, wait_for
from tests.packaging import debs

STATE = "/var/lib/josh-units"
# Both are awkward for a purge: the one lies among our files, the other is not ASCII.
DATABASE = f"{STATE}/db/chosen.db"
LOCKS = "/data/verrous à 🔒"
GATED = "until rm open 2>/dev/null; do sleep 0.5; done"
CONFIG = f"""
    [paths]
    database = "{DATABASE}"
    lock_dir = "{LOCKS}"

    [source.gated]
    schedule = "* * * * *"
    randomized_delay = "0"
    command = "{GATED}"

    [source.by-hand]
    command = "{GATED}"

    [source.resting]
    schedule = "30 2 * * *"
    timezone = "Test/Town"
    command = "true"

    [source.fetcher]
    schedule = "0 0 29 2 *"
    command = "curl -fsS https://upstream.test/ > page"
"""
LOGIN = """
import os
terminal, its_end = os.openpty()
if not os.fork():
    os.login_tty(its_end)
    os.execlp("login", "login", "-f", "guest")
os.wait()
print(os.read(terminal, 4096).decode())
"""
TIMERS = {"josh-gated.timer", "josh-resting.timer", "josh-fetcher.timer", "josh-units-health.timer"}


def sql(host, query):
    command = ["sqlite3", "-cmd", ".timeout 60000", DATABASE, query]
    return host.out(command, user="_josh-units").splitlines()


def statuses(host, source):
    return sql(host, f"SELECT status FROM ingestion_runs WHERE source = '{source}' ORDER BY id")


def armed(host):
    timers = host.json("systemctl list-timers --output=json 'josh-*'")
    return {timer["unit"] for timer in timers}


def unit(host, name):
    return host.path(f"/etc/systemd/system/{name}").read_text()


def finish(host, source):
    """Lets its latest run end, and gives the outcome."""
    index = len(statuses(host, source)) - 1
    host.run(f"touch {STATE}/work/{source}/open")
    wait_for(lambda: statuses(host, source)[index] != "running", every=1)
    return statuses(host, source)[index]


def test_the_life_of_the_package(host, tmp_path):
    """One test, since each step begins with what the step before has left."""
    a_new_package_runs_nothing(host)
    help_and_usage_errors_are_plain_text(host)
    any_user_can_list_the_names_that_completion_reads(host, tmp_path)
    a_default_service_is_well_confined(host, "josh-fetcher.service")
    a_default_service_is_well_confined(host, "josh-fetcher@manual.service")
    a_confined_job_resolves_names_uses_tls_and_writes_its_folder(host)
    new_zone_rules_renew_the_timers_lines(host, tmp_path)
    an_upgrade_migrates_and_refreshes_around_a_run(host, tmp_path)
    the_upgrade_kept_the_pause_and_left_the_edit_unapplied(host)
    a_login_shows_a_line_while_a_source_is_unhealthy(host)
    removal_disarms_every_timer_and_spares_a_run(host)
    installing_again_arms_the_timers_with_history_and_pauses(host, tmp_path)
    an_older_version_refuses_the_newer_database(host)
    a_purge_during_runs_leaves_only_what_is_not_ours(host)


def a_new_package_runs_nothing(host):
    assert host.out("josh-units --version") == f"josh-units {__version__}"
    assert "declares no sources" in host.run("josh-units install", check=False).stderr
    assert armed(host) == set()
    assert "/etc/josh-units/config.toml" in host.out("dpkg-query -Wf '${Conffiles}' josh-units")


def help_and_usage_errors_are_plain_text(host):
    """Debian 13's typer brings rich, with which it would escape brackets and draw boxes."""
    assert "  [default: 5" in host.out("josh-units convert --help")
    assert "\nError: There is no verb" in host.run("josh-units stat", check=False).stderr


def any_user_can_list_the_names_that_completion_reads(host, folder):
    host.install_package(debs.zone_package(folder, 1, "Europe/Berlin"))
    host.write(f"{LOCKS}/ingest-of-another-program.lock", "")
    host.configure(CONFIG + '[source.dropped]\ncommand = "true"\n')
    assert host.configure(CONFIG)["removed"] == ["dropped"]
    offer = "source /usr/share/bash-completion/completions/josh-units; _josh_units_offer sources"
    names = host.out(["setpriv", "--reuid=nobody", "bash", "-c", offer + "; echo ${COMPREPLY[@]}"])
    assert names == "by-hand fetcher gated resting"


def a_default_service_is_well_confined(host, service):
    report = host.out(f"systemd-analyze security {service}")
    assert float(re.search(r"Overall exposure level for \S+ ([\d.]+)", report)[1]) <= 2.5


def a_confined_job_resolves_names_uses_tls_and_writes_its_folder(host):
    host.write("/root/upstream.py", (PROJECT / "tests/packaging/upstream.py").read_text())
    host.run(
        "set -e; cd /root; echo 'nameserver 127.0.0.1' > /etc/resolv.conf;"
        "openssl req -x509 -newkey ed25519 -nodes -subj /CN=upstream.test"
        " -addext subjectAltName=DNS:upstream.test -keyout upstream.key -out upstream.crt;"
        "cat upstream.crt >> /etc/ssl/certs/ca-certificates.crt;"
        "systemd-run python3 /root/upstream.py"
    )
    wait_for(lambda: host.out("curl -s https://upstream.test/", check=False), every=0.5)
    host.run("josh-units run fetcher")
    assert host.path(f"{STATE}/work/fetcher/page").read_text() == "fresh"


def new_zone_rules_renew_the_timers_lines(host, folder):
    assert "Sun *-03-25..31 03:00:00" in unit(host, "josh-resting.timer")
    host.install_package(debs.zone_package(folder, 2, "America/New_York"))
    loaded = host.show("josh-resting.timer", "TimersCalendar")
    assert "Sun *-03-08..14 03:00:00" in loaded
    assert "25..31" not in loaded


def an_upgrade_migrates_and_refreshes_around_a_run(host, folder):
    host.run("josh-units pause resting --reason 'upstream is down'")
    host.write("/etc/josh-units/config.toml", CONFIG + '[source.unapplied]\ncommand = "true"\n')
    newer = debs.next_release(folder)
    wait_for(lambda: statuses(host, "gated") == ["running"], 150, every=1)
    runner = host.show("josh-gated.service", "MainPID")

    host.install_package(newer)

    assert host.show("josh-gated.service", "MainPID") == runner
    assert sql(host, "SELECT max(version) FROM ingestion_schema") == [str(SCHEMA_VERSION + 1)]
    assert debs.NEXT_RELEASE in host.out("systemctl cat josh-gated.service")
    assert host.show("josh-gated.service", "NeedDaemonReload") == "no"
    assert armed(host) == TIMERS
    assert finish(host, "gated") == "success"


def the_upgrade_kept_the_pause_and_left_the_edit_unapplied(host):
    rows = {row["source"]: row for row in host.json("josh-units status --json")}
    assert sorted(rows) == ["by-hand", "fetcher", "gated", "resting"]
    assert rows["resting"]["state"] == "paused"
    assert rows["resting"]["pause_reason"] == "upstream is down"


def login(host):
    """What a login at a terminal shows."""
    return host.out(["python3", "-c", LOGIN])


def a_login_shows_a_line_while_a_source_is_unhealthy(host):
    host.run("useradd --shell /bin/true guest; systemctl stop josh-fetcher.timer")
    host.run("josh-units health-pass")
    assert "josh-units: 1 of 4 sources is unhealthy." in login(host)
    host.run("systemctl start josh-fetcher.timer; josh-units health-pass")
    assert "GNU/Linux" in login(host)
    assert "josh-units" not in login(host)
    host.run("systemctl stop josh-fetcher.timer; josh-units health-pass")


def removal_disarms_every_timer_and_spares_a_run(host):
    host.run("josh-units run by-hand --detach")
    host.run("dpkg --remove josh-units")
    assert armed(host) == set()
    assert "josh-units" not in login(host)
    assert host.out("find /etc/systemd/system -name 'josh-*'") == ""
    assert finish(host, "by-hand") == "success"
    assert "unapplied" in host.path("/etc/josh-units/config.toml").read_text()


def installing_again_arms_the_timers_with_history_and_pauses(host, folder):
    host.install_package(folder / "next.deb")
    assert armed(host) == TIMERS
    assert statuses(host, "fetcher") == ["success"]
    assert host.json("josh-units status resting --json")[0]["state"] == "paused"
    wait_for(lambda: statuses(host, "gated")[-1] == "running", 150, every=1)


def an_older_version_refuses_the_newer_database(host):
    host.run("josh-units run by-hand --detach")
    said = host.dpkg("--install", images.package()).stderr
    assert "from a newer josh-units" in said
    for verb in ("status", "install"):
        done = host.run(f"josh-units {verb}", check=False)
        assert done.returncode == 1
        assert "Install the newer version" in done.stderr
    assert sql(host, "SELECT max(version) FROM ingestion_schema") == [str(SCHEMA_VERSION + 1)]


def a_purge_during_runs_leaves_only_what_is_not_ours(host):
    host.write("/etc/systemd/system/josh-mine.service", "[Service]\nExecStart=/bin/true\n")
    host.run("dpkg --remove josh-units")
    host.run(f"cd {STATE} && touch tokens.json outbox.json outbox.json.damaged")
    for folder in (STATE, f"{STATE}/installed", f"{STATE}/installed/staged", "/etc/systemd/system"):
        host.write(f"{folder}/.of-a-killed-writer.7.josh-units-tmp", "")
    assert "josh-by-hand@.service" in host.out("ls /run/systemd/system")

    assert f"the history stays in {DATABASE}" in host.run("dpkg --purge josh-units").stdout

    left = host.out("find /etc /run -name '*josh*' -not -path '/run/host/*'")
    assert left == "/etc/systemd/system/josh-mine.service"
    assert host.out("systemctl list-units --all --no-legend 'josh-*'") == ""
    assert host.out("pgrep -u _josh-units", check=False) == ""
    assert host.out(["ls", LOCKS]) == "ingest-of-another-program.lock"
    assert statuses(host, "fetcher") == ["success"]
    kept = host.out(f"find {STATE} -type f -not -name 'chosen.db-*'").split()
    assert sorted(kept) == [DATABASE, f"{STATE}/work/fetcher/page"]
