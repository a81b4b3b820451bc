"""What `status`, `history` and the other verbs that only look print."""

import os
import pty
import pwd
import re
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from josh_units.cli.main import GROUPS, VERBS, app
from josh_units.host.scope import SYSTEM, UserScope
from tests.forked import run_forked
from tests.health.helpers import DAY, HOUR, add_run, add_skip, ago, change
from tests.needs import PROJECT
from tests.site import COMMAND

pytestmark = [pytest.mark.both_engines, pytest.mark.slow]

CONFIG = """
    [defaults]
    timezone = "America/New_York"
    [source.legislators]
    schedule = "0 2 * * *"
    command = "echo loading; echo 'touch: /srv/x: Read-only file system'; exit 1"
    [source.crs-reports]
    schedule = "30 7 * * *"
    command = "echo fine"
    depends_on = ["legislators"]
"""


def on_terminal(argv, **environment):
    ours, theirs = pty.openpty()
    variables = {**os.environ, "TERM": "xterm", **environment}
    with subprocess.Popen(argv, stdout=theirs, stderr=theirs, env=variables):
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal:
            shown = b""
            try:
                while data := terminal.read(4096):
                    shown += data
            except OSError:
                pass  # Linux's way of saying that the other end has closed
    return shown.decode()


def test_convert(site):
    arguments = ["0 2 * * *", "--timezone", "america/new_york"]
    found = site.json("convert", *arguments)
    assert len(found["on_calendar"]) == 2
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT0[23]:00:00-0[45]:00", found["next"])
    shown = site.cli("convert", *arguments).stdout
    for words in ("OnCalendar=*-*-* 02:00:00", "At 02:00 every day", "one fire at 03:00"):
        assert words in shown
    assert "60 times" in site.cli("convert", "* 2 * * *").stderr
    assert "never fires" in site.cli("convert", "0 0 30 2 *", code=2).stderr


def test_schedule_reads_a_file_or_what_is_installed(site):
    site.write("config.toml", CONFIG)
    from_file = site.json("schedule", "crs-reports", "--config", site.config, "--count", "3")
    [row] = from_file
    assert (row["schedule"], row["timezone"]) == ("30 7 * * *", "America/New_York")
    assert (row["depends_on"], len(row["next_fire_times"])) == (["legislators"], 3)
    assert not site.root.exists()
    site.install()
    site.write("config.toml", "half an edit")
    assert "after legislators" in site.cli("schedule").stdout
    assert site.cli("run", "crs-reports").stdout == "fine\n"


def test_status_is_worst_first_and_fits_80_columns(site):
    site.install(CONFIG)
    add_run(site, "crs-reports", triggered_by="scheduler")
    site.cli("run", "legislators", code=1)
    shown = site.cli("status").stdout
    assert shown.index("legislators") < shown.index("crs-reports")
    assert "Scheduled, last run 1h ago, OK" in shown
    assert "scheduler" in shown
    assert max(map(len, shown.splitlines())) <= 80


def test_colour_and_progress_are_for_terminals(site):
    site.install(CONFIG.replace("echo fine", "sleep 1"))
    assert "\x1b[" in on_terminal(site.argv("status"))
    assert "\x1b[" not in on_terminal(site.argv("status"), NO_COLOR="1")
    assert "\x1b[" not in site.cli("status").stdout
    assert "\r\x1b[KRun 1: running" in on_terminal(site.argv("run", "crs-reports"))


def test_history_mixes_runs_and_skips_and_filters_them(site):
    def seen(*arguments):
        return [row.get("reason", row["status"]) for row in site.json("history", *arguments)]

    site.install(CONFIG)
    add_run(site, "legislators", "failed", 3 * DAY)
    add_run(site, "crs-reports", age=HOUR)
    add_skip(site, "legislators", "missed", DAY)
    assert seen() == ["success", "missed", "failed"]
    assert seen("legislators", "--limit", "1") == ["missed"]
    assert seen("--since", "2d") == seen("--since", ago(2 * DAY)) == ["success", "missed"]
    assert seen("--since", "9999-12-31T23:59:59-12:00") == []
    assert seen("--status", "failed,skipped") == ["missed", "failed"]
    assert "skipped" in site.cli("history").stdout
    assert '"failed"' in site.cli("history", "--status", "faild", code=2).stderr


def test_why_shows_the_tail_and_points_at_writable(site):
    site.install(CONFIG)
    site.cli("run", "legislators", code=1)
    shown = site.cli("why", "legislators").stdout
    for words in ("before this schedule was installed", "loading", "writable ="):
        assert words in shown


def test_why_opens_with_a_sentence(site):
    site.install(CONFIG)
    assert site.cli("why", "legislators").stdout.startswith("legislators is new. ")
    site.cli("run", "legislators", code=1)
    assert site.cli("why", "legislators").stdout.startswith("legislators has failed. ")
    site.cli("run", "crs-reports")
    assert site.cli("why", "crs-reports").stdout.startswith("crs-reports is OK. ")


def test_a_user_with_no_jobs_is_told_how_to_reach_the_systems():
    advice = UserScope(pwd.getpwuid(os.getuid())).how_to_begin()
    assert "The system's jobs need more rights. Use sudo, or join the group" in advice


@pytest.mark.parametrize("verb", ["backup", "restore", "token list", "hosts --retire a"])
def test_an_operator_is_given_sudo_for_the_verbs_that_need_it(monkeypatch, verb):
    monkeypatch.setattr("josh_units.host.accounts.caller", lambda: "nobody")
    monkeypatch.setattr("josh_units.host.scope.find_group", lambda _: pwd.getpwnam("nobody").pw_gid)
    advice = SYSTEM.with_sudo(f"`josh-units {verb}` or `josh-units hosts`")
    assert advice == f"`sudo josh-units {verb}` or `josh-units hosts`"


def test_why_names_the_cause_of_silence(site):
    site.install(CONFIG)
    change(site, "legislators", next_due_at=ago(DAY))
    site.path("/var/lib/josh-units/locks/ingest-legislators.lock").unlink()
    assert "ingest-legislators.lock is missing" in site.json("why", "legislators")["next_steps"][0]


def test_logs_without_a_journal_show_what_was_kept(site):
    site.install(CONFIG)
    site.cli("run", "crs-reports")
    site.cli("run", "crs-reports")
    shown = site.cli("logs", "crs-reports", "--run", "1").stdout
    assert shown == f"fine\nRun 1{' on here' * site.is_in_cluster}: success\n"
    assert len(site.json("logs", "crs-reports")) == 4
    assert "no run 9" in site.cli("logs", "crs-reports", "--run", "9", code=2).stderr


@pytest.mark.parametrize("verb", ["run", "trigger", "stop", "status", "history", "logs", "why"])
def test_an_unknown_name_gets_a_suggestion(site, verb):
    assert "josh-units install" in site.cli(verb, "crs-report", code=1).stderr
    site.install(CONFIG)
    assert 'Did you mean "crs-reports"?' in site.cli(verb, "crs-report", code=2).stderr


@pytest.mark.parametrize("verb", [verb.__name__.replace("_", "-") for verb in VERBS])
def test_each_verbs_help_has_an_example(verb):
    done = run_forked([COMMAND, verb, "--help"], dict(os.environ), "", 120)
    assert done.returncode == 0
    assert re.search(rf"Examples?:\n +.*josh-units {verb}", done.stdout)


def test_every_verb_accepts_config_and_only_those_that_read_it_show_it():
    names = [verb.__name__.replace("_", "-") for verb in VERBS]
    showing = []
    for name in (*names, "token create", "token list", "token revoke"):
        done = CliRunner().invoke(app, [*name.split(), "--config", "file", "--help"])
        assert done.exit_code == 0, name
        showing += [name] if "--config FILE" in done.stdout else []
    readers = "add edit remove validate install schedule import-crontab run backfill doctor restore"
    assert " ".join(showing) == readers


def test_status_gives_the_cause_and_since_when_cut_for_a_terminal_and_whole_for_a_pipe(site):
    site.install(CONFIG)
    error = "no route to host " * 20 + "at last"
    add_run(site, "legislators", "failed", 3 * DAY, error="the first")
    add_run(site, "legislators", "failed", error=error)
    assert re.search(rf"\n  Since {ago(3 * DAY)[:4]}-.*: {error}\n", site.cli("status").stdout)
    shown = on_terminal(site.argv("status"), COLUMNS="70", NO_COLOR="1")
    assert ("no route to host" in shown, max(map(len, shown.splitlines()))) == (True, 70)


@pytest.mark.parametrize("command", ["status", "run crs-reports"])
def test_an_edit_that_is_not_installed_gets_one_line(site, command):
    def warnings():
        return [line for line in site.cli(*command.split()).stderr.splitlines() if "edits" in line]

    site.install(CONFIG)
    site.write("config.toml", CONFIG + "    # only a comment")
    assert warnings() == []
    site.write("conf.d/more.toml", '[history]\nretention = "400d"')
    assert warnings()[0].endswith(f"run `josh-units install --config {site.config}`")
    assert (site.install()["changed"], warnings()) == (False, [])


@pytest.mark.parametrize("edited", ["#!/bin/bash\ntrue", "#!/bin/sh\n  true"])
def test_so_does_one_of_a_scripts_first_line_or_indent(site, edited):
    site.install("[source.a]\ncommand = '''\n#!/bin/sh\ntrue'''")
    site.write("config.toml", f"[source.a]\ncommand = '''\n{edited}'''")
    assert "edits" in site.cli("status").stderr


def test_show_hides_a_secret_in_only_if(site):
    site.install('[source.a]\ncommand = "true"\nonly_if = "check --password=hunter2abc"')
    assert "hunter2abc" not in site.cli("show", "a").stdout


def test_a_runs_cpu_and_memory_include_its_children(site):
    script = site.write(
        "child.py",
        """
        import time
        kept = b"x" * (60 << 20)
        while time.process_time() < 0.3:
            pass
        time.sleep(3)
        """,
    )
    child = f"{sys.executable} {script}"
    site.install(f'[source.a]\ncommand = "{child} & {child}; wait"')
    site.cli("run", "a")
    [run] = site.json("history")
    assert (run["cpu_seconds"] >= 0.6, run["peak_memory_bytes"] > 120 << 20) == (True, True)
    assert re.search(r" [\d.]+s +1\d\dM", site.cli("history").stdout)
    assert (
        f'peak_memory_bytes{{source="a"}} {run["peak_memory_bytes"]}' in site.cli("metrics").stdout
    )


def test_help_groups_the_verbs_as_the_reference_does_and_a_typo_gets_a_suggestion(site):
    shown = subprocess.check_output([COMMAND, "--help"], text=True)
    reference = (PROJECT / "docs/reference/commands.md").read_text()
    for title in GROUPS:
        listed = re.findall(
            r"^  (\S+)", shown.partition(f"{title}:\n")[2].partition("\n\n")[0], re.M
        )
        rows = reference.partition(f"## {title}\n")[2].partition("\n## ")[0]
        assert listed == re.findall(r"`([a-z-]+)", "".join(re.findall(r"^\|[^|]*", rows, re.M)))
    assert 'Did you mean "status"?' in site.cli("stauts", code=2).stderr


def test_show_names_the_preset_as_an_origin_unless_the_source_opts_out(site):
    site.install("""
        [defaults]
        preset = "cron"
        timeout = "90m"
        [source.a]
        command = "true"
        [source.b]
        command = "true"
        preset = "none"
    """)
    a, b = (site.json("show", name)["settings"] for name in "ab")
    assert a["preset"] == {"value": "cron", "from": "defaults"}
    assert a["timeout"] == {"value": None, "from": "preset"}
    assert b["preset"] == {"value": None, "from": "file"}
    assert b["timeout"] == {"value": "1h30m", "from": "defaults"}


def test_show_gives_each_setting_with_its_origin_and_no_secret(site):
    site.write("app.py", "class A:\n    name, schedule = 'a', '0 2 * * *'\nsources = [A]")
    site.write("a.env", "KEY=hush-hush-hush")
    site.install(f"""
        [defaults]
        timeout = "90m"
        [[discover]]
        target = "app:sources"
        python = "{sys.executable}"
        working_directory = "."
        command = "curl https://me:hush@example.org/"
        [source.a]
        env_file = "a.env"
        environment = {{ API_TOKEN = "hush", REGION = "east" }}
    """)
    found = site.json("show", "a")
    assert {
        key: tuple(found["settings"][key].values()) for key in ("timeout", "schedule", "grace")
    } == {
        "timeout": ("1h30m", "defaults"),
        "schedule": ("0 2 * * *", "class"),
        "grace": ("5m", "built in"),
    }
    assert [found["settings"][key]["from"] for key in ("command", "env_file")] == [
        "discover",
        "file",
    ]
    shown = site.cli("show", "a").stdout
    assert ("josh-a.timer" in shown, "east" in shown, "hush" in shown + str(found)) == (
        True,
        True,
        False,
    )


def test_under_root_each_verb_says_that_nothing_fires(site):
    site.install('[source.a]\nevery = "1m"\ncommand = "true"')
    for command in ("install", "status", "schedule", "doctor", "why a", "dashboard"):
        done = site.cli(*command.split())
        assert "Nothing fires under --root" in done.stdout + done.stderr, command
    assert " in " not in site.cli("status").stdout
    assert "next tick" not in site.cli("why", "a").stdout
