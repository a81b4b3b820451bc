"""Operators can write the database and its folder. Root acts only on what root wrote."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from josh_units.errors import DatabaseUnusable
from josh_units.host import manager
from josh_units.host.settings import Range, range_to_json
from josh_units.model.paths import RANGES_DIR, SOURCES_DIR
from josh_units.services.health_pass import HealthPass
from josh_units.store.session import open_session
from josh_units.text.times import YEAR
from tests.alerts.helpers import install, source
from tests.health.helpers import add_run, ago

PLANTED = "../../db/marker"


def unchecked(site, *statements):
    with closing(sqlite3.connect(site.database, isolation_level=None)) as db:
        db.execute("PRAGMA ignore_check_constraints = ON")
        for statement in statements:
            db.execute(statement)


def plant_settings(site, **keys):
    values = json.loads(site.path(f"{SOURCES_DIR}/a.json").read_text()) | keys
    site.database.with_name("marker.json").write_text(json.dumps(values | {"name": PLANTED}))


def test_a_notice_cannot_name_settings_of_its_own(site, web, mailer, one_pass):
    install(site, mailer.program, source("a", 'mail_output = true\nmail_to = "own"'))
    url = site.write("secret", f"http://{web.address}/planted")
    plant_settings(site, mail_to=["planted"], ping_url_file=str(url))
    columns = "run_id, kind, source, started_at, written_at, status, size, output"
    for row in [(1, "end", PLANTED), (1, "output", PLANTED), (2, "output", "a")]:
        query = (
            f"INSERT INTO ingestion_notices ({columns}) VALUES (?, ?, ?, ?, ?, 'success', 1, 'x')"
        )
        site.sql(query, *row, ago(1), ago(1))
    one_pass()
    assert (web.accepted, [mail["To"] for mail in mailer.mails()]) == ([], ["own"])


@pytest.mark.parametrize(("name", "cause"), [(PLANTED, "trigger"), ("a", "only-if")])
def test_the_queue_starts_only_the_units_of_installed_sources(site, systemd, name, cause):
    install(site, "")
    plant_settings(site)
    add = "INSERT INTO ingestion_queue (source, cause, queued_at) VALUES ('{}', '{}', '2020-01-01')"
    unchecked(site, add.format(name, cause), add.format("b", "trigger"))
    systemd.dispatch()
    assert [unit for _, unit in systemd.started] == ["b@trigger"]


@pytest.mark.parametrize(
    "change",
    [
        "runs SET started_at = x'ff'",
        "runs SET finished_at = x'ff'",
        "runs SET attempt = 'many'",
        "runs SET status = 'odd', mode = 'odd'",
        "queue SET attempt = 'many'",
        "queue SET queued_at = '9999-12-31T23:59:59.999Z'",
    ],
)
def test_a_spoiled_row_keeps_no_other_source_from_its_alert(site, web, systemd, change):
    install(site, web.hook, '[source.a]\ncommand = "true"\nretry = ["1h"]\n', source("b"))
    for name in "aab":
        add_run(site, name, "failed")
    add_run(site, "a", "running", process="99999999:1", cause="tick")
    site.sql("""INSERT INTO ingestion_queue (source, cause, queued_at, attempt, retry_of)
                VALUES ('a', 'retry', '2020-01-01', 2, 2)""")
    unchecked(site, f"UPDATE ingestion_{change} WHERE source = 'a'")
    (health_pass := HealthPass(site.scope, print)).run()
    assert (health_pass.failures, ("b", "failed") in web.states()) == ([], True)


def test_a_row_cannot_bring_a_range_of_its_own_through_a_backup(site):
    install(site, "")
    site.path(RANGES_DIR).mkdir(exist_ok=True)
    planted = Range("a", "2020-01-01", "2020-01-02", "1d", args=("--planted",))
    site.database.with_name("a.json").write_text(range_to_json(planted))
    site.sql("""INSERT INTO ingestion_ranges
                (source, asked_at, total, planned, succeeded, position, failures_in_a_row)
                VALUES ('../../db/a', '', 1, 1, 0, 0, 0)""")
    site.cli("backup", site.folder / "backup")
    site.cli("restore", site.folder / "backup")
    assert list(site.path(RANGES_DIR).iterdir()) == []


def test_a_job_gets_a_time_as_its_last_success(site):
    site.install("[source.a]\ncommand = 'echo $JOSH_LAST_SUCCESS_AT'")
    add_run(site, "a", started_at="'; DROP TABLE bills; --")
    assert site.cli("run", "a").stdout == "1970-01-01T00:00:00.000Z\n"


def test_the_dispatchers_alarm_is_one_that_systemd_takes(clock, monkeypatch):
    systemd, armed = manager.Systemd(), []
    monkeypatch.setattr(systemd.systemctl, "attempt", lambda *_: None)
    monkeypatch.setattr(systemd.systemctl, "arm_timer", lambda *given: armed.append(given[1:]))
    systemd.set_alarm(clock.now + 7000 * YEAR, "a\0\nExecStart=")
    assert armed == [(clock.now + 100 * YEAR, "The end of a wait of josh-units")]


@pytest.mark.parametrize("ending", ["", "-wal", "-shm", "-journal"])
def test_no_verb_writes_through_a_link_in_the_databases_folder(site, ending):
    install(site, "")
    site.cli("backup", backup := site.folder / "backup")
    (elsewhere := site.folder / "elsewhere").mkdir()
    shutil.copy(site.database, target := elsewhere / "other.db")
    before, link = target.read_bytes(), site.database.with_name(f"state.db{ending}")
    link.unlink(missing_ok=True)
    link.symlink_to(target)
    verbs = [["pause", "a"], ["health-pass"], ["install", "--refresh"], ["restore", backup]]
    for verb in [*verbs, ["backup", site.folder / "next"], ["history"], ["run", "a"]]:
        done = site.cli(*verb, code=1)
        assert f"{link} is a link" in done.stdout + done.stderr
    assert (list(elsewhere.iterdir()), target.read_bytes() == before) == ([target], True)


def test_a_link_that_is_there_only_as_the_file_is_opened_is_caught(site, monkeypatch):
    def connect_through_a_link(*arguments, **options):
        site.database.rename(kept := site.folder / "kept.db")
        site.database.symlink_to(shutil.copy(kept, site.folder / "other.db"))
        try:
            return connect(*arguments, **options)
        finally:
            os.replace(kept, site.database)

    install(site, "")
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", connect_through_a_link)
    with pytest.raises(DatabaseUnusable, match="is a link"), open_session(site.scope):
        pass


def test_the_databases_folder_may_be_roots_link_and_have_any_name(site):
    (disk := site.path("/disk?mode=ro#%41 é")).mkdir(parents=True)
    install(site, "")
    site.database.parent.rename(disk / "db")
    site.database.parent.symlink_to(disk / "db")
    site.cli("pause", "a")
    site.install(f'{source("a")}[paths]\ndatabase = "/{disk.name}/new/state.db"')
    assert site.states() == {"a": "paused"}
