"""Unusual runs, new data and deadlines, as each verb, the metrics and the page tell them."""

import time

import pytest

from josh_units.commands.why import explain
from josh_units.health import nagios
from josh_units.health.freshness import record_in_words, unusual_in_public
from josh_units.health.metrics import exposition
from josh_units.health.reasons import further_lines
from josh_units.health.snapshot import read_health
from josh_units.model.health import Health
from josh_units.rules.usual import Habit, Sample
from josh_units.schedule.parse import parse
from josh_units.text.times import DAY, HOUR, MINUTE
from josh_units.web.page import render_page
from josh_units.web.report import as_json, read_report
from tests.fakes import NOON, with_commands

pytestmark = pytest.mark.both_engines

CHAIN = """
    [defaults]
    timezone = "UTC"
    [source.orders]
    schedule = "0 12 * * *"
    retry = "2h"
    retry_exit_codes = [75]
    [source.report]
    after = "orders"
    ready_by = "13:00"
    [source.invoice]
    schedule = "0 14 * * *"
    depends_on = ["orders"]
    needs_success_within = "3h"
    catch_up = true
"""


class Faces:
    """All that is shown at one moment."""

    def __init__(self, site):
        self._scope, self._snapshot = site.scope, read_health(site.scope)
        report = read_report(site.scope, details=False)
        self.check = nagios.verdict(self._snapshot.rows, self._snapshot.now)
        self.metrics = exposition(self._snapshot).splitlines()
        self.page = render_page(report)
        self.api = {row["source"]: row for row in as_json(report)}

    def why(self, name):
        return explain(self._scope, name)

    def steps(self, name):
        return " ".join(self.why(name).next_steps)

    def lines(self, name):
        [row] = [row for row in self._snapshot.rows if row.source == name]
        return further_lines(row, self._snapshot.sources[name].source, self._snapshot.clock)


@pytest.fixture(autouse=True)
def _utc(monkeypatch):
    with monkeypatch.context() as patched:
        patched.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture
def noon(site, systemd, clock):
    """Gives a function that lets `orders` run at noon of a day, for a minute, and end that way."""

    def run(day, status="success", **outcome):
        clock.now = NOON + day * DAY
        systemd.fire("orders")
        clock.sleep(MINUTE)
        systemd.end("orders", status, **outcome)
        systemd.dispatch()
        if "report" in systemd.open_runs:
            clock.sleep(10 * MINUTE)
            systemd.end("report")

    site.install(with_commands(CHAIN))
    return run


def at(systemd, moment):
    systemd.clock.now = moment
    systemd.dispatch()
    return Faces(systemd.site)


def test_an_unusual_run(site, noon):
    words = "loaded 100 records, usually 1,000"
    noon(0, records_loaded=100, unusual=words, warning=words)
    faces = Faces(site)
    assert faces.why("orders").reason.endswith(f"OK with a warning: {words}")
    assert "`josh-units accept orders`" in faces.steps("orders")
    assert "Mend the cause" not in faces.steps("orders")
    assert (f"orders ({words})" in faces.check.line, faces.check.counts["unusual"]) == (True, 1)
    assert 'josh_units_source_unusual{source="orders"} 1' in faces.metrics
    assert f"<li>Unusual: {words}</li>" in faces.page
    assert faces.page.count(', unusual"></i>') == 1
    assert faces.api["orders"]["is_unusual"]


def test_a_run_that_fails_for_being_unusual(site, noon):
    noon(0, "failed", unusual="took 1m, usually 1h", error="took 1m, usually 1h")
    faces = Faces(site)
    assert faces.why("orders").reason == "Scheduled, last run 1m ago, failed"
    assert faces.lines("orders")[0] == "Since 12:01 UTC: took 1m, usually 1h"
    assert faces.steps("orders").count("`josh-units accept orders`") == 1


def test_a_run_that_is_unusual_while_it_runs(site, systemd, clock, noon):
    words = "has run for over 2h30m, usually 48m to 53m"
    clock.now = NOON
    systemd.fire("orders")
    site.sql("UPDATE ingestion_runs SET unusual = ?, warning = ?", words, words)
    faces = Faces(site)
    assert faces.why("orders").reason == f"Scheduled, running for 0s; warning: {words}"
    assert "accept" not in faces.steps("orders")
    assert f"<li>Unusual: {words}</li>" in faces.page


def test_each_figure_of_a_habit_may_be_published():
    usual = [Sample(day * DAY, 12_000, 1.5e9, 3000) for day in range(30)]
    words = Habit(usual, 30 * DAY, "UTC").difference(Sample(30 * DAY, 1, 1, 90))
    assert words.count(";") == 2
    assert unusual_in_public(Health("a", "manual", "ok", unusual=words)) == f"Unusual: {words}"


def test_history_shows_the_bytes_and_a_skip_for_no_new_data(site, noon):
    noon(0, records_loaded=0, bytes_written=30_000_000)
    assert "0 loaded, 30 MB written" in site.cli("history", "orders").stdout
    assert site.json("history", "orders")[0]["bytes_written"] == 30_000_000
    assert [row["source"] for row in site.json("history", "--status", "no-new-data")] == ["report"]
    assert 'josh_units_last_run_written_bytes{source="orders"} 30000000' in Faces(site).metrics


def test_the_page_has_no_words_of_a_row_but_our_own(site, systemd, noon):
    noon(0, "failed")
    at(systemd, NOON + HOUR + 1)
    site.sql("UPDATE ingestion_runs SET unusual = 'loaded 1 secret', warning = 'loaded 1 secret'")
    site.sql("UPDATE ingestion_deadlines SET at_fault = 'secret'")
    faces = Faces(site)
    assert "secret" not in f"{faces.page}{faces.api}{faces.metrics}"
    assert "Its run is unusual" in faces.page
    assert "not ready by" in faces.api["report"]["reason"]


def test_a_skip_for_no_new_data_is_healthy(site, noon):
    noon(0, records_loaded=5)
    noon(1, records_loaded=0)
    faces = Faces(site)
    assert faces.why("report").reason.endswith("OK; skipped 0s ago, with no new data upstream")
    assert "after_empty = true" in faces.steps("report")
    assert 'josh_units_source_no_new_data{source="report"} 1' in faces.metrics
    assert '<i class="skip" title="Sat 12:01: 1 start skipped (no new data)">' in faces.page
    assert (faces.api["report"]["state"], faces.api["report"]["has_no_new_data"]) == ("ok", True)
    noon(2, records_loaded=5)
    assert "no new data" not in Faces(site).why("report").reason


def test_a_failure_names_what_it_will_block_and_the_tick_then_waits(site, systemd, clock, noon):
    noon(0, "failed")
    faces = Faces(site)
    assert sorted(faces.why("orders").holds_up) == ["invoice", "report"]
    assert faces.api["orders"]["holds_up"] == ["invoice", "report"]
    assert faces.lines("orders")[-1].startswith("Holds up ")
    assert "orders failed (holds up " in faces.check.line
    assert 'josh_units_sources_held_up{source="orders"} 2' in faces.metrics
    clock.now = NOON + 2 * HOUR
    systemd.fire("invoice")
    faces = Faces(site)
    assert faces.why("invoice").reason.endswith(
        "blocked by orders; its tick waits for newer inputs"
    )
    assert "why orders`. It starts by itself once each input has" in faces.steps("invoice")
    assert faces.api["invoice"]["held_up_by"] == ["orders"]


def test_a_deadline_at_risk_then_missed_then_made_up_for(site, systemd, clock, noon):
    site.cli("pause", "invoice")
    noon(0)
    noon(1)
    noon(2, "failed", exit_code=75)
    faces = Faces(site)
    assert "will miss 13:00: orders waits for attempt 2" in faces.why("report").reason
    assert (faces.check.code, faces.check.counts["at_risk"]) == (nagios.WARNING, 1)
    assert 'josh_units_ready_by_at_risk{source="report"} 1' in faces.metrics
    assert "<li>Will miss 13:00: orders waits for attempt 2" in faces.page
    assert faces.lines("report") == ["Next deadline 13:00 UTC; on time on 2 of the last 2 days"]

    faces, miss = at(systemd, NOON + 2 * DAY + HOUR + 1), "not ready by 13:00 UTC because of orders"
    assert faces.why("report").reason.startswith(f"On-demand, {miss}; last run 1d ago")
    assert "Ask `josh-units why orders`." in faces.steps("report")
    assert (faces.check.code, f"report late ({miss})" in faces.check.line) == (2, True)
    assert "not ready by Sun 13:00 because of orders" in faces.page
    assert faces.api["report"]["at_fault"] == "orders"

    at(systemd, NOON + 2 * DAY + 3 * HOUR)
    systemd.end("orders")
    systemd.dispatch()
    systemd.end("report")
    faces = Faces(site)
    assert faces.why("report").state == "ok"
    assert faces.why("report").deadlines[1:] == ["on time on 2 of the last 3 days", f"was {miss}"]
    assert "<li>On time on 2 of the last 3 days</li>" in faces.page
    assert 'josh_units_ready_by_met{source="report"} 2' in faces.metrics
    assert 'josh_units_ready_by_judged{source="report"} 3' in faces.metrics


@pytest.mark.parametrize(
    ("ready_by", "met", "judged", "words"),
    [
        ("0 7 * * *", 89, 90, "on time on 89 of the last 90 days"),
        ("0 7,19 * * *", 89, 90, "on time for 89 of the last 90 deadlines"),
        ("0 7 * * mon", 3, 4, "on time for 3 of the last 4 deadlines"),
        ("0 7 * * *", 0, 1, "late for its only deadline so far"),
        ("0 7 * * *", 0, 0, None),
    ],
)
def test_the_record_speaks_of_days_only_if_each_has_one_deadline(ready_by, met, judged, words):
    row = Health("a", "manual", "ok", deadlines_met=met, deadlines_judged=judged)
    assert record_in_words(row, parse(ready_by, "UTC", "cron").schedule) == words
