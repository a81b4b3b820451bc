"""Fires that leave no record of their tick, as when the database stays locked."""

from josh_units.runner import fire
from josh_units.text.times import HOUR, MINUTE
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
