"""What is paused, what is left out, and what is only remarked on."""

import pytest

from tests.importer.importing import imported, job


@pytest.mark.parametrize(
    ("command", "mode"),
    [
        ("test -e /run/systemd/system || /bin/job", "paused"),
        (r"test -x /bin/job -a \! -d /run/systemd/system && /bin/job", "paused"),
        ("[ -x /bin/job ] && if [ ! -d /run/systemd/system ]; then /bin/job; fi", "paused"),
        ("if [ ! -d /run/systemd/system ] && [ -x /bin/job ]; then /bin/job; fi", "paused"),
        ('[ -d "/run/systemd/system/" ] && exit 0; /bin/job', "paused"),
        ("if test -d /run/systemd/system; then exit; fi; /bin/job", "paused"),
        ("! test -d /run/systemd/system&&/bin/job", "paused"),
        ("[ -d /run/systemd/system ] && systemctl reload job", "scheduled"),
        ("[ ! -d /run/systemd/system ] || systemctl reload job", "scheduled"),
        ("if [ ! -d /run/systemd/system ]; then /bin/a; else /bin/b; fi", "scheduled"),
        ("ls /run/systemd/system", "scheduled"),
    ],
)
def test_a_job_that_idles_under_systemd_is_paused(command, mode):
    result = job(command)
    assert result.source.mode == mode
    assert result.said("idle-under-systemd" if mode == "paused" else "systemd-test").keys() == {1}


def test_a_job_that_leaves_its_work_to_anacron_is_pointed_out():
    result = job("test -x /usr/sbin/anacron || { cd / && run-parts /etc/cron.daily; }")
    assert (result.source.mode, result.said("anacron").keys()) == ("scheduled", {1})
    assert job("run-parts /etc/cron.daily").said("anacron") == {}


@pytest.mark.parametrize("schedule", ["0 22-2 * * *", "0 0 * * fri-sun", "0 0 30 2 *"])
def test_a_schedule_that_never_matched_pauses_its_own_job_for_good(schedule):
    result = imported(f"{schedule} /a\n@daily /b\n")
    assert result.modes == ["paused", "scheduled"]
    assert result.said("never-ran").keys() == {1}
    assert result.sources[0].max_pause is None


@pytest.mark.parametrize(
    ("written", "ran"),
    [
        ("0 22-2,12 * * *", "0 12 * * *"),
        ("0 0 1 * sat-sun", "0 0 1 * *"),
        ("0 0 * * 5#2", "0 0 * * 5"),
    ],
)
def test_a_schedule_that_cron_read_in_part_is_imported_as_it_ran(written, ran):
    result = imported(f"{written} /a\n")
    assert (result.source.schedule.text, result.source.mode) == (ran, "scheduled")
    assert result.said("schedule").keys() == {1}


@pytest.mark.parametrize(
    "line",
    ["0/5 * * * * /b", "0 0 L * * /b", "0 0 * * friday /b", "@Daily /b", "@daily /" + "b" * 998],
)
def test_a_line_that_only_we_can_read_is_kept_and_pauses_its_whole_file(line):
    result = imported(f"@daily /a\n{line}\n")
    assert result.modes == ["paused", "paused"]
    assert "line 2" in result.said("never-ran")[1]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("61 * * * * /b", "61 is out of range"),
        ("* * * /b", "five time fields"),
        ("0 0 2 * * * /b", "sixth time field"),
        ("export A=b", "no export"),
        ('A="b" # text', "closing quote"),
        ("```", "code fence"),
        ("\x1b[32m# Copied\x1b[0m", "colour code"),
        ("1,2,x/ * * * * /b", "minute field"),
        ("“0 2 * * *” /b", "curly quotes"),
    ],
)
def test_a_line_that_nobody_can_read_is_left_out_and_pauses_its_whole_file(line, cause):
    result = imported(f"@daily /a\n{line}\n@daily /c\n")
    assert result.modes == ["paused", "paused"]
    assert cause in result.said("left-out")[2]


@pytest.mark.parametrize(
    ("end", "mode"), [("", "paused"), ("\nA=b", "paused"), ("\n# End", "scheduled")]
)
def test_no_final_newline_pauses_the_file_unless_a_comment_ends_it(end, mode):
    assert imported(f"@daily /a\n@daily /b{end}").modes == [mode, mode]


def test_an_unknown_user_pauses_a_file_that_this_hosts_cron_reads():
    result = imported("@daily root /a\n@daily gone /b\n", "/etc/cron.d/x", is_in_place=True)
    assert result.modes == ["paused"]
    assert 'no user "gone"' in result.said("left-out")[2]


def test_a_shell_without_a_path_never_ran():
    assert job("true", above="SHELL=bash\n").modes == ["paused"]


def test_reboot_lines_run_at_boot_and_have_no_timer():
    result = imported("RANDOM_DELAY=5\n@reboot /a\n@daily /b\n")
    assert result.modes == ["on-demand", "scheduled"]
    assert [source.starts_at_boot for source in result.sources] == [True, False]
    assert result.said("reboot").keys() == {2}


@pytest.mark.parametrize(
    ("written", "script", "is_reported"),
    [
        ("/a >/dev/null 2>&1 &", "/a >/dev/null 2>&1", True),
        ("/a& # text", "/a # text", True),
        ("/a & /b &", "/a & /b &", True),
        ("/a & /b", "/a & /b", True),
        ("/a & /b & wait", "/a & /b & wait", False),
        ("/a && /b &>/dev/null", "/a && /b &>/dev/null", False),
        (r"/a '&' \&", r"/a '&' \&", False),
        ("/a # this &", "/a # this &", False),
    ],
)
def test_a_job_stays_in_the_foreground(written, script, is_reported):
    result = job(written)
    assert (result.source.command[2], bool(result.said("background"))) == (script, is_reported)


@pytest.mark.parametrize(
    ("command", "kind"),
    [
        ("/usr/bin/flock -n /tmp/a /a", "flock"),
        ("date +%F", "percent"),
        ("/a &>/dev/null", "redirection"),
        ("/a&>> log", "redirection"),
        ("echo “a b”", "typography"),
        ("ls \u2013l", "typography"),
        ("ls\u00a0-l", "typography"),
    ],
)
def test_a_habit_is_reported_and_the_job_still_runs(command, kind):
    result = job(command)
    assert (result.said(kind).keys(), result.modes) == ({1}, ["scheduled"])


@pytest.mark.parametrize(
    "line",
    [
        "@daily /bin/mysqldump -u root -phunter2 app",
        "@daily API_TOKEN=hunter2 /a",
        "@daily curl -H 'Authorization: Bearer hunter2' https://example.org",
        "@daily curl -u app:hunter2 https://example.org",
    ],
)
def test_a_secret_is_reported_and_not_repeated(line):
    result = imported(f"{line}\n@daily /b\n")
    assert "env_file" in result.said("secret")[1]
    assert "hunter2" not in str(result.notes)
    assert "hunter2" in result.text


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("/a || echo failed | mail ops", "exit 1"),
        ("/a; /b", "write &&"),
        ("/a; /b # $?", "write &&"),
        ("for db in a b; do /dump $db; done", "in the loop"),
        ("cd /srv && ls | while read f; do /load $f && rm $f; done > log", "in the loop"),
        ("for db in a b; do /dump $db || exit 1; done", None),
        ("set -e; for db in a b; do /dump $db; done", None),
        ("until /ping; do sleep 1; done", None),
        ("/a || { mail ops; exit 1; }", None),
        ("test -e /run/busy || /a", None),
        ("cd /srv && . ./env; /a", None),
    ],
)
def test_a_failure_that_would_show_as_ok_is_reported_with_what_to_write(command, advice):
    said = list(job(command).said("hidden-failure").values())
    assert [advice in one and "shows as ok" in one for one in said] == ([True] if advice else [])


def test_an_ordinary_crontab_gets_only_the_notes_that_every_import_gets():
    above = "TOKEN_FILE=/etc/token\nKEYBOARD=us\nPWD=/srv\n"
    result = job("mkdir -p /srv/flocks && /a --token=$TOKEN 2>&1", above)
    assert [note.kind for note in result.notes] == ["output", "overlap", "session", "remove"]


def test_a_variable_of_the_runners_is_left_out():
    result = job("true", above="JOSH_MODE=x\n")
    assert "JOSH_MODE" not in dict(result.source.environment)
    assert result.said("variable").keys() == {1}
