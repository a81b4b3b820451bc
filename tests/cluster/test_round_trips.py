"""A distant database is asked the same number of times, however many sources there are."""

import pytest

from josh_units.health.snapshot import read_health, read_snapshot
from josh_units.services.health_pass import HealthPass
from josh_units.sql.postgres import PostgresConnection
from josh_units.store import Store
from josh_units.text.times import HOUR
from josh_units.web.report import make_report
from tests import postgres
from tests.fakes import NOON, FakeSystemd, with_commands
from tests.site import Site

pytestmark = pytest.mark.slow

# One source of each kind that has statements of its own.
GROUP = """
    [source.good{n}]
    schedule = "0 * * * *"
    [source.bad{n}]
    schedule = "0 * * * *"
    [source.retried{n}]
    schedule = "0 * * * *"
    retry = ["10m"]
    [source.chained{n}]
    after = ["good{n}", "bad{n}"]
    [source.stale{n}]
    schedule = "0 * * * *"
    depends_on = ["bad{n}"]
    needs_success_within = "1h"
    [source.pooled{n}]
    schedule = "0 * * * *"
    pool = "one"
    [source.missed{n}]
    schedule = "0 * * * *"
    catch_up = true
"""


@pytest.fixture
def messages(monkeypatch, clock):
    """Each message to the server, as its list of statements."""
    postgres.follow_fake_clock(monkeypatch)
    sent, send = [], PostgresConnection._send
    monkeypatch.setattr(
        PostgresConnection, "_send", lambda sql, batch: sent.append(batch) or send(sql, batch)
    )
    return sent


def page(scope):
    with Store(scope) as store:
        return make_report(store, read_snapshot(store), details=True)


def costs(folder, server, clock, messages, groups):
    """Give the round trips and the statements of each step of one story."""
    found, clock.now, site = {}, NOON - 30, Site(folder)

    def measure(step, action):
        messages.clear()
        action()
        found[step] = len(messages), sum(map(len, messages))

    site.join(server, server.new_database(), "a")
    text = "".join(GROUP.format(n=n) for n in range(groups))
    config = with_commands(f'    [defaults]\n    timezone = "UTC"\n    shared = true{text}')
    measure("a first install", lambda: site.install(config.replace("\ncommand", "\n    command")))
    host, clock.now = FakeSystemd(site, clock), NOON
    for n in range(groups):
        for kind, status in (("good", "success"), ("bad", "failed"), ("retried", "failed")):
            measure(f"a fire of {kind}", lambda name=f"{kind}{n}": host.fire(name))
            measure(f"an end of {kind}", lambda name=f"{kind}{n}", s=status: host.end(name, s))
        host.fire(f"stale{n}")
        host.fire(f"pooled{n}")
    for when in ("with news", "idle"):
        measure(f"the dispatcher {when}", host.dispatch)
        measure(f"a pass {when}", HealthPass(host.scope, lambda _: None).run)
    with Store(host.scope) as store:
        [run] = store.recent_runs("good0", 1)
        measure("a habit", lambda: store.read_habit(run, "UTC"))
    measure("status", lambda: read_health(host.scope))
    measure("the page", lambda: page(host.scope))
    measure("an unchanged install", site.install)
    clock.now = NOON + 3.5 * HOUR
    measure("a pass after an outage", HealthPass(host.scope, lambda _: None).run)
    return found


def test_they_do_not_grow_with_the_sources(tmp_path, server, clock, messages):
    few, many = (costs(tmp_path / str(n), server, clock, messages, n) for n in (3, 7))
    assert {step: trips for step, (trips, _) in many.items()} == {
        step: trips for step, (trips, _) in few.items()
    }
    # What has news for each source writes a statement for each, in those same round trips.
    with_news = {"a first install", "the dispatcher with news", "a pass after an outage"}
    assert {step for step in few if few[step] != many[step]} <= with_news
    assert few["a fire of good"][0] + few["an end of good"][0] <= 24
    assert few["a habit"][0] == 1
