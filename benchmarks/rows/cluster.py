"""Debian's PostgreSQL on this host, reached as a distant one is: with TLS and a password."""

from pathlib import Path

import tomlkit
from rows import fire
from rows import measure as m

from josh_units.text.times import to_utc_text

PORT = 5432
CONNECTIONS = 250  # the one setting that is not Debian's, whose 100 are too few for 200 hosts
CGROUP = fire.CGROUP / "system.slice/system-postgresql.slice"
# One tick must last for a whole row, however late its fires come.
KEYS = 'command = ["/usr/bin/true"]\ngrace = "1h"\nstartup_delay = "0s"'


def start_server():
    """Start an empty one."""
    (version,) = (folder.name for folder in Path("/usr/lib/postgresql").iterdir())
    m.sh(f"""set -e
        pg_dropcluster --stop {version} main
        pg_createcluster --locale C.UTF-8 -o max_connections={CONNECTIONS} {version} main
        systemctl start postgresql@{version}-main""")
    as_superuser("CREATE ROLE josh LOGIN PASSWORD 'bench'")


def server_cpu():
    return fire.cpu_of(CGROUP)


def new_cluster(name):
    """Make a database, and give the `[cluster]` table of its first host."""
    as_superuser(f"CREATE DATABASE {name} OWNER josh")
    file = Path(f"/etc/josh-units/{name}.url")
    file.write_text(f"postgresql://josh:bench@127.0.0.1/{name}?sslmode=require")
    return tomlkit.dumps({"cluster": {"database_url_file": str(file), "host_name": "h0"}})


def install_under(root, text):
    Path(f"{root}.toml").write_text(text)
    m.sh(f"josh-units install --root {root} --config {root}.toml")


def shared_sources(count, tick):
    return m.configuration([fire.schedule_of(tick)] * count, f"{KEYS}\nshared = true")


def reopen(db, tick):
    """Make the tick due for every source, as if they had all been installed just before it."""
    query = "UPDATE ingestion_sources SET last_tick_at = ?1, mode_changed_at = ?1, busy_until = ?1"
    db.sql.query(query, [to_utc_text(tick - 1)])


def good_runs(db):
    return db.sql.value("SELECT count(*) FROM ingestion_runs WHERE status = 'success'")


def checkpoint():
    """Or the writing of what a row has prepared would fall within its measurement."""
    as_superuser("CHECKPOINT")


def as_superuser(statement, database="postgres"):
    m.call(["psql", "--command", statement, database], user="postgres", cwd="/")
