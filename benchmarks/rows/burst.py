"""200 sources due in one second, beside 200 timers that start a bare Python in the same sandbox."""

import time

from rows import measure as m
from rows import peer

PAIRS, COUNT = 3, 200
KEYS = 'command = ["date", "+began %s.%N"]\nrandomized_delay = "0s"'
PEER_CODE = "import sqlite3, time; print('began', time.time())"
TIME_TO_ARM = 6


def last_start(tick, count):
    """Each job prints its time. Gives how long after the tick the last one did."""

    def all_starts():
        lines = m.sh(f"journalctl --output=cat --since=@{tick} --grep='^began ' || true")
        starts = [float(line.split()[1]) for line in lines.splitlines()]
        return starts if len(starts) == count else None

    assert time.time() < tick, "the machine is too busy: arming the timers outlasted their tick"
    m.sleep_until(tick + 3)
    return max(m.wait_for(all_starts, f"{count} starts", pause=3)) - tick


def ours(count):
    tick = m.next_minute(TIME_TO_ARM)
    m.install(
        m.configuration([time.strftime("%M %H * * *", time.gmtime(tick))] * count, KEYS, "UTC")
    )
    m.stop_health_timer()
    took = last_start(tick, count)
    m.wait_until_idle("josh-s*.service")
    assert m.good_runs_of_tick(tick) == count
    return took


def theirs(count):
    tick = int(time.time()) + TIME_TO_ARM
    for number in range(count):
        peer.write_service(number, PEER_CODE)
        timer = f"[Timer]\nOnCalendar=@{tick}\nAccuracySec=1s\n"
        (peer.UNITS / f"peer{number}.timer").write_text(timer)
    timers = " ".join(f"peer{number}.timer" for number in range(count))
    (peer.UNITS / "peers.target").write_text(f"[Unit]\nWants={timers}\n")
    # So that systemd has as many units loaded as it had for ours.
    m.sh("systemctl stop 'josh-s*.timer'; systemctl daemon-reload; systemctl start peers.target")
    took = last_start(tick, count)
    m.wait_until_idle("peer*.service")
    m.sh(f"systemctl stop 'peer*' && rm {peer.UNITS}/peer*")
    return took


def run(pairs, shrink):
    count = COUNT // shrink
    times = [(ours(count), theirs(count)) for _ in range(pairs)]
    against = f"{count} units that start that Python in the same sandbox"
    m.report(f"the last start of {count} due in one second", against, times, 1.5)
