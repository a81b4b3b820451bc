"""10,000 sources beside 1,000, under --root."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from rows import measure as m

PAIRS, MANY, FEW = 2, 10_000, 1_000
VERBS = ("install", "schedule")


def costs(count):
    """The time and the peak memory of each verb, with that many sources."""
    found = {}
    with TemporaryDirectory(dir="/var/tmp") as folder:
        config = Path(folder, "config.toml")
        config.write_text(m.configuration(map(m.daily, range(count))))
        for verb in VERBS:
            began = time.perf_counter()
            argv = ["josh-units", verb, "--root", f"{folder}/root", "--config", config]
            found[verb, "memory"] = m.peak_megabytes(argv)
            found[verb, "time"] = time.perf_counter() - began
    return found


def run(pairs, shrink):
    many, few = MANY // shrink, FEW // shrink
    rounds = [(costs(many), costs(few)) for _ in range(pairs)]
    for verb in VERBS:
        for cost, unit in (("time", "s"), ("memory", "MB")):
            values = [(big[verb, cost], small[verb, cost]) for big, small in rounds]
            what = f"{cost} of `{verb} --root`, {many:,} sources"
            m.report(what, f"{few:,} sources", values, 11, unit)
