"""The boot pass, on a fake clock and without systemd."""

import pytest

from josh_units.host.manager import Service
from josh_units.services.boot_pass import boot_pass
from josh_units.text.times import HOUR
from tests.fakes import NOON

pytestmark = pytest.mark.both_engines

CONFIG = """
    [defaults]
    randomized_delay = "0s"
    timezone = "UTC"
    [source.slow]
    schedule = "0 * * * *"
    startup_delay = "10m"
    command = "true"
    [source.quick]
    schedule = "0 * * * *"
    command = "true"
    [source.strict]
    schedule = "0 * * * *"
    grace = "10s"
    command = "true"
"""


@pytest.fixture(autouse=True)
def _down_over_noon(site, systemd, clock):
    site.install(CONFIG)
    clock.now = NOON + 60


def boot(systemd):
    boot_pass(systemd.scope)
    systemd.dispatch()
    while systemd.wake_at:
        systemd.clock.now = systemd.wake_at
        systemd.dispatch()


def test_a_tick_within_its_grace_runs_after_its_startup_delay(site, systemd):
    boot(systemd)
    assert systemd.started == [(NOON + 90, "quick@tick"), (NOON + 660, "slow@tick")]
    assert [run["scheduled_for"] for run in site.runs("slow")] == ["2027-01-15T12:00:00.000Z"]
    assert site.sql("SELECT source, reason FROM ingestion_skips") == [
        {"source": "strict", "reason": "missed"}
    ]


def test_a_restart_of_the_target_queues_nothing_and_wakes_the_dispatcher(site, systemd, clock):
    boot(systemd)
    clock.now = NOON + HOUR + 60
    systemd.woken.clear()
    boot_pass(site.scope)
    assert (site.sql("SELECT * FROM ingestion_queue"), systemd.woken) == ([], [Service.DISPATCHER])


def test_a_source_whose_timer_is_not_armed_is_left_alone(site, systemd):
    (site.units / "josh-slow.timer").unlink()
    boot(systemd)
    assert [unit for _, unit in systemd.started] == ["quick@tick"]


def test_it_closes_the_runs_that_the_power_cut_and_makes_lost_locks(site):
    site.sql(
        "INSERT INTO ingestion_runs (source, host, process) VALUES ('strict', 'here', ?)",
        "1:999999999999",
    )
    lock = site.path("/var/lib/josh-units/locks/ingest-strict.lock")
    lock.unlink()
    boot_pass(site.scope)
    assert ([run["status"] for run in site.runs("strict")], lock.exists()) == (
        ["interrupted"],
        True,
    )
