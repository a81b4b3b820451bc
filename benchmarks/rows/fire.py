"""One real tick of `true` in a named zone: the unit's own two command lines, as its user."""

import os
import pwd
import re
import shlex
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from rows import measure as m

FIRES, PEAKS = 40, 5
ENVIRONMENT = {"EXIT_STATUS": "0", "NOTIFY_SOCKET": "/run/systemd/notify", "LANG": "C.UTF-8"}


def command_lines(number):
    unit = Path(f"/etc/systemd/system/josh-s{number}.service").read_text().replace("$$", "$")
    return [shlex.split(line) for line in re.findall(r"^Exec\w+=(.*)", unit, re.M)]


tick = m.next_minute(10)
schedule = datetime.fromtimestamp(tick, ZoneInfo(m.ZONE)).strftime("%M %H * * *")
m.install(m.configuration([schedule] * (FIRES + PEAKS)))
m.sh("systemctl stop josh-units.target")
account = pwd.getpwnam("_josh-units")
os.setgid(account.pw_gid)
os.setuid(account.pw_uid)
m.sleep_until(tick)

cpu = [
    (
        sum(m.cpu_seconds(argv, env=ENVIRONMENT) for argv in command_lines(number)) * 1000,
        m.cpu_seconds(m.BARE_PYTHON, env=ENVIRONMENT) * 1000,
    )
    for number in range(FIRES)
]
memory = [
    tuple(
        m.peak_megabytes(argv, env=ENVIRONMENT)
        for argv in (command_lines(number)[0], m.BARE_PYTHON)
    )
    for number in range(FIRES, FIRES + PEAKS)
]
assert m.runs_of_tick(tick) == FIRES + PEAKS
m.report("CPU of one fire / import sqlite3", cpu, 2.0, "ms")
m.report("peak memory of the runner / import sqlite3", memory, 1.5, "MB")
