"""Measuring a command, and printing a ratio."""

import os
import subprocess
import time
from pathlib import Path
from statistics import median

BARE_PYTHON = ["/usr/bin/python3", "-c", "import sqlite3"]
ZONE = "America/New_York"


def sh(command):
    return subprocess.run(command, shell=True, check=True, capture_output=True, text=True).stdout


def seconds(command):
    began = time.perf_counter()
    subprocess.run(command, shell=isinstance(command, str), check=True, capture_output=True)
    return time.perf_counter() - began


def cpu_seconds(argv, env):
    """Of the process and all that it waited for."""
    silence = [(os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)]
    _, status, usage = os.wait4(os.posix_spawn(argv[0], argv, env, file_actions=silence), 0)
    assert status == 0, argv
    return usage.ru_utime + usage.ru_stime


def peak_megabytes(argv, **options):
    """Through time(1): a child of ours would start with our own peak."""
    command = ["/usr/bin/time", "--format=%M", *argv]
    done = subprocess.run(command, check=True, capture_output=True, text=True, **options)
    return int(done.stderr.split()[-1]) / 1024


def report(what, pairs, target, unit="s"):
    ratios = [ours / theirs for ours, theirs in pairs]
    ours, theirs = (median(side) for side in zip(*pairs, strict=True))
    verdict = "met" if median(ratios) <= target else "MISSED"
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}, n={len(pairs)}"
    print(
        f"{what:<44} {median(ratios):5.2f}x ({spread})"
        f"  target {target}x {verdict}  [{ours:.3g} against {theirs:.3g} {unit}]",
        flush=True,
    )


def daily(number):
    """A schedule for each number, spread over the day."""
    return f"{number % 60} {number // 60 % 24} * * *"


def configuration(schedules, keys='command = ["/usr/bin/true"]', zone=ZONE):
    tables = (f'[source.s{n}]\nschedule = "{text}"\n{keys}\n' for n, text in enumerate(schedules))
    return f'[defaults]\ntimezone = "{zone}"\n' + "".join(tables)


def install(text):
    Path("/etc/josh-units/config.toml").write_text(text)
    return seconds("josh-units install")


def runs_of_tick(tick):
    query = f"SELECT count(*) FROM ingestion_runs WHERE unixepoch(scheduled_for) = {tick}"
    return int(sh(f'sqlite3 -cmd ".timeout 60000" /var/lib/josh-units/db/state.db "{query}"'))


def next_minute(at_least):
    return (int(time.time() + at_least) // 60 + 1) * 60


def sleep_until(moment):
    time.sleep(max(moment - time.time(), 0))
