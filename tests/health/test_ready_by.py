"""The deadlines of `ready_by`, on a fake clock and without systemd."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from josh_units.commands import requests
from josh_units.host.manager import Service
from josh_units.model.start import Request
from josh_units.store.session import open_session
from josh_units.text.times import DAY, HOUR, MINUTE, to_utc_text
from tests.fakes import NOON, with_commands
from tests.steps import clean_up, record_pass

pytestmark = pytest.mark.both_engines

DEFAULTS = '[defaults]\ntimezone = "UTC"\nrandomized_delay = "0s"\n'
ORDERS = '[source.orders]\nschedule = "0 12 * * *"\n'
REPORT = '[source.report]\nafter = "orders"\nready_by = "14:00"\n'
DUE = NOON + 2 * HOUR


class Days:
    """Plays the days of some sources, and lets the dispatcher's alarm ring on the way."""

    def __init__(self, site, systemd, clock):
        self.site, self.systemd, self.clock = site, systemd, clock

    def install(self, text):
        self.site.install(DEFAULTS + with_commands(text))
        self.systemd.dispatch()

    def until(self, moment):
        while self.systemd.wake_at and self.systemd.wake_at <= moment:
            self.clock.now = self.systemd.wake_at
            self.systemd.dispatch()
        self.clock.now = moment

    def tick(self, name, at):
        self.until(at)
        self.systemd.fire(name)

    def end(self, name, after=1, status="success", records=None, mode="incremental"):
        if name not in self.systemd.open_runs:
            self.systemd.fire(name, "by-hand", Request(mode))
        self.until(self.clock.now + after)
        self.systemd.end(name, status, records_loaded=records)
        self.systemd.dispatch()

    def good_day(self, day=0):
        self.tick("orders", NOON + day * DAY)
        self.end("orders", 20 * MINUTE)
        self.end("report", 30 * MINUTE)

    def health(self, name="report"):
        return self.systemd.health()[name]

    def verdict(self, name="report"):
        row = self.health(name)
        return row.state, row.overdue_for == "ready_by" and row.at_fault

    def view(self, name="report"):
        return self.site.sql("SELECT * FROM ingestion_health WHERE source = ?", name)[0]


@pytest.fixture
def days(site, systemd, clock):
    return Days(site, systemd, clock)


def test_it_is_late_at_the_deadline_though_nothing_ever_started(days, systemd, clock):
    days.install(ORDERS + REPORT)
    assert (systemd.wake_at, days.health().ready_by_at) == (DUE + 1, to_utc_text(DUE))
    clock.now = DUE - 1
    assert days.verdict() == ("new", False)
    clock.now = DUE + 0.5
    assert days.verdict() == ("late", "orders")
    with open_session(days.site.scope) as db:  # whose SQL follows the fake clock
        assert db.sql.value("SELECT state FROM ingestion_health WHERE source = 'report'") == "late"
    systemd.woken.clear()
    days.until(DUE + 1)
    assert systemd.woken == [Service.HEALTH_PASS]
    assert (days.view()["at_fault"], systemd.wake_at) == ("orders", DUE + DAY + 1)


def test_it_is_late_while_its_run_goes_on_and_the_miss_stays_on_record(days):
    days.install(ORDERS + REPORT)
    days.good_day()
    days.tick("orders", NOON + DAY)
    days.end("orders", 20 * MINUTE)
    days.until(DUE + DAY + MINUTE)
    assert days.verdict() == ("late", "report")
    assert days.health().unhealthy_since == to_utc_text(DUE + DAY)
    days.end("report")
    days.good_day(2)
    days.until(DUE + 2 * DAY + 1)
    row = days.health()
    assert (row.state, row.deadlines_met, row.deadlines_judged) == ("ok", 2, 3)
    assert (row.missed_at, row.at_fault) == (to_utc_text(DUE + DAY), "report")


def test_an_upstream_that_left_too_little_time_is_at_fault(days):
    days.install(ORDERS + REPORT)
    days.good_day()
    days.tick("orders", NOON + DAY)
    days.end("orders", 2 * HOUR - MINUTE)
    days.until(DUE + DAY + 1)
    assert days.verdict() == ("late", "orders")


@pytest.mark.parametrize(("ended_at", "at_fault"), [(DUE - 1, "report"), (DUE + 0.5, "orders")])
def test_a_failed_source_blames_only_an_upstream_that_was_late(days, ended_at, at_fault):
    days.install(ORDERS + REPORT)
    days.end("report", status="failed")
    days.tick("orders", NOON)
    days.end("orders", ended_at - NOON)  # before the dispatcher wakes for the deadline
    days.until(DUE + 1)
    assert days.verdict()[1] == at_fault


def test_a_failure_that_blocks_the_run_from_further_upstream_is_at_fault(days):
    days.install('[source.fetch]\n[source.orders]\nafter = "fetch"\n' + REPORT)
    days.end("fetch", status="failed")
    days.end("orders")  # by hand, which does not lift the block
    days.until(DUE + 1)
    assert "report" not in days.systemd.open_runs
    assert days.verdict() == ("late", "fetch")


def test_a_deadline_is_at_risk_once_a_retry_leaves_too_little_time(days, systemd):
    days.install(ORDERS + 'retry = ["10m", "70m"]\n' + REPORT)
    days.good_day()
    days.tick("orders", NOON + DAY)
    days.end("orders", MINUTE, "failed")
    days.until(NOON + DAY + 11 * MINUTE)
    assert days.health().at_risk is None
    days.end("orders", MINUTE, "failed")
    risk = "will miss 14:00: orders waits for attempt 3 at 13:22, and the rest usually takes 50m"
    assert (days.health().at_risk, days.health().warning) == (risk, risk)
    days.until(NOON + DAY + 82 * MINUTE)
    risk = "will miss 14:00: orders is on attempt 3, and the rest usually takes 50m"
    assert days.health().at_risk == risk


def test_the_alarm_rings_when_time_alone_puts_it_out_of_reach(days, systemd):
    days.install(ORDERS + REPORT)
    days.good_day()
    days.tick("orders", NOON + DAY)
    record_pass(days.site.scope)
    systemd.dispatch()
    days.until(DUE + DAY - 30 * MINUTE)
    assert days.view()["at_risk"] is None
    systemd.woken.clear()
    days.until(DUE + DAY - 30 * MINUTE + 1)
    assert days.view()["at_risk"].startswith("will miss 14:00: orders is still running")
    assert systemd.woken == [Service.HEALTH_PASS]


def test_a_run_on_one_of_two_inputs_is_not_up_to_date(days):
    prices = '[source.prices]\nschedule = "0 13 * * *"\n'
    days.install(ORDERS + prices + REPORT.replace('"orders"', '["orders", "prices"]'))
    days.end("orders")  # before its tick, which is then missed
    days.tick("prices", NOON + HOUR)
    days.end("prices")
    days.end("report")
    days.until(DUE + 1)
    assert days.verdict() == ("late", "orders")


def test_a_run_by_hand_counts_and_a_backfill_does_not(days):
    days.install(ORDERS + REPORT)
    days.until(DUE + 1)
    days.end("report", mode="backfill")
    assert days.verdict() == ("late", "orders")
    days.end("report")
    assert days.verdict() == ("ok", False)


def test_no_new_data_is_on_time_all_down_the_chain(days):
    days.install(ORDERS + '[source.clean]\nafter = "orders"\n' + REPORT.replace("orders", "clean"))
    days.tick("orders", NOON)
    days.end("orders", records=0)
    days.until(DUE + 1)
    assert (days.verdict(), days.health().deadlines_met) == (("new", False), 1)


@pytest.mark.parametrize("seconds", [1, 0.25])
def test_a_further_skip_upstream_does_not_undo_a_run_that_has_begun(days, seconds):
    report = REPORT.replace("orders", "clean") + "after_empty = true"
    days.install(ORDERS + '[source.clean]\nafter = "orders"\n' + report)
    days.tick("orders", NOON)
    days.end("orders", seconds, records=0)
    days.until(NOON + HOUR)
    days.end("orders", records=0)
    days.end("report")
    days.until(DUE + 1)
    assert (days.verdict(), days.health().deadlines_met) == (("running", False), 1)


def test_no_new_data_does_not_stand_in_for_its_own_tick(days):
    days.install(ORDERS + REPORT + 'schedule = "30 11 * * *"')
    days.tick("orders", NOON)
    days.end("orders", records=0)
    days.until(DUE + 1)
    assert days.verdict() == ("late", "report")


def test_without_ticks_a_late_success_does_not_count_for_the_next_deadline(days):
    days.install('[source.report]\nready_by = "14:00"')
    days.until(DUE + 1)
    days.end("report")
    assert days.verdict() == ("ok", False)
    days.until(DUE + DAY + 1)
    assert days.verdict() == ("late", "report")
    days.end("report"), days.end("report")
    days.until(DUE + 2 * DAY + 1)
    assert (days.verdict(), days.health().deadlines_met) == (("ok", False), 1)


def test_a_stale_dependency_is_at_fault(days):
    needs = 'depends_on = "prices"\nneeds_success_within = "1h"\nready_by = "14:00"\n'
    days.install(ORDERS + needs + "[source.prices]")
    days.tick("orders", NOON)
    days.until(DUE + 1)
    assert days.verdict("orders") == ("late", "prices")


def test_every_deadline_of_an_outage_is_judged(days, systemd, clock):
    days.install(ORDERS + REPORT)
    days.good_day()
    clock.now = DUE + 3 * DAY + HOUR
    systemd.dispatch()
    row = days.view()
    assert (row["deadlines_met"], row["deadlines_judged"]) == (1, 4)
    assert row["unhealthy_since"] == to_utc_text(DUE + DAY)


def test_deadlines_before_the_install_or_in_a_pause_are_not_judged(days, site, clock):
    days.install(ORDERS + '[source.report]\nafter = "orders"')
    clock.now = DUE + HOUR
    days.install(ORDERS + REPORT)
    requests.pause(site.scope, ["report"], "me", None, None)
    days.until(DUE + 2 * DAY + HOUR)
    requests.resume(site.scope, ["report"])
    assert (days.verdict(), days.health().deadlines_judged) == (("new", False), 0)
    days.systemd.dispatch()
    days.until(DUE + 3 * DAY + 1)
    assert days.view()["deadlines_judged"] == 1


@pytest.mark.parametrize("whose", ["orders", "report"])
def test_a_day_of_blackout_is_no_miss(days, whose):
    holiday = 'blackout = "2027-01-16"\n'
    days.install(ORDERS + (holiday + REPORT if whose == "orders" else REPORT + holiday))
    days.good_day()
    days.until(DUE + DAY + 1)
    assert days.health().missed_at is None


def test_a_blackout_that_begins_at_the_deadline_excuses_nothing(days):
    days.install(ORDERS + REPORT + 'blackout = "* 14-18 * * *"')
    days.until(DUE + 1)
    assert days.verdict() == ("late", "orders")


def test_a_run_after_the_blackout_makes_no_miss_of_a_deadline_in_it(days):
    days.install(ORDERS + REPORT + 'blackout = "* 12-14 * * *"')
    days.tick("orders", NOON)
    days.end("orders")
    days.until(DUE + HOUR + 1)
    days.end("report")
    assert (days.health().missed_at, days.health().deadlines_judged) == (None, 0)


def test_a_run_for_its_own_tick_after_the_deadline_leaves_the_miss_on_record(days):
    days.install(ORDERS + REPORT + 'schedule = "30 11 * * *"')
    days.tick("orders", NOON)
    days.end("orders", records=0)
    days.until(DUE + 1)
    days.end("report")
    assert (days.verdict(), days.health().deadlines_met) == (("ok", False), 0)


def test_pausing_the_source_at_fault_undoes_no_miss(days, site):
    days.install(ORDERS + REPORT)
    days.end("report")  # before the tick
    days.until(DUE + MINUTE)
    requests.pause(site.scope, ["orders"], "me", None, None)
    assert (days.verdict(), days.health().deadlines_met) == (("late", "orders"), 0)


@pytest.mark.parametrize("is_timed", [False, True])
def test_a_source_that_is_resumed_before_the_deadline_must_deliver(days, site, is_timed):
    days.install(ORDERS + REPORT + 'schedule = "0 12 * * *"\n')
    requests.pause(site.scope, ["orders"], "me", None, NOON + HOUR if is_timed else None)
    days.tick("report", NOON)
    days.end("report")  # which is enough while the pause lasts
    days.until(NOON + HOUR)
    requests.resume(site.scope, None)
    days.until(DUE + MINUTE)
    assert days.verdict() == ("late", "orders")


def test_a_pause_just_after_a_miss_keeps_its_cause(days, site):
    days.install(ORDERS + REPORT)
    days.until(DUE + 0.5)  # the dispatcher has yet to wake
    requests.pause(site.scope, ["report"], "me", None, None)
    assert (days.health().missed_at, days.health().at_fault) == (to_utc_text(DUE), "orders")


def test_a_busy_dependency_is_not_blamed_by_a_source_that_nobody_has_started(days):
    days.install(ORDERS + REPORT.replace("after", 'mode = "on-demand"\ndepends_on'))
    days.tick("orders", NOON)
    days.until(DUE + MINUTE)
    assert days.verdict() == ("late", "report")


def test_a_run_that_ends_late_just_before_it_is_judged_has_only_itself_to_blame(days):
    days.install('[source.orders]\nmode = "on-demand"\n' + REPORT)
    days.end("orders")
    days.end("report", DUE + 0.5 - days.clock.now)
    assert (days.health().missed_at, days.health().at_fault) == (to_utc_text(DUE), "report")


def test_another_schedule_undoes_no_miss(days):
    days.install(ORDERS + REPORT)
    days.end("orders"), days.end("report")  # before the tick
    days.until(DUE + MINUTE)
    days.install(ORDERS.replace("0 12", "0 9") + REPORT)
    assert (days.verdict(), days.health().deadlines_met) == (("ok", False), 0)


@pytest.mark.parametrize(("hour", "verdict"), [(11, ("ok", False)), (13, ("late", "rates"))])
def test_another_schedule_undoes_being_ready_only_if_it_moves_the_latest_tick(days, hour, verdict):
    rates = '[source.rates]\nschedule = "0 {} * * *"\n'
    others = ORDERS + REPORT.replace('"orders"', '["orders", "rates"]')
    days.clock.now = NOON - 3 * HOUR
    days.install(rates.format(10) + others)
    days.tick("rates", NOON - 2 * HOUR)
    days.end("rates"), days.end("report")
    days.good_day()
    days.until(DUE - MINUTE)
    days.install(rates.format(hour) + others)
    days.until(DUE + MINUTE)
    assert days.verdict() == verdict


def test_a_deadline_that_was_met_ahead_of_time_is_judged_when_it_comes(days, site, systemd, clock):
    days.install(ORDERS + REPORT)
    requests.pause(site.scope, ["orders"], "me", None, DUE + DAY)
    days.end("report")  # which is enough while no tick counts
    days.until(DUE + 1)
    days.end("report")
    site.sql(
        "UPDATE ingestion_sources SET paused_until = ? WHERE name = 'orders'",
        to_utc_text(DUE + HOUR),
    )
    clock.now = DUE + DAY + 1  # the host was down since before the pause ran out
    systemd.dispatch()
    assert days.verdict() == ("late", "orders")


def test_without_ticks_a_miss_from_before_a_pause_uses_up_no_success(days, site):
    days.install('[source.report]\nready_by = "14:00"')
    days.until(DUE + MINUTE)
    requests.pause(site.scope, ["report"], "me", None, None)
    days.until(DUE + 2 * DAY - HOUR)
    requests.resume(site.scope, ["report"])
    days.end("report")
    days.until(DUE + 2 * DAY + 1)
    assert (days.verdict(), days.health().deadlines_met) == (("ok", False), 1)


def test_without_ticks_only_the_run_that_caught_up_is_used_up(days, site):
    days.install(ORDERS + REPORT)
    days.until(NOON - MINUTE)
    days.systemd.fire("report", "by-hand", Request())  # too early to catch up
    days.end("report", 3 * HOUR)
    days.end("orders"), days.end("report")
    requests.pause(site.scope, ["orders"], "me", None, None)
    days.until(DUE + DAY + 1)
    assert (days.verdict(), days.health().deadlines_met) == (("ok", False), 1)


def test_a_miss_during_a_pause_upstream_outlasts_later_pauses(days, site):
    days.install(ORDERS + REPORT.replace('"14:00"', '["13:00", "14:00"]'))
    days.good_day()
    days.until(DUE - MINUTE)
    requests.pause(site.scope, ["orders"], "me", None, None)
    days.until(DUE + MINUTE)
    assert days.verdict()[0] == "late"
    requests.resume(site.scope, ["orders"])
    days.until(DUE + 2 * MINUTE)
    requests.pause(site.scope, ["orders"], "me", None, None)
    assert days.verdict()[0] == "late"
    days.end("report")
    assert days.verdict()[0] == "ok"


@pytest.mark.parametrize(("pause_ends_at", "is_at_risk"), [(DUE - MINUTE, False), (DUE + 1, True)])
def test_a_pause_upstream_is_a_risk_only_if_it_lasts_until_the_deadline(
    days, site, pause_ends_at, is_at_risk
):
    days.install(ORDERS + REPORT.replace('"14:00"', '["13:00", "14:00"]'))
    days.good_day()
    days.until(NOON + HOUR + MINUTE)
    requests.pause(site.scope, ["orders"], "me", None, pause_ends_at)
    days.until(DUE - 10 * MINUTE)
    assert bool(days.health().at_risk) == is_at_risk
    days.until(DUE + MINUTE)
    assert days.verdict()[0] == ("late" if is_at_risk else "ok")


NEEDS_PRICES = ORDERS + 'depends_on = "prices"\nready_by = "14:00"\n[source.prices]\n'


def test_a_dependency_that_begins_at_the_deadline_is_not_at_fault(days, systemd, clock):
    days.install(NEEDS_PRICES + 'schedule = "0 14 * * *"')
    clock.now = DUE + 0.5
    assert systemd.fire("prices")
    days.until(DUE + 1)
    assert days.verdict("orders") == ("late", "orders")


def test_a_dependency_whose_start_is_blocked_is_not_waited_for_and_not_at_fault(days, site):
    needs = 'mode = "on-demand"\ndepends_on = "rates"\nneeds_success_within = "1h"\n'
    days.install(NEEDS_PRICES + needs + "[source.rates]")
    requests.request_run(site.scope, "prices", "hook")
    days.systemd.dispatch()
    days.until(DUE + 1)
    assert days.verdict("orders") == ("late", "orders")


def test_without_ticks_a_source_that_failed_on_its_data_is_at_fault(days, systemd):
    days.install("[source.orders]\n" + REPORT)
    days.end("orders")
    days.end("report", status="failed")
    assert systemd.fire("orders", "by-hand", Request())
    days.until(DUE + 1)
    assert days.verdict() == ("failed", "report")


def test_an_upstream_that_has_not_delivered_is_blamed_before_a_busy_dependency(days, systemd):
    days.install(ORDERS + REPORT + 'depends_on = "prices"\n[source.prices]')
    days.end("prices", HOUR)
    days.until(DUE - MINUTE)
    assert systemd.fire("prices", "by-hand", Request())
    days.until(DUE + 1)
    assert days.verdict() == ("late", "orders")


def test_only_the_last_ninety_count_and_are_kept(days, site, systemd, clock):
    days.install('[history]\nretention = "1d"\n[source.report]\nready_by = "0 * * * *"')
    for _ in range(3):
        clock.sleep(4 * DAY)
        systemd.dispatch()
    clean_up(site.scope)
    assert days.health().deadlines_judged == 90
    assert len(site.sql("SELECT * FROM ingestion_deadlines")) == 91


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("time", "day", "expected"),
    [
        ("02:30", "2027-03-14", "2027-03-14T07:00:00.000Z"),  # when the gap ends
        ("01:30", "2027-11-07", "2027-11-07T05:30:00.000Z"),  # only in the first pass
    ],
)
def test_a_deadline_follows_a_clock_change_as_a_tick_does(days, site, clock, time, day, expected):
    zone = "America/New_York"
    clock.now = datetime.fromisoformat(day).replace(tzinfo=ZoneInfo(zone)).timestamp()
    days.install(f'[source.report]\nready_by = "{time}"\ntimezone = "{zone}"')
    days.until(clock.now + 20 * HOUR)
    missed = site.sql("SELECT due_at FROM ingestion_deadlines WHERE at_fault IS NOT NULL")
    assert missed == [{"due_at": expected}]


@pytest.mark.sqlite
@pytest.mark.parametrize(
    "value", ['"14:00"', '" 14:00 "', "14:00:00", '"0 14 * * mon-fri"', '["19:30", "14:00"]']
)
def test_each_way_to_write_a_deadline(days, value):
    days.install(f"[source.report]\nready_by = {value}")
    assert days.health().ready_by_at == to_utc_text(DUE)


@pytest.mark.sqlite
@pytest.mark.parametrize("value", ['"7am"', '"25:00"', '"07:00 UTC"', '"@reboot"', '"07:00:30"'])
def test_what_is_no_time_of_day_is_refused(site, value):
    said = site.refusal(with_commands(f"[source.report]\nready_by = {value}"))
    assert "ready_by" in said and 'such as "07:00"' in said
