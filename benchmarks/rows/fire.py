"""One real tick of `true` in a named zone: the unit's own two command lines, as its user."""

import re
import shlex
import sqlite3
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from rows import measure as m

FIRES, PEAKS = 40, 5
AS_SERVICE = {"user": "_josh-units", "group": "_josh-units", "env": {"EXIT_STATUS": "0"}}


def command_lines(number):
    unit = Path(f"/etc/systemd/system/josh-s{number}.service").read_text().replace("$$", "$")
    return [shlex.split(line) for line in re.findall(r"^Exec\w+=(.*)", unit, re.M)]


tick = m.next_minute(10)
schedule = datetime.fromtimestamp(tick, ZoneInfo(m.ZONE)).strftime("%M %H * * *")
m.install(m.configuration([schedule] * (FIRES + PEAKS)))
m.sh("systemctl stop josh-units.target")
m.sleep_until(tick)

cpu = [
    (
        sum(m.cpu_seconds(argv, **AS_SERVICE) for argv in command_lines(number)) * 1000,
        m.cpu_seconds(m.BARE_PYTHON, **AS_SERVICE) * 1000,
    )
    for number in range(FIRES)
]
memory = [
    tuple(
        m.peak_megabytes(argv, **AS_SERVICE) for argv in (command_lines(number)[0], m.BARE_PYTHON)
    )
    for number in range(FIRES, FIRES + PEAKS)
]
query = "SELECT count(*) FROM ingestion_runs WHERE status = 'success' AND scheduled_for NOTNULL"
assert sqlite3.connect("/var/lib/josh-units/db/state.db").execute(query).fetchone() == (
    len(cpu + memory),
)
m.report("CPU of one fire / import sqlite3", cpu, 2.0, "ms")
m.report("peak memory of the runner / import sqlite3", memory, 1.5, "MB")
