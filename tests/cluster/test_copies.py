"""Every copy of the records keeps every table: backup and restore, move, join, leave, recovery."""

import random

import pytest

from josh_units.commands import backup
from josh_units.text.times import DAY, to_utc_text
from tests.fakes import NOON, with_commands
from tests.needs import repeat
from tests.site import Site

pytestmark = pytest.mark.slow

NAMES = ["first", "second"]
CONFIG = with_commands('[source.first]\n[source.second]\nafter = ["first"]\n')

# Any other table must have rows here, and keep them. So a new one fails until it is in `fill`.
NOT_RECORDS = {
    "ingestion_schema": "each database has its own version",
    "ingestion_revision": "says which installed settings this very file has seen",
    "ingestion_last_pass": "only proves that the database can be written",
    "ingestion_refusals": "a message for a `run` that is waiting at this moment",
}
ONLY_IN_A_CLUSTER = {
    f"ingestion_{name}" for name in ("cluster", "hosts", "settings", "members", "told")
}
RUN_IDS = ("run_id", "retry_of", "last_run_id", "last_outcome_run_id")
# What a copy is meant to change: it numbers rows anew, marks them with a host, and claims ticks.
CHANGED = {"id", "rowid", "host", "last_host", "last_tick_at", "timer_changed_at"}


def insert(site, table, **row):
    marks = ", ".join("?" * len(row))
    query = f"INSERT INTO ingestion_{table} ({', '.join(row)}) VALUES ({marks})"
    site.sql(query, *row.values())


def fill(site, rng):
    """Give every table rows, of sources that are installed and of one that was removed."""

    def word():
        return "".join(rng.choices("abc '\"\\%?\té✓", k=rng.randint(1, 12)))

    times = map(to_utc_text, sorted(rng.sample(range(NOON - 9 * DAY, NOON - DAY), 99)))
    later = to_utc_text(NOON + rng.randint(DAY, 2 * DAY))
    for name in [*NAMES, "removed", *rng.choices(NAMES, k=rng.randint(0, 6))]:
        at, status = next(times), rng.choice(["success", "failed", "timeout"])
        run = {"source": name, "started_at": at, "status": status}
        insert(site, "runs", **run, finished_at=at, output=word(), cpu_seconds=rng.random())
        run_id = site.sql("SELECT max(id) AS id FROM ingestion_runs")[0]["id"]
        insert(site, "notices", **run, run_id=run_id, kind="end", written_at=at, size=0)
        item = {"reference": at, "error": word(), "first_failed_at": at, "last_failed_at": at}
        insert(site, "failed_items", source=name, run_id=run_id, **item)
        insert(site, "skips", source=name, scheduled_for=at, reason="missed", detail=word())
    for name in NAMES:
        insert(site, "state", source=name, state=f'{{"page": {rng.randint(0, 10**12)}}}')
        insert(site, "planned", source=name, run_at=later, actor=word())
        file = {"path": word(), "version": "1 2 3", "folder_inode": "2", "changed_at": at}
        insert(site, "files", source=name, state="done", run_id=run_id, **file)
        insert(site, "deadlines", source=name, due_at=at, at_fault=rng.choice(NAMES))
    progress = {"total": 5, "planned": 5, "succeeded": 2, "position": 5, "failures_in_a_row": 1}
    insert(site, "ranges", source="first", asked_at=at, ended_at=at, run_id=run_id, **progress)
    insert(site, "kept_pauses", name="removed", declared_mode="manual", pause_reason=word())
    query = """UPDATE ingestion_sources SET schedule_mode = 'paused', mode_changed_at = ?,
               pause_reason = ? WHERE name = ?"""
    site.sql(query, at, word(), rng.choice(NAMES))
    query = "UPDATE ingestion_sources SET muted_until = ?, muted_by = ? WHERE name = ?"
    site.sql(query, later, word(), rng.choice(NAMES))
    queue_a_start(site)


def queue_a_start(site):
    insert(site, "queue", source="first", cause="trigger", queued_at=to_utc_text(NOON - 60))


def tables(site):
    if site.is_in_cluster:
        query = "SELECT tablename AS name FROM pg_tables WHERE schemaname = 'public'"
    else:
        query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
    return {row["name"] for row in site.sql(query)} - NOT_RECORDS.keys()


def records(site, columns):
    """Read this host's rows of every table, with each run's start in place of its id."""
    starts = {run["id"]: run["started_at"] for run in site.sql("SELECT * FROM ingestion_runs")}

    def comparable(table, row):
        row |= {column: starts[row[column]] for column in RUN_IDS if row.get(column)}
        kept = {column for column in row if (table, column) in columns} - CHANGED
        return sorted((column, row[column]) for column in kept if row[column] is not None)

    found = {}
    for table in tables(site) - ONLY_IN_A_CLUSTER:
        rows = site.sql(f"SELECT * FROM {table}")
        own = (row for row in rows if "of-other" not in row.values())
        found[table] = sorted((comparable(table, row) for row in own), key=repr)
    # A verdict follows from the rest, and every install stores it anew.
    found["ingestion_verdicts"] = [dict(row)["source"] for row in found["ingestion_verdicts"]]
    found["ingestion_verdicts"].sort()
    return found


class Host:
    """A host whose records go through one copy after another."""

    def __init__(self, folder, server, database):
        self.site, self._cluster = Site(folder / "host"), (server, database)
        self._folder, self._paths = folder, ""
        self.site.install(CONFIG)

    def restore(self):
        backup.back_up(self.site.scope, file := self._folder / "backup")
        self._restore(file)

    def move(self):
        """Go back and forth, so that a file is first created and then replaced."""
        self._paths = "" if self._paths else '[paths]\ndatabase = "/srv/db/moved.db"\n'
        self.site.install(CONFIG + self._paths)
        usual = Site(self.site.folder).database
        self.site.database = self.site.path("/srv/db/moved.db") if self._paths else usual

    def join(self):
        self.site.join(*self._cluster, "host")
        self.site.install()

    def leave(self):
        self.site.leave()
        self.site.install()

    def lose_the_clusters_database(self):
        self.site.sql("INSERT INTO ingestion_told VALUES ('x', '', NULL, 'host', NULL)")
        backup.back_up(self.site.scope, file := self._folder / "backup")
        counts = self._count_cluster_rows()
        self.site.sql("DROP SCHEMA public CASCADE")
        self.site.sql("CREATE SCHEMA public AUTHORIZATION josh")
        self._restore(file)
        assert self._count_cluster_rows() == counts
        self.site.sql("DELETE FROM ingestion_told")

    def _restore(self, file):
        assert backup.restore(self.site.scope, file, None).dropped == [("first", "trigger")]
        queue_a_start(self.site)

    def _count_cluster_rows(self):
        return {table: len(self.site.sql(f"TABLE {table}")) for table in ONLY_IN_A_CLUSTER}


@pytest.mark.parametrize("seed", [0, repeat(1), repeat(2)])
def test_every_copy_keeps_every_table(tmp_path, server, database, hosts, seed):
    [other] = hosts(["other"], "[source.of-other]")
    other.fire("of-other", "manual")  # so that the runs which join get other ids
    other.end("of-other")
    # SQLite has further columns, which nothing reads any more.
    query = """SELECT table_name, column_name FROM information_schema.columns
               WHERE table_schema = 'public'"""
    columns = {tuple(row.values()) for row in other.site.sql(query)}
    rng, host = random.Random(seed), Host(tmp_path, server, database)
    fill(host.site, rng)
    assert [table for table, rows in records(host.site, columns).items() if not rows] == []
    alone, in_cluster = [host.restore, host.move], [host.restore, host.lose_the_clusters_database]
    for _ in range(2):
        for copy in (*rng.sample(alone, 2), host.join, *rng.sample(in_cluster, 2), host.leave):
            # Or a move or a leave could pass by what an earlier one has left in the file.
            host.site.sql("UPDATE ingestion_runs SET exit_code = ?", rng.randint(0, 255))
            expected = records(host.site, columns)
            copy()
            assert records(host.site, columns) == expected, copy.__name__
