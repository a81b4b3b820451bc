"""`backup` and `restore`, from either engine to a new host."""

import gzip
import json
import multiprocessing
import os
import signal
import sqlite3
import stat
from contextlib import closing

import pytest

from josh_units.cli.backup import restore
from josh_units.commands import backup, requests
from josh_units.host.scope import SYSTEM
from josh_units.model.paths import OUTBOX_FILE, TOKENS_FILE
from josh_units.model.start import Planned
from josh_units.services.boot_pass import boot_pass
from josh_units.store import backups, databases, transfer
from josh_units.text.times import DAY, HOUR
from tests.fakes import NOON, FakeSystemd, with_commands
from tests.site import Site
from tests.steps import plan_run
from tests.store import keep_release

pytestmark = [pytest.mark.both_engines, pytest.mark.slow]

CONFIG = """
    [alerts]
    command = "false"
    [source.good]
    command = "echo fetched"
    [source.bad]
    command = 'echo "$@"; exit 3'
    [source.slow]
    command = "until [ -e go ]; do sleep .1; done"
"""
DATES = ("--from", "2020-01-01", "--to", "2020-01-05")


@pytest.fixture
def new(tmp_path):
    return Site(tmp_path / "new")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "josh-units.backup"


@pytest.mark.parametrize("is_installed_first", [True, False])
def test_all_that_is_kept_comes_back_on_a_new_host(site, new, file, is_installed_first):
    site.install(CONFIG)
    site.cli("run", "good")
    site.cli("backfill", "bad", *DATES, "--", "--all", code=1)
    site.cli("run", "bad", code=1)
    site.cli("pause", "good", "--reason", "moving")
    site.sql("INSERT INTO ingestion_state VALUES ('good', ?)", '{"page": 7}')
    site.cli("health-pass", code=None)
    site.cli("token", "create", "hook")
    assert site.json("backup", file)["runs"] == 5
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    if is_installed_first:
        new.install(CONFIG)
    new.cli("restore", file)
    new.install(CONFIG)
    assert new.json("history") == site.json("history")
    assert new.states() == {"good": "paused", "bad": "failed", "slow": "new"}
    assert new.sql("SELECT state FROM ingestion_state") == [{"state": '{"page": 7}'}]
    assert new.json("token", "list") == site.json("token", "list") != []
    assert "--to 2020-01-05 --step 1d -- --all" in new.cli("why", "bad").stdout
    pending = [json.loads(one.path(OUTBOX_FILE).read_text())["pending"] for one in (site, new)]
    assert pending[0] == pending[1] != []


def test_it_is_made_while_a_job_runs_and_not_restored_over_one(site, new, file):
    site.install(CONFIG)
    running = site.start("run", "slow")
    site.cli("backup", file)
    assert "while slow is running" in site.cli("restore", file, code=1).stderr
    (site.work("slow") / "go").touch()
    running.communicate()
    new.cli("restore", file)
    assert [(run["status"], run["error"]) for run in new.runs("slow")] == [
        ("interrupted", "it was running when the backup was made")
    ]


def test_a_source_that_makes_the_backup_is_no_failure_in_it(site, new, file):
    text = f"[source.backup]\ncommand = {site.argv('backup', file)}"
    site.install(text)
    site.cli("run", "backup")
    new.install(text)
    new.cli("restore", file)
    assert new.states() == {"backup": "ok"}


def test_what_it_replaces_is_set_aside_and_can_be_restored_in_turn(site, file):
    site.install(CONFIG)
    site.cli("backup", file)
    site.cli("run", "good")
    aside = site.json("restore", file)["set_aside"]
    assert site.runs("good") == []
    site.cli("restore", aside)
    site.cli("run", "good")
    assert [run["id"] for run in site.runs("good")] == [1, 2]


@pytest.mark.parametrize("is_installed_first", [True, False])
def test_nothing_that_the_old_host_may_have_done_since_is_started(
    site, systemd, clock, new, file, is_installed_first
):
    text = """
        [source.hourly]
        every = "1h"
        retry = ["5m"]
        [source.asked]
        [source.at-boot]
        schedule = "@reboot"
    """
    site.install(text := with_commands(text))
    clock.now = NOON
    systemd.fire("hourly")
    systemd.end("hourly", "failed")
    requests.request_run(systemd.scope, "asked", "ann")
    for at in (NOON + HOUR, NOON + DAY):
        plan_run(systemd.scope, Planned(at, "asked", "ann"))
    backup.back_up(systemd.scope, file)
    clock.now += 3 * HOUR + 10
    if is_installed_first:
        new.install(text)
    done = backup.restore(new.scope, file, new.write("config.toml", text))
    new.install(text)
    other = FakeSystemd(new, clock)
    assert done.dropped == [("asked", "planned"), ("asked", "trigger"), ("hourly", "retry")]
    boot_pass(other.scope)
    other.dispatch()
    assert (other.fire("hourly"), other.started, other.wake_at) == (None, [], NOON + DAY)
    [skip] = new.sql("SELECT count, reason, detail FROM ingestion_skips")
    assert (skip["count"], skip["reason"], "restored" in skip["detail"]) == (3, "missed", True)
    clock.now = NOON + 4 * HOUR
    assert other.fire("hourly").id == 2


def _with(statement):
    def change(file):
        with closing(sqlite3.connect(file, isolation_level=None)) as db:
            db.execute(statement)

    return change


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda file: file.write_bytes(file.read_bytes()[:-5000]), "is damaged"),
        (lambda file: file.write_bytes(gzip.compress(file.read_bytes())), "is no backup"),
        (lambda file: file.write_bytes(b""), "is no backup"),
        (lambda file: file.unlink(), "there is no file"),
        (_with("UPDATE backup_manifest SET format = 3"), "from a newer josh-units"),
        (_with("UPDATE backup_manifest SET format = 1"), "is damaged"),
        (lambda file: file.write_bytes(file.read_bytes().replace(b"slow", b"slaw")), "is damaged"),
        (lambda file: file.write_bytes(file.read_bytes().replace(b"\n  ", b"\n\t ")), "is damaged"),
        (lambda file: file.write_bytes(file.read_bytes()[:-32]), "is damaged"),
        (_with("UPDATE backup_files SET content = '['"), "is damaged"),
    ],
)
def test_a_file_that_is_not_sound_changes_nothing(site, file, damage, words):
    site.install(CONFIG)
    site.cli("backup", file)
    site.cli("run", "good")
    damage(file)
    assert words in site.cli("restore", file, code=2).stderr
    assert len(site.runs("good")) == 1


@pytest.mark.sqlite
def test_it_replaces_an_old_backup_and_no_other_file(site, file):
    site.install(CONFIG)
    site.cli("backup", file)
    site.cli("backup", file)
    for other in (site.config, site.database, site.folder):
        assert "is no backup" in site.cli("backup", other, code=2).stderr
    assert "there is no folder" in site.cli("backup", site.folder / "no/such", code=2).stderr


@pytest.mark.sqlite
@pytest.mark.parametrize("content", [b"", b"rubbish" * 999])
def test_it_mends_a_database_that_is_lost_or_damaged(site, file, content):
    site.install(CONFIG)
    site.cli("run", "good")
    site.cli("backup", file)
    site.database.write_bytes(content)
    aside = site.json("restore", file)["set_aside"]
    assert (site.states()["good"], bool(aside)) == ("ok", bool(content))


@pytest.mark.parametrize(("damaged", "code"), [(TOKENS_FILE, 1), (OUTBOX_FILE, 0)])
def test_it_mends_damaged_tokens_and_a_damaged_outbox(site, file, damaged, code):
    site.install(CONFIG)
    site.cli("token", "create", "deploy")
    site.cli("backup", file)
    site.path(damaged).write_text("")
    site.cli("backup", site.folder / "another", code=code)
    site.cli("restore", file)
    assert "deploy" in site.cli("token", "list").stdout
    assert site.path(damaged).read_text()


@pytest.mark.parametrize(
    "kept", sorted(keep_release.RELEASES.glob("*/backup.gz")), ids=lambda f: f.parent.name
)
def test_the_backup_of_each_release_is_restored(site, file, kept):
    file.write_bytes(gzip.decompress(kept.read_bytes()))
    site.install(keep_release.AGELESS_CONFIG)
    site.cli("restore", file)
    assert (site.states()["resting"], site.runs("nightly")[0]["output"]) == ("paused", "fetched\n")


def test_the_ticks_of_a_source_that_is_newer_than_the_backup_are_missed(site, clock, file):
    site.install(CONFIG)
    backup.back_up(site.scope, file)
    site.install(f'{CONFIG}\n[source.new]\ncommand = "true"\nschedule = "* * * * *"')
    clock.sleep(180)
    backup.restore(site.scope, file, None)
    query = "SELECT reason, count FROM ingestion_skips WHERE source = 'new'"
    assert site.sql(query) == [{"reason": "missed", "count": 3}]


@pytest.mark.parametrize("others", [[], ["kept"]])
def test_a_revoked_token_stays_revoked(site, file, others):
    site.install(CONFIG)
    site.cli("token", "create", "leaked")
    site.cli("backup", file)
    site.cli("token", "revoke", "leaked")
    for label in others:
        site.cli("token", "create", label)
    said = site.cli("restore", file).stdout
    assert [token["label"] for token in site.json("token", "list")] == others
    assert "left out: leaked" in said


@pytest.mark.sqlite
@pytest.mark.parametrize(("runs_before", "runs_since"), [(2, 0), (2, 3), (0, 0), (0, 1)])
def test_the_last_backup_before_a_loss_is_kept(site, file, runs_before, runs_since):
    site.install(CONFIG)
    site.cli("pause", "slow")
    for _ in range(runs_before):
        site.cli("run", "good")
    site.cli("backup", file)
    good = file.read_bytes()
    site.database.unlink()
    site.cli("install", "--start-empty")
    for _ in range(runs_since):
        site.cli("run", "good")
    aside = site.json("backup", file)["set_aside"]
    assert site.json("backup", file)["set_aside"] is None
    assert [one.read_bytes() for one in site.folder.glob(f"{file.name}.*")] == [good]
    site.cli("restore", aside)
    assert (len(site.runs("good")), site.states()["slow"]) == (runs_before, "paused")


def test_a_backup_whose_runs_have_been_pruned_since_is_replaced(site, file):
    site.install(CONFIG)
    site.cli("run", "good")
    site.cli("backup", file)
    site.cli("run", "good")
    site.sql("DELETE FROM ingestion_runs WHERE id = 1")
    assert site.json("backup", file) == {"file": str(file), "runs": 1, "set_aside": None}


def test_what_is_done_while_a_restore_begins_is_set_aside_too(site, file, monkeypatch):
    site.install(CONFIG)
    site.cli("backup", file)
    replace_records = backups._replace_records

    def meanwhile(*_):
        site.cli("run", "good")
        site.cli("pause", "slow")

    def under_the_write_lock(backup, db, sources):
        assert db.sql.is_in_transaction
        replace_records(backup, db, sources)

    monkeypatch.setattr(databases, "create_or_migrate", meanwhile)
    if site.is_in_cluster:
        monkeypatch.setattr(databases, "check_integrity", meanwhile)
    monkeypatch.setattr(backups, "_replace_records", under_the_write_lock)
    site.cli("restore", backup.restore(site.scope, file, None).set_aside)
    assert (len(site.runs("good")), site.states()["slow"]) == (1, "paused")


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("verb", "step"),
    [
        ("backup", (transfer, "replace")),
        ("backup", (os, "fsync")),
        ("restore", (transfer, "erase")),
    ],
)
def test_one_that_is_killed_leaves_no_copy(site, tmp_path, monkeypatch, verb, step):
    site.install(CONFIG)
    (folder := tmp_path / "backups").mkdir()
    site.cli("backup", file := folder / "file")
    before = file.read_bytes()

    def killed():
        monkeypatch.setenv("TMPDIR", str(folder))
        monkeypatch.setattr(*step, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
        if verb == "backup":
            backup.back_up(site.scope, file)
        else:
            backup.restore(site.scope, file, None)

    child = multiprocessing.get_context("fork").Process(target=killed)
    child.start()
    child.join()
    assert child.exitcode == -signal.SIGKILL
    assert (list(folder.iterdir()), file.read_bytes()) == ([file], before)


def test_the_next_step_has_sudo_for_whoever_needs_it(site, new, file, monkeypatch, capsys):
    site.install(CONFIG)
    site.cli("backup", file)
    monkeypatch.setattr("josh_units.host.accounts.caller", lambda: "nobody")
    monkeypatch.setattr(type(new.scope), "with_sudo", staticmethod(SYSTEM.with_sudo))
    restore(file=file, config=None, root=new.root, as_json=False)
    assert capsys.readouterr().out.endswith("Now run `sudo josh-units install`.\n")
