"""A health pass with nothing to do, beside a bare Python in the sandbox of a fire."""

import time

from rows import fire
from rows import measure as m

from josh_units.host.processes import seconds_since_boot

PAIRS, COUNT = 15, 20
HEALTH_PASS = "josh-units-health.service"
SETTLED_AFTER = 150  # seconds of uptime, before which a pass leaves some work to the boot pass


def run(pairs, shrink):
    # Hourly sources would fire within a measurement.
    m.install(m.configuration(f"{number} 3 29 2 *" for number in range(COUNT)))
    m.stop_health_timer()
    time.sleep(max(SETTLED_AFTER - seconds_since_boot(), 0))
    fire.prepare_units(1)
    cpu = [
        (fire.cpu_of_start(HEALTH_PASS), fire.cpu_of_start("peer0.service")) for _ in range(pairs)
    ]
    against = "`python3 -c 'import sqlite3'` in the sandbox of a fire"
    m.report(f"CPU of an idle health pass, {COUNT} sources", against, cpu, 2.0, "ms")
