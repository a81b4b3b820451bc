"""A host stays in its own cluster, also when that cluster's database is lost and restored."""

import pytest

from josh_units.model.paths import INSTALLED_DIR
from tests.cluster.test_joining import FEED, own
from tests.postgres import back_to_schema_3
from tests.site import Site

pytestmark = pytest.mark.slow

ANOTHER = "another cluster"


@pytest.fixture
def stranger(tmp_path, server):
    """The only host of a second cluster, and the name of its database."""
    site, database = Site(tmp_path / "stranger"), server.new_database()
    site.join(server, database, "stranger")
    site.install(FEED)
    return site, database


def host_names(site):
    return [host["host"] for host in site.json("hosts") if host["state"] != "retired"]


def lose_database(site):
    site.sql("DROP SCHEMA public CASCADE")
    site.sql("CREATE SCHEMA public AUTHORIZATION josh")


def as_made_by_schema_3(*sites):
    sites[0].sql("DROP TABLE ingestion_cluster")
    back_to_schema_3(sites[0])
    for site in sites:
        site.path(f"{INSTALLED_DIR}/cluster.json").unlink()


@pytest.mark.parametrize("options", [[], ["--dry-run"], ["--refresh"]])
def test_install_refuses_another_clusters_database(join, server, stranger, options):
    a, (other, database) = join("a", FEED), stranger
    a.join(server, database, "a")
    config = [] if "--refresh" in options else ["--config", a.config]
    assert ANOTHER in a.cli("install", *options, *config, code=1).stderr
    assert host_names(other) == ["stranger"]


def test_a_cluster_that_all_hosts_have_left_is_another_too(join, server, stranger):
    a, (other, database) = join("a", FEED), stranger
    other.cli("uninstall", "--yes")
    a.join(server, database, "a")
    assert ANOTHER in a.refusal(FEED, code=1)


def test_a_host_takes_no_records_from_another_cluster_when_it_leaves(join, server, stranger):
    a = join("a", own("of-a"))
    a.join(server, stranger[1], "a")
    a.leave()
    assert ANOTHER in a.refusal(own("of-a"), code=1)


def test_nothing_runs_in_a_former_cluster_that_the_url_file_names(join, server, database, stranger):
    a = join("a", FEED)
    a.join(server, stranger[1], "a")
    a.cli("install", "--start-empty", "--config", a.config)
    a.cli("run", "feed")
    a.join(server, database, "a")  # where it is still a member
    assert ANOTHER in a.cli("run", "feed", code=1).stderr
    assert a.runs("feed") == []


@pytest.mark.parametrize("takes_records", [False, True])
def test_a_host_that_has_left_joins_another_cluster(join, server, stranger, takes_records):
    a, (other, database) = join("a", own("of-a")), stranger
    a.cli("run", "of-a")
    if takes_records:
        a.leave()
        a.install()
    else:
        a.cli("uninstall", "--yes")
    a.join(server, database, "a")
    a.install()
    a.cli("run", "of-a")
    assert (host_names(other), len(other.runs("of-a"))) == (["a", "stranger"], 1 + takes_records)


def test_a_dump_is_the_same_cluster_until_it_gets_an_id_of_its_own(join, server, database):
    a = join("a", FEED)
    a.join(server, server.new_database(f"OWNER josh TEMPLATE {database}"), "a")
    assert a.install()["changed"] is False
    a.sql("UPDATE ingestion_cluster SET id = gen_random_uuid()")
    assert ANOTHER in a.refusal(FEED, code=1)


def test_a_cluster_of_schema_3_gets_an_id_which_each_host_learns(join):
    a, b = join("a", FEED), join("b", FEED)
    as_made_by_schema_3(a, b)
    b.cli("run", "feed")
    for site in (a, b):
        site.cli("install", "--refresh")
        site.cli("run", "feed")
    a.sql("UPDATE ingestion_cluster SET id = 'changed'")
    assert [ANOTHER in site.refusal(FEED, code=1) for site in (a, b)] == [True, True]


def test_a_host_that_knows_no_id_yet_refuses_a_cluster_that_does_not_know_it(
    join, server, stranger
):
    a = join("a", FEED)
    as_made_by_schema_3(a)
    a.join(server, stranger[1], "a")
    assert ANOTHER in a.refusal(FEED, code=1)


@pytest.fixture
def lost(join, tmp_path):
    """Two hosts whose database is lost, and what a backup of it holds of plans and mutes."""
    a, b = (join(name, FEED + own(f"of-{name}")) for name in "ab")
    for name in ("feed", "of-a", "of-b"):
        a.cli("trigger", name, "--at", "2099-01-01 12:00")
        a.cli("mute", name)
    b.cli("run", "of-b")
    a.cli("pause", "of-b")
    a.cli("backup", tmp_path / "backup")
    before = plans_and_mutes(a)
    assert [len(rows) for rows in before] == [3, 3]
    lose_database(a)
    return a, b, before


def plans_and_mutes(site):
    mutes = """SELECT name, schedule_mode, muted_by, muted_until FROM ingestion_sources
               WHERE muted_until IS NOT NULL ORDER BY name"""
    return site.sql("SELECT * FROM ingestion_planned ORDER BY source"), site.sql(mutes)


@pytest.mark.parametrize("uninstalls_first", [False, True])
def test_recovery_keeps_every_hosts_plans_and_mutes(lost, tmp_path, uninstalls_first):
    a, b, before = lost
    if uninstalls_first:
        a.cli("uninstall", "--yes")
    a.cli("restore", tmp_path / "backup", "--config", a.config)
    a.install()
    a.cli("health-pass", code=None)
    assert plans_and_mutes(a) == before
    assert "install" in b.cli("run", "feed", code=1).stderr
    b.install()
    b.cli("run", "feed")
    assert (plans_and_mutes(a), len(a.runs("of-b")), host_names(a)) == (before, 1, ["a", "b"])


def test_new_machines_recover_a_cluster_under_any_name(lost, tmp_path, server, database):
    a, b, before = lost
    for old, name in ((a, "a"), (b, "c")):
        new = Site(tmp_path / f"new-{name}")
        new.join(server, database, name)
        new.write("config.toml", old.config.read_text())
        if old is a:
            new.cli("restore", tmp_path / "backup", "--config", new.config)
        new.install()
    assert plans_and_mutes(new) == before
    hosts = {row["source"]: row["hosts"] for row in new.json("status")}
    assert hosts == {"feed": ["a", "b", "c"], "of-a": ["a"], "of-b": ["c"]}


def test_each_host_must_give_up_a_database_that_is_not_restored(lost):
    a, b, _ = lost
    a.cli("install", "--start-empty", "--config", a.config)
    assert "--start-empty" in b.cli("install", "--config", b.config, code=1).stderr
    b.cli("install", "--start-empty", "--config", b.config)
    assert host_names(a) == ["a", "b"]


def test_a_single_hosts_backup_brings_its_plans_and_mutes_into_a_cluster(
    site, tmp_path, server, database
):
    site.install(own("job"))
    site.cli("trigger", "job", "--at", "2099-01-01 12:00")
    site.cli("mute", "job")
    site.cli("backup", file := tmp_path / "backup")
    new = Site(tmp_path / "new")
    new.join(server, database, "new")
    new.cli("restore", file, "--config", new.write("config.toml", own("job")))
    new.install()
    assert plans_and_mutes(new) == plans_and_mutes(site)
