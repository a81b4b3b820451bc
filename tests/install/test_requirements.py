"""A SQLite or a systemd that is too old is refused before anything is changed."""

import sqlite3

import pytest

from josh_units.commands.doctor import examine
from josh_units.commands.edit import ConfigChange
from josh_units.errors import JoshUnitsError
from josh_units.host.manager import Systemd
from josh_units.install import checks, install


def test_an_old_sqlite_is_refused_by_each_way_in_and_named_by_doctor(site, monkeypatch):
    site.write("config.toml", '[source.a]\ncommand = "true"')
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 33, 0))
    words = "has SQLite 3.33.0, and josh-units needs 3.34 or later"
    for way in (
        lambda: install.install(site.scope, site.config, print, dry_run=False),
        lambda: install.refresh(site.scope, print),
        lambda: ConfigChange(site.scope, site.config, print),
    ):
        with pytest.raises(JoshUnitsError, match=words):
            way()
    [finding] = examine(site.scope, str(site.config))
    assert (words in finding.problem, site.root.exists()) == (True, False)
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 0))
    assert site.install()["added"] == ["a"]


@pytest.mark.parametrize(
    ("says", "problems"),
    [
        (
            "systemd 249 (249.11-0ubuntu3.12)",
            ["this host has systemd 249, and josh-units needs 252 or later"],
        ),
        ("systemd 252 (252.39-1~deb12u1)", []),
        ("systemd 258~rc1 (258~rc1-1)", []),
        ("", []),
    ],
)
def test_systemds_version_counts_only_where_it_runs_the_units(site, monkeypatch, says, problems):
    site.write("bin/systemctl", f"#!/bin/sh\necho '{says}'").chmod(0o755)
    monkeypatch.setenv("PATH", str(site.folder / "bin"))
    on_host = site.scope.with_manager(Systemd())
    assert [error.message for error in checks.unmet_requirements(on_host)] == problems
    assert list(checks.unmet_requirements(site.scope)) == []
