"""10,000 sources beside 1,000, under --root."""

import time
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from rows import measure as m

times, peaks = defaultdict(list), defaultdict(list)
for _ in range(3):
    for count in (10_000, 1_000):
        with TemporaryDirectory(dir="/var/tmp") as folder:
            config = Path(folder, "config.toml")
            config.write_text(m.configuration(map(m.daily, range(count))))
            for verb in ("install", "schedule"):
                began = time.perf_counter()
                argv = ["josh-units", verb, "--root", f"{folder}/root", "--config", config]
                peaks[verb].append(m.peak_megabytes(argv))
                times[verb].append(time.perf_counter() - began)
for verb in times:
    for what, values, unit in (("time", times[verb], "s"), ("memory", peaks[verb], "MB")):
        pairs = list(zip(values[::2], values[1::2], strict=True))
        m.report(f"{verb} {what}, 10,000 sources / 1,000", pairs, 11, unit)
