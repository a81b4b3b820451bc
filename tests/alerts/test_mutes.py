"""What a mute holds back, and what is told when it ends."""

import pytest

from josh_units.alerts.outbox import read_outbox
from josh_units.model.paths import LOGIN_LINE
from tests.alerts.helpers import install, source
from tests.health.helpers import DAY, HOUR, add_run

pytestmark = [pytest.mark.both_engines, pytest.mark.slow]


def mute(site, length="2d"):
    site.cli("mute", "a", "--for", length)


@pytest.mark.parametrize(
    ("before", "during", "told"),
    [
        ([], ["failed"], [("change", "failed")]),
        ([], ["failed", "success"], []),
        ([], ["failed", "success", "failed"], [("change", "failed")]),
        (["failed"], [], [("reminder", "failed")]),
        (["failed"], ["success"], [("change", "ok")]),
        (["failed"], ["success", "failed", "success"], [("change", "ok")]),
    ],
)
@pytest.mark.parametrize("is_each_run_seen", [True, False])
@pytest.mark.parametrize("ends_by", ["unmute", "time"])
def test_its_end_tells_what_stands(
    site, web, mailer, one_pass, before, during, told, is_each_run_seen, ends_by
):
    install(site, web.hook + mailer.to_ops)
    for status in before:
        add_run(site, "a", status, age=20)
    one_pass()
    mute(site)
    one_pass()
    for status in during:
        add_run(site, "a", status, age=10)
        if is_each_run_seen:
            one_pass(HOUR * 13)
    assert len(web.events()) == len(mailer.mails()) == len(before)
    if ends_by == "unmute":
        site.cli("unmute", "a")
    one_pass(3 * DAY if ends_by == "time" else 0)
    one_pass()
    assert [(one["kind"], one["state"]) for one in web.events()[len(before) :]] == told
    assert len(mailer.mails()) == len(before) + len(told)


def test_it_holds_what_waits_without_breaking_the_channel(site, web, one_pass):
    install(site, web.hook + web.beat)
    web.will_answer(500)
    add_run(site, "a", "failed")
    one_pass()
    mute(site)
    one_pass()
    one_pass(HOUR)
    assert (web.events(), web.pings()) == ([], 3)
    add_run(site, "b", "failed")
    one_pass()
    assert web.states() == [("b", "failed")]
    site.cli("unmute", "a")
    one_pass()
    one_pass()
    assert web.states() == [("b", "failed"), ("a", "failed")]
    assert read_outbox(site.scope).pending == []


@pytest.mark.sqlite
def test_it_holds_through_a_rename_and_a_damaged_database(site, web, one_pass):
    install(site, web.hook)
    web.will_answer(500)
    add_run(site, "a", "failed")
    one_pass()
    mute(site)
    install(site, web.hook, source("c", 'renamed_from = "a"'))
    one_pass()
    site.database.write_bytes(b"x" * 5000)
    one_pass()
    assert web.states() == [("units", "failed")]
    one_pass(3 * DAY)
    assert web.states()[1:] == [("a", "failed")]


def test_only_a_warning_that_still_stands_is_told(site, web, one_pass):
    install(site, web.hook)
    mute(site)
    one_pass()
    for warning in ("one", "two"):
        add_run(site, "a", warning=warning, age=10)
        one_pass()
    site.cli("unmute", "a")
    one_pass()
    assert [one["warning"] for one in web.events()] == ["two"]


def test_a_failure_after_its_end_is_told_though_no_pass_came_between(site, web, one_pass):
    install(site, web.hook)
    one_pass()
    mute(site, "1h")
    one_pass()
    for status in ("failed", "success"):
        add_run(site, "a", status, age=-2 * HOUR)
    one_pass(3 * HOUR)
    assert web.states() == [("a", "failed"), ("a", "ok")]


def test_the_state_stays_true_for_check_logins_and_metrics(site, one_pass):
    install(site, "")
    add_run(site, "a", "failed")
    mute(site)
    one_pass()
    assert "unhealthy: a failed (muted)" in site.cli("check", code=2).stdout
    assert "1 of 2 sources is unhealthy (1 muted)." in site.path(LOGIN_LINE).read_text()
    metrics = site.cli("metrics").stdout
    assert 'josh_units_source_healthy{source="a"} 0' in metrics
    assert 'josh_units_mute_end_timestamp_seconds{source="a"}' in metrics
    assert 'josh_units_mute_end_timestamp_seconds{source="b"}' not in metrics


def test_an_only_if_is_alerted_on_only_once_it_has_said_no_for_too_long(site, web, one_pass):
    install(site, web.hook, source("a", 'only_if = "false"'))
    site.cli("trigger", "a")
    one_pass()
    assert site.sql("SELECT reason FROM ingestion_skips") == [{"reason": "condition"}]
    assert web.events() == []
    assert "held_back_since_timestamp_seconds{" in site.cli("metrics").stdout
    one_pass(8 * DAY)
    [event] = web.events()
    assert (event["state"], event["next_command"]) == ("late", "sudo josh-units why a")
    assert "max_held_back allows; its only_if has said no since " in event["reason"]
