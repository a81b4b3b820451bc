"""The tables of cronie, anacron and Ubuntu's cron, and lines pasted from Quartz."""

from dataclasses import replace

import pytest

from josh_units.importer.inputs import this_machine
from tests.importer.importing import MACHINE, imported, job


@pytest.mark.parametrize(
    "line",
    [
        "5 4 * * * root -n /a",
        "5 4 * * * root -q -n /a",
        "-5 4 * * * root /a",
        "5~5 4 * * * root /a",
    ],
)
def test_a_file_of_cronies_is_imported_as_it_ran_there(line):
    result = imported(f"{line}\n61 * * * * root /b\n@daily root /c\n", "/old/cron.d/a.cron")
    first = result.sources[0]
    assert (first.schedule.text, first.command[2]) == ("5 4 * * *", "/a")
    assert dict(first.environment)["PATH"] == "/usr/bin:/bin:/usr/sbin:/sbin"
    assert result.modes == ["scheduled", "scheduled"]
    assert result.said("cronie").keys() == {1}


def test_a_random_field_gets_one_value_in_its_range_that_stays_with_the_job():
    lines = [f"10~30 ~ ~ * * /job {number}\n" for number in range(40)]
    picked = [source.schedule.text for source in imported("".join(lines)).sources]
    minutes, _, days = zip(*(map(int, text.split()[:3]) for text in picked), strict=True)
    assert set(minutes) <= set(range(10, 31))
    assert len(set(minutes)) > 10
    assert max(days) <= 28
    assert imported(lines[7]).source.schedule.text == picked[7]


@pytest.mark.parametrize(
    ("line", "modes"),
    [
        ("~ 4 * * * root /a", ["paused", "paused"]),
        ("-@daily root /a", ["paused", "paused"]),
        ("5 4 * * * root -n /a", ["paused", "scheduled"]),
    ],
)
def test_a_file_in_place_is_read_as_this_hosts_cron_reads_it(line, modes):
    text, options = f"{line}\n@daily root /b\n", {"path": "/etc/cron.d/x", "is_in_place": True}
    assert imported(text, **options).modes == modes
    assert (
        imported(text, machine=replace(MACHINE, has_cronie=True), **options).modes
        == ["scheduled"] * 2
    )


@pytest.mark.parametrize(
    ("written", "schedule"),
    [
        ("0 0 2 * * ?", "0 2 * * *"),
        ("0 15 10 ? * 2-6 *", "15 10 * * 1-5"),
        ("30 0/5 * ? * MON 2030", "*/5 * * * mon"),
    ],
)
def test_a_quartz_line_is_paused_with_its_five_field_form(written, schedule):
    result = imported(f"{written} /srv/job\n")
    source = result.source
    assert (source.mode, source.schedule.text, source.command[2]) == (
        "paused",
        schedule,
        "/srv/job",
    )
    assert f'five-field form is "{schedule}"' in result.said("never-ran")[1].lower()


def test_an_anacrontab_keeps_its_periods_and_catches_up():
    text = (
        'A="b"\n1\t5\tcron.daily\tdate +%F \\\n -u\n7 40 weekly /w\nnonsense\n3 0 third /t\n'
        "START_HOURS_RANGE=3-22\n@monthly 15 monthly /m"
    )
    result = imported(text)
    schedules = [source.schedule.text for source in result.sources]
    assert schedules == ["35 7 * * *", "10 8 * * sun", "every 3d", "15 3 1 * *"]
    assert {(one.catch_up, one.user, one.mode) for one in result.sources} == {
        (True, "root", "scheduled")
    }
    daily = result.sources[0]
    assert (daily.command[2], daily.startup_delay) == ("date +%F  -u", 300)
    assert dict(daily.environment)["A"] == '"b"'
    assert result.said("left-out").keys() == {5}


def test_on_ubuntu_a_job_keeps_the_path_of_etc_environment(tmp_path):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/environment").write_text('PATH="/usr/local/bin:/bin"\n')
    assert this_machine(str(tmp_path)).cron_path is None
    (tmp_path / "etc/os-release").write_text("ID=ubuntu\nID_LIKE=debian\n")
    machine = replace(MACHINE, cron_path=this_machine(str(tmp_path)).cron_path)
    sources = imported("@daily /a\nPATH=/x\n@daily /b\n", machine=machine).sources
    assert [dict(one.environment)["PATH"] for one in sources] == ["/usr/local/bin:/bin", "/x"]


@pytest.mark.parametrize(("above", "command"), [("SHELL=/bin/bash\n", "/a &>b"), ("", "/a '&>'")])
def test_a_redirection_that_works_gets_no_note(above, command):
    assert job(command, above).said("redirection") == {}
