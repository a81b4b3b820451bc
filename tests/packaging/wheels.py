"""The project as pip gets it, away from the checkout."""

import shutil
import subprocess
import sys
import tomllib

from tests.needs import PROJECT

METADATA = tomllib.loads((PROJECT / "pyproject.toml").read_text())


def pip(*arguments):
    command = [sys.executable, "-m", "pip", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]


def copy_project(folder):
    """A build writes into its tree."""
    leftovers = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist")
    return shutil.copytree(PROJECT, folder, ignore=leftovers)


def lower_bounds(requirements):
    assert all(">=" in one for one in requirements)
    return [one.replace(">=", "==") for one in requirements]
