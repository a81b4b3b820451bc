"""Each gate, as a table."""

import pytest

from josh_units.model.source import Source
from josh_units.model.start import Request
from josh_units.rules.gates import Drop, Facts, Wait, ask_gates

SOURCE = Source("a", needs_success_within=3600)
TICK, TRIGGER, BY_HAND = (Request(cause=cause) for cause in ("tick", "trigger", "manual"))
BACKFILL = Request("backfill")
BUSY, STALE = Facts(busy_dependencies=("b", "c")), Facts(stale_inputs=("b",))


@pytest.mark.parametrize(
    ("start", "facts", "answer"),
    [
        (TICK, Facts(), None),
        (TICK, Facts("paused"), Drop("paused")),
        (TICK, Facts("manual"), Drop("paused")),
        (TRIGGER, Facts("manual"), None),
        (TRIGGER, Facts("paused"), Wait("pause")),
        (TRIGGER, Facts("paused", paused_until=99), Wait("pause", until=99)),
        (BY_HAND, Facts("paused"), None),
        (TICK, Facts(is_locked=True), Wait("lock", until=1)),
        (TRIGGER, Facts(is_busy=True), Wait("lock")),
        (BY_HAND, Facts(is_locked=True), Drop("lock_held")),
        (TICK, Facts(in_line_for="pool p"), Drop("lock_held", "waiting for pool p")),
        (TICK._replace(woke_at=-10), Facts(), Wait("startup_delay", until=20)),
        (TICK._replace(woke_at=-30), Facts(), None),
        (TICK._replace(woke_at=-30), Facts(is_busy=True), Drop("lock_held")),
        (TICK._replace(woke_at=1200), Facts(), None),
        (TICK, BUSY, Wait("dependency", "b, c")),
        (TICK, BUSY._replace(mode="paused"), Drop("paused")),
        (TRIGGER, BUSY, Wait("dependency", "b, c")),
        (BY_HAND, BUSY, Wait("dependency", "b, c")),
        (BACKFILL, BUSY, None),
        (TICK, STALE, Drop("blocked", "no success of b within 1h")),
        (TRIGGER, STALE, Wait("stale", "b")),
        (BACKFILL, STALE, None),
        (Request(cause="after"), Facts(has_new_data=False), Drop("no_new_data")),
        (TRIGGER, Facts(has_new_data=False), None),
        (BY_HAND, STALE, None),
    ],
)
def test_pauses_and_dependencies(start, facts, answer):
    assert ask_gates(start, SOURCE, facts, 0) == answer
