"""Deadlines and chains without new data, on several hosts."""

import pytest

from josh_units.health.snapshot import read_health
from josh_units.host.manager import Service
from josh_units.text.times import DAY, HOUR, MINUTE
from tests.cluster.test_round_trips import messages  # noqa: F401
from tests.fakes import NOON, FakeSystemd, with_commands
from tests.site import Site

pytestmark = pytest.mark.slow

HEAD = '[defaults]\ntimezone = "UTC"\n[source.orders]\nschedule = "0 12 * * *"\n'
PAIR = """[source.clean{n}]\nafter = "orders"
[source.report{n}]\nafter = "clean{n}"\nready_by = "14:00"\nneeds_success_within = "1d"\n"""


def test_round_trips_do_not_grow_with_the_followers(tmp_path, server, clock, messages):  # noqa: F811
    def costs(pairs):
        clock.now, site = NOON - 30, Site(tmp_path / str(pairs))
        site.join(server, server.new_database(), "a")
        site.install(with_commands(HEAD + "".join(PAIR.format(n=n) for n in range(pairs))))
        host, clock.now, found = FakeSystemd(site, clock), NOON, []
        for action in (
            lambda: host.fire("orders"),
            lambda: host.end("orders", records_loaded=0),
            host.dispatch,
            lambda: (clock.sleep(DAY + 3 * HOUR), host.dispatch()),
            lambda: read_health(host.scope),
        ):
            messages.clear()
            action()
            found.append(len(messages))
        assert {row.deadlines_met for row in host.health().values()} == {None, 1}
        return found

    assert costs(2) == costs(6)


def test_only_a_sources_own_host_takes_the_news_of_its_miss(hosts, clock):
    [a] = hosts(["a"], HEAD)
    [b] = hosts(["b"], '[source.report]\nready_by = "14:00"\ntimezone = "UTC"')
    clock.now = NOON + 2 * HOUR + 1
    for host in (a, b):
        host.woken.clear()
        host.dispatch()
    assert (a.woken, b.woken) == ([], [Service.HEALTH_PASS])
    assert a.health()["report"].state == "late"


@pytest.mark.parametrize(("has_followed", "met"), [(False, 1), (True, 2)])
def test_only_a_run_that_followed_its_input_meets_a_deadline(hosts, clock, has_followed, met):
    """The follower's clock is behind, and its last run was less than that difference ago."""
    [a] = hosts(["a"], HEAD.replace("0 12", "* 12"))
    report = '[source.report]\nafter = "orders"\nready_by = "1,2 12 * * *"\ntimezone = "UTC"'
    [b] = hosts(["b"], report)
    for minute, follows in enumerate([True, has_followed]):
        clock.now, clock.offset = NOON + minute * MINUTE + 20, 0
        a.fire("orders")
        a.end("orders")
        clock.offset = -10
        b.dispatch()
        b.end("report", "success" if follows else "failed")
    clock.now, clock.offset = NOON + 2 * MINUTE + 1, 0
    b.dispatch()
    assert b.health()["report"].deadlines_met == met
