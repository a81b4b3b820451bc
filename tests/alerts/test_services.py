"""Healthchecks, Apprise and PagerDuty, as they define themselves."""

import json
from types import SimpleNamespace

import apprise
import pytest

from josh_units.alerts import pagerduty, readiness
from josh_units.config.loader import as_installed
from josh_units.host.scope import users_scope
from tests.alerts.helpers import install
from tests.health.helpers import DAY, add_run

LONG = {"error": "é" * 500, "output": "@a " * 330}


@pytest.mark.parametrize(
    ("answer", "said"), [("OK (not found)", "knows no check"), ("OK (rate limited)", "too many")]
)
def test_a_heartbeat_that_healthchecks_throws_away_fails_the_test(site, web, answer, said):
    install(site, web.beat)
    web.will_answer(200, answer, path="/beat")
    assert said in site.cli("alert-test", code=1).stdout
    web.will_answer(200, "OK", path="/beat")
    site.cli("alert-test")


@pytest.mark.parametrize(
    ("answer", "told"), [("OK (not found)", [("units", "failed")]), ("OK (rate limited)", [])]
)
def test_a_mistyped_heartbeat_is_alerted_on_and_a_burst_is_not(site, web, one_pass, answer, told):
    install(site, web.hook + web.beat)
    web.will_answer(200, answer, path="/beat", times=3)
    for _ in range(3):
        one_pass()
    assert web.states() == told


@pytest.mark.parametrize(("options", "limits"), [("", (45, 45)), ("?rto=7", (45, 7))])
def test_apprise_waits_as_long_as_we_do(site, web, one_pass, monkeypatch, options, limits):
    given = []

    def post(*_, timeout, **__):
        given.append(timeout)
        return SimpleNamespace(status_code=200)

    for way in ("requests.post", "requests.request"):
        monkeypatch.setattr(way, post)
    site.write("urls", f"json://{web.address}/topic{options}\n")
    install(site, 'apprise_file = "urls"\ntimeout = "45s"')
    add_run(site, "a", "failed")
    one_pass()
    assert given == [limits]


@pytest.mark.parametrize(("body", "title"), [(160, 0), (512, 0), (1024, 250), (1024, 10)])
def test_a_message_keeps_to_its_services_limits(site, web, one_pass, monkeypatch, body, title):
    service = type(apprise.Apprise.instantiate(f"json://{web.address}"))
    monkeypatch.setattr(service, "body_maxlen", body)
    monkeypatch.setattr(service, "title_maxlen", title)
    site.write("urls", f"json://{web.address}/topic\n")
    install(site, 'apprise_file = "urls"')
    add_run(site, "a", "failed", **LONG)
    one_pass()
    [sent] = map(json.loads, web.bodies("/topic"))
    assert len(sent["message"]) <= body
    assert len(sent["title"]) <= title
    assert " has failed" in sent["message"]


@pytest.mark.parametrize("letter", ["x", "&", "@a ", "\U0001f600"])
def test_discord_and_ntfy_take_the_longest_alert(site, web, one_pass, letter):
    site.write("urls", f"ntfy://{web.address}/topic\n")
    install(site, web.hook + 'apprise_file = "urls"')
    text = letter * 1000
    add_run(site, "a", "failed", error=text, output=text, warning=f"also {text}")
    one_pass()
    [event], [for_ntfy] = web.events(), web.bodies("/")
    assert len(event["text"].encode("utf-16-le")) <= 2 * 2000
    assert len(event["output"]) == 1000
    message = json.loads(for_ntfy)["message"]
    assert (len(message.encode()) < 4096, len(for_ntfy.encode()) < 8192) == (True, True)
    for text in (event["text"], message):
        assert text.endswith("...\nNext: sudo josh-units why a")


@pytest.mark.parametrize(("refused", "counted"), [("GET", "POST"), ("", "POST"), ("POST", "GET")])
def test_the_heartbeat_is_a_post_unless_the_server_refuses_that(site, web, refused, counted):
    install(site, web.beat)
    web.refuses = lambda method, _: method == refused
    site.cli("alert-test")
    assert [one.method for one in web.accepted] == [counted]


WORKFLOW = "a.b.environment.api.powerplatform.com:443"
OF_TEAMS = f"https://{WORKFLOW}/powerautomate/automations/direct/workflows/1/triggers/manual"


@pytest.mark.parametrize(
    ("url", "version", "said"),
    [
        (f"workflows://{WORKFLOW}/1/s3cret", "1.2.0", "Apprise 1.2.0 cannot reach Teams"),
        (f"{OF_TEAMS}/paths/invoke?sig=s3cret", "1.9.3", "Apprise 1.9.3 cannot reach Teams"),
        ("msteams://team/a/b/s3cret", "1.2.0", "retired the connectors of Teams"),
        (f"{OF_TEAMS}/paths/invoke?sig=s3cret", "1.10.0", None),
        ("ntfy://topic", "1.2.0", None),
    ],
)
def test_install_says_if_apprise_cannot_reach_teams(site, monkeypatch, url, version, said):
    if not said and not apprise.Apprise().add(url):
        pytest.skip("the Apprise that is installed is too old to pass for a new one")
    monkeypatch.setattr(apprise, "__version__", version)
    site.write("urls", url)
    install(site, 'apprise_file = "urls"')  # which sends nothing
    config, here = as_installed(site.scope), users_scope()
    found = [*readiness.obstacles(here, config.alerts), *readiness.channel_warnings(here, config)]
    assert [said in one.message and "mail_to" in one.hint for one in found] == [True] * bool(said)
    assert "s3cret" not in str(found)


@pytest.fixture
def pages(site, web, monkeypatch):
    for region in pagerduty.ENDPOINTS:
        monkeypatch.setitem(pagerduty.ENDPOINTS, region, f"http://{web.address}/{region}")
    site.write("urls", "pagerduty://Routing@api/box/db?region=eu&group=ops&+team=data\n")
    install(site, 'apprise_file = "urls"')
    return lambda: list(map(json.loads, web.bodies("/eu")))


def test_each_source_has_one_incident_which_its_recovery_resolves(site, one_pass, pages):
    add_run(site, "a", "failed", **LONG)
    add_run(site, "b", "failed")
    one_pass()
    one_pass(2 * DAY)
    add_run(site, "a")
    one_pass()
    a, b, recovery = pages()
    assert [one["event_action"] for one in pages()] == ["trigger", "trigger", "resolve"]
    assert recovery["dedup_key"] == a["dedup_key"] != b["dedup_key"]
    assert a["routing_key"] == recovery["routing_key"] == "Routing"
    payload = a["payload"]
    assert len(payload["summary"].encode()) <= 1024
    assert [payload[key] for key in ("severity", "source", "group")] == ["critical", "box", "ops"]
    assert payload["custom_details"]["team"] == "data"
    assert "Next: sudo josh-units why a" in payload["custom_details"]["alert"]


def test_a_warning_neither_resolves_nor_joins_the_incident_of_a_failure(site, one_pass, pages):
    add_run(site, "a", warning="odd")
    one_pass()
    add_run(site, "a", "failed")
    one_pass()
    warning, failure = pages()
    assert (warning["event_action"], warning["payload"]["severity"]) == ("trigger", "warning")
    assert warning["dedup_key"] != failure["dedup_key"]


def test_an_unusual_run_pages_nobody(site, one_pass, pages):
    add_run(site, "a", warning="odd; loaded 1 record", unusual="loaded 1 record")
    add_run(site, "b", warning="loaded 1 record", unusual="loaded 1 record")
    one_pass()
    [page] = pages()
    assert ("odd" in str(page), "loaded" in str(page)) == (True, False)
