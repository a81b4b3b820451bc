"""Measures a scan of a folder of old files that are all done, beside find(1) over that folder.

Standard output is the table, in Markdown. It works under --root. Our start is the same dispatcher
for a source whose folder is empty.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.site import Site

PAIRS = 11
CONFIG = '[source.a]\nwatch = "inbox/*.csv"\nsettle = "{}"\ncommand = "true"'
DISPATCHER = """
import sys
from josh_units.host.scope import scope_under
from josh_units.services.dispatcher import Dispatcher
Dispatcher(scope_under(sys.argv[1]), print).serve()
"""


def with_files(folder, count):
    site = Site(folder)
    (folder / "inbox").mkdir(parents=True)
    for number in range(count):
        (folder / f"inbox/orders-{number:07}.csv").touch()
    site.install(CONFIG.format("0s"))
    site.cli("health-pass")
    assert site.sql("SELECT count(*) AS n FROM ingestion_files WHERE state = 'done'") == [
        {"n": count}
    ]
    site.install(CONFIG.format("1d"))  # so that a further file starts nothing
    return site


def milliseconds(*argv):
    began = time.perf_counter()
    subprocess.run(argv, check=True, stdout=subprocess.DEVNULL)
    return (time.perf_counter() - began) * 1000


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scan", description=__doc__)
    parser.add_argument("--files", type=int, default=100_000, metavar="N")
    with TemporaryDirectory() as temporary:
        full, empty = (
            with_files(Path(temporary, name), count)
            for name, count in (("full", parser.parse_args().files), ("empty", 0))
        )
        inbox, rounds = full.folder / "inbox", []
        find = ["find", inbox, "-name", "*.csv"]
        for number in range(PAIRS):
            times = {
                "start": milliseconds(sys.executable, "-c", DISPATCHER, empty.root),
                "`find -printf`": milliseconds(*find, "-printf", r"%p %s %T@ %C@\n"),
                "`find`": milliseconds(*find),
                "nothing new": milliseconds(sys.executable, "-c", DISPATCHER, full.root),
            }
            (inbox / f"new-{number}.csv").touch()
            times["one new file"] = milliseconds(sys.executable, "-c", DISPATCHER, full.root)
            (inbox / f"orders-{number:07}.csv").unlink()
            times["one file gone"] = milliseconds(sys.executable, "-c", DISPATCHER, full.root)
            rounds.append(times)
    print(f"Our start takes {median(one['start'] for one in rounds):.0f} ms.\n")
    print(
        "| a scan that finds | against | ratio | ours less our start, theirs |\n|---|---|---|---|"
    )
    for ours in ("nothing new", "one new file", "one file gone"):
        for theirs in ("`find -printf`", "`find`"):
            pairs = [(one[ours] - one["start"], one[theirs]) for one in rounds]
            ratios = sorted(a / b for a, b in pairs)
            ratio = f"{median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
            a, b = map(median, zip(*pairs, strict=True))
            print(f"| {ours} | {theirs} | {ratio} | {a:.0f}, {b:.0f} ms |")


if __name__ == "__main__":
    main()
