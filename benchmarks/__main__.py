"""Boots the host and runs the rows inside it. Standard output is the table, in Markdown."""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from tests.live import images
from tests.live.host import Host

CLUSTER_ROWS = ("shared_fire", "claims", "shared_history", "distant")
ROWS = (
    *("idle_pass", "fire", "pipe", "burst", "install", "status", "history", "queue"),
    *("idle", "startup", "checkpoints", "migration", "scale", "growth", "timers"),
    *CLUSTER_ROWS,
)
HEADING = "| what | against | ratio | ours, theirs | target |\n|---|---|---|---|---|"
LONGEST_ROW = "30m"
CLEAN_UP = """
systemctl stop 'peer*' cron.target
systemctl stop 'postgresql*'
josh-units uninstall --yes
rm -rf /var/lib/josh-units/*/* /run/systemd/system/{peer,josh-}* /etc/cron.d/bench
systemctl daemon-reload
systemctl reset-failed
"""


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"default: {' '.join(ROWS)}")
    parser.add_argument("--pairs", type=int, metavar="N", help="default: each row's own number")
    parser.add_argument(
        "--shrink", type=int, default=1, metavar="N", help="divide every size by N, for a trial"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"there is no row {min(unknown)}; choose from {', '.join(ROWS)}")
    if arguments.pairs is not None and arguments.pairs < 1:
        parser.error("--pairs must be 1 or more")
    if not 1 <= arguments.shrink <= 50:
        parser.error("--shrink must be from 1 to 50")
    return arguments


def say(text):
    print(text, file=sys.stderr, flush=True)


def run_row(host, row, pairs, shrink):
    """Give whether the row was measured. Either way the host is left ready for the next."""
    began = time.monotonic()
    command = f"cd /opt && timeout {LONGEST_ROW} python3 -u -m rows {row} {pairs or 0} {shrink}"
    try:
        if row == "install":  # for this row alone, since its generator slows every reload
            host.apt_get("install", "systemd-cron")
        if row in CLUSTER_ROWS:  # python3-psycopg recommends the second, so most hosts have it
            host.apt_get("install", "postgresql", "python3-psycopg-c")
        os.sync()  # or an install would pay for what the last row wrote
        is_measured = subprocess.run(host.argv(command)).returncode == 0
        host.run(CLEAN_UP, check=False)
        if row == "install":
            host.apt_get("purge", "systemd-cron")
    except (AssertionError, subprocess.TimeoutExpired) as error:
        say(error)
        is_measured = False
    say(f"({row} {'took' if is_measured else 'FAILED after'} {time.monotonic() - began:.0f} s)")
    return is_measured


def main():
    arguments = parse_arguments()
    if os.geteuid() != 0:
        sys.exit("The benchmarks boot a container, which needs root.")
    with Host("trixie", syncs_disk=True) as host:
        host.apt_get("install", "time", "python3-apscheduler")
        host.dpkg("--install", images.package())
        shutil.copytree(Path(__file__).parent / "rows", host.path("/opt/rows"))
        processor = host.out("grep -m1 'model name' /proc/cpuinfo | cut -d: -f2")
        say(f"{processor}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
        print(HEADING, flush=True)
        failed = [
            row
            for row in arguments.rows or ROWS
            if not run_row(host, row, arguments.pairs, arguments.shrink)
        ]
    if failed:
        sys.exit(f"These rows failed: {', '.join(failed)}")


main()
