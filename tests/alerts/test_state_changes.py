"""What is news, and to whom, when warnings, pauses, renames and chains come in between."""

import json

import pytest

from josh_units.alerts import channels
from josh_units.alerts.outbox import read_outbox
from josh_units.model.paths import LOGIN_LINE, OUTBOX_FILE
from tests.alerts.helpers import install, source
from tests.health.helpers import HOUR, add_run, ago, change

pytestmark = [pytest.mark.both_engines, pytest.mark.slow]


@pytest.fixture
def on_a_host(monkeypatch):
    """Under `--root` nothing is mailed unasked. These tests name a sendmail of their own."""
    monkeypatch.setattr(channels, "may_mail_unasked", lambda _: True)


def recipients(mailer):
    return [(mail["To"], mail["Subject"].split()[1]) for mail in mailer.mails()]


@pytest.mark.usefixtures("on_a_host")
@pytest.mark.parametrize(
    ("alerts", "own", "to"),
    [
        ("", "", ["root"]),
        ('heartbeat_url = "http://{}/beat"', "", ["root"]),
        ("", 'mail_to = "own"', ["own"]),
        ('mail_to = "ops"', "", ["ops"]),
        ('webhook_url = "http://{}/hook"', "", []),
        ("mail_root = false", "", []),
    ],
)
def test_root_is_mailed_what_has_no_other_channel(site, web, mailer, one_pass, alerts, own, to):
    install(site, mailer.program + alerts.format(web.address), source("a", own))
    add_run(site, "a", "failed")
    one_pass()
    assert recipients(mailer) == [(address, "a") for address in to]


def test_under_root_nobody_is_mailed_unasked(site, mailer, one_pass):
    install(site, mailer.program)
    add_run(site, "a", "failed")
    one_pass()
    site.cli("alert-test", code=2)
    assert mailer.mails() == []


@pytest.mark.usefixtures("on_a_host")
def test_a_mailer_or_a_channel_that_comes_later_hears_what_is_still_broken(
    site, web, mailer, one_pass
):
    install(site, mailer.program)
    sendmail = site.folder / "mail/sendmail"
    sendmail.chmod(0o644)
    for name, status in (("a", "failed"), ("b", "failed"), ("b", "success")):
        add_run(site, name, status, age=10)
        one_pass()
    assert read_outbox(site.scope).pending == []
    sendmail.chmod(0o755)
    one_pass()
    install(site, web.hook)
    one_pass()
    one_pass()
    assert (recipients(mailer), web.states()) == ([("root", "a")], [("a", "failed")])


def test_what_waits_for_a_mailer_that_never_works_is_bounded(site, mailer, one_pass):
    install(site, mailer.to_ops)
    mailer.exit_with(78)
    add_run(site, "b", "failed")
    for status in ["success", "failed"] * 13:
        add_run(site, "a", status)
        one_pass()
    waiting = [(event.source, event.state) for _, event in read_outbox(site.scope).pending]
    assert (len(waiting), waiting[0], waiting[-1]) == (21, ("b", "failed"), ("a", "failed"))


@pytest.mark.sqlite
def test_a_login_has_a_line_while_a_source_is_unhealthy(site, one_pass):
    install(site, "")
    line = site.path(LOGIN_LINE)
    add_run(site, "a", "failed", error="private")
    one_pass()
    assert line.read_text() == (
        "josh-units: 1 of 2 sources is unhealthy. See `sudo josh-units status`.\n"
    )
    add_run(site, "a")
    one_pass()
    assert not line.exists()
    site.database.write_bytes(b"x" * 5000)
    one_pass()
    assert "josh-units doctor" in line.read_text()
    site.cli("uninstall", "--yes")
    assert not line.exists()


@pytest.mark.parametrize(
    ("warnings", "told"),
    [
        (["one", "two", "two", "one", None, "one"], [0, 1, 5]),
        (["one", "one; two", "two"], [0, 1]),
        (["2 references are bad", "1 reference is bad", "3 references are bad"], [0, 2]),
        (["pid 4711 took 3.5s of 1,200", "pid 4712 took 12s of 1,300"], [0]),
        (["2026-01-01.csv failed", "2026-01-02.csv failed"], [0, 1]),
    ],
)
@pytest.mark.parametrize("is_each_run_seen", [True, False])
def test_each_new_warning_is_told_once(site, web, one_pass, warnings, told, is_each_run_seen):
    install(site, web.hook)
    one_pass()
    for warning in warnings:
        add_run(site, "a", warning=warning)
        if is_each_run_seen:
            one_pass()
    one_pass()
    assert [(e["kind"], e["healthy"], e["warning"], e["run_id"]) for e in web.events()] == [
        ("warning", True, warnings[index], index + 1) for index in told
    ]


def test_an_outbox_of_0_2_repeats_neither_failure_nor_warning(site, web, one_pass):
    install(site, web.hook)
    add_run(site, "a", "failed")
    add_run(site, "b", warning="old")
    told = {"a": {"outcome_run_id": 1}, "b": {"outcome_run_id": 2, "has_warning": True}}
    outbox = {"format": 1, "states": {"a": "failed", "b": "ok"}, "told": told}
    site.path(OUTBOX_FILE).write_text(json.dumps(outbox))
    one_pass()
    add_run(site, "b", warning="old; new")
    one_pass()
    assert [event["warning"] for event in web.events()] == ["old; new"]


@pytest.mark.parametrize("is_failure_seen", [True, False])
def test_a_pause_is_no_recovery(site, web, one_pass, is_failure_seen):
    install(site, web.hook)
    one_pass()
    add_run(site, "a", "failed")
    if is_failure_seen:
        one_pass()
    site.cli("pause", "a")
    one_pass()
    assert web.states() == [("a", "failed"), ("a", "paused")]
    assert ["recovered" in event["text"] for event in web.events()] == [False, False]
    assert web.events()[1]["reason"].endswith("it has not succeeded since it failed")
    site.cli("resume", "a")
    one_pass()
    assert web.states()[2:] == [("a", "failed")]


def test_a_rename_repeats_no_alert_and_loses_no_recovery(site, web, one_pass):
    install(site, web.hook, source("old"))
    for status in ("failed", "success", "failed"):
        add_run(site, "old", status, age=10, warning="few rows")
        one_pass()
    before = len(web.events())
    install(site, web.hook, source("new", 'renamed_from = "old"'))
    one_pass()
    add_run(site, "new")
    one_pass()
    assert web.states()[before:] == [("new", "ok")]


def follower(name, *after, keys=""):
    return f'[source.{name}]\ncommand = "true"\nafter = {list(after)}\n{keys}\n'


def test_a_tolerated_failure_is_tolerated_in_all_that_it_blocks(site, web, one_pass):
    up = source("up", "alert_after_failures = 2")
    install(site, web.hook, up, follower("mid", "up"), follower("end", "mid"))
    add_run(site, "up", "failed")
    one_pass()
    assert (site.states()["end"], web.events()) == ("blocked", [])
    assert 'source_healthy{source="end"} 1' in site.cli("metrics").stdout
    add_run(site, "up", "failed")
    one_pass()
    assert web.states() == [("up", "failed")]
    assert web.events()[0]["holds_up"] == ["mid", "end"]


def test_a_follower_that_is_overdue_or_has_another_blocker_is_told(site, web, one_pass):
    ups = source("up", "alert_after_failures = 2"), source("strict")
    due = follower("due", "up", keys='expect_every = "1h"')
    install(site, web.hook, *ups, due, follower("both", "up", "strict"))
    add_run(site, "up", "failed")
    add_run(site, "strict", "failed")
    change(site, "due", mode_changed_at=ago(2 * HOUR))
    one_pass()
    assert web.states() == [("strict", "failed"), ("due", "blocked")]
    assert web.events()[0]["holds_up"] == ["both"]


def test_a_follower_is_not_told_of_in_the_moment_before_it_is_let_go(site, web, one_pass):
    install(site, web.hook, source("up", "alert_after_failures = 2"), follower("next", "up"))
    add_run(site, "up", "failed")
    site.sql(
        """INSERT INTO ingestion_queue (source, cause, queued_at, held_by, held_detail, held_at)
           VALUES ('next', 'after', ?1, 'blocked', 'up', ?1)""",
        ago(HOUR),
    )
    add_run(site, "up", age=1)
    one_pass()
    assert web.events() == []
    one_pass(400)  # no dispatcher has come
    assert web.states() == [("next", "late")]
