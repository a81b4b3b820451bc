"""`--config`, which every verb accepts."""

import pytest
import typer

from josh_units.cli.main import app

SOURCE = '[source.a]\ncommand = ["echo", "installed"]\n'


def verbs(group):
    for command in group.commands.values():
        yield from verbs(command) if hasattr(command, "commands") else [command]


@pytest.mark.parametrize(
    "verb", list(verbs(typer.main.get_command(app))), ids=lambda verb: verb.name
)
def test_every_verb_accepts_it(verb):
    [option] = [one for one in verb.params if "--config" in one.opts]
    assert (option.nargs, option.is_flag) == (1, False)


@pytest.mark.parametrize(
    "verb", [("run",), ("backfill",), ("backfill", "--from", "2020-01-01", "--to", "2020-01-02")]
)
def test_a_run_is_refused_unless_the_file_is_the_one_last_installed(site, verb):
    site.install(SOURCE)
    other = site.write("other.toml", SOURCE.replace("installed", "other"))
    refusal = site.cli(*verb, "a", "--config", other, code=2).stderr
    assert (str(site.config) in refusal, f"install --config {other}" in refusal) == (True, True)
    site.cli(*verb, "a", env={"JOSH_UNITS_CONFIG": str(other)}, code=2)
    site.cli(*verb, "a", "--config", site.folder / "missing.toml", code=2)
    assert site.runs("a") == []
    (site.folder / "link").symlink_to(site.folder)
    assert "installed" in site.cli(*verb, "a", "--config", site.folder / "link/config.toml").stdout
