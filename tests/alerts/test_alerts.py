"""Alerts from the command line to their channels."""

import json
import shlex
import threading
from email import message_from_string
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from josh_units.cli.install import report_install
from josh_units.host.scope import SYSTEM
from josh_units.install.install import install
from tests.health.helpers import HOUR, add_run, ago, change

pytestmark = [pytest.mark.both_engines, pytest.mark.slow]

SOURCE = '[source.a]\nschedule = "0 0 29 2 *"\ncommand = "true"\n'


@pytest.fixture
def hook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if not body:
                listener.pings.append(self.path)
                self.answer(200)
                return
            if listener.status is None:
                listener.released.wait(60)
                return
            if listener.status == 200:
                listener.events.append(json.loads(body))
            self.answer(listener.status)

        def answer(self, status):
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        listener.events, listener.pings, listener.status = [], [], 200
        listener.released = threading.Event()
        listener.url = f"http://127.0.0.1:{listener.server_port}/s3cret"
        threading.Thread(target=listener.serve_forever, args=[0.05]).start()
        yield listener
        listener.released.set()
        listener.shutdown()


@pytest.fixture
def told(site):
    """Installs an alert command. Gives the changes that a further pass tells it of."""
    file = site.write("events", "")

    def after_a_pass(code=0):
        file.write_text("")
        site.cli("health-pass", code=code)
        after_a_pass.events = [json.loads(line) for line in file.read_text().splitlines()]
        return [(event["previous_state"], event["state"]) for event in after_a_pass.events]

    site.write("conf.d/alerts.toml", f'[alerts]\ncommand = "cat >> {file}"')
    return after_a_pass


def test_one_alert_on_turning_unhealthy_and_one_on_recovering(site, told):
    site.install(SOURCE)
    assert told() == []
    add_run(site, "a", "failed", error="boom")
    assert told() == [("new", "failed")]
    [event] = told.events
    assert event.keys() >= {"source", "state", "previous_state", "reason", "host", "at"}
    assert (event["source"], event["error"], event["healthy"]) == ("a", "boom", False)
    add_run(site, "a", "timeout")
    assert told() == []
    add_run(site, "a")
    assert told() == [("failed", "ok")]
    assert told() == []


def test_failures_are_tolerated_up_to_alert_after_failures(site, told):
    site.install(SOURCE + "alert_after_failures = 2")
    for status in ("failed", "success", "failed"):
        add_run(site, "a", status)
        assert told() == []
    assert site.cli("check", code=1).stdout.startswith("JOSH-UNITS WARNING")
    add_run(site, "a", "failed")
    assert told() == [("ok", "failed")]


def test_silence_is_alerted_on_and_a_mere_attempt_is_no_recovery(site, told):
    site.install(SOURCE)
    change(site, "a", next_due_at=ago(HOUR))
    assert told() == [("new", "late")]
    add_run(site, "a", "running")
    assert told() == []


def test_a_tolerated_failure_does_not_hide_the_silence_after_it(site, told):
    site.install(SOURCE + "alert_after_failures = 3")
    add_run(site, "a", "failed", age=2 * HOUR)
    assert told() == []
    change(site, "a", next_due_at=ago(HOUR))
    assert told() == [("new", "failed")]
    assert told.events[0]["reason"].endswith("now overdue")


@pytest.mark.sqlite
def test_a_damaged_database_is_alerted_on(site, told):
    site.install(SOURCE)
    content = site.database.read_bytes()
    site.database.write_bytes(b"x" * 5000)
    assert told(code=1) == [("ok", "failed")]
    assert "is damaged" in told.events[0]["reason"]
    site.database.write_bytes(content)
    assert told() == [("failed", "ok")]


@pytest.mark.parametrize("status", [500, 302, None])
def test_a_delivery_that_fails_or_hangs_is_retried_in_order(site, hook, status):
    site.write("url", hook.url + "\n")
    site.install(f"""{SOURCE}
[alerts]
webhook_url_file = "url"
heartbeat_url = "{hook.url}/beat"
command = "cat >> {site.folder}/events"
timeout = "3s"
""")
    hook.status, said = status, ""
    for outcome in ("failed", "success"):
        add_run(site, "a", outcome)
        done = site.cli("health-pass", code=1)
        said += done.stdout + done.stderr
    hook.status = 200
    for _ in range(2):
        site.cli("health-pass")
    assert [event["state"] for event in hook.events] == ["failed", "ok"]
    assert len((site.folder / "events").read_text().splitlines()) == 2
    assert hook.pings == ["/s3cret/beat"] * 4
    assert "kept for the next pass" in said
    readable = [f for f in site.root.rglob("*") if f.is_file() and f.stat().st_mode & 0o044]
    assert "s3cret" not in said + "".join(file.read_text(errors="replace") for file in readable)


def test_a_command_that_hangs_is_ended_and_tried_again(site):
    script = f"cd {site.folder}; [ -e well ] || sleep 600; cat > got"
    site.install(f'{SOURCE}[alerts]\ncommand = "{script}"\ntimeout = "2s"')
    add_run(site, "a", "failed")
    assert "did not end within 2s" in site.cli("health-pass", code=1).stdout
    assert "1 alert not delivered, by command" in site.cli("doctor", code=1).stdout
    site.write("well", "")
    site.cli("health-pass")
    assert json.loads((site.folder / "got").read_text())["state"] == "failed"


def test_doctor_does_not_take_an_alert_on_its_way_for_a_lost_one(site):
    doctor = shlex.join(site.argv("doctor"))
    site.install(f'{SOURCE}[alerts]\ncommand = "{doctor} > {site.folder}/seen"')
    add_run(site, "a", "failed")
    site.cli("health-pass")
    assert (site.folder / "seen").read_text().startswith("No problems found")


def test_mail_goes_to_the_hosts_and_the_sources_addresses(site):
    site.write("sendmail", f'#!/bin/sh\ncat > "{site.folder}/$2"').chmod(0o755)
    site.install(f'{SOURCE}mail_to = "own"\n[alerts]\nmail_to = "all"\nsendmail = "./sendmail"')
    add_run(site, "a", "failed", error="boom\nBcc: other")
    site.cli("health-pass")
    for address in ("own", "all"):
        mail = message_from_string((site.folder / address).read_text())
        assert (mail["To"], mail["Bcc"]) == (address, None)
        assert mail["Subject"].endswith("has failed")


@pytest.mark.parametrize(
    ("alerts", "said"),
    [
        ('sendmail = "/bin/true"', "Alerts go to: mail root, mail own"),
        ('sendmail = "./none"', "Alerts go nowhere."),
        ('sendmail = "./none"\ncommand = "true"', "Alerts go to: command"),
    ],
)
def test_install_promises_no_mail_without_a_mailer(site, capsys, alerts, said):
    config = site.write("config.toml", f'{SOURCE}mail_to = "own"\n[alerts]\n{alerts}')
    result = install(site.scope, config, lambda _: None, dry_run=True)
    report_install(SYSTEM, result, as_json=False)  # under --root no mailer is looked for
    assert said in capsys.readouterr().out.splitlines()


def test_alert_test_tries_each_channel(site, hook):
    site.install(SOURCE)
    assert "no alert channel" in site.cli("alert-test", code=2).stderr
    site.install(f'{SOURCE}[alerts]\nwebhook_url = "{hook.url}"\ncommand = "exit 3"')
    assert [(row["channel"], row["delivered"]) for row in site.json("alert-test", code=1)] == [
        ("command", False),
        ("webhook", True),
    ]
    assert [event["state"] for event in hook.events] == ["test"]


def test_a_warning_sends_one_event_when_it_first_appears(site, told):
    site.install(SOURCE)
    seen = []
    for warning in (None, "one", "two", None, "three"):
        add_run(site, "a", warning=warning)
        told()
        seen += [(event["state"], event["healthy"], event["warning"]) for event in told.events]
    assert seen == [("ok", True, warning) for warning in ("one", "two", "three")]
