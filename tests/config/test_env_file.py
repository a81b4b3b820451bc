"""An `env_file` is read as its author meant it, or the line is named."""

import json
import subprocess

import pytest

from josh_units.host.env_file import parse_env_file

SOURCE = '[source.a]\ncommand = "echo $A"\nenv_file = "a.env"\n'


def read(text, syntax=None):
    return parse_env_file(text if isinstance(text, bytes) else text.encode(), syntax, {"H": "/h"})


@pytest.mark.parametrize("syntax", [None, "systemd", "dotenv"])
@pytest.mark.parametrize(
    "text",
    [
        "export A=abc",
        "\ufeffA=abc\r\n",
        "A=abc\r\n".encode("utf-16"),
        'A="abc" # from the "portal \\\n',
        "# C:\\\nA=abc\n",
        "# café\nA=abc\n".encode("latin-1"),
        "A=old\n\n  A = 'abc'  \n",
    ],
)
def test_the_usual_forms_give_the_value(text, syntax):
    assert read(text, syntax) == ({"A": "abc"}, [], None)


@pytest.mark.parametrize(
    ("written", "by_systemd", "by_dotenv"),
    [
        ("50 # rows", "50 # rows", "50"),
        ("${B}/out", "${B}/out", "/b/out"),
        ('"${H}/out"', "${H}/out", "/h/out"),
        ("C:\\data", "C:data", "C:\\data"),
        ('"a\\nb"', "a\\nb", "a\nb"),
    ],
)
def test_a_syntax_that_is_named_keeps_its_reading(written, by_systemd, by_dotenv):
    text = f"B=/b\n\nA={written}\n"
    assert read(text, "systemd") == ({"B": "/b", "A": by_systemd}, [], None)
    assert read(text, "dotenv") == ({"B": "/b", "A": by_dotenv}, [], None)


def by_sh(text):
    script = f'H=/h; {text}\nprintf %s "$A"'
    return subprocess.run(["sh", "-c", script], env={}, capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    "written",
    [
        *("50 # rows", "50\t# it's C:\\x", '"a # b" # c', "#fff", "a#b", '"${B}"', "${B}/out"),
        *('"${H}:${B}"', "${GONE:-x}", "${B:-x}", '"C:\\data"', '"a\\"b\\\\"', "", '"1\n2"'),
    ],
)
def test_by_default_a_value_is_what_sh_and_dotenv_both_make_of_it(written):
    text = f"B=/b\nA={written}\n"
    values, warnings, error = read(text)
    assert (values["A"], warnings, error) == (by_sh(text), [], None)
    assert values == read(text, "dotenv").values


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("'a # ${B} \\d $(x)'", "a # ${B} \\d $(x)"),
        ("pa$sword$", "pa$sword$"),
        ("$2y$10$abc", "$2y$10$abc"),
        ("a\\ b\\$H", "a b$H"),
        ("two words", "two words"),
        ("host=db user=app", "host=db user=app"),
        (" # unset", ""),
        ("1\nset -a\nexport A B", "1"),
    ],
)
def test_a_meaning_that_is_plain_is_taken(written, value):
    assert read(f"A={written}") == ({"A": value}, [], None)


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ("A=C:\\hush", "single quotes"),
        ("A=hush\\\nB=1", "single quotes"),
        ('A="hush\\n"', 'env_syntax = "dotenv"'),
        ("A=$H/hush", "${NAME}"),
        ("A=${hush}", "Set that one above it"),
        ("A=$(hush)", "Write the value out"),
        ('A="`hush`"', "Write the value out"),
        ("A=${H%hush}", "Write the value out"),
        ("A=~/hush", "${HOME}"),
        ("export A=hush B=2", "Give each a line"),
        (". hush.env", "Copy that file's lines"),
        ("source hush.env", "Copy that file's lines"),
        ("hush: 1", "Write NAME=value"),
        ("a.b=hush", "Write NAME=value"),
    ],
)
def test_a_meaning_in_doubt_is_refused_by_line_with_the_fix(line, fix):
    error = read(f"Z=1\n\n{line}\n").error
    assert error.message.startswith("line 3: ") and fix in error.hint
    assert "hush" not in str(error)


def test_a_name_that_only_the_unit_sets_is_no_mistake_at_install(site):
    site.write("a.env", "A=${REGION}\n")
    assert "line 1" in site.refusal(SOURCE)
    assert site.install(SOURCE + 'service.Environment = "REGION=east"')["warnings"] == []


@pytest.mark.parametrize("syntax", ["systemd", "dotenv"])
@pytest.mark.parametrize("line", ["ulimit -n 2048", "source other.env", "export A", "set A=2"])
def test_a_line_that_assigns_nothing_is_named(line, syntax):
    values, [warning], error = read(f"A=1\n\n{line}\nB=2", syntax)
    assert (values, error) == ({"A": "1", "B": "2"}, None)
    assert warning.message.startswith("line 3: it assigns nothing")


@pytest.mark.parametrize("syntax", [None, "systemd", "dotenv"])
@pytest.mark.parametrize(
    "rest", [b"B=hush\xe9\n", b'B="hush\nC=2\n', b'B="hush\nC="hush"\n', b"B='hush", b"B=hush\0"]
)
def test_an_error_names_the_line_and_no_value(rest, syntax):
    error = str(read(b"A=12\n\n" + rest, syntax).error)
    assert error.startswith("line 3: ") and "hush" not in error


def test_a_file_that_breaks_is_refused_at_first_and_later_fails_the_run(site):
    file = site.write("a.env", 'A=1\nB="hush\n')
    place = f"env_file {file}: line 2: a quote"
    assert place in site.refusal(SOURCE)
    site.write("a.env", "A=1\n")
    assert site.install()["warnings"] == []
    site.write("a.env", 'A=1\nB="hush\n')
    assert place in site.install()["warnings"][0]
    assert place in site.cli("doctor", code=1).stdout
    site.cli("run", "a", code=1)
    file.unlink()
    site.cli("run", "a", code=1)
    broken, gone = site.runs("a")
    assert (broken["status"], broken["error"].startswith(place)) == ("failed", True)
    assert (gone["status"], str(file) in gone["error"]) == ("failed", True)


def test_the_job_gets_the_values_and_the_runner_does_not(site):
    site.write("a.env", "B=b # note\nA=${B}c\nC=file\n")
    command = json.dumps("echo $A $C; grep -zc ^A= /proc/$PPID/environ || true")
    keys = 'env_file = "a.env"\nenv_syntax = "dotenv"\nenvironment = {C = "table"}'
    site.install(f"[source.a]\ncommand = {command}\n{keys}")
    assert site.cli("run", "a").stdout == "bc table\n0\n"


def test_a_value_that_no_program_could_be_given_is_refused_by_line():
    doubling = "".join(f"A{n + 1}=${{A{n}}}${{A{n}}}\n" for n in range(40))
    assert "line 17: its value is larger than 128 KB" in str(read(f"A0=xx\n{doubling}").error)


@pytest.mark.parametrize("syntax", [None, "systemd"])
def test_a_quote_left_open_after_a_closed_one_is_refused(syntax):
    assert "a quote is not closed" in str(read('PASSWORD="abc""def\n', syntax).error)
    assert read('PASSWORD="abc""def"\n', syntax).values == {"PASSWORD": "abcdef"}
