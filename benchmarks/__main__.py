"""Boots the host and runs the rows inside it. Arguments pick rows, by their module's name."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.live.host import Host

ROWS = (
    "fire",
    "idle",
    "startup",
    "scale",
    "history",
    "migration",
    "burst",
    "checkpoints",
    "install",
)


def main(chosen):
    if os.geteuid() != 0:
        sys.exit("The benchmarks boot a container, which needs root.")
    with Host("trixie") as host:
        host.apt_get("install", "time", "python3-apscheduler")
        host.install_package()
        shutil.copytree(Path(__file__).parent / "rows", host.path("/opt/rows"))
        print(
            host.out("grep -m1 'model name' /proc/cpuinfo | cut -d: -f2"),
            f"({os.cpu_count()} cores)",
        )
        print("Each ratio is a median, with the least and greatest of its pairs.\n", flush=True)
        for row in chosen or ROWS:
            if row == "install":  # last, since its generator would slow every other reload
                host.apt_get("install", "systemd-cron")
            subprocess.run(host.argv(f"cd /opt && python3 -m rows.{row}"), check=True)
            host.run("josh-units uninstall --yes")


main(sys.argv[1:])
