"""Since when a source is in trouble, and when a planned run starts, wherever that is shown."""

import pytest

from josh_units.commands import requests
from josh_units.commands.why import explain
from josh_units.model.start import Planned
from josh_units.store import Store
from josh_units.text.times import DAY, HOUR, MINUTE, to_utc_text
from josh_units.web.report import as_json, read_report
from tests.fakes import NOON
from tests.health.helpers import add_run
from tests.steps import plan_run, record_pass

pytestmark = pytest.mark.both_engines

CONFIG = '[source.a]\ncommand = "true"\ntimezone = "UTC"\nschedule = "0 0 29 2 *"\n'
DEAD = "1:999999999999"


def run_at(site, status, start, **columns):
    end = None if status == "running" else to_utc_text(start + MINUTE)
    with Store(site.scope) as store:
        columns["host"] = store.host
    add_run(site, "a", status, started_at=to_utc_text(start), finished_at=end, **columns)


def published(systemd, details=False):
    return as_json(read_report(systemd.scope, details=details))[0]


def in_view(site, column):
    return site.sql(f"SELECT {column} FROM ingestion_health")[0][column]


def since(systemd):
    """What `status`, `why` and the API say, which must be the same."""
    (told,) = {
        systemd.health()["a"].unhealthy_since,
        explain(systemd.scope, "a").unhealthy_since,
        published(systemd)["unhealthy_since"],
    }
    return told


@pytest.mark.parametrize("last", [{"status": "failed"}, {"status": "running", "process": DEAD}])
def test_a_series_counts_from_its_first_failure(site, systemd, last):
    site.install(CONFIG)
    run_at(site, "failed", NOON - 9 * HOUR, retried=1)
    run_at(site, "success", NOON - 8 * HOUR, attempt=2)
    run_at(site, "failed", NOON - 3 * HOUR, retried=1)
    run_at(site, "failed", NOON - 2 * HOUR, retried=1, attempt=2)
    run_at(site, start=NOON - 9 * MINUTE, attempt=3, **last)
    first = to_utc_text(NOON - 3 * HOUR + MINUTE)
    row = published(systemd)
    assert (since(systemd), row["failures"], row["failed_attempts"]) == (first, 1, 3)
    assert systemd.reason("a").endswith(" (3 attempts)")
    record_pass(systemd.scope)
    assert in_view(site, "unhealthy_since") == first
    run_at(site, "failed", NOON - 2 * MINUTE)
    assert since(systemd) == first
    assert systemd.reason("a").endswith("failed (2 in a row, 4 attempts)")


def test_a_killed_run_has_one_since_and_is_nowhere_running(site, systemd, clock):
    def statuses(*wanted):
        with Store(systemd.scope) as store, store.history("a", statuses=wanted, limit=5) as rows:
            return [row["status"] for row in rows]

    site.install(CONFIG)
    run_at(site, "running", NOON - HOUR, process=DEAD)
    for _ in ("at first", "a minute later", "once it is closed"):
        assert since(systemd) == to_utc_text(NOON - HOUR)
        (entry,) = read_report(systemd.scope, details=True).entries
        assert (entry.state, [event.outcome for event in entry.events]) == (
            "failed",
            ["interrupted"],
        )
        assert entry.details.last_error == entry.events[0].details.error
        assert "killed" in entry.details.last_error
        assert (statuses(), statuses("interrupted")) == (["interrupted"],) * 2
        assert statuses("running") == []
        if clock.now > NOON:
            record_pass(systemd.scope)
        clock.now += MINUTE
    assert in_view(site, "unhealthy_since") == to_utc_text(NOON - HOUR)


def test_a_lost_timer_counts_from_when_it_was_last_seen(site, systemd, clock):
    site.install(CONFIG)
    clock.now = NOON + DAY
    record_pass(systemd.scope)
    (site.units / "josh-a.timer").unlink()
    for clock.now in (NOON + DAY + MINUTE, NOON + DAY + 2 * MINUTE):
        assert since(systemd) == to_utc_text(NOON + DAY)
    for clock.now in (NOON + DAY + 5 * MINUTE, NOON + DAY + 10 * MINUTE):
        record_pass(systemd.scope)
        assert since(systemd) == in_view(site, "unhealthy_since") == to_utc_text(NOON + DAY)


@pytest.mark.parametrize(
    ("paused_for", "planned_in", "starts_in"),
    [(0, 1, 1), (0, 3.5, 5), (2, 1, 2), (4, 1, 5), (1, 2, 2)],
)
def test_a_planned_run_is_announced_for_when_it_starts(
    site, systemd, clock, paused_for, planned_in, starts_in
):
    site.install(CONFIG + 'blackout = ["* 15-16 * * *"]')
    plan_run(systemd.scope, Planned(NOON + planned_in * HOUR, "a", "ann"))
    if paused_for:
        requests.pause(systemd.scope, ["a"], "ann", None, NOON + paused_for * HOUR)
    start = to_utc_text(NOON + starts_in * HOUR)
    assert systemd.health()["a"].planned_at == in_view(site, "planned_at") == start
    assert published(systemd)["planned_runs"] == [start]
    for clock.now in range(int(NOON), int(NOON + 6 * HOUR), 30 * MINUTE):
        systemd.dispatch()
    assert systemd.started == [(NOON + starts_in * HOUR, "a@trigger")]


def test_a_pause_without_an_end_leaves_a_planned_run_without_a_time(site, systemd):
    site.install(CONFIG)
    plan_run(systemd.scope, Planned(NOON + HOUR, "a", "ann"))
    requests.pause(systemd.scope, ["a"], "ann", None, None)
    found = explain(systemd.scope, "a")
    assert found.reason.endswith("by ann; a planned run waits for the end of the pause")
    assert "trigger a --cancel" in found.next_steps[-1]
    assert (in_view(site, "planned_at"), published(systemd)["planned_runs"]) == (None, [])
