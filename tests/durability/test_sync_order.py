"""What must outlive a power cut is on the disk before anything depends on it.

A killed container keeps its page cache, so only the order of the system calls can show this.
"""

import re
import sqlite3
import sys
import time
from contextlib import closing

import pytest

from josh_units.host.programs import runner_command
from josh_units.model import paths
from josh_units.model.paths import DATABASE, OUTBOX_FILE
from josh_units.store.session import open_session
from josh_units.text.times import DAY
from tests.durability.trace import first, is_synced, positions, sync_of, trace, write_to
from tests.runner.test_ticks import DAILY, backdate

pytestmark = pytest.mark.slow

WAL = r"state\.db-wal"
DRAFT = r"\.outbox\.json\.[^/>]*"
RENAME = r'rename.*"outbox\.json"(, 0)?\) += 0'

# The second checkpoint follows the first at once, so the runner puts it off. The class then says
# nothing more until that one can be read.
APPLICATION = """
import os, sqlite3, time

class Feed:
    def discover(self, context):
        for mark in ("first-mark", "second-mark"):
            yield mark
            context.state["mark"] = mark
            context.checkpoint()
            self.wait_until_stored(mark)
        os.write(1, b"going on\\n")

    def wait_until_stored(self, mark):
        db = sqlite3.connect(os.environ["DATABASE"], timeout=60)
        for _ in range(3000):
            if mark in str(db.execute("SELECT state FROM ingestion_state").fetchall()):
                return
            time.sleep(0.01)
        raise TimeoutError(mark)

    fetch = parse = load = staticmethod(lambda _: [])
"""


def test_a_claimed_tick_is_synced_before_its_job_is_executed(site):
    site.install(f'[source.a]\ncommand = ["/bin/true", "the-job"]\n{DAILY}')
    backdate(site, "a", time.time() - 2 * DAY)
    runner = runner_command("a", site.scope.at(paths.lock_file(paths.LOCK_DIR, "a")))
    # With another connection open, no close of the runner's can sync the file by the way.
    with closing(sqlite3.connect(site.database)) as other:
        other.execute("SELECT * FROM ingestion_runs").fetchall()
        calls = trace(site, runner, JOSH_UNITS_ROOT=str(site.root))
    [run] = site.runs("a")
    before_job = calls[: first(calls, r'execve\("/bin/true", .*the-job')]
    assert positions(before_job, write_to(WAL, f"{run['scheduled_for']}.*running"))
    assert is_synced(before_job, WAL)


def test_a_checkpoint_is_synced_within_a_second_while_the_run_goes_on(site):
    site.write("app.py", APPLICATION)
    site.install(
        f'[source.a]\nclass = "app:Feed"\npython = "{sys.executable}"\nworking_directory = "."\n'
        f'environment.DATABASE = "{site.database}"'
    )
    calls = trace(site, site.argv("run", "a"))
    in_mid_run = calls[: first(calls, r'write\(1<pipe.*"going on')]
    for mark in ("first-mark", "second-mark"):
        sent = first(in_mid_run, rf'write\(.*"state .*{mark}')
        written = first(in_mid_run, write_to(WAL, mark))
        synced = first(in_mid_run, sync_of(WAL), after=written)
        assert is_synced(calls[sent : synced + 1], WAL)
        assert seconds_slept(calls[sent:synced]) < 1


def seconds_slept(calls):
    """How long the runner chose to wait. Unlike the time that passed, no load can lengthen it."""
    timeouts = (re.search(r"select.*?tv_sec=(\d+), tv_nsec=(\d+).*Timeout", call) for call in calls)
    return sum(int(found[1]) + int(found[2]) / 1e9 for found in timeouts if found)


def test_an_alert_is_synced_before_it_is_sent_and_in_one_file_with_having_been_told(site):
    site.install('[source.a]\ncommand = "false"\n[alerts]\ncommand = ["/bin/true", "the-channel"]')
    site.cli("run", "a", code=1)
    calls = trace(site, site.argv("health-pass"))
    before_sending = calls[: first(calls, r'execve\("/bin/true", .*the-channel')]

    told = first(before_sending, write_to(DRAFT, r'states\\": {\\"a\\": \\"failed'))
    assert re.search(r'pending\\": \[\[\\"command\\", {\\"source\\": \\"a', calls[told])
    renamed = first(before_sending, RENAME, after=told)
    assert is_synced(calls[told:renamed], DRAFT)
    folder = re.escape(str(site.path(OUTBOX_FILE).parent))
    assert positions(before_sending[renamed:], sync_of(folder))


def test_commits_are_synced_whatever_default_sqlite_was_built_with(site, monkeypatch):
    site.install('[source.a]\ncommand = "true"')
    connect = sqlite3.connect

    def connect_as_a_laxer_build_does(*arguments, **options):
        db = connect(*arguments, **options)
        db.execute("PRAGMA synchronous = NORMAL")
        return db

    monkeypatch.setattr(sqlite3, "connect", connect_as_a_laxer_build_does)
    with open_session(site.scope, DATABASE) as db:
        assert db.sql.value("PRAGMA synchronous") == 2  # FULL
