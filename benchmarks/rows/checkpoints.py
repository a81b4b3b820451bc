"""A whole run of 100,000 references that take no work, with a checkpoint after each and none."""

import json
import tempfile
from pathlib import Path

from rows import measure as m

PAIRS, REFERENCES = 3, 100_000
APPLICATION = """
class Plain:
    saves = False

    def discover(self, context):
        context.state["run"] = context.run_id
        for number in range({}):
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


def run(pairs, shrink):
    references = REFERENCES // shrink
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:  # on a disk, where a sync costs
        Path(folder, "app.py").write_text(APPLICATION.format(references))
        Path(folder, "config.toml").write_text(CONFIGURATION)
        root = f"--root {folder}/root"
        m.sh(f"josh-units install {root} --config {folder}/config.toml")
        times = [
            [m.seconds(f"josh-units run {name} {root}") for name in ("saving", "plain")]
            for _ in range(pairs)
        ]
        state = json.loads(m.sh(f"josh-units state saving --json {root}"))["state"]
    assert state["last"] == references - 1
    what = f"a run of {references:,} references, with a checkpoint after each"
    m.report(what, "with none", times, 2)
