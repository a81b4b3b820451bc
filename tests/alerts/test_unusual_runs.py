"""A run that is far from the usual is told of once, and at most once a day."""

import pytest

from tests.alerts.helpers import install, source
from tests.health.helpers import DAY, HOUR, add_run

pytestmark = [pytest.mark.both_engines, pytest.mark.slow]

FEW = "loaded 100 records, usually 990 to 1,010"


def add_unusual(site, status="success", **columns):
    add_run(site, "a", status, age=10, **{"warning": FEW, "unusual": FEW} | columns)


def warnings(web):
    return [(event["run_id"], event["warning"]) for event in web.events() if event["warning"]]


@pytest.fixture(autouse=True)
def installed(site, web, one_pass):
    install(site, web.hook)
    one_pass()


@pytest.mark.parametrize("is_followed_by_a_usual_run", [True, False])
def test_it_is_told_once(site, web, one_pass, is_followed_by_a_usual_run):
    add_unusual(site)
    if is_followed_by_a_usual_run:
        add_run(site, "a")
    for seconds in (0, HOUR, 2 * DAY):
        one_pass(seconds)
    [event] = web.events()
    assert (event["kind"], event["healthy"], event["warning"]) == ("warning", True, FEW)
    assert event["next_command"] == "sudo josh-units logs a --run 1"
    assert event["text"].count(FEW) == 1


@pytest.mark.parametrize(("does_it_stand", "told"), [(True, [1, 3]), (False, [1])])
def test_another_within_a_day_waits_for_the_end_of_that(site, web, one_pass, does_it_stand, told):
    for hours in (0, 1, 22):
        add_unusual(site)
        one_pass(hours * HOUR)
    assert len(web.events()) == 1
    if not does_it_stand:
        add_run(site, "a")
    one_pass(HOUR)
    one_pass(DAY)
    assert warnings(web) == [(run_id, FEW) for run_id in told]


def test_a_slow_run_is_told_while_it_runs_and_not_when_it_ends(site, web, systemd, one_pass):
    systemd.fire("a", "manual")
    site.sql("UPDATE ingestion_runs SET unusual = 'slow'")
    one_pass()
    assert [(event["state"], event["warning"]) for event in web.events()] == [("running", "slow")]
    one_pass(DAY + HOUR)
    systemd.end("a")
    site.sql("UPDATE ingestion_runs SET unusual = 'took long', warning = 'took long'")
    one_pass()
    assert warnings(web) == [(1, "slow")]


def test_it_neither_repeats_nor_hides_the_warning_of_a_job(site, web, one_pass):
    for own in ("one", "one", "two"):
        add_unusual(site, warning=f"{own}; {FEW}")
        one_pass()
    assert warnings(web) == [(1, "one"), (1, FEW), (3, "two")]


def test_a_recovery_does_not_repeat_it(site, web, one_pass):
    add_run(site, "a", "failed")
    one_pass()
    add_unusual(site)
    one_pass()
    assert [FEW in event["text"] for event in web.events()] == [False, False, True]


def test_one_that_is_a_failure_is_told_as_that_alone(site, web, one_pass):
    install(site, web.hook, source("a", 'unusual = "fail"'))
    add_unusual(site, "failed", error=FEW)
    one_pass()
    one_pass(2 * DAY)
    assert [(event["kind"], event["error"]) for event in web.events()] == [("change", FEW)]


@pytest.mark.parametrize(("does_it_stand", "told"), [(True, [(1, FEW)]), (False, [])])
def test_after_a_mute_it_is_told_if_it_stands(site, web, one_pass, does_it_stand, told):
    site.cli("mute", "a", "--for", "1h")
    add_unusual(site)
    if not does_it_stand:
        add_run(site, "a")
    one_pass()
    assert web.events() == []
    one_pass(2 * HOUR)
    assert warnings(web) == told
