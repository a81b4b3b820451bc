"""`status` of 1,000 sources beside that of six, under --root."""

from pathlib import Path
from tempfile import TemporaryDirectory

from rows import measure as m

PAIRS, MANY, FEW = 9, 1000, 6


def installed_root(folder, count):
    config, root = Path(folder, f"{count}.toml"), Path(folder, str(count))
    config.write_text(m.configuration(map(m.daily, range(count))))
    m.call(["josh-units", "install", "--root", root, "--config", config])
    return root


def run(pairs, shrink):
    many = MANY // shrink
    with TemporaryDirectory(dir="/var/tmp") as folder:
        roots = [installed_root(folder, count) for count in (many, FEW)]
        times = [
            [m.seconds(["josh-units", "status", "--root", root]) for root in roots]
            for _ in range(pairs)
        ]
    m.report(f"`status`, {many:,} sources", "`status`, six", times, 2.0)
