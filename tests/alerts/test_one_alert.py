"""One failure, one alert: who tells of a source that is blocked."""

import json

import pytest

from josh_units.alerts import pagerduty
from josh_units.commands import requests
from josh_units.model.paths import OUTBOX_FILE
from josh_units.model.start import Request
from josh_units.text.times import DAY, HOUR, MINUTE, to_utc_text
from tests.health.helpers import change

pytestmark = [pytest.mark.both_engines, pytest.mark.slow]

HOURLY = 'schedule = "0 * * * *"\ndepends_on = ["token"]\nneeds_success_within = "30m"'
AFTER_TOKEN = 'after = ["token"]'


def test_a_dozen_followers_add_no_alert_to_that_of_their_cause(site, web, mailer, pipeline):
    followers = {f"tick{n}": HOURLY for n in range(4)} | {f"next{n}": AFTER_TOKEN for n in range(4)}
    followers |= {f"end{n}": f'after = ["tick{n}"]\nexpect_every = "90m"' for n in range(4)}
    pipeline.alerts += (
        f'{mailer.to_ops}remind_every = "2h"\ncommand = "cat >> {site.folder}/events"'
    )
    pipeline.install(**followers)
    for outcome in ("success", "failed", "failed", "failed"):
        pipeline.tick(outcome)
    pipeline.run("success")
    pipeline.one_pass(5 * MINUTE)
    pipeline.tick("success")
    assert set(pipeline.systemd.states().values()) == {"ok"}
    assert web.states() == [("token", "failed"), ("token", "ok")]
    failure, recovery = web.events()
    assert {f"next{n}" for n in range(4)} <= set(failure["holds_up"])
    assert "Holds up: " in failure["text"]
    assert set(recovery["holds_up"]) == {f"{kind}{n}" for kind in ("tick", "end") for n in range(4)}
    assert "Not yet caught up: " in recovery["text"]
    said = [subject.split(maxsplit=4)[-1] for subject in mailer.subjects()]
    assert said == ["has failed", "is still failing", "is OK again"]
    assert [name for name in followers if name not in mailer.mails()[1].get_content()] == []
    events = list(map(json.loads, (site.folder / "events").read_text().splitlines()))
    for name in followers:
        assert [one["healthy"] for one in events if one["source"] == name] == [False, True]


def test_the_alert_of_a_cause_speaks_past_a_source_that_is_running(systemd, web, pipeline):
    pipeline.install(mid=AFTER_TOKEN, end='after = ["mid"]')
    pipeline.run("success")
    systemd.fire("mid", "by-hand", Request())
    systemd.fire("token", "by-hand", Request())
    systemd.end("token", "failed")
    pipeline.one_pass(MINUTE)
    assert systemd.states() == {"token": "failed", "mid": "running", "end": "blocked"}
    assert web.states() == [("token", "failed")]


def test_its_own_addresses_hear_of_a_blocked_source(web, mailer, pipeline):
    pipeline.alerts += mailer.to_ops
    pipeline.install(report=f'{AFTER_TOKEN}\nmail_to = "own"')
    pipeline.run("failed")
    pipeline.one_pass(DAY)
    pipeline.run("success")
    told = sorted((mail["To"], mail["Subject"].split()[1]) for mail in mailer.mails())
    assert told == [("ops", "token")] * 3 + [("own", "report")] * 3
    assert web.states() == [("token", "failed"), ("token", "ok")]


@pytest.mark.parametrize("cause", ["too old", "paused", "muted", "tolerated"])
def test_the_nearest_tells_if_the_cause_raises_no_alert(site, web, pipeline, cause):
    token = "alert_after_failures = 5" if cause == "tolerated" else ""
    pipeline.install(token, tick=HOURLY, end='after = ["tick"]')
    pipeline.tick("success")
    if cause == "muted":
        requests.mute(site.scope, ["token"], "ann", pipeline.clock.now + DAY)
    elif cause == "paused":
        site.cli("pause", "token")
    pipeline.tick("failed" if cause in ("muted", "tolerated") else None)
    [event] = web.events()
    assert (event["source"], event["state"], event["holds_up"]) == ("tick", "blocked", ["end"])
    assert (event["previous_state"], event["blocked_by"]) == ("ok", ["token"])
    pipeline.run("success", "tick")
    assert [(one["source"], one["healthy"]) for one in web.events()[1:]] == [("tick", True)]


@pytest.mark.parametrize("muted", ["token", "mid"])
def test_a_mute_lets_loose_no_alerts_about_a_failure_that_is_known(site, web, pipeline, muted):
    pipeline.install(mid=AFTER_TOKEN, end='after = ["mid"]')
    pipeline.run("success")
    if muted == "token":
        pipeline.run("failed")
    requests.mute(site.scope, [muted], "ann", pipeline.clock.now + DAY)
    pipeline.run("failed")
    pipeline.one_pass(HOUR)
    assert web.states() == [("token", "failed")]


def test_an_alert_that_a_mute_holds_back_speaks_for_nobody(site, web, pipeline):
    pipeline.install(mid=AFTER_TOKEN)
    web.will_answer(500, times=2)
    pipeline.run("failed")
    requests.mute(site.scope, ["token"], "ann", pipeline.clock.now + DAY)
    pipeline.one_pass(1)
    assert web.states() == [("mid", "blocked")]


@pytest.mark.parametrize("does_tick_come", [True, False])
def test_one_that_outlasts_its_cause_tells_after_its_next_tick(web, pipeline, does_tick_come):
    pipeline.install(tick=HOURLY, end='after = ["tick"]')
    pipeline.tick("failed")
    pipeline.run("success")
    pipeline.one_pass(45 * MINUTE)  # by which `token` is too old again
    assert web.states() == [("token", "failed"), ("token", "ok")]
    if does_tick_come:
        pipeline.tick()
    pipeline.one_pass(25 * MINUTE)
    assert web.states()[2:] == [("tick", "blocked")]
    pipeline.tick("success")
    assert web.states()[3:] == [("tick", "ok")]


@pytest.mark.parametrize(("retry", "told"), [("success", []), ("failed", [("token", "failed")])])
def test_it_waits_for_a_cause_that_is_retrying(web, pipeline, retry, told):
    pipeline.install('schedule = "59 * * * *"\nretry = "10m"', tick=HOURLY)
    pipeline.clock.now += 2 * HOUR - pipeline.clock.now % HOUR - 50
    change(pipeline.site, "tick", next_due_at=to_utc_text(pipeline.clock.now + 50))
    pipeline.systemd.fire("token")
    pipeline.settle({"token": "failed"})
    pipeline.tick()
    assert pipeline.systemd.states() == {"token": "retrying", "tick": "blocked"}
    pipeline.clock.sleep(15 * MINUTE)
    pipeline.settle({"token": retry})
    pipeline.one_pass(15 * MINUTE)
    assert web.states() == told


def test_a_failure_of_its_own_is_news_to_all(web, mailer, pipeline):
    pipeline.alerts += mailer.program
    pipeline.install(mid=f'{AFTER_TOKEN}\nmail_to = "own"', end='after = ["mid"]')
    pipeline.run("failed")
    pipeline.run("success", mid="failed")
    assert web.states() == [("token", "failed"), ("token", "ok"), ("mid", "failed")]
    assert (web.events()[2]["previous_state"], web.events()[2]["holds_up"]) == ("blocked", ["end"])
    assert mailer.subjects()[-1].endswith("has failed")


def test_a_rename_and_a_new_channel_add_no_alert_of_a_follower(web, mailer, pipeline):
    pipeline.install(old=AFTER_TOKEN)
    pipeline.run("failed")
    pipeline.alerts += mailer.to_ops
    pipeline.install(new=f'{AFTER_TOKEN}\nrenamed_from = "old"')
    pipeline.one_pass(1)
    pipeline.run("success")
    assert web.states() == [("token", "failed"), ("token", "ok")]
    assert [subject.split()[1] for subject in mailer.subjects()] == ["token", "token"]
    assert "Holds up: new" in mailer.mails()[0].get_content()


def test_an_incident_that_a_follower_has_opened_is_resolved(site, web, pipeline, monkeypatch):
    monkeypatch.setitem(pagerduty.ENDPOINTS, "us", f"http://{web.address}/us")
    site.write("urls", "pagerduty://Routing@api\n")
    pipeline.alerts = 'apprise_file = "urls"'
    pipeline.install(tick=HOURLY, mid=AFTER_TOKEN)
    for outcome in (None, "failed", "success"):
        pipeline.tick(outcome)
    pages = map(json.loads, web.bodies("/us"))
    assert [(one["event_action"], one["dedup_key"].split("/")[2]) for one in pages] == [
        *[("trigger", "tick"), ("trigger", "token")],
        *[("resolve", "token"), ("resolve", "tick")],
    ]


@pytest.mark.parametrize("seen_as", ["new", "running"])
@pytest.mark.parametrize("is_failure_seen", [True, False])
def test_previous_state_is_ok_though_no_pass_saw_that(web, pipeline, seen_as, is_failure_seen):
    pipeline.install()
    systemd = pipeline.systemd
    for status in ("success", "failed", *["success"] * (not is_failure_seen)):
        is_first = not pipeline.site.runs("token")
        if is_first and seen_as == "new":
            pipeline.one_pass(1)
        systemd.fire("token", "by-hand", Request())
        if is_first and seen_as == "running":
            pipeline.one_pass(1)
        systemd.end("token", status)
        pipeline.clock.sleep(1)
    pipeline.one_pass(1)
    assert (web.events()[0]["previous_state"], web.events()[0]["state"]) == ("ok", "failed")


def test_so_it_is_for_a_follower_that_was_last_seen_blocked(web, pipeline):
    pipeline.install(report=AFTER_TOKEN)
    pipeline.run("failed")
    systemd = pipeline.systemd
    systemd.fire("token", "by-hand", Request())
    systemd.end("token")
    systemd.dispatch()
    pipeline.one_pass(1)
    systemd.end("report")
    systemd.fire("report", "by-hand", Request())
    systemd.end("report", "failed")
    pipeline.one_pass(1)
    [event] = [one for one in web.events() if one["source"] == "report"]
    assert (event["previous_state"], event["state"]) == ("ok", "failed")


def test_a_block_that_0_3_has_told_of_gets_its_recovery(site, web, pipeline):
    pipeline.install(mid=AFTER_TOKEN)
    pipeline.run("failed")
    told = {name: {"at": pipeline.clock.now, "channels": ["webhook"]} for name in ("token", "mid")}
    outbox = {"format": 1, "states": {"token": "failed", "mid": "blocked"}, "told": told}
    site.path(OUTBOX_FILE).write_text(json.dumps(outbox))
    pipeline.one_pass(1)
    pipeline.run("success")
    assert web.states() == [("token", "failed"), ("token", "ok"), ("mid", "ok")]


def test_a_paused_follower_is_not_held_up(site, web, pipeline):
    pipeline.install(mid=AFTER_TOKEN, idle=AFTER_TOKEN)
    site.cli("pause", "idle")
    pipeline.run("failed")
    assert [event["holds_up"] for event in web.events()] == [["mid"]]
