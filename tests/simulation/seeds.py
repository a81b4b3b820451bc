"""Running one seed of one of the simulated worlds."""

import tempfile
from pathlib import Path

import pytest

from tests.needs import IN_MEMORY, has_room_in_memory
from tests.simulation.cluster.world import Cluster
from tests.simulation.freshness.world import Freshness
from tests.simulation.operations.world import Operations
from tests.simulation.promises import Broken
from tests.simulation.world import World

WORLDS = {"host": World, "operations": Operations, "freshness": Freshness, "cluster": Cluster}


def simulate(seed, say=None, world="host"):
    """Give what was counted, or raise `Broken`. `say` is told of each thing that happens."""
    with (
        tempfile.TemporaryDirectory(dir=IN_MEMORY if has_room_in_memory() else None) as folder,
        pytest.MonkeyPatch.context() as patches,
    ):
        try:
            return WORLDS[world](seed, Path(folder), say).run(patches)
        except (Broken, Exception) as error:
            command = f"make simulate WORLD={world} SEED={seed}"
            error.add_note(f"Seed {seed}. Replay it with: {command}")
            raise
