"""What follows from the reply of an `only_if`, on a fake clock."""

import pytest

from josh_units.commands import requests
from josh_units.commands.why import explain
from josh_units.host.manager import Service
from josh_units.model.start import Reply
from josh_units.text.times import DAY, HOUR
from tests.fakes import NOON

pytestmark = pytest.mark.both_engines

CONFIG = """
    [source.backup]
    schedule = "0 12 * * *"
    timezone = "UTC"
    randomized_delay = "0s"
    only_if = "mountpoint -q /mnt/usb"
    retry = ["1m"]
    command = "true"
    [source.verify]
    after = ["backup"]
    command = "true"
"""
YES, NO = Reply(is_yes=True), Reply()


@pytest.fixture(autouse=True)
def _unplugged_at_noon(site, systemd, clock):
    site.install(CONFIG)
    systemd.reply, clock.now = NO, NOON


def skips(site):
    return [tuple(row.values()) for row in site.sql("SELECT count, reason FROM ingestion_skips")]


def test_no_is_a_skip_that_starts_no_chain_and_is_healthy(site, systemd, clock):
    systemd.fire("backup")
    systemd.dispatch()
    clock.now += 6 * HOUR
    assert (skips(site), systemd.started) == ([(1, "condition")], [])
    assert (systemd.states(), systemd.woken) == ({"backup": "new", "verify": "new"}, [])
    assert "its only_if has said no since" in systemd.reason("backup")


def test_why_tells_of_a_skipped_run_by_hand_until_the_next_run(site, systemd, clock):
    systemd.fire("backup")
    assert explain(site.scope, "backup").last_skip is None  # "Last tick" has that one
    clock.now += HOUR
    systemd.fire("backup", "manual")
    assert explain(site.scope, "backup").last_skip.endswith(": its only_if said no: a run by hand")
    systemd.reply, clock.now = YES, clock.now + 1
    systemd.fire("backup", "manual")
    assert explain(site.scope, "backup").last_skip is None


def test_a_week_of_no_is_late_until_it_has_run(site, systemd, clock):
    states = []
    for day in range(9):
        clock.now = NOON + day * DAY
        systemd.fire("backup")
        clock.now += HOUR
        states.append(systemd.states()["backup"])
    assert (states, skips(site)) == (["new"] * 7 + ["late"] * 2, [(9, "condition")])
    assert systemd.health()["backup"].overdue_for == "condition"
    systemd.reply = YES
    systemd.fire("backup", "manual")
    systemd.end("backup")
    assert systemd.states()["backup"] == "ok"


def test_it_is_asked_last_and_only_for_what_would_run(site, systemd, clock):
    clock.now = NOON - 10
    systemd.fire("backup")
    requests.pause(systemd.scope, ["backup"], "ann", None, None)
    clock.now = NOON
    systemd.fire("backup")
    assert (systemd.asked, skips(site)) == ([], [(1, "paused")])


def test_a_broken_one_fails_the_run_before_its_job_begins(site, systemd):
    systemd.reply = Reply(error="only_if exited with 127")
    assert systemd.fire("backup") is None
    assert [(run["status"], run["error"]) for run in site.runs("backup")] == [
        ("failed", "only_if exited with 127")
    ]
    assert (systemd.states()["backup"], Service.HEALTH_PASS in systemd.woken) == ("retrying", True)


def test_a_retry_that_is_held_back_leaves_the_failure_standing(site, systemd, clock):
    systemd.reply = YES
    systemd.fire("backup")
    systemd.end("backup", "failed")
    systemd.reply, clock.now, systemd.woken = NO, NOON + 61, []
    systemd.dispatch()
    assert (systemd.states()["backup"], Service.HEALTH_PASS in systemd.woken) == ("failed", True)
    assert skips(site) == [(0, "condition")]


def test_a_trigger_that_is_held_back_has_come_all_the_same(site, systemd, clock):
    keys = 'mode = "on-demand"\nexpect_every = "1d"\nonly_if = "false"\ncommand = "true"'
    site.install(f"[source.asked]\n{keys}")
    clock.now += 20 * HOUR
    requests.request_run(systemd.scope, "asked", "ann")
    systemd.dispatch()
    clock.now += 20 * HOUR
    assert (systemd.states(), site.sql("SELECT * FROM ingestion_queue")) == ({"asked": "new"}, [])
