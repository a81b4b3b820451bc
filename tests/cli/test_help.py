"""Help reads the same on every version of typer."""

import pytest
import typer
from typer.core import TyperOption
from typer.testing import CliRunner

from josh_units.cli.main import app

VERBS = typer.main.get_command(app).commands
EVERY_VERB = ["", *VERBS, *(f"token {name}" for name in VERBS["token"].commands)]


def help_of(verb):
    done = CliRunner().invoke(app, [*verb.split(), "--help"], prog_name="josh-units")
    assert done.exit_code == 0
    return done.output


def test_no_help_has_an_escaped_bracket(monkeypatch):
    unescaped = TyperOption.get_help_record

    def as_on_debian_13(option, ctx):
        record = unescaped(option, ctx)
        return record and (record[0], record[1].replace("  [", "  \\["))

    monkeypatch.setattr(TyperOption, "get_help_record", as_on_debian_13)
    assert [verb for verb in EVERY_VERB if "\\[" in help_of(verb)] == []
    assert "[default: 5" in " ".join(help_of("convert").split())


@pytest.mark.parametrize(
    ("verb", "arguments"),
    [("run", "NAME [-- ARGS...]"), ("status", "[NAME]..."), ("token revoke", "LABEL")],
)
def test_the_usage_has_each_argument_as_it_is_declared(verb, arguments):
    assert help_of(verb).splitlines()[0] == f"Usage: josh-units {verb} [OPTIONS] {arguments}"


def test_an_argument_is_listed_only_if_there_is_something_to_say_of_it():
    assert "\nArguments:\n  [NAME]...  Names, or patterns" in help_of("status")
    assert "Arguments:" not in help_of("run")


def test_a_group_lists_its_verbs():
    assert "\n  revoke " in help_of("token")
    assert "\nSetting up:\n  add " in help_of("")
