"""A mistyped word gets a suggestion that is neither harmful nor unrelated, and gets it quickly."""

import pytest
import typer
from typer.testing import CliRunner

from josh_units.cli.main import app
from josh_units.cli.suggestions import HARMFUL
from josh_units.config import keys
from josh_units.config.loader import load
from josh_units.errors import Mistakes
from josh_units.text import wording

COUNT = 300


@pytest.fixture
def compared(monkeypatch):
    """How many names each word was set against."""
    counts, find = [], wording.close_words

    def counting(word, names):
        counts.append(len(names := list(names)))
        return find(word, names)

    monkeypatch.setattr(wording, "close_words", counting)
    return counts


def configure(site, table):
    return site.write("config.toml", "".join(table.format(n, n + 1) for n in range(COUNT)))


@pytest.mark.parametrize("slip", ["fede", "fed", "feedd", "Feed", "feet"])
def test_misspelt_sources(site, compared, slip):
    file = configure(site, f'[source.feed-{{0}}]\ncommand = ["true"]\nafter = "{slip}-{{1}}"\n')
    with pytest.raises(Mistakes) as refusal:
        load(site.scope, file)
    hints = [mistake.hint for mistake in refusal.value.mistakes]
    assert hints[:-1] == [f'Did you mean "feed-{n}"?' for n in range(1, COUNT)]
    assert sum(compared) < COUNT * COUNT / 5


def test_misspelt_pools(site, compared):
    table = '[pool.disk-{0}]\nslots = 2\n[source.s{0}]\ncommand = ["true"]\npool = "dsik-{0}"\n'
    warnings = load(site.scope, configure(site, table)).warnings
    assert sum('Did you mean "disk-' in warning for warning in warnings) == COUNT
    assert sum(compared) < COUNT * COUNT / 5


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("retry", '"rerun"'),
        ("stauts", '"status"'),
        ("stat", '"state" or "status"'),
        ("hist", '"history"'),
        ("unpause", '"resume"'),
        ("import_crontab", '"import-crontab"'),
        ("status --jsno", '"--json"'),
        ("install --dryrun", '"--dry-run"'),
        ("--versoin", '"--version"'),
        ("token craete", '"create"'),
        *((word, None) for word in ("restart", "reset", "remote", "reinstall", "unistall", "top")),
        *((words, None) for words in ("token remove", "token revoek", "state a --rest")),
        *((words, None) for words in ("install --start", "history --list", "status -x")),
    ],
)
def test_verbs_and_options(typed, meant):
    done = CliRunner().invoke(app, typed.split(), prog_name="josh-units")
    said = done.output.strip().splitlines()[-1].partition(". ")[2]
    assert done.exit_code == 2
    assert said == f"Did you mean {meant}?" if meant else "--help` lists the" in said


def test_each_harmful_word_is_a_verb_or_an_option():
    commands = typer.main.get_command(app).commands
    commands = commands | commands["token"].commands
    options = {name for one in commands.values() for p in one.params for name in p.opts}
    assert HARMFUL - commands.keys() - options == set()


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("randomised-delay", "randomized_delay"),
        ("working_dir", "working_directory"),
        ("foreach", "for_each"),
        ("dependsOn", "depends_on"),
        *((word, None) for word in ("max_age", "max_records", "max_retries", "owner", "time_to")),
    ],
)
def test_keys(typed, meant):
    hint = keys.unknown_key(typed, "", keys.SOURCE).hint
    assert hint == (f'Did you mean "{meant}"?' if meant else "See josh-units.toml(5) for the keys.")


def test_a_name_is_not_answered_with_a_sibling():
    names = ["export-acme", "export-globex", "export-initech", "export-hooli", "b"]
    assert wording.did_you_mean("export-amce", names) == 'Did you mean "export-acme"?'
    assert [wording.did_you_mean(word, names) for word in ("export-ibm", "export", "a")] == [""] * 3
