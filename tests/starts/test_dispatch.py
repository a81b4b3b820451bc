"""The dispatcher, on a fake clock and without systemd."""

import pytest

from josh_units.commands import requests
from josh_units.commands.requests import request_run
from josh_units.host.manager import Service

pytestmark = pytest.mark.both_engines

HOUR = 3600


@pytest.fixture(autouse=True)
def _installed(site, systemd):
    site.install('[source.a]\ncommand = "true"\n[source.b]\ncommand = "true"')


def units(systemd):
    return [unit for _, unit in systemd.started]


def test_it_starts_each_trigger_once_in_order_and_exits(site, systemd):
    for name in ("b", "a", "b"):
        request_run(site.scope, name, "hook")
    systemd.dispatch()
    assert units(systemd) == ["b@trigger", "a@trigger"]
    [run] = site.runs("b")
    assert (run["cause"], run["triggered_by"], run["actor"]) == ("trigger", "external", "hook")
    assert site.sql("SELECT * FROM ingestion_queue") == []


def test_a_trigger_waits_for_its_sources_run(site, systemd, clock):
    request_run(site.scope, "a", "hook")
    systemd.fire("a", "trigger")
    request_run(site.scope, "a", "hook")
    systemd.dispatch()
    assert (systemd.started, systemd.wake_at) == ([], None)
    systemd.woken.clear()
    systemd.end("a")
    assert systemd.woken == [Service.DISPATCHER]
    systemd.dispatch()
    assert units(systemd) == ["a@trigger"]


def test_it_looks_at_a_foreign_lock_less_and_less_often_and_keeps_the_trigger(site, systemd, clock):
    systemd.locked = {"a"}
    request_run(site.scope, "a", "hook")
    pauses = []
    for _ in range(15):
        systemd.dispatch()
        pauses.append(systemd.wake_at - clock.now)
        clock.now = systemd.wake_at
    assert (pauses == sorted(pauses), pauses[-1], len(systemd.started)) == (True, 60, 1)
    systemd.locked = set()
    systemd.dispatch()
    assert len(site.runs("a")) == 1


def test_a_pause_holds_a_trigger_and_a_timer_is_armed_for_its_end(site, systemd, clock):
    request_run(site.scope, "a", "hook")
    requests.pause(site.scope, ["a"], "me", None, until := clock.now + HOUR)
    systemd.dispatch()
    assert (systemd.started, systemd.wake_at) == ([], until)
    clock.sleep(HOUR)
    systemd.dispatch()
    assert (len(site.runs("a")), systemd.wake_at) == (1, None)


def test_a_time_too_near_for_a_timer_is_waited_for(site, systemd, clock):
    request_run(site.scope, "a", "hook")
    requests.pause(site.scope, ["a"], "me", None, until := clock.now + 2)
    systemd.set_alarm = lambda at, _name: at is None
    systemd.dispatch()
    assert systemd.started == [(until, "a@trigger")]


def test_a_row_starts_nothing_that_is_not_installed(site, systemd):
    for name in ("gone", "../sources/a", "a@manual"):
        site.sql(
            "INSERT INTO ingestion_queue (source, cause, queued_at) VALUES (?, ?, '')",
            name,
            "trigger",
        )
    systemd.dispatch()
    assert systemd.started == []


@pytest.mark.parametrize(("rings", "started"), [(True, ["a@trigger"]), (False, [])])
def test_a_ring_that_comes_before_it_exits_has_a_refused_start_tried_again(
    site, systemd, clock, rings, started
):
    request_run(site.scope, "a", "hook")
    systemd.unstartable.add("a")
    clock.at(clock.now + 0.1, systemd.unstartable.clear)
    if rings:
        clock.at(clock.now + 0.2, lambda: systemd.wake(Service.DISPATCHER))
    systemd.dispatch()
    assert units(systemd) == started
