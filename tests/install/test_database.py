"""A database that moves, or is lost."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from josh_units.errors import JoshUnitsError
from josh_units.host import disks
from josh_units.install import apply, install
from tests.forked import pass_patches_on

AT_A = '[source.a]\ncommand = "true"\n[source.b]\ncommand = "true"\n'
B = "/data/josh/state.db"
AT_B = f'{AT_A}[paths]\ndatabase = "{B}"\n'


def sql(file, statement):
    with closing(sqlite3.connect(file, isolation_level=None)) as db:
        return db.execute(statement).fetchall()


def add_run(file, actor):
    sql(
        file,
        f"INSERT INTO ingestion_runs (source, status, actor) VALUES ('b', 'success', '{actor}')",
    )


def actors(file):
    return [actor for (actor,) in sql(file, "SELECT actor FROM ingestion_runs ORDER BY id")]


@pytest.fixture
def b(site):
    """The other path, whose folder exists. The usual one is in use, and has one run."""
    site.install(AT_A)
    add_run(site.database, "first")
    site.path(B).parent.mkdir(parents=True)
    return site.path(B)


def test_moving_back_carries_the_present_over_and_keeps_the_past(site, b):
    schema = "SELECT type, name, sql FROM sqlite_master ORDER BY name"
    assert site.install(AT_B)["warnings"] == []
    add_run(b, "second")
    site.cli("pause", "a")
    site.write("config.toml", AT_A)
    foreseen = site.json("install", "--dry-run", "--config", site.config)["warnings"]
    assert list(site.database.parent.glob("state.db.*")) == []
    [warning] = site.install()["warnings"]
    [aside] = site.database.parent.glob("state.db.*")
    assert f"set aside as {aside}" in warning
    assert "set aside" in foreseen[0]
    assert (actors(aside), actors(site.database)) == (["first"], ["first", "second"])
    assert aside.stat().st_mode & 0o007 == 0
    assert sql(site.database, schema) == sql(b, schema)
    assert site.states()["a"] == "paused"
    for text in (AT_B, AT_A):
        add_run(site.database if text == AT_B else b, "more")
        site.install(text)
    assert len(list(site.database.parent.glob("state.db.*"))) == 2
    assert actors(aside) == ["first"]


def test_a_copy_made_by_hand_is_used_as_it_is(site, b):
    shutil.copy(site.database, b)
    assert site.install(AT_B)["warnings"] == []
    assert (actors(b), list(b.parent.glob("state.db.*"))) == (["first"], [])


def test_a_pause_made_since_the_copy_is_kept(site, b):
    shutil.copy(site.database, b)
    site.cli("pause", "a")
    site.install(AT_B)
    assert site.states()["a"] == "paused"


def test_a_copy_with_later_runs_is_gone_on_from(site, b):
    shutil.copy(site.database, b)
    add_run(b, "second")
    assert "is behind" in site.install(AT_B)["warnings"][0]
    assert actors(b) == ["first", "second"]


def test_a_file_that_was_moved_by_hand(site, b):
    site.database.rename(b)
    assert "whose last run began at 20" in site.install(AT_B)["warnings"][0]
    assert actors(b) == ["first"]


def test_another_programs_tables_stay(site, b):
    sql(b, "CREATE TABLE theirs AS SELECT 42")
    site.install(AT_B)
    site.install(AT_A)
    add_run(site.database, "second")
    site.install(AT_B)
    assert (sql(b, "SELECT * FROM theirs"), actors(b)) == ([(42,)], ["first", "second"])


def test_a_file_that_is_no_database_is_refused(site, b):
    b.write_text("precious " * 100)
    assert "left untouched" in site.refusal(AT_B, code=1)
    assert b.read_text() == "precious " * 100
    assert len(site.json("history")) == 1


def start_empty(site, *options):
    return site.json("install", "--start-empty", "--config", site.config, *options)["warnings"][0]


def test_moving_away_from_a_damaged_file(site, b):
    site.database.write_text("rubbish " * 100)
    assert "is damaged. Restore it" in site.refusal(AT_B, code=1)
    assert "is damaged, so this install starts an empty one" in start_empty(site)
    assert site.database.read_text() == "rubbish " * 100


def replace_with_one_without_tables(file):
    file.unlink()
    sql(file, "PRAGMA user_version = 1")


@pytest.mark.parametrize(
    "lose",
    [
        os.unlink,
        lambda file: os.truncate(file, 0),
        lambda file: shutil.rmtree(file.parent),
        replace_with_one_without_tables,
    ],
    ids=["deleted", "truncated", "folder", "tables"],
)
def test_a_lost_database_is_replaced_only_on_request(site, lose):
    site.install(AT_A)
    lose(site.database)
    was_there = site.database.exists()
    assert "Restore it" in site.cli("install", "--refresh", code=1).stderr
    assert "--start-empty" in site.refusal(AT_A, code=1)
    assert site.database.exists() == was_there
    site.cli("run", "a", code=1)
    if lose is not replace_with_one_without_tables:  # whose mode a dry run cannot mend first
        assert "the carried state are lost" in start_empty(site, "--dry-run")
    assert "the pauses and the carried state are lost" in start_empty(site)
    assert site.install()["warnings"] == []


def test_an_install_that_fails_later_still_tells_of_the_loss(site, monkeypatch):
    site.install(AT_A)
    site.database.unlink()
    monkeypatch.setattr(apply, "_commit_settings", lambda *_: os.stat(""))
    with pytest.raises(JoshUnitsError, match="are lost"):
        install.install(site.scope, site.config, print, dry_run=False, start_empty=True)


def test_a_refresh_after_an_uninstall_leaves_an_emptied_file_empty(site):
    site.install(AT_A)
    site.cli("uninstall", "--yes")
    os.truncate(site.database, 0)
    assert site.json("install", "--refresh")["changed"] is False
    assert "are lost" in site.install()["warnings"][0]


def mount_nfs(site, monkeypatch, folder):
    site.path(folder).mkdir(parents=True, exist_ok=True)
    mounts = [("/", "ext4"), (site.path(folder), "autofs"), (site.path(folder), "nfs4")]
    table = "".join(f"1 1 0:1 / {point} rw shared:1 - {kind} x rw\n" for point, kind in mounts)
    monkeypatch.setattr(disks, "_MOUNTS", site.write("mountinfo", table))
    pass_patches_on(monkeypatch)


ON_NFS = ['[paths]\ndatabase = "/nfs/db/state.db"\n', '[paths]\nlock_dir = "/nfs/locks"\n']


@pytest.mark.parametrize("paths", ON_NFS)
def test_a_network_file_system_is_refused_at_first_and_as_a_move(site, monkeypatch, paths):
    mount_nfs(site, monkeypatch, "/nfs")
    assert "network file system (nfs4)" in site.refusal(AT_A + paths)
    assert not site.units.exists()
    site.install(AT_A)
    assert "network file system (nfs4)" in site.refusal(AT_A + paths)
    assert os.listdir(site.path("/nfs")) == []


@pytest.mark.parametrize("paths", ON_NFS)
def test_what_is_on_one_already_runs_on_and_is_unhealthy_until_moved(site, monkeypatch, paths):
    events = site.write("events", "")
    sources = f'{AT_A}[alerts]\ncommand = "cat >> {events}"\n'
    site.install(sources + paths)
    mount_nfs(site, monkeypatch, "/nfs")
    for done in (site.install(), site.json("install", "--refresh")):
        assert "at a local disk" in done["warnings"][0]
    site.cli("run", "a")
    site.cli("health-pass")
    assert "(nfs4)" in site.cli("check", code=2).stdout
    assert "(nfs4)" in site.json("doctor", code=1)[0]["problem"]
    assert "at a local disk" in site.cli("status").stderr
    assert "at a local disk" in events.read_text()
    assert site.path("/run/motd.d/josh-units").exists()
    site.install(sources)
    site.cli("check")
    assert len(site.runs("a")) == 1
