"""What each release left on a host must open in every later one."""

import json
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Barrier

import pytest

from josh_units.errors import JoshUnitsError
from josh_units.host.settings import HostSettings
from josh_units.install import folders
from josh_units.install.upgrade import migrate_history
from josh_units.model.paths import DATABASE, INSTALLED_DIR
from josh_units.model.source import Source
from josh_units.sql import connection, sqlite
from josh_units.sql.connection import VERSION as SCHEMA_VERSION
from josh_units.store import databases, session
from josh_units.store.dispatch import review_queue
from josh_units.store.session import open_session
from tests.site import Site
from tests.store import keep_release
from tests.store.keep_release import RELEASES

FURTHER = """
ALTER TABLE ingestion_runs ADD COLUMN novelty TEXT;
CREATE TABLE ingestion_novelties (name TEXT);
UPDATE ingestion_runs SET novelty = 'migrated';
"""


@pytest.fixture(params=range(1, SCHEMA_VERSION + 1))
def old(request, site):
    if request.param == 2 and sqlite3.sqlite_version_info < (3, 35):
        pytest.skip("0.2.0 needed SQLite 3.35, and an older one cannot parse its view")
    release = RELEASES / str(request.param)
    shutil.copytree(release / "installed", site.path(INSTALLED_DIR))
    site.database.parent.mkdir()
    with closing(sqlite3.connect(site.database)) as db:
        db.executescript((release / "state.sql").read_text())
    return site


@pytest.fixture
def add_migration(tmp_path, monkeypatch):
    def add(script):
        folder = shutil.copytree(sqlite.MIGRATIONS, tmp_path / "migrations")
        (folder / f"{SCHEMA_VERSION + 1}.sql").write_text(script)
        monkeypatch.setattr(sqlite, "MIGRATIONS", folder)
        for module in (connection, sqlite, session, databases):
            monkeypatch.setattr(module, "VERSION", SCHEMA_VERSION + 1)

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
    databases.create_or_migrate(old.scope, DATABASE)
    objects = "SELECT name, sql FROM sqlite_master WHERE name != 'ingestion_schema' ORDER BY name"
    assert old.sql(objects) == new.sql(objects)


def test_a_further_migration_keeps_rows_and_pauses(old, add_migration):
    add_migration(FURTHER)
    databases.create_or_migrate(old.scope, DATABASE)
    assert databases.version(old.scope, DATABASE) == SCHEMA_VERSION + 1
    assert old.sql("SELECT DISTINCT novelty FROM ingestion_runs") == [{"novelty": "migrated"}]
    assert_nothing_is_lost(old)


def test_a_failing_migration_is_rolled_back_whole(old, add_migration):
    before = dump(old)
    add_migration(FURTHER + "DELETE FROM ingestion_skips;\nDROP TABLE absent;\n")
    with pytest.raises(JoshUnitsError, match="no such table: absent"):
        databases.create_or_migrate(old.scope, DATABASE)
    assert dump(old) == before


@pytest.mark.parametrize("command", ["install --refresh", "status", "run nightly"])
def test_a_newer_database_is_refused_and_left_alone(old, add_migration, command):
    old.cli("install", "--refresh")
    add_migration(FURTHER)
    databases.create_or_migrate(old.scope, DATABASE)
    before = dump(old)
    done = old.cli(*command.split(), code=1)  # another process, which lacks the migration
    assert "from a newer josh-units" in done.stderr
    assert dump(old) == before


def test_the_history_that_uninstall_kept_is_migrated_too(old, add_migration):
    old.cli("uninstall", "--yes")
    add_migration(FURTHER)
    assert [migrate_history(old.scope), migrate_history(old.scope)] == [True, False]
    assert old.sql("SELECT DISTINCT novelty FROM ingestion_runs") == [{"novelty": "migrated"}]


@pytest.mark.parametrize(
    "command",
    [
        "status",
        "history",
        "run nightly",
        "pause nightly",
        "backfill nightly --from 2020-01-01 --to 2020-01-02",
    ],
)
def test_whoever_opens_it_first_migrates_it(old, command):
    folders.repair(old.scope, folders.faults(old.scope, HostSettings(), [Source("nightly")]))
    old.cli(*command.split())
    assert databases.version(old.scope, DATABASE) == SCHEMA_VERSION


def test_a_dry_run_migrates_nothing(old):
    before = dump(old)
    old.database.parent.chmod(0o2770)
    old.database.chmod(0o660)
    for paths in ("", '[paths]\nlock_dir = "/elsewhere"'):
        old.write("config.toml", f'[source.nightly]\ncommand = "true"\n{paths}')
        old.cli("install", "--dry-run", "--config", old.config)
    assert dump(old) == before


def test_200_that_open_it_at_once_migrate_it_once(old):
    old.sql("PRAGMA journal_mode = WAL")
    together = Barrier(200)

    def count_runs(_):
        together.wait()
        with open_session(old.scope, DATABASE) as db:
            return db.sql.value("SELECT count(attempt) FROM ingestion_runs")

    with ThreadPoolExecutor(200) as pool:
        assert set(pool.map(count_runs, range(200))) == {2}
    assert len(old.sql("SELECT * FROM ingestion_schema")) == SCHEMA_VERSION
    assert_nothing_is_lost(old)


# Undocumented, and only there to work out health in SQL.
GONE = [
    f"ingestion_{name}" for name in ("extensions", "deadlines", "allowances", "standing", "present")
]


def test_no_column_goes_and_a_users_own_view_still_works(old):
    def columns():
        return old.sql(
            """SELECT m.name, c.name AS column FROM sqlite_master AS m,
                          pragma_table_info(m.name) AS c WHERE m.type IN ('table', 'view')
                          AND m.name NOT IN (SELECT value FROM json_each(?))""",
            json.dumps(GONE),
        )

    old.sql("CREATE VIEW mine AS SELECT source, state FROM ingestion_skips JOIN ingestion_health"
            " USING (source)")  # fmt: skip
    before = columns()
    databases.create_or_migrate(old.scope, DATABASE)
    after = columns()
    assert [column for column in before if column not in after] == []
    assert [c["column"] for c in after if c["name"] == "ingestion_state"] == ["source", "state"]
    assert [row["source"] for row in old.sql("SELECT * FROM mine")] == ["resting"]


def test_its_work_does_not_grow_with_the_number_of_runs(old):
    def steps_to_migrate():
        steps = []
        with closing(sqlite3.connect(old.database)) as db:
            copy = sqlite3.connect(":memory:", isolation_level=None)
            db.backup(copy)
        copy.set_progress_handler(lambda: steps.append(1), 1)
        sqlite.migrate(copy)
        copy.close()
        return len(steps)

    few = steps_to_migrate()
    old.sql("""INSERT INTO ingestion_runs (source, status) WITH RECURSIVE n(i) AS
               (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 5000) SELECT 'a', 'success' FROM n""")
    assert steps_to_migrate() == few > 0


@pytest.mark.parametrize("old", [1], indirect=True)
def test_a_trigger_that_waits_in_schema_1_is_queued(old):
    old.sql("""UPDATE ingestion_sources SET trigger_at = '2026-12-25T10:00:00.000Z',
               trigger_actor = 'hook' WHERE name = 'broken'""")
    with open_session(old.scope) as db:
        [entry] = review_queue(db).ready
    assert (entry.source, entry.cause, entry.actor) == ("broken", "trigger", "hook")


@pytest.mark.slow
def test_what_each_release_stored_comes_into_a_cluster_whole(old, server, request):
    runs = "SELECT id, source, status, started_at, output FROM ingestion_runs ORDER BY id"
    pause = """SELECT mode_changed_at, pause_reason FROM ingestion_sources
               WHERE name = 'resting' AND schedule_mode = 'paused'"""
    runs_before, pause_before = old.sql(runs), old.sql(pause)
    old.join(server, request.getfixturevalue("database"), "here")
    old.install(keep_release.AGELESS_CONFIG)
    assert old.sql(runs) == runs_before != []
    assert old.sql(pause) == pause_before != []
    assert (old.states()["resting"], old.states()["broken"]) == ("paused", "failed")
