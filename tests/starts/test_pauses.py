import pytest

from josh_units.commands import requests
from josh_units.text.times import HOUR, to_utc_text
from tests.fakes import NOON

pytestmark = pytest.mark.both_engines

A = '[source.a]\nschedule = "@daily"\ncommand = "true"\n'
B = '[source.b]\ncommand = "true"\n'


@pytest.mark.parametrize(
    ("first", "second", "end"),
    [(None, 1, None), (1, None, None), (2, 1, 2), (1, 2, 2)],
)
def test_a_further_pause_never_shortens_one(site, clock, first, second, end):
    site.install(A)
    for hours in (first, second):
        requests.pause(site.scope, ["a"], "me", None, hours and NOON + hours * HOUR)
    [row] = site.sql("SELECT paused_until FROM ingestion_sources")
    assert row["paused_until"] == (end and to_utc_text(NOON + end * HOUR))


def test_pause_says_when_an_earlier_one_outlasts_it(site):
    site.install(A)
    site.cli("pause", "a")
    assert "stays paused with no end" in site.cli("pause", "a", "--for", "1s").stderr
    assert site.json("pause", "a", "--for", "1s") == {"paused": ["a"], "until": None}


def test_a_declared_pause_outlasts_a_timed_one(site):
    site.install(A)
    site.cli("pause", "a", "--for", "1h")
    site.install(A + 'mode = "paused"')
    assert site.json("status")[0]["paused_until"] is None


def test_a_pause_survives_a_removal_and_its_rollback_once(site):
    site.install(A + B)
    site.cli("pause", "a", "--reason", "upstream is down")
    site.install(B)
    assert site.sql("SELECT source FROM ingestion_health") == [{"source": "b"}]
    site.install(A + B)
    [row] = site.json("status", "a")
    assert (row["state"], row["pause_reason"]) == ("paused", "upstream is down")
    site.cli("resume", "a")
    site.install(B)
    site.install(A + B)
    assert site.json("status", "a")[0]["schedule_mode"] == "scheduled"
