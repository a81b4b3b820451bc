"""A deadline is warned of once, and each miss is told with the source at fault."""

import json

import pytest

from josh_units.alerts import pagerduty
from josh_units.commands import requests
from josh_units.text.times import DAY, HOUR, MINUTE

pytestmark = [pytest.mark.both_engines, pytest.mark.slow]

REPORT = 'after = ["token"]\nready_by = "0 */{} * * *"\ntimezone = "UTC"'


@pytest.fixture
def begin(pipeline, clock):
    """Installs `report`, ten minutes into a day, with a deadline every so many hours."""

    def install(hours=8, token="", keys=""):
        clock.now += DAY - clock.now % DAY + 10 * MINUTE
        pipeline.install(token, report=f"{REPORT.format(hours)}\n{keys}")
        pipeline.settle({})

    return install


def wait(pipeline, hours):
    pipeline.clock.sleep(hours * HOUR)
    pipeline.settle({})


def of_report(web):
    events = (event for event in web.events() if event["source"] == "report")
    return [
        (one["kind"], one["state"], one["at_fault"]) for one in events if not one["ready_by_at"]
    ]


def test_a_blocked_source_tells_of_each_miss_and_then_of_its_recovery(web, pipeline, begin):
    begin()
    pipeline.run("failed")
    assert of_report(web) == []
    wait(pipeline, 8)
    miss = web.events()[-1]
    assert (miss["previous_state"], miss["next_command"]) == (
        "blocked",
        "sudo josh-units why token",
    )
    assert "has missed its deadline" in miss["text"]
    assert miss["text"].count("because of token") == 1
    wait(pipeline, 1)
    wait(pipeline, 7)
    pipeline.run("success")
    assert of_report(web) == [
        *[("change", "late", "token"), ("deadline", "late", "token"), ("change", "ok", None)]
    ]


@pytest.mark.parametrize(
    ("keys", "told"),
    [
        ("", [("change", "failed", None), ("deadline", "failed", "report")]),
        ("alert_after_failures = 3", [("change", "failed", "report")]),
    ],
)
def test_a_failure_hides_no_miss(web, pipeline, begin, keys, told):
    begin(keys=keys)
    pipeline.run("success", report="failed")
    wait(pipeline, 8)
    assert of_report(web) == told


def test_a_miss_is_told_though_no_pass_saw_it(web, pipeline, begin, monkeypatch):
    begin()
    with monkeypatch.context() as patches:
        patches.setattr(pipeline, "one_pass", pipeline.clock.sleep)
        wait(pipeline, 8)
        pipeline.run("success")
    wait(pipeline, 0)
    wait(pipeline, 1)
    assert of_report(web) == [("change", "late", "token"), ("change", "ok", None)]
    assert web.events()[0]["reason"].endswith("because of token, and has caught up since")


def test_frequent_deadlines_flood_only_the_command(site, web, pipeline, begin):
    pipeline.alerts += f'command = "cat >> {site.folder}/events"'
    begin(hours=1)
    for _ in range(8):
        wait(pipeline, 1)
    events = list(map(json.loads, (site.folder / "events").read_text().splitlines()))
    assert len({event["missed_at"] for event in events} - {None}) == 8
    assert [one["missed_at"][11:16] for one in web.events() if one["missed_at"]] == [
        *["01:00", "07:00"]
    ]
    assert len(web.events()) <= 4


@pytest.mark.parametrize(
    ("catches_up", "told"), [(True, []), (False, [("change", "late", "token")])]
)
def test_after_a_mute_a_miss_is_told_if_it_stands(site, web, pipeline, begin, catches_up, told):
    begin()
    requests.mute(site.scope, ["report"], "ann", pipeline.clock.now + 9 * HOUR)
    wait(pipeline, 8)
    if catches_up:
        pipeline.run("success")
    wait(pipeline, 2)
    assert of_report(web) == told


def test_it_warns_once_and_pages_only_for_the_miss(site, web, pipeline, begin, monkeypatch):
    monkeypatch.setitem(pagerduty.ENDPOINTS, "us", f"http://{web.address}/us")
    site.write("urls", "pagerduty://Routing@api\n")
    pipeline.alerts += 'apprise_file = "urls"'
    begin(token='schedule = "0 7 * * *"\ntimezone = "UTC"\nretry = "2h"')
    pipeline.clock.sleep(7 * HOUR - 10 * MINUTE)
    pipeline.systemd.fire("token")
    pipeline.settle({"token": "failed"})
    wait(pipeline, 0.5)
    [warning] = web.events()
    assert (warning["kind"], warning["ready_by_at"][11:16]) == ("warning", "08:00")
    assert warning["reason"].startswith("report will miss 08:00")
    assert web.bodies("/us") == []
    wait(pipeline, 0.6)
    wait(pipeline, 1)
    assert of_report(web) == [("change", "late", "token"), ("change", "ok", None)]
    trigger, resolve = map(json.loads, web.bodies("/us"))
    assert (resolve["event_action"], resolve["dedup_key"]) == ("resolve", trigger["dedup_key"])
