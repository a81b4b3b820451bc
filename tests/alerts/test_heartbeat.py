"""The heartbeat means "I would tell you if something were wrong"."""

import os

import pytest

from josh_units.health import drift, self_check
from josh_units.host.manager import Manager
from josh_units.model.paths import HOST_FILE
from josh_units.services import health_pass
from josh_units.store import Store
from tests.alerts.helpers import install
from tests.health.helpers import HOUR, MINUTE, add_run

pytestmark = pytest.mark.slow


def test_a_refusal_breaks_a_channel_until_alert_test_is_accepted(site, web, mailer, one_pass):
    install(site, web.hook + web.beat + mailer.to_ops)
    web.will_answer(404, "no_service", times=3)
    add_run(site, "a", warning="few rows")
    assert "The heartbeat is withheld" in one_pass()
    one_pass()
    assert web.pings() == 0
    assert "alerts by webhook have not arrived" in mailer.mails()[1].get_content()
    assert "404: no_service" in site.cli("check", code=2).stdout
    assert [row["channel"] for row in site.json("alert-test")] == [
        "webhook",
        "mail ops",
        "heartbeat",
    ]
    assert web.pings() == 1
    site.cli("check", code=1)
    one_pass()
    assert web.pings() == 2
    broken, trial, mended = mailer.subjects()[1:]
    assert broken.endswith(" has failed")
    assert "a test alert" in trial
    assert mended.endswith(" is OK again")


def test_a_channel_that_stops_refusing_is_mended_by_the_next_pass(site, web, one_pass):
    install(site, web.hook + web.beat)
    web.refuses = lambda _, body: bool(body)
    add_run(site, "a", "failed")
    for _ in range(3):
        one_pass(HOUR)
    assert web.accepted == []
    web.refuses = lambda *_: False
    for _ in range(2):
        one_pass()
    [notice] = web.events()
    assert ("has refused alerts" in notice["text"], web.pings()) == (True, 2)


def test_a_refusal_of_alert_test_breaks_a_channel_too(site, web, one_pass):
    install(site, web.hook + f'heartbeat_url = "http://{web.address}/beat"')
    web.will_answer(404, times=2)
    web.will_answer(404, path="/beat", times=2)
    assert "no delivery by webhook, heartbeat" in site.cli("alert-test", code=1).stderr
    one_pass()
    assert web.pings() == 0


def test_15_minutes_of_failures_break_a_channel_until_it_delivers(site, web, mailer, one_pass):
    install(site, web.hook + web.beat + mailer.to_ops)
    mailer.exit_with(75)
    add_run(site, "a", "failed")
    one_pass()
    one_pass(14 * MINUTE)
    assert (web.pings(), web.states()) == (2, [("a", "failed")])
    one_pass(MINUTE + 1)
    assert (web.pings(), web.states()[1:]) == (2, [("units", "failed")])
    mailer.exit_with(0)
    one_pass()
    assert (web.pings(), web.states()[2:]) == (3, [("units", "ok")])


def test_a_database_that_cannot_be_written_withholds_the_heartbeat(site, web, one_pass):
    install(site, web.hook + web.beat)
    site.sql(
        "CREATE TRIGGER no_room BEFORE INSERT ON ingestion_last_pass"
        " BEGIN SELECT RAISE(ABORT, 'no room'); END"
    )
    one_pass()
    assert (web.pings(), web.states()) == (0, [("units", "failed")])
    assert "writing to the database fails" in site.cli("check", code=2).stdout


@pytest.mark.parametrize(("module", "step"), [(health_pass, "clean_up"), (drift, "find_drift")])
def test_a_step_that_keeps_failing_withholds_the_heartbeat(site, web, one_pass, module, step):
    install(site, web.hook + web.beat)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, step, lambda *_: 1 / 0)
        for _ in range(4):
            one_pass()
    assert (web.pings(), web.states()) == (2, [("units", "failed")])
    assert "division by zero" in site.cli("check", code=2).stdout
    one_pass()
    assert (web.pings(), web.states()[1:]) == (3, [("units", "ok")])


def test_a_heartbeat_that_keeps_failing_is_alerted_on(site, web, one_pass):
    install(site, web.hook + web.beat)
    web.will_answer(404, path="/beat", times=6)
    for _ in range(4):
        one_pass()
    assert (web.pings(), web.states()) == (1, [("units", "failed"), ("units", "ok")])


@pytest.mark.parametrize("latest", ["pass", "install", "boot"])
@pytest.mark.parametrize("minutes", [14, 16])
def test_silence_counts_from_the_last_pass_install_or_boot(
    site, clock, monkeypatch, latest, minutes
):
    install(site, "")
    ages = {"pass": HOUR, "install": HOUR, "boot": HOUR, latest: minutes * MINUTE}
    site.path("/run/josh-units").mkdir(parents=True, exist_ok=True)
    self_check.write_pass_result(site.scope, [], clock.now - ages["pass"])
    os.utime(site.path(HOST_FILE), (0, clock.now - ages["install"]))
    monkeypatch.setattr(self_check, "seconds_since_boot", lambda: ages["boot"])
    assert self_check.read_troubles(site.scope) == []
    monkeypatch.setattr(Manager, "is_running", True)
    assert len(self_check.read_troubles(site.scope)) == (minutes > 15)


def test_troubles_that_take_turns_are_each_told_once(site, web, one_pass):
    install(site, web.hook)
    for module, step in [(health_pass, "read_raw_snapshot"), (Store, "record_pass")] * 2:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(module, step, lambda *_: 1 / 0)
            one_pass()
    assert web.states() == [("units", "failed")] * 2
