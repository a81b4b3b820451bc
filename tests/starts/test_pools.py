"""Pools, on a fake clock and without systemd."""

import random

import pytest

from josh_units.cluster.coordinator import SingleHost
from josh_units.commands import requests
from josh_units.commands.requests import request_run
from josh_units.commands.stop import stop
from josh_units.model.start import Request
from josh_units.text.times import HOUR, MINUTE, to_utc_text
from tests.fakes import NOON

pytestmark = pytest.mark.both_engines


@pytest.fixture
def fire_all(site, systemd, clock):
    def fire(names, slots=1, keys=""):
        tables = "".join(f'[source.{name}]\ncommand = "true"\nevery = "10m"\n' for name in names)
        site.install(f'[pool.heavy]\nslots = {slots}\n[defaults]\npool = "heavy"\n{tables}{keys}')
        clock.now = NOON
        for name in names:
            systemd.fire(name)
        systemd.dispatch()

    return fire


def finish(systemd, name):
    systemd.end(name)
    systemd.dispatch()
    return "".join(systemd.open_runs)


def test_never_more_than_its_slots_and_in_order(site, systemd, fire_all):
    seeded = random.Random(4)
    names = seeded.sample([f"s{number}" for number in range(40)], 40)
    fire_all(names, slots=4)
    assert systemd.reason(names[6]) == "Scheduled, 3rd in line for pool heavy"
    for left in range(40, 0, -1):
        assert len(systemd.open_runs) == min(left, 4)
        finish(systemd, seeded.choice(list(systemd.open_runs)))
    assert [
        row["source"] for row in site.sql("SELECT source FROM ingestion_runs ORDER BY id")
    ] == names


def test_the_wait_counts_against_max_overrun_alone_and_later_ticks_are_skipped(
    site, systemd, clock, fire_all
):
    fire_all("ab")
    for clock.now in range(NOON + 10 * MINUTE, NOON + HOUR, 10 * MINUTE):
        systemd.fire("b")
        assert systemd.states()["b"] == "running"
    [skip] = site.sql("SELECT reason, count, detail FROM ingestion_skips WHERE source = 'b'")
    assert skip == {"reason": "lock_held", "count": 5, "detail": "waiting for pool heavy"}
    clock.now = NOON + HOUR + 1
    assert systemd.states()["b"] == "late"
    assert finish(systemd, "a") == "b"
    assert site.runs("b")[0]["scheduled_for"].startswith("2027-01-15T12:00")


@pytest.mark.sqlite  # a cluster reads all settings in one query, and no files
def test_a_look_at_a_long_line_asks_about_one_source_of_each_blackout(
    site, systemd, clock, monkeypatch
):
    early, late = ([f"{kind}{number}" for number in range(6)] for kind in "el")
    site.install(
        '[defaults]\npool = "p"\ntimezone = "UTC"\n'
        + "".join(
            f'[source.{name}]\ncommand = "true"\nschedule = "0 12 * * *"\n'
            f'blackout = "* {hour} * * *"\n'
            for names, hour in ((late, 15), (early, 13))
            for name in names
        )
    )
    clock.now = NOON
    for name in late + early:
        systemd.fire(name)
    asked, read = [], SingleHost.settings_of
    monkeypatch.setattr(
        SingleHost, "settings_of", lambda host, names: asked.extend(names) or read(host, names)
    )
    systemd.dispatch()
    assert asked == ["l1", "e0"]
    assert systemd.wake_at == NOON + HOUR
    clock.now = systemd.wake_at
    systemd.dispatch()
    assert [row["source"] for row in site.sql("SELECT source FROM ingestion_skips")] == early


def test_one_text_in_two_dialects_is_two_blackouts(site, systemd, clock):
    # The day is a Friday, which is 5 to cron and 4 to APScheduler.
    site.install(
        '[defaults]\npool = "p"\ntimezone = "UTC"\nblackout = "* 13 * * 4"\n'
        + "".join(f'[source.{name}]\ncommand = "true"\nschedule = "0 12 * * *"\n' for name in "abc")
        + 'dialect = "apscheduler"'
    )
    clock.now = NOON
    for name in "abc":
        systemd.fire(name)
    clock.now = NOON + HOUR
    systemd.dispatch()
    assert site.sql("SELECT source FROM ingestion_skips") == [{"source": "c"}]


def test_a_new_start_does_not_jump_the_line_and_one_by_hand_does(site, systemd, fire_all):
    fire_all("ab", keys='[source.c]\ncommand = "true"\n[source.d]\ncommand = "true"')
    systemd.end("a")
    request_run(site.scope, "c", "hook")
    assert systemd.fire("c", "trigger") is None
    assert systemd.health()["c"].queued_for == "pool"
    systemd.dispatch()
    assert systemd.fire("d", "by-hand", Request())
    assert [finish(systemd, "b"), finish(systemd, "d")] == ["d", "c"]


def test_one_that_is_paused_or_locked_blocks_nobody(site, systemd, fire_all):
    fire_all("abcd")
    requests.pause(site.scope, ["b"], "me", None, None)
    systemd.locked = {"c"}
    assert finish(systemd, "a") == "d"
    assert site.sql("SELECT source, reason FROM ingestion_skips") == [
        {"source": "b", "reason": "paused"}
    ]
    systemd.locked = set()
    assert finish(systemd, "d") == "c"


def test_a_tick_keeps_its_turn_when_it_meets_the_next_fire_of_its_timer(
    site, systemd, clock, fire_all
):
    fire_all("abc")
    systemd.end("a")
    clock.now = NOON + 10 * MINUTE
    systemd.fire("b")
    systemd.dispatch()
    assert [run["scheduled_for"] for run in site.runs("b")] == [to_utc_text(NOON)]


def test_a_dead_run_frees_its_slot(site, systemd, fire_all):
    fire_all("ab")
    site.sql("UPDATE ingestion_runs SET process = '1:999999999999'")
    systemd.dispatch()
    assert len(site.runs("b")) == 1


def test_a_dependant_waits_without_a_slot_for_a_dependency_in_line(site, systemd, clock, fire_all):
    fire_all("abc", keys='depends_on = ["b"]')
    assert site.sql("SELECT source, held_by FROM ingestion_queue") == [
        {"source": "b", "held_by": "pool"},
        {"source": "c", "held_by": "dependency"},
    ]
    assert systemd.health()["c"].waiting_for == "b"
    assert finish(systemd, "a") == "b"


def test_stop_takes_a_tick_out_of_the_line_as_a_skip(site, systemd, fire_all):
    fire_all("abc")
    assert [stop(site.scope, "b"), stop(site.scope, "b")] == [True, False]
    assert finish(systemd, "a") == "c"
    assert site.sql("SELECT source FROM ingestion_skips") == [{"source": "b"}]
