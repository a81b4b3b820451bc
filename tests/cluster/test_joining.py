"""Joining, using and leaving a cluster, through the real command line."""

import signal
import sqlite3
from contextlib import closing

import pytest

from josh_units.commands.hosts import retire
from josh_units.errors import JoshUnitsError
from josh_units.install.uninstall import uninstall
from josh_units.sql import postgres, sqlite
from josh_units.sql.connection import VERSION
from josh_units.store.session import Database
from tests.postgres import PASSWORD, Server, back_to_schema_3
from tests.site import Site

pytestmark = pytest.mark.slow

FEED = '[source.feed]\nshared = true\ncommand = "echo fetched"\n'


def own(name, keys=""):
    return f'[source.{name}]\ncommand = "echo {name}"\n{keys}\n'


def on_sqlite(folder, name, text):
    """A host with a run, a state and a pause of each source."""
    site = Site(folder / name)
    for source in site.install(text)["added"]:
        site.cli("run", source)
        site.sql("INSERT INTO ingestion_state VALUES (?, ?)", source, f'{{"of": "{name}"}}')
    site.cli("pause", "--all", "--reason", f"by {name}")
    return site


def test_each_host_brings_its_record_and_takes_it_back(tmp_path, server, database):
    a, b = (on_sqlite(tmp_path, name, own(f"of-{name}") + own("feed")) for name in "ab")
    before = a.json("history")
    for name, site in (("a", a), ("b", b)):
        site.join(server, database, name)
        warnings = site.install(own(f"of-{name}") + FEED)["warnings"]
    assert "`josh-units history feed@b`" in str(warnings)
    assert [one for one in b.json("history") if one["host"] == "a"] == [
        one | {"host": "a"} for one in before
    ]
    assert [one["id"] for name in ("feed@b", "of-b") for one in a.json("history", name)] == [3, 4]
    reasons = {row["source"]: row["pause_reason"] for row in a.json("status")}
    assert reasons == {"feed": "by a", "of-a": "by a", "of-b": "by b"}
    states = "SELECT state FROM ingestion_state WHERE source = 'of-b'"
    assert a.sql(states) == [{"state": '{"of": "b"}'}]
    assert b.install()["changed"] is False
    b.cli("run", "of-b")
    b.leave()
    assert "would run both here and on a" in b.refusal(own("of-b") + own("feed"))
    assert "from before the cluster" in str(b.install(own("of-b"))["warnings"])
    assert ([run["id"] for run in b.runs("of-b")], b.states()) == ([4, 5], {"of-b": "paused"})
    assert (b.sql(states), b.runs("of-a")) == ([{"state": '{"of": "b"}'}], [])
    assert [one["state"] for one in a.json("hosts")] == ["alive", "retired"]
    assert set(a.states()) == {"feed", "of-a"}
    b.cli("run", "of-b")
    b.join(server, database, "b")
    b.install()
    assert len(a.runs("of-b")) == 3


def history(site):
    runs = site.sql("SELECT source FROM ingestion_runs")
    skips = site.sql("SELECT source FROM ingestion_skips")
    return [sorted(row["source"] for row in rows) for rows in (runs, skips)]


@pytest.mark.parametrize("is_removed_meanwhile", [False, True])
def test_leaving_and_joining_again_adds_no_copy_of_the_history(
    join, server, database, is_removed_meanwhile
):
    a, b = join("a", FEED + own("of-a")), join("b", FEED + own("of-b"))
    for site, name in ((a, "feed"), (b, "feed"), (b, "of-b")):
        site.cli("run", name)
    query = "INSERT INTO ingestion_skips (source, scheduled_for, reason) VALUES (?, ?, 'missed')"
    a.sql(query, "feed", a.runs("feed")[0]["started_at"])
    for _ in range(2):
        b.leave()
        b.install(own("of-b"))
        a.install(FEED + own("of-a"))
        a.cli("run", "feed")
        if is_removed_meanwhile:
            a.install(own("of-a"))
        before = history(a)
        b.join(server, database, "b")
        assert b.install(own("of-b") + FEED * (not is_removed_meanwhile))["warnings"] == []
        assert history(a) == before


def test_two_sources_of_one_name_both_keep_a_tick_that_both_skipped(tmp_path, server, database):
    query = "INSERT INTO ingestion_skips (source, scheduled_for, reason) VALUES (?, ?, 'paused')"
    for name in "ab":
        site = on_sqlite(tmp_path, name, own("feed"))
        site.sql(query, "feed", "2020-01-01T00:00:00.000Z")
        site.join(server, database, name)
        site.install(FEED)
    assert history(site) == [["feed", "feed@b"]] * 2


def test_of_a_shared_source_only_the_runs_made_outside_are_added(join, server, database):
    a, b = join("a", FEED), join("b", FEED)
    a.cli("run", "feed")
    b.leave()
    b.install(own("of-b"))
    b.install(own("feed"))
    b.cli("run", "feed")
    b.join(server, database, "b")
    b.install(FEED)
    assert history(a)[0] == ["feed", "feed@b"]


def test_any_host_shows_and_steers_the_whole_cluster(join):
    slow = '[source.slow]\ncommand = "sleep 1000"\n'
    a, b = join("a", FEED), join("b", FEED + own("of-b") + slow)
    b.cli("run", "of-b")
    b.cli("run", "feed")
    assert {row["source"]: row["hosts"] for row in a.json("status")}["feed"] == ["a", "b"]
    assert "HOST" in a.cli("status", "of-b").stdout
    assert ", on b," in a.cli("why", "of-b").stdout
    assert 'josh_units_source_host{source="feed",host="b"} 1' in a.cli("metrics").stdout
    assert "3 sources healthy" in a.cli("check").stdout
    assert "on b</span>" in a.cli("dashboard").stdout
    shown = a.cli("logs", "of-b")
    assert ("the journal is on b" in shown.stderr, shown.stdout.split()[0]) == (True, "of-b")
    assert "installed only on b" in a.cli("run", "of-b", code=2).stderr
    a.cli("mute", "of-b")
    a.cli("trigger", "of-b")
    assert len(b.runs("of-b")) == 1
    b.cli("health-pass")
    a.cli("pause", "of-b")
    [row] = b.json("status", "of-b")
    assert (len(b.runs("of-b")), row["state"], bool(row["muted_until"])) == (2, "paused", True)
    running = b.start("run", "slow")
    assert [(one["running"], one["runs_last_day"]) for one in a.json("hosts")] == [
        ([], 0),
        (["slow"], 4),
    ]
    assert a.json("stop", "slow")["stopped"]
    running.communicate()
    assert b.runs("slow")[0]["status"] == "interrupted"


def test_a_name_is_one_hosts_unless_all_share_it(join, tmp_path, server, database):
    join("a", own("backup"))
    b = Site(tmp_path / "b")
    b.join(server, database, "b")
    for keys in ("", "shared = true"):
        assert "the host a has a source backup too" in b.refusal(own("backup", keys))
    assert 'there is no source "bakup"' in b.refusal(own("verify", 'after = ["bakup"]'))
    assert not b.units.exists()
    b.install(own("verify", 'after = ["backup"]'))
    a = Site(tmp_path / "a")
    assert "source verify on b" in a.refusal(own("other"))
    assert "a cycle" in a.refusal(own("backup", 'after = ["verify"]'))


def test_a_shared_source_is_renamed_on_one_host_after_the_other(join):
    a, b = join("a", FEED), join("b", FEED)
    a.cli("run", "feed")
    renamed = FEED.replace("feed", "news") + 'renamed_from = "feed"'
    a.install(renamed)
    assert b.states() == {"feed": "misconfigured", "news": "ok"}
    b.install(renamed)
    assert (b.states(), len(b.runs("news"))) == ({"news": "ok"}, 1)


def test_two_machines_cannot_share_a_name_or_a_machine_id(join, tmp_path, server, database):
    a, clone = join("a", FEED), Site(tmp_path / "clone")
    clone.join(server, database, "a")
    assert "another machine is in the cluster under the name a" in clone.refusal(FEED, code=1)
    a.join(server, database, "renamed")
    assert "the same machine id as the host a" in a.refusal(FEED, code=1)


def test_shared_needs_a_cluster_and_no_boot(site, join):
    assert "shared needs a cluster" in site.refusal(FEED)
    assert "@reboot cannot be shared" in join("a", FEED).refusal(FEED + 'schedule = "@reboot"')


def test_no_source_is_cut_off_from_the_database_by_its_own_settings(join):
    assert "cut its runner off" in join("a", FEED).refusal(FEED + "service.PrivateNetwork = true")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda url: url.replace("josh:", "josh:x"), "Check the user and the password"),
        (lambda url: url.replace("/test_", "/nosuch_"), "does not exist"),
        (lambda url: url.replace("port=5432", "port=1"), "No such file or directory"),
        (lambda url: url.replace("postgresql", "mysql"), "holds no PostgreSQL URL"),
        (lambda url: url.replace("s3cret", "a/b@c%s3cret"), "%-encode the password"),
        (lambda url: "", "holds no PostgreSQL URL"),
    ],
)
def test_a_wrong_url_is_named_and_changes_nothing(tmp_path, server, database, change, words):
    site = on_sqlite(tmp_path, "a", own("feed"))
    site.join(server, database, "a")
    site.write("cluster.url", change(server.url(database)))
    said = site.refusal(own("feed"), code=None)
    assert (words in said, "s3cret" in said) == (True, False), said
    assert site.states() == {"feed": "paused"}
    assert site.sql("SELECT to_regclass('ingestion_schema') AS found") == [{"found": None}]


def test_a_url_file_as_an_editor_saves_it_is_read(site, server, database):
    site.join(server, database, "a")
    (site.folder / "cluster.url").write_bytes(f"\ufeff {server.url(database)} \r\n".encode())
    assert site.install(FEED)["added"] == ["feed"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("OWNER postgres", "the owner of the database"),
        ("OWNER josh ENCODING LATIN1 TEMPLATE template0 LOCALE_PROVIDER libc", "encoding LATIN1"),
    ],
)
def test_a_database_that_will_not_do_is_named(site, server, options, words):
    site.join(server, server.new_database(options), "a")
    assert words in site.refusal(FEED, code=1)


def test_a_certificate_that_is_not_trusted_is_named(site):
    with Server(with_tls=True) as server:
        database = server.new_database()
        site.join(server, database, "a")
        url = f"postgresql://josh:{PASSWORD}@127.0.0.1:{server.port}/{database}?sslmode=verify-full"
        site.write("cluster.url", f"{url}&sslrootcert={server.folder}/stranger.crt")
        assert "Check sslmode and sslrootcert" in site.refusal(FEED, code=1)
        site.write("cluster.url", f"{url}&sslrootcert={server.folder}/server.crt")
        assert site.install()["added"] == ["feed"]


def test_neither_the_url_nor_what_a_job_runs_gets_where_it_should_not(join):
    a = join("a", '[source.env]\ncommand = "env # hushed"\nenvironment = { KEY = "hushed" }')
    assert PASSWORD not in a.cli("run", "env").stdout
    written = [file.read_bytes() for file in a.root.rglob("*") if file.is_file()]
    assert PASSWORD.encode() not in b"".join(written)
    assert "hushed" not in str(a.sql("SELECT * FROM ingestion_settings"))


def test_a_host_that_is_older_than_the_schema_starts_nothing_and_says_why(join):
    a = join("a", FEED)
    a.sql("INSERT INTO ingestion_schema VALUES (99, NULL)")
    assert "from a newer josh-units" in a.cli("run", "feed", code=1).stderr
    assert a.runs("feed") == []


def test_a_database_that_has_lost_its_tables_is_not_silently_begun_anew(join, tmp_path):
    a = join("a", FEED)
    a.cli("run", "feed")
    a.cli("pause", "feed")
    a.cli("backup", tmp_path / "backup")
    a.sql("DROP SCHEMA public CASCADE")
    a.sql("CREATE SCHEMA public AUTHORIZATION josh")
    refusal = a.refusal(FEED, code=1)
    assert "has none of our tables" in refusal
    assert "and then `josh-units install`" in refusal  # a bare one would become `sudo install`
    a.cli("uninstall", "--yes")
    a.cli("restore", tmp_path / "backup", "--config", a.config)
    a.install()
    assert (a.states(), len(a.runs("feed"))) == ({"feed": "paused"}, 1)


def test_a_host_that_was_uninstalled_still_takes_its_record_along(join):
    a = join("a", FEED)
    a.cli("run", "feed")
    a.cli("pause", "feed")
    a.cli("uninstall", "--yes")
    a.leave()
    a.install(FEED.replace("shared = true", ""))
    assert (a.states(), len(a.runs("feed"))) == ({"feed": "paused"}, 1)


def test_a_host_is_not_uninstalled_in_mid_run_and_a_retired_ones_runner_ends(hosts, clock):
    a, b = hosts("ab", "[source.feed]\nshared = true")
    a.fire("feed", "manual")
    with pytest.raises(JoshUnitsError, match="while feed runs here"):
        uninstall(a.scope)
    clock.now += 600
    retire(b.scope, "a")
    a.end("feed")
    assert "The outcome is refused" in a.journal.lines[-1]


def test_a_cluster_of_schema_3_is_migrated_under_a_users_own_view(join):
    a = join("a", FEED)
    back_to_schema_3(a)
    a.sql("CREATE VIEW mine AS SELECT source FROM ingestion_health")
    a.cli("install", "--refresh")
    assert a.sql("SELECT max(version) FROM ingestion_schema") == [{"max": VERSION}]
    assert a.sql("SELECT * FROM mine") == [{"source": "feed"}]


@pytest.mark.parametrize(
    "text",
    [FEED, FEED.replace("[source.feed]", '[source.news]\nrenamed_from = "feed"')],
    ids=["same", "renamed"],
)
def test_a_cluster_of_schema_3_takes_a_dry_run_and_an_install(join, text):
    a = join("a", FEED)
    a.cli("run", "feed")
    back_to_schema_3(a)
    a.write("config.toml", text)
    a.cli("install", "--dry-run", "--config", a.config)
    assert a.sql("SELECT max(version) FROM ingestion_schema") == [{"max": 3}]
    a.install()
    assert list(a.states().values()) == ["ok"]


def test_a_host_can_leave_a_cluster_of_schema_3(join):
    a = join("a", FEED)
    a.cli("run", "feed")
    back_to_schema_3(a)
    a.leave()
    a.install(FEED.replace("shared = true", ""))
    assert a.states() == {"feed": "ok"}


def test_a_call_to_a_server_that_hangs_is_cut_off(site, monkeypatch):
    with Server() as server:
        site.join(server, server.new_database(), "a")
        site.install(FEED)
        database = Database(site.scope, f"postgresql:a:{site.folder}/cluster.url")
        with database.use():
            monkeypatch.setattr(postgres, "TIME_FOR_A_CALL", 0.2)
        server.signal_all(signal.SIGSTOP)
        try:
            with pytest.raises(JoshUnitsError, match="no answer within"), database.use(0) as db:
                db.sql.value("SELECT 1")
        finally:
            server.signal_all(signal.SIGCONT)


def test_both_engines_have_the_same_columns_but_for_what_old_runners_wrote(join):
    query = """SELECT table_name, column_name FROM information_schema.columns
               WHERE table_schema = 'public' AND column_name != 'rowid'"""
    theirs = {tuple(row.values()) for row in join("a", FEED).sql(query)}
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        db.create_function("julianday", 0, lambda: 0)
        sqlite.migrate(db)
        ours = set(
            db.execute(
                """SELECT t.name, c.name FROM sqlite_master AS t, pragma_table_info(t.name) AS c
                   WHERE t.name LIKE 'ingestion%'"""
            )
        )
    only_ours = {table for table, _ in ours - theirs}
    assert only_ours == {f"ingestion_{name}" for name in ("sources", "queue", "revision")}
    assert {table for table, _ in theirs - ours} == {
        f"ingestion_{name}" for name in ("cluster", "hosts", "settings", "members", "told")
    }
