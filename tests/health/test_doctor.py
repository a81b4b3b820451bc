"""What `doctor` finds, and the drift of timers."""

import shutil
import time

import pytest

from josh_units.health.drift import find_drift
from josh_units.host import settings
from tests.health.helpers import DAY, change

pytestmark = pytest.mark.both_engines

CONFIG = '[source.a]\nschedule = "0 2 * * *"\ncommand = "true"\n[source.b]\ncommand = "true"\n'


def set_zone(site, zone):
    site.path("/etc").mkdir(parents=True, exist_ok=True)
    site.path("/etc/localtime").unlink(missing_ok=True)
    site.path("/etc/localtime").symlink_to(f"/usr/share/zoneinfo/{zone}")


def append(file, text):
    file.write_text(file.read_text() + text)


MISHAPS = {
    "josh-a.timer is missing": lambda site: (site.units / "josh-a.timer").unlink(),
    "josh-a.service was edited": lambda site: append(site.units / "josh-a.service", "Nice=5\n"),
    "josh-a.timer is disabled": lambda site: (
        site.units / "josh-units.target.wants/josh-a.timer"
    ).unlink(),
    "not yet installed: b": lambda site: append(site.config, 'timeout = "1h"'),
    "ingest-b.lock is missing": lambda site: site.path(
        "/var/lib/josh-units/locks/ingest-b.lock"
    ).unlink(),
    "state.db has mode 644": lambda site: site.database.chmod(0o644),
    "has changed from UTC to Asia/Tokyo": lambda site: set_zone(site, "Asia/Tokyo"),
    "b has no row": lambda site: site.sql("DELETE FROM ingestion_sources WHERE name = 'b'"),
}


@pytest.mark.parametrize("words", MISHAPS)
def test_each_mismatch_is_named_and_its_fix_works(site, words):
    if site.is_in_cluster and "state.db" in words:
        pytest.skip("a cluster has no such file")
    set_zone(site, "UTC")
    site.install(CONFIG)
    assert site.json("doctor") == []
    MISHAPS[words](site)
    [finding] = [row for row in site.json("doctor", code=1) if words in row["problem"]]
    assert f"`josh-units install --config {site.config}`" in finding["fix"]
    assert site.install()["changed"] is True
    assert site.json("doctor") == []


def test_a_mode_that_disagrees_with_its_timer(site):
    site.install(CONFIG)
    change(site, "a", schedule_mode="manual")
    said = site.cli("doctor", code=1).stdout
    assert "a is manual, but its timer is armed\n  Fix: Run `josh-units resume a`" in said


def test_a_masked_unit(site):
    site.install(CONFIG)
    (site.units / "josh-a.timer").unlink()
    (site.units / "josh-a.timer").symlink_to("/dev/null")
    assert "systemctl unmask josh-a.timer" in site.cli("doctor", code=1).stdout
    assert "is masked" in site.refusal(CONFIG, code=1)


def test_changed_tzdata_is_noticed_by_doctor_check_and_install(site, monkeypatch):
    zone = site.write("zones/Test/Zone", "")
    monkeypatch.setenv("PYTHONTZPATH", str(site.folder / "zones"))
    monkeypatch.setenv("PATH", "/nowhere")  # systemd-analyze would not know the zone
    shutil.copy("/usr/share/zoneinfo/America/New_York", zone)
    site.write("config.toml", '[defaults]\ntimezone = "Test/Zone"\n' + CONFIG)
    site.cli("install", "--config", site.config)
    shutil.copy("/usr/share/zoneinfo/America/Phoenix", zone)
    assert "tzdata has changed for Test/Zone (a)" in site.cli("doctor", code=1).stdout
    assert "tzdata has changed" in site.cli("check", code=1).stdout
    assert site.json("install", "--refresh")["updated"] == ["a"]
    assert (site.units / "josh-a.timer").read_text().count("OnCalendar=") == 1
    [row] = site.json("status", "a")
    assert row["next_due_at"].endswith("T09:00:00.000Z")
    assert site.json("doctor") == []


def test_dated_lines_are_flagged_a_year_before_they_end(site):
    site.install(CONFIG.replace("0 2 * * *", "0 0 */3 2 5L"))
    sources = settings.read_sources(site.scope).values()
    assert find_drift(site.scope, sources, time.time() + 8 * 365 * DAY) == {}
    [cause] = find_drift(site.scope, sources, time.time() + 11 * 365 * DAY)
    assert cause.startswith("dated timer lines end on")


def test_a_drop_in_that_only_the_timers_service_has(site):
    site.install(CONFIG)
    for unit, code in (("josh-a.service", 1), ("josh-a@.service", 0)):
        site.write(f"root/etc/systemd/system/{unit}.d/memory.conf", "[Service]\nMemoryMax=1G\n")
        said = site.cli("doctor", code=code).stdout
        assert ("does not apply to retries" in said) == bool(code)
