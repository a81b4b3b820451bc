"""Fires that leave no record of their tick, as when the database stays locked."""

from josh_units.runner import fire
from josh_units.schedule.ticks import Schedule
from josh_units.text.times import DAY, HOUR, MINUTE
from tests.fakes import NOON, with_commands
from tests.steps import record_pass


def test_the_skip_of_an_overtaken_tick_says_that_its_fire_came(site, systemd, clock, monkeypatch):
    def handle_late(runner, started):
        clock.now = NOON + 65
        return handle(runner, started)

    handle, clock.now = fire.Runner.handle, NOON - 30
    site.install(with_commands('[source.a]\nschedule = "* * * * *"'))
    monkeypatch.setattr(fire.Runner, "handle", handle_late)
    clock.now = NOON + 5
    systemd.fire("a")
    systemd.end("a")
    [skip] = site.sql("SELECT reason, detail FROM ingestion_skips")
    assert skip["reason"] == "missed"
    assert skip["detail"].startswith("its fire came, but was kept waiting")


def lose_a_fire_and_run_by_hand(site, systemd, clock, keys=""):
    site.install(with_commands(f'[source.a]\nschedule = "0 12 * * *"\n{keys}'))
    clock.now = NOON + 2 * MINUTE
    systemd.fire("a", "manual")
    systemd.end("a")
    clock.now = NOON + 30 * MINUTE
    record_pass(site.scope)


def test_the_pass_records_the_tick_though_a_run_by_hand_has_made_up_for_it(site, systemd, clock):
    lose_a_fire_and_run_by_hand(site, systemd, clock)
    assert site.sql("SELECT reason, count FROM ingestion_skips") == [
        {"reason": "missed", "count": 1}
    ]
    assert systemd.states() == {"a": "ok"}


def test_catch_up_runs_the_tick_in_spite_of_a_run_by_hand(site, systemd, clock):
    systemd.uptime = lambda: HOUR
    lose_a_fire_and_run_by_hand(site, systemd, clock, "catch_up = true")
    systemd.dispatch()
    assert systemd.open_runs["a"].cause == "tick"


def test_an_idle_pass_does_not_search_for_the_latest_tick(site, systemd, clock, monkeypatch):
    """For a rare schedule that search is most of what a pass would cost."""
    site.install(with_commands('[source.a]\nschedule = "0 3 29 2 *"\ncatch_up = true'))
    systemd.uptime, searches, latest = lambda: HOUR, [], Schedule.latest
    monkeypatch.setattr(Schedule, "latest", lambda *given: searches.append(given) or latest(*given))
    clock.now += HOUR
    record_pass(site.scope)
    assert searches == []


def test_a_pass_catches_up_nothing_because_the_clock_was_set_back(site, systemd, clock):
    site.install(with_commands('[source.a]\nschedule = "0 12 * * *"\ncatch_up = true'))
    systemd.uptime, clock.now = lambda: HOUR, NOON - 2 * DAY + HOUR
    record_pass(site.scope)
    assert site.sql("SELECT * FROM ingestion_queue") == []
