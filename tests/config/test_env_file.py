"""An `env_file` is read as its author meant it, or the line is named."""

import json

import pytest

from josh_units.system.env_file import parse_env_file

SOURCE = '[source.a]\ncommand = "echo $A"\nenv_file = "a.env"\n'


def read(text, syntax="systemd"):
    return parse_env_file(text if isinstance(text, bytes) else text.encode(), syntax, {"H": "/h"})


@pytest.mark.parametrize("syntax", ["systemd", "dotenv"])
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
def test_where_the_syntaxes_differ_a_warning_offers_the_other(written, by_systemd, by_dotenv):
    text = f"B=/b\n\nA={written}\n"
    values, [warning], _ = read(text)
    assert values["A"] == by_systemd
    assert warning.message.startswith("line 3: ") and 'env_syntax = "dotenv"' in warning.hint
    assert read(text, "dotenv") == ({"B": "/b", "A": by_dotenv}, [], None)


@pytest.mark.parametrize("written", ["'a # ${B} \\d'", "#fff", "a#b", "pa$sword", "a\\ b"])
def test_a_plain_meaning_gets_no_warning(written):
    assert read(f"A={written}").warnings == []


@pytest.mark.parametrize("syntax", ["systemd", "dotenv"])
@pytest.mark.parametrize("line", ["ulimit -n 2048", "source other.env", "export A", "set A=2"])
def test_a_line_that_assigns_nothing_is_named(line, syntax):
    values, [warning], error = read(f"A=1\n\n{line}\nB=2", syntax)
    assert (values, error) == ({"A": "1", "B": "2"}, None)
    assert warning.message.startswith("line 3: it assigns nothing")


@pytest.mark.parametrize("syntax", ["systemd", "dotenv"])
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
    command = json.dumps("echo $A $C; grep -zc ^A= /proc/$PPID/environ; true")
    keys = 'env_file = "a.env"\nenv_syntax = "dotenv"\nenvironment = {C = "table"}'
    site.install(f"[source.a]\ncommand = {command}\n{keys}")
    assert site.cli("run", "a").stdout == "bc table\n0\n"
