"""An alert arrives, whatever else goes wrong."""

import errno
import json
import shutil
import socket
import ssl
import subprocess
from base64 import b64decode
from email.utils import formatdate

import pytest

from josh_units.alerts import channels
from josh_units.alerts.events import Event
from josh_units.alerts.outbox import Sender, read_outbox
from josh_units.alerts.transport import Refused
from josh_units.host import files
from josh_units.host.settings import Alerts
from josh_units.model.paths import (
    ALERTS_FILE,
    HOST_FILE,
    OUTBOX_FILE,
    SOURCES_DIR,
    SPARE_OUTBOX_FILE,
)
from tests.alerts.helpers import install, source
from tests.health.helpers import MINUTE, add_run

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("status", [400, 404, 413])
def test_a_refused_event_is_set_aside_and_blocks_no_other(site, web, one_pass, status):
    install(site, web.hook)
    web.will_answer(status, "invalid_payload " + "x" * 5000, times=2)
    add_run(site, "a", "failed")
    add_run(site, "b", "failed")
    said = one_pass()
    assert f"answered {status}: invalid_payload" in said
    assert len(said) < 1000
    one_pass()
    assert web.states() == [("b", "failed")]
    assert [event.source for _, event in read_outbox(site.scope).set_aside] == ["a"]


def test_a_refused_event_goes_again_without_its_details(site, web, one_pass):
    install(site, web.hook + web.beat)
    web.refuses = lambda _, body: "DROP TABLE" in body
    add_run(site, "a", "failed", error="DROP TABLE", output="DROP TABLE", warning="DROP TABLE")
    one_pass()
    assert (web.states(), web.pings()) == ([("a", "failed")], 1)
    assert web.events()[0]["next_command"] == "sudo josh-units why a"


def test_what_apprise_fails_on_for_15_minutes_goes_without_its_details(site, web, one_pass):
    site.write("urls", f"json://{web.address}/topic\n")
    install(site, 'apprise_file = "urls"\n' + web.beat)
    web.refuses = lambda _, body: "DROP TABLE" in body
    add_run(site, "a", "failed", output="DROP TABLE")
    one_pass()
    one_pass(14 * MINUTE)
    assert web.bodies("/topic") == []
    one_pass(2 * MINUTE)
    assert ([" has failed" in one for one in web.bodies("/topic")], web.pings()) == ([True], 3)


def test_an_answer_that_repeats_the_url_does_not_give_it_away(site, web, one_pass):
    install(site, f'webhook_url = "http://{web.address}/s3cret"')
    web.will_answer(404, "Cannot POST /s3cret", path="/s3cret", times=2)
    add_run(site, "a", "failed")
    assert "404: Cannot POST /...\n" in one_pass()


def test_a_short_retry_after_is_waited_for_in_the_same_pass(site, web, one_pass, clock):
    install(site, web.hook)
    web.will_answer(429, retry_after="7")
    add_run(site, "a", "failed")
    began = clock.now
    one_pass()
    assert (web.states(), clock.now) == ([("a", "failed")], began + 7)


def test_a_server_that_always_asks_for_a_short_wait_does_not_hold_the_pass(site, web, one_pass):
    install(site, web.hook)
    web.will_answer(429, retry_after="30", times=10)
    add_run(site, "a", "failed")
    assert "kept for the next pass" in one_pass()


@pytest.mark.parametrize("as_date", [False, True])
def test_a_long_retry_after_is_obeyed_by_later_passes(site, web, one_pass, clock, as_date):
    install(site, web.hook)
    date = formatdate(clock.now + 400, usegmt=True)
    web.will_answer(503, retry_after=date if as_date else "400")
    add_run(site, "a", "failed")
    one_pass()
    one_pass(5 * MINUTE)
    assert web.states() == []
    one_pass(5 * MINUTE)
    assert web.states() == [("a", "failed")]


@pytest.mark.parametrize(
    ("login", "meant"), [("token", b"token:"), ("me:p%40ss:w", b"me:p@ss:w"), (":key", b":key")]
)
def test_a_login_in_the_url_is_basic_authentication(site, web, one_pass, login, meant):
    install(site, f'webhook_url = "http://{login}@{web.address}/hook"')
    add_run(site, "a", "failed")
    one_pass()
    scheme, credentials = web.accepted[0].headers["Authorization"].split()
    assert (scheme, b64decode(credentials)) == ("Basic", meant)


def test_a_login_in_netrc_is_not_sent(site, web, one_pass, monkeypatch):
    monkeypatch.setenv("NETRC", str(site.write("netrc", "default login me password s3cret")))
    install(site, web.beat)
    one_pass()
    assert "Authorization" not in web.accepted[0].headers


@pytest.mark.parametrize("status", [301, 302, 307])
def test_a_redirect_fails_an_alert_and_is_followed_by_a_ping(site, web, one_pass, status):
    install(site, web.hook + web.beat)
    web.will_answer(status, to="/moved-hook")
    web.will_answer(status, path="/beat", to="/moved-beat")
    add_run(site, "a", "failed")
    assert f"kept for the next pass: the server answered {status}" in one_pass()
    assert [(one.method, one.path) for one in web.accepted] == [("POST", "/moved-beat")]


def test_a_closed_port_is_named_without_the_url(site, one_pass):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        install(site, f'webhook_url = "http://127.0.0.1:{closed.getsockname()[1]}/s3cret"')
        add_run(site, "a", "failed")
        assert "kept for the next pass: Connection refused" in one_pass()


def test_the_proxy_of_the_environment_is_used(site, web, one_pass, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://{web.address}")
    monkeypatch.setenv("no_proxy", "")
    install(site, web.beat)
    one_pass()
    assert [request.path for request in web.accepted] == [f"http://{web.address}/beat"]


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_a_certificate_counts_only_if_the_host_trusts_it(site, web, one_pass, monkeypatch):
    certificate, key = site.folder / "certificate", site.folder / "key"
    command = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes"]
    command += ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command, "-keyout", key, "-out", certificate], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    web.socket = context.wrap_socket(web.socket, server_side=True)
    install(site, web.beat.replace("http:", "https:"))
    assert "certificate verify failed" in one_pass()
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    one_pass()
    assert web.pings() == 1


def test_mail_for_a_removed_address_is_dropped(site, mailer, one_pass):
    install(site, mailer.program + 'mail_to = ["ops", "gone"]', source("a", 'mail_to = "left"'))
    mailer.exit_with(75)
    add_run(site, "a", "failed")
    one_pass()
    install(site, mailer.to_ops, source("a"))
    mailer.exit_with(0)
    assert "mail gone is gone, and never got: a on" in one_pass(20 * MINUTE)
    assert {mail["To"] for mail in mailer.mails()} == {"ops"}
    assert read_outbox(site.scope).failing == {}


@pytest.mark.parametrize("url", ["json://{}/topic", "ntfy://{}/topic"])
def test_apprise_sends_one_message_for_all(site, web, one_pass, url):
    site.write("urls", f"# the team\n{url.format(web.address)}\n")
    install(site, 'apprise_file = "urls"')
    add_run(site, "a", "failed", output="<!channel> @everyone")
    add_run(site, "b", "failed")
    one_pass()
    [request] = web.accepted
    sent = json.loads(request.body)
    assert sent["title"].endswith(": 2 failed")
    assert "Next: sudo josh-units why b" in sent["message"]
    assert "<\u200b!channel> @\u200beveryone" in sent["message"]


def test_one_apprise_url_that_fails_makes_no_other_repeat(site, web, one_pass):
    site.write("urls", f"json://{web.address}/s3cret\njson://{web.address}/other\n")
    install(site, 'apprise_file = "urls"')
    web.will_answer(500, path="/s3cret")
    add_run(site, "a", "failed")
    assert "s3cret" not in one_pass() + site.path(OUTBOX_FILE).read_text()
    one_pass()
    assert [request.path for request in web.accepted] == ["/other", "/s3cret"]


def test_alerts_wait_while_the_apprise_file_is_missing(site, web, one_pass):
    install(site, 'apprise_file = "urls"')
    add_run(site, "a", "failed")
    assert "No such file" in one_pass()
    site.write("urls", f"json://{web.address}/topic\n")
    one_pass()
    assert len(web.accepted) == 1


@pytest.mark.parametrize(
    ("url", "service"),
    [
        ("https://discord.com/api/webhooks/1/s3cret", "Discord"),
        ("https://firm.webhook.office.com/webhookb2/s3cret", "Microsoft Teams"),
        ("https://ntfy.sh/s3cret", "ntfy"),
        ("https://chat.googleapis.com/v1/spaces/s3cret", "Google Chat"),
        ("https://discord.com/api/webhooks/1/s3cret/slack", None),
        ("https://hooks.slack.com/services/s3cret", None),
        ("https://notdiscord.com/s3cret", None),
    ],
)
def test_install_warns_of_a_webhook_that_does_not_take_our_json(site, url, service):
    warnings = install(site, f'webhook_url = "{url}"')["warnings"]  # which sends nothing
    assert [f"{service}'s" in one and "s3cret" not in one for one in warnings] == (
        [True] if service else []
    )


@pytest.mark.parametrize("is_known", [True, False])
def test_a_failure_and_recovery_between_two_passes_are_both_told(site, web, one_pass, is_known):
    install(site, web.hook)
    if is_known:
        one_pass()
    add_run(site, "a", "failed", age=20, error="boom")
    add_run(site, "a", age=10)
    one_pass()
    one_pass()
    assert web.states() == [("a", "failed"), ("a", "ok")]
    assert web.events()[0]["error"] == "boom"
    assert web.events()[0]["next_command"] == "sudo josh-units logs a --run 1"


def test_a_tolerated_failure_between_two_passes_is_no_news(site, web, one_pass):
    install(site, web.hook, source("a", "alert_after_failures = 2"))
    one_pass()
    add_run(site, "a", "failed", age=20)
    add_run(site, "a", age=10)
    one_pass()
    assert web.states() == []


def test_with_no_room_for_the_outbox_nothing_repeats_or_is_lost(site, web, one_pass, monkeypatch):
    def write_on_full_disk(path, *rest):
        if path == site.scope.at(OUTBOX_FILE):
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, *rest)

    install(site, web.hook + web.beat)
    write = files.write_atomically
    monkeypatch.setattr(files, "write_atomically", write_on_full_disk)
    add_run(site, "a", "failed")
    one_pass()
    one_pass()
    add_run(site, "a")
    one_pass()
    assert (web.states(), web.pings()) == ([("a", "failed"), ("units", "failed"), ("a", "ok")], 0)
    monkeypatch.setattr(files, "write_atomically", write)
    one_pass()
    assert (web.states()[3:], web.pings()) == ([("units", "ok")], 1)


def test_half_an_address_is_refused_at_install(site):
    assert "not a mail address" in site.refusal(source("a") + '[alerts]\nmail_to = ["ops@"]')


def test_half_an_address_that_is_installed_stops_no_other_alert(site, mailer, one_pass):
    install(site, mailer.to_ops)
    file = site.path(ALERTS_FILE)
    file.write_text(file.read_text().replace('"ops"', '"ops@", "ops"'))
    add_run(site, "a", "failed")
    one_pass()
    assert mailer.mails()[-1]["To"] == "ops"


def test_no_address_becomes_an_option_of_the_mailer(site, mailer):
    alerts = Alerts(sendmail=str(site.folder / "mail/sendmail"))
    with pytest.raises(Refused, match="not a mail address"):
        channels.send_mail(alerts, "-X/tmp/log", "subject", "text")
    assert mailer.mails() == []


def test_a_sources_empty_file_is_confined_to_it(site, web):
    install(site, web.hook + web.beat)
    site.path(f"{SOURCES_DIR}/a.json").write_text("")
    add_run(site, "b", "failed")
    site.cli("health-pass")
    assert (web.states(), web.pings()) == ([("a", "misconfigured"), ("b", "failed")], 1)


def test_an_empty_host_file_is_alerted_on(site, web):
    install(site, web.hook + web.beat)
    site.path(HOST_FILE).write_text("")
    site.cli("health-pass", code=1)
    assert (web.states(), web.pings()) == ([("units", "failed")], 0)
    assert "host.json is damaged" in web.events()[0]["reason"]


def test_news_waits_while_the_alerts_file_is_empty(site, web, one_pass):
    install(site, web.hook + web.beat + 'sendmail = "/bin/true"', source("a", 'mail_to = "own"'))
    text = site.path(ALERTS_FILE).read_text()
    site.path(ALERTS_FILE).write_text("")
    add_run(site, "a", "failed")
    assert "Alert" not in one_pass()
    assert "alerts.json is damaged" in site.cli("check", code=2).stdout
    site.path(ALERTS_FILE).write_text(text)
    one_pass()
    assert (web.states(), web.pings()) == ([("a", "failed")], 1)


def test_an_event_that_0_1_left_waiting_arrives_once(site, web, one_pass):
    install(site, web.hook)
    add_run(site, "a", "failed")
    event = {"source": "a", "state": "failed", "previous_state": "ok", "reason": "Of old"}
    event |= {"host": "box", "at": "2026-01-01T00:00:00.000Z", "error": "boom"}
    outbox = {"format": 1, "states": {"a": "failed", "b": "new", "units": "ok"}}
    outbox |= {"pending": [["webhook", event]], "stuck": ["webhook"]}
    site.path(OUTBOX_FILE).write_text(json.dumps(outbox))
    one_pass()
    [sent] = web.events()
    assert sent.items() >= event.items()
    add_run(site, "a")
    one_pass()
    assert web.states()[1:] == [("a", "ok")]


@pytest.mark.parametrize("path", [OUTBOX_FILE, SPARE_OUTBOX_FILE])
@pytest.mark.parametrize("text", ["", '{"format": 1, "told": {"a', "[]"])
def test_doctor_reports_a_damaged_outbox_until_its_remains_go(site, web, one_pass, path, text):
    install(site, web.hook)
    add_run(site, "a", "failed")
    one_pass()
    site.path(path).write_text(text)
    for _ in range(2):  # looking changes nothing
        assert f"{path} is damaged" in site.json("doctor", code=1)[0]["problem"]
    assert f"{path} is damaged" in one_pass()
    assert web.states() == [("a", "failed")] * 2
    [finding] = site.json("doctor", code=1)
    assert f"{path}.damaged" in finding["fix"]
    site.path(f"{path}.damaged").unlink()
    assert site.json("doctor") == []


@pytest.mark.parametrize(("seconds_each", "saves"), [(0, 21), (1, 301)])
def test_a_long_outbox_is_saved_once_a_second(site, clock, monkeypatch, seconds_each, saves):
    sent, left = [], []

    def deliver(alerts, channel, events):
        sent.extend(events)
        clock.sleep(seconds_each)

    def write(path, text, mode):
        left.append(len(json.loads(text)["pending"]))

    monkeypatch.setattr(channels, "deliver", deliver)
    monkeypatch.setattr(files, "write_atomically", write)
    sender = Sender(site.scope, Alerts(command=("true",)), print, pytest.fail)
    events = [Event(f"s{number}", "blocked", "ok", "", "") for number in range(300)]
    for event in events:
        sender.post(event, ["command"])
    sender.flush()
    assert sent == events
    assert (len(left), left[0], left[-3:]) == (saves, 300, [2, 1, 0])
