"""A power cut across a tick, and then an orderly shutdown."""

import time

import pytest

from josh_units.text.times import from_utc_text
from tests.live.clock import ended_run, next_minute, once_at, run_of_tick, wait_until
from tests.needs import wait_for

CONFIG = """
[paths]
lock_dir = "/run/ingest-locks"
[defaults]
randomized_delay = "0s"
startup_delay = "5s"
[source.within]
schedule = "ONCE"
command = "true"
[source.dependant]
schedule = "ONCE"
startup_delay = "1s"
depends_on = ["within"]
needs_success_within = "1h"
command = "true"
[source.too-old]
schedule = "ONCE"
grace = "1s"
command = "true"
[source.caught-up]
schedule = "ONCE"
grace = "1s"
catch_up = true
command = "true"
[source.cut]
command = "[ $JOSH_TRIGGERED_BY = external ] || sleep 1000"
[source.quick]
command = "until [ -e go ]; do sleep .5; done"
[source.stubborn]
command = "trap '' TERM; sleep 1000"
"""


@pytest.fixture(scope="module")
def outage(host):
    """The tick that fell within it, and when the power came back. The host has caught up."""
    tick = next_minute(40)
    host.configure(CONFIG.replace("ONCE", once_at(tick)))
    host.run("josh-units run cut --detach && josh-units trigger cut")
    host.cut_power()
    assert time.time() < tick
    wait_until(tick + 3)
    back_at = time.time()
    host.boot()
    # One test shuts the host down, which must not cut short what the others look at.
    for source in ("within", "caught-up", "dependant"):
        ended_run(host, source, 150)
    wait_for(lambda: host.skips("too-old") and host.runs("cut", "status = 'success'"))
    return tick, back_at


@pytest.mark.parametrize("source", ["within", "caught-up", "dependant"])
def test_a_missed_tick_becomes_one_run_after_the_startup_delay(host, outage, source):
    tick, back_at = outage
    run = run_of_tick(host, source, tick)
    assert (run["triggered_by"], from_utc_text(run["started_at"]) >= back_at + 5) == (
        "scheduler",
        True,
    )
    assert (len(host.runs(source)), host.skips(source)) == (1, [])


def test_a_tick_past_its_grace_is_missed_and_not_replayed(host, outage):
    assert [skip["reason"] for skip in host.skips("too-old")] == ["missed"]
    assert host.runs("too-old") == []
    assert host.json("josh-units status too-old --json")[0]["state"] == "late"


def test_the_cut_run_is_closed_and_its_trigger_is_not_lost(host, outage):
    assert [(run["triggered_by"], run["status"]) for run in host.runs("cut")] == [
        ("manual", "interrupted"),
        ("external", "success"),
    ]


def test_at_shutdown_a_run_that_can_finish_does_and_the_other_is_closed(host, outage):
    host.run("josh-units run quick --detach && josh-units run stubborn --detach")
    host.run("systemctl poweroff", check=False)
    wait_for(lambda: "Asked to stop" in host.out("journalctl -t josh-quick"))
    host.path("/var/lib/josh-units/work/quick/go").touch()
    host.wait_until_off()
    off_at = time.time()
    host.boot()
    assert ended_run(host, "quick")["status"] == "success"
    stubborn = ended_run(host, "stubborn")
    assert (stubborn["status"], from_utc_text(stubborn["finished_at"]) < off_at) == (
        "interrupted",
        True,
    )
    assert len(host.runs("within")) == 1
