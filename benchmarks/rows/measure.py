"""Measuring a command, and printing a line of the table."""

import subprocess
import time
from pathlib import Path
from statistics import median

BARE_PYTHON = ["/usr/bin/python3", "-c", "import sqlite3"]
ZONE = "America/New_York"
DATABASE = "/var/lib/josh-units/db/state.db"


def call(command, ok=(0,), **options):
    """Run a shell command or an argv. A failure is raised with all that it printed."""
    shell = isinstance(command, str)
    done = subprocess.run(command, shell=shell, capture_output=True, text=True, **options)
    if done.returncode not in ok:
        raise RuntimeError(f"{command} exited {done.returncode}:\n{done.stdout}{done.stderr}")
    return done


def sh(command):
    return call(command).stdout


def seconds(command, ok=(0,)):
    began = time.perf_counter()
    call(command, ok)
    return time.perf_counter() - began


def peak_megabytes(argv, **options):
    """Through time(1): a child of ours would start with our own peak."""
    done = call(["/usr/bin/time", "--format=%M", *argv], **options)
    return int(done.stderr.split()[-1]) / 1024


def print_line(*cells):
    print(f"| {' | '.join(cells)} |")


def report(what, against, pairs, target, unit="s"):
    ratios = [ours / theirs for ours, theirs in pairs]
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}" if len(pairs) > 1 else "one pair"
    sides = ", ".join(_rounded(median(side)) for side in zip(*pairs, strict=True))
    verdict = "" if median(ratios) <= target else ", **missed**"
    ratio = f"{median(ratios):.2f} ({spread})"
    print_line(what, against, ratio, f"{sides} {unit}", f"{target}{verdict}")


def _rounded(value):
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def daily(number):
    """A schedule for each number, spread over the day."""
    return f"{number % 60} {number // 60 % 24} * * *"


def configuration(schedules, keys='command = ["/usr/bin/true"]', zone=ZONE):
    tables = (f'[source.s{n}]\nschedule = "{text}"\n{keys}\n' for n, text in enumerate(schedules))
    return f'[defaults]\ntimezone = "{zone}"\n' + "".join(tables)


def install(text):
    Path("/etc/josh-units/config.toml").write_text(text)
    return seconds("josh-units install")


def uninstall():
    """Remove the units and the history."""
    sh("josh-units uninstall --yes && rm -r /var/lib/josh-units/*/*")


def stop_health_timer():
    """Or its pass, every five minutes, would now and then fall within a measurement."""
    sh("systemctl stop josh-units-health.timer")
    wait_until_idle("josh-units-health.service")


def wait_until_idle(pattern):
    busy = f"systemctl list-units --no-legend --state=active,activating,deactivating '{pattern}'"
    wait_for(lambda: not sh(busy), f"the end of {pattern}")


def wait_for(condition, what, timeout=300, pause=0.5):
    deadline = time.monotonic() + timeout
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(pause)
    return found


def sql(query):
    """The one number that the query gives."""
    argv = ["sqlite3", "-cmd", ".timeout 60000", DATABASE, query]
    return float(call(argv, user="_josh-units", group="_josh-units").stdout)


def good_runs_of_tick(tick):
    good = f"status = 'success' AND unixepoch(scheduled_for) = {tick}"
    return sql(f"SELECT count(*) FROM ingestion_runs WHERE {good}")


def next_minute(at_least):
    return (int(time.time() + at_least) // 60 + 1) * 60


def sleep_until(moment):
    time.sleep(max(moment - time.time(), 0))
