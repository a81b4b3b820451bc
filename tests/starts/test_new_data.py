"""Chains run only on new data, and on inputs that are fresh enough."""

import pytest

from josh_units.commands import requests
from josh_units.host.manager import Service
from josh_units.model.start import Request
from josh_units.text.times import DAY, HOUR, MINUTE, to_utc_text
from tests.fakes import NOON, with_commands
from tests.steps import record_pass

pytestmark = pytest.mark.both_engines

DEFAULTS = '[defaults]\ntimezone = "UTC"\nrandomized_delay = "0s"\n'
CHAIN = '[source.a]\n[source.b]\nafter = "a"\n'


@pytest.fixture
def install(site, systemd):
    return lambda text: site.install(DEFAULTS + with_commands(text))


@pytest.fixture
def step(systemd, clock):
    """Ends that source's run, starting one by hand if need be. Gives what runs afterwards."""

    def end(name, records=None, status="success", mode="incremental"):
        clock.sleep(1)
        if name not in systemd.open_runs:
            systemd.fire(name, "by-hand", Request(mode))
        systemd.end(name, status, records_loaded=records)
        systemd.dispatch()
        return "".join(sorted(systemd.open_runs))

    return end


def skips(site):
    rows = site.sql("SELECT source, reason, count FROM ingestion_skips ORDER BY id")
    return [tuple(row.values()) for row in rows]


def test_an_empty_run_is_a_recorded_skip_all_down_the_chain(site, systemd, clock, install, step):
    install(CHAIN + 'expect_every = "1d"\n[source.c]\nafter = "b"\nexpect_every = "1d"')
    assert [step("a", 5), step("b"), step("c")] == ["b", "c", ""]
    for _ in range(2):
        clock.sleep(20 * HOUR)
        assert step("a", 0) == ""
    assert skips(site) == [("b", "no_new_data", 0), ("c", "no_new_data", 0)] * 2
    assert set(systemd.states().values()) == {"ok"}
    assert step("a", 1) == "b"


def test_a_chain_that_has_never_had_data_stays_healthy(systemd, install, step):
    install(CHAIN + '[source.c]\nafter = "b"')
    assert step("a", 0) == ""
    assert systemd.states() == {"a": "ok", "b": "new", "c": "new"}


@pytest.mark.parametrize(
    ("earlier", "runs"),
    [
        ({"records": 3, "status": "failed"}, "b"),
        ({"records": None, "status": "failed"}, "b"),
        ({"records": 3, "mode": "backfill"}, "b"),
        ({"records": 0, "status": "failed"}, ""),
        ({"records": 0, "mode": "backfill"}, ""),
    ],
)
def test_failed_attempts_and_backfills_count(install, step, earlier, runs):
    install(CHAIN)
    assert [step("a", 5), step("b"), step("a", 0)] == ["b", "", ""]
    assert [step("a", **earlier), step("a", 0)] == ["", runs]


def test_data_is_new_until_a_run_that_began_after_it_succeeds(install, step):
    install(CHAIN)
    assert [step("a", 5), step("b", status="failed"), step("a", 0)] == ["b", "", "b"]
    assert [step("a", 2), step("a", 0), step("b"), step("b")] == ["b", "b", "b", ""]
    assert step("a", 0) == ""


def test_a_run_upstream_that_began_before_the_followers_and_ended_after_is_new(
    systemd, install, step
):
    install(CHAIN)
    systemd.fire("a", "by-hand", Request())
    assert [step("b"), step("a", 4)] == ["a", "b"]


def test_a_run_by_hand_does_not_use_up_a_chained_run_that_is_owed(site, systemd, install, step):
    install(CHAIN)
    requests.pause(site.scope, ["b"], "me", None, None)
    assert [step("a"), step("a", 0), step("b")] == ["", "", ""]
    requests.resume(site.scope, ["b"])
    systemd.dispatch()
    assert list(systemd.open_runs) == ["b"]


def test_no_count_after_empty_and_one_full_input_each_run_it(install, step):
    install(CHAIN + '[source.c]\nafter = "a"\nafter_empty = true\n[source.d]\nafter = ["b", "c"]')
    assert [step("a"), step("b", 1), step("c", 1), step("d")] == ["bc", "c", "d", ""]
    assert [step("a", 0), step("c", 0)] == ["c", ""]
    assert [step("a", 0), step("c", 7)] == ["c", "d"]


def test_an_added_input_is_looked_at_from_the_last_success(install, step):
    install(CHAIN + "[source.x]")
    assert [step("a", 1), step("b"), step("x", 9), step("x", 0), step("a", 0)] == ["b"] + [""] * 4
    install('[source.a]\n[source.x]\n[source.b]\nafter = ["a", "x"]')
    assert step("a", 0) == "b"


REPORT = '[source.orders]\n[source.prices]\n[source.report]\nneeds_success_within = "1h"\n'


@pytest.mark.parametrize(
    "inputs", ['after = ["orders", "prices"]', 'after = "orders"\ndepends_on = "prices"']
)
def test_a_chained_run_waits_for_a_stale_input(site, systemd, clock, install, step, inputs):
    install(REPORT + inputs + '\n[source.mail]\nafter = "report"')
    step("prices"), step("orders"), step("report"), step("mail")
    clock.sleep(DAY)
    systemd.woken.clear()
    assert step("orders") == ""
    assert Service.HEALTH_PASS in systemd.woken
    clock.sleep(10 * MINUTE)
    report = systemd.health()["report"]
    assert (report.state, report.blocked_by, report.queued_for) == ("blocked", "prices", "stale")
    assert systemd.states()["mail"] == "blocked"
    assert site.sql("SELECT state FROM ingestion_health WHERE source = 'mail'") == [
        {"state": "blocked"}
    ]
    assert [step("prices"), step("report"), step("mail")] == ["report", "mail", ""]


def test_a_trigger_and_a_retry_wait_and_a_run_by_hand_does_not(site, systemd, clock, install, step):
    install(REPORT + 'depends_on = "prices"\nmode = "on-demand"\nretry = "2h"')
    requests.request_run(site.scope, "report", "hook")
    systemd.dispatch()
    assert systemd.states()["report"] == "blocked"
    assert systemd.fire("report", "by-hand", Request())
    assert [step("report"), step("prices"), step("report", status="failed")] == ["", "report", ""]
    clock.sleep(2 * HOUR)
    systemd.dispatch()
    assert systemd.states()["report"] == "blocked"
    assert (step("prices"), systemd.open_runs["report"].attempt) == ("report", 2)


def test_an_input_with_nothing_new_is_fresh(clock, install, step):
    install(CHAIN + '[source.x]\n[source.c]\nafter = ["b", "x"]\nneeds_success_within = "1h"')
    assert [step("x", 1), step("a", 1), step("b"), step("c")] == ["", "b", "c", ""]
    clock.sleep(DAY)
    assert [step("a", 0), step("x", 1)] == ["", "c"]


NOONLY = REPORT + 'depends_on = "prices"\nschedule = "0 12 * * *"\n'


@pytest.mark.parametrize(("catch_up", "runs"), [("true", "report"), ("false", "")])
def test_a_blocked_tick_runs_late_only_with_catch_up(systemd, clock, install, step, catch_up, runs):
    install(NOONLY + f"catch_up = {catch_up}")
    clock.now = NOON
    assert not systemd.fire("report")
    systemd.dispatch()
    assert systemd.states()["report"] == "blocked"
    assert systemd.health()["report"].blocked_by == "prices"
    clock.sleep(57)
    assert step("prices") == runs
    assert [run.scheduled_for for run in systemd.open_runs.values()] == [to_utc_text(NOON)] * bool(
        runs
    )


def test_the_next_tick_takes_the_place_of_a_blocked_one(site, systemd, clock, install, step):
    install(NOONLY + "catch_up = true")
    for day in range(3):
        clock.now = NOON + day * DAY
        systemd.fire("report")
        clock.sleep(HOUR)
        record_pass(site.scope)
        systemd.dispatch()
        assert systemd.health()["report"].unhealthy_since == to_utc_text(NOON)
    assert skips(site) == [("report", "blocked", 2)]
    assert step("prices") == "report"
    assert systemd.open_runs["report"].scheduled_for == to_utc_text(NOON + 2 * DAY)


def test_a_failed_source_names_those_that_it_will_block(site, systemd, install, step):
    needy = 'depends_on = "prices"\nschedule = "0 18 * * *"\nneeds_success_within'
    install(
        f'[source.prices]\n[source.strict]\n{needy} = "2h"\n[source.lax]\n{needy} = "2d"\n'
        '[source.ordered]\ndepends_on = "prices"\nschedule = "@daily"\n'
        '[source.mail]\nafter = "strict"\n[source.cache]\nafter = "prices"'
    )
    step("prices"), step("cache")
    assert systemd.health()["prices"].holds_up is None
    step("prices", status="failed")
    assert systemd.health()["prices"].holds_up == "cache, strict, mail"
    [row] = site.sql("SELECT holds_up FROM ingestion_health WHERE source = 'prices'")
    assert row == {"holds_up": "cache, strict, mail"}


def test_a_retry_behind_a_blocked_tick_leaves_it_blocked(systemd, clock, install, step):
    install(NOONLY + 'catch_up = true\nretry = "2h"')
    step("prices")
    clock.now = NOON
    assert systemd.fire("report")
    step("report", status="failed")
    clock.now = NOON + DAY
    systemd.fire("report")
    systemd.dispatch()
    assert systemd.states()["report"] == "blocked"
