"""The same crontabs under Debian's cron and under josh-units, in the same minute."""

import json

import pytest

from tests.needs import wait_for

# Records how it was started, under its first argument and the name of what started it.
PROBE = """
    #!/usr/bin/python3 -IS
    import json, os, sys
    entries = open("/proc/self/environ").read().split("\\0")
    environment = dict(entry.split("=", 1) for entry in entries if entry)
    seen = {
        "arguments": sys.argv[2:],
        "environment": environment,
        "input": sys.stdin.read(),
        "user": [os.getuid(), os.getgid()],
        "directory": os.getcwd(),
    }
    path = f"/srv/seen/{sys.argv[1]}.{'josh' if 'JOSH_SOURCE' in environment else 'cron'}"
    with open(f"{path}-draft", "w") as file:
        json.dump(seen, file)
    os.rename(f"{path}-draft", path)
"""
USERS_CRONTAB = r"""
* * * * * probe plain "$0" ~ "two  words" # a comment
PATH = $PATH:/usr/bin
NOTE=kept # as it is
PADDED="  both ends  "
NESTED="'inner'"
EMPTY=""
LOGNAME=somebody
IN_BOTH=crontab
MAILTO=ops@example.org
* * * * * probe variables
NOTE=changed
* * * * * probe escapes +\%F 'a\\b' 'c\\\%d' 'e\f' "grüß"
* * * * * probe input 'a'%first%%third \% \\% \x
* * * * * probe ended%one line%
* * * * * probe backslash a\\%b%\
SHELL=/bin/bash
HOME=/srv
* * * * * probe bash "$0" {1,2}
"""
SYSTEM_CRONTAB = """
* * * * *\troot\tprobe root
59-0,0-59 * * jan-dec SUN-sat   ann   probe partly-reversed
* * * * 0-6#1 daemon probe unknown-suffix
* * * * * ann probe background &
* * * * * nobody probe homeless
* * * * * root test -e /run/systemd/system || probe idle
* 23-0 * * * root probe reversed
# a last comment needs no newline"""
IGNORED_FILES = {
    "with.dot": "* * * * * root probe dot\n",
    "no-newline": "* * * * * root probe first\n* * * * * root probe last",
    "bad-line": "* * * * * root probe above-bad\n61 * * * * root true\n",
    "bad-user": "* * * * * root probe above-user\n* * * * * nosuchuser true\n",
    "bad-quote": 'A="a" # comment\n* * * * * root probe below-quote\n',
    "lone-step": "0/1 * * * * root probe lone-step\n",
    "long": f"* * * * * root {'probe long #':x<999}\n",
    "writable": "* * * * * root probe writable\n",
}
SAME = (
    *("plain", "variables", "escapes", "input", "ended", "backslash", "bash"),
    *("root", "partly-reversed", "unknown-suffix", "background"),
)
RUN = (*SAME, "homeless")
# What systemd and the runner add, besides the JOSH_ variables.
ADDED = {
    *("USER", "INVOCATION_ID", "JOURNAL_STREAM", "SYSTEMD_EXEC_PID", "PYTHONUNBUFFERED"),
    *("MEMORY_PRESSURE_WATCH", "MEMORY_PRESSURE_WRITE"),
    *("TRIGGER_UNIT", "TRIGGER_TIMER_REALTIME_USEC", "TRIGGER_TIMER_MONOTONIC_USEC"),
}


@pytest.fixture(scope="module")
def report(host):
    """What the import said, once cron and josh-units have both been through a minute."""
    host.apt_get("install", "cron")
    host.run("systemctl daemon-reload && systemctl stop cron && rm -f /etc/cron.d/*")
    host.run("useradd --create-home ann && mkdir -m 777 /srv/seen")
    host.write("/usr/bin/probe", PROBE, 0o755)
    host.write("/etc/environment", 'FROM_HOST="a b"\nIN_BOTH=host\nPATH=/opt/bin\n')
    host.run("echo LANG=POSIX > /etc/default/locale")
    host.run("crontab -u ann -", input=USERS_CRONTAB)
    host.path("/etc/crontab").write_text(SYSTEM_CRONTAB)
    for name, text in IGNORED_FILES.items():
        host.write(f"/etc/cron.d/{name}", text, 0o666 if name == "writable" else 0o644)
    said = host.run(
        "mkdir -p /etc/josh-units/conf.d && josh-units import-crontab /etc/crontab /etc/cron.d "
        "/var/spool/cron/crontabs/ann > /etc/josh-units/conf.d/cron.toml"
    ).stderr
    host.configure('[defaults]\nuser = "daemon"\nstdin = "no"\nrandomized_delay = "50s"\n')
    host.run("systemctl start cron")
    expected = {f"{job}.{starter}" for job in RUN for starter in ("cron", "josh")}
    wait_for(lambda: expected <= records(host), 180)
    wait_for(lambda: host.out("pgrep -cx cron") == "1")  # all that it started has ended
    host.run("systemctl stop cron")
    return said


def records(host):
    return {file.name for file in host.path("/srv/seen").iterdir() if "draft" not in file.name}


def seen(host, job, starter):
    return json.loads(host.path(f"/srv/seen/{job}.{starter}").read_text())


@pytest.mark.parametrize("job", SAME)
def test_a_job_starts_as_it_did_under_cron(host, report, job):
    before, after = seen(host, job, "cron"), seen(host, job, "josh")
    after["environment"] = {
        name: value
        for name, value in after["environment"].items()
        if name not in ADDED and not name.startswith("JOSH_")
    }
    assert after == before


def test_the_probe_sees_what_makes_the_jobs_differ(host, report):
    assert seen(host, "escapes", "cron")["arguments"] == ["+%F", r"a\b", r"c\%d", r"e\f", "grüß"]
    assert seen(host, "input", "cron")["input"] == "first\n\nthird % \\% \\x\n"
    assert seen(host, "variables", "cron")["environment"]["FROM_HOST"] == "a b"
    assert seen(host, "bash", "cron")["directory"] == "/srv"


def test_a_user_without_a_home_runs_in_the_root_folder_and_the_report_says_so(host, report):
    assert seen(host, "homeless", "josh")["directory"] == "/"
    assert seen(host, "homeless", "josh")["environment"]["HOME"] == "/nonexistent"
    assert "it runs in /" in report


def test_the_paused_jobs_are_exactly_those_that_cron_did_not_run(host, report):
    assert {name.rpartition(".")[0] for name in records(host)} == set(RUN)
    modes = [row["schedule_mode"] for row in host.json("josh-units status --json")]
    assert modes.count("scheduled") == len(RUN)
    assert modes.count("paused") == report.count("imported paused") == 11
