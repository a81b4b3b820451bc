"""Installing, refreshing and uninstalling, also when an install is cut off."""

import os
import sqlite3
import subprocess

import pytest

from josh_units.host import settings
from josh_units.install import apply, install
from tests.needs import need_program

TWO = """
    [source.a]
    schedule = "0 2 * * *"
    timezone = "America/New_York"
    command = ["echo", "one"]
    [source.b]
    command = "true"
"""
NOTHING = {
    "changed": False,
    "added": [],
    "updated": [],
    "removed": [],
    "warnings": [],
    "alerts": [],
}


def snapshot(folder):
    files = (path for path in folder.rglob("*") if not path.is_dir())
    return {str(f): (f.lstat().st_mtime_ns, f.read_bytes()) for f in files}


def test_it_writes_exactly_these_files(site):
    assert site.install(TWO) == NOTHING | {"changed": True, "added": ["a", "b"]}
    assert sorted(str(f.relative_to(site.units)) for f in site.units.rglob("*") if f.is_file()) == [
        "josh-a.service",
        "josh-a.timer",
        "josh-a@.service",
        "josh-b.service",
        "josh-b@.service",
        "josh-units-boot.service",
        "josh-units-courier.service",
        "josh-units-courier.socket",
        "josh-units-failed@.service",
        "josh-units-health.service",
        "josh-units-health.socket",
        "josh-units-health.timer",
        "josh-units-trigger.service",
        "josh-units-trigger.socket",
        "josh-units.target",
        "josh-units.target.wants/josh-a.timer",
        "josh-units.target.wants/josh-units-boot.service",
        "josh-units.target.wants/josh-units-courier.socket",
        "josh-units.target.wants/josh-units-health.socket",
        "josh-units.target.wants/josh-units-health.timer",
        "josh-units.target.wants/josh-units-trigger.socket",
        "multi-user.target.wants/josh-units.target",
    ]
    assert (site.units / "josh-a.timer").read_text().partition("[Timer]\n")[2].splitlines()[:9] == [
        "# 0 2 * * *",
        "OnCalendar=*-*-* 02:00:00 America/New_York",
        "# The clock jumps forward here, and systemd alone would lose a fire that cron makes.",
        "OnCalendar=Sun *-03-08..14 03:00:00 America/New_York",
        "# The runner decides what becomes of a missed tick.",
        "Persistent=false",
        "RandomizedDelaySec=30",
        "FixedRandomDelay=yes",
        "AccuracySec=1s",
    ]


def test_units_name_the_paths_of_the_finished_image_and_no_secret(site):
    site.install(TWO + 'environment = { A = "hush" }\n[paths]\nlock_dir = "/data/locks"')
    service = (site.units / "josh-b@.service").read_text()
    assert " flock /data/locks/ingest-b.lock " in service
    assert str(site.root) not in service
    assert "hush" not in service
    assert site.path("/data/locks/ingest-b.lock").stat().st_mode & 0o777 == 0o640


def test_a_second_install_changes_nothing_and_says_so(site):
    site.install(TWO)
    before = snapshot(site.root)
    assert site.install() == NOTHING
    assert "No changes" in site.cli("install", "--config", site.config).stdout
    assert snapshot(site.root) == before


def test_it_adds_updates_and_removes_and_keeps_history(site):
    site.install(TWO)
    site.cli("run", "b")
    result = site.install(TWO.replace("source.b", "source.c").replace('"one"', '"two"'))
    assert (result["added"], result["updated"], result["removed"]) == (["c"], ["a"], ["b"])
    assert list(site.units.rglob("josh-b*")) == []
    assert site.states().keys() == {"a", "c"}
    assert [entry["status"] for entry in site.json("history", "b")] == ["success"]


def test_a_dry_run_shows_a_diff_and_changes_nothing(site):
    site.install(TWO)
    before = snapshot(site.root)
    site.write("config.toml", TWO.replace("0 2", "30 7").replace('"one"', '"two"'))
    shown = site.cli("install", "--dry-run", "--config", site.config).stdout
    assert "\n+OnCalendar=*-*-* 07:30:00 America/New_York\n" in shown
    assert '\n+  "command": ["echo", "two"],\n' in shown
    assert shown.splitlines()[1:4] == [
        "Would update: a",
        "",
        'a: 02:00 becomes 07:30; command ["echo", "one"] becomes ["echo", "two"]',
    ]
    assert snapshot(site.root) == before


def test_files_that_are_not_ours_are_never_touched(site):
    site.install(TWO)
    theirs = [site.units / "josh-mine.service", site.units / "josh-a.service.d/override.conf"]
    theirs[1].parent.mkdir()
    for file in theirs:
        file.write_text("[Service]\n")
    assert "was not written by josh-units" in site.refusal(
        TWO.replace("source.a", "source.mine"), 1
    )
    assert site.json("uninstall", "--yes")["removed"] == ["a", "b"]
    assert [file for file in site.units.rglob("*") if not file.is_dir()] == theirs


def test_uninstall_asks_first_and_keeps_the_history(site):
    site.install(TWO)
    site.cli("run", "a")
    assert "--yes" in site.cli("uninstall", code=2).stderr
    assert site.json("uninstall", "--yes")["changed"] is True
    assert site.json("uninstall", "--yes")["changed"] is False
    assert len(site.json("history")) == 1


def test_removing_every_source_takes_uninstall(site):
    site.install(TWO)
    assert "josh-units uninstall" in site.refusal("")
    assert (site.units / "josh-a.timer").exists()


def test_systemd_checks_the_service_table(site):
    need_program("systemd-analyze")
    said = site.refusal(TWO + 'service = { MemoryMaks = "1G" }')
    assert "source b: systemd refuses its unit" in said
    assert "MemoryMaks" in said
    assert not site.units.exists()


def test_a_database_with_someone_elses_tables_is_refused(site):
    site.database.parent.mkdir(parents=True)
    with sqlite3.connect(site.database) as db:
        db.execute("CREATE TABLE ingestion_runs (theirs)")
    content = site.database.read_bytes()
    assert "did not make" in site.refusal(TWO, code=1)
    assert site.database.read_bytes() == content
    assert not site.units.exists()


def test_history_and_pauses_follow_the_database_to_a_new_path(site):
    site.install(TWO)
    site.cli("run", "b")
    site.cli("pause", "a")
    site.install(TWO + '[paths]\ndatabase = "/data/josh/state.db"')
    site.database.unlink()
    assert site.states() == {"a": "paused", "b": "ok"}


def test_paths_cannot_move_under_a_run(site):
    site.install(TWO.replace('"true"', '"sleep 60"'))
    run = site.start("run", "b")
    assert "while b is running" in site.refusal(TWO + '[paths]\nlock_dir = "/x"', code=1)
    site.cli("stop", "b")
    run.communicate()


def test_a_lock_file_is_never_replaced(site):
    site.install(TWO)
    lock = site.path("/var/lib/josh-units/locks/ingest-a.lock")
    inode = lock.stat().st_ino
    lock.chmod(0o666)
    assert site.install()["changed"] is True
    assert (lock.stat().st_ino, lock.stat().st_mode & 0o777) == (inode, 0o640)


def test_modes_do_not_depend_on_the_umask(site):
    before = os.umask(0o077)
    try:
        site.install(TWO)
    finally:
        os.umask(before)
    expected = {
        "/etc/systemd/system/josh-a.timer": 0o644,
        "/var/lib/josh-units": 0o755,
        "/var/lib/josh-units/db": 0o2770,
        "/var/lib/josh-units/db/state.db": 0o660,
        "/var/lib/josh-units/work/a": 0o700,
        "/var/lib/josh-units/installed/alerts.json": 0o600,
    }
    assert {path: site.path(path).stat().st_mode & 0o7777 for path in expected} == expected


@pytest.mark.parametrize(
    "step", ["_stage_settings", "_write_units", "_armed_timers", "_commit_settings"]
)
def test_an_install_that_is_cut_off_leaves_each_unit_its_settings(site, monkeypatch, step):
    def command_of_unit():
        revision = (site.units / "josh-a.service").read_text().partition("REVISION=")[2].split()[0]
        return settings.find_source(site.scope, "a", revision).source.command

    site.install(TWO)
    unit = (site.units / "josh-a.service").read_text()
    site.write("config.toml", TWO.replace('"one"', '"two"'))
    monkeypatch.setattr(apply, step, lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        install.install(site.scope, site.config, print, dry_run=False)
    monkeypatch.undo()
    is_old = (site.units / "josh-a.service").read_text() == unit
    assert command_of_unit() == ("echo", "one" if is_old else "two")
    assert site.install()["updated"] == ["a"]
    assert site.cli("run", "a").stdout == "two\n"
    assert site.install() == NOTHING


def test_installs_at_once_do_not_interleave(site):
    sets = [{f"{prefix}{n}" for n in range(15)} for prefix in "xyz"]
    files = [
        site.write(f"{n}.toml", "".join(f'[source.{name}]\ncommand = "true"\n' for name in names))
        for n, names in enumerate(sets)
    ]
    installs = [subprocess.Popen(site.argv("install", "--config", file)) for file in files]
    assert [process.wait() for process in installs] == [0, 0, 0]
    assert site.states().keys() in sets
    assert site.json("doctor") == []


def test_a_forgotten_config_option_removes_no_source(site):
    site.install(TWO)
    usual = site.write("root/etc/josh-units/config.toml", '[source.a]\ncommand = "true"')
    assert "lacks b" in site.cli("install", code=2).stderr
    assert site.json("install", "--config", usual)["removed"] == ["b"]
