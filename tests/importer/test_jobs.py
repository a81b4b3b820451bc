"""An imported job does what it did under cron."""

import pytest

from tests.importer.importing import imported, job


def test_a_job_keeps_crons_user_shell_path_and_directory_and_gains_no_limit():
    source = job("backup.sh --all").source
    assert source.command == ("/bin/sh", "-c", "backup.sh --all")
    assert (source.user, source.working_directory) == ("ann", "/home/ann")
    assert dict(source.environment) == {
        "SHELL": "/bin/sh",
        "PATH": "/usr/bin:/bin",
        "HOME": "/home/ann",
        "LOGNAME": "ann",
    }
    assert (source.sandbox, source.timeout, source.randomized_delay) == (False, None, 0)
    assert (source.mode, source.timezone) == ("scheduled", "Europe/Berlin")


def test_another_files_defaults_do_not_change_it():
    defaults = """
        [defaults]
        timezone = "Asia/Tokyo"
        dialect = "apscheduler"
        mode = "manual"
        user = "other"
        working_directory = "/srv"
        environment = { PATH = "/opt" }
        stdin = "text"
        sandbox = true
        timeout = "1m"
        randomized_delay = "1m"
        grace = "7d"
        catch_up = true
        depends_on = ["other"]
        wait_for_children = "0s"
        retry = ["1m"]
        pool = "heavy"
        blackout = ["* 2 * * *"]
        min_records = 1
        pipefail = true
    """
    line = "0 2 * * 1 /bin/job\n"
    alone, beside = imported(line).source, imported(line, main=defaults).source
    assert dict(beside.environment) == dict(alone.environment)
    assert beside._replace(environment=()) == alone._replace(environment=())


@pytest.mark.parametrize(
    ("written", "script", "stdin"),
    [
        (r"date +\%F", "date +%F", ""),
        ("date +%F", "date +", "F\n"),
        ('echo "50% done"', 'echo "50', ' done"\n'),
        ("cat%a%%b", "cat", "a\n\nb\n"),
        ("cat%a%", "cat", "a\n"),
        ("cat%", "cat", ""),
        (r"echo a\\b \x", r"echo a\b \x", ""),
        (r"echo \\%in", "echo \\", "in\n"),
        (r"echo \\\%", r"echo \%", ""),
        (r"cat%a\%b\\%c\\d", "cat", "a%b\\%c\\\\d\n"),
        ("cat%a%\\", "cat", "a\n\\"),
        ("echo a # b  ", "echo a # b", ""),
        ("echo a\\ ", "echo a\\ ", ""),
    ],
)
def test_percent_and_backslash(written, script, stdin):
    source = job(written).source
    assert (source.command[2], source.stdin) == (script, stdin)


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("A=$PATH:~/bin", "$PATH:~/bin"),
        ("A=b # text", "b # text"),
        ("  A \t=  b c  ", "b c"),
        ('A="  b  "', "  b"),
        ("A='say \"b\"'", 'say "b"'),
        ("A=\"'b'\"", "b"),
        ('A=b"c', 'b"c'),
        ('A=""', ""),
        ("A=", ""),
        ("'A'=50%=\\", "50%=\\"),
    ],
)
def test_a_value_is_quoted_as_cron_quotes_it(line, value):
    result = job("true", above=f"{line}\n")
    assert (dict(result.source.environment)["A"], result.source.mode) == (value, "scheduled")


def test_variables_apply_to_the_lines_below_them():
    sources = imported("@daily /a\nA=1\n@daily /b\nA=2\n@daily /c\nA=3\n").sources
    assert [dict(source.environment).get("A") for source in sources] == [None, "1", "2"]


def test_shell_and_home_can_be_set_but_logname_cannot():
    source = job("true", above="SHELL=/bin/bash\nHOME=/srv\nLOGNAME=root\n").source
    assert (source.command[0], source.working_directory) == ("/bin/bash", "/srv")
    assert dict(source.environment)["LOGNAME"] == "ann"


def test_cron_tz_moves_the_schedule_and_tz_does_not():
    text = "TZ=Asia/Tokyo\n@daily /a\nCRON_TZ=asia/tokyo\n@daily /b\nCRON_TZ=Mars\n@daily /c\n"
    result = imported(text)
    zones = [source.timezone for source in result.sources]
    assert zones == ["Europe/Berlin", "Asia/Tokyo", "Europe/Berlin"]
    assert "Debian's cron ignores it" in result.said("timezone")[3]
    assert 'unknown time zone "Mars"' in result.said("timezone")[5]


def test_random_delay_is_minutes_and_stays_below_the_gap():
    result = imported("RANDOM_DELAY=30\n@daily /a\n*/10 * * * * /b\nRANDOM_DELAY=x\n@daily /c\n")
    assert [source.randomized_delay for source in result.sources] == [1800, 300, 0]
    assert result.said("delay").keys() == {1, 3, 4}


def test_mailto_says_who_gets_output_and_alerts():
    text = '@daily /a\nMAILTO=a@example.org, root,<b>\n@daily /b\nMAILTO=""\n@daily /c\n'
    result = imported(text, main='[defaults]\nmail_to = "all"')
    addresses = [source.mail_to for source in result.sources]
    assert addresses == [("all",), ("a@example.org", "root"), ()]
    assert [source.mail_output for source in result.sources] == [True, True, False]
    assert '"<b>" is no address' in result.said("mail")[2]


def test_cronie_mails_no_output_of_a_job_with_the_flag_n():
    result = imported("@daily -n /a\n@daily -q /b\n", user="ann")
    assert [source.mail_output for source in result.sources] == [False, True]


@pytest.mark.parametrize(
    ("above", "script"), [("", r"echo a\b %d \ "), ("0~5 1 * * * /a\n", r"echo a\\b %d \\ ")]
)
def test_only_debians_cron_makes_one_backslash_of_two(above, script):
    source = imported(above + r"0 2 * * * echo a\\b \%d \\ %in" + "\n", user="ann").sources[-1]
    assert (source.command[2], source.stdin) == (script, "in\n")


def test_a_home_that_does_not_exist_does_not_stop_the_install():
    result = imported("@daily nobody /a\n", is_system=True)
    assert result.source.working_directory == "/"
    assert result.said("directory").keys() == {1}


def test_what_another_host_may_have_is_kept_and_reported():
    result = imported("@daily deploy /a\nHOME=/nonexistent/b\n@daily ann /b\n", is_system=True)
    directories = [source.working_directory for source in result.sources]
    assert directories == [None, "/nonexistent/b"]
    assert result.modes == ["scheduled", "scheduled"]
    assert result.said("host").keys() == {1, 3}
