"""The project as pip gets it, away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from tests.needs import PROJECT, need_program

METADATA = tomllib.loads((PROJECT / "pyproject.toml").read_text())
CONFIG = '[source.hello]\nschedule = "@daily"\ncommand = "true"\n'


def pip(*arguments):
    command = [sys.executable, "-m", "pip", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]


def copy_project(folder):
    """A build writes into its tree."""
    leftovers = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist")
    return shutil.copytree(PROJECT, folder, ignore=leftovers)


def make_repository(folder):
    """A copy of the project with everything committed that git does not ignore."""
    git = [need_program("git"), "-C", folder, "-c", "user.name=t", "-c", "user.email=t@t"]
    shutil.copy(PROJECT / ".gitignore", copy_project(folder))
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=All"]):
        subprocess.run([*git, *step], check=True, capture_output=True)
    return folder


def assert_writes_units(python, tmp_path, code_folder, **variables):
    """Run `install` with this interpreter, whose code must be that in `code_folder`."""

    def run(*arguments):
        environment = {**os.environ, "PYTHONPATH": "", **variables}
        return subprocess.check_output([python, *arguments], cwd="/", env=environment, text=True)

    found = run("-c", "import josh_units; print(josh_units.__file__)")
    assert Path(found.strip()) == code_folder / "josh_units/__init__.py"
    root, config = tmp_path / "root", tmp_path / "config.toml"
    root.mkdir()
    config.write_text(CONFIG)
    answer = run("-m", "josh_units", "install", "--root", root, "--config", config, "--json")
    assert json.loads(answer)["added"] == ["hello"]
    assert "OnCalendar=" in (root / "etc/systemd/system/josh-hello.timer").read_text()


def lower_bounds(requirements):
    assert all(">=" in one for one in requirements)
    return [one.replace(">=", "==") for one in requirements]
