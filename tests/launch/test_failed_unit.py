"""What `OnFailure=` records, without systemd."""

from josh_units.launch.failed_unit import record_failure
from josh_units.starts.request import Request
from tests.fakes import NOON


def test_a_fire_that_is_killed_during_another_run_is_a_skip(site, systemd, clock, monkeypatch):
    site.install('[source.a]\nschedule = "0 * * * *"\ncommand = "true"\nretry = "1m"')
    systemd.fire("a", "by-hand", Request())
    clock.now = NOON
    monkeypatch.setenv("MONITOR_SERVICE_RESULT", "signal")
    record_failure(site.layout, "josh-a.service", print)
    assert [run["status"] for run in site.runs("a")] == ["running"]
    assert site.sql("SELECT reason FROM ingestion_skips") == [{"reason": "lock_held"}]


def test_a_runner_that_is_killed_before_it_has_a_row_is_not_blamed_on_its_unit(
    site, systemd, clock, monkeypatch
):
    site.install('[source.a]\nschedule = "0 * * * *"\ncommand = "true"')
    clock.now = NOON
    monkeypatch.setenv("MONITOR_SERVICE_RESULT", "signal")
    monkeypatch.setenv("MONITOR_EXIT_STATUS", "KILL")
    record_failure(site.layout, "josh-a.service", print)
    assert [(run["status"], run["error"]) for run in site.runs("a")] == [
        ("failed", "the runner was killed before the job began (signal: KILL)")
    ]
