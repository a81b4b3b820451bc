"""Writing a source's table, taking one out of a file, and `~`."""

import pwd
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from josh_units.config.authoring import read_assignment, source_table, without_source
from josh_units.config.loader import load
from josh_units.errors import BadInput

TEXT = st.text(st.characters(codec="utf-8"), max_size=12) | st.sampled_from([",\n    ", "[\n    "])


@given(st.lists(TEXT, min_size=1, max_size=4), st.dictionaries(TEXT, TEXT, min_size=1, max_size=2))
def test_what_is_written_reads_back_the_same(command, environment):
    table = {"command": command, "environment": environment, "stdin": command[0]}
    text = source_table("a.b", table, {"stdin": "A comment."})
    assert tomllib.loads(text) == {"source": {"a.b": table}}
    assert without_source(text, "a.b") == ""


def test_every_control_character_reads_back_the_same():
    text = "".join(map(chr, range(0xA0))) + r"\e \\e"
    table = {"stdin": text, "command": [text], "environment": {text: text}}
    assert tomllib.loads(source_table("a", table, {})) == {"source": {"a": table}}


def test_a_short_list_takes_one_line_and_a_long_one_a_line_for_each_item():
    table = {"command": ("a", "b"), "writable": ["x" * 90, "y"], "service": {"A": {"b": True}}}
    assert source_table("a", table, {"command": "Why."}) == (
        f'[source.a]\n# Why.\ncommand = ["a", "b"]\nwritable = [\n    "{"x" * 90}",\n    "y",\n]\n'
        "service.A = {b = true}\n"
    )


@pytest.mark.parametrize(
    ("text", "setting"),
    [
        ("timeout=10m", {"timeout": "10m"}),
        ("description=2027", {"description": "2027"}),
        ("sandbox=false", {"sandbox": False}),
        ('retry=["1m", "5m"]', {"retry": ["1m", "5m"]}),
        ("min_records=3", {"min_records": 3}),
        ("environment.VERSION=1.10", {"environment": {"VERSION": "1.10"}}),
        ("environment.A=b=c", {"environment": {"A": "b=c"}}),
        ("env_file=.env", {"env_file": "/srv/.env"}),
        ("writable=out", {"writable": ("/srv/out",)}),
    ],
)
def test_an_assignment_means_what_it_seems_to(text, setting):
    assert read_assignment(text, Path("/srv")) == setting


KEEP = '# Ours\n[source.keep]  # stays\ncommand = """\n[source.gone]\n# no comment\n"""\n'


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f'[source.gone]\n# of a key\ncommand = "x"\n\n{KEEP}', f"\n{KEEP}"),
        (f'{KEEP}# above\n[source."gone"]\ncommand = [\n  "x",\n]', f"{KEEP}# above\n"),
        (f'[source.gone]\ncommand = "x"\n{KEEP}[source.gone.service]\nNice = 1\n', KEEP),
        (
            '[source]\n# one\ngone = { command = "x" }\nb.every = "1m"\n',
            '[source]\n# one\nb.every = "1m"\n',
        ),
        (
            "[[discover]]\n[source.gone]\n[source.b]\n[[discover]]\n",
            "[[discover]]\n[source.b]\n[[discover]]\n",
        ),
        ('source.gone.command = "x"\n[pool.gone]\nslots = 2\n', "[pool.gone]\nslots = 2\n"),
    ],
)
def test_removal_keeps_every_other_line(before, after):
    assert without_source(before, "gone") == after


def test_a_source_that_shares_its_line_is_left_to_the_editor():
    with pytest.raises(BadInput, match="josh-units edit"):
        without_source('source = { gone = { command = "x" }, b = { command = "y" } }', "gone")


def test_a_tilde_is_the_home_of_the_jobs_user(site):
    text = """
        [defaults]
        writable = "~/out"
        [alerts]
        command = ["~/bin/page"]
        [source.ours]
        command = ["~/bin/x", "~/kept"]
        [source.theirs]
        user = "daemon"
        command = ["~root/bin/x"]
        working_directory = "~"
    """
    config = load(site.scope, site.write("config.toml", text))
    ours, theirs = config.sources.values()
    root, daemon = (pwd.getpwnam(name).pw_dir for name in ("root", "daemon"))
    assert ours.command == ("/var/lib/josh-units/work/ours/bin/x", "~/kept")
    assert (theirs.command, theirs.working_directory) == ((f"{root}/bin/x",), daemon)
    assert (theirs.writable, config.alerts.command) == ((f"{daemon}/out",), (f"{root}/bin/page",))
    assert "there is no home for ~nosuch/x" in site.refusal('[source.a]\ncommand = ["~nosuch/x"]')


def test_a_key_for_failures_points_to_the_alerts(site):
    said = site.refusal('[source.a]\ncommand = "true"\non_failure = "mail me"')
    assert ("[alerts]" in said, "env_file" in said) == (True, False)
