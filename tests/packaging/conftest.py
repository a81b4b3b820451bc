"""Fixtures for the tests of the package and its generated files."""

import subprocess
import sys

import pytest

from tests.needs import PROJECT

# Verbs and a table of the kinds that the generator must pick up without being told.
_GROWN = """
import runpy, sys, typer
from josh_units.cli.main import app
from josh_units.config import keys
from josh_units.config import kinds

badge = typer.Typer(help="Manage badges.")
app.add_typer(badge, name="badge")

@badge.command()
def withdraw(
    name: str = typer.Argument(..., metavar="NAME"),
    source: str = typer.Option(None, metavar="NAME", help="It's [only]: `this` \\\\ one."),
):
    "Take a badge's rights away."

@app.command()
def read_file(file: str = typer.Argument(..., metavar="FILE")):
    "Read a file."

keys.TABLES["badges"] = {"valid_for": keys.Key(kinds.LIMIT, ".5 of a day, or 'more'.")}
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated")
    command = [sys.executable, "-c", _GROWN, PROJECT / "packaging/generate", folder]
    subprocess.run(command, check=True)
    return folder
