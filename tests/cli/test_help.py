"""Help reads the same on every version of typer."""

import pytest
import typer
from typer.testing import CliRunner

from josh_units.cli.main import app

VERBS = typer.main.get_command(app).commands
EVERY_VERB = ["", *VERBS, *(f"token {name}" for name in VERBS["token"].commands)]


def help_of(verb):
    done = CliRunner().invoke(app, [*verb.split(), "--help"], prog_name="josh-units")
    assert done.exit_code == 0
    return done.output


@pytest.mark.parametrize("verb", EVERY_VERB)
def test_each_verb_has_help_in_plain_text(verb):
    assert help_of(verb).startswith("Usage: ")
    assert "\\[" not in help_of(verb)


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
