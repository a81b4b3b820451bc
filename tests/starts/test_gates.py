"""Each gate, as a table."""

import pytest

from josh_units.source import Source
from josh_units.starts.gates import Facts, SkipTick, Wait, ask_gates
from josh_units.starts.request import Request

SOURCE = Source("a", needs_success_within=3600)
TICK, TRIGGER, BY_HAND = (Request(cause=cause) for cause in ("tick", "trigger", "manual"))
BACKFILL = Request("backfill")
BUSY, STALE = Facts(busy_dependencies=("b", "c")), Facts(stale_dependencies=("b",))


@pytest.mark.parametrize(
    ("start", "facts", "answer"),
    [
        (TICK, Facts(), None),
        (TICK, Facts("paused"), SkipTick("paused")),
        (TICK, Facts("manual"), SkipTick("paused")),
        (TRIGGER, Facts("manual"), None),
        (TRIGGER, Facts("paused"), Wait("pause")),
        (TRIGGER, Facts("paused", paused_until=99), Wait("pause", until=99)),
        (BY_HAND, Facts("paused"), None),
        (TICK, BUSY, Wait("dependency", "b, c")),
        (TICK, BUSY._replace(mode="paused"), SkipTick("paused")),
        (TRIGGER, BUSY, Wait("dependency", "b, c")),
        (BY_HAND, BUSY, Wait("dependency", "b, c")),
        (BACKFILL, BUSY, None),
        (TICK, STALE, SkipTick("blocked", "no success of b within 1h")),
        (TRIGGER, STALE, None),
        (BY_HAND, STALE, None),
    ],
)
def test_pauses_and_dependencies(start, facts, answer):
    assert ask_gates(start, SOURCE, facts, 0) == answer
