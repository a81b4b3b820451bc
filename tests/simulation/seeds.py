"""Running one seed of one of the simulated worlds."""

import os
import tempfile
from pathlib import Path

import pytest

from tests.simulation.cluster.world import Cluster
from tests.simulation.freshness.world import Freshness
from tests.simulation.operations.world import Operations
from tests.simulation.promises import Broken
from tests.simulation.world import World

WORLDS = {"host": World, "operations": Operations, "freshness": Freshness, "cluster": Cluster}


def simulate(seed, say=None, world="host"):
    """Give what was counted, or raise `Broken`. `say` is told of each thing that happens."""
    in_memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with (
        tempfile.TemporaryDirectory(dir=in_memory) as folder,
        pytest.MonkeyPatch.context() as patches,
    ):
        try:
            return WORLDS[world](seed, Path(folder), say).run(patches)
        except (Broken, Exception) as error:
            command = f"make simulate WORLD={world} SEED={seed}"
            error.add_note(f"Seed {seed}. Replay it with: {command}")
            raise
