"""What each release left on a host must open in every later one."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from josh_units.errors import JoshUnitsError
from josh_units.install.install import migrate_history
from josh_units.store import connection, schema
from josh_units.store.connection import SCHEMA_VERSION
from josh_units.system.layout import DATABASE, INSTALLED_DIR
from tests.site import Site
from tests.store.keep_release import RELEASES

FURTHER = """
ALTER TABLE ingestion_runs ADD COLUMN novelty TEXT;
CREATE TABLE ingestion_novelties (name TEXT);
UPDATE ingestion_runs SET novelty = 'migrated';
"""


@pytest.fixture(params=range(1, SCHEMA_VERSION + 1))
def old(request, site):
    release = RELEASES / str(request.param)
    shutil.copytree(release / "installed", site.path(INSTALLED_DIR))
    site.database.parent.mkdir()
    with closing(sqlite3.connect(site.database)) as db:
        db.executescript((release / "state.sql").read_text())
    return site


@pytest.fixture
def add_migration(tmp_path, monkeypatch):
    def add(script):
        folder = shutil.copytree(schema.MIGRATIONS, tmp_path / "migrations")
        (folder / f"{SCHEMA_VERSION + 1}.sql").write_text(script)
        monkeypatch.setattr(schema, "MIGRATIONS", folder)
        monkeypatch.setattr(connection, "SCHEMA_VERSION", SCHEMA_VERSION + 1)

    return add


def dump(site):
    with closing(sqlite3.connect(site.database)) as db:
        return list(db.iterdump())


def assert_nothing_is_lost(site):
    runs = site.sql("SELECT source, status, exit_code FROM ingestion_runs ORDER BY id")
    assert [tuple(run.values()) for run in runs] == [
        ("nightly", "success", 0),
        ("broken", "failed", 3),
    ]
    assert site.sql("SELECT source FROM ingestion_skips") == [{"source": "resting"}]
    paused = "SELECT source, pause_reason FROM ingestion_health WHERE schedule_mode = 'paused'"
    assert site.sql(paused) == [{"source": "resting", "pause_reason": "upstream is down"}]


def test_a_refresh_brings_back_a_releases_units_history_and_pauses(old):
    old.cli("install", "--refresh")
    assert_nothing_is_lost(old)
    assert "02:30:00 America/New_York" in (old.units / "josh-nightly.timer").read_text()
    assert "MemoryMax=1G" in (old.units / "josh-nightly.service").read_text()
    assert "fetched" in old.cli("run", "nightly").stdout
    assert old.json("resume", "resting")["resumed"] == ["resting"]
    assert old.json("status", "resting")[0]["schedule_mode"] == "scheduled"


def test_a_migrated_database_has_the_schema_of_a_new_one(old, tmp_path):
    """It fails when a published migration is edited, where a further one should be added."""
    new = Site(tmp_path / "new")
    new.install('[source.any]\ncommand = "true"')
    schema.migrate(old.layout, DATABASE)
    objects = "SELECT name, sql FROM sqlite_master WHERE name != 'ingestion_schema' ORDER BY name"
    assert old.sql(objects) == new.sql(objects)


def test_a_further_migration_keeps_rows_and_pauses(old, add_migration):
    add_migration(FURTHER)
    schema.migrate(old.layout, DATABASE)
    assert schema.version(old.layout, DATABASE) == SCHEMA_VERSION + 1
    assert old.sql("SELECT DISTINCT novelty FROM ingestion_runs") == [{"novelty": "migrated"}]
    assert_nothing_is_lost(old)


def test_a_failing_migration_is_rolled_back_whole(old, add_migration):
    before = dump(old)
    add_migration(FURTHER + "DELETE FROM ingestion_skips;\nDROP TABLE absent;\n")
    with pytest.raises(JoshUnitsError, match="no such table: absent"):
        schema.migrate(old.layout, DATABASE)
    assert dump(old) == before


@pytest.mark.parametrize("command", ["install --refresh", "status", "run nightly"])
def test_a_newer_database_is_refused_and_left_alone(old, add_migration, command):
    old.cli("install", "--refresh")
    add_migration(FURTHER)
    schema.migrate(old.layout, DATABASE)
    before = dump(old)
    done = old.cli(*command.split(), code=1)  # another process, which lacks the migration
    assert "from a newer josh-units" in done.stderr
    assert dump(old) == before


def test_the_history_that_uninstall_kept_is_migrated_too(old, add_migration):
    old.cli("uninstall", "--yes")
    add_migration(FURTHER)
    assert [migrate_history(old.layout), migrate_history(old.layout)] == [True, False]
    assert old.sql("SELECT DISTINCT novelty FROM ingestion_runs") == [{"novelty": "migrated"}]
