"""The PostgreSQL engine against a real server: its waits, its connections and its settings."""

import os
import socket
import threading
from contextlib import closing, contextmanager

import psycopg
import pytest

from josh_units.commands import why
from josh_units.errors import DatabaseUnreachable, JoshUnitsError
from josh_units.sql import postgres
from josh_units.store import Store
from josh_units.store.session import open_session
from josh_units.text.times import HOUR, MINUTE, from_utc_text
from tests.fakes import NOON
from tests.needs import wait_for
from tests.postgres import BOUNCERS_PORT, PASSWORD, PORT, Server, back_to_schema_3

pytestmark = pytest.mark.slow

FEED = '[source.feed]\nshared = true\ncommand = "true"\n'
HOURLY = '[source.feed]\nshared = true\nschedule = "0 * * * *"\ntimezone = "UTC"\n'
OUR_BACKENDS = "SELECT wait_event FROM pg_stat_activity WHERE datname = ? AND usename = 'josh'"


@pytest.fixture
def connect(tmp_path):
    """Gives a function that opens a connection to a URL, for a block."""

    @contextmanager
    def to(url, lock_timeout=0):
        (file := tmp_path / "url").write_text(url)
        with (
            postgres.errors_in_words(str(file)),
            closing(postgres.PostgresConnection(str(file), lock_timeout)) as sql,
        ):
            yield sql

    return to


@pytest.fixture
def silent_host(server):
    """The folder of a socket that takes connections and never answers."""
    (folder := server.folder / "silent").mkdir()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(file := folder / f".s.PGSQL.{PORT}"))
        listener.listen()
        yield folder
    file.unlink()
    folder.rmdir()


def session(server, database):
    return psycopg.connect(host=str(server.sockets), user="postgres", dbname=database)


def test_a_result_that_waits_for_the_write_lock_keeps_its_lease(
    hosts, clock, server, database, monkeypatch
):
    [a] = hosts("a", HOURLY)
    monkeypatch.setattr("josh_units.runner.attempt._WRITE_TIMEOUT", 0)
    clock.now = NOON
    a.fire("feed")
    leases = []
    with session(server, database) as other:
        other.execute("SELECT pg_advisory_xact_lock(%s)", [int.from_bytes(b"josh-uni")])
        clock.at(NOON + 150, lambda: leases.append(a.site.runs("feed")[0]["lease_until"]))
        clock.at(NOON + 151, other.commit)
        a.end("feed")
    assert from_utc_text(leases[0]) > NOON + 150 + 90
    assert (a.site.runs("feed")[0]["status"], a.journal.watchdog_at) == ("success", None)


def test_a_renewal_is_forced_to_disk(hosts, clock, server, database):
    [a] = hosts("a", HOURLY)
    run = a.fire("feed", "manual")
    server.sql(f"ALTER DATABASE {database} SET synchronous_commit = off")
    is_forced = "current_setting('synchronous_commit') = 'on'"
    a.site.sql(f"ALTER TABLE ingestion_runs ADD CHECK ({is_forced}) NOT VALID")
    with Store(a.scope) as store:
        assert store.renew_lease(run) == "renewed"


@pytest.mark.parametrize("port", [PORT, BOUNCERS_PORT])
def test_the_server_ends_each_wait_for_a_table_lock(connect, monkeypatch, port):
    monkeypatch.setattr(postgres, "TIME_FOR_A_CALL", 2)
    with Server() as server:
        server.start_bouncer()
        url = server.url(database := server.new_database(), port=port)
        with connect(url) as sql:
            sql.write("CREATE TABLE locked (id int)")
        with session(server, database) as other:
            other.execute("LOCK locked")
            with pytest.raises(DatabaseUnreachable), connect(url) as sql:
                sql.query("UPDATE locked SET id = 1")
            for to_write in (True, False):
                with (
                    pytest.raises(DatabaseUnreachable),
                    connect(url) as sql,
                    sql.transaction(to_write=to_write),
                ):
                    sql.query("SELECT * FROM locked")
            wait_for(
                lambda: {"wait_event": "relation"} not in server.sql(OUR_BACKENDS, [database]), 5
            )
        with psycopg.connect(url) as next_user:  # who gets our session from PgBouncer
            assert next_user.execute("SHOW statement_timeout").fetchall() == [("0",)]


def test_a_run_needs_no_thread(hosts, clock, monkeypatch):
    [a] = hosts("a", HOURLY)

    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    a.fire("feed", "manual")
    clock.now += 30
    a.attempts["feed"].lease.keep()
    a.end("feed")
    assert a.site.runs("feed")[0]["status"] == "success"


def test_a_silent_first_host_is_passed_without_its_timeout(connect, server, database, silent_host):
    url = server.url(database, f"{silent_host},{server.folder},{server.sockets}")
    with connect(f"{url}&connect_timeout=3600") as sql:
        assert sql.value("SELECT current_database()") == database


def test_a_silent_only_host_is_given_up_on(connect, server, database, silent_host):
    url = server.url(database, silent_host) + "&connect_timeout=1"
    with pytest.raises(DatabaseUnreachable, match="no answer within 1s"), connect(url):
        pass


def test_a_standby_is_used_only_if_no_primary_answers(connect, server):
    with Server() as standby:
        standby.become_standby()
        for hosts, is_standby in ((server.sockets, False), (server.folder, True)):
            with connect(server.url("postgres", f"{standby.sockets},{hosts}")) as sql:
                assert sql.value("SELECT pg_is_in_recovery()") is is_standby


@pytest.mark.parametrize("name", ["PGPASSWORD", "PGPASSFILE", "HOME"])
def test_a_password_outside_the_url_is_not_used(
    connect, server, database, tmp_path, monkeypatch, name
):
    (file := tmp_path / ".pgpass").write_text(f"*:*:*:*:{PASSWORD}\n")
    file.chmod(0o600)
    monkeypatch.setenv(name, str({"PGPASSWORD": PASSWORD, "PGPASSFILE": file}.get(name, tmp_path)))
    url = server.url(database).replace(f":{PASSWORD}", "")
    with pytest.raises(JoshUnitsError, match="no password supplied"), connect(url):
        pass
    with connect(f"{url}&passfile={file}") as sql:
        assert sql.value("SELECT current_user") == "josh"


def test_variables_of_libpq_change_nothing_and_are_left_for_jobs(
    connect, server, database, monkeypatch
):
    variables = {"PGSERVICE": "none", "PGOPTIONS": "-c search_path=other", "PGHOSTADDR": "wrong"}
    with monkeypatch.context() as patches:
        for name, value in variables.items():
            patches.setenv(name, value)
        with connect(server.url(database)) as sql:
            assert sql.value("SELECT current_schema()") == "public"
        assert variables.items() <= os.environ.items()
    with pytest.raises(JoshUnitsError, match="names a service"), connect("postgresql://?service=a"):
        pass


def test_values_come_back_as_they_were_stored(connect, server, database):
    rows = [
        (1, "it's \\' ? :name %s é\n", -1.5),
        (2, "", 1e-9),
        (3, None, None),
        (4, "x" * 10**6, 2),
    ]
    with connect(server.url(database), 10) as sql, sql.transaction():
        sql.write("CREATE TABLE kept (number bigint, words text, amount float)")
        sql.insert_all("kept", ("number", "words", "amount"), rows)
        for row in rows:
            sql.write("INSERT INTO kept VALUES (?, ?, ?)", row)
        assert sql.query("SELECT * FROM kept") == rows * 2
        assert sql.query("SELECT 1-?, sum(number), TRUE FROM kept", [-1]) == [(2, 20, True)]


@pytest.mark.parametrize("column", ["paused_until", "muted_until", "mode_changed_at"])
def test_a_time_from_a_session_in_another_zone_keeps_its_moment(join, server, database, column):
    a = join("a", FEED)
    with session(server, database) as other:
        other.execute("SET timezone = 'America/New_York'")
        change = f"schedule_mode = 'paused', {column} = now() + interval '2 hours'"
        [(now,)] = other.execute(f"UPDATE ingestion_sources SET {change} RETURNING now()")
    [row] = a.sql("SELECT * FROM ingestion_health")
    assert (row["state"], row[column][-1], a.states()) == ("paused", "Z", {"feed": "paused"})
    assert from_utc_text(row[column]) == pytest.approx(now.timestamp() + 2 * HOUR, abs=0.001)


def test_a_time_with_a_zone_in_schema_3_is_migrated(join):
    a = join("a", FEED)
    back_to_schema_3(a)
    a.sql("UPDATE ingestion_sources SET muted_until = '2999-01-01 07:00:00-05'")
    a.cli("install", "--refresh")
    [row] = a.sql("SELECT muted_until FROM ingestion_health")
    assert row == {"muted_until": "2999-01-01T12:00:00.000Z"}


def test_the_manuals_strftime_gives_what_sqlite_gives(join):
    a, query = join("a", FEED), "SELECT strftime(?, '2027-03-14T12:00:00.250Z', '-25 hours') AS at"
    assert a.sql(query, "%Y-%m-%dT%H:%M:%fZ") == [{"at": "2027-03-13T11:00:00.250Z"}]
    with pytest.raises(psycopg.Error, match="only the form"):
        a.sql(query, "%Y")


def test_an_error_of_pg_hba_gets_its_own_hint(connect):
    with Server(with_tls=True) as server:
        url = f"postgresql://josh:{PASSWORD}@127.0.0.1:{server.port}/postgres?sslmode=disable"
        with pytest.raises(JoshUnitsError) as raised, connect(url):
            pass
    assert "pg_hba.conf" in raised.value.hint


@pytest.mark.parametrize(
    "setting", ["statement_timeout", "idle_in_transaction_session_timeout", "transaction_timeout"]
)
@pytest.mark.parametrize("to_write", [True, False])
def test_the_servers_timeouts_end_no_transaction(connect, server, database, setting, to_write):
    if not server.sql("SELECT 1 FROM pg_settings WHERE name = ?", [setting]):
        setting = "lock_timeout"  # before PostgreSQL 17
    server.sql(f"ALTER ROLE josh IN DATABASE {database} SET {setting} = '300ms'")
    with connect(server.url(database), 10) as sql, sql.transaction(to_write=to_write):
        sql.query("SELECT pg_sleep(0.4)")
        server.sql("SELECT pg_sleep(0.4)")
        assert sql.value("SELECT current_setting(?)", setting) != "300ms"


def test_a_session_that_the_server_has_ended_as_idle_is_replaced(join, server, database):
    a = join("a", FEED)
    with open_session(a.scope) as db:
        db.sql.query("SET idle_session_timeout = '50ms'")
        wait_for(lambda: not server.sql(OUR_BACKENDS, [database]), every=0.05)
        with db.transaction():
            assert db.sql.value("SELECT name FROM ingestion_sources") == "feed"


@pytest.mark.parametrize("minutes", [-0.1, 2, 30])
def test_why_names_a_database_that_is_read_only(hosts, clock, server, database, minutes):
    [a] = hosts("a", HOURLY)
    server.sql(f"ALTER DATABASE {database} SET default_transaction_read_only = on")
    clock.now = NOON + minutes * MINUTE
    said = why.explain(a.scope, "feed")
    assert ["read-only" in step for step in said.next_steps] == [True]
    assert ("read-only" in said.what_became_of_it) == (minutes > 0)
