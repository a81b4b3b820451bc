"""A fire that waits for the write lock until the next tick has come."""

from josh_units.runner import fire
from tests.fakes import NOON, with_commands


def test_the_skip_does_not_say_that_nothing_fired(site, systemd, clock, monkeypatch):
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
