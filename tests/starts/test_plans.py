"""`trigger --at`, and mutes."""

import time

import pytest

from josh_units.commands import requests
from josh_units.model.start import Planned
from josh_units.services.boot_pass import boot_pass
from josh_units.text.times import DAY, HOUR
from tests.fakes import NOON
from tests.steps import plan_run, record_pass

pytestmark = pytest.mark.both_engines

CONFIG = '[source.a]\ncommand = "true"\ntimezone = "America/New_York"\n'


@pytest.fixture
def planned(site, systemd):
    site.install(CONFIG)
    plan_run(systemd.scope, Planned(NOON + HOUR, "a", "ann"))


def test_it_runs_once_at_its_time(site, systemd, clock, planned):
    systemd.dispatch()
    assert (systemd.started, systemd.wake_at) == ([], NOON + HOUR)
    assert "a run is planned for" in systemd.reason("a")
    clock.now = systemd.wake_at
    systemd.dispatch()
    systemd.end("a")
    systemd.dispatch()
    assert [(run["cause"], run["actor"]) for run in site.runs("a")] == [("trigger", "ann")]
    assert (systemd.wake_at, systemd.health()["a"].planned_at) == (None, None)


def test_one_that_falls_in_an_outage_runs_after_the_boot(systemd, clock, planned):
    clock.now = NOON + 3 * DAY
    boot_pass(systemd.scope)
    systemd.dispatch()
    assert systemd.started == [(clock.now, "a@trigger")]


def test_one_that_nothing_starts_turns_late(systemd, clock, planned):
    clock.now = NOON + HOUR + 60
    record_pass(systemd.scope)
    clock.now += HOUR
    assert systemd.states() == {"a": "late"}


def test_it_waits_for_the_end_of_a_pause(systemd, clock, planned):
    requests.pause(systemd.scope, ["a"], "ann", None, NOON + 2 * HOUR)
    for clock.now in (NOON + HOUR, NOON + 2 * HOUR):
        systemd.dispatch()
    assert systemd.started == [(NOON + 2 * HOUR, "a@trigger")]


def test_it_follows_a_rename_and_goes_with_its_source(site, planned):
    site.install(CONFIG.replace("source.a", "source.other") + 'renamed_from = "a"')
    assert site.sql("SELECT source FROM ingestion_planned") == [{"source": "other"}]
    site.install(CONFIG.replace("source.a", "source.third"))
    assert site.sql("SELECT source FROM ingestion_planned") == []


def test_there_is_a_limit(systemd, planned, monkeypatch):
    monkeypatch.setattr("josh_units.store.requests.MAX_PLANNED", 1)
    with pytest.raises(Exception, match="has 1 planned runs already"):
        plan_run(systemd.scope, Planned(NOON + DAY, "a", "ann"))


def test_the_time_is_read_in_the_sources_zone_and_is_listed_and_cancelled(site):
    site.install(CONFIG)
    times = ["2127-01-05T09:00:00-05:00", "2127-07-05T09:00:00-04:00", "2128-01-01T00:00:00-05:00"]
    for typed in ("2127-07-05 09:00", "2127-01-05 09:00", "2127-01-05T14:00Z", "2128-01-01"):
        assert site.json("trigger", "a", "--at", typed)["planned_at"] in times
    assert site.json("schedule")[0]["planned"] == times
    assert site.cli("schedule").stdout.count("planned, once") == 3
    first = [{"planned_at": "2127-01-05T14:00:00.000Z"}]
    assert site.sql("SELECT planned_at FROM ingestion_health") == first
    assert "trigger a --cancel" in site.cli("why", "a").stdout
    assert site.json("trigger", "a", "--cancel", "--at", times[0])["cancelled"] == times[:1]
    assert "no run of a" in site.cli("trigger", "a", "--cancel", "--at", times[0], code=2).stderr
    assert site.json("trigger", "a", "--cancel")["cancelled"] == times[1:]
    assert (site.json("schedule")[0]["planned"], site.runs("a")) == ([], [])


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("2001-01-05 09:00", "has passed"),
        ("tomorrow", "is not a date or a time"),
        ("2100-03-14 02:30", "skips"),
        ("2100-11-07 01:30", "2100-11-07T01:30:00-05:00 for the second"),
    ],
)
def test_a_time_that_is_past_or_unclear_is_refused(site, typed, words):
    site.install(CONFIG)
    assert words in site.cli("trigger", "a", "--at", typed, code=2).stderr
    assert site.sql("SELECT * FROM ingestion_planned") == []


def test_a_mute_leaves_the_state_true_and_ends_by_itself(site, systemd, clock):
    site.install(CONFIG)
    requests.mute(systemd.scope, ["a"], "ann", NOON + DAY)
    systemd.fire("a", "manual")
    systemd.end("a", "failed")
    row = systemd.health()["a"]
    assert (row.state, row.muted_by, "muted until" in systemd.reason("a")) == (
        "failed",
        "ann",
        True,
    )
    clock.now = NOON + DAY + 1
    assert (systemd.health()["a"].muted_until, requests.unmute(systemd.scope, None)) == (None, [])


def test_a_mute_always_has_an_end(site):
    site.install(CONFIG)
    for length in ("none", "400d"):
        assert "a mute always ends" in site.cli("mute", "a", "--for", length, code=2).stderr
    until = site.json("mute", "a")["until"]
    assert site.sql("SELECT muted_until FROM ingestion_health") == [{"muted_until": until}]
    assert "unmute a" in site.cli("why", "a").stdout
    assert site.json("unmute", "--all") == {"unmuted": ["a"]}


def test_schedule_gives_all_times_of_a_grid_in_the_zone_that_it_names(site):
    site.install('[source.a]\ncommand = "true"\nevery = "1d"\ntimezone = "Asia/Tokyo"')
    site.cli("trigger", "a", "--at", f"{time.gmtime().tm_year + 2}-01-05 15:30")
    fire, plan = site.cli("schedule").stdout.splitlines()[1:]
    assert "Asia/Tokyo" in fire
    assert (fire.split()[-1], plan.split()[2]) == ("09:00", "15:30")


def test_trigger_and_schedule_say_that_a_blackout_or_a_pause_will_hold_it(site):
    site.install(CONFIG + 'blackout = ["* 9-10 * * *"]')
    assert "hold it until" not in site.cli("trigger", "a", "--at", "2127-01-05 08:00").stderr
    assert "hold it until" in site.cli("trigger", "a", "--at", "2127-01-05 09:30").stderr
    listed = " ".join(site.cli("schedule").stdout.split())
    assert "08:00 planned, once Sun 2127-01-05 11:00 planned for Sun 2127-01-05 09:30" in listed
    site.cli("pause", "a")
    assert "no end" in site.cli("trigger", "a", "--at", "2127-01-06 08:00").stderr
    assert site.cli("schedule").stdout.count("(held)") == 3
