"""200 sources due in one second, beside 200 plain timers that start a bare Python."""

import time
from pathlib import Path

from rows import measure as m

COUNT = 200
UNITS = Path("/run/systemd/system")


def last_start(tick):
    """Each job prints its time. Gives how long after the tick the last one did."""
    m.sleep_until(tick + 5)
    for _ in range(60):
        lines = m.sh(f"journalctl --output=cat --since=@{tick}").splitlines()
        starts = [float(line.split()[1]) for line in lines if line.startswith("began ")]
        if len(starts) == COUNT:
            return max(starts) - tick
        time.sleep(2)
    raise TimeoutError(f"only {len(starts)} of {COUNT} started")


def ours(sandbox):
    tick = m.next_minute(8)
    keys = f'command = ["date", "+began %s.%N"]\nrandomized_delay = "0s"\nsandbox = {sandbox}'
    m.install(
        m.configuration([time.strftime("%M %H * * *", time.gmtime(tick))] * COUNT, keys, "UTC")
    )
    took = last_start(tick)
    assert m.runs_of_tick(tick) == COUNT
    m.sh("josh-units uninstall --yes")
    return took


def plain():
    tick = m.next_minute(8)
    for number in range(COUNT):
        (UNITS / f"plain{number}.timer").write_text(
            f"[Timer]\nOnCalendar=@{tick}\nAccuracySec=1s\n"
        )
        (UNITS / f"plain{number}.service").write_text(
            "[Service]\nExecStart=python3 -c \"import time; print('began', time.time())\"\n"
        )
    m.sh(f"systemctl daemon-reload; cd {UNITS}; systemctl start plain*.timer")
    took = last_start(tick)
    m.sh(f"systemctl stop 'plain*.timer'; rm {UNITS}/plain*; systemctl daemon-reload")
    return took


rounds = [(ours("true"), ours("false"), plain()) for _ in range(3)]
m.report("last of 200 starts / plain units", [(a, c) for a, _, c in rounds], 2)
m.report("the same with sandbox = false", [(b, c) for _, b, c in rounds], 2)
