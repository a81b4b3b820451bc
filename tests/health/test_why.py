"""What `why` says in every state after every kind of last event, kept as a table to be read.

After a change of wording, run this test with JOSH_REWRITE_TABLE=1, and read the table's diff.
"""

import os
import re
import shutil
import time
from pathlib import Path

import pytest

from josh_units.commands import requests
from josh_units.commands.requests import request_run
from josh_units.commands.why import explain
from josh_units.errors import JoshUnitsError
from josh_units.health.reasons import full_reason
from josh_units.health.snapshot import HostClock
from josh_units.model.health import STATES
from josh_units.model.start import Request
from josh_units.text.times import DAY, HOUR, MINUTE
from tests.fakes import NOON

pytestmark = [pytest.mark.both_engines, pytest.mark.slow]

TABLE = Path(__file__).with_name("why_table.txt")
CONFIG = """
    [source.a]
    schedule = "TZ=UTC 0 * * * *"
    command = "true"
    retry = "40m"
    retry_exit_codes = [75]
    after = "up"
    pool = "p"
    [source.up]
    command = "true"
    [source.other]
    command = "true"
    pool = "p"
"""


class Story:
    """The last events happen at noon, and what follows some minutes later."""

    def __init__(self, site, systemd, clock):
        self.site, self.systemd, self.clock = site, systemd, clock

    def run(self, status, name="a", request=None, **outcome):
        if self.systemd.fire(name, request and "by-hand", request) and status:
            error = None if status == "success" else "boom"
            self.systemd.end(name, status, error=error, **outcome)

    def pause(self):
        requests.pause(self.site.scope, ["a"], "me", None, None)

    def wait(self, seconds):
        self.clock.sleep(seconds)


BY_HAND, BACKFILL = Request(actor="me"), Request("backfill", actor="me")
LAST_EVENTS = {
    "nothing": lambda s: None,
    "a success": lambda s: s.run("success"),
    "a warning": lambda s: s.run("success", warning="a child was killed"),
    "a failure": lambda s: s.run("failed"),
    "a timeout": lambda s: s.run("timeout"),
    "an interruption": lambda s: s.run("interrupted"),
    "a failure that is retried": lambda s: s.run("failed", exit_code=75),
    "a failure and a good backfill": lambda s: (
        s.run("failed"),
        s.run("success", request=BACKFILL),
    ),
    "a failed backfill": lambda s: (s.run("success"), s.run("failed", request=BACKFILL)),
    "a held lock": lambda s: s.systemd.fire_at_held_lock("a"),
    "a missed tick": lambda s: (s.wait(6 * MINUTE), s.run("success")),
    "a paused tick": lambda s: (s.pause(), s.run("success"), requests.resume(s.site.scope, None)),
}
WHAT_FOLLOWS = {
    "nothing": lambda s: None,
    "an hour's silence": lambda s: s.wait(HOUR),
    "a run by hand": lambda s: s.run(None, request=BY_HAND),
    "a long backfill": lambda s: (s.run(None, request=BACKFILL), s.wait(3 * HOUR)),
    "a trigger in line": lambda s: (
        s.run(None, "other", BY_HAND),
        request_run(s.site.scope, "a", "hook"),
        s.systemd.dispatch(),
    ),
    "a failure upstream": lambda s: s.run("failed", "up", BY_HAND),
    "a pause": lambda s: s.pause(),
    "a long pause": lambda s: (s.pause(), s.wait(8 * DAY)),
    "a lost timer": lambda s: (s.site.units / "josh-a.timer").unlink(),
}


@pytest.fixture
def utc(monkeypatch):
    with monkeypatch.context() as patched:
        patched.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


def answers(site, systemd, clock):
    site.install(CONFIG)
    installed = shutil.copytree(site.root, site.folder / "installed", symlinks=True)
    story = Story(site, systemd, clock)
    for event, happen in LAST_EVENTS.items():
        for sequel, follow in WHAT_FOLLOWS.items():
            shutil.rmtree(site.root)
            shutil.copytree(installed, site.root, symlinks=True)
            systemd.attempts.clear()
            clock.now = NOON
            happen(story)
            clock.now = NOON + 10 * MINUTE
            follow(story)
            yield f"{event}, then {sequel}", systemd.health()["a"], explain(site.scope, "a")


@pytest.mark.sqlite
def test_why_agrees_with_status_and_with_its_table(site, systemd, clock, utc):
    lines, states = [], set()
    for story, row, found in answers(site, systemd, clock):
        assert (found.state, found.reason) == (row.state, full_reason(row, HostClock(clock.now)))
        steps = re.sub(r" --config \S+`", "`", " ".join(found.next_steps))
        lines += [f"{story}: {found.state}", f"    {found.reason}"]
        lines += [f"    tick: {found.what_became_of_it}", f"    next: {steps}"]
        states.add(found.state)
    assert states == set(STATES)
    if os.environ.get("JOSH_REWRITE_TABLE"):
        TABLE.write_text("\n".join(lines) + "\n")
    assert lines == TABLE.read_text().splitlines()


def test_a_step_begins_with_a_capital_unless_it_begins_with_a_name(site, monkeypatch):
    site.install(CONFIG)
    (site.units / "josh-a.timer").unlink()
    warning = JoshUnitsError("the timers of ann run only while that user is logged in", "Linger.")
    monkeypatch.setattr(type(site.scope.manager), "linger_warning", lambda _: warning)
    steps = explain(site.scope, "a").next_steps
    assert [step.split()[0] for step in steps[:2]] == ["The", "josh-a.timer"]
