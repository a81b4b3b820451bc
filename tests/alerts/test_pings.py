"""`ping_url_file`: what Healthchecks hears of a source's runs."""

import os
from uuid import UUID

import pytest

from josh_units.alerts import channels
from josh_units.host.manager import Service
from josh_units.services import courier
from tests.alerts.helpers import install
from tests.health.helpers import DAY, HOUR, MINUTE

pytestmark = [pytest.mark.both_engines, pytest.mark.slow]

CHECK = "/5bf66975-d4c7-4bf5-bcc8-b8d8a82ea278"


def pinged(site, web, keys='command = "true"', path=CHECK, alerts=""):
    site.write("url", f"\ufeffhttp://{web.address}{path} \r\n")
    install(site, alerts, f'[source.a]\nping_url_file = "url"\n{keys}\n')


def pings(web):
    paths = (one.path for one in web.accepted if one.path.startswith(CHECK))
    return [path.removeprefix(f"{CHECK}/").partition("?")[0] for path in paths]


def rids(web):
    return [UUID(one.path.partition("rid=")[2]) for one in web.accepted]


@pytest.mark.parametrize(
    ("keys", "end"),
    [
        ('command = "true"', "0"),
        ('command = "exit 3"', "3"),
        ('command = "exit 24"\nok_exit_codes = [24]', "0"),
        ('command = "echo 0 > $JOSH_RECORDS_FILE"\nmin_records = 1', "fail"),
        ('command = "sleep 60"\ntimeout = "1s"', "fail"),
        ('command = "kill -KILL $PPID"', "fail"),
    ],
)
def test_a_run_sends_its_start_and_how_it_ended(site, web, one_pass, keys, end):
    pinged(site, web, keys)
    site.cli("run", "a", code=None)
    one_pass()
    one_pass()
    assert pings(web) == ["start", end]
    assert len(set(rids(web))) == 1
    assert {one.headers["Content-Length"] for one in web.accepted} == {"0"}  # so, by POST


def test_a_slug_keeps_its_query(site, web, one_pass):
    pinged(site, web, path="/key/backup/?create=1")
    site.cli("run", "a")
    one_pass()
    rid = rids(web)[0]
    assert [one.path for one in web.accepted] == [
        f"/key/backup/{word}?create=1&rid={rid}" for word in ("start", "0")
    ]


def test_a_series_of_retries_has_one_end(site, web, one_pass):
    pinged(site, web, 'mode = "on-demand"\ncommand = "exit 3"\nretry = ["1h"]')
    site.cli("trigger", "a", code=None)
    one_pass()
    assert pings(web) == ["start"]
    site.bring_retries_forward()
    site.cli("health-pass")
    assert pings(web) == ["start", "start", "3"]


def test_backfills_and_skips_send_nothing(site, web, one_pass):
    pinged(site, web, 'mode = "on-demand"\ncommand = "true"\nonly_if = "test -e here"')
    site.cli("trigger", "a")
    (site.work("a") / "here").touch()
    site.cli("backfill", "a")
    one_pass()
    assert ([run["mode"] for run in site.runs("a")], pings(web)) == (["backfill"], [])


@pytest.mark.parametrize(("keys", "rings"), [("", 0), ('ping_url_file = "url"', 2)])
def test_only_a_source_that_has_a_check_rings(site, systemd, keys, rings):
    site.install(f'[source.a]\ncommand = "true"\n{keys}')
    systemd.fire("a", "by-hand")
    systemd.end("a")
    assert systemd.woken.count(Service.COURIER) == rings
    assert len(site.sql("SELECT * FROM ingestion_notices")) == rings


def test_after_an_outage_only_the_last_run_is_told_of(site, web, one_pass):
    pinged(site, web, 'command = "test -e here"', alerts=web.hook)
    site.cli("run", "a", code=1)
    web.will_answer(503, f"no {CHECK}", path=f"{CHECK}/start", times=2)
    said = one_pass()
    (site.work("a") / "here").touch()
    site.cli("run", "a")
    said += one_pass(20 * MINUTE)
    assert "the pings of a fail (the server answered 503" in site.cli("doctor", code=1).stdout
    stored = str(site.sql("SELECT * FROM ingestion_notices"))
    assert CHECK[1:] not in said + stored + str(web.events())
    one_pass()
    assert pings(web) == ["start", "0"]
    assert [state for name, state in web.states() if name == "units"] == ["misconfigured", "ok"]


def test_a_ping_that_was_throttled_is_sent_again(site, web, one_pass):
    pinged(site, web)
    site.cli("run", "a")
    web.will_answer(200, "OK (rate limited)", path=f"{CHECK}/0")
    for _ in range(3):
        one_pass(MINUTE)
    assert pings(web) == ["start", "0", "0"]


def test_a_success_of_more_than_a_day_ago_is_not_passed_off_as_news(site, web, one_pass):
    pinged(site, web)
    site.cli("run", "a")
    one_pass(DAY + HOUR)
    assert (pings(web), site.sql("SELECT * FROM ingestion_notices")) == ([], [])


def test_alert_test_finds_a_bad_url_and_leaves_the_check_as_it_is(site, web):
    pinged(site, web)
    assert site.cli("alert-test").stdout == "ping a: delivered\n"
    web.will_answer(200, "OK (not found)", path=f"{CHECK}/log")
    assert "knows no check" in site.cli("alert-test", code=1).stdout
    for text, said in ((f"http://{web.address}{CHECK}/start", "with /start"), ("x", "not a URL")):
        site.write("url", text)
        assert said in site.cli("alert-test", code=1).stdout
    (site.folder / "url").unlink()
    assert "No such file" in site.cli("alert-test", code=1).stdout
    assert pings(web) == ["log", "log"]


def test_a_ping_goes_before_the_mails_that_still_wait(site, web, monkeypatch):
    def send_mail(*_, **__):
        seen.append(pings(web))
        if len(seen) == 1:
            site.cli("run", "a")

    pinged(site, web, 'command = "echo hi"\nmail_output = true\nmail_to = "own"')
    site.cli("run", "a")
    site.cli("run", "a")
    site.sql("DELETE FROM ingestion_notices WHERE kind != 'output'")
    os.mkfifo(fifo := site.path(Service.COURIER))
    seen = []
    monkeypatch.setattr(channels, "send_mail", send_mail)
    with open(fifo, "r+b", buffering=0):  # as systemd holds it
        courier.deliver_notices(site.scope, print)
    assert seen == [[], ["start", "0"], ["start", "0"]]
