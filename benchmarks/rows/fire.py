"""One real tick of `true` in a named zone, beside a bare Python in the same sandbox."""

import re
import shlex
import time
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from rows import measure as m
from rows import peer

PAIRS, PEAKS = 30, 5
ENVIRONMENT = {"NOTIFY_SOCKET": "/run/systemd/notify", "LANG": "C.UTF-8"}
# The host's own cgroup holds PID 1, journald and every unit. We entered from outside, so neither
# this process nor its systemctl is in it.
CGROUP = next(
    folder
    for folder in (Path("/sys/fs/cgroup/unified"), Path("/sys/fs/cgroup"))
    if (folder / "cpu.stat").exists()
)


def cpu_of(cgroup):
    """In milliseconds."""
    return int(re.search(r"usage_usec (\d+)", (cgroup / "cpu.stat").read_text())[1]) / 1000


def host_cpu_at_rest():
    """Wait until systemd has cleaned up, which it does after the unit has ended."""
    while True:
        before = cpu_of(CGROUP)
        time.sleep(0.1)
        if (after := cpu_of(CGROUP)) - before < 0.2:
            return after


def cpu_of_start(unit):
    before = host_cpu_at_rest()
    m.call(["systemctl", "start", unit])
    cgroup = CGROUP / "system.slice" / unit
    m.wait_for(lambda: not cgroup.exists(), f"the end of {unit}", pause=0.02)
    return host_cpu_at_rest() - before


def prepare_units(count):
    """Let us start each service in place of its timer, and keep it loaded as its timer would."""
    services = [f"{kind}{number}.service" for number in range(count) for kind in ("josh-s", "peer")]
    for number in range(count):
        peer.write_service(number, m.BARE_PYTHON[-1])
    for service in services:
        (peer.UNITS / f"{service}.d").mkdir(exist_ok=True)
        (peer.UNITS / f"{service}.d/bench.conf").write_text("[Unit]\nRefuseManualStart=no\n")
    (peer.UNITS / "peers.target").write_text(f"[Unit]\nAfter={' '.join(services)}\n")
    m.sh("systemctl daemon-reload && systemctl start peers.target")


def peak_memory(argv):
    return m.peak_megabytes(argv, env=ENVIRONMENT)


def command_line(number):
    """The unit's own, with its specifiers filled in."""
    text = peer.service_of(number)
    unit = re.search(r"(?m)^SyslogIdentifier=(.*)", text)[1] + ".service"
    return shlex.split(re.search(r"(?m)^ExecStart=!(.*)", text)[1].replace("%n", unit))


def schedule_of(tick):
    return datetime.fromtimestamp(tick, ZoneInfo(m.ZONE)).strftime("%M %H * * *")


def run(pairs, shrink):
    tick = m.next_minute(5)
    m.install(m.configuration([schedule_of(tick)] * (pairs + PEAKS)))
    m.stop_health_timer()
    m.sh("systemctl stop 'josh-s*.timer'")
    prepare_units(pairs)
    m.sleep_until(tick)

    cpu = [
        (cpu_of_start(f"josh-s{number}.service"), cpu_of_start(f"peer{number}.service"))
        for number in range(pairs)
    ]
    memory = [
        (peak_memory(command_line(number)), peak_memory(m.BARE_PYTHON))
        for number in range(pairs, pairs + PEAKS)
    ]
    assert m.good_runs_of_tick(tick) == pairs + PEAKS
    assert not m.sh("systemctl list-units --no-legend --failed 'peer*'")
    bare = "`python3 -c 'import sqlite3'`"
    what = "CPU of a whole fire, systemd's work included"
    m.report(what, f"{bare} in the same sandbox", cpu, 1.5, "ms")
    m.report("peak memory of the runner", bare, memory, 1.6, "MB")
