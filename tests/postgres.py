"""A throwaway PostgreSQL and PgBouncer, from Debian's packages, on Unix sockets alone.

JOSH_TEST_POSTGRES_BIN may name the folder with the programs of another version of PostgreSQL.
"""

import glob
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from contextlib import suppress
from itertools import count
from pathlib import Path

import psycopg
from psycopg.rows import dict_row

from josh_units.host import clock
from josh_units.sql import postgres
from josh_units.sql.connection import Query
from josh_units.sql.sqlite import MIGRATIONS
from tests.needs import IN_MEMORY, has_room_in_memory, need_program, wait_for

PORT, BOUNCERS_PORT = 5432, 6432
PASSWORD = "s3cret-of-the-cluster"


class Server:
    """`with Server() as server:` starts it. Its user `josh` needs a password, `postgres` none."""

    def __init__(self, *, with_tls=False):
        need_program("pg_ctlcluster")
        [*_, programs] = sorted(glob.glob("/usr/lib/postgresql/*/bin"))
        self._programs = Path(os.environ.get("JOSH_TEST_POSTGRES_BIN", programs))
        parent = IN_MEMORY if has_room_in_memory() else "/tmp"
        self.folder = Path(tempfile.mkdtemp(prefix="josh-pg-", dir=parent))
        self.sockets, self._data = self.folder / "sockets", self.folder / "data"
        # It refuses to be root.
        self._user = {"user": "nobody", "group": "nogroup"} if os.geteuid() == 0 else {}
        self._server = self._bouncer = None
        # TLS needs TCP. Only then does it listen on a port, of the loopback address.
        self._with_tls, self.port = with_tls, _free_port() if with_tls else PORT

    def __enter__(self):
        self.sockets.mkdir()
        for folder in (self.folder, self.sockets):
            folder.chmod(0o777)
        # A locale that does not sort by bytes, as on most servers.
        options = ["--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en"]
        initdb = [self._programs / "initdb", "--no-sync", "-U", "postgres", *options, self._data]
        subprocess.run(initdb, check=True, capture_output=True, cwd="/", **self._user)
        rules = "local all postgres trust\nlocal all all scram-sha-256\n"
        rules += "hostssl all all 127.0.0.1/32 scram-sha-256\n"
        for name in ("server", "stranger") if self._with_tls else ():
            self._make_certificate(name)
        (self._data / "pg_hba.conf").write_text(rules)
        self.start()
        self.sql(f"CREATE ROLE josh LOGIN PASSWORD '{PASSWORD}'")
        return self

    def __exit__(self, *_):
        if self._bouncer:
            self._bouncer.kill()
            self._bouncer.wait()
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        settings = ["--listen_addresses=", "--fsync=off", "--timezone=Asia/Tokyo"]
        if self._with_tls:
            settings += ["--listen_addresses=127.0.0.1", f"--port={self.port}", "--ssl=on"]
            settings += [f"--ssl_cert_file={self.folder}/server.crt"]
            settings += [f"--ssl_key_file={self.folder}/server.key"]
        self._server = self._spawn(
            self._programs / "postgres", "-D", self._data, "-k", self.sockets, *settings
        )
        wait_for(lambda: self._answers(self.port), every=0.05)

    def stop(self):
        if self._server.poll() is None:
            self._server.send_signal(signal.SIGINT)  # its fast shutdown
        self._server.wait()

    def become_standby(self):
        self.stop()
        (self._data / "standby.signal").touch()
        self.start()

    def signal_all(self, number):
        """Each of its processes leads a group of its own."""
        self._server.send_signal(number)
        children = Path(f"/proc/{self._server.pid}/task/{self._server.pid}/children")
        for pid in map(int, children.read_text().split()):
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def start_bouncer(self):
        (self.folder / "users").write_text(f'"josh" "{PASSWORD}"\n')
        (self.folder / "bouncer.ini").write_text(
            f"[databases]\n* = host={self.sockets} port={PORT}\n"
            f"[pgbouncer]\nunix_socket_dir = {self.sockets}\nlisten_port = {BOUNCERS_PORT}\n"
            f"pool_mode = transaction\ndefault_pool_size = 3\nserver_login_retry = 1\n"
            f"auth_type = scram-sha-256\nauth_file = {self.folder}/users\n"
        )
        self._bouncer = self._spawn(need_program("pgbouncer"), self.folder / "bouncer.ini")
        wait_for((self.sockets / f".s.PGSQL.{BOUNCERS_PORT}").exists, every=0.05)

    def new_database(self, options="OWNER josh"):
        name = f"test_{uuid.uuid4().hex[:12]}"
        self.sql(f"CREATE DATABASE {name} {options} STRATEGY FILE_COPY")
        return name

    def url(self, database, sockets=None, port=PORT):
        return (
            f"postgresql://josh:{PASSWORD}@/{database}?host={sockets or self.sockets}&port={port}"
        )

    def sql(self, query, values=(), database="postgres"):
        with self._connect(self.port, database) as connection:
            given = {str(number): value for number, value in enumerate(values, 1)}
            if _is_clock_fake:
                connection.execute(f"SET test.now = '{clock.now()}'")
            cursor = connection.execute(_with_named_marks(query), given)
            return cursor.fetchall() if cursor.description else []

    def _connect(self, port, database="postgres"):
        return psycopg.connect(
            host=str(self.sockets),
            port=port,
            user="postgres",
            dbname=database,
            autocommit=True,
            row_factory=dict_row,
            cursor_factory=psycopg.ClientCursor,
        )

    def _answers(self, port):
        with suppress(psycopg.OperationalError), self._connect(port):
            return True
        return False

    def _make_certificate(self, name):
        command = [need_program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
        command += ["-subj", "/CN=127.0.0.1", "-keyout", f"{name}.key", "-out", f"{name}.crt"]
        subprocess.run(command, check=True, capture_output=True, cwd=self.folder, **self._user)

    def _spawn(self, *command):
        with open(self.folder / "log", "a") as log:
            # It must not outlive a test run that is killed. The change of user comes first.
            command = ["setpriv", "--pdeathsig=QUIT", *command]
            return subprocess.Popen(command, stdout=log, stderr=log, cwd="/", **self._user)


def _with_named_marks(sql):
    """Spell `?` and `?1` as psycopg's cursors do."""
    numbers = count(1)
    return postgres.PLACEHOLDER.sub(
        lambda m: f"%({m[1] or next(numbers)})s", sql.replace("%", "%%")
    )


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


_is_clock_fake = False
_SECONDS_NOW = """coalesce(nullif(current_setting('test.now', true), '')::float,
                           date_part('epoch', clock_timestamp()))"""


def follow_fake_clock(patches):
    """Have the database's clock be the test's, in each schema that is made from now on."""
    migrate, send = postgres.PostgresConnection.migrate, postgres.PostgresConnection._send

    def migrate_with_fake_clock(sql):
        with sql.transaction():
            migrate(sql)
            sql.write(
                "CREATE OR REPLACE FUNCTION julianday() RETURNS float LANGUAGE sql "
                f"AS $$ SELECT {_SECONDS_NOW} / 86400 + 2440587.5 $$"
            )

    def send_at_fake_time(sql, queries):
        if queries[-1].sql == "ROLLBACK":
            return send(sql, queries)
        return send(sql, [Query(f"SET test.now = '{database_time()}'"), *queries])

    patches.setattr(postgres.PostgresConnection, "migrate", migrate_with_fake_clock)
    patches.setattr(postgres.PostgresConnection, "_send", send_at_fake_time)
    patches.setitem(globals(), "_is_clock_fake", True)


def database_time():
    """That of the fake clock, whatever the clock of the host that asks is off by."""
    return clock.monotonic()


def back_to_schema_3(site):
    """Take from a cluster's database what schema 4 has added, and leave a view to be replaced."""
    added = Path(MIGRATIONS, "both-4.sql").read_text()
    site.sql("DROP FUNCTION ingestion_in_utc CASCADE")
    site.sql("DROP VIEW ingestion_health")
    for table in re.findall(r"CREATE TABLE (\w+)", added):
        site.sql(f"DROP TABLE {table}")
    for table, column in re.findall(r"ALTER TABLE (\w+) ADD COLUMN (\w+)", added):
        site.sql(f"ALTER TABLE {table} DROP COLUMN {column}")
    site.sql("CREATE VIEW ingestion_health AS SELECT name AS source FROM ingestion_sources")
    site.sql("ALTER VIEW ingestion_health OWNER TO josh")
    site.sql("UPDATE ingestion_schema SET version = 3")
