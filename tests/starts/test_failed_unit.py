"""What `OnFailure=` records, without systemd."""

import pytest

from josh_units.host.manager import Service
from josh_units.model.start import Request
from josh_units.services.failed_unit import record_failure
from josh_units.store import Store, UnitEnding
from tests.fakes import NOON

pytestmark = pytest.mark.both_engines

KILLED = UnitEnding("", "signal", "KILL")


def test_a_fire_that_is_killed_during_another_run_is_a_skip(site, systemd, clock):
    site.install('[source.a]\nschedule = "0 * * * *"\ncommand = "true"\nretry = "1m"')
    systemd.fire("a", "by-hand", Request())
    clock.now = NOON
    record_failure(site.scope, "josh-a.service", KILLED, print)
    assert [run["status"] for run in site.runs("a")] == ["running"]
    assert site.sql("SELECT reason FROM ingestion_skips") == [{"reason": "lock_held"}]


def test_a_runner_that_is_killed_before_it_has_a_row_is_not_blamed_on_its_unit(
    site, systemd, clock
):
    site.install('[source.a]\nschedule = "0 * * * *"\ncommand = "true"')
    clock.now = NOON
    record_failure(site.scope, "josh-a.service", KILLED, print)
    assert [(run["status"], run["error"]) for run in site.runs("a")] == [
        ("failed", "the runner was killed before the job began (signal: KILL)")
    ]


@pytest.mark.parametrize(("mode", "stands"), [("on-demand", True), ("manual", False)])
def test_a_failure_stands_until_the_source_is_well(site, systemd, mode, stands):
    def standing():
        with Store(site.scope) as store:
            return store.standing_failure("a")

    site.install(f'[source.a]\ncommand = "true"\nmode = "{mode}"')
    failed = systemd.fire("a", "manual")
    systemd.end("a", "failed")
    assert standing().id == failed.id
    systemd.fire("a", "manual", Request(mode="backfill"))
    systemd.end("a")
    assert (bool(standing()), systemd.states()["a"] == "failed") == (stands, stands)
    systemd.woken.clear()
    systemd.fire("a", "manual")
    systemd.end("a")
    assert (standing(), Service.HEALTH_PASS in systemd.woken) == (None, True)
