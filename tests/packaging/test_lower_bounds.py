"""The oldest libraries that pyproject.toml admits, as pip installs them."""

import subprocess
import tomllib
import venv

import pytest

from tests import site as site_module
from tests.needs import PROJECT
from tests.packaging.wheels import METADATA, copy_project, lower_bounds, pip

CONFIG = """
    [source.hello]
    schedule = "*/20 2 L * *"
    dialect = "croniter"
    timezone = "America/New_York"
    command = "echo hello"
"""
SERVES_A_PAGE = """
import flask, waitress
app = flask.Flask("page")
app.get("/")(lambda: "page")
assert app.test_client().get("/").text == "page"
"""


@pytest.mark.slow
def test_it_works_with_every_library_at_its_lower_bound(site, monkeypatch):
    project, folder = METADATA["project"], site.folder / "venv"
    pins = lower_bounds(project["dependencies"] + project["optional-dependencies"]["web"])
    venv.create(folder, symlinks=True)
    python = folder / "bin/python"
    pip("--python", python, "install", "--no-compile", copy_project(site.folder / "tree"), *pins)
    monkeypatch.setattr(site_module, "COMMAND", str(folder / "bin/josh-units"))

    assert site.install(CONFIG)["added"] == ["hello"]
    assert "hello" in site.cli("run", "hello").stdout
    assert site.states() == {"hello": "ok"}
    assert len(site.json("history", "hello", "--status", "success", "--limit", "1")) == 1
    assert site.json("pause", "hello", "--for", "1h")["paused"] == ["hello"]
    assert site.json("resume", "--all")["resumed"] == ["hello"]
    (site.folder / "tab").write_text('@daily echo "a\\b"\n')
    imported = site.cli("import-crontab", "--user", "root", str(site.folder / "tab")).stdout
    [job] = tomllib.loads(imported)["source"].values()
    assert job["command"] == ["/bin/sh", "-c", 'echo "a\\b"']
    assert "--dry-run" in site.cli("install", "--help").stdout
    assert "--nonsense" in site.cli("status", "--nonsense", code=2).stderr
    assert "Missing argument" in site.cli("run", code=2).stderr
    subprocess.run([python, "-c", SERVES_A_PAGE], check=True)
    subprocess.run([python, PROJECT / "packaging/generate", site.folder / "pages"], check=True)
