"""The short form of each simulated world, and the proof that it can fail."""

from collections import Counter

import pytest

from tests.simulation import mutations, scenario
from tests.simulation.cluster import incidents as cluster_incidents
from tests.simulation.cluster import mutations as cluster_mutations
from tests.simulation.operations import incidents as operations_incidents
from tests.simulation.operations import mutations as operations_mutations
from tests.simulation.promises import Broken
from tests.simulation.seeds import WORLDS, simulate

pytestmark = pytest.mark.slow

SEEDS = {"host": (4, 31, 39, 41, 60), "operations": (0, 1), "cluster": (0, 1)}
SEEDS_FOR_MUTATIONS = {"host": (4, 7, 14, 3), "operations": (0,), "cluster": (1, 0)}
MUTATIONS = {
    "host": mutations.MUTATIONS,
    "operations": operations_mutations.MUTATIONS,
    "cluster": cluster_mutations.MUTATIONS,
}
MUST_HAPPEN = {
    "host": [
        *scenario.INCIDENTS,
        *(f"runs by {one}" for one in ("tick", "manual", "trigger", "retry", "after", "boot")),
        *(f"skips as {one}" for one in ("lock_held", "missed", "paused", "blackout", "condition")),
    ],
    "operations": [
        *(one.__name__ for one in operations_incidents.INCIDENTS),
        *(f"alerts of {one}" for one in ("failed", "late", "blocked", "ok", "range")),
        *("runs by window", "restores", "rows pruned"),
    ],
    "cluster": [
        *(one.__name__ for one in cluster_incidents.INCIDENTS),
        *("jobs ended for their lease", "runners killed by the watchdog", "runs by retry"),
    ],
}


def _case(world, *more, name=None):
    marks = () if world == "host" else pytest.mark.slow
    return pytest.param(world, *more, id=f"{world}-{name}" if name else world, marks=marks)


@pytest.mark.parametrize("world", list(map(_case, WORLDS)))
def test_the_promises_hold_through_all_that_can_happen(world):
    totals = sum((simulate(seed, world=world) for seed in SEEDS[world]), Counter())
    assert [what for what in MUST_HAPPEN[world] if not totals[what]] == []


@pytest.mark.parametrize("world", list(map(_case, WORLDS)))
def test_a_seed_replays_step_for_step(world):
    first, second = [], []
    simulate(1, first.append, world)
    simulate(1, second.append, world)
    assert first == second != []


@pytest.mark.parametrize(
    ("world", "mutate"),
    [_case(world, one, name=one.__name__) for world in WORLDS for one in MUTATIONS[world]],
)
def test_a_rule_broken_on_purpose_is_caught_and_its_seed_is_told(monkeypatch, world, mutate):
    mutate(monkeypatch)
    with pytest.raises(Broken) as caught:
        for seed in SEEDS_FOR_MUTATIONS[world]:
            simulate(seed, world=world)
    assert caught.value.promise is MUTATIONS[world][mutate]
    assert caught.value.__notes__[0].endswith(f"make simulate WORLD={world} SEED={seed}")
