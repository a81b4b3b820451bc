"""A whole run of 100,000 references that take no work, with a checkpoint after each and none."""

import json
import tempfile
from pathlib import Path

from rows import measure as m

REFERENCES, PAIRS = 100_000, 5
APPLICATION = f"""
class Plain:
    saves = False

    def discover(self, context):
        context.state["run"] = context.run_id
        for number in range({REFERENCES}):
            yield number
            context.state["last"] = number
            if self.saves:
                context.checkpoint()

    def fetch(self, number): return number
    def parse(self, raw): return [raw]
    def load(self, records): pass

class Saving(Plain):
    saves = True
"""
CONFIGURATION = """
[defaults]
python = "/usr/bin/python3"
working_directory = "."
max_failed_items = 100
[source.plain]
class = "app:Plain"
[source.saving]
class = "app:Saving"
"""

with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:  # on a disk, where a sync costs
    Path(folder, "app.py").write_text(APPLICATION)
    Path(folder, "config.toml").write_text(CONFIGURATION)
    root = f"--root {folder}/root"
    m.sh(f"josh-units install {root} --config {folder}/config.toml")
    pairs = [
        tuple(m.seconds(f"josh-units run {name} {root}") for name in ("saving", "plain"))
        for _ in range(PAIRS)
    ]
    assert (
        json.loads(m.sh(f"josh-units state saving --json {root}"))["state"]["last"]
        == REFERENCES - 1
    )
m.report("100,000 references with checkpoints / none", pairs, 2.0)
