"""In a cluster, each verb connects as seldom as it can, and not through a long wait."""

import pytest
from typer.testing import CliRunner

from josh_units.alerts import channels
from josh_units.cli.main import app
from josh_units.services.health_pass import HealthPass
from josh_units.sql.postgres import PostgresConnection
from josh_units.web.app import create_app

pytestmark = pytest.mark.slow

CONFIG = """
    [alerts]
    command = "true"
    [source.a]
    command = "true"
    [source.b]
    command = "false"
"""


class Traffic:
    """Counts this process's connections and round trips."""

    def __init__(self, monkeypatch):
        self.opened = self.closed = self.round_trips = 0
        counters = {"__init__": "opened", "close": "closed", "_send": "round_trips"}
        for method, counter in counters.items():
            real = getattr(PostgresConnection, method)
            monkeypatch.setattr(PostgresConnection, method, self._counting(real, counter))

    def _counting(self, real, counter):
        def method(*args, **kwargs):
            setattr(self, counter, getattr(self, counter) + 1)
            return real(*args, **kwargs)

        return method


@pytest.fixture
def engine():
    return "postgres"


@pytest.fixture
def traffic(site, monkeypatch):
    site.install(CONFIG)
    return Traffic(monkeypatch)


def invoke(site, *words):
    done = CliRunner().invoke(app, site.argv(*words)[1:])
    assert done.exit_code == 0, done.exception


@pytest.mark.parametrize(
    "command", ["status", "why a", "dashboard", "history", "schedule", "pause --all"]
)
def test_a_verb_connects_once(site, traffic, command):
    invoke(site, *command.split())
    assert (traffic.opened, traffic.closed) == (1, 1)


def test_the_page_connects_once(site, traffic):
    assert create_app(site.scope).test_client().get("/").status_code == 200
    assert (traffic.opened, traffic.closed) == (1, 1)


def test_a_pass_with_nothing_to_send_connects_once(site, traffic):
    (health_pass := HealthPass(site.scope, print)).run()
    assert (health_pass.failures, traffic.opened, traffic.closed) == ([], 1, 1)


def test_a_pass_holds_no_connection_while_it_delivers(site, traffic, monkeypatch):
    site.cli("run", "b", code=1)
    held = []
    monkeypatch.setattr(
        channels, "deliver", lambda *_: held.append(traffic.opened - traffic.closed)
    )
    HealthPass(site.scope, print).run()
    assert held == [0]


def test_run_connects_once_after_its_runner_and_asks_little(site, traffic):
    invoke(site, "run", "a")
    assert (traffic.opened, traffic.closed) == (1, 1)
    assert traffic.round_trips <= 6
