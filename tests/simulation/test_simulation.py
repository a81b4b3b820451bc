"""The short form of each simulated world, and the proof that it can fail."""

from collections import Counter

import pytest

from tests.needs import repeat
from tests.simulation import mutations, scenario
from tests.simulation.cluster import incidents as cluster_incidents
from tests.simulation.cluster import mutations as cluster_mutations
from tests.simulation.freshness import incidents as freshness_incidents
from tests.simulation.freshness import mutations as freshness_mutations
from tests.simulation.operations import incidents as operations_incidents
from tests.simulation.operations import mutations as operations_mutations
from tests.simulation.promises import Broken
from tests.simulation.seeds import WORLDS, simulate

pytestmark = pytest.mark.slow

SEEDS = [
    ("host", (4, 31, 39, 41, 60)),
    ("operations", (12002, 12003)),
    ("freshness", (12011, 12038, 12063)),
    ("cluster", (12003,)),
    repeat("operations", (1, 4)),
    repeat("freshness", (0, 9, 13082, 15050, 15163)),
    repeat("cluster", (0, 1)),
]
SEEDS_FOR_MUTATIONS = {
    "host": (4, 7, 14, 3),
    "operations": (0,),
    "freshness": (9,),
    "cluster": (1, 0),
}
# Those that another seed shows, or shows much sooner.
OWN_SEEDS = {
    mutations.pool_gate_is_off: (3,),
    mutations.blackout_gate_is_off: (2,),
    mutations.a_long_no_is_never_late: (1,),
    mutations.past_pauses_are_forgotten: (0,),
    mutations.planned_runs_never_come: (15,),
    mutations.retries_are_never_queued: (0,),
    cluster_mutations.a_frozen_runner_has_no_watchdog: (13,),
    cluster_mutations.only_its_own_host_closes_a_run: (15,),
    operations_mutations.a_restore_skips_no_ticks: (20,),
    operations_mutations.a_stop_leaves_the_range: (2,),
    operations_mutations.a_restore_keeps_what_was_waiting: (5,),
    freshness_mutations.no_deadline_is_warned_of: (3,),
    freshness_mutations.only_successes_have_new_data: (12,),
    freshness_mutations.no_alarm_rings_at_a_deadline: (0,),
    freshness_mutations.every_unusual_run_is_told: (1,),
    freshness_mutations.a_held_start_looks_healthy: (0,),
}
MUTATIONS = {
    "host": mutations.MUTATIONS,
    "operations": operations_mutations.MUTATIONS,
    "freshness": freshness_mutations.MUTATIONS,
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
    "freshness": [
        *(one.__name__ for one in freshness_incidents.INCIDENTS),
        *("skips as no_new_data", "runs after_empty", "skips as blocked"),
        *("starts that waited for their inputs", "readings of a held start"),
        *("deadlines met", "deadlines missed", "misses blamed on another"),
        *("warnings of a deadline", "warnings of an unusual run"),
        "blocks left to the alert of their cause",
    ],
    "cluster": [
        *("deadlines met", "deadlines missed"),
        *(one.__name__ for one in cluster_incidents.INCIDENTS),
        *("jobs ended for their lease", "runners killed by the watchdog", "runs by retry"),
    ],
}


@pytest.mark.parametrize(("world", "seeds"), SEEDS)
def test_the_promises_hold_through_all_that_can_happen(world, seeds):
    totals = sum((simulate(seed, world=world) for seed in seeds), Counter())
    assert [what for what in MUST_HAPPEN[world] if not totals[what]] == []


@pytest.mark.parametrize("world", [one if one == "host" else repeat(one) for one in WORLDS])
def test_a_seed_replays_step_for_step(world):
    first, second = [], []
    simulate(1, first.append, world)
    simulate(1, second.append, world)
    assert first == second != []


@pytest.mark.parametrize(
    ("world", "mutate"),
    [(world, one) for world in WORLDS for one in MUTATIONS[world]],
)
def test_a_rule_broken_on_purpose_is_caught_and_its_seed_is_told(monkeypatch, world, mutate):
    mutate(monkeypatch)
    with pytest.raises(Broken) as caught:
        for seed in OWN_SEEDS.get(mutate, SEEDS_FOR_MUTATIONS[world]):
            simulate(seed, world=world)
    assert caught.value.promise is MUTATIONS[world][mutate]
    assert caught.value.__notes__[0].endswith(f"make simulate WORLD={world} SEED={seed}")
