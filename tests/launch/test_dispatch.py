"""The dispatcher, on a fake clock and without systemd."""

import pytest

from josh_units.launch.dispatch import dispatch
from josh_units.starts import pauses
from josh_units.starts.triggers import request_run

HOUR = 3600


@pytest.fixture(autouse=True)
def _installed(site, systemd):
    site.install('[source.a]\ncommand = "true"\n[source.b]\ncommand = "true"')


def serve(site):
    said = []
    dispatch(site.layout, said.append)
    return said


def units(systemd):
    return [unit for _, unit in systemd.started]


def test_it_starts_each_trigger_once_in_order_and_exits(site, systemd):
    for name in ("b", "a", "b"):
        request_run(site.layout, name, "hook")
    assert serve(site) == []
    assert units(systemd) == ["josh-b@trigger.service", "josh-a@trigger.service"]
    [run] = site.runs("b")
    assert (run["cause"], run["triggered_by"], run["actor"]) == ("trigger", "external", "hook")
    assert site.sql("SELECT * FROM ingestion_queue") == []


def test_a_trigger_waits_for_its_sources_run(site, systemd, clock):
    request_run(site.layout, "a", "hook")
    systemd.fire("a", "trigger")
    request_run(site.layout, "a", "hook")
    clock.at(ends_at := clock.now + 20, lambda: systemd.end("a"))
    serve(site)
    assert systemd.started == [(ends_at, "josh-a@trigger.service")]


def test_it_gives_up_on_a_foreign_lock_and_keeps_the_trigger(site, systemd):
    systemd.locked = {"a"}
    request_run(site.layout, "a", "hook")
    [said] = serve(site)
    assert (said.startswith("a has not started"), len(systemd.started)) == (True, 5)
    systemd.locked = set()
    serve(site)
    assert len(site.runs("a")) == 1


def test_a_pause_holds_a_trigger_and_a_timer_is_armed_for_its_end(site, systemd, clock):
    request_run(site.layout, "a", "hook")
    pauses.pause(site.layout, ["a"], "me", None, until := clock.now + HOUR)
    serve(site)
    assert (systemd.started, systemd.wake_at) == ([], until)
    clock.sleep(HOUR)
    serve(site)
    assert (len(site.runs("a")), systemd.wake_at) == (1, None)


def test_a_time_too_near_for_a_timer_is_waited_for(site, systemd, clock):
    request_run(site.layout, "a", "hook")
    pauses.pause(site.layout, ["a"], "me", None, until := clock.now + 2)
    serve(site)
    assert (systemd.started, systemd.wake_at) == ([(until, "josh-a@trigger.service")], None)


def test_a_row_starts_nothing_that_is_not_installed(site, systemd):
    for name in ("gone", "../sources/a", "a@manual"):
        site.sql(
            "INSERT INTO ingestion_queue (source, cause, queued_at) VALUES (?, ?, '')",
            name,
            "trigger",
        )
    serve(site)
    assert systemd.started == []
