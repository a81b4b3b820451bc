"""The man pages, as man shows them."""

import os
import subprocess

import typer

from josh_units.cli.main import app
from josh_units.config import keys
from tests.needs import need_program


def shown(page):
    done = subprocess.run(
        [need_program("man"), "--warnings", "--local-file", page],
        env={"PATH": os.environ["PATH"], "MANWIDTH": "200", "LC_ALL": "C.UTF-8"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stderr == ""
    return done.stdout


def test_the_first_page_has_every_verb_and_option_that_help_shows(generated):
    page = shown(generated / "josh-units.1")
    for name, verb in typer.main.get_command(app).commands.items():
        assert (f"  josh-units {name}" in page) != verb.hidden
        for option in verb.params:
            assert option.hidden or option.param_type_name != "option" or option.opts[0] in page


def test_an_example_can_be_pasted_into_a_shell(generated):
    example = "josh-units pause crs-reports --for 2h --reason 'upstream maintenance'"
    assert example in shown(generated / "josh-units.1")


def test_every_verb_has_an_example(generated):
    sections = (generated / "josh-units.1").read_text().split("\n.SS ")[1:]
    bare = {text.partition("\n")[0] for text in sections if "\nExample:\n" not in text}
    assert bare == {"badge withdraw", r"read\-file"}  # which conftest.py adds


def test_a_new_group_of_verbs_appears_by_itself(generated):
    page = shown(generated / "josh-units.1")
    assert "josh-units badge withdraw [--source" in page
    assert "It's [only]: this \\ one." in page


def test_the_second_page_has_every_key_and_a_new_table(generated):
    page = shown(generated / "josh-units.toml.5")
    for table in (keys.SOURCE, keys.DISCOVER, *keys.TABLES.values()):
        assert [name for name in table if f"  {name} = " not in page] == []
    assert "[badges] valid_for = limit .5 of a day, or 'more'." in " ".join(page.split())


def test_its_example_installs(generated, site):
    example = shown(generated / "josh-units.toml.5").split("\nEXAMPLE\n")[1].split("SEE ALSO")[0]
    assert site.install(example)["added"] == ["legislators", "votes"]
