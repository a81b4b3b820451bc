"""Chains, on a fake clock and without systemd."""

import pytest

from josh_units.commands import requests
from josh_units.commands.why import explain
from josh_units.model.start import Request
from josh_units.text.times import DAY, HOUR

pytestmark = pytest.mark.both_engines


def chain(extra=None, **after):
    return "".join(
        f'[source.{name}]\ncommand = "true"\nafter = {list(names)}\n{(extra or {}).get(name, "")}\n'
        for name, names in after.items()
    )


DIAMOND = {"a": "", "b": "a", "c": "a", "d": "bc"}


@pytest.fixture
def step(systemd, clock):
    """Ends that source's run, starting one by hand if need be. Gives what runs afterwards."""

    def end(name, status="success"):
        clock.sleep(1)
        if name not in systemd.open_runs:
            systemd.fire(name, "by-hand", Request())
        systemd.end(name, status)
        systemd.dispatch()
        return "".join(sorted(systemd.open_runs))

    return end


@pytest.mark.parametrize("order", ["bc", "cb"])
def test_the_end_of_a_diamond_runs_once_and_last(site, systemd, step, order):
    site.install(chain(**DIAMOND))
    for _ in range(2):
        assert [step("a"), step(order[0])] == ["bc", order[1]]
        assert f"waiting for {order[1]} to finish" in systemd.reason("d")
        assert [step(order[1]), step("d")] == ["d", ""]
    assert [(run["cause"], run["triggered_by"]) for run in site.runs("d")] == [
        ("after", "scheduler")
    ] * 2
    assert set(systemd.states().values()) == {"ok"}


def test_it_waits_at_any_distance_even_for_what_has_never_run(site, systemd, step):
    site.install(chain(a="", b="a", c="b", d="ac"))
    for _ in range(2):
        assert step("a") == "b"
        assert systemd.states()["d"] == "running"
        assert [step("b"), step("c"), step("d")] == ["c", "d", ""]


def test_it_waits_while_one_retries_and_is_blocked_when_that_fails(site, systemd, clock, step):
    site.install(chain({"b": 'retry = "1m"'}, **DIAMOND, e="d"))
    assert [step("a"), step("b", "failed"), step("c")] == ["bc", "c", ""]
    assert (systemd.states()["b"], systemd.states()["d"]) == ("retrying", "running")
    clock.sleep(60)
    systemd.dispatch()
    assert step("b", "failed") == ""
    health = systemd.health()
    assert [(health[name].state, health[name].blocked_by) for name in "de"] == [
        ("blocked", "b"),
        ("blocked", "d"),
    ]
    assert systemd.reason("d").endswith("blocked by b")
    clock.sleep(DAY)
    assert [step("a"), step("b"), step("c"), step("d"), step("e")] == ["bc", "c", "d", "e", ""]
    assert len(site.runs("d")) == 1


def test_an_upstream_that_has_never_run_blocks_only_a_run_that_is_owed(site, systemd, step):
    site.install(chain(a="", b="", d="ab"))
    assert systemd.states()["d"] == "new"
    assert (step("a"), systemd.health()["d"].blocked_by) == ("", "b")
    systemd.fire("b", "by-hand", Request())
    systemd.dispatch()
    assert (systemd.states()["d"], list(systemd.open_runs)) == ("running", ["b"])
    assert step("b") == "d"


def test_a_busy_upstream_cannot_starve_it(site, systemd, clock, step):
    site.install(chain(a="", b="", d="ab"))
    assert [step("a"), step("b"), step("d")] == ["", "d", ""]
    systemd.fire("b", "by-hand", Request())
    assert step("a") == "b"
    clock.sleep(1)
    systemd.end("b")
    systemd.fire("a", "by-hand", Request())
    systemd.dispatch()
    assert sorted(systemd.open_runs) == ["a", "d"]
    assert [step("a"), step("d"), step("d")] == ["d", "d", ""]  # one more, for a's new data


def test_a_backfill_starts_no_chain_and_is_not_waited_for(site, systemd, step):
    site.install(chain(a="", b="", d="ab"))
    assert [step("a"), step("b"), step("d")] == ["", "d", ""]
    systemd.fire("b", "by-hand", Request("backfill"))
    assert [step("a"), step("d"), step("b")] == ["bd", "b", ""]


def test_a_paused_source_is_not_waited_for_and_is_named(site, systemd, step):
    site.install(chain(**DIAMOND))
    requests.pause(site.scope, ["b"], "me", None, None)
    assert [step("a"), step("c"), step("d")] == ["c", "d", ""]
    assert systemd.reason("d").endswith("OK; comes after b, which is paused")
    assert "No new data comes from b until you resume it" in explain(site.scope, "d").next_steps[0]
    requests.resume(site.scope, ["b"])
    systemd.dispatch()
    assert [step("b"), systemd.health()["b"].schedule_mode] == ["d", "on-demand"]


def test_why_tells_a_new_source_what_will_start_it(site, systemd):
    site.install(chain(**DIAMOND))
    assert explain(site.scope, "d").next_steps[-1].startswith("It runs when b or c has new data.")


def test_a_hung_upstream_makes_it_late_and_so_does_silence(site, systemd, clock, step):
    site.install(chain({"b": 'expect_every = "1d"'}, **DIAMOND))
    assert [step("a"), step("b")] == ["bc", "c"]
    clock.sleep(HOUR + 1)
    assert (systemd.health()["d"].overdue_for, systemd.states()["b"]) == ("overrun", "ok")
    clock.sleep(DAY)
    assert systemd.states()["b"] == "late"


def test_under_root_a_run_goes_through_its_chain_and_the_health_pass_retries(site):
    flaky = 'command = "[ -e seen ] || { touch seen; exit 1; }"\nretry = "1h"\nafter = "a"\n'
    site.install(chain(a="", c="b") + f"[source.b]\n{flaky}")
    site.cli("run", "a")
    assert site.states() == {"a": "ok", "b": "retrying", "c": "new"}
    site.bring_retries_forward()
    site.cli("health-pass")
    assert site.states() == {"a": "ok", "b": "ok", "c": "ok"}
    assert "scheduler, attempt 2" in site.cli("history", "b").stdout
