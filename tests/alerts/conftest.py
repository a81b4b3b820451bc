"""Mock receivers, and a health pass in this process by the fake clock."""

import json
import threading
import time
from email import message_from_string, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest

from josh_units.model.start import Request as Start
from josh_units.services.health_pass import HealthPass
from josh_units.text.times import HOUR


class Request(NamedTuple):
    path: str
    headers: dict
    body: str
    method: str


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        answers = self.server.answers.get(self.path.partition("?rid=")[0])
        status, headers, text = answers.pop(0) if answers else (200, {}, "")
        status = 400 if self.server.refuses(self.command, body) else status
        if status == 200:
            self.server.accepted.append(Request(self.path, dict(self.headers), body, self.command))
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(text.encode())

    do_GET = do_POST


class Web(ThreadingHTTPServer):
    """It accepts every request, once it has given the answers that were planned for the path."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.hook = f'webhook_url = "http://{self.address}/hook"\n'
        self.beat = f'heartbeat_url = "http://{self.address}/beat"\n'
        self.answers, self.accepted = {}, []
        self.refuses = lambda _method, _body: False

    def will_answer(self, status, text="", *, path="/hook", retry_after=None, to=None, times=1):
        headers = {"Retry-After": retry_after} if retry_after else {}
        headers |= {"Location": to} if to else {}
        self.answers.setdefault(path, []).extend([(status, headers, text)] * times)

    def bodies(self, path):
        return [request.body for request in self.accepted if request.path == path]

    def events(self):
        return list(map(json.loads, self.bodies("/hook")))

    def states(self):
        return [(event["source"], event["state"]) for event in self.events()]

    def pings(self):
        return len(self.bodies("/beat"))


class Mailer:
    """A sendmail that keeps each mail, unless it has been given a status to exit with.

    It knows no user `nobody`.
    """

    def __init__(self, site):
        self._site = site
        site.write(
            "mail/sendmail",
            f"""
            #!/bin/sh
            cd {site.folder}/mail
            [ "$(cat status)" = 0 ] || exit "$(cat status)"
            case "$*" in *nobody*) exit 67;; esac
            cat > "$(ls | wc -l).eml"
            """,
        ).chmod(0o755)
        self.exit_with(0)
        self.program = 'sendmail = "mail/sendmail"\n'
        self.to_ops = self.program + 'mail_to = "ops"\n'

    def exit_with(self, status):
        self._site.write("mail/status", str(status))

    def mails(self):
        files = sorted(self._site.folder.glob("mail/*.eml"), key=lambda file: int(file.stem))
        return [message_from_string(file.read_text(), policy=policy.default) for file in files]

    def subjects(self):
        return [mail["Subject"] for mail in self.mails()]


@pytest.fixture
def web():
    with Web() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def mailer(site):
    return Mailer(site)


@pytest.fixture
def one_pass(site, clock):
    """Does a pass, so many seconds later. Gives what it said."""
    clock.now = time.time()  # the time that the command line sees too

    def after(seconds=0):
        clock.sleep(seconds)
        said = []
        HealthPass(site.scope, said.append).run()
        return "\n".join(said)

    return after


class Pipeline:
    """The source `token`, which is run by hand, and those that follow it."""

    def __init__(self, site, systemd, clock, one_pass, alerts):
        self.site, self.systemd, self.clock = site, systemd, clock
        self.one_pass, self.alerts = one_pass, alerts

    def install(self, token="", **followers):
        sources = {"token": token, **followers}
        tables = (f'[source.{name}]\ncommand = "true"\n{keys}\n' for name, keys in sources.items())
        self.site.install("".join(tables) + f"[alerts]\n{self.alerts}")
        self.ticking = [name for name, keys in followers.items() if "schedule" in keys]

    def run(self, status, name="token", **failing):
        """Run it and all that this starts, with a pass at each step."""
        self.systemd.fire(name, "by-hand", Start())
        self.settle({name: status} | failing)

    def tick(self, token=None):
        """Go to the next full hour, at which `token` has just had that outcome."""
        self.clock.now += HOUR - self.clock.now % HOUR
        if token:
            self.run(token)
        self.clock.sleep(1)
        for name in self.ticking:
            self.systemd.fire(name)
        self.settle({})

    def settle(self, statuses):
        while True:
            self.systemd.dispatch()
            self.one_pass(1)
            if not self.systemd.open_runs:
                return
            for name in self.systemd.open_runs:
                self.systemd.end(name, statuses.get(name, "success"))
            self.one_pass(1)


@pytest.fixture
def pipeline(site, systemd, clock, one_pass, web):
    return Pipeline(site, systemd, clock, one_pass, web.hook)
