"""What `install`, an upgrade and the import make of the text of scripts and crontabs."""

import json

import pytest

from tests.runner.test_commands import source

UNKNOWN_SYNTAX = "true\nfor a in 1; { echo ran; }"


def as_installed_by_0_3(site, **values):
    file = site.path("/var/lib/josh-units/installed/sources/a.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"minor_format": 0} | values))


@pytest.mark.parametrize(
    ("script", "keys", "words"),
    [
        ("true\nPW=hunter2 pg_dump dw | | gzip", "", "cannot parse line 2: syntax error near"),
        ("cat <<END\n  text\n  END\nload", "", "here-document at line 1"),
        ("a=(1 2)", 'preset = "cron"', "/bin/sh cannot parse line 1"),
        (UNKNOWN_SYNTAX, "", "line 2 has syntax in which josh-units cannot look"),
    ],
)
def test_install_refuses_a_string_that_cannot_be_parsed_or_checked(site, script, keys, words):
    said = site.refusal(source(script, keys))
    assert words in said
    assert "#!" in said
    assert "hunter2" not in said
    site.install(source(f"#!/bin/bash\n{script}", keys))


@pytest.mark.parametrize("keys", ['only_if = "a | | b"', '[alerts]\ncommand = "a | | b"'])
def test_install_refuses_any_other_string_that_bash_cannot_parse(site, keys):
    assert "cannot parse line 1" in site.refusal(source("true", keys))


def test_the_check_runs_nothing_and_allows_what_shopt_will(site, tmp_path):
    site.install(source(f"shopt -s extglob\ntouch {tmp_path}/ran $(touch {tmp_path}/ran) !(a)"))
    assert not (tmp_path / "ran").exists()


def test_what_is_installed_already_is_named_and_still_runs(site):
    site.install(source("true"))
    as_installed_by_0_3(site, command=UNKNOWN_SYNTAX)
    assert "source a: command: line 2 has syntax" in site.cli("install", "--refresh").stderr
    assert "source a: command: line 2 has syntax" in site.cli("doctor", code=1).stdout
    assert site.cli("run", "a").stdout == "ran\n"


def test_doctor_names_a_broken_string_that_is_not_installed_yet(site):
    site.install(source("true"))
    site.write("config.toml", source("pg_dump dw | | gzip"))
    assert "cannot parse line 1" in site.cli("doctor", code=1).stdout


@pytest.mark.parametrize(
    ("script", "keys", "is_named"),
    [
        (r"echo 'a\tb'", "", True),
        ("alias hi=true\nhi", "", True),
        ("echo a \\\n b", "", False),
        (r"printf 'a\tb'", "", False),
        (r"echo 'a\tb'", "pipefail = true", False),
        (r"echo 'a\tb'", 'preset = "cron"', False),
    ],
)
def test_the_upgrade_names_once_a_string_that_now_differs(site, script, keys, is_named):
    assert site.install(source(script, keys))["warnings"] == []
    as_installed_by_0_3(site)
    warnings = site.json("install", "--refresh")["warnings"]
    assert any(one.endswith(": a") for one in warnings) == is_named
    assert site.json("install", "--refresh")["warnings"] == []


def test_no_comment_or_argument_of_a_crontab_reaches_a_unit(site):
    site.cli("import-crontab", "--install", "-", input="# Fire Bob\n@daily echo payroll\n")
    units = [file.read_text() for file in site.units.glob("josh-echo-*")]
    assert len(units) == 3
    assert not any("Bob" in text or "payroll" in text for text in units)


@pytest.mark.parametrize("line", ["61 * * * * echo lost", "JOSH_MODE=x"])
def test_an_import_that_leaves_a_line_out_installs_the_rest_and_exits_with_1(site, line):
    crontab = f"{line}\n@daily echo kept\n"
    said = site.cli("import-crontab", "--install", "-", input=crontab, code=1).stderr
    assert "the import left out 1 line: " in said
    assert len(site.states()) == 1
