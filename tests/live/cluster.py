"""Real hosts on one real PostgreSQL, which they reach through a folder that they share."""

from contextlib import ExitStack, contextmanager

from tests.live.host import Host
from tests.live.images import SUITES
from tests.postgres import PORT, Server

URL_FILE = "/etc/josh-units/cluster.url"


class Cluster:
    def __init__(self, server, hosts, port):
        self.server, self.hosts, self.port = server, hosts, port
        self._database = server.new_database()

    def configure(self, name, text):
        host = self.hosts[name]
        host.write(URL_FILE, self.server.url(self._database, "/run/postgresql", self.port))
        table = f'[cluster]\ndatabase_url_file = "{URL_FILE}"\nhost_name = "{name}"\n'
        return host.configure(f"{text}\n{table}")

    def sql(self, query, *values):
        return self.server.sql(query, values, self._database)

    def runs(self, source, where="TRUE"):
        return self.sql(
            f"SELECT * FROM ingestion_runs WHERE source = ? AND {where} ORDER BY id", source
        )


@contextmanager
def booted(names, port=PORT, shared_folders=None, deb=None, *, syncs_disk=False):
    """The hosts take turns at the Debians, so that both versions of psycopg meet."""
    with Server() as server, ExitStack() as up:
        if port != PORT:
            server.start_bouncer()
        hosts, folders = {}, {"/run/postgresql": server.sockets} | (shared_folders or {})
        for index, name in enumerate(names):
            suite = SUITES[index % len(SUITES)]
            host = Host(suite, folders, has_package=not deb, syncs_disk=syncs_disk)
            hosts[name] = up.enter_context(host)
            if deb:
                host.dpkg("--install", deb)
        yield Cluster(server, hosts, port)
